"""TargetRecall: its p-value, its guarantee, and what it reads from a learner."""

import pickle
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skactive import ActiveLearner
from skactive.stopping import AnyOf, Budget, TargetRecall
from skactive.stopping._recall import _is_well_ranked, _p_value
from skactive.strategies import RareClass

X, Y = make_blobs([900, 100], centers=[[0, 0], [4, 4]], random_state=0)
BEST_FIRST = np.argsort(-X.sum(axis=1))


def order(length, relevant):
    return np.isin(np.arange(length), relevant)


def reading(n, model=None, y=Y, **settings):
    read = BEST_FIRST[:n]
    model = LogisticRegression() if model is None else model
    return ActiveLearner(model, **settings).teach(X[read], y[read]), read


def least_over_all_windows(found, n_unread, n_missed):
    chances = [1]
    for length in range(1, len(found) + 1):
        k, total = sum(found[-length:]), n_unread + length
        ways = [
            comb(k + n_missed, j) * comb(total - k - n_missed, length - j) for j in range(k + 1)
        ]
        chances.append(Fraction(sum(ways), comb(total, length)))
    return float(min(chances))


@given(
    st.lists(st.booleans(), max_size=50), st.integers(0, 60), st.integers(1, 9), st.integers(0, 40)
)
def test_p_value_equals_the_least_over_all_windows(start, n_dry, n_missed, n_others):
    found, n_unread = np.array(start + [False] * n_dry, dtype=bool), n_missed + n_others
    factor = 1 if _is_well_ranked(found) else found.sum() + 1
    expected = min(factor * least_over_all_windows(found.tolist(), n_unread, n_missed), 1)
    assert _p_value(found, n_unread, n_missed) == pytest.approx(expected)


@pytest.mark.parametrize("power", [2, 3, 5])
def test_skipping_windows_loses_none_in_a_long_screening(power):
    found = order(100_000, (100_000 * np.random.default_rng(0).random(3_000) ** power).astype(int))
    k, lengths = found[::-1].cumsum(), np.arange(1, 100_001)
    rule = TargetRecall(1, 0.5)
    expected = hypergeom.cdf(k, 900_000 + lengths, k + 12_000, lengths).min()
    assert _p_value(found, 900_000, 12_000) == pytest.approx(expected, rel=1e-6, abs=0)
    assert 0 < rule._test(found, 900_000).recall_bound < 0.5


@pytest.mark.parametrize(
    ("relevant", "n_read", "n_rows", "recall", "expected"),
    [  # from buscarpy 0.0.2
        (range(0, 200, 2), 600, 2000, 0.95, 0.220113903),
        (range(0, 200, 2), 1000, 2000, 0.95, 0.0291079841),
        ([*range(40), 90, 250, 400], 1500, 2000, 0.95, 0.0304487689),
        ([*range(40), 90, 250, 400], 900, 2000, 0.8, 0.0160758262),
        (np.arange(30) ** 2 // 3, 700, 1000, 0.9, 0.0299557118),
    ],
)
def test_reference_values(relevant, n_read, n_rows, recall, expected):
    test = TargetRecall(1, recall)._test(order(n_read, relevant), n_rows - n_read)
    assert test.p_value == pytest.approx(expected)
    assert (test.reason is not None) == (expected <= 0.05)


def test_rounding_does_not_change_how_many_may_be_missed():
    assert 33 / 0.55 < 60
    assert TargetRecall(1, 0.55)._test(np.ones(33, dtype=bool), 27).p_value == 0


@pytest.mark.parametrize("n_read", [150, 400, 700, 990])
def test_the_bound_is_the_highest_target_that_would_stop(n_read):
    found = order(n_read, [*range(50), 70, 120])
    bound = TargetRecall(1)._test(found, 1000 - n_read).recall_bound
    assert TargetRecall(1, bound - 1e-9)._test(found, 1000 - n_read).reason
    assert bound == 1 or not TargetRecall(1, bound + 1e-9)._test(found, 1000 - n_read).reason


def test_a_useless_ranking_keeps_the_guarantee():
    rng, n_missed = np.random.default_rng(0), 0
    for _ in range(100):
        found = rng.permutation(400) < 100
        for n in range(300, np.flatnonzero(found)[94] + 1, 2):  # the looks that would miss
            r = int(found[:n].sum())
            if _p_value(found[:n], 400 - n, r * 20 // 19 + 1 - r, 0.05) <= 0.05:
                n_missed += 1
                break
    assert n_missed <= 3


@pytest.mark.parametrize("wrap", [lambda rule: rule, lambda rule: AnyOf([Budget(2000), rule])])
def test_a_simulation_stops_with_the_recall_reached(wrap):
    rule = wrap(TargetRecall(1))
    learner = ActiveLearner(LogisticRegression(), RareClass(1), stopping=rule, batch_size=50)
    learner.set_params(random_state=0).fit(X, Y)
    assert learner.stop_reason_.startswith("the recall is at least 95.2%, with 95% confidence")
    assert learner.y_.sum() == 100
    assert len(learner.y_) <= 600


def test_progress_survives_a_pickle_and_not_a_clone():
    rule, (learner, read) = TargetRecall(1), reading(300)
    assert rule.should_stop(learner, X, labeled=read) is None
    copy = pickle.loads(pickle.dumps(rule))
    assert (copy.n_found_, copy.p_value_ > 0.05, 0.8 < copy.recall_bound_ < 0.95) == (100, 1, 1)
    assert not hasattr(clone(rule), "p_value_")


def test_positions_a_mask_a_shrinking_pool_and_a_pipeline_agree():
    rule, (learner, read) = TargetRecall(1), reading(600)
    expected = rule.should_stop(learner, X, labeled=read)
    assert "400 rows unread" in expected
    assert rule.should_stop(learner, X, labeled=order(1000, read)) == expected
    assert rule.should_stop(learner, np.delete(X, read, axis=0)) == expected
    outer = make_pipeline(StandardScaler(), ActiveLearner(LinearSVC())).fit(X[read], Y[read])
    assert rule.should_stop(outer, X, labeled=read) == expected


def test_rows_that_were_never_taught_are_unread():
    learner, _ = reading(300)
    assert TargetRecall(1).should_stop(learner, X, labeled=BEST_FIRST[:990]) is None


def test_labels_from_outside_the_pool_do_not_count():
    rule, read = TargetRecall(1), BEST_FIRST[:300]
    learner = ActiveLearner(LogisticRegression()).teach(np.full((900, 2), 4), np.ones(900, int))
    assert rule.should_stop(learner.teach(X[read], Y[read]), X, labeled=read) is None
    assert rule.n_found_ == 100


def test_the_order_of_starting_labels_is_no_evidence():
    start = np.concatenate([np.flatnonzero(Y)[:60], np.flatnonzero(Y == 0)[:600]])
    learner = ActiveLearner(DummyClassifier(), "random", stopping=TargetRecall(1), random_state=0)
    assert learner.fit(X, Y, labeled=start).y_.sum() >= 95
    learner.set_params(stopping=None, budget=1).fit(X, Y, labeled=start)
    assert TargetRecall(1).should_stop(learner, X, labeled=[*start, *learner.queried_]) is None


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(class_weight="balanced"), LinearSVC(), DecisionTreeClassifier()],
    ids=repr,
)
def test_it_waits_while_the_model_sees_relevant_rows_unread(model):
    rule, read = TargetRecall(1), BEST_FIRST[40:900]
    learner = ActiveLearner(model, random_state=0).teach(X[read], Y[read])
    assert rule.should_stop(learner, X, labeled=read) is None
    assert rule.p_value_ < 0.05
    assert rule.recall_bound_ == pytest.approx(0.6)


def test_a_model_that_calls_every_row_relevant_does_not_hold_it_up():
    learner, read = reading(600, LogisticRegression(C=1e-5, class_weight={1: 100}))
    assert learner.predict(X).all()
    assert TargetRecall(1).should_stop(learner, X, labeled=read)


def test_it_never_stops_before_a_relevant_row_is_found():
    rule, read = TargetRecall(1), np.flatnonzero(Y == 0)
    learner = ActiveLearner(LogisticRegression())
    assert rule.should_stop(learner, X) is None
    assert rule.should_stop(learner.teach(X[read], Y[read]), X[:1]) is None
    assert (rule.p_value_, rule.recall_bound_) == (1, 0)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (TargetRecall("Yes "), "Did you mean the class 'yes'"),
        (TargetRecall(1), "the labels are like 'yes'"),
        (TargetRecall(None), "label must be one class"),
        (TargetRecall(["yes"]), "label must be one class"),
        (TargetRecall(0.9), "The recall comes second"),
        (TargetRecall("yes", 95), "recall must be"),
        (TargetRecall("yes", confidence=1), "confidence must be"),
    ],
)
def test_bad_settings_are_refused(rule, message):
    learner, read = reading(200, y=np.where(Y, "yes", "no"))
    with pytest.raises(ValueError, match=message):
        rule.should_stop(learner, X, labeled=read)


def test_unsuitable_learners_are_refused():
    rule, tags = TargetRecall(1), np.column_stack([Y, Y])
    with pytest.raises(ValueError, match="Ridge is not a classifier"):
        rule.should_stop(ActiveLearner(Ridge()), X)
    with pytest.raises(ValueError, match=r"y has shape \(200, 2\)"):
        rule.should_stop(reading(200, DecisionTreeClassifier(), tags)[0], X)
    with pytest.raises(ValueError, match="Unknown label for TargetRecall"):
        rule.should_stop(ActiveLearner(LogisticRegression(), classes=[0, 2]), X)
