"""Stopping rules and evaluation with tags, and with several labels or numbers for each row."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skactive import ActiveLearner
from skactive.evaluation import (
    LearningCurveDisplay,
    UtilityDisplay,
    compare_strategies,
    draw_test_rows,
    estimate_score,
    lure_weights,
    make_area_scorer,
)
from skactive.stopping import LowUncertainty, StablePredictions, TargetScore
from skactive.stopping._rules import agreement
from tests.problems import fitted

rng = np.random.default_rng(0)
X = rng.normal(size=(160, 4))
VALUES = (X[:, :3] + 0.3 * rng.normal(size=(160, 3))) * [1, 10, 100]
TAGS = (VALUES > 0).astype(int)
WORDS = np.array(["low", "mid", "high"])[np.digitize(VALUES, [0, 5])]  # 2, 3 and 3 classes
POOL, TEST = np.arange(100), np.arange(100, 160)

ONE_VS_REST = OneVsRestClassifier(LogisticRegression())
EACH_APART = MultiOutputClassifier(LogisticRegression())
FOREST = RandomForestClassifier(3, random_state=0)
TAGGERS = [ONE_VS_REST, EACH_APART, FOREST]
CASES = [*((model, TAGS) for model in TAGGERS), (FOREST, WORDS), (Ridge(), VALUES)]
FORMS = [np.asarray, pd.DataFrame, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist]


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr("skactive.evaluation._estimate._RESAMPLES", 20)


def trained(model, Y):
    return clone(model).fit(X[POOL], Y[POOL])


def default_score(Y, predicted):
    if Y.dtype.kind == "f":
        return metrics.r2_score(Y, predicted)
    return np.mean([list(row) == list(guess) for row, guess in zip(Y, predicted, strict=True)])


def tag_probabilities(model, rows):
    p = model.predict_proba(rows)
    if not isinstance(p, list):
        return p
    return np.column_stack([own @ tags for own, tags in zip(p, model.classes_, strict=True)])


@pytest.mark.parametrize("form", [np.array, list, sparse.csr_array])
def test_kappa_counts_each_combination_of_tags_as_a_class(form):
    before, now = [[0, 0], [0, 1], [1, 0], [1, 1]], [[0, 0], [0, 1], [1, 0], [1, 0]]
    assert agreement(form(before), form(now), True) == pytest.approx((3 / 4 - 1 / 4) / (3 / 4))
    assert agreement(form([[0, 1]] * 4), form([[0, 1]] * 4), True) == 0


def test_agreement_does_not_depend_on_the_units_of_an_output():
    before = VALUES + X[:, 3:] * [1, 0, 0]  # only the smallest output moves
    expected = metrics.r2_score(VALUES, before)
    assert agreement(before, VALUES, False) == pytest.approx(expected)
    before, now = (np.c_[each, 7 + 1e-15 * X[:, k]] for k, each in enumerate([before, VALUES]))
    assert agreement(before, now, False) == pytest.approx(expected)  # a constant, and rounding


@pytest.mark.parametrize(("model", "Y"), CASES)
def test_stable_predictions_compares_whole_rows(model, Y):
    rule = StablePredictions(0.3, n_rounds=1)
    learners = [fitted(model, "random", X[:n], Y[:n]) for n in (60, 80)]
    reasons = [rule.should_stop(learner, X) for learner in learners]
    before, now = (learner.predict(X) for learner in learners)
    if Y is VALUES:
        expected = metrics.r2_score(now, before)
    else:
        expected = metrics.cohen_kappa_score(list(map(str, before)), list(map(str, now)))
    assert_allclose(rule.agreements_, [expected])
    assert reasons[0] is None
    assert "stable" in reasons[1]


def fires_at(mean, learner):
    above, below = (LowUncertainty(mean * k).should_stop(learner, X) for k in (1.001, 0.999))
    return above is not None and below is None


@pytest.mark.parametrize("model", TAGGERS)
def test_low_uncertainty_is_the_share_of_rows_expected_to_have_a_wrong_tag(model):
    learner = fitted(model, "random", X[POOL], TAGS[POOL])
    p = tag_probabilities(learner.estimator_, X)
    assert fires_at(1 - np.maximum(p, 1 - p).prod(axis=1).mean(), learner)


def test_low_uncertainty_averages_a_regressors_spread():
    learner = fitted(RandomForestRegressor(3), "random", X[POOL], VALUES[POOL])
    predictions = [tree.predict(X) for tree in learner.estimator_.estimators_]
    assert fires_at(np.std(predictions, axis=0).mean(), learner)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", TAGGERS)
def test_accuracy_is_subset_accuracy_with_wilsons_interval(model, form):
    model = trained(model, TAGS)
    n_right = int(metrics.accuracy_score(TAGS[TEST], model.predict(X[TEST]), normalize=False))
    wilson = stats.binomtest(n_right, 60).proportion_ci(method="wilson")
    estimate = estimate_score(model, X[TEST], form(TAGS[TEST]))
    assert_allclose([estimate.value, estimate.low, estimate.high], [n_right / 60, *wilson])


@pytest.mark.parametrize("scoring", ["accuracy", "f1_micro"])
def test_a_model_that_predicts_sparse_tags(scoring):
    dense, thin = (trained(ONE_VS_REST, form(TAGS)) for form in (np.asarray, sparse.csr_matrix))
    first, second = (estimate_score(m, X[TEST], TAGS[TEST], scoring=scoring) for m in (dense, thin))
    assert first == second
    assert_array_equal(*(draw_test_rows(m, X, 5, random_state=0)[0] for m in (dense, thin)))


@pytest.mark.parametrize(
    ("model", "Y"), [(FOREST, WORDS), (EACH_APART, WORDS), (EACH_APART, TAGS[:, :1])]
)
def test_accuracy_with_other_outputs_than_tags(model, Y):
    model = trained(model, Y)
    expected = default_score(Y[TEST], model.predict(X[TEST]))
    assert estimate_score(model, X[TEST], Y[TEST]).value == pytest.approx(expected)


@pytest.mark.parametrize("n_tags", [2, 3])
@pytest.mark.parametrize("model", TAGGERS)
def test_other_scores_of_tags_are_scikit_learns(model, n_tags):
    model, rows, Y = trained(model, TAGS[:, :n_tags]), X[TEST], TAGS[TEST, :n_tags]
    guesses, p = model.predict(rows), tag_probabilities(model, rows)
    expected = {
        "f1_macro": metrics.f1_score(Y, guesses, average="macro"),
        "roc_auc": metrics.roc_auc_score(Y, p),
        "average_precision": metrics.average_precision_score(Y, p),
        metrics.make_scorer(metrics.hamming_loss): metrics.hamming_loss(Y, guesses),
    }
    for scoring, value in expected.items():
        estimate = estimate_score(model, rows, Y, scoring=scoring)
        assert estimate.value == pytest.approx(value)
        assert value - 0.2 < estimate.low < estimate.high < value + 0.2


def test_a_tag_that_the_model_never_saw_and_that_the_audit_holds_once():
    Y = np.column_stack([TAGS, np.arange(160) == 130])
    model = trained(FOREST, Y)
    expected = metrics.roc_auc_score(Y[TEST], tag_probabilities(model, X[TEST]))
    estimate = estimate_score(model, X[TEST], Y[TEST], scoring="roc_auc")
    assert estimate.value == pytest.approx(expected)


@pytest.mark.parametrize(
    "scoring",
    ["r2", "neg_mean_absolute_error", "neg_mean_squared_error", "neg_root_mean_squared_error"],
)
def test_scores_of_several_numbers_are_scikit_learns(scoring):
    model = trained(Ridge(), VALUES)
    estimate = estimate_score(model, X[TEST], pd.DataFrame(VALUES[TEST]), scoring=scoring)
    assert estimate.value == pytest.approx(
        metrics.get_scorer(scoring)(model, X[TEST], VALUES[TEST])
    )
    assert estimate.low < estimate.value < estimate.high


@pytest.mark.parametrize(
    ("model", "Y"), [*CASES[:-1], (RandomForestRegressor(3, random_state=0), VALUES)]
)
def test_active_testing_weighs_each_rows_loss(model, Y):
    model = trained(model, Y)
    picks, q = draw_test_rows(model, X[TEST], 25, random_state=0)
    rows, Y = X[TEST][picks], Y[TEST][picks]
    if Y.dtype.kind == "f":
        scoring, best, losses = "neg_mean_absolute_error", 0, abs(model.predict(rows) - Y).mean(1)
    else:
        scoring, best, losses = "accuracy", 1, (model.predict(rows) != Y).any(axis=1)
    estimate = estimate_score(model, rows, Y, scoring=scoring, probabilities=q, pool_size=60)
    assert estimate.value == pytest.approx(best - np.mean(lure_weights(q, 60) * losses))


@pytest.mark.parametrize("form", FORMS)
def test_target_score_stops_on_subset_accuracy(form):
    learner = fitted(EACH_APART, "random", X[POOL], TAGS[POOL])
    low, high = (TargetScore(target, X[TEST], form(TAGS[TEST])) for target in (0.5, 0.75))
    assert low.should_stop(learner, X)
    assert high.should_stop(learner, X) is None  # which the share of right tags would reach
    assert high.estimate_.value == pytest.approx(learner.score(X[TEST], TAGS[TEST]))


@pytest.mark.parametrize(
    ("taught", "audit", "scoring", "message"),
    [
        (TAGS, TAGS[:, 0], None, "predicts 3 values for each row, but y has 1"),
        (TAGS, TAGS[:, :2], "f1_macro", "predicts 3 values for each row, but y has 2"),
        (TAGS[:, 0], TAGS, None, "predicts 1 value for each row, but y has 3"),
        (TAGS, TAGS.astype(str), None, "strings for both"),
        (WORDS, TAGS, None, "strings for both"),
        (TAGS, [["a"], ["a", "b"]] * 80, None, "MultiLabelBinarizer"),
        (TAGS, TAGS, "f1", "'f1' cannot score .* 'f1_macro'"),
        (WORDS, WORDS, "f1_macro", "'f1_macro' cannot score .* 'accuracy', or a function"),
    ],
)
def test_an_audit_that_cannot_be_scored_is_refused(taught, audit, scoring, message):
    with pytest.raises(ValueError, match=message):
        estimate_score(trained(FOREST, taught), X, audit, scoring=scoring)


def test_a_score_that_needs_probabilities_says_so():
    model = trained(MultiOutputClassifier(LinearSVC()), TAGS)
    with pytest.raises(ValueError, match="'roc_auc' needs probabilities"):
        estimate_score(model, X, TAGS, scoring="roc_auc")


def compare(model, Y, **options):
    options = {"budget": 30, "cv": [(POOL, TEST)], "random_state": 0, **options}
    return compare_strategies(model, X, Y, {"in order": in_order}, **options)


class InOrder:
    def needs_fit(self, model):
        return False

    def select(self, context, n):
        return context.candidates()[:n]


in_order = InOrder()


def curve(model, Y, score, n_labels=(10, 20, 30)):
    return [score(clone(model).fit(X[:n], Y[:n])) for n in n_labels]


@pytest.mark.parametrize(("model", "Y"), CASES)
def test_a_curve_and_its_area_are_those_of_plain_fits(model, Y):
    expected = curve(model, Y, lambda fit: default_score(Y[TEST], fit.predict(X[TEST])))
    for form in FORMS if Y is TAGS else FORMS[:2]:
        assert_allclose(compare(model, form(Y)).scores["in order"], [expected])
        learner = fitted(model, in_order, X[POOL], form(Y[POOL]), budget=30)
        area = make_area_scorer()(learner, X[TEST], form(Y[TEST]))
        assert area == pytest.approx(np.mean(expected))


@pytest.mark.filterwarnings("ignore:Label not 2 is present in all")
@pytest.mark.parametrize("classes", [None, [0, 1]])
@pytest.mark.parametrize("model", TAGGERS)
def test_a_curve_starts_before_every_tag_has_been_seen(model, classes):
    Y = TAGS.copy()
    Y[:10, 2] = 0

    def auc(fit):
        return metrics.roc_auc_score(Y[TEST], tag_probabilities(fit, X[TEST]))

    first = 0.5 if model is EACH_APART else curve(model, Y, auc, [10])[0]
    expected = [first, *curve(model, Y, auc, [20, 30])]
    learner = ActiveLearner(model, in_order, budget=30, classes=classes)
    assert_allclose(compare(learner, Y, scoring="roc_auc").scores["in order"], [expected])
    area = make_area_scorer("roc_auc")(learner.fit(X[POOL], Y[POOL]), X[TEST], Y[TEST])
    assert area == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(("model", "Y"), CASES)
def test_a_cold_round_predicts_each_outputs_commonest_class_or_mean(model, Y):
    if Y is VALUES:
        constant = Y[:9].mean(axis=0)
    else:
        constant = [DummyClassifier().fit(X[:9], y).predict(X[:1])[0] for y in Y[:9].T]
    result = compare(ActiveLearner(model, min_labels=10), Y, budget=9)
    assert_allclose(result.scores["in order"], default_score(Y[TEST], [constant] * 60))


def test_a_function_scores_what_named_scorers_cannot():
    def share_right(estimator, rows, Y):
        return np.mean(estimator.predict(rows) == Y)

    expected = curve(FOREST, WORDS, lambda fit: share_right(fit, X[TEST], WORDS[TEST]))
    assert_allclose(compare(FOREST, WORDS, scoring=share_right).scores["in order"], [expected])
    model = clone(FOREST).fit(X[:30], WORDS[:30])
    estimate = estimate_score(model, X[TEST], WORDS[TEST], scoring=share_right)
    assert estimate.value == pytest.approx(expected[-1])


def test_a_comparison_that_could_never_leave_its_cold_start_is_refused():
    Y = TAGS * [1, 0, 1]
    with pytest.raises(ValueError, match=r"Column 1 of y .* Leave it out"):
        compare(EACH_APART, Y)
    assert compare(DecisionTreeClassifier(), Y).scores["random"].shape == (1, 3)
    with pytest.raises(ValueError, match="wrap the model in MultiOutputClassifier"):
        compare(LogisticRegression(), TAGS)


@pytest.mark.parametrize(("model", "Y"), CASES)
def test_the_displays(model, Y):
    left, right = Figure().subplots(1, 2)
    curves = LearningCurveDisplay.from_estimator(model, X, Y, ax=left, budget=20, cv=2)
    assert_allclose(curves.lines_["auto"].get_ydata(), curves.comparison.scores["auto"].mean(0))
    learner = fitted(model, "committee", X[:30], Y[:30])
    display = UtilityDisplay.from_estimator(learner, X, 3, ax=right)
    assert_allclose(display.utilities, learner.score_pool(X))
    assert_array_equal(display.picks, learner.query(X, 3))
