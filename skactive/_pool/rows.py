"""Counting and taking rows by position, whatever holds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skactive._memory import check_memory
from skactive._typing import IntArray, Rows

_MOST_INPUTS = 4


def as_rows(X: Rows, name: str = "X") -> Rows:
    """Return X in a form whose rows can be taken: as it is, for all the usual containers."""
    if is_dask(X):
        if np.isfinite(size := getattr(X, "nbytes", np.nan) if hasattr(X, "chunks") else np.nan):
            remedy = "Only a pool stays on the cluster: pass the labelled rows alone."
            check_memory(size / 8, job=f"Fetching the Dask array {name}", remedy=remedy)
        X = with_plain_strings(X.compute())
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, Mapping):
        columns = {key: as_rows(value, f"{name}[{key!r}]") for key, value in X.items()}
        lengths = {key: n_rows(value) for key, value in columns.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"The entries of {name} must have equal lengths, got {lengths}.")
        return columns
    if hasattr(X, "__array__") and not hasattr(X, "__getitem__"):
        X = np.asarray(X)
    is_scalar = isinstance(X, str | bytes) or getattr(X, "ndim", None) == 0
    if is_scalar or not (hasattr(X, "__len__") and hasattr(X, "__getitem__")):
        raise TypeError(
            f"{name} must hold rows (an array, a sparse matrix, a data frame or a list), got "
            f"{type(X).__name__}. Put a single row in a list, and collect anything lazy first."
        )
    return X


def may_be_several_inputs(X: Rows, min_ndim: int = 1) -> bool:
    """Whether X looks like `[lefts, rights]`: a few arrays of one length, each with every row."""
    if not isinstance(X, list | tuple) or not 2 <= len(X) <= _MOST_INPUTS:
        return False
    shapes: list[Any] = [getattr(part, "shape", ()) for part in X]
    is_deep = max(map(len, shapes)) >= min_ndim
    return all(shapes) and is_deep and len({shape[0] for shape in shapes}) == 1


def several_inputs_error(X: Rows, name: str) -> ValueError:
    return ValueError(
        f"{name} is a list of {len(X)} arrays of length {X[0].shape[0]}, and a list holds rows. If "
        "they are the model's inputs, pass a dict whose keys are the arguments of forward, such as "
        f"{{'left': lefts, 'right': rights}}. If they are rows, pass np.stack({name})."
    )


def check_row_count(result: Any, n: int, source: str) -> None:
    """Raise unless a row-wise function gave one result for each of its `n` rows."""
    if getattr(result, "shape", ()) and (found := result.shape[0]) != n:
        raise ValueError(
            f"{source} gave {found:,} results for {n:,} rows, so they cannot be matched to the "
            "rows. Each step must keep every row: drop or add rows before the learner gets them."
        )


def is_dask(X: Rows) -> bool:
    """Whether X is a Dask array, data frame or series."""
    return hasattr(X, "to_delayed") and hasattr(X, "ndim")


def with_plain_strings(X: Rows) -> Rows:
    """Undo Dask's conversion of text, whose `pd.NA` scikit-learn does not take for missing."""
    if not hasattr(X, "iloc"):
        return X
    if X.ndim == 1:
        is_converted = getattr(X.dtype, "name", None) == "string"
        return X.astype(object).where(X.notna(), np.nan) if is_converted else X
    names = [name for name, dtype in X.dtypes.items() if dtype.name == "string"]
    X = X.copy(deep=False) if names else X
    for name in names:
        X[name] = with_plain_strings(X[name])
    return X


def n_rows(X: Rows) -> int:
    """The number of rows."""
    if isinstance(X, Mapping):
        return n_rows(next(iter(X.values())))
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(X: Rows, positions: IntArray | slice) -> Rows:
    """The rows at `positions`, in X's own container. A slice of an array is a view."""
    if isinstance(positions, list | range):
        positions = np.asarray(positions, dtype=np.intp)
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[positions]
    if isinstance(X, Mapping):
        return {key: take(value, positions) for key, value in X.items()}
    if hasattr(X, "iloc"):
        return X.iloc[positions]
    if (frame := as_frame(X)) is not None:
        return frame[positions].to_native()
    if hasattr(X, "shape"):
        return X[positions]
    indices = range(len(X))[positions] if isinstance(positions, slice) else positions.tolist()
    return [X[index] for index in indices]


def as_frame(X: Rows) -> Any:
    """X as a narwhals frame or series, or None if it is neither."""
    if isinstance(X, np.ndarray | Sequence | Mapping) or sparse.issparse(X):
        return None
    import narwhals as nw  # slow to import, and only frames need it

    frame = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    return None if frame is X else frame


def column_names(X: Rows) -> list[Any] | None:
    """The names of a frame's columns or a dict's entries, else None."""
    if isinstance(X, Mapping):
        return list(X)
    frame = X if hasattr(X, "iloc") and X.ndim == 2 else as_frame(X)
    return list(frame.columns) if hasattr(frame, "columns") else None
