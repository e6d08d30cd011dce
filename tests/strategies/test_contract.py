"""Every named strategy keeps the contract, with every kind of model and data, or refuses."""

import re
import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble, linear_model, svm
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.tree import DecisionTreeClassifier

from skactive import ActiveLearner
from skactive import strategies as s
from skactive._data import take
from tests.problems import blobs, fitted, line, sentences, table, table_model, text_model

NAMES = s.get_strategy_names()
# What each strategy needs of a model, as doc/guide/strategies.rst states it. The rest need nothing.
NEEDED_BY = {
    "classes": {"disagreement", "hierarchical"},
    "confidence": {"least_confident", "margin", "entropy", "badge", "expected_error"},
    "spread": {"predictive_std"},
    "fisher": {"variance_reduction", "a_optimal", "d_optimal"},
}
FOR_REGRESSORS_ONLY = NEEDED_BY["spread"]
FOR_CLASSIFIERS_ONLY = NEEDED_BY["classes"] | NEEDED_BY["confidence"]
VARIANTS = [
    s.VarianceReduction(exact=True, prior_precision=2.0),
    s.FacilityLocation(weights="entropy", optimizer="stochastic"),
    s.MaxHerding(optimizer="plain", max_rows=12),
    s.Committee("bootstrap", measure="kl", n_members=3),
    s.Committee("mcmc", measure="soft_vote_entropy"),
    s.Committee([GaussianNB(), DecisionTreeClassifier(), svm.LinearSVC()]),
    s.ExpectedError(method="newton", loss="zero_one"),
    s.ExpectedError(method="importance"),
    s.InformationDensity("variance_reduction", similarity="cosine"),
    s.Subsample("margin", 9),
    s.Shortlist("margin", "core_set", 9),
    s.Stochastic("bald", beta=2),
    s.Switch("core_set", s.Subsample(s.Stochastic("margin"), 10), after=5),
]
# What each model has. doc/guide/fisher.rst lists the models that have Fisher features.
MODELS = {
    LogisticRegression(): "classes confidence fisher",
    linear_model.RidgeClassifier(): "classes confidence fisher",
    linear_model.SGDClassifier(): "classes confidence fisher",
    LinearDiscriminantAnalysis(): "classes confidence fisher",
    svm.LinearSVC(): "classes confidence fisher",
    svm.SVC(): "classes confidence fisher",
    GaussianNB(): "classes confidence",
    KNeighborsClassifier(3): "classes confidence",
    DecisionTreeClassifier(): "classes confidence fisher",
    ensemble.RandomForestClassifier(3): "classes confidence fisher",
    ensemble.BaggingClassifier(n_estimators=3, max_features=2): "classes confidence",
    ensemble.AdaBoostClassifier(n_estimators=3): "classes confidence",
    ensemble.GradientBoostingClassifier(n_estimators=2): "classes confidence fisher",
    ensemble.VotingClassifier([("a", GaussianNB()), ("b", svm.LinearSVC())]): "classes",
    GaussianProcessClassifier(optimizer=None): "classes confidence fisher",
    MLPClassifier(5, max_iter=5): "classes confidence fisher",
    OneVsRestClassifier(svm.SVC()): "classes confidence",
    OutputCodeClassifier(GaussianNB()): "classes",
    Ridge(): "fisher",
    linear_model.LinearRegression(): "fisher",
    linear_model.BayesianRidge(): "spread fisher",
    linear_model.Lasso(0.1): "fisher",
    linear_model.PoissonRegressor(): "fisher",
    svm.SVR(): "fisher",
    KernelRidge(kernel="rbf"): "fisher",
    GaussianProcessRegressor(optimizer=None): "spread fisher",
    KNeighborsRegressor(3): "",
    ensemble.ExtraTreesRegressor(3): "spread fisher",
    ensemble.HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=2): "spread fisher",
    MLPRegressor(hidden_layer_sizes=5, max_iter=5): "fisher",
    TransformedTargetRegressor(Ridge()): "",
    GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=2): "fisher",
}


@pytest.mark.parametrize("strategy", [*NAMES, *VARIANTS], ids=str)
def test_check_strategy(strategy):
    s.check_strategy(strategy)


@pytest.mark.parametrize("name", sorted(set(NAMES) - FOR_CLASSIFIERS_ONLY))
def test_check_strategy_with_a_regressor(name):
    s.check_strategy(name, linear_model.BayesianRidge())


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_model_is_refused_by_the_strategies_whose_needs_it_lacks_and_by_no_other(model):
    X, y = blobs(21) if is_classifier(model) else line(21)
    y = np.array(["a", "b", "c"])[y] if is_classifier(model) else np.exp(y / 3)
    lacks = set(NEEDED_BY) - set(MODELS[model].split())
    refusing = {name for need in lacks for name in NEEDED_BY[need]}
    for name in NAMES:
        learner = ActiveLearner(model, name, random_state=0)
        if name in refusing:
            with pytest.raises(ValueError, match=f"'{name}' needs .*, but .* Try '") as refusal:
                learner.query(X[15:], 3)
            suggestions = re.findall(r"'(\w+)'", str(refusal.value).partition("Try ")[2])
            assert set(suggestions) <= set(NAMES) - refusing, name
            continue
        assert len(set(learner.query(X[15:], 3))) == 3, name
        assert len(set(learner.fit(X[:15], y[:15]).query(X[15:], 3))) == 3, name


def with_gaps():
    frame, y = table(36)
    frame.loc[::5, "age"] = np.nan
    return frame.astype({"colour": "category"}), y


CONTAINERS = {
    "text": lambda: (text_model(), *sentences(36)),
    "text for naive Bayes": lambda: (text_model(MultinomialNB()), *sentences(36)),
    "pandas": lambda: (table_model(), *table(36)),
    "polars": lambda: (table_model(), pl.from_pandas(table(36)[0]), table(36)[1]),
    "sparse": lambda: (LogisticRegression(), sparse.csr_matrix(blobs(36)[0]), blobs(36)[1]),
    "float32": lambda: (LogisticRegression(), blobs(36)[0].astype("float32"), blobs(36)[1]),
    "integers": lambda: (LogisticRegression(), (5 * blobs(36)[0]).astype("int8"), blobs(36)[1]),
    "lists": lambda: (LogisticRegression(), blobs(36)[0].tolist(), blobs(36)[1]),
    "equal rows": lambda: (LogisticRegression(), np.ones((36, 2)), blobs(36)[1]),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_each_strategy_works_with_each_container(kind):
    model, X, y = CONTAINERS[kind]()
    known, pool = take(X, slice(30)), take(X, slice(30, None))
    for name in sorted(set(NAMES) - FOR_REGRESSORS_ONLY):
        assert len(set(ActiveLearner(model, name).query(pool, 3, pending=[0]))) == 3, name
        picks = fitted(model, name, known, y[:30]).query(pool, 3, pending=[0])
        assert len(set(picks) - {0}) == 3, name


@pytest.mark.parametrize("name", ["auto", "margin", "core_set", "badge", "density", "committee"])
def test_missing_values_and_categories_reach_a_model_that_takes_them(name):
    X, y = with_gaps()
    model = ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2)
    assert len(fitted(model, name, X, y, budget=20).queried_) == 20


@pytest.mark.parametrize("name", ["variance_reduction", "core_set", "facility_location", "badge"])
def test_a_pipeline_picks_what_its_last_step_picks_on_the_transformed_rows(name):
    texts, y = sentences(45)
    whole = fitted(text_model(), name, texts[:15], y[:15])
    vectors = whole.estimator_[0].transform(texts)
    last = fitted(LogisticRegression(), name, vectors[:15], y[:15])
    assert_array_equal(whole.query(texts[15:], 5), last.query(vectors[15:], 5))


@pytest.mark.parametrize("name", sorted(set(NAMES) - FOR_REGRESSORS_ONLY))
def test_a_batch_never_overspends(name):
    X, y = blobs(40)
    costs = np.random.default_rng(0).uniform(0.5, 3, 25)
    picks = fitted(LogisticRegression(), name, X[:15], y[:15]).query(
        X[15:], 20, costs=costs, max_cost=7
    )
    assert 7 - np.delete(costs, picks).min() < costs[picks].sum() <= 7


@pytest.mark.parametrize("name", sorted(set(NAMES) - FOR_REGRESSORS_ONLY - {"disagreement"}))
def test_no_array_is_as_large_as_the_batch_times_the_pool(name):
    X, y = blobs(100_000, n_classes=2, n_features=2)
    strategy = s.FacilityLocation(max_rows=3000) if name == "facility_location" else name
    learner = fitted(LogisticRegression(), strategy, X[:20], y[:20])
    tracemalloc.start()
    picks = learner.query(X, 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(picks)) == 200
    assert peak < 200 * len(X) * 4
