"""Users' own adapters: registering them, checking them, and taking them to workers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, svm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.tree import DecisionTreeRegressor

from skactive import ActiveLearner
from skactive.adapters import (
    FitPolicy,
    LeavesMixin,
    MembersMixin,
    ModelAdapter,
    _registry,
    check_adapter,
    register_adapter,
)
from skactive.strategies import Committee, predictive_std
from tests.problems import blobs, fitted, line

X, y = line()


@pytest.fixture(autouse=True)
def _no_registered_adapters(monkeypatch):
    monkeypatch.setattr(_registry, "_REGISTERED", {})


def adapter_for(kind, *bases, **members):
    """A class that no worker can import, as one from a notebook is."""
    handles = classmethod(lambda cls, estimator: isinstance(estimator, kind))
    return type("Own", bases or (ModelAdapter,), {"handles": handles, **members})


def neighbours_adapter():
    def member_predictions(self, X):
        return self.estimator._y[self.estimator.kneighbors(X, return_distance=False)].T

    return adapter_for(KNeighborsRegressor, MembersMixin, member_predictions=member_predictions)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        linear_model.RidgeClassifier(),
        linear_model.BayesianRidge(),
        make_pipeline(StandardScaler(), svm.SVC()),
        svm.SVC(kernel="sigmoid"),
        GaussianProcessRegressor(alpha=0.1, optimizer=None),
        ensemble.RandomForestClassifier(3),
        ensemble.GradientBoostingRegressor(n_estimators=3),
        ensemble.AdaBoostClassifier(n_estimators=3),
        MLPClassifier(4, max_iter=3),
        FixedThresholdClassifier(GaussianNB(), threshold=0.2),
        LabelSpreading(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_built_in_adapters_pass_their_check(model):
    final = model[-1] if hasattr(model, "steps") else model
    data = blobs(n_classes=2) if isinstance(model, FixedThresholdClassifier) else ()
    assert check_adapter(_registry.adapter_class(final), model, *data) is None


def test_a_registered_adapter_turns_a_refusal_into_picks():
    model = make_pipeline(StandardScaler(), KNeighborsRegressor())
    check_adapter(adapter := neighbours_adapter(), model)
    with pytest.raises(ValueError, match="'predictive_std' needs"):
        fitted(model, "predictive_std", X, y)
    register_adapter(adapter)
    learner = fitted(model, "predictive_std", X, y)
    near = learner.estimator_[-1].kneighbors(learner.estimator_[0].transform(X))[1]
    assert_allclose(learner.score_pool(X), y[near].std(axis=1))


def test_the_latest_adapter_wins():
    for value in (1.0, 2.0):
        adapter = adapter_for(DummyRegressor, spread=lambda self, X, v=value: np.full(len(X), v))
        register_adapter(type(f"Own{value}", (adapter,), {}))
        assert_array_equal(predictive_std(DummyRegressor().fit(X, y), X), value)


def test_workers_use_the_adapter():
    register_adapter(neighbours_adapter())

    def own_function(estimator, X):
        return predictive_std(estimator, X)

    for strategy in ("predictive_std", own_function):
        here, there = (
            fitted(KNeighborsRegressor(), strategy, X, y, chunk_size=9, n_jobs=n) for n in (1, 2)
        )
        assert_array_equal(here.score_pool(X), there.score_pool(X))
    learner = ActiveLearner(KNeighborsRegressor(), "predictive_std", budget=20, random_state=0)
    here, there = (cross_validate(learner, X, y, cv=2, n_jobs=n)["test_score"] for n in (1, 2))
    assert_array_equal(here, there)


def test_workers_use_the_latest_adapter_of_a_model_that_a_search_puts_in():
    learner = ActiveLearner(linear_model.BayesianRidge(), "predictive_std", budget=20)
    grid = {"estimator": [KNeighborsRegressor()], "random_state": [0]}
    seen = []
    for column in (0, 1):  # the workers outlive the first definition
        adapter = adapter_for(KNeighborsRegressor, spread=lambda self, X, j=column: X[:, j] ** 2)
        register_adapter(adapter)
        here, there = (GridSearchCV(learner, grid, cv=2, n_jobs=n).fit(X, y) for n in (1, 2))
        assert here.best_score_ == there.best_score_
        seen.append(here.best_score_)
    assert seen[0] != seen[1]


class Wrapped(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = GaussianNB().fit(X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)


def test_a_policy_decides_every_fit_and_the_cold_start():
    class Policy(FitPolicy):
        def wrap(self, estimator, classes):
            return Wrapped()

        def why_cannot_fit(self, estimator, y):
            return "it needs ten labels" if len(y) < 10 else None

    register_adapter(adapter_for(CalibratedClassifierCV, fit_policy=Policy()))
    rows, labels = blobs()
    learner = ActiveLearner(CalibratedClassifierCV(cv=50), Committee(n_members=2))
    assert learner.teach(rows[:9], labels[:9]).cold_start == "it needs ten labels"
    assert isinstance(learner.teach(rows[9:12], labels[9:12]).estimator_, Wrapped)
    assert len(learner.query(rows, 3)) == 3


def test_a_constant_model_is_reported_and_the_learner_explores():
    expected = ActiveLearner(
        linear_model.BayesianRidge(), "predictive_std", min_labels=99, random_state=0
    )
    expected = expected.teach(X[:9], y[:9]).query(X)
    register_adapter(adapter_for(DummyRegressor, why_constant=lambda self: "it is a dummy."))
    with pytest.warns(UserWarning, match="DummyRegressor predicts the same .* it is a dummy"):
        assert_array_equal(
            fitted(DummyRegressor(), "predictive_std", X[:9], y[:9]).query(X), expected
        )


def scribble(self, X):
    X[:] = 0
    return np.ones(len(X))


@pytest.mark.parametrize(
    ("bases", "members", "message"),
    [
        ((), {"handles": classmethod(lambda cls, e: False)}, "handles must be true"),
        ((), {"handles": classmethod(lambda cls, e: not hasattr(e, "tree_"))}, "false after"),
        ((), {"spread": lambda self, X: np.full(len(X), np.nan)}, "spread must give one finite"),
        ((), {"spread": lambda self, X: X[:, 0] - X[:, 0].min()}, "same result in any chunk"),
        ((), {"spread": lambda self, X: X[:, 0]}, "must be a standard deviation"),
        ((), {"spread": scribble}, "must change neither"),
        (
            (MembersMixin,),
            {"member_predictions": lambda self, X: self.estimator.predict(X)[None]},
            "two or more members",
        ),
        (
            (LeavesMixin,),
            {
                "n_leaves": lambda self: [2],
                "leaves": lambda self, X, n: self.estimator.apply(X)[:, None],
            },
            "n_leaves must give each tree's count",
        ),
        ((), {"embed": lambda self, X: X - X.mean(axis=0)}, "embed must give a row the same"),
        ((), {"embed": lambda self, X: self.estimator.apply(X)[:, None]}, "work before a fit"),
    ],
)
def test_check_adapter_names_the_broken_rule(bases, members, message):
    with pytest.raises(AssertionError, match=message):
        check_adapter(
            adapter_for(DecisionTreeRegressor, *bases, **members), DecisionTreeRegressor()
        )
    assert not _registry._REGISTERED


@pytest.mark.parametrize("method", ["probabilities", "member_predictions"])
@pytest.mark.parametrize("spoil", [np.log, np.flip], ids=["logarithms", "reversed columns"])
def test_check_adapter_holds_a_classifiers_columns_to_its_classes(method, spoil):
    def probabilities(self, X):
        p = self.estimator.predict_proba(X)
        return np.apply_along_axis(spoil, 1, p) if method == "probabilities" else p

    def member_predictions(self, X):
        return np.stack([np.apply_along_axis(spoil, 1, self.estimator.predict_proba(X))] * 2)

    members = {"probabilities": probabilities, "member_predictions": member_predictions}
    with pytest.raises(AssertionError, match=f"{method} must be .* over the sorted classes"):
        check_adapter(adapter_for(GaussianNB, MembersMixin, **members), GaussianNB())


@pytest.mark.parametrize(
    ("adapter", "message"),
    [
        (ModelAdapter(None), "must be a subclass of ModelAdapter"),
        (type("ForAll", (ModelAdapter,), {}), "must define the class method handles"),
        (adapter_for(DummyRegressor, LeavesMixin), "must define leaves and n_leaves"),
    ],
)
def test_an_incomplete_adapter_is_refused(adapter, message):
    with pytest.raises(TypeError, match=message):
        register_adapter(adapter)


def test_distances_can_go_by_leaves():
    forest = ensemble.RandomForestRegressor(5, max_depth=3)
    learner = fitted(forest, "core_set", X[:20], y[:20], embedding_layer="leaves")
    leaves = learner.estimator_.apply(X)
    shared = (leaves[:, None] == leaves[:20]).mean(axis=2).max(axis=1)
    assert_allclose(learner.score_pool(X) ** 2, 2 - 2 * shared, atol=1e-9)
