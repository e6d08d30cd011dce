"""Synthesis over named factors, and under constraints."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint, NonlinearConstraint, linprog
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skactive import ActiveLearner
from skactive.strategies import DOptimal, ExpectedImprovement, UpperConfidenceBound

FACTORS = {
    "degrees": (20, 80),
    "dose": (1e-4, 1, "log"),
    "passes": range(2, 12, 3),
    "trees": (1, 1000, "log", "whole"),
    "mesh": [200, 50, 100],
    "coating": ["wax", "resin", "none"],
    "stirred": [False, True],
}
CUBE = [(0, 1)] * 3


def spread(bounds, n, constraints=None, **arguments):
    learner = ActiveLearner(BayesianRidge(), ExpectedImprovement(), random_state=0)
    return learner.synthesize(bounds, n, constraints=constraints, **arguments)


def best_for(slopes, bounds, constraints):
    """Where a known plane is highest."""
    rows = np.random.default_rng(0).random((30, len(slopes)))
    learner = ActiveLearner(BayesianRidge(), UpperConfidenceBound(kappa=0), random_state=0)
    return learner.fit(rows, rows @ slopes).synthesize(bounds, 1, constraints=constraints)[0]


def pipeline():
    columns = make_column_transformer((OneHotEncoder(), ["coating"]), remainder=StandardScaler())
    return make_pipeline(columns, BayesianRidge())


def result(X):
    return X["degrees"].to_numpy() / 20 + (X["coating"].to_numpy() == "resin")


def test_each_kind_of_factor_takes_its_values_evenly():
    runs = spread(FACTORS, 300)
    assert list(runs) == list(FACTORS)
    assert "".join(dtype.kind for dtype in runs.dtypes) == "ffiiiOb"
    assert runs.degrees.between(20, 80).all()
    assert runs.degrees.nunique() == 300
    assert_allclose(np.log10(runs.dose).quantile([0, 0.5, 1]), [-4, -2, 0], atol=0.2)
    assert set(runs.passes) == {2, 5, 8, 11}
    assert runs.trees.min() == 1
    assert 10 < runs.trees.median() < 50
    assert runs.mesh.value_counts().to_dict() == {50: 100, 100: 100, 200: 100}
    assert runs.coating.value_counts().to_dict() == dict.fromkeys(FACTORS["coating"], 100)


@pytest.mark.parametrize("as_frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "strategy", ["auto", ExpectedImprovement(), DOptimal(exchange=True, n_starts=2)], ids=str
)
def test_proposals_pass_through_a_pipeline_and_can_be_taught(as_frame, strategy):
    first = as_frame(spread(FACTORS, 12).to_dict("list"))
    learner = ActiveLearner(pipeline(), strategy, random_state=0).teach(first, result(first))
    backwards = dict(reversed(FACTORS.items()))
    runs = learner.synthesize(
        backwards, 2, pending=first[:1], constraints=lambda X: X["mesh"] < 200
    )
    assert type(runs) is as_frame
    assert list(runs.columns) == list(FACTORS)
    assert list(runs.dtypes) == list(first.dtypes)
    assert set(runs["mesh"]) <= {50, 100}
    assert len(learner.teach(runs, result(runs)).X_) == 14


def test_the_best_category_is_found():
    first = spread(FACTORS, 30)
    learner = ActiveLearner(pipeline(), ExpectedImprovement()).teach(first, result(first))
    run = learner.synthesize(FACTORS, 1)
    assert (run.coating.item(), run.degrees.item()) == ("resin", 80)


def test_categorical_types_are_kept_for_a_model_that_reads_them():
    factors = {"degrees": (20, 80), "coating": pd.CategoricalDtype(["wax", "resin"])}
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=1)
    learner = ActiveLearner(model, "predictive_std", random_state=0)
    first = learner.synthesize(factors, 6)
    assert first.coating.dtype == factors["coating"]
    later = learner.teach(first, result(first)).synthesize(factors | {"coating": ["oil"]}, 1)
    assert list(later.coating.cat.categories) == ["wax", "resin", "oil"]


def test_a_level_that_the_encoder_has_not_met_is_named():
    first = spread(FACTORS | {"coating": ["wax", "resin"]}, 6)
    learner = ActiveLearner(pipeline(), ExpectedImprovement()).teach(first, result(first))
    with pytest.raises(ValueError, match=r"levels \['none'\] of feature 'coating'.*`categories`"):
        learner.synthesize(FACTORS, 1)


def test_factors_without_names_give_an_array():
    assert sorted(spread([{3, 7}, (1, 1)], 2).tolist()) == [[3, 1], [7, 1]]
    assert sorted(spread([("a", "b"), range(4, 5)], 2).tolist()) == [["a", 4], ["b", 4]]


def test_a_cold_start_repeats_no_run_until_it_must():
    factors = {"a": range(3), "b": ["x", "y"]}
    first = spread(factors, 4)
    runs = pd.concat([first, spread(factors, 8, pending=first[["b", "a"]])])
    assert not runs[:6].duplicated().any()
    assert (runs.value_counts() == 2).all()


def test_a_ranking_asks_for_no_point_of_a_finite_space_twice():
    learner = ActiveLearner(LogisticRegression(), "margin").teach([[4], [5]], [0, 1])
    assert sorted(learner.synthesize([range(3, 7)], 2)[:, 0]) == [3, 6]


@pytest.mark.parametrize("strategy", ["auto", "d_optimal"])
def test_pending_runs_are_kept_away_from(strategy):
    rows = np.random.default_rng(0).random((30, 2))
    learner = ActiveLearner(LogisticRegression(C=100), strategy, random_state=0)
    first = learner.fit(rows, rows[:, 0] > rows[:, 1]).synthesize(CUBE[:2], 1)
    assert cdist(first, learner.synthesize(CUBE[:2], 1, pending=first)) > 0.1


@pytest.mark.parametrize("seed", range(8))
def test_the_best_point_of_a_polytope_is_the_linear_programs(seed):
    rng = np.random.default_rng(seed)
    low, slopes, A = rng.normal(size=4), rng.normal(size=4), rng.normal(size=(5, 4))
    high = low + rng.uniform(0.5, 3, 4)
    inside = A @ rng.uniform(low, high)
    b = inside + np.array([0, 1, 1, 1, 1]) * 10.0 ** rng.uniform(-2, 0, 5)
    constraints = LinearConstraint(A[:1], b[0], b[0]), LinearConstraint(A[1:], ub=b[1:])
    x = best_for(slopes, bounds := np.column_stack([low, high]), constraints)
    assert ((low <= x) & (x <= high)).all()
    assert (A[1:] @ x <= b[1:]).all()
    assert abs(A[0] @ x - b[0]) < 1e-11
    assert_allclose(
        x @ slopes, -linprog(-slopes, A[1:], b[1:], A[:1], b[:1], bounds).fun, atol=2e-3
    )


@pytest.mark.parametrize(
    ("constraint", "tolerance"),
    [
        (NonlinearConstraint(lambda x: x @ x, 1, 1), 1e-3),
        (NonlinearConstraint(lambda x: [np.sqrt(x @ x), np.log(x[0])], -np.inf, [1, 5]), 1e-3),
        (lambda X: (X**2).sum(axis=1) <= 1, 0.03),
    ],
)
def test_the_best_point_of_a_circle(constraint, tolerance):
    x = best_for([3, 4], [(-2, 2)] * 2, constraint)
    assert_allclose(x, [0.6, 0.8], atol=tolerance)
    assert x @ x < 1 + 1e-9


def test_whole_factors_meet_an_equality():
    runs = spread([range(20)] * 3, 11, LinearConstraint([3, 5, 7], 41, 41))
    solutions = [x for x in product(range(20), repeat=3) if np.dot(x, [3, 5, 7]) == 41]
    assert sorted(map(tuple, runs)) == solutions
    rare = LinearConstraint([[31, 57, 73], [1, -1, 0]], [4118, 3], [4118, 3])
    assert spread([range(1000)] * 3, 1, rare).tolist() == [[28, 25, 25]]


def test_an_equality_across_scales_and_beside_a_category():
    factors = {"kind": ["a", "b"], "salt": (1e-6, 1, "log"), "scoops": range(4), "water": (0, 1)}
    for A in ([1, 0.2, 1], [0, 1, 0.2, 1]):
        runs = spread(factors, 40, LinearConstraint(A, 1, 1))
        assert_allclose(runs.salt + 0.2 * runs.scoops + runs.water, 1, atol=1e-12)
        assert runs.salt.min() < 1e-4
        assert set(runs.scoops) == {0, 1, 2, 3}


def test_coefficients_follow_the_order_of_bounds():
    rows = pd.DataFrame({"a": [0, 1, 0.0], "b": [0, 0, 1.0]})
    learner = ActiveLearner(BayesianRidge()).teach(rows, [0.0, 1.0, 2.0])
    for only_first in (LinearConstraint([1, 0], 5, 5), NonlinearConstraint(lambda x: x[0], 5, 5)):
        run = learner.synthesize({"b": (0, 9), "a": (0, 1)}, 1, constraints=only_first)
        assert_allclose(run.b, 5)


def test_tiny_regions_are_found():
    ball = spread([(0, 1)] * 4, 5, lambda X: ((X - 0.3) ** 2).sum(axis=1) < 0.05**2)
    assert np.linalg.norm(ball - 0.3, axis=1).max() < 0.05
    assert len(np.unique(ball, axis=0)) == 5
    assert_array_equal(spread(CUBE, 2, LinearConstraint([1, 1, 1], 3)), np.ones((2, 3)))


@pytest.mark.parametrize(
    ("bounds", "constraints", "message"),
    [
        (CUBE, LinearConstraint([1, 1, 1], 4), "No point is feasible"),
        (CUBE, [LinearConstraint([1, 1, 0], 1.5), LinearConstraint([1, 0, 0], ub=0.4)], "No point"),
        (CUBE, LinearConstraint([1, 1, 1], 2, 1), "lb must be at most"),
        ([range(9)] * 2, LinearConstraint([2, 4], 7, 7), "No point is feasible"),
        ([[1, 2, 5]] * 2, LinearConstraint([1, 1], 9, 9), "No feasible point was found"),
        (CUBE, lambda X: X[:, 0] * X[:, 1] == 0.3, "No feasible .* give an equality as"),
        (CUBE, lambda x: x[0] + x[1] <= 1, "all the rows at once"),
        (CUBE, lambda X: 1 - X.sum(axis=1), "a bool for each"),
        (CUBE, LinearConstraint([1, 1], 1, 1), "each of the 3 factors"),
        ([(0, 1), ["a", "b"]], LinearConstraint([1, 1], 1, 1), "gives a category a coefficient"),
        ({"x": (0, 1, "log")}, None, "above 0, but feature 'x'"),
        ({"x": (1, 9, "logarithmic")}, None, "Choose from"),
        ({"x": (0.2, 0.8, "whole")}, None, "no whole number"),
        ({"x": (0, 5, 10)}, None, "a list of levels"),
        ({"x": range(0)}, None, "empty"),
        ({"x": []}, None, "levels of feature 'x'"),
        ({"x": ["a", None]}, None, "all texts or all finite numbers"),
        ({"x": "abc"}, None, "Write"),
        ({}, None, "bounds must have"),
    ],
)
def test_refusals(bounds, constraints, message):
    with pytest.raises(ValueError, match=message):
        spread(bounds, 2, constraints)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pending": [0, 1]}, "takes no positions"),
        ({"pending": pd.Series({"a": 0, "b": 1})}, "single run"),
        ({"pending": [[0, np.nan]]}, "missing value"),
        ({"pending": pd.DataFrame({"a": [0], "b": [0], "y": [0]})}, "keep results out"),
        ({"constraints": lambda x: x[0] < 1}, "all the rows at once"),
        ({"constraints": NonlinearConstraint(lambda x: x["a"], 0, 1)}, "as a vector"),
    ],
)
def test_natural_mistakes_get_a_remedy(arguments, message):
    with pytest.raises((ValueError, LookupError), match=message):
        spread({"a": (0, 1), "b": (0, 1)}, 2, **arguments)


def test_constraints_of_another_kind_are_refused():
    with pytest.raises(TypeError, match="scipy's LinearConstraint"):
        spread(CUBE, 2, {"type": "eq", "fun": sum})


@pytest.mark.parametrize(
    ("change", "message"),
    [({"coating": (0, 1)}, "List the levels"), ({"mesh": ["fine"]}, "hold numbers there")],
)
def test_a_factor_must_be_of_its_columns_kind(change, message):
    first = spread(FACTORS, 6)
    learner = ActiveLearner(pipeline()).teach(first, result(first))
    with pytest.raises(ValueError, match=message):
        learner.synthesize(FACTORS | change, 1)
