"""Every strategy keeps the contract, with every kind of model and data, or refuses."""

import re
import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble, linear_model, svm
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.tree import DecisionTreeClassifier

from skactive import ActiveLearner
from skactive import strategies as s
from skactive._data import take
from skactive._query import as_strategy
from skactive.adapters._nets.adapter import ADAPTERS as NET_ADAPTERS
from skactive.adapters._pipelines import samplers, split
from skactive.adapters._registry import _BUILT_IN, adapter_class
from tests.problems import blobs, fitted, sentences, table, table_model, text_model
from tests.strategies.compatibility import (
    FAMILIES,
    NEEDS,
    REASONS,
    TABLE,
    as_rst,
    resolved,
    why_refused,
)

NAMES = s.get_strategy_names()
FOR_REGRESSORS_ONLY = {"predictive_std"}
FOR_CLASSIFIERS_ONLY = {
    name for names, needs in NEEDS.items() if "classes" in needs for name in names
}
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


@pytest.mark.parametrize("strategy", [*NAMES, *VARIANTS], ids=str)
def test_check_strategy(strategy):
    s.check_strategy(strategy)


@pytest.mark.parametrize("name", sorted(set(NAMES) - FOR_CLASSIFIERS_ONLY))
def test_check_strategy_with_a_regressor(name):
    s.check_strategy(name, linear_model.BayesianRidge())


def test_the_table_has_every_strategy_and_is_the_guides():
    listed = [resolved(name) for names in NEEDS for name in names]
    assert set(NAMES) <= set(listed)
    covered = {type(as_strategy(each)).__name__ for each in listed}
    wrappers = {"Shortlist", "Stochastic", "Subsample", "Switch", "SubmodularGreedy"}
    classes = {name for name in s.__all__ if isinstance(getattr(s, name), type)}
    assert classes - covered == wrappers | {"Context", "Strategy", "GreedyStrategy"}
    assert TABLE.read_text("utf-8") == as_rst(), "Run python -m tests.strategies.compatibility"


def test_the_table_has_every_adapter():
    models = (model for family in FAMILIES for model in family.models)
    parts = (part for model in models for part in (*samplers(model), split(model)[1]))
    assert set(map(adapter_class, parts)) == {*_BUILT_IN, *NET_ADAPTERS}


@pytest.mark.parametrize(
    ("family", "model"),
    [(family, model) for family in FAMILIES for model in family.models],
    ids=lambda value: getattr(value, "name", type(value).__name__),
)
def test_each_strategy_picks_or_is_refused_for_the_stated_reason(family, model):
    X, y = family.data(is_classifier(model))
    refusals = {
        name: why_refused(family, needs) for names, needs in NEEDS.items() for name in names
    }
    warm = ActiveLearner(model, random_state=0).fit(X[:15], y[:15])
    for name, reason in refusals.items():
        warm.set_params(strategy=resolved(name))
        if reason is None:
            assert len(set(clone(warm).query(X[15:], 3))) == 3, name
            assert len(set(warm.query(X[15:], 3))) == 3, name
            continue
        with pytest.raises(
            ValueError, match=f"{name}'? needs {REASONS[reason][1]}, but"
        ) as refusal:
            warm.query(X[15:], 3)
        suggestions = re.findall(r"'(\w+)'", str(refusal.value).partition("Try ")[2])
        assert not any(map(refusals.get, suggestions)), name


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
