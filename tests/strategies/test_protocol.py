"""Functions and objects as strategies, and what happens when they misbehave."""

import os

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

from skactive import ActiveLearner
from skactive.strategies import (
    CoreSet,
    DOptimal,
    Shortlist,
    Strategy,
    check_strategy,
    class_probabilities,
)
from tests.problems import blobs, fitted, line

X, y = blobs(40)


def first_column(estimator, X):
    return X[:, 0]


def learner(strategy, **options):
    return fitted(LogisticRegression(), strategy, X[:15], y[:15], **options)


class FarFromCentre(BaseEstimator):
    def __init__(self, takes_estimator=True):
        self.takes_estimator = takes_estimator

    def prepare(self, context):
        centre = context.pool.X[:, 0].sum() / max(len(context.pool), 1)
        if self.takes_estimator:
            return lambda estimator, X: abs(X[:, 0] - centre)
        return lambda X: abs(X[:, 0] - centre)


class Fixed(BaseEstimator):
    def __init__(self, picks):
        self.picks = picks

    def select(self, context, n):
        return self.picks


def test_a_function_gives_the_top_scores_best_first():
    picks, scores = learner(first_column).query(X, 5, return_scores=True)
    assert_array_equal(picks, np.argsort(-X[:, 0])[:5])
    assert_array_equal(scores, X[picks, 0])


@pytest.mark.parametrize("takes_estimator", [True, False])
def test_a_prepared_scorer_sees_the_whole_pool_in_any_chunks(takes_estimator):
    strategy = FarFromCentre(takes_estimator)
    assert_allclose(learner(strategy, chunk_size=7).score_pool(X), abs(X[:, 0] - X[:, 0].mean()))
    check_strategy(strategy)


def test_a_batch_strategy_without_scores_says_so():
    assert learner(Fixed([4, 2])).query(X, 2).tolist() == [4, 2]
    with pytest.raises(TypeError, match="no score for a single row"):
        learner(Fixed([4, 2])).score_pool(X)


def test_score_pool_needs_the_model_unless_the_strategy_does_not():
    with pytest.raises(NotFittedError, match="cold start"):
        ActiveLearner(LogisticRegression(), "margin").score_pool(X)
    assert ActiveLearner(Ridge(), "d_optimal").score_pool(X).shape == (40,)


def test_ties_follow_the_seed_and_not_the_chunks_or_the_order():
    def constant(estimator, X):
        return np.ones(len(X))

    picks = learner(constant).query(X, 10)
    assert_array_equal(picks, learner(constant, chunk_size=3).query(X, 10))
    assert_array_equal(picks[2:], learner(constant).query(X, 8, exclude=picks[:2]))
    assert set(picks) != set(learner(constant, random_state=1).query(X, 10))


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_chunks_of_a_lambda_run_on_workers(backend):
    process = learner(lambda estimator, X: np.full(len(X), os.getpid()), chunk_size=5, n_jobs=2)
    with parallel_config(backend=backend):
        assert set(process.score_pool(X)) - {os.getpid()}


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (lambda estimator, X: np.ones(len(X) - 1), r"for 39 rows it returned .* shape \(38,\)"),
        (lambda estimator, X: estimator.predict_proba(X), r"shape \(39, 3\)"),
        (lambda estimator, X: None, "one number for each row"),
        (lambda estimator, X: np.where(np.arange(40) == 7, np.nan, 1), "nan at position 7"),
        (Fixed([1, 1, 2]), "repeated a position"),
        (Fixed([1, 2]), "it returned 2"),
        (Fixed([1, 2, 40]), "position 40 is out of range"),
        (Fixed([1, 2, 0]), "position 0 is not eligible"),
        (Fixed([1.0, 2.0, 3.0]), "float64"),
    ],
)
def test_bad_output_is_refused(strategy, message):
    with pytest.raises(ValueError, match=message):
        learner(strategy).query(X, 3, exclude=[0])


@pytest.mark.parametrize(
    ("model", "strategy", "message"),
    [
        (Ridge(), "margin", "'margin' needs a classifier, but Ridge .* Try 'variance_reduction'"),
        (Ridge(), "predictive_std", "return_std.* Try 'variance_reduction'"),
        (Ridge(), Shortlist("random", "badge"), "'badge' needs a classifier"),
        (KNeighborsClassifier(), "a_optimal", "features of its own.* Try 'margin'"),
        (Ridge(), "Margn", "Did you mean 'margin'"),
        (Ridge(), DOptimal, r"Pass DOptimal\(\)"),
        (Ridge(), DOptimal(prior_precision=-1), "prior_precision must be"),
        (Ridge(), 3, "must be a name"),
    ],
)
def test_a_strategy_that_cannot_work_says_so_before_any_label(model, strategy, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ActiveLearner(model, strategy).query(X)


class Counting(BaseEstimator):
    def select(self, context, n):
        self.calls_ = getattr(self, "calls_", 0) + 1
        return context.candidates()[:n]


class IgnoresEligibility(BaseEstimator):
    def select(self, context, n):
        return np.arange(n)


@pytest.mark.parametrize(
    ("strategy", "rule"),
    [
        (lambda estimator, X: np.random.default_rng().random(len(X)), "same seed"),
        (lambda estimator, X: X[:, 0] - X[:, 0].mean(), "any chunk_size"),
        (Fixed([0, 0, 1, 2, 3]), "5 distinct rows"),
        (IgnoresEligibility(), "leave out pending"),
        (Counting(), "change neither"),
    ],
)
def test_check_strategy_catches_a_breach(strategy, rule):
    with pytest.raises(AssertionError, match=rule):
        check_strategy(strategy)


@pytest.mark.parametrize(
    ("gains", "costs", "max_cost", "expected"),
    [
        ([6, 4, 4], [6, 2, 2], 6, {1, 2}),
        ([2, 10], [1, 10], 10, {1}),  # gain for each unit of cost alone would take row 0
        ([1, 1, 1], [0.1, 0.1, 0.1], 0.3, {0, 1, 2}),
        ([5, 1], [3, 0], 2, {1}),
        ([5, 1], [3, 4], 2, set()),
    ],
)
def test_costs(gains, costs, max_cost, expected):
    pool = np.outer(gains, np.ones(4))
    assert set(learner(first_column).query(pool, costs=costs, max_cost=max_cost)) == expected


def test_costs_without_a_limit_rank_by_gain_for_each_unit():
    picks, gains = learner(first_column).query(
        np.outer([6, 4, 1], np.ones(4)), 2, costs=[6, 1, 0.5], return_scores=True
    )
    assert picks.tolist() == [1, 2]
    assert_allclose(gains, [4, 1])


def test_a_batch_that_ignores_costs_is_trimmed():
    costs = np.array([1.0, 5, 3, 1] * 10)
    assert learner(Fixed([2, 1, 0])).query(X, 3, costs=costs, max_cost=5).tolist() == [2, 0]


def test_negative_scores_cannot_be_weighed_against_costs():
    with pytest.raises(ValueError, match="never negative"):
        learner(first_column).query(X, costs=np.ones(40))


@pytest.mark.parametrize(
    "strategy",
    ["margin", "badge", first_column, FarFromCentre()],
    ids=["name", "batch", "function", "object"],
)
def test_a_context_runs_a_strategy_as_the_learner_does(strategy):
    arguments = {"labeled": range(15), "costs": 1.0 + y, "max_cost": 7}
    arguments = {"labeled": range(15)} if strategy is first_column else arguments
    own = learner(strategy)
    context = learner("random").make_context(X, **arguments)
    assert_array_equal(context.select(strategy, 5), own.query(X, 5, **arguments))
    assert_allclose(context.scores(strategy), own.score_pool(X))
    assert_allclose(context.scores(strategy, [30, 2]), own.score_pool(X)[[30, 2]])


def test_a_context_checks_what_it_is_asked():
    context = learner("random").make_context(X, exclude=range(3, 40))
    assert sorted(context.select("margin", 9)) == [0, 1, 2]
    assert len(context.select("margin", 0)) == 0
    assert context.n_candidates == len(context.offer) == 3
    for call, message in [
        (lambda: context.select("predictive_std", 1), "'predictive_std' needs a regressor"),
        (lambda: context.scores("margn"), "Did you mean 'margin'"),
        (lambda: context.select("margin", -1), "n must be an integer of at least 0"),
        (lambda: context.scores("margin", [-1]), "out of range"),
        (lambda: context.scores(first_column, non_negative=True), "never negative"),
        (lambda: context.model.supports("fischer"), "Did you mean 'fisher'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_template_lets_a_strategy_override_one_step():
    class EvenRowsOnly(CoreSet):
        def choose_candidates(self, context, n):
            return context.candidates()[::2]

    expected = learner("core_set").query(X, 5, exclude=range(1, 40, 2))
    assert_array_equal(learner(EvenRowsOnly()).query(X, 5), expected)


def test_declared_needs_are_checked_before_any_fit():
    class Runs(Strategy):
        requires = ("classifier",)

        def sub_strategies(self, model):
            return ["d_optimal"]

        def select(self, context, n):
            return context.select("d_optimal", n)

    with pytest.raises(ValueError, match="Runs needs a classifier, but Ridge is a regressor"):
        ActiveLearner(Ridge(), Runs()).query(X)
    with pytest.raises(ValueError, match="'d_optimal' needs"):
        ActiveLearner(KNeighborsClassifier(), Runs()).query(X)


def test_one_capability_may_be_a_plain_string_and_a_regressor_has_no_classes():
    class Needy(Strategy):
        requires = "confidence"

        def prepare(self, context):
            return class_probabilities

    X, y = line()
    with pytest.raises(ValueError, match="Needy needs a classifier, but Ridge is a regressor"):
        ActiveLearner(Ridge(), Needy()).fit(X, y)
    with pytest.raises(ValueError, match="class_probabilities needs a classifier, but Ridge"):
        class_probabilities(Ridge().fit(X, y), X)
