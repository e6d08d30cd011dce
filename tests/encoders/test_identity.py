"""Encoders that differ never share vectors, and one encoder always finds its own."""

import functools
import re
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skactive.encoders import CachedEncoder

X = np.arange(1.0, 7.0).reshape(3, 2)
N_ROWS = 0


def scaled(X, by=1):
    return X * np.sum(by)


def closure(by):
    return lambda X: scaled(X, by)


def defined(source, **variables):
    """What a notebook's cell calls `made`, after an edit."""
    exec(source, space := {"__name__": "__main__", "Base": BaseEstimator, **variables})
    return space["made"]


CLASS = """
class made(Base):
    factor = {}
    def fit(self, X, y=None): return self
    def transform(self, X): return helper(X * self.factor * {})
def helper(X): return X * {}
"""


def test_encoders_that_differ_share_a_file_and_no_vectors(tmp_path):
    big = [np.r_[np.zeros(5000), middle, np.zeros(5000)] for middle in (2, 3)]
    functions = [lambda X: X + 1, lambda X: X + 2, lambda X: X - 2, np.sqrt, np.log]
    functions += [lambda X, by=by: X * by for by in (2, 3)]
    functions += [closure(by) for by in (4, 5, [6], [7], *big)]
    functions += [functools.partial(scaled, by=by) for by in (8, 9)]
    functions += [defined("made = lambda X: X * k", k=k) for k in (10, 11)]
    functions += [defined("made = lambda X: X * k['by']", k={"by": k}) for k in (12, 13)]
    functions += [defined("made = lambda X: X * k.add(1)[0]", k=pd.Series([k])) for k in (1, 2)]
    functions += [
        defined("made = lambda X: X * len(k.pattern)", k=re.compile(k)) for k in ("a", "")
    ]
    functions += [StandardScaler().fit(X * k).transform for k in (2, 3)]
    transformers = [FunctionTransformer(function) for function in functions]
    transformers += [FunctionTransformer(scaled, kw_args={"by": by}) for by in big]
    transformers += [defined(CLASS.format(*numbers))() for numbers in ("222", "322", "232", "223")]
    transformers += [FrozenEstimator(make_pipeline(StandardScaler()).fit(X * k)) for k in (2, 3)]
    for transformer in transformers:
        found = CachedEncoder(transformer, path=tmp_path / "shared.db").fit_transform(X)
        assert_array_equal(found, transformer.transform(X))


def test_a_closure_that_changes_after_fit_is_another_encoder():
    encoder = CachedEncoder(FunctionTransformer(closure(by := [2])))
    encoder.fit_transform(X)
    by[0] = 3
    assert_array_equal(encoder.transform(X), 3 * X)


def test_counters_and_logs_are_no_settings():
    calls, tally, n_rows, rows_before = [], Counter(), 0, N_ROWS

    def counting(X):
        global N_ROWS
        nonlocal n_rows
        N_ROWS += len(X)
        n_rows += len(X)
        tally["rows"] += len(X)
        tally["calls"] = tally.get("calls", 0) + 1
        calls.append(len(X))
        return X

    class Counting(TransformerMixin, BaseEstimator):
        n_calls = 0

        def fit(self, X, y=None):
            self.n_features_in_ = X.shape[1]
            return self

        def transform(self, X):
            type(self).n_calls += 1
            self.last_size = len(X)
            return counting(X)

    class Child(Counting):
        pass

    transformers = [FunctionTransformer(counting), Child(), make_pipeline(Counting(), Child())]
    for transformer in [*transformers, FrozenEstimator(Counting().fit(X))]:
        encoder = CachedEncoder(transformer)
        encoder.transform(X)
        for _ in range(2):
            clone(encoder).fit(X[:2]).transform(X)
    assert (calls, n_rows, N_ROWS - rows_before) == ([3] * 5, 15, 15)


def test_a_function_that_depends_on_an_unreadable_object_is_refused():
    with closing(sqlite3.connect(":memory:")) as db:
        encoder = CachedEncoder(FunctionTransformer(lambda X: X * db.total_changes))
        with pytest.raises(TypeError, match=r"depends on a Connection.*Write a transformer"):
            encoder.fit_transform(X)


TABLE = pd.DataFrame({"value": [1.0]}, index=["x"])


def test_a_global_table_that_a_method_reads_is_part_of_the_encoder(monkeypatch):
    class Lookup(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return TABLE.loc[X].to_numpy()

    encoder = CachedEncoder(Lookup())
    assert encoder.fit_transform(["x"]) == 1
    monkeypatch.setitem(globals(), "TABLE", TABLE * 2)
    assert encoder.fit_transform(["x"]) == 2
