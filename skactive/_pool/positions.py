"""Arguments that point at rows, or that have a value for each row."""

from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from skactive._pool.rows import is_dask, n_rows
from skactive._typing import IntArray, Rows

_SURELY_A_MASK = 10  # no list of positions repeats 0 and 1 this often


def check_positions(positions: Any, name: str, X: Rows) -> IntArray:
    """Positions in X, from a list of them or from a boolean mask."""
    if positions is None:
        return np.empty(0, dtype=np.intp)
    size = n_rows(X)
    values = np.asarray(list(positions) if isinstance(positions, Set | Iterator) else positions)
    if values.shape == (0,):
        return np.empty(0, dtype=np.intp)
    if values.dtype == bool and values.shape == (size,):
        check_same_order(positions, name, X)
        return np.flatnonzero(values)
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be a list of integer positions in X_pool, or a boolean mask of length "
            f"{size}, got {values.dtype} values of shape {values.shape}."
        )
    if len(values) >= min(max(size, 3), _SURELY_A_MASK) and 0 <= values.min() <= values.max() <= 1:
        raise ValueError(
            f"{name} has {len(values):,} values that are all 0 or 1. Integers are positions, so it "
            f"would mean the first two rows at most. For a mask, pass np.asarray({name}, bool)."
        )
    if len(outside := values[(values < 0) | (values >= size)]):
        raise ValueError(
            f"{name} holds position {outside[0]}, which is out of range for a pool of {size} "
            "rows. Positions count from 0 in this X_pool; they are not a frame's index labels."
        )
    return values.astype(np.intp)


def check_same_order(values: Any, name: str, X: Rows) -> None:
    """Values go with rows by position. Raise where two pandas indexes show that they do not.

    An index of 0, 1, 2, ... shows nothing, since pandas gives it to whatever has none.
    """
    if is_in_another_order(values, X) and not (_is_default(values.index) or _is_default(X.index)):
        raise ValueError(
            f"{name} has the index of the rows, but in another order, and values go with rows by "
            f"position. Pass {name}.loc[the index of the rows] to go by the index, or "
            f"{name}.to_numpy() to go by position."
        )


def is_in_another_order(values: Any, X: Rows) -> bool:
    """Whether both are pandas objects with the same index, in different orders."""
    if not all(hasattr(each, "iloc") and not is_dask(each) for each in (values, X)):
        return False
    own, wanted = values.index, X.index
    if len(own) != len(wanted) or own.nlevels != wanted.nlevels or own.equals(wanted):
        return False
    return bool(own.is_unique and own.isin(wanted).all())


def _is_default(index: Any) -> bool:
    import pandas as pd

    return index.equals(pd.RangeIndex(len(index)))
