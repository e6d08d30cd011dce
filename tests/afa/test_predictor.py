import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from skactive.afa import AFAClassifier, PathDisplay


@pytest.fixture(scope="module")
def boosted(clinic):
    trees = HistGradientBoostingClassifier(max_iter=30, max_depth=3)
    model = clone(clinic.model).set_params(predictor=trees, max_steps=10_000)
    return model.fit(clinic.X[:600], clinic.y[:600])


def test_the_predictor_serves_every_budget(boosted, clinic):
    X, y = clinic.X[600:], clinic.y[600:]
    losses = [log_loss(y, boosted.acquire(X, cost_weight=0, budget=b).proba) for b in (0, 7, 20)]
    assert np.all(np.diff(losses) < -0.1)
    assert boosted.score(X, y) > 0.78
    assert not hasattr(boosted.predictor, "classes_")


def test_the_predictor_sees_only_what_was_bought(boosted, clinic):
    result = boosted.acquire(clinic.X, budget=7)
    unbought = ~result.mask & clinic.X.notna()
    other = clinic.X.mask(unbought, clinic.X.bfill().ffill()[::-1].set_axis(clinic.X.index))
    assert_array_equal(boosted.acquire(other, budget=7).proba, result.proba)


def test_every_way_to_predict_uses_the_predictor(boosted, clinic):
    X, expected = clinic.X[:20], boosted.predict_proba(clinic.X[:20])
    assert_allclose(
        boosted.acquire_from(lambda row, name: X.at[row, name], X.index).proba, expected
    )
    assert_allclose(PathDisplay.from_estimator(boosted, X, row=3).proba[-1], expected[3])
    assert_array_equal(pickle.loads(pickle.dumps(boosted)).predict_proba(X), expected)


def test_a_predictor_that_was_set_after_fit_is_refused(boosted, clinic):
    for model in (boosted, clinic.model):
        with pytest.raises(ValueError, match="set after fit"):
            copy.copy(model).set_params(predictor=DecisionTreeClassifier()).predict(clinic.X)


def test_a_file_without_code_cannot_hold_it(boosted, tmp_path):
    with pytest.raises(ValueError, match="pickle or joblib"):
        boosted.save(tmp_path / "model")


def test_the_network_predicts_again_once_the_predictor_is_taken_away(boosted, clinic, tmp_path):
    plain = copy.copy(boosted).set_params(predictor=None)
    plain.save(tmp_path / "model")
    result = AFAClassifier.load(tmp_path / "model").acquire(clinic.X)
    assert_array_equal(result.proba, plain.predict_proba(clinic.X))
    assert_array_equal(result.order, boosted.acquire(clinic.X).order)
    assert not np.allclose(result.proba, boosted.predict_proba(clinic.X))


@pytest.mark.parametrize(
    ("library", "predictor"),
    [
        (pd, LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)),
        (pd, XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1)),
        (pl, HistGradientBoostingClassifier(max_iter=20)),
        (
            pd,
            make_pipeline(
                make_column_transformer((OneHotEncoder(), ["color"])), LogisticRegression()
            ),
        ),
    ],
)
def test_models_get_names_categories_and_any_classes(quick, library, predictor):
    colors = ["red", "green", "blue", None] * 30
    X = library.DataFrame({"color": colors, "size": [1.5, None, 3] * 40})
    y = np.where(np.array(colors) == "green", "leaf", "other")
    model = quick(predictor=predictor).fit(X, y)
    new = library.DataFrame({"color": ["green", "violet"], "size": [1.0, 1.0]})
    assert_array_equal(model.predict(new), ["leaf", "other"])


def test_a_column_that_is_almost_never_measured_does_no_harm(quick):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[2:, 1] = np.nan
    model = quick(predictor=HistGradientBoostingClassifier(max_iter=5)).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) > 0.95


def test_the_predictor_decides_and_its_class_weights_go_by_label(quick, blobs):
    X, y = blobs[0], blobs[1] + 1
    stump = DecisionTreeClassifier(min_samples_leaf=10_000, class_weight={1: 9, 2: 1})
    with pytest.warns(UserWarning, match="for none"):
        assert_allclose(quick(predictor=stump).fit(X, y).predict_proba(X)[:, 0], 0.9)


@pytest.mark.parametrize(
    ("predictor", "message"),
    [
        (LogisticRegression(), "contains NaN.*Pipeline that imputes"),
        (Ridge(), "classifier with predict_proba"),
        (FrozenEstimator(DecisionTreeClassifier().fit([[0], [1]], [0, 1])), "is frozen"),
    ],
)
def test_a_model_that_cannot_do_the_job_is_refused_before_training(
    quick, blobs, predictor, message
):
    with pytest.raises(ValueError, match=message):
        quick(predictor=predictor, max_steps=10**9).fit(*blobs)
