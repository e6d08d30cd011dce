"""Labellers who cannot be told apart, and those whose word is final."""

import numpy as np
import pytest

from tests.campaign.sheets import column
from tests.campaign.tickets import open_blobs

pytestmark = pytest.mark.filterwarnings("error:.*(told apart|again=True)")

RNG = np.random.default_rng(0)
TRUE = RNG.integers(77, size=300)
POOR = np.where(RNG.random(300) < 0.6, TRUE, (TRUE + RNG.integers(1, 77, 300)) % 77)
DISPUTED = np.flatnonzero(POOR[:100] != TRUE[:100]).tolist()


@pytest.fixture
def pair(path):
    campaign = open_blobs(path, consensus=True)
    campaign.teach(range(300), POOR, labeler="poor")
    campaign.teach(range(100), TRUE[:100], labeler="lead")
    return campaign


def test_two_labellers_alone_cannot_be_told_apart(pair, tmp_path):
    status = pair.status()
    assert status.undecided == DISPUTED
    assert [each.accuracy for each in status.labelers.values()] == [None, None]
    assert f"'lead', 'poor' disagree on {len(DISPUTED)} rows" in repr(status)
    for use in (lambda: pair.labels, lambda: pair.export_labels(tmp_path / "labels.csv")):
        with pytest.warns(UserWarning, match="cannot be told apart.*trusted="):
            use()
    assert {column(tmp_path / "labels.csv", "confidence")[row] for row in DISPUTED} == {"0.5"}


def test_a_third_helps_only_by_closing_the_triangle(pair):
    pair.teach(range(200, 300), TRUE[200:], labeler="third")
    assert set(pair.status().undecided) > set(DISPUTED)
    pair.teach(range(50), TRUE[:50], labeler="third")
    assert pair.status().undecided == []
    assert np.mean(list(pair.labels.values())[:100] == TRUE[:100]) > 0.95


def test_a_trusted_labeller_settles_rows_under_their_own_name(pair, path, tmp_path):
    open_blobs(path, trusted=["lead"])
    team = open_blobs(path)
    team.teach(DISPUTED, POOR[DISPUTED], labeler="another")
    assert list(team.labels.values()) == [*TRUE[:100], *POOR[100:]]
    quality = team.status().labelers
    assert (quality["lead"].trusted, quality["lead"].n_answers) == (True, 100)
    assert quality["poor"].accuracy == pytest.approx(0.6, abs=0.1)
    team.export_labels(sheet := tmp_path / "labels.csv")
    assert column(sheet, "labeler") == ["lead"] * 100 + ["poor"] * 200
    assert team.query(300, labeler="new", again=True).min() == 100
    team.teach([0], [5])
    team.teach([1], [6], labeler="lead")
    assert (team.labels[0], team.labels[1]) == (5, 6)
    assert not open_blobs(path, trusted=[]).status().labelers["lead"].trusted


def test_a_trusted_labeller_is_asked_about_the_disputes_first(pair, path):
    judge = open_blobs(path, trusted=["judge"])
    assert sorted(judge.query(len(DISPUTED), labeler="judge", again=True)) == DISPUTED


def test_withdrawing_takes_back_every_labellers_answer(pair):
    pair.withdraw(DISPUTED)
    assert set(pair.labels) == set(range(300)) - set(DISPUTED)
    assert sorted(pair.query(300, labeler="poor")) == DISPUTED


@pytest.mark.parametrize(
    ("options", "message"),
    [({"trusted": ["lead"]}, "consensus=True"), ({"trusted": "lead"}, "list of names")],
)
def test_trusted_is_checked(path, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        open_blobs(path, **options)


def test_an_empty_query_says_to_pass_again(pair, tmp_path, capsys):
    for ask in (pair.query, lambda **named: pair.export_batch(tmp_path / "batch.csv", **named)):
        with pytest.warns(UserWarning, match="200 could get another answer. Pass again=True"):
            assert len(ask(labeler="lead")) == 0
    pair.prompt(labeler="lead")
    assert "Pass again=True" in capsys.readouterr().out
    assert len(pair.query(labeler="poor")) == 0
    assert len(pair.query(labeler="lead", again=True)) == 10
