"""Counting, taking and joining rows by position, whatever holds them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
from scipy import sparse

from skactive._checks import check_memory
from skactive._data.lazy import LazyRows, is_slice_dataset, row_size
from skactive._typing import IntArray, Rows

_MOST_INPUTS = 4

_SURELY_A_MASK = 10  # no list of positions repeats 0 and 1 this often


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
            f"{name} must hold rows (an array, a sparse matrix, a data frame, a list, or anything "
            f"with a length and X[i]), got {type(X).__name__}. Put a single row in a list, collect "
            "a generator or a lazy frame first, and of a DataLoader pass its dataset."
        )
    return LazyRows.of(X) if is_read_by_row(X) else X


def is_read_by_row(X: Any) -> bool:
    """Whether X has a length and row access, and is no container that can be sliced."""
    if isinstance(X, np.ndarray | list | tuple | range | str | bytes | Mapping | LazyRows):
        return False
    if hasattr(X, "shape") and (hasattr(X, "__array__") or hasattr(X, "ndim")):
        return is_slice_dataset(X)
    return hasattr(X, "__len__") and hasattr(X, "__getitem__") and as_frame(X) is None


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


def cells_of_a_row(X: Rows) -> int:
    if isinstance(X, LazyRows):
        return max(1, row_size(X[0])) if len(X) else 1
    if isinstance(X, Mapping):
        return sum(map(cells_of_a_row, X.values()))
    if sparse.issparse(X):
        return 1 + X.nnz // max(1, X.shape[0])
    return max(1, math.prod(getattr(X, "shape", ())[1:]))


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
    if isinstance(X, LazyRows):
        return X.subset(positions).load()
    if hasattr(X, "shape"):
        if isinstance(positions, slice) or type(X).__module__.partition(".")[0] != "h5py":
            return X[positions]
        distinct, order = np.unique(positions, return_inverse=True)  # HDF5 reads only in order
        return X[distinct][order]
    indices = range(len(X))[positions] if isinstance(positions, slice) else positions.tolist()
    return [X[index] for index in indices]


def subset(X: Rows, positions: IntArray | slice) -> Rows:
    """:func:`take`, except that rows which are not loaded stay so."""
    return X.subset(positions) if isinstance(X, LazyRows) else take(X, positions)


def loaded(X: Rows) -> Rows:
    return X.load() if isinstance(X, LazyRows) else X


def as_frame(X: Rows) -> Any:
    """X as a narwhals frame or series, or None if it is neither."""
    if isinstance(X, np.ndarray | Sequence | Mapping | LazyRows) or sparse.issparse(X):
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


def align(X: Rows, like: Rows, name: str = "X") -> Rows:
    """X with its columns in the order of `like`. Raises if its rows are of another kind."""
    found, wanted = column_names(X), column_names(like)
    if found is not None and wanted is not None:
        return X if found == wanted else _reorder(X, found, wanted, name)
    shapes = _row_shape(X), _row_shape(like)
    if n_rows(X) and None not in shapes and shapes[0] != shapes[1]:
        raise ValueError(
            f"The rows of {name} have shape {shapes[0]}, but the labelled rows have shape "
            f"{shapes[1]}. Pass the same features, and keep a single row as X[[i]]."
        )
    return X


def reordered(X: Rows, names: Iterable[Any] | None) -> Rows:
    """X with its columns in the order of `names`, if it has just those columns."""
    if names is None or (found := column_names(X)) is None:
        return X
    wanted = list(names)
    return _reorder(X, found, wanted, "X") if found != wanted and set(found) == set(wanted) else X


def concat(parts: Sequence[Rows]) -> Rows:
    """A new container with the rows of all `parts`, of the same kind as the first."""
    first = parts[0]
    if isinstance(first, LazyRows):
        return LazyRows.of(
            *(part if isinstance(part, LazyRows) else _by_row(part) for part in parts)
        )
    parts = [first, *(align(loaded(part), first) for part in parts[1:])]
    if isinstance(first, Mapping):
        return {key: concat([part[key] for part in parts]) for key in first}
    if any(map(sparse.issparse, parts)):
        kind = type(next(filter(sparse.issparse, parts)).tocsr())
        blocks = [kind(part if sparse.issparse(part) else np.asarray(part)) for part in parts]
        return sparse.vstack(blocks, format="csr")
    if as_frame(first) is not None:
        return _concat_frames([_as_frame_like(part, first) for part in parts])
    if _is_tensor(first):
        import torch

        return torch.cat([torch.as_tensor(part, device=first.device) for part in parts])
    if hasattr(first, "shape"):
        return _concat_arrays(parts)
    return [row for part in parts for row in _listed(part)]


def _concat_arrays(parts: Sequence[Rows]) -> np.ndarray:
    arrays = [np.asarray(part) for part in parts]
    is_text = [array.dtype.kind in "US" for array in arrays]
    if any(is_text) and not (all(is_text) and all(hasattr(part, "shape") for part in parts)):
        arrays = [np.asarray(part, dtype=object) for part in parts]  # or numbers would become text
    return np.concatenate(arrays)


def _reorder(X: Rows, found: list[Any], wanted: list[Any], name: str) -> Rows:
    if set(found) != set(wanted):
        raise ValueError(
            f"{name} must have the columns of the labelled rows, but it lacks "
            f"{[column for column in wanted if column not in found]} and adds "
            f"{[column for column in found if column not in wanted]}."
        )
    if isinstance(X, Mapping):
        return {key: X[key] for key in wanted}
    return as_frame(X)[:, [found.index(column) for column in wanted]].to_native()


def _row_shape(X: Rows) -> tuple[int, ...] | str | None:
    """The shape that all rows share, or None for lists that may vary, such as lists of tokens."""
    if isinstance(X, Mapping):
        return f"dict of {list(X)}"
    if hasattr(X, "shape"):
        return tuple(X.shape[1:])
    if isinstance(X, LazyRows):
        return None
    rows = [as_cells(row) for row in take(X, slice(100)) if _is_plain(row)]
    shapes = {row.shape for row in rows}
    if len(shapes) != 1 or all(map(_may_be_tokens, rows)):
        return None
    return shapes.pop()


def as_cells(row: Any) -> np.ndarray:
    """One row of a list as an array, whose cells keep their types."""
    return row if isinstance(row, np.ndarray) else np.asarray(row, dtype=object)


def _by_row(X: Rows) -> Rows:
    """A copy of X in which `X[i]` is a row."""
    if isinstance(X := concat([X]), Mapping):
        return [dict(zip(X, row, strict=True)) for row in zip(*X.values(), strict=True)]
    return X if as_frame(X) is None else as_frame(X).to_numpy()


def _may_be_tokens(row: np.ndarray) -> bool:
    return row.ndim == 1 and all(isinstance(cell, str | int | np.integer) for cell in row)


def _is_plain(row: Any) -> bool:
    return isinstance(row, str | int | float | list | np.ndarray)


def _listed(X: Rows) -> list[Any]:
    """The rows of X as list items that later changes to X do not reach."""
    if hasattr(X, "shape"):
        return np.asarray(X).tolist()
    rows = (X[index] for index in range(len(X)))
    return [row.copy() if hasattr(row, "copy") else row for row in rows]


def _is_tensor(X: Rows) -> bool:
    return type(X).__module__.partition(".")[0] == "torch" and hasattr(X, "device")


def _as_frame_like(X: Rows, like: Rows) -> Any:
    """X as a narwhals frame or series of the same library as `like`."""
    import narwhals as nw

    frame, model = as_frame(X), as_frame(like)
    if frame is not None and frame.implementation is model.implementation:
        return frame
    if not hasattr(model, "columns"):
        return nw.new_series(model.name, _listed(X), backend=model.implementation)
    if frame is None:
        raise ValueError(
            f"The labelled rows are a data frame, but X is a {type(X).__name__}, which has no "
            "column names. Pass a frame, such as X.iloc[picks]."
        )
    return nw.from_dict(frame.to_dict(as_series=False), backend=model.implementation)


def _concat_frames(frames: list[Any]) -> Rows:
    import narwhals as nw

    if frames[0].implementation.is_pandas():
        return _concat_pandas([frame.to_native() for frame in frames])
    if frames[0].implementation.is_polars():
        polars = nw.get_native_namespace(frames[0])
        if hasattr(frames[0], "columns"):
            return polars.concat([frame.to_native() for frame in frames], how="vertical_relaxed")
    if hasattr(frames[0], "columns"):
        return nw.concat(frames).to_native()
    joined = _concat_frames([series.alias("rows").to_frame() for series in frames])
    return as_frame(joined)["rows"].alias(frames[0].name).to_native()


def _concat_pandas(parts: list[Any]) -> Rows:
    import pandas as pd

    joined = pd.concat(parts)
    if joined.ndim == 1:
        return joined.copy()
    # pandas turns categories that differ between the parts into plain objects.
    categorical = parts[0].select_dtypes("category").columns
    lost = categorical.difference(joined.select_dtypes("category").columns)
    return joined.astype({name: _category_type(parts, name) for name in lost}).copy()


def _category_type(parts: list[Any], name: Any) -> Any:
    """An ordered type if a part has one that holds every value, as a model may use the order."""
    for dtype in (part[name].dtype for part in parts):
        is_ordered = getattr(dtype, "ordered", False)
        if is_ordered and all(part[name].dropna().isin(dtype.categories).all() for part in parts):
            return dtype
    return "category"


def check_positions(positions: Any, name: str, X: Rows, within: str = "X_pool") -> IntArray:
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
            f"{name} must be a list of integer positions in {within}, or a boolean mask of length "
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
            f"rows. Positions count from 0 in this {within}; they are not a frame's index labels."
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
