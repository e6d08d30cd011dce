import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from skactive.adapters._model import Model
from skactive.adapters._pipelines import is_supervised
from tests.problems import blobs, line


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_linear_fast_path_equals_predict_proba(n_classes, intercept, dtype):
    X, y = blobs(n_classes=n_classes)
    model = LogisticRegression(fit_intercept=intercept).fit(X.astype(dtype), y)
    rows = np.vstack([X, 1e4 * X]).astype(dtype)
    assert_allclose(Model(model).probabilities(rows), model.predict_proba(rows), atol=1e-6)


def test_a_subclass_keeps_its_own_probabilities():
    class Flat(LogisticRegression):
        def predict_proba(self, X):
            return np.full((len(X), 3), 1 / 3)

    X, y = blobs()
    assert not Model(Flat().fit(X, y)).margins(X).any()


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(5),
        ensemble.BaggingClassifier(max_samples=3, max_features=2, random_state=0),
        ensemble.VotingClassifier(
            [("a", GaussianNB()), ("b", LogisticRegression())], voting="soft"
        ),
    ],
)
def test_members_average_to_the_ensemble(model):
    X, y = blobs()
    model.fit(X, np.array(["c", "a", "b"])[y])
    assert_allclose(Model(model).member_predictions(X).mean(axis=0), model.predict_proba(X))


def test_a_forests_features_multiply_to_the_share_of_common_leaves():
    X, y = line()
    forest = ensemble.RandomForestRegressor(7, max_depth=3).fit(X, y)
    Z, leaves = Model(forest).fisher_terms(X)[0], forest.apply(X)
    assert_allclose((Z @ Z.T).toarray(), (leaves[:, None] == leaves).mean(axis=2))


def test_a_perceptron_is_linear_in_its_features():
    X, y = line()
    net = MLPRegressor(hidden_layer_sizes=(6, 5), activation="tanh", max_iter=5).fit(X, y)
    assert_allclose(
        Model(net).embed(X) @ net.coefs_[-1][:, 0] + net.intercepts_[-1], net.predict(X)
    )


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (StandardScaler(), False),
        (make_column_transformer((OneHotEncoder(), [0]), ("drop", [1])), False),
        (make_column_transformer((TargetEncoder(), [0])), True),
        (SelectFromModel(LogisticRegression()), True),
    ],
)
def test_supervised_steps_are_found_at_any_depth(step, expected):
    assert is_supervised(step) is expected
