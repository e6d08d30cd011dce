"""No single row or label blocks a campaign, and each remedy works when it is followed."""

import sqlite3
from contextlib import closing
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier

from skactive import ActiveLearner, Campaign
from skactive.campaign import _matching
from skactive.campaign._store.file import sqlite_uri
from tests.campaign.sheets import column, edit, write
from tests.campaign.tickets import IDS, TEXTS, TRUTH, X, Y, blob_learner, open_blobs, text_learner

NAMES = [f"r{row}" for row in range(len(X))]
GAPPY = np.where(np.arange(len(X))[:, None] == 7, np.nan, X)
LEARNERS = {
    "margin": blob_learner(),
    "auto": blob_learner("auto"),
    "lazy": blob_learner("density", refit="lazy"),
    "frozen": ActiveLearner(FrozenEstimator(LogisticRegression().fit(X, Y)), "variance_reduction"),
    "semi-supervised": ActiveLearner(SelfTrainingClassifier(LogisticRegression()), "badge"),
}


def follow(campaign, caught):
    """Run the calls that an error offers."""
    eval(
        str(caught.value).partition("Call ")[2].partition(", or reopen")[0], {"campaign": campaign}
    )


def assert_runs_to_the_end(campaign, tmp_path):
    for _ in range(2):
        ids = campaign.export_batch(tmp_path / "batch.csv", 12, suggest=True)
        campaign.teach(ids, [Y[int(id_[1:])] for id_ in ids])
    campaign.export_predictions(sheet := tmp_path / "predictions.csv")
    blank = dict(zip(column(sheet, "prediction"), column(sheet, "id"), strict=True))[""]
    assert (blank, campaign.status().n_labeled) == ("r7", len(X) - len(column(sheet, "id")))


@pytest.mark.parametrize("name", LEARNERS)
def test_a_labelled_row_that_the_model_rejects_is_named_and_withdrawn(path, tmp_path, name):
    campaign = Campaign(path, LEARNERS[name], GAPPY, ids=NAMES)
    campaign.teach(NAMES[19::-1], Y[19::-1])
    with pytest.raises(ValueError, match=r"row with id 'r7'.*withdraw") as caught:
        campaign.query(5)
    follow(campaign, caught)
    assert [answer.undone for answer in campaign.history(["r7"])] == [True]
    assert_runs_to_the_end(campaign, tmp_path)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_pool_row_that_the_model_rejects_is_named_and_skipped(path, tmp_path, name):
    campaign = Campaign(path, LEARNERS[name], GAPPY, ids=NAMES)
    campaign.teach(NAMES[10:30], Y[10:30])
    for call in (lambda: campaign.export_predictions(tmp_path / "all.csv"), campaign.query):
        with pytest.raises(ValueError, match=r"row with id 'r7'.*skip") as caught:
            call()
    follow(campaign, caught)
    assert_runs_to_the_end(campaign, tmp_path)


def test_a_missing_text_is_named_before_any_label(path):
    campaign = Campaign(path, text_learner(), [*TEXTS[:59], None], ids=IDS)
    with pytest.raises(ValueError, match="row with id '00059'") as caught:
        campaign.query()
    follow(campaign, caught)
    assert len(campaign.query(60)) == 59


def test_an_audit_row_that_the_model_rejects_blocks_nothing(path):
    bad, *rest = open_blobs(path, audit_size=20).query(20, audit=True)
    rows = np.where(np.arange(len(X))[:, None] == bad, np.nan, X)
    campaign = Campaign(path, blob_learner("auto"), rows, accept_changes=True)
    campaign.teach([bad, *rest, *range(30)], Y[[bad, *rest, *range(30)]])
    assert len(campaign.query(5)) == 5
    with pytest.raises(ValueError, match=f"row with id {bad}") as caught:
        campaign.status()
    follow(campaign, caught)
    assert campaign.status().quality.n == 19


def test_a_withdrawn_row_stays_so_until_it_is_answered_anew(path, tmp_path):
    campaign = Campaign(path, text_learner(), TEXTS[:3], ids=IDS[:3])
    first, second, third = campaign.export_batch(sheet := tmp_path / "batch.csv", 3)
    campaign.import_labels(edit(sheet, label=lambda row: TRUTH[row["id"]]))
    campaign.teach([first], ["other"])
    campaign.withdraw([first, first])
    campaign.withdraw([first])
    assert (list(campaign.labels), len(campaign.learner.y_)) == ([second, third], 2)
    assert [(each.source, each.undone) for each in campaign.history([first])] == [
        ("batch.csv", True),
        (None, True),
    ]
    assert campaign.import_labels(sheet).outdated == [first]
    assert campaign.export_batch(again := tmp_path / "again.csv", 3).tolist() == [first]
    assert campaign.import_labels(sheet).outdated == [first]
    assert campaign.import_labels(edit(again, label=[TRUTH[first]]), new_classes=True).added == [
        first
    ]


def test_undoing_an_import_leaves_its_withdrawn_rows_alone(warm, tmp_path):
    first, second = warm.export_batch(sheet := tmp_path / "batch.csv", 2)
    warm.import_labels(edit(sheet, label=["bug", "bug"]))
    warm.withdraw([first])
    assert warm.undo_import().tolist() == warm.pending.tolist() == [second]
    with pytest.raises(ValueError, match="Unknown ids: 'nobody'"):
        warm.withdraw(["00057", "nobody"])
    assert len(warm.labels) == 3


@pytest.mark.parametrize("consensus", [False, True])
def test_a_named_class_can_join_numbered_ones(path, tmp_path, consensus):
    campaign = open_blobs(path, consensus=consensus)
    first = write(tmp_path / "1.csv", [{"id": row, "label": 1 + row % 2} for row in range(12)])
    campaign.import_labels(first, labeler="a")
    campaign.query(2)
    rows = [{"id": row, "label": "maybe" if row % 2 else 2} for row in range(20, 32)]
    with pytest.raises(ValueError, match=r"new_classes=\['maybe'\]"):
        campaign.import_labels(write(tmp_path / "2.csv", rows), labeler="a", new_classes=True)
    report = campaign.import_labels(tmp_path / "2.csv", labeler="a", new_classes=["maybe"])
    assert report.new_classes == ["maybe"]
    assert campaign.learner.classes_.tolist() == ["1", "2", "maybe"]
    assert len(campaign.query(2)) == 2
    assert len(campaign.import_labels(first, labeler="a").unchanged) == 12
    campaign.undo_import()
    assert campaign.learner.classes_.tolist() == [1, 2]


def test_the_prompts_remedies_work(path, monkeypatch):
    campaign, replies = open_blobs(path), iter(["maybe", "y"])
    campaign.teach([0, 1], [1, 2])
    monkeypatch.setattr("builtins.input", lambda _: next(replies))
    campaign.prompt(1)
    assert list(campaign.labels.values()) == ["1", "2", "maybe"]


@pytest.mark.parametrize("name", ["batch.csv", "batch.xlsx"])
@pytest.mark.parametrize("header", ["amount\n(EUR)", 'say\r\n"id",label', "id\nlabel", "a;b", ""])
def test_a_campaign_imports_its_own_sheet_whatever_a_columns_name(path, tmp_path, name, header):
    campaign = Campaign(path, blob_learner(), X, display=pd.DataFrame({header: X[:, 0]}))
    ids = campaign.export_batch(sheet := tmp_path / name, 2)
    assert campaign.import_labels(edit(sheet, label=["a", "b"])).added == ids.tolist()


@pytest.mark.parametrize("letter", ["a", "\U0001f600"])
def test_a_text_too_long_for_a_cell_is_cut_with_a_mark(path, tmp_path, letter):
    campaign = Campaign(path, blob_learner(), X[:1], display=[f"some words {letter * 40_000}"])
    campaign.export_batch(sheet := tmp_path / "batch.xlsx", 1)
    (text,) = column(sheet, "text")
    assert text.endswith(f"{letter} [cut: too long for a cell]")
    assert 32_765 < len(text.encode("utf-16-le")) / 2 <= 32_767
    assert campaign.import_labels(edit(sheet, label=["bug"])).added == [0]


def test_the_uri_of_a_windows_share_has_no_host(path):
    assert sqlite_uri("file://server/share/a%20b.db") == "file:////server/share/a%20b.db"
    assert sqlite_uri("file:///C:/a.db") == "file:///C:/a.db"
    if not isinstance(path, PureWindowsPath):  # where //tmp is /tmp, SQLite can show that it agrees
        with closing(sqlite3.connect(sqlite_uri(f"file:/{path}"), uri=True)):
            assert path.exists()


@pytest.mark.parametrize("new_classes", [False, True])
def test_many_unknown_labels_cost_few_comparisons(path, tmp_path, monkeypatch, new_classes):
    words = ["".join(word) for word in np.random.default_rng(0).choice(list("abcdefgh"), (300, 9))]
    campaign, calls = open_blobs(path), []
    campaign.teach(range(150), words[:150])
    rows = [{"id": row, "label": words[row]} for row in range(150, 300)]
    sheet = write(tmp_path / "list.csv", [*rows, {"id": 0, "label": f"{words[1]}s"}])
    for name in ("is_typo", "get_close_matches"):
        real = getattr(_matching, name)
        monkeypatch.setattr(_matching, name, lambda *a, f=real, **k: calls.append(1) or f(*a, **k))
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN IMMEDIATE")  # the refusal must not need the write lock
        with pytest.raises(ValueError, match="not one of the classes"):
            campaign.import_labels(sheet, new_classes=new_classes)
    assert len(calls) < 50
