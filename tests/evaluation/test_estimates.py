from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skactive import ActiveLearner
from skactive.evaluation import _estimate, draw_test_rows, estimate_score, lure_weights
from tests.problems import blobs, line, sentences, text_model

X, y = blobs(3000, spread=2)
MODEL = LogisticRegression().fit(X[:100], y[:100])
ZERO = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])


def every_draw(proposal, n):
    """Each sequence of `n` rows, with the probability of each pick when it was drawn."""
    for rows in map(list, permutations(range(len(proposal)), n)):
        left = proposal.sum() - np.cumsum(proposal[rows]) + proposal[rows]
        yield rows, np.minimum(proposal[rows] / left, 1)


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def active_test(model, X, y, n, seed, scoring=None, **options):
    picks, q = draw_test_rows(model, X, n, random_state=seed, **options)
    return estimate_score(
        model, X[picks], y[picks], scoring=scoring, probabilities=q, pool_size=len(y)
    )


def test_lure_is_unbiased_where_the_plain_mean_is_not():
    losses, draws = np.array([1, 2, 4, 9]), list(every_draw(np.arange(1.0, 5), 2))
    lure = sum(q.prod() * np.mean(lure_weights(q, 4) * losses[rows]) for rows, q in draws)
    assert lure == pytest.approx(4, abs=1e-12)
    assert sum(q.prod() * losses[rows].mean() for rows, q in draws) == pytest.approx(
        4.9966, abs=1e-4
    )


@given(st.lists(st.tuples(st.floats(0.1, 9), st.booleans()), min_size=2, max_size=4), st.data())
def test_estimates_are_unbiased_by_enumeration(pool, data):
    proposal, wrong = map(np.array, zip(*pool, strict=True))
    n, size = data.draw(st.integers(2, len(pool))), len(pool)
    for model, scoring, labels, truth in [
        (DummyClassifier().fit([[0]], [False]), None, wrong, 1 - wrong.mean()),
        (ZERO, "neg_mean_squared_error", proposal, -np.mean(proposal**2)),
    ]:
        expectation = 0
        for rows, q in every_draw(proposal, n):
            options = {"scoring": scoring, "probabilities": q, "pool_size": size}
            expectation += q.prod() * estimate_score(model, X[:n], labels[rows], **options).value
        assert expectation == pytest.approx(truth)


def test_intervals_cover_the_true_accuracy_in_200_simulated_runs():
    hits, errors = [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        pool, audit = rng.integers(1000, size=200), rng.integers(1000, 3000, size=100)
        learner = ActiveLearner(GaussianNB(), "random", budget=40, batch_size=40, random_state=seed)
        truth = learner.fit(X[pool], y[pool]).score(X[1000:], y[1000:])
        estimates = [
            estimate_score(learner, X[audit], y[audit]),
            active_test(learner, X[1000:], y[1000:], 100, seed),
        ]
        hits.append([covers(estimate, truth) for estimate in estimates])
        errors.append([estimate.value - truth for estimate in estimates])
    assert all(0.92 <= share <= 0.99 for share in np.mean(hits, axis=0))
    assert_allclose(np.mean(errors, axis=0), 0, atol=0.01)


def test_active_testing_is_more_precise_than_an_audit_of_the_same_size():
    X, y = blobs(1100, spread=3)
    model = LogisticRegression().fit(X[:100], y[:100])
    truth = model.score(X[100:], y[100:])
    values = [active_test(model, X[100:], y[100:], 50, seed).value for seed in range(100)]
    assert np.mean((np.array(values) - truth) ** 2) < 0.75 * truth * (1 - truth) / 50


def test_the_interval_holds_for_a_model_that_is_confidently_wrong():
    flipped = np.where(np.arange(3000) % 16 == 0, (y + 1) % 3, y)
    X_easy = X + 4 * np.eye(4)[y] * (np.arange(3000) % 7 > 0)[:, None]
    model = LogisticRegression(C=1e4).fit(X_easy[:200], y[:200])
    truth = model.score(X_easy, flipped)
    hits = [covers(active_test(model, X_easy, flipped, 30, seed), truth) for seed in range(100)]
    assert np.mean(hits) >= 0.92


@pytest.mark.parametrize("hits", [0, 1, 17, 20])
def test_an_audit_of_accuracy_gets_wilsons_interval(hits):
    model = DummyClassifier().fit([[0]], ["a"])
    estimate = estimate_score(model, X[:20], ["a"] * hits + ["b"] * (20 - hits), confidence=0.9)
    expected = stats.binomtest(hits, 20).proportion_ci(0.9, method="wilson")
    assert_allclose(
        [estimate.value, estimate.low, estimate.high], [hits / 20, *expected], atol=1e-12
    )


@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", "neg_root_mean_squared_error"])
def test_intervals_cover_a_regressors_error(scoring):
    rng, score = np.random.default_rng(0), get_scorer(scoring)
    truth = score(ZERO, np.zeros(10**5), rng.normal(size=10**5))
    samples = rng.normal(size=(200, 50))
    estimates = [estimate_score(ZERO, X[:50], sample, scoring=scoring) for sample in samples]
    assert estimates[0].value == pytest.approx(score(ZERO, X[:50], samples[0]))
    assert 0.92 <= np.mean([covers(estimate, truth) for estimate in estimates]) <= 0.99


def test_a_larger_share_of_the_pool_narrows_the_interval_to_nothing():
    open_ended, half, whole = (
        estimate_score(MODEL, X[100:300], y[100:300], pool_size=size) for size in (None, 400, 200)
    )
    assert half.value == pytest.approx(open_ended.value)
    assert 0.6 < (half.high - half.low) / (open_ended.high - open_ended.low) < 0.8
    assert whole.low == whole.high == pytest.approx(open_ended.value)


def test_the_bootstrap_agrees_with_scipys():
    X, y = line(300)
    model = LinearRegression().fit(X[:100], y[:100])
    pairs = y[100:], model.predict(X[100:])

    def r2(true, predicted, axis):
        return 1 - np.mean((true - predicted) ** 2, axis) / np.var(true, axis)

    expected = stats.bootstrap(pairs, r2, paired=True, method="percentile", random_state=0)
    estimate = estimate_score(model, X[100:], y[100:])
    assert estimate.value == pytest.approx(model.score(X[100:], y[100:]))
    tolerance = expected.standard_error / 2
    assert_allclose([estimate.low, estimate.high], expected.confidence_interval, atol=tolerance)


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(_estimate, "_RESAMPLES", 20)


@pytest.mark.usefixtures("few_resamples")
@pytest.mark.parametrize("scoring", ["roc_auc_ovr", "neg_log_loss", "f1_macro"])
def test_any_scorer_works_on_text_with_a_class_of_one_row(scoring):
    texts, labels = sentences()
    model = text_model().fit(texts[:6], labels[:6])
    rows = [8, *range(9, 60, 3), *range(10, 60, 3)]
    audit = pd.Series(texts).iloc[rows], pd.Series(labels).iloc[rows]
    estimate = estimate_score(model, *audit, scoring=scoring)
    assert estimate.low < estimate.value == get_scorer(scoring)(model, *audit) < estimate.high


@pytest.mark.usefixtures("few_resamples")
def test_a_scorer_and_its_name_agree_and_take_lure_weights():
    picks, q = draw_test_rows(MODEL, X, 60, random_state=0)
    named, own = (
        estimate_score(MODEL, X[picks], y[picks], scoring=scoring, probabilities=q, pool_size=3000)
        for scoring in ("f1_macro", make_scorer(f1_score, average="macro"))
    )
    assert (named.value, named.low, named.high) == (own.value, own.low, own.high)
    weights = lure_weights(q, 3000)
    predicted = MODEL.predict(X[picks])
    assert named.value == f1_score(y[picks], predicted, average="macro", sample_weight=weights)


@pytest.mark.parametrize(
    ("model", "data", "scoring"),
    [
        (LinearSVC(), blobs(), "accuracy"),
        (make_pipeline(StandardScaler(), ActiveLearner(GaussianNB())), blobs(), "accuracy"),
        (ExtraTreesRegressor(5), line(), "neg_mean_squared_error"),
    ],
)
def test_a_test_enlarged_to_the_whole_pool_is_exact(model, data, scoring):
    X, y = data
    model.fit(X[:20], y[:20])
    first, q_first = draw_test_rows(model, X, 25, random_state=0)
    rest, q_rest = draw_test_rows(model, X, 99, exclude=first, random_state=0)
    picks, q = np.append(first, rest), np.append(q_first, q_rest)
    estimate = estimate_score(
        model, X[picks], y[picks], scoring=scoring, probabilities=q, pool_size=len(y)
    )
    assert_allclose([estimate.low, estimate.high], get_scorer(scoring)(model, X, y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [0, None, 1]}, "position 1 is None"),
        ({"y": pd.Series([0, 1, pd.NA])}, "position 2"),
        ({"y": ["0", "1", "2"]}, "strings for both"),
        ({"y": [0, 1]}, "one label for each"),
        ({"confidence": 95}, "confidence must be"),
        ({"probabilities": [0.1, 0.1, 0.1]}, "need pool_size"),
        ({"probabilities": [0.1, 0, 0.1], "pool_size": 9}, "got 0.0 at position 1"),
        ({"probabilities": [0.1, 0.1], "pool_size": 9}, "3 rows but 2"),
        ({"pool_size": 2}, "pool_size must be an integer of at least 3"),
    ],
)
def test_a_bad_sample_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        estimate_score(MODEL, **{"X": X[:3], "y": y[:3], **options})


def test_active_testing_says_what_it_needs():
    with pytest.raises(ValueError, match="Ridge gives neither"):
        draw_test_rows(Ridge().fit(X, y), X, 5)
    with pytest.raises(ValueError, match="known probabilities"):
        draw_test_rows(MODEL, X, 5, strategy="margin")
    with pytest.raises(NotFittedError, match="no labels"):
        draw_test_rows(ActiveLearner(MODEL), X, 5)
