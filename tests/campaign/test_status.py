"""Counts, the audit and the stopping rules."""

import json
import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from skactive import ActiveLearner, Campaign
from tests.campaign.tickets import X, Y, label_rounds, open_blobs, open_regression


def test_the_status_reads_as_a_table(warm):
    warm.teach(["00000"], ["bug"])
    warm.skip(warm.query(3)[:1])
    assert str(warm.status()).splitlines() == [
        "Campaign tickets.db",
        "  rows        60",
        "  labelled    4",
        "  pending     2",
        "  skipped     1",
        "  unlabelled  53",
        "  classes     bug          2  50%",
        "              billing      1  25%",
        "              café         1  25%",
        "  quality     not measured: set rows aside with audit_size",
        "  stop        no rule has fired",
    ]


def test_class_names_stay_text(cold):
    cold.teach(["00000"], ["<script>\x1b"])
    assert "&lt;script&gt;" in cold.status()._repr_html_()
    assert "<script>" not in cold.status()._repr_html_()
    assert "\x1b" not in repr(cold.status())
    assert "no model yet" in repr(cold.status())


def test_audit_rows_are_never_picked_or_learned_from(path):
    campaign = open_blobs(path, audit_size=50)
    audit = campaign.query(40, audit=True)
    campaign.teach(audit[:30], Y[audit[:30]])
    picks = label_rounds(campaign, 1, n=1000)
    status = open_blobs(path, audit_size=50).status()
    assert not set(picks) & set(audit)
    assert len(campaign.learner.y_) == status.n_labeled == 250
    assert (status.n_audit, status.n_audited, len(campaign.labels)) == (50, 30, 280)
    assert status.stop_reason == "no rows are left to label"
    assert len(campaign.query(100, audit=True)) == 10


def test_a_late_audit_is_drawn_from_labelled_rows_too(path):
    open_blobs(path).teach(range(150), Y[:150])
    status = open_blobs(path, audit_size=100).status()
    assert 35 < status.n_audited < 65
    assert status.n_labeled + status.n_audited == 150


def test_accuracy_has_wilsons_interval_and_meets_a_target(path):
    campaign = open_blobs(path, audit_size=100)
    label_rounds(campaign, 2)
    audit = campaign.query(100, audit=True)
    labels = campaign.learner.predict(X[audit])
    labels[:10] = (labels[:10] + 1) % 3
    campaign.teach(audit, labels)
    assert campaign.status().quality[1:] == pytest.approx((0.9, 0.8256, 0.9448, 100), abs=1e-4)
    assert "target of 0.8 is reached" in campaign.status(target=0.8).stop_reason
    assert campaign.status(target=0.85).stop_reason is None
    assert "budget of 110" in campaign.status(budget=110).stop_reason
    assert campaign.status(budget=111).stop_reason is None


def test_the_interval_of_the_rmse_covers_the_noise(path):
    campaign, rng = open_regression(path, audit_size=100), np.random.default_rng(0)
    audit, others = campaign.query(100, audit=True), campaign.query(100)
    campaign.teach(others, X[others, 0])
    covered = 0
    for _ in range(40):
        campaign.teach(audit, X[audit, 0] + rng.normal(0, 2, 100))
        quality = campaign.status().quality
        covered += quality.low < 2 < quality.high
    assert covered >= 35
    assert quality.high / quality.low < 1.5
    assert campaign.status(target=3).stop_reason
    assert not campaign.status(target=1.5).stop_reason


@pytest.mark.parametrize(("target", "message"), [(90, "between 0 and 1"), (0.9, "needs an audit")])
def test_a_target_that_could_never_be_met_is_refused(warm, target, message):
    with pytest.raises(ValueError, match=message):
        warm.status(target=target)


@pytest.mark.parametrize(("reopen", "y"), [(open_blobs, Y == 0), (open_regression, X[:, 0])])
def test_stable_predictions_are_noticed_across_restarts(path, reopen, y):
    reasons = []
    for _ in range(7):
        ids = reopen(path).query(25)
        reasons.append(reopen(path).status().stop_reason)
        reopen(path).teach(ids, y[ids])
    assert reasons[:4] == [None] * 4
    assert "predictions are stable" in reasons[-1]


def test_a_status_pickled_with_the_first_releases_fields_still_prints(warm):
    status = warm.status()
    del vars(status)["undecided"], vars(status)["caveat"]
    assert str(pickle.loads(pickle.dumps(status))) == str(warm.status())


def test_the_stored_stability_has_the_documented_fields(path):
    label_rounds(open_blobs(path), 7, n=20)
    with closing(sqlite3.connect(path)) as db:
        (text,) = db.execute("SELECT value FROM settings WHERE name = 'stability'").fetchone()
    record = json.loads(text)
    assert list(record) == ["ids", "n_labels", "predictions", "agreements"]
    assert sorted(record["ids"]) == list(range(len(X)))
    assert len(record["predictions"]) == len(X)
    assert (record["n_labels"], len(record["agreements"])) == (120, 3)


def test_idle_queries_and_a_constant_model_are_not_stability(tmp_path):
    idle = open_blobs(tmp_path / "idle.db")
    label_rounds(idle, 1, n=20)
    for _ in range(5):
        idle.query(1)
    constant = DummyClassifier(strategy="constant", constant=0)
    stuck = Campaign(tmp_path / "stuck.db", ActiveLearner(constant, "random", random_state=0), X)
    label_rounds(stuck, 6, n=10)
    assert idle.status().stop_reason is stuck.status().stop_reason is None
