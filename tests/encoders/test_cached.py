import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.utils.estimator_checks import parametrize_with_checks

from skactive import ActiveLearner
from skactive.encoders import CachedEncoder

SEEN = []
TEXTS = ["one fish", "two fish", "one fish", "a red fish", ""]
NUMBERS = np.random.default_rng(0).normal(size=(6, 3))


class Letters(TransformerMixin, BaseEstimator):
    n_calls = 0

    def __init__(self, letters="0123456789"):
        self.letters = letters

    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        type(self).n_calls += 1
        SEEN.extend(X)
        return np.array([[text.count(each) for each in self.letters] for text in X], dtype=float)


class Centred(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.mean = np.mean(X, axis=0)
        return self

    def transform(self, X):
        return X - self.mean


@pytest.fixture(autouse=True)
def _forget():
    SEEN.clear()


@pytest.fixture(params=["memory", "file"])
def path(request, tmp_path):
    return tmp_path / "vectors.db" if request.param == "file" else None


@parametrize_with_checks([CachedEncoder(Normalizer()), CachedEncoder(make_pipeline(Normalizer()))])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_ten_rounds_encode_each_text_once(path):
    texts = np.array([f"ticket {number}" for number in range(4000)], dtype=object)
    y = np.array(["7" in text for text in texts])
    model = make_pipeline(CachedEncoder(Letters(), path=path), LogisticRegression())
    learner, labeled = ActiveLearner(model, random_state=0), list(range(20))
    learner.fit(texts[labeled], y[labeled])
    for _ in range(10):
        picks = learner.query(texts, 10, exclude=labeled)
        learner.teach(texts[picks], y[picks])
        labeled += list(picks)
    assert sorted(SEEN) == sorted(texts)


def test_copies_share_the_cache_and_strangers_do_not():
    encoder = CachedEncoder(Letters())
    clone(encoder).fit(TEXTS)
    assert SEEN == []
    clone(encoder).fit_transform(TEXTS)
    copy.deepcopy(encoder).fit_transform(["new", *TEXTS])
    encoder.transform(["new"])
    assert sorted(SEEN) == sorted({"new", *TEXTS})
    CachedEncoder(Letters()).transform(["new"])
    assert SEEN.count("new") == 2


def test_a_pickle_carries_the_vectors():
    encoder = CachedEncoder(Letters("fo"))
    expected = encoder.fit_transform(TEXTS)
    pickled = pickle.dumps(encoder)
    del encoder
    SEEN.clear()
    assert_array_equal(pickle.loads(pickled).transform(TEXTS), expected)
    assert SEEN == []


def test_threads_get_the_right_vectors(path):
    encoder, texts = CachedEncoder(Letters(), path=path), [str(i) for i in range(900)]
    parts = [texts[start::step] for start in range(3) for step in (1, 2, 3)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda part: clone(encoder).fit_transform(part), parts))
    for part, vectors in zip(parts, found, strict=True):
        assert_array_equal(vectors, Letters().transform(part))


def lengths(X):
    return np.array([[len(text), text.count("o")] for text in X])


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))
    elif isinstance(expected, pl.DataFrame):
        assert (found.schema, found.rows()) == (expected.schema, expected.rows())
    elif sparse.issparse(expected):
        assert found.indices.dtype == expected.indices.dtype
        assert_array_equal(found.toarray(), expected.toarray(), strict=True)
    elif isinstance(expected, list):
        assert repr(found) == repr(expected)
    else:
        assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


OUTPUTS = {
    "float16": lambda X: lengths(X).astype(np.float16),
    "flat": lambda X: lengths(X)[:, 0] > 3,
    "deep": lambda X: lengths(X)[:, :, None] * np.ones(3),
    "strings": lambda X: np.array([text.upper() for text in X]),
    "objects": lambda X: np.array([[text, len(text), None] for text in X], dtype=object),
    "tokens": lambda X: [text.split() for text in X],
    "ragged": lambda X: [(np.arange(len(text)), np.float64(1)) for text in X],
    "csc": lambda X: sparse.csc_array(lengths(X)),
    "series": lambda X: X.str.len(),
    "mixed frame": lambda X: pd.DataFrame({"upper": X.str.upper(), "size": X.str.len()}),
    "new index": lambda X: pd.DataFrame(lengths(X)),
    "polars": lambda X: pl.DataFrame({"text": list(X), "size": lengths(X)[:, 0]}),
    "tensor": lambda X: pytest.importorskip("torch").tensor(lengths(X)),
}


@pytest.mark.parametrize(
    "transformer",
    [
        *(pytest.param(FunctionTransformer(each), id=name) for name, each in OUTPUTS.items()),
        HashingVectorizer(n_features=32, dtype=np.float32),
        make_pipeline(Letters("of"), Normalizer()),
        make_pipeline(FunctionTransformer(list), Letters("of")),
        make_union(Letters("of"), HashingVectorizer(n_features=8)),
        FrozenEstimator(TfidfVectorizer().fit(TEXTS)),
    ],
)
def test_the_output_is_the_transformers_own(transformer, path):
    X = pd.Series(TEXTS, index=list("vwxyz"))
    encoder = CachedEncoder(transformer, path=path)
    encoder.fit_transform(X.iloc[[4, 1]])
    assert_same(encoder.fit_transform(X), make_pipeline(clone(transformer)).fit_transform(X))


def test_no_rows_give_what_the_transformer_gives():
    encoder = CachedEncoder(FunctionTransformer(np.float32))
    assert_same(encoder.fit_transform(NUMBERS[:0]), np.empty((0, 3), np.float32))


def test_names_and_set_output():
    X = pd.DataFrame(NUMBERS, columns=list("abc"), index=range(10, 16))
    expected = Normalizer().set_output(transform="pandas").fit_transform(X)
    encoder = CachedEncoder(Normalizer())
    assert_same(encoder.fit_transform(X), expected.to_numpy())
    with config_context(transform_output="pandas"):
        assert_same(encoder.fit_transform(X), expected)
    assert_same(encoder.fit_transform(X), expected.to_numpy())
    assert_same(clone(encoder.set_output(transform="pandas")).fit_transform(X), expected)
    assert not hasattr(CachedEncoder(Letters()), "get_feature_names_out")


def test_a_column_transformer_has_its_names_when_every_row_is_cached():
    X = pd.DataFrame(NUMBERS, columns=list("abc"))
    columns = make_column_transformer((Normalizer(), ["a", "b"]), remainder="passthrough")
    encoder = CachedEncoder(columns)
    encoder.fit_transform(X)
    found = clone(encoder).set_output(transform="pandas").fit_transform(X)
    assert_same(found, columns.set_output(transform="pandas").fit_transform(X))


def test_cached_rows_of_another_width_than_in_fit_are_still_refused():
    encoder = CachedEncoder(Normalizer())
    encoder.fit_transform(NUMBERS)
    with pytest.raises(ValueError, match="expecting 2 features"):
        encoder.fit(NUMBERS[:, :2]).transform(NUMBERS)


def test_a_pipeline_is_not_run_by_fit_and_sees_each_row_once():
    texts = [str(number) for number in range(600)]
    encoder = CachedEncoder(make_pipeline(Letters(), Normalizer())).fit(texts)
    assert SEEN == []
    encoder.transform(texts)
    clone(encoder).fit_transform(texts)
    assert texts == SEEN


@pytest.mark.parametrize(
    ("transformer", "X"),
    [
        (TfidfVectorizer(), TEXTS),
        (StandardScaler(), NUMBERS),
        (StandardScaler(), NUMBERS[:1]),
        (PCA(3), NUMBERS),
        (GaussianRandomProjection(2), NUMBERS),
        (Centred(), NUMBERS),
        (make_pipeline(Letters(), StandardScaler()), TEXTS),
        (make_pipeline(Letters(), Centred()), TEXTS),
    ],
)
def test_a_transformer_that_learns_is_refused(transformer, X):
    with pytest.raises(ValueError, match=r"learns from the rows.*FrozenEstimator"):
        CachedEncoder(transformer).fit_transform(X)


def test_a_fitted_transformer_must_be_frozen():
    with pytest.raises(NotFittedError, match="FrozenEstimator"):
        CachedEncoder(StandardScaler().fit(NUMBERS)).transform(NUMBERS)


@pytest.mark.parametrize("wrap", [clone, lambda first: make_pipeline(first, Normalizer())])
def test_a_fit_that_ignores_the_rows_may_leave_state(wrap):
    projection = wrap(GaussianRandomProjection(2, random_state=0))
    found = CachedEncoder(projection).fit_transform(NUMBERS)
    assert_array_equal(found, projection.fit_transform(NUMBERS))


def test_set_params_takes_effect_at_once(path):
    encoder = CachedEncoder(Letters("o"), path=path)
    encoder.fit_transform(TEXTS)
    found = encoder.set_params(transformer__letters="fe").transform(TEXTS)
    assert_array_equal(found, Letters("fe").transform(TEXTS))


def test_a_frozen_estimator_that_is_fitted_again_is_another_encoder():
    scaler = StandardScaler().fit(NUMBERS)
    encoder = CachedEncoder(FrozenEstimator(scaler))
    encoder.fit_transform(NUMBERS)
    scaler.fit(NUMBERS[:3])
    assert_array_equal(encoder.transform(NUMBERS), scaler.transform(NUMBERS))


@pytest.mark.parametrize("by_name", [False, True])
def test_a_changed_file_is_encoded_again(tmp_path, by_name):
    read = FunctionTransformer(lambda X: list(map(Path.read_text, X)))
    reader = make_pipeline(read, HashingVectorizer())
    encoder = CachedEncoder(HashingVectorizer(input="filename") if by_name else reader)
    file = tmp_path / "note.txt"
    for text in ["red", "tan"]:
        file.write_text(text)
        found = encoder.fit_transform([str(file) if by_name else file])
        assert (found != HashingVectorizer().transform([text])).nnz == 0


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda X: lengths(X)[1:], ValueError, "one result for each row"),
        (lambda X: np.ones((len(X), len(X))), ValueError, "depends on the rows beside it"),
        (lambda X: [Path(text) for text in X], TypeError, "cannot store this list"),
        (lambda X: pd.DataFrame(X, dtype="category"), TypeError, "cannot store this DataFrame"),
    ],
)
def test_output_that_cannot_be_cached_is_refused(function, error, words):
    encoder = CachedEncoder(FunctionTransformer(function))
    with pytest.raises(error, match=words):
        encoder.fit_transform([str(number) for number in range(300)])


@pytest.mark.parametrize("transformer", [lengths, Letters, LogisticRegression()])
def test_what_is_no_transformer_is_refused(transformer):
    with pytest.raises(TypeError, match="FunctionTransformer"):
        CachedEncoder(transformer).fit(TEXTS)
