from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skactive.afa import AFAClassifier, RAMClassifier


@parametrize_with_checks([AFAClassifier(max_steps=1000), RAMClassifier(max_iter=15)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_search_over_a_pipeline_with_costs_by_name(quick, blobs):
    X, y = pd.DataFrame(blobs[0], columns=list("abc")), blobs[1]
    pipeline = make_pipeline(StandardScaler(), quick(costs={"c": 9, "b": 9, "a": 2}))
    grid = {"afaclassifier__budget": [1, 2]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=2).fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"], [0.5, 1], atol=0.05)


def test_a_seed_repeats_and_torch_is_left_alone(quick, blobs):
    state = torch.get_rng_state()
    with torch.no_grad():
        runs = [quick(random_state=seed).fit(*blobs).predict_proba(blobs[0]) for seed in (0, 0, 1)]
    assert torch.equal(torch.get_rng_state(), state)
    assert_array_equal(runs[0], runs[1])
    assert not np.allclose(runs[0], runs[2])


def test_units_of_costs_and_features_do_not_matter(quick, blobs):
    X, y = blobs
    plain = quick(costs=[1, 2, 4]).fit(X, y).acquire(X)
    scaled = quick(costs=[1024, 2048, 4096]).fit(X * 2.0**200, y).acquire(X * 2.0**200)
    assert_allclose(scaled.cost, 1024 * plain.cost)
    assert_allclose(scaled.proba, plain.proba, atol=1e-6)


def test_class_weights_tilt_the_prior_and_the_predictions(quick):
    rng = np.random.default_rng(0)
    y = np.where(np.arange(400) < 40, "ill", "well")
    X = rng.normal(y == "ill")[:, None]
    plain, balanced = (quick(class_weight=weight).fit(X, y) for weight in (None, "balanced"))
    assert_allclose(balanced.acquire(X, budget=0).proba, 0.5)
    assert np.mean(plain.predict(X[:40]) == "ill") < 0.3 < 0.55 < balanced.score(X[:40], y[:40])


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_with_strings_booleans_and_nulls(quick, library):
    colors = ["red", "green", "blue", None] * 15
    columns = {"color": colors, "flag": [True, None, False] * 20, "empty": [None] * 60}
    X, y = library.DataFrame(columns), np.array(colors) == "green"
    model = quick().fit(X, y)
    assert model.score(X, y) == 1
    new = {"color": ["green", "violet", None], "flag": [None] * 3, "empty": [1.0] * 3}
    result = model.acquire(library.DataFrame(new))
    assert_array_equal(result.mask[:, 0], [True, True, False])
    assert result.proba[0, 1] > 0.5 > result.proba[1, 1]


def test_categories_are_matched_by_value_whatever_the_type(quick):
    codes = [30, 10, 20] * 20
    model = quick().fit(pd.DataFrame({"code": pd.Categorical(codes)}), np.equal(codes, 20))
    for column in (pd.Categorical([20, 10], [20, 10]), [20.0, 10.0], pd.array([20, None], "Int64")):
        assert_array_equal(model.predict(pd.DataFrame({"code": column})), [True, False])


@pytest.mark.parametrize(
    ("X", "params"),
    [
        ([[0.0], [1.0]], {}),
        ([[np.nan], [np.nan]], {}),
        ([[1, 1], [1, 1]], {"costs": [0, 0]}),
        ([[0, np.nan], [1, np.nan]], {"groups": [[0, 1]], "encoder": "set"}),
    ],
)
def test_two_rows_are_enough_to_fit(quick, X, params):
    proba = quick(**params).fit(X, ["no", "yes"]).predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"costs": [1, -1, 1]}, "cost of 'x1' is -1.0.*not negative"),
        ({"costs": [1, np.inf, 1]}, "cost of 'x1' is inf"),
        ({"costs": [1, 1]}, "X has 3 features"),
        ({"costs": "cheap"}, "costs must be numbers"),
        ({"costs": {"x0": 1, "x1": 1}}, r"no price for \['x2'\]"),
        ({"costs": {"age": 1}}, "unknown column 'age'"),
        ({"groups": [[0, 1], [1, 2]]}, r"groups overlap in \['x1'\]"),
        ({"groups": [[0, 3]]}, "unknown column 3"),
        ({"costs": {"x0": 1, "x1": 1, "x2": 1, 0: 5}}, r"lists \['x0'\] more than once"),
        ({"groups": {"x0": [1, 2]}}, "name of a column outside it"),
        ({"groups": [0, 0, 1]}, "needs a list of columns"),
        ({"groups": [[]]}, "is empty"),
        ({"shared_costs": [([0, 1], 2)]}, "more than their cost"),
        ({"shared_costs": [([0, 1], -1)]}, "shared cost is -1"),
        ({"shared_costs": [0.5]}, "pairs"),
        ({"cost_weight": -1}, "cost_weight must be"),
        ({"cost_weight": np.inf}, "cost_weight must be"),
        ({"budget": np.nan}, "budget must be"),
        ({"mean_cost": -1}, "mean_cost must be"),
        ({"target_score": "high"}, "target_score must be"),
        ({"mean_cost": 1, "target_score": 0.9}, "mean_cost and target_score each say"),
        ({"mean_cost": 1, "cost_weight": 0.1}, "mean_cost and cost_weight each say"),
        ({"scoring": "luck"}, "not a valid scoring"),
        ({"scoring": None}, "scoring=None cannot score"),
        ({"target_score": 0.9}, "none is held out.*fewer than 30.*tune"),
        ({"mistake_costs": {1: 100}}, "what it costs to take 0 for 1"),
        ({"mistake_costs": {0: 1, "1": 100}}, "has the key '1'"),
        ({"mistake_costs": {0: 1, 1: "dear"}}, "must hold numbers"),
        ({"mistake_costs": [1, 100]}, "a row for each true class"),
        ({"mistake_costs": [[0, -1], [1, 0]]}, "not negative"),
        ({"mistake_costs": {0: 1, 1: 9}, "class_weight": "balanced"}, "without class_weight"),
        ({"policy": "random"}, "Unknown policy 'random'. Choose from"),
        ({"policy": np.array(["dqn"])}, "Unknown policy"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"validation_fraction": 1}, "validation_fraction must be"),
        ({"class_weight": {0: -1}}, "class_weight must be"),
        ({"device": "abacus"}, "device='abacus' cannot be used"),
    ],
)
def test_bad_parameters_are_named(quick, blobs, params, message):
    model = quick(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs)
    with pytest.raises(NotFittedError):
        model.recommend(blobs[0])


def test_bad_data_is_named(quick, clinic):
    X, y = clinic.X, clinic.y
    with pytest.raises(ValueError, match="'iron' contains infinity"):
        quick().fit(X.assign(iron=np.inf), y)
    with pytest.raises(ValueError, match="'when' has type Datetime"):
        quick().fit(X.assign(when=pd.Timestamp(0)), y)
    with pytest.raises(ValueError, match=r"'when' holds datetime\.date"):
        quick().fit(X.assign(when=date(2020, 1, 1)), y)
    with pytest.raises(ValueError, match="'age' holds '<40', but must be all numbers or all text"):
        quick().fit(X.assign(age=X["age"].astype(object).mask(X["age"] < 40, "<40")), y)
    with pytest.raises(ValueError, match="None at position 2"):
        quick().fit(X[:3], ["a", "b", None])
    with pytest.raises(ValueError, match="'age' held numbers in fit"):
        clinic.model.predict(X.assign(age="old"))
    with pytest.raises(ValueError, match="same order"):
        clinic.model.predict(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="'age' contains infinity"):
        clinic.model.acquire_from(lambda row, column: np.inf, [0])
    with pytest.raises(ValueError, match="row identifiers"):
        clinic.model.acquire_from(lambda row, column: 1, 5)
    with pytest.raises(ValueError, match="Pass its index"):
        clinic.model.acquire_from(lambda row, column: 1, X)
    with pytest.raises(ValueError, match="fetch gave Series"):
        clinic.model.acquire_from(lambda row, column: X.loc[[row], column], [0])


def test_a_position_that_names_another_column_is_refused(quick, blobs):
    X, y = pd.DataFrame(blobs[0], columns=[1, 0, 2]), blobs[1]
    with pytest.raises(ValueError, match="Write '1'"):
        quick(costs={1: 5, 0: 1, 2: 1}).fit(X, y)
    model = quick(costs={"1": 5, "0": 1, "2": 1}).fit(X, y)
    assert not model.acquire(X, budget=4).mask[:, 0].any()


def test_a_column_with_none_of_its_categories_is_reported(clinic):
    with pytest.warns(UserWarning, match="No value of column 'skin'.*'normal', 'pale'"):
        clinic.model.predict(clinic.X.assign(skin=clinic.X["skin"].str.upper()))


def test_decimals_are_numbers(quick, blobs):
    X, y = pd.DataFrame(blobs[0]), blobs[1]
    exact = X.map(Decimal)
    assert_allclose(quick().fit(exact, y).predict_proba(exact), quick().fit(X, y).predict_proba(X))


def test_a_job_too_big_is_refused(quick, blobs, monkeypatch):
    monkeypatch.setattr("skactive._checks._total_bytes", lambda: 10_000)
    with pytest.raises(MemoryError, match="fewer features"):
        quick().fit(*blobs)


@pytest.mark.parametrize("verbose", [0, 1])
def test_progress_shows_only_when_asked(quick, blobs, capsys, verbose):
    quick(verbose=verbose).fit(*blobs)
    assert ("Learning to buy" in capsys.readouterr().err) == bool(verbose)
