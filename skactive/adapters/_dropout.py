"""Dropout on the inputs of a model that is not a net."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skactive._data import as_matrix
from skactive._data.rows import as_frame
from skactive._typing import BoolArray, IntArray, Rows


def input_dropout_flips(
    classifier: Any, predict: Callable[[Rows], Any], X: Rows, rate: float, seeds: IntArray
) -> BoolArray:
    """Whether each row's class changes when its inputs are dropped, for each seed."""
    usual = predict(X)
    if not _is_numeric(X):
        raise ValueError(
            f"Dropping features needs numbers, but {type(classifier).__name__} is given text or "
            "categories. Put an encoder before it in a Pipeline, or try 'auto'."
        )
    # Scaling keeps a weighted sum's expected value. It would carry rows across a tree's splits.
    is_weighted_sum = hasattr(classifier, "coef_") or hasattr(classifier, "coefs_")
    scale = 1 / (1 - rate) if is_weighted_sum else 1
    draws = (_dropped(X, rate, scale, np.random.default_rng(seed)) for seed in seeds)
    return np.array([np.ravel(predict(rows) != usual) for rows in draws])


def _is_numeric(X: Rows) -> bool:
    if (frame := as_frame(X)) is not None:
        import narwhals as nw

        return all(kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.dtypes())
    if sparse.issparse(X):
        return True
    try:
        as_matrix(X)
    except ValueError:
        return False
    return True


def _dropped(X: Rows, rate: float, scale: float, rng: np.random.Generator) -> Rows:
    """A copy of X, in the same kind of container."""
    if sparse.issparse(X):
        X = X.tocsr() * scale
        X.data[rng.random(X.nnz) < rate] = 0
        X.eliminate_zeros()
        return X
    values = as_matrix(X)
    values = np.where(rng.random(values.shape) < rate, 0, values * scale)
    if (frame := as_frame(X)) is None:
        return values.reshape(np.shape(X))
    import narwhals as nw

    columns = dict(zip(frame.columns, values.T, strict=True))
    return nw.from_dict(columns, backend=frame.implementation).to_native()
