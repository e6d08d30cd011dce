"""The same values give the same picks and predictions, whatever holds them."""

import tempfile
from decimal import Decimal
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.pipeline import make_pipeline

from skactive import ActiveLearner
from skactive._data import as_rows, concat, take
from skactive._data.columns import make_encoder
from tests.problems import blobs, line, table

pytestmark = pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def as_frame(X):
    return pd.DataFrame(X, columns=[f"c{column}" for column in range(X.shape[1])])


def as_memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def as_parquet(X, folder):
    """With a column left out, which makes Dask fuse partitions."""
    frame = as_frame(X)
    for part, rows in enumerate(np.array_split(np.arange(len(X)), 4)):
        frame.assign(unused="text").iloc[rows].to_parquet(folder / f"part.{part}.parquet")
    return dd.read_parquet(folder / "part.*.parquet")[list(frame)]


CONTAINERS = {
    "list": lambda X, _: np.where(np.isnan(X), None, X).tolist(),
    "objects": lambda X, _: X.astype(object),
    "pandas": lambda X, _: as_frame(X),
    "nullable": lambda X, _: as_frame(X).astype("Float64"),
    "arrow": lambda X, _: as_frame(X).astype("float64[pyarrow]"),
    "object columns": lambda X, _: as_frame(X).astype(object),
    "shuffled index": lambda X, _: as_frame(X).set_axis(
        np.random.default_rng(0).permutation(len(X))
    ),
    "polars": lambda X, _: pl.from_pandas(as_frame(X)),
    "sparse": lambda X, _: sparse.csr_array(X),
    "memory map": as_memory_map,
    "dask": as_parquet,
}
CLASSIFIER_STRATEGIES = ["auto", "margin", "core_set", "badge", "d_optimal", "facility_location"]
CASES = [
    *((LogisticRegression(tol=1e-10, max_iter=999), name) for name in CLASSIFIER_STRATEGIES),
    *((RandomForestRegressor(4), name) for name in ("auto", "predictive_std", "core_set")),
    (BayesianRidge(), "variance_reduction"),
]


def outcome(model, strategy, X, y):
    """A cold start, a fit, a query and the predictions."""
    learner = ActiveLearner(model, strategy, random_state=0)
    first, known = learner.query(X, 3), np.arange(18)
    learner.teach(take(as_rows(X), known), y[known])
    picks = learner.query(X, 4, labeled=known, pending=[20], exclude=[21, 22])
    predict = learner.predict_proba if is_classifier(model) else learner.predict
    return [*first, *picks], predict(X)


@settings(max_examples=12, phases=[Phase.generate])
@given(st.integers(0, 999), st.sampled_from(CASES), st.integers(30, 50), st.booleans())
def test_every_container_gives_the_arrays_picks_and_predictions(seed, case, n, has_gaps):
    model, strategy = case
    X, y = blobs(n, seed=seed) if is_classifier(model) else line(n, seed=seed)
    needs_dense = isinstance(model, BayesianRidge)
    if has_gaps:
        X[np.random.default_rng(seed).random(X.shape) < 0.05] = np.nan
        model = make_pipeline(SimpleImputer(), model)
    picks, predictions = outcome(model, strategy, X, y)
    with tempfile.TemporaryDirectory() as folder:
        for name, contain in CONTAINERS.items():
            rows = contain(X, Path(folder))
            if name == "sparse" and needs_dense:
                with pytest.raises(TypeError, match="dense data is required"):
                    outcome(model, strategy, rows, y)
                continue
            found = outcome(model, strategy, rows, y)
            if name == "sparse" and "Forest" in repr(model):
                # scikit-learn grows other trees on sparse rows, so only the cold start must agree.
                assert found[0][:3] == picks[:3]
                continue
            assert found[0] == picks, name
            assert_allclose(found[1], predictions, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_names_the_row_that_the_model_rejects(name, tmp_path):
    X, y = blobs(40)
    X[33, 1] = np.nan
    rows = CONTAINERS[name](X, tmp_path)
    learner = ActiveLearner(LogisticRegression(), "badge", random_state=0)
    learner.teach(take(as_rows(rows), np.arange(18)), y[:18])
    for call in (learner.query, learner.predict):
        with pytest.raises(ValueError, match="row at position 33 of X"):
            call(rows)
    for strategy in ("badge", "density", "variance_reduction"):
        picks = learner.set_params(strategy=strategy).query(rows, 39, exclude=[33])
        assert set(picks) == set(range(40)) - {33}


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("Float64").astype(object),
        lambda frame: frame.astype(object).where(frame.notna(), None),
        lambda frame: frame.map(lambda value: Decimal(repr(value))),
        lambda frame: frame.astype(pd.SparseDtype(float)),
        lambda frame: frame.astype(str),
        lambda frame: frame.astype("Float64").to_numpy(dtype=object),
        lambda frame: frame.astype("Float64").to_numpy(dtype=object).tolist(),
    ],
)
def test_numbers_are_numbers_in_any_type(convert):
    frame = as_frame(blobs(50, n_features=6)[0])
    frame.iloc[3, 2] = np.nan
    assert_array_equal(make_encoder(convert(frame))(convert(frame)), frame.to_numpy())


def test_numbers_beside_categories_stay_numbers():
    frame, _ = table(30)
    frame.loc[4, "colour"] = None
    expected = make_encoder(frame)(frame)
    assert expected.shape == (30, 2 + 4)
    for other in (frame.astype(object), frame.convert_dtypes(), pl.from_pandas(frame)):
        assert_array_equal(make_encoder(frame)(other), expected)
        assert_array_equal(make_encoder(other)(other), expected)


def test_codes_stay_categories():
    frame = pd.DataFrame({"zip": ["10115", "20095"] * 5, "city": ["a", "b"] * 5})
    assert make_encoder(frame)(frame).shape == (10, 4)
    numbered = pd.DataFrame({"kind": [1, 2, 3]}, dtype="category")
    assert_array_equal(make_encoder(numbered)(numbered), np.eye(3))


@pytest.mark.parametrize("strategy", ["core_set", "auto", "facility_location"])
def test_a_frame_of_objects_gets_the_picks_of_its_floats(strategy):
    X, y = blobs(200, n_features=6)
    model = HistGradientBoostingClassifier(max_iter=2)
    picks = [
        ActiveLearner(model, strategy, random_state=0).fit(rows[:50], y[:50]).query(rows)
        for rows in (as_frame(X), as_frame(X).astype(object))
    ]
    assert_array_equal(*picks)


def test_a_regressors_design_is_the_same_on_rows_that_are_mostly_zero():
    X = np.abs(line(80, n_features=9)[0]) * (np.random.default_rng(0).random((80, 9)) < 0.3)
    X[:, 0] += 1e4
    learner = ActiveLearner(RandomForestRegressor(), random_state=0)
    assert_allclose(*(learner.query(rows, return_scores=True) for rows in (X, sparse.csr_array(X))))


def test_joining_never_turns_numbers_into_text():
    joined = concat([np.array([[1.5, "a"]], dtype=object), [[2.5, "b"]]])
    assert joined.tolist() == [[1.5, "a"], [2.5, "b"]]


def test_a_projection_of_parquet_files_keeps_every_row(tmp_path):
    X, y = blobs(4000)
    frame = as_frame(X)
    dd.from_pandas(frame.assign(label=y), npartitions=20).to_parquet(tmp_path)
    pool = dd.read_parquet(tmp_path)[list(frame)[:2]]
    frame = frame.iloc[:, :2]
    learner = ActiveLearner(LogisticRegression(), "margin").fit(frame[:30], y[:30])
    assert_array_equal(learner.predict(pool), learner.predict(frame))
    assert_allclose(learner.score_pool(pool), learner.score_pool(frame))
    assert_array_equal(learner.query(pool), learner.query(frame))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part, rng: part.sample(frac=1, random_state=rng), "other rows"),
        (lambda part, rng: part[rng.random(len(part)) < 0.5], "rows instead of"),
    ],
)
def test_a_dask_pool_whose_rows_change_between_passes_is_refused(change, message):
    X, y = blobs(400)
    frame = as_frame(X)
    learner = ActiveLearner(LogisticRegression(), "margin").fit(frame[:30], y[:30])
    rng = np.random.default_rng(0)
    pool = dd.from_pandas(frame, npartitions=4)
    pool = pool.map_partitions(lambda part: change(part, rng), meta=frame[:0])
    with pytest.raises(ValueError, match=f"{message}.*persist"):
        learner.query(pool)
    kept = pool.persist()
    assert_array_equal(learner.query(kept), learner.query(kept.compute()))


def test_a_dask_array_whose_chunks_are_not_as_stated_is_refused():
    X, y = blobs(400)
    pool = dd.from_pandas(as_frame(X), npartitions=4).to_dask_array(lengths=True)
    learner = ActiveLearner(LogisticRegression(), "margin").fit(X[:30], y[:30])
    with pytest.raises(ValueError, match="99 rows instead of 100"):
        learner.predict(pool.map_blocks(lambda block: block[1:], dtype=float))
