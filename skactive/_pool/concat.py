"""Joining batches of rows that may have come in different containers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skactive._pool.rows import as_frame, column_names, n_rows, take
from skactive._typing import Rows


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
    parts = [first, *(align(part, first) for part in parts[1:])]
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
    rows = [np.asarray(row, dtype=object) for row in take(X, slice(100)) if _is_plain(row)]
    shapes = {row.shape for row in rows}
    if len(shapes) != 1 or all(map(_may_be_tokens, rows)):
        return None
    return shapes.pop()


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
    return joined.astype(dict.fromkeys(lost, "category")).copy()
