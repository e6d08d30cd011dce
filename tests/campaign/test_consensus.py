"""Several labellers' answers for one row."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skactive.labelers import DawidSkene
from tests.campaign.tickets import IDS, Y, open_blobs, open_regression, open_tickets
from tests.labelers.crowd import simulate


@pytest.fixture
def team(path):
    """A campaign in which labeller "a" has answered the first six rows."""
    campaign = open_blobs(path, "random", consensus=True)
    campaign.teach(range(6), ["x", "y"] * 3, labeler="a")
    return campaign


def fill(sheet, label):
    pd.read_csv(sheet).assign(label=label).to_csv(sheet, index=False)
    return sheet


def teach_all(campaign, items, labelers, labels):
    for who in np.unique(labelers):
        campaign.teach(items[labelers == who], labels[labelers == who], labeler=f"l{who}")


def test_labels_model_and_status_follow_dawid_skene(path):
    _, answers = simulate([0.95, 0.9, 0.8, 0.4], 200, 3, 3)
    teach_all(open_blobs(path, consensus=True), *answers)
    campaign, model = open_blobs(path), DawidSkene().fit(*answers)  # the file keeps the setting
    assert campaign.labels == dict(enumerate(model.labels_))
    assert campaign.learner.y_.tolist() == list(campaign.labels.values())
    worst = campaign.status().labelers["l3"]
    assert worst.accuracy == pytest.approx(model.accuracy_[3])
    assert worst.confusion[0][2] == pytest.approx(model.confusion_[3, 0, 2])
    assert worst.n_answers == worst.n_shared == (answers[1] == 3).sum()
    assert f"l3 accuracy {worst.accuracy:.2f}" in repr(campaign.status())


def test_a_labeller_corrects_only_their_own_answer(team):
    for name in "bc":
        team.teach([0], ["y"], labeler=name)
    team.teach([0], ["x"], labeler="a")
    assert (team.labels[0], team.learner.y_[0]) == ("y", "y")
    team.teach([0], ["x"], labeler="b")
    assert (team.labels[0], team.learner.y_[0]) == ("x", "x")


def test_an_answer_with_no_name_settles_a_row(team):
    team.teach([0], ["z"])
    team.teach([0], ["x"], labeler="b")
    assert team.labels[0] == "z"
    assert 0 not in team.query(10, labeler="c", again=True)
    team.teach([0], ["y"])
    assert team.labels[0] == "y"


def test_a_forgotten_name_settles_nothing(team):
    ids = team.query(2, labeler="b")
    with pytest.raises(ValueError, match="Pass labeler='b', or release"):
        team.teach(ids, ["x", "x"])
    assert len(team.labels) == 6


def test_rows_go_out_again_to_others_only_and_one_at_a_time(team):
    assert len(team.query(9, labeler="a", again=True)) == 0
    first, second = (team.query(4, labeler=name, again=True) for name in "bc")
    assert sorted([*first, *second]) == list(range(6))
    status = team.status()
    assert (status.n_labeled, status.n_pending, status.n_again, status.n_unlabeled) == (
        6,
        0,
        6,
        294,
    )
    assert "not known (6 answers, 0 shared)" in repr(status)
    team.teach(first, ["x"] * 4, labeler="c")
    assert len(team.pending) == 6  # "b" still owes an answer
    team.teach(first, ["x"] * 4, labeler="b")
    team.skip(second[:1], labeler="c")
    team.release(second[1:])
    assert team.query(9, labeler="b", again=True).tolist() == second[1:].tolist()
    assert not set(team.query(300)) & set(range(6))
    assert len(team.labels) == 6


def test_a_disputed_row_goes_out_first(team):
    team.teach(range(6), ["x", "y", "x", "x", "x", "y"], labeler="b")
    assert team.query(1, labeler="c", again=True).tolist() == [3]


def test_auto_checks_a_newcomer_and_then_trusts_a_good_team(path):
    campaign, n_old = open_blobs(path, "random", consensus=True), []
    for name in "abc" * 4:
        ids = campaign.query(20, labeler=name, again="auto")
        n_old.append(len(campaign.labels.keys() & set(ids)))
        campaign.teach(ids, Y[ids], labeler=name)
        assert len(set(ids)) == 20
    assert n_old[:3] == [0, 10, 10]
    assert n_old[-3:] == [0, 0, 0]


def test_auto_has_a_good_labeller_check_a_poor_one(path):
    campaign = open_blobs(path, "random", consensus=True)
    teach_all(campaign, *simulate([0.95, 0.95, 0.35], 100, 3, 3)[1])
    campaign.teach(range(100, 110), Y[100:110], labeler="l2")
    ids = campaign.query(15, labeler="l0", again="auto")
    assert sorted(ids[:10]) == list(range(100, 110))
    assert ids[10:].min() >= 110


def test_audit_rows_go_out_again_only_for_the_audit(path):
    campaign = open_blobs(path, consensus=True, audit_size=5)
    ids = campaign.query(5, audit=True, labeler="a")
    campaign.teach(ids, Y[ids], labeler="a")
    assert len(campaign.query(5, labeler="b", again=True)) == 0
    assert set(campaign.query(5, labeler="b", again=True, audit=True)) == set(ids)


def test_sheets_bring_second_answers_and_can_be_repeated_and_undone(team, tmp_path):
    for name in "bc":
        team.export_batch(tmp_path / f"{name}.csv", 9, labeler=name, again=True)
        assert pd.read_csv(tmp_path / f"{name}.csv")["label"].isna().all()
        assert len(team.import_labels(fill(tmp_path / f"{name}.csv", "Y")).added) == 6
    assert set(team.labels.values()) == {"y"}
    assert len(team.import_labels(tmp_path / "b.csv").unchanged) == 6
    assert [each.labeler for each in team.history([0])] == ["a", "b", "c"]
    team.undo_import()
    assert sorted(team.pending) == list(range(6))
    assert list(team.status().labelers) == ["a", "b"]


def test_a_sheet_whose_author_is_in_doubt_is_refused(team, tmp_path):
    team.export_batch(tmp_path / "b.csv", 3, labeler="b", again=True)
    copy = shutil.copy(fill(tmp_path / "b.csv", "x"), tmp_path / "copy.csv")
    with pytest.raises(ValueError, match=r"each of 'a', 'b'\. Pass that name as `labeler`"):
        team.import_labels(copy)
    assert len(team.import_labels(copy, labeler="c").added) == 3
    with pytest.raises(FileExistsError):  # "b" agrees with "c", but was never imported
        team.export_batch(tmp_path / "b.csv", 3)
    team.import_labels(tmp_path / "b.csv")
    team.export_batch(tmp_path / "b.csv", 3)


def test_exported_labels_name_everyone_and_give_a_confidence(team, tmp_path):
    team.teach([0, 1], ["x", "x"], labeler="b")
    for _ in range(2):
        team.export_labels(tmp_path / "labels.csv")
    table = pd.read_csv(tmp_path / "labels.csv", index_col="id")
    assert table.loc[0, ["labeler", "n_answers"]].tolist() == ["a; b", 2]
    assert table["confidence"][0] > table["confidence"][2] > table["confidence"][1]


def test_the_prompt_asks_again(team, monkeypatch):
    replies = iter(["x", "u", "y", "s", "q"])
    monkeypatch.setattr("builtins.input", lambda _: next(replies))
    team.prompt(labeler="b", again=True)
    status = team.status()
    assert (status.labelers["b"].n_shared, status.n_again, len(team.skipped)) == (1, 0, 1)


def test_numbers_take_the_median(path):
    campaign = open_regression(path, consensus=True)
    for name, values in {"a": [1, 5, 2], "b": [2, 5, 2], "c": [30, 5, 2]}.items():
        campaign.teach(range(3), values, labeler=name)
    assert campaign.labels == {0: 2, 1: 5, 2: 2}
    assert campaign.status().labelers["c"].rmse == pytest.approx(28.5 / 3**0.5)
    assert campaign.query(1, labeler="d", again=True).tolist() == [0]


def test_a_version_1_file_can_pool_its_answers_and_stop(path):
    shutil.copy(Path(__file__).with_name("version_1.db"), path)
    before = open_tickets(path).labels
    open_tickets(path, consensus=True).teach([IDS[1]], ["bug"], labeler="labeller_3")
    open_tickets(path).teach([IDS[1]], ["billing"], labeler="labeller_2")
    assert open_tickets(path).labels[IDS[1]] == "bug"
    assert open_tickets(path, consensus=False).labels == before


@pytest.mark.parametrize(
    ("consensus", "options", "message"),
    [
        (None, {"again": True, "labeler": "a"}, "consensus=True"),
        (True, {"again": True}, "who is asked"),
        (True, {"again": "yes", "labeler": "a"}, "True, False, 'auto' or 'suspect'"),
        ("vote", {}, "consensus must be True"),
    ],
)
def test_bad_requests_say_what_is_needed(path, consensus, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        open_blobs(path, consensus=consensus).query(**options)
