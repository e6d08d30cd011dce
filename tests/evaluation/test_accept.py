from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import make_multilabel_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skactive import ActiveLearner
from skactive.evaluation import accept_predictions
from skactive.evaluation._accept import _Counts, _last_passed

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 1))
Y = np.where(X[:, 0] + RNG.normal(size=3000) / 2 > 0, "yes", "no")
MODEL = LogisticRegression().fit(X, Y)
AUDIT, POOL = slice(600), slice(600, None)


def test_the_test_has_its_level_over_every_possible_audit():
    """Of 16 rows, 7 are audited, and at most a third of the other 9 may be wrong."""
    audits, worst = np.array(list(combinations(range(16), 7))), 0
    passes = [
        _last_passed(_Counts(*np.array([[9], [7], [k], [0], [0]])), Fraction(1, 3), 0.1) == 0
        for k in range(8)
    ]
    for n_wrong in range(17):
        seen = (audits < n_wrong).sum(axis=1)
        worst = max(worst, np.mean(np.take(passes, seen) & (n_wrong - seen > 3)))
    assert 0.05 < worst <= 0.1


@pytest.mark.parametrize("model", [MODEL, LinearSVC().fit(X, Y), GaussianNB().fit(X, Y)], ids=repr)
def test_the_surest_rows_are_accepted(model):
    accepted = accept_predictions(model, X[POOL], X[AUDIT], Y[AUDIT])
    assert (accepted.dtype, accepted.shape) == (bool, (2400,))
    assert np.mean((model.predict(X[POOL]) != Y[POOL])[accepted]) <= 0.05
    assert accepted.mean() > 0.4
    assert np.abs(X[POOL][accepted]).min() > np.abs(X[POOL][~accepted]).max() - 0.15


@pytest.mark.parametrize("errors", ["rising", "flat", "among the surest"])
@pytest.mark.parametrize("is_inside", [True, False])
def test_the_limit_is_rarely_broken(errors, is_inside):
    rng, predicted = np.random.default_rng(1), MODEL.predict(X)
    wrong = {
        "rising": predicted != Y,
        "flat": rng.random(3000) < 0.115,
        "among the surest": (np.abs(X[:, 0]) > 1.2) & (rng.random(3000) < 0.5),
    }[errors]
    y, broken = np.where(wrong == (predicted == "no"), "yes", "no"), []
    for _ in range(40):
        audit, rest = np.split(rng.permutation(3000)[:1000], [200])
        pool = np.r_[rest, audit] if is_inside else rest
        accepted = accept_predictions(MODEL, X[pool], X[audit], y[audit], max_error=0.1)
        broken.append(wrong[pool][accepted].sum() > 0.1 * accepted.sum())
    assert sum(broken) <= 4


def test_one_error_among_the_surest_does_not_cost_everything():
    y = MODEL.predict(X[AUDIT])
    y[X[AUDIT].argmax()] = "no"
    assert accept_predictions(MODEL, X[POOL], X[AUDIT], y).all()


def test_a_flawless_audit_needs_59_rows():
    pool, y = np.ones((10_000, 1)), np.full(59, "yes")
    assert accept_predictions(MODEL, pool, pool[:59], y).all()
    with pytest.warns(UserWarning, match="at least 59 audited rows to show, and there are 58"):
        assert not accept_predictions(MODEL, pool, pool[:58], y[:58]).any()


def test_equally_sure_rows_go_together():
    stump = DecisionTreeClassifier(max_depth=3).fit(X, Y)
    accepted, leaves = (
        accept_predictions(stump, X[POOL], X[AUDIT], Y[AUDIT], max_error=0.1),
        stump.apply(X[POOL]),
    )
    assert 0 < accepted.mean() < 1
    assert not set(leaves[accepted]) & set(leaves[~accepted])
    assert not accept_predictions(DummyClassifier().fit(X, Y), X[POOL], X[AUDIT], Y[AUDIT]).any()


def test_a_prediction_that_is_known_to_be_wrong_is_not_accepted():
    learner = ActiveLearner(LogisticRegression()).fit(X[600:900], Y[600:900])
    accepted = accept_predictions(learner, X, X[AUDIT], Y[AUDIT], max_error=0.3)
    np.testing.assert_array_equal(accepted[:900], learner.predict(X[:900]) == Y[:900])
    assert accepted[900:].all()


def test_the_limit_holds_for_the_rows_that_easy_picks_leave_over():
    easy = 600 + np.flatnonzero(np.abs(X[POOL, 0]) > 0.9)
    learner = ActiveLearner(LogisticRegression()).fit(X[easy], Y[easy])
    accepted = np.delete(
        accept_predictions(learner, X, X[AUDIT], Y[AUDIT], max_error=0.1), np.r_[:600, easy]
    )
    wrong = np.delete(learner.predict(X) != Y, np.r_[:600, easy])
    assert wrong[accepted].sum() <= 0.1 * accepted.sum()
    naive = np.delete(
        accept_predictions(MODEL, X, X[AUDIT], Y[AUDIT], max_error=0.1), np.r_[:600, easy]
    )
    assert wrong[naive].mean() > 0.1


def test_a_row_with_tags_is_wrong_if_any_is():
    x, tags = make_multilabel_classification(2000, n_classes=3, length=300, random_state=0)
    model = ExtraTreesClassifier(30, random_state=0).fit(x[:600], tags[:600])
    accepted = accept_predictions(model, x[1200:], x[600:1200], tags[600:1200], max_error=0.1)
    assert accepted.mean() > 0.2
    assert (model.predict(x[1200:]) != tags[1200:]).any(axis=1)[accepted].mean() <= 0.1


@pytest.mark.parametrize("max_error", [0, 5, "5%", None])
def test_the_limit_is_a_share(max_error):
    with pytest.raises((TypeError, ValueError), match="max_error"):
        accept_predictions(MODEL, X[POOL], X[AUDIT], Y[AUDIT], max_error=max_error)
