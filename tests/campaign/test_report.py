from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier

from skactive import ActiveLearner, Campaign
from skactive.campaign._html import _ticks
from skactive.stopping import TargetRecall
from tests.campaign.test_answers import CODES, LEARNER, X, Y, label, started

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</td></table></style><!-- &amp; {0} \x1b[2J",
]


class Page(HTMLParser):
    """The text of each section, and every tag and attribute."""

    def __init__(self, campaign, path, **options):
        super().__init__()
        self.tags, self.attributes, self.sections, self._title, self._tag = set(), set(), {}, "", ""
        campaign.export_report(path := path.with_name("report.html"), **options)
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self._tag = tag
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        if self._tag == "h2":
            self._title = data
        else:
            self.sections[self._title] = f"{self.sections.get(self._title, '')}|{data}"


def test_the_report_has_the_campaigns_answers(path):
    campaign = started(path)
    label(campaign, 200, audit=True)
    campaign.teach([wrong := int(X[:, 0].argmax())], ["café"], labeler="first")
    shared = list(campaign.labels)[:10]
    campaign.teach(shared, ["bug"] * 10, labeler="first")
    campaign.teach(shared, Y[shared], labeler="second")
    page = Page(campaign, path)
    found, share = page.sections, campaign.estimate_shares()["café"]
    assert "|1,200|61|200|0|0|939" in found["Progress"]
    assert str(campaign.status().quality)[1:] in found["Audited score"]
    assert f"{campaign.forecast_score().value:.3f}" in found["Learning curve and forecast"]
    assert (
        f"café|{share.value:.1%}|{share.low:.1%} to {share.high:.1%}" in found["Shares of the pool"]
    )
    assert f"{len(campaign.accept_predictions())} of the 939" in found["Accepted predictions"]
    assert "predicted billing|predicted bug|predicted café" in found["Confusions"]
    assert (
        f"first|second|10|{np.mean(Y[shared] == 'bug'):.0%}" in found["Agreement between labellers"]
    )
    assert f"|{wrong}|café|billing|" in found["Suspect labels"]
    assert "accepted predictions" in found["What to do next"]
    assert "guidelines" in found["What to do next"]
    assert "polyline" in page.tags


def test_users_text_stays_text(tmp_path):
    y, name = np.array(HOSTILE)[CODES], "<b>&amp;.db"
    display = pd.DataFrame({HOSTILE[1]: [HOSTILE[0] + "\udc80"] * len(X)}, dtype=object)
    ids = [f"<i>{i}" for i in range(len(X))]
    campaign = Campaign(
        tmp_path / name, LEARNER, X, ids=ids, display=display, audit_size=60, consensus=True
    )
    for rows in (ids[:60], campaign.query(60, audit=True)):
        for labeler, n in zip(HOSTILE[:2], (60, 5), strict=True):
            campaign.teach(rows[:n], y[[int(id_[3:]) for id_ in rows[:n]]], labeler=labeler)
    page = Page(campaign, tmp_path / name, recall=TargetRecall(HOSTILE[0]))
    assert not page.tags & {"script", "img", "i", "a", "link", "iframe"}
    assert not {name for name in page.attributes if name.startswith(("on", "src", "href"))}
    assert name in page.sections[""]
    for title in ("Progress", "Shares of the pool", "Confusions", "Agreement between labellers"):
        assert HOSTILE[0] in page.sections[title]
    assert "</td></table></style><!-- &amp; {0} \\x1b[2J" in page.sections["Shares of the pool"]
    assert f"|{HOSTILE[1]}|<i>" in page.sections["Suspect labels"]


def test_the_data_can_stay_out(path):
    campaign = started(path, display=[f"secret {i}" for i in range(len(X))])
    assert "secret" in Page(campaign, path).sections["Suspect labels"]
    assert "secret" not in str(Page(campaign, path, columns=[]).sections)


def test_an_early_report_says_what_is_lacking(path):
    campaign = Campaign(path, LEARNER, X)
    assert "there is no model yet" in Page(campaign, path).sections["What to do next"]
    label(campaign, 10)
    assert "audit_size=300" in Page(campaign, path).sections["Shares of the pool"]
    campaign = Campaign(path, LEARNER, X, audit_size=20)
    label(campaign, 20, audit=True)
    found = Page(campaign, path).sections
    assert "no forecast: it has " in found["Learning curve and forecast"]
    assert "at least 59" in found["Accepted predictions"]
    assert "Raise audit_size, and label more audit rows" in found["What to do next"]


@pytest.mark.parametrize("kind", ["number", "numbers", "tags", "outputs", "many classes"])
def test_every_kind_of_label(path, kind):
    noise, options = np.random.default_rng(0).normal(size=X.shape), {}
    several = MultiOutputClassifier(LogisticRegression())
    model, y, title, text = {
        "number": (Ridge(), (X + noise)[:, 0], "Mean of the pool", "95% interval"),
        "numbers": (Ridge(), (X + noise).tolist(), "Largest errors", "; "),
        "tags": (
            several,
            [["a"] * int(a > 2) + ["b"] * int(b > 2) for a, b in X + noise],
            "Confusions",
            "none",
        ),
        "outputs": (several, np.c_[CODES, CODES > 0].tolist(), "Shares of the pool", "output 1: 1"),
        "many classes": (
            LogisticRegression(),
            make_blobs(len(X), centers=12, random_state=0)[1],
            "Confusions",
            "predicted as",
        ),
    }[kind]
    options = {"tags": ["a", "b"]} if kind == "tags" else {}
    campaign = started(path, ActiveLearner(model, "random", random_state=0), y, **options)
    label(campaign, 60, y, audit=True)
    found = Page(campaign, path).sections
    assert text in found[title]
    assert "Not known" not in str(found)


def test_a_finished_campaign_gets_no_advice_to_go_on(path):
    campaign = started(path, audit_size=60)
    campaign.teach(range(len(X)), Y)
    found = Page(campaign, path).sections
    assert "no rows are left" in found["What to do next"]
    assert not {"Another", "audit"} & set(found["What to do next"].split())
    assert "Accepted predictions" not in found
    screening = Page(
        started(path.with_name("b.db"), audit_size=0), path, recall=TargetRecall("café")
    )
    assert "audit is needed" not in str(screening.sections)


def test_only_a_report_is_overwritten(path):
    campaign, other = Campaign(path, LEARNER, X), path.with_name("index.html")
    other.write_text("<p>mine</p>")
    with pytest.raises(FileExistsError, match="not a campaign's report"):
        campaign.export_report(other)
    assert other.read_text() == "<p>mine</p>"
    with pytest.raises(ValueError, match=r"must end in \.html"):
        campaign.export_report(path)


@pytest.mark.parametrize(("low", "high"), [(0, 400), (0.81, 0.93), (1, 1), (0, 0), (-3e7, 1e-3)])
def test_ticks_span_the_values(low, high):
    ticks = _ticks(low, high)
    assert ticks[0] <= low <= high <= ticks[-1]
    assert 2 <= len(ticks) <= 9
