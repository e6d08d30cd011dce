"""Containers that must work, and input that must be refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skactive import ActiveLearner
from skactive._data import take
from tests.problems import blobs, fitted, sentences, table, table_model, text_model

X, y = blobs(60)


class Apply(TransformerMixin, BaseEstimator):
    def __init__(self, function):
        self.function = function

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return self.function(X)


def after(function):
    return make_pipeline(Apply(function), LogisticRegression())


def memory_map(tmp_path):
    np.save(tmp_path / "pool.npy", X)
    return np.load(tmp_path / "pool.npy", mmap_mode="r")


CONTAINERS = {
    "memory map": (LogisticRegression(), memory_map),
    "list": (LogisticRegression(), lambda _: X.tolist()),
    "tuple": (LogisticRegression(), lambda _: tuple(map(tuple, X))),
    "coo": (LogisticRegression(), lambda _: sparse.coo_matrix(X)),
    "csc array": (LogisticRegression(), lambda _: sparse.csc_array(X)),
    "pandas": (LogisticRegression(), lambda _: pd.DataFrame(X, index=np.arange(60)[::-1] // 2)),
    "polars": (LogisticRegression(), lambda _: pl.DataFrame(X)),
    "arrow": (
        after(lambda t: np.column_stack(t.columns)),
        lambda _: pa.table(dict(zip("abcd", X.T, strict=True))),
    ),
    "images": (after(lambda a: a.reshape(len(a), -1)), lambda _: X.reshape(60, 2, 2)),
    "dict": (
        after(lambda d: np.hstack([d["a"], d["b"]])),
        lambda _: {"a": X[:, :1], "b": X[:, 1:]},
    ),
    "records": (
        make_pipeline(DictVectorizer(), LogisticRegression()),
        lambda _: [dict(zip("abcd", row, strict=True)) for row in X],
    ),
}


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("strategy", ["margin", "variance_reduction"])
def test_every_container_gives_the_picks_of_an_array(kind, strategy, tmp_path):
    model, make = CONTAINERS[kind]
    expected = fitted(LogisticRegression(), strategy, X, y, budget=18, batch_size=6).queried_
    learner = fitted(model, strategy, make(tmp_path), y, budget=18, batch_size=6, chunk_size=25)
    assert_array_equal(learner.queried_, expected)


@pytest.mark.parametrize(
    "container", [pd.Series, pl.Series, np.array, lambda t: np.array(t, dtype=object)]
)
def test_texts_in_any_container(container):
    texts, topics = sentences()
    expected = fitted(text_model(), "margin", texts, topics, budget=20)
    learner = fitted(
        text_model(), "margin", container(texts), container(topics.tolist()), budget=20
    )
    assert_array_equal(learner.queried_, expected.queried_)
    assert (
        list(learner.teach(["a far longer text than any before it " * 3], ["bug"]).X_)[-1].count(
            "far"
        )
        == 3
    )


def test_picks_are_positions_whatever_the_index():
    texts, topics = sentences()
    shuffled = pd.Series(texts, index=np.random.default_rng(0).permutation(60))
    learner = fitted(text_model(), "margin", texts[:20], topics[:20])
    assert_array_equal(learner.query(shuffled), learner.query(texts))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_column_names_are_kept_and_aligned(library):
    frame, labels = table()
    rows, reordered = library(frame), library(frame[["size", "age", "colour"]])
    learner = fitted(table_model(), "least_confident", take(rows, slice(20)), labels[:20])
    learner.teach(take(reordered, slice(20, None)), labels[20:])
    unwrapped = table_model().fit(rows, labels)
    assert_allclose(learner.score_pool(reordered), 1 - unwrapped.predict_proba(rows).max(axis=1))
    assert list(learner.feature_names_in_) == ["age", "colour", "size"]
    with pytest.raises(ValueError, match=r"lacks \['size'\] and adds \['mass'\]"):
        learner.teach(library(frame.rename(columns={"size": "mass"})), labels)


def test_categories_that_differ_between_batches_stay_categories():
    frame, labels = table()
    first, second = (part.astype({"colour": "category"}) for part in (frame[:2], frame[2:]))
    learner = ActiveLearner(HistGradientBoostingClassifier(max_iter=2), min_labels=20)
    learner.teach(first, labels[:2]).teach(second, labels[2:])
    assert learner.estimator_.is_categorical_.tolist() == [False, True, False]


def test_token_lists_of_any_length():
    tokens = [[1] * (1 + i % 5) + [label] for i, label in enumerate(y)]
    model = after(lambda rows: [[len(row), row[-1]] for row in rows])
    assert len(fitted(model, "auto", tokens, y, budget=9, batch_size=1).X_) == 9


def test_rows_that_are_not_numbers_are_explored_at_random():
    class Lengths(KNeighborsClassifier):
        def fit(self, X, y):
            return super().fit([[len(text)] for text in X], y)

        def predict_proba(self, X):
            return super().predict_proba([[len(text)] for text in X])

    texts, topics = sentences()
    assert len(fitted(Lengths(), "auto", texts, topics, budget=20).queried_) == 20
    with pytest.raises(ValueError, match="needs numeric features"):
        ActiveLearner(Lengths(), "core_set").query(texts)


def test_barred_rows_are_never_picked_in_any_spelling():
    learner = fitted(LogisticRegression(), "margin", X, y)
    best = learner.query(X, 9)
    mask = np.isin(np.arange(60), best[4:6])
    picks = learner.query(
        X, 3, labeled=set(best[:2].tolist()), pending=tuple(best[2:4]), exclude=mask
    )
    assert_array_equal(picks, best[6:])
    assert len(learner.query(X, 100, labeled=[])) == 60
    for nothing in (learner.query(X, 0), learner.query(X[:0]), learner.query(X, exclude=range(60))):
        assert X[nothing].shape == (0, 4)
    assert len(learner.teach(X[:0], []).y_) == 60


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, None, 1], "missing label .* position 1"),
        ([0, 1, np.nan], "missing label .* position 2"),
        (["a", np.nan, "b"], "position 1"),
        (pd.Series(["a", "b", None], dtype="string"), "position 2"),
        (pd.Series([None, 1, 2], dtype="Int64"), "position 0"),
        (pl.Series(["a", None, "b"]), "position 1"),
        ([0, "a", 1], "all strings or all numbers"),
        ([0.5, 1, 2], "continuous"),
        ([[0, 1]] * 3, "1d array"),
        ([0, 1], "3 rows and 2 labels"),
        (None, "y is None"),
        (1, r"Pass \[label\]"),
    ],
)
def test_bad_labels_are_refused_even_in_a_cold_start(labels, message):
    learner = ActiveLearner(LogisticRegression(), min_labels=50)
    with pytest.raises(ValueError, match=message):
        learner.teach(X[:3], labels)
    assert not hasattr(learner, "y_")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labeled": [60]}, "position 60, which is out of range"),
        ({"pending": [-1]}, "position -1"),
        ({"exclude": [0.5]}, "integer positions"),
        ({"exclude": [True, False]}, "mask of length 60"),
        ({"n": -1}, "n must be"),
        ({"n": 2.5}, "n must be"),
        ({"costs": [1, 2]}, "each of the 60 rows"),
        ({"costs": -np.ones(60)}, "not negative"),
        ({"max_cost": 3}, "max_cost needs costs"),
        ({"X_pool": X[:, :2]}, r"shape \(2,\), but the labelled rows have shape \(4,\)"),
        ({"X_pool": X[0]}, r"X\[\[i\]\]"),
        ({"X_pool": "one text"}, "Put a single row in a list"),
        ({"X_pool": iter(X)}, "collect a generator or a lazy frame"),
        ({"X_pool": np.full((3, 4), np.nan)}, "NaN"),
    ],
)
def test_bad_queries_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fitted(LogisticRegression(), "margin", X, y).query(**{"X_pool": X, **arguments})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": LogisticRegression}, "an instance"),
        ({"estimator": KMeans()}, "classifier or a regressor"),
        ({"estimator": SVC(kernel="precomputed")}, "precomputed"),
        ({"estimator": Ridge(), "classes": [0, 1]}, "for classifiers"),
        ({"classes": "ab"}, "at least two classes"),
        ({"budget": 0}, "budget must be"),
        ({"batch_size": 0.5}, "batch_size must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"refit": "lazzy"}, "Did you mean 'lazy'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ActiveLearner(**{"estimator": LogisticRegression(), **settings}).fit(X, y)


def test_bad_weights_are_refused_before_they_are_stored():
    with pytest.raises(ValueError, match="not negative"):
        ActiveLearner(Ridge(), refit="lazy").teach(X[:2], y[:2], sample_weight=[1, -1])
    with pytest.raises(TypeError, match="takes no sample_weight"):
        ActiveLearner(KNeighborsClassifier(), refit="lazy").teach(X, y, sample_weight=np.ones(60))


@pytest.mark.parametrize("size", [60, 300_000])
def test_a_row_that_the_model_refuses_can_be_excluded_from_a_ranking(size):
    pool, learner = np.resize(X, (size, 4)), fitted(LogisticRegression(), "margin", X, y)
    expected = learner.query(pool, exclude=[7])
    pool[7, 0] = np.nan
    assert_array_equal(learner.query(pool, exclude=[7]), expected)
    with pytest.raises(ValueError, match="NaN"):
        learner.query(pool, exclude=[8])


@pytest.mark.parametrize("name", ["core_set", "lcmd", "facility_location", "max_herding"])
def test_a_huge_constant_column_changes_no_distance_between_sparse_rows(name):
    dated = sparse.csr_array(np.column_stack([X, np.full(len(X), 1.7e9)]))
    plain, shifted = (
        ActiveLearner(Ridge(), name, random_state=0).query(rows, 4, pending=[0])
        for rows in (X, dated)
    )
    assert_array_equal(plain, shifted)
