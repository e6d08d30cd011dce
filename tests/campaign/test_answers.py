import csv
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier

from skactive import ActiveLearner, Campaign
from skactive.evaluation import accept_predictions, estimate_mean, estimate_shares, forecast_score
from skactive.stopping import AnyOf, Budget, TargetRecall
from skactive.strategies import RareClass

X, CODES = make_blobs([700, 300, 200], centers=[[0, 0], [4, 0], [0, 4]], random_state=0)
Y = np.array(["bug", "billing", "café"])[CODES]
LEARNER = ActiveLearner(LogisticRegression(), "margin", random_state=0)


def label(campaign, n, y=Y, **options):
    ids = campaign.query(n, **options)
    campaign.teach(ids, [y[id_] for id_ in ids], labeler=options.get("labeler"))
    return ids


def started(path, learner=LEARNER, y=Y, audit_size=200, **options):
    campaign = Campaign(path, learner, X, audit_size=audit_size, **options)
    for _ in range(3):
        label(campaign, 20, y)
    return campaign


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill(path, labels):
    lines = [f"{row['id']},{row['x0']},{labels[int(row['id'])]}" for row in read(path)]
    path.write_text("\n".join(["id,x0,label", *lines]), encoding="utf-8")


def test_answers_are_those_of_the_functions(path):
    campaign = started(path)
    audit = label(campaign, 200, audit=True)
    arguments = campaign.learner, X, X[audit], Y[audit]
    assert campaign.estimate_shares() == estimate_shares(*arguments)
    assert campaign.forecast_score() == forecast_score(campaign.learner, X[audit], Y[audit])
    expected = np.setdiff1d(np.flatnonzero(accept_predictions(*arguments)), list(campaign.labels))
    assert len(expected) > 500
    assert campaign.accept_predictions().tolist() == expected.tolist()


def test_the_mean_of_a_regression(path):
    y = X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    campaign = started(path, ActiveLearner(Ridge(), "random", random_state=0), y)
    audit = label(campaign, 150, y, audit=True)
    assert campaign.estimate_mean() == estimate_mean(campaign.learner, X, X[audit], y[audit])
    assert campaign.forecast_score().name == "neg_root_mean_squared_error"
    campaign.skip(campaign.query(1, audit=True))
    mean = campaign.estimate_mean()
    assert (mean.name, mean.value) == ("mean of the rows that can be labelled", y[audit].mean())


def test_the_shares_of_tags(path):
    tags = [["east"] * int(a > 2) + ["north"] * int(b > 2) for a, b in X]
    learner = ActiveLearner(MultiOutputClassifier(LogisticRegression()), "random", random_state=0)
    campaign = started(path, learner, tags, tags=["north", "east"])
    label(campaign, 200, tags, audit=True)
    shares = campaign.estimate_shares()
    assert shares["east"].value == pytest.approx(np.mean(X[:, 0] > 2), abs=0.02)
    assert shares["north"].value == pytest.approx(np.mean(X[:, 1] > 2), abs=0.02)
    assert len(campaign.accept_predictions()) > 500


def test_a_frozen_model_needs_only_the_audit(path):
    learner = ActiveLearner(FrozenEstimator(LogisticRegression().fit(X, Y)), random_state=0)
    campaign = Campaign(path, learner, X, audit_size=200)
    label(campaign, 200, audit=True)
    assert campaign.estimate_shares()["café"].value == pytest.approx(1 / 6, abs=0.02)
    assert len(campaign.accept_predictions()) > 500
    assert not len(campaign.find_label_errors())


@pytest.mark.parametrize("answer", ["estimate_shares", "accept_predictions", "forecast_score"])
def test_picked_rows_never_pass_for_an_audit(path, answer):
    campaign = started(path, audit_size=0)
    with pytest.raises(ValueError, match="picked rows cannot stand for the pool"):
        getattr(campaign, answer)()
    label(campaign, 200)
    campaign = Campaign(path, LEARNER, X, audit_size=100)  # which takes in some of the picked rows
    assert campaign.status().n_audited > 10
    assert campaign.status().quality is None
    pending = campaign.query(100, audit=True)
    with pytest.raises(ValueError, match=f"are pending: ids {pending[0]}"):
        getattr(campaign, answer)()
    campaign.teach(pending, Y[pending])
    assert campaign.status().quality.n == 100
    assert getattr(campaign, answer)() is not None


def test_audit_rows_count_in_the_order_drawn(path):
    campaign = started(path)
    first = label(campaign, 80, audit=True)
    expected, rest = campaign.estimate_shares(), campaign.query(100, audit=True)
    easy = rest[1:][Y[rest[1:]] == "bug"]
    campaign.teach(easy, Y[easy])
    with pytest.warns(UserWarning, match=f"{len(easy)} answered audit rows do not count yet"):
        assert campaign.estimate_shares() == expected
    assert campaign.status().quality.n == len(first) + len(easy)


def test_skipped_audit_rows_have_a_share_and_count_as_errors(path):
    campaign = started(path)
    audit = campaign.query(200, audit=True)
    campaign.skip(audit[X[audit, 1] < -0.8])
    campaign.teach(kept := audit[X[audit, 1] >= -0.8], Y[kept])
    shares, unreadable = campaign.estimate_shares(), X[:, 1] < -0.8
    assert shares[None].low < unreadable.mean() < shares[None].high
    assert shares["bug"].low < np.mean((Y == "bug") & ~unreadable) < shares["bug"].high
    assert not len(campaign.accept_predictions())


def test_rows_that_the_model_rejects_are_named_and_can_be_left_out(path):
    x = np.where(np.arange(len(X))[:, None] == 5, np.nan, X)
    campaign = Campaign(path, LEARNER, x, audit_size=100)
    campaign.teach(range(10, 70), Y[10:70])
    label(campaign, 100, audit=True)
    with pytest.raises(ValueError, match=r"campaign.skip\(\[5\]\)"):
        campaign.estimate_shares()
    campaign.skip([5])
    assert campaign.estimate_shares()["café"].value == pytest.approx(1 / 6, abs=0.04)
    campaign.export_predictions(path.with_suffix(".csv"), max_error=0.2)
    last = read(path.with_suffix(".csv"))[-1]
    assert (last["id"], last["status"], last["prediction"]) == ("5", "open", "")


@pytest.mark.parametrize("is_old_file", [False, True])
def test_an_audit_does_not_stand_for_a_pool_that_has_grown(path, is_old_file):
    ids = np.argsort(CODES, kind="stable")  # the last class comes later
    campaign = Campaign(path, LEARNER, X[ids[:1000]], ids=ids[:1000], audit_size=100)
    label(campaign, 40)
    label(campaign, 100, audit=True)
    if is_old_file:
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("DELETE FROM settings WHERE name = 'audit_pool'")
    assert campaign.estimate_shares()["bug"].value == pytest.approx(0.7, abs=0.03)
    campaign = Campaign(path, LEARNER, X[ids], ids=ids, accept_changes=True)
    with pytest.raises(ValueError, match=r"pool has changed.*audit_size=400"):
        campaign.estimate_shares()
    assert "pool has changed" in str(status := campaign.status(target=0.5))
    assert status.stop_reason is None
    campaign = Campaign(path, LEARNER, X, ids=range(len(X)), audit_size=400)
    label(campaign, 300, audit=True)
    share = campaign.estimate_shares()["café"]
    assert share.low < 1 / 6 < share.high
    assert 300 < campaign.status().quality.n < 350  # the old rows come in at the same rate
    assert not set(campaign.accept_predictions(max_error=0.3)) & set(campaign.labels)


def test_an_export_marks_every_row(path):
    campaign, sheet = started(path), path.with_suffix(".csv")
    label(campaign, 30, audit=True)
    with pytest.warns(UserWarning, match="at least 59 audited rows"):
        campaign.export_predictions(sheet, max_error=0.05)
    label(campaign, 170, audit=True)
    campaign.export_predictions(sheet, max_error=0.03)
    rows, accepted = read(sheet), set(campaign.accept_predictions(max_error=0.03))
    assert list(rows[0]) == ["id", "prediction", "confidence", "status", "result"]
    assert [int(row["id"]) for row in rows] == list(range(len(X)))
    assert {row["status"] for row in rows} == {"answered", "accepted", "open"}
    labels = campaign.labels
    for id_, row in enumerate(rows):
        expected = ("accepted", row["prediction"]) if id_ in accepted else ("open", "")
        expected = ("answered", labels[id_]) if id_ in labels else expected
        assert (row["status"], row["result"]) == expected
    with pytest.raises(ValueError, match="label"):
        campaign.import_labels(sheet)


# Suspect labels

WRONG = [int(np.linalg.norm(X[:150] - center, axis=1).argmin()) for center in ([-1, -1], [5, 0])]
NOISY = np.where(np.isin(np.arange(len(X)), WRONG), "café", Y)


def noisy(path, labeler=None, **options):
    campaign = Campaign(path, LEARNER, X, **options)
    campaign.teach(range(150), NOISY[:150], labeler=labeler)
    return campaign


def test_suspects_go_out_once_and_keep_their_label_meanwhile(path):
    campaign = noisy(path)
    ranked = campaign.find_label_errors()
    assert (sorted(ranked), set(ranked[:2])) == (list(range(150)), set(WRONG))
    ids = campaign.query(4, again="suspect")
    assert ids.tolist() == ranked[:4].tolist()
    assert (campaign.status().n_labeled, campaign.status().n_again) == (150, 4)
    campaign.teach(ids[:3], Y[ids[:3]])
    campaign.skip(ids[3:])
    assert not len(campaign.pending)
    assert campaign.labels == dict(enumerate(Y[:150]))
    assert set(campaign.query(200, again="suspect")) == set(ranked[4:])


def test_a_second_look_comes_back_in_a_sheet(path):
    campaign, old, sheet = (
        Campaign(path, LEARNER, X),
        path.with_name("old.csv"),
        path.with_name("check.csv"),
    )
    old.write_text("id,label\n" + "".join(f"{i},{Y[i]}\n" for i in range(150)), encoding="utf-8")
    campaign.import_labels(old)
    campaign.teach([150], ["café" if Y[150] != "café" else "bug"])
    ids = campaign.export_batch(sheet, 3, again="suspect")
    assert ids[0] == 150
    assert {row["label"] for row in read(sheet)} == {""}
    campaign.import_labels(old)  # which is no second look
    assert len(campaign.pending) == 3
    fill(sheet, Y)
    with pytest.raises(FileExistsError):
        campaign.export_batch(sheet)
    report = campaign.import_labels(sheet)
    assert (report.corrected, report.unchanged) == ([150], ids[1:].tolist())
    assert not len(campaign.pending)
    assert not set(ids) & set(campaign.query(10, again="suspect"))
    n_answers = len(campaign.history())
    campaign.import_labels(sheet)
    assert len(campaign.history()) == n_answers


def test_suspects_in_the_prompt(path, monkeypatch):
    campaign = noisy(path)
    first, second = campaign.find_label_errors()[:2]
    replies = iter([Y[first], "s", "q"])
    monkeypatch.setattr("builtins.input", lambda _: next(replies))
    campaign.prompt(again="suspect")
    assert (campaign.labels[first], campaign.labels[second]) == (Y[first], "café")
    assert not len(campaign.pending)


def test_with_consensus_suspects_go_to_someone_else(path):
    campaign = noisy(path, "first", consensus=True, trusted=["lead"])
    with pytest.raises(ValueError, match="who is asked"):
        campaign.query(again="suspect")
    with pytest.warns(UserWarning, match="No suspects are left"):
        assert not len(campaign.query(again="suspect", labeler="first"))
    assert set(label(campaign, 2, again="suspect", labeler="lead")) == set(WRONG)
    assert campaign.labels == dict(enumerate(Y[:150]))


def test_audit_rows_are_never_suspects(path):
    campaign = noisy(path, audit_size=300)
    assert len(campaign.find_label_errors()) == campaign.status().n_labeled < 150
    with pytest.raises(ValueError, match="flatter"):
        campaign.query(again="suspect", audit=True)
    with pytest.raises(ValueError, match="would suggest them again"):
        campaign.export_batch(path.with_suffix(".csv"), again="suspect", suggest=True)


# Screening

SEARCH, RULE = (
    ActiveLearner(LogisticRegression(), RareClass("café"), random_state=0),
    TargetRecall("café", 0.9),
)


def test_a_screening_stops_where_the_rule_does_however_sheets_are_sorted(path):
    campaign, learner, order = Campaign(path, SEARCH, X), ActiveLearner(LogisticRegression()), []
    while not (status := campaign.status(recall=RULE)).stop_reason:
        assert not order or not RULE.should_stop(learner, X, labeled=order)
        ids = campaign.query(60)
        by_class = ids[np.argsort(Y[ids] != "café")]
        campaign.teach(by_class, Y[by_class])
        learner.teach(X[ids], Y[ids])
        order += ids.tolist()
    assert status.stop_reason == RULE.should_stop(learner, X, labeled=order)
    assert status.recall.low == RULE.recall_bound_
    assert status.stop_reason == RULE.should_stop(learner, X)  # which finds the rows itself
    assert 180 <= status.recall.n_found <= 200
    assert status.recall.n_unread > 600
    assert "recall      at least 9" in str(status)


def test_unread_rows_that_were_not_ranked_last_hold_a_screening_open(path):
    learner = clone(SEARCH).set_params(stopping=AnyOf([Budget(5000), RULE]))
    campaign = Campaign(path, learner, X, audit_size=50)
    label(campaign, 50)
    held = campaign.query(5)
    for _ in range(5):
        label(campaign, 150)
    campaign.release(held[:2])
    campaign.teach(held[2:3], Y[held[2:3]])
    campaign.withdraw(held[2:3])
    for ids in (campaign.query(50, audit=True), held):
        status = campaign.status()
        assert (status.stop_reason, status.recall.low) == (None, None)
        assert f"ids {', '.join(map(str, ids[:5]))}" in status.recall.caveat
        campaign.teach(ids, Y[ids])
    assert "the recall is at least" in campaign.status().stop_reason


def test_a_bad_rule_is_refused(path):
    campaign = noisy(path)
    with pytest.raises(TypeError, match="such as TargetRecall"):
        campaign.status(recall=0.95)
    with pytest.raises(ValueError, match="Did you mean the class 'café'"):
        campaign.status(recall=TargetRecall("Café"))
