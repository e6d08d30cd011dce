"""StreamLearner."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from skactive import StreamLearner
from skactive._data import take
from skactive.strategies import margin
from tests.problems import blobs, line, sentences, table, table_model, text_model

X, y = blobs(2000)


def stream_of(model=None, strategy="auto", **settings):
    model = GaussianNB(var_smoothing=0.1) if model is None else model
    return StreamLearner(model, strategy, random_state=0, **settings)


def feed(stream, X, y, size=50):
    asked = []
    for start in range(0, len(y), size):
        rows = start + np.flatnonzero(stream.query(take(X, slice(start, start + size))))
        stream.teach(take(X, rows), y[rows])
        asked.extend(rows)
    return np.array(asked)


@pytest.mark.parametrize("rate", [0.03, 0.1, 0.5, 1.0])
@pytest.mark.parametrize("sampling", ["threshold", "importance"])
def test_it_holds_its_rate_and_is_never_more_than_one_label_ahead(rate, sampling):
    stream = stream_of(rate=rate, sampling=sampling)
    asked = feed(stream, X, y, size=100)
    assert len(asked) == stream.n_asked_ == pytest.approx(rate * stream.n_seen_, rel=0.1)
    assert (np.arange(1, len(asked) + 1) <= rate * (asked + 1) + 1 + 1e-9).all()


@pytest.mark.parametrize(
    "score", [lambda X: X[:, 0], lambda X: -X[:, 0], lambda X: 0 * X[:, 0]], ids=["up", "down", "0"]
)
def test_scores_that_only_rise_or_fall_or_tie_keep_the_rate(score):
    stream = stream_of(strategy=lambda estimator, X: score(X)).fit(X[:9], y[:9])
    assert stream.query(np.sort(X, axis=0)).mean() == pytest.approx(0.1, rel=0.1)


def test_it_asks_about_the_uncertain_rows():
    stream = stream_of().fit(X[:60], y[:60])
    scores = margin(stream.estimator_, X)
    assert np.mean(scores[stream.query(X)] > np.quantile(scores, 0.75)) > 0.8


def test_rows_one_by_one_get_the_decisions_of_a_block():
    single, block = (stream_of().fit(X[:30], y[:30]) for _ in range(2))
    assert_array_equal([single.query(X[[i]])[0] for i in range(80)], block.query(X[:80]))


def test_it_starts_cold_and_takes_labels_late():
    stream = stream_of()
    asked = np.flatnonzero(stream.query(X[:400]))
    with pytest.raises(NotFittedError, match="no labels"):
        stream.predict(X)
    stream.query(X[400:500])
    stream.teach(X[asked[::-1]], y[asked[::-1]])
    plain = clone(stream.estimator).fit(X[asked], y[asked])
    assert_allclose(stream.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("strategy", ["disagreement", "committee", "variance_reduction", "random"])
def test_any_row_wise_strategy_serves(strategy):
    stream = stream_of(LogisticRegression(C=100), strategy, rate=0.2).fit(X[:9], y[:9])
    assert 3 <= len(feed(stream, X[:30], y[:30], size=15)) <= 7


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (text_model(), sentences(300)),
        (table_model(), table(300)),
        (Ridge(), line(300)),
        (RandomForestRegressor(3), line(300)),
    ],
    ids=["text", "frame", "ridge", "forest"],
)
@pytest.mark.parametrize("sampling", ["threshold", "importance"])
def test_text_frames_and_regressors(model, data, sampling):
    stream = stream_of(model, rate=0.2, sampling=sampling)
    assert len(feed(stream, *data, size=75)) == pytest.approx(60, rel=0.1)
    assert stream.score(*data) > 0.4


def test_a_late_label_gets_the_weight_that_its_row_had_when_asked_for():
    stream = stream_of(LogisticRegression(), sampling="importance").fit(X[:9], y[:9])
    ask, chances = stream.query(X[9:400], return_probabilities=True)
    asked = 9 + np.flatnonzero(ask)[::-1]
    stream.teach(X[asked].tolist(), y[asked])
    weights = np.append(np.ones(9), 0.1 / chances[ask][::-1])
    expected = LogisticRegression().fit(stream.X_, stream.y_, sample_weight=weights)
    assert_allclose(stream.estimator_.coef_, expected.coef_)


def test_importance_weights_undo_the_bias():
    stream = stream_of(strategy=lambda estimator, X: X[:, 0], sampling="importance", rate=0.2)
    rows = np.random.default_rng(0).random((20_000, 4))
    ask, chances = stream.fit(X[:9], y[:9]).query(rows, return_probabilities=True)
    assert rows[ask, 0].mean() > 0.6
    assert np.average(rows[ask, 0], weights=1 / chances[ask]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("refit", ["scratch", "lazy"])
def test_a_window_bounds_the_memory_and_follows_a_drift(refit):
    changed = (y + 1) % 3
    stream = stream_of(window=60, refit=refit).fit(X[:500], y[:500])
    feed(stream, X[:1000], changed[:1000])
    assert len(stream.y_) == 60
    assert stream.score(X, changed) > 0.6 > 0.25 > stream.score(X, y)


def test_a_run_of_one_class_does_not_end_the_model():
    stream = stream_of(window=5).fit(X[:6], y[:6]).teach(X[::3][:20], y[::3][:20])
    assert len(stream.y_) == 5
    assert stream.cold_start is None


def test_incremental_refits_see_the_new_rows_alone():
    stream = stream_of(SGDClassifier(), refit="incremental").fit(X[:30], y[:30])
    before = stream.estimator_.t_
    assert stream.teach(X[30:37], y[30:37]).estimator_.t_ == before + 7


def test_a_failed_call_changes_nothing_and_a_pickle_resumes():
    stream = stream_of(KNeighborsClassifier(1)).fit(X[:30], y[:30])
    stream.query(X[:50])
    twin = pickle.loads(pickle.dumps(stream))
    with pytest.raises(ValueError, match="NaN"):
        stream.query(X[:5] * np.nan)
    with pytest.raises(ValueError, match="NaN"):
        stream.teach(X[:5] * np.nan, y[:5])
    assert_array_equal(feed(stream, X[:300], y[:300]), feed(twin, X[:300], y[:300]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": 0}, "rate"),
        ({"rate": 10}, "at most 1"),
        ({"sampling": "importanse"}, "Did you mean"),
        ({"window": 1}, "window"),
        ({"strategy": "predictive_std"}, "regressor"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        stream_of(**settings).query(X)


def test_check_estimator():
    check_estimator(StreamLearner(LogisticRegression()), on_skip=None)
