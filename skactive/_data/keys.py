"""Exact digests of rows: two rows share one only if no transformer could tell them apart."""

import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from skactive._data.rejected import UnreadableRowError
from skactive._data.rows import as_frame, as_rows, loaded
from skactive._typing import Rows

#: Gives what to digest in place of a value, or the value itself.
Substitute = Callable[[Any], Any]

_EXIF_ORIENTATION = 274


def content_keys(X: Rows, *, substitute: Substitute | None = None) -> list[bytes]:
    """Sixteen bytes for each row, the same in every process. A frame's index is not content.

    Cache files hold these keys, so a change to the recipe has every row encoded again.
    """
    X = loaded(as_rows(X))
    if type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "biufc":
        header = _array_header(X.dtype, X.shape[1:])
        return [_digest(header + X[i : i + 1].tobytes()) for i in range(len(X))]
    header, rows = _header_and_rows(X)
    keys: list[bytes] = []
    try:
        for row in rows:
            keys.append(_digest(header + _serialized(row, substitute)))
    except (pickle.PicklingError, TypeError, AttributeError, OSError, RecursionError) as error:
        raise UnreadableRowError(
            len(keys),
            f"has content that cannot be read ({error}). Pass texts, numbers, arrays, images, "
            "paths or objects that can be pickled.",
        ) from error
    return keys


def content_key(value: Any, *, substitute: Substitute | None = None) -> bytes:
    """The digest of one value. `substitute` sees it, and each value within it."""
    return _digest(_serialized(value, substitute))


def _digest(message: bytes) -> bytes:
    return blake2b(message, digest_size=16).digest()


def _header_and_rows(X: Rows) -> tuple[bytes, Iterable[Any]]:
    """What all rows share, such as the names and types of columns, and the rows."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.sum_duplicates()
        columns, spans = X.indices.astype("<i8"), pairwise(X.indptr.tolist())
        rows = (columns[a:b].tobytes() + X.data[a:b].tobytes() for a, b in spans)
        return b"sparse" + _array_header(X.dtype, (int(X.shape[1]),)), rows
    if isinstance(X, Mapping):
        return _table("columns", list(X), X.values())
    if hasattr(X, "iloc") and X.ndim == 2:  # narwhals refuses repeated names
        return _table("frame", list(X.columns), [column for _, column in X.items()])
    if (frame := as_frame(X)) is None:
        return b"", X.tolist() if getattr(X, "ndim", 0) == 1 and _holds_objects(X) else X
    if hasattr(frame, "columns"):
        return _table("frame", frame.columns, [each.to_native() for each in frame.iter_columns()])
    cells, kind = frame.to_list(), str(getattr(X, "dtype", None) or X.type)
    if frame.dtype.is_numeric() or frame.dtype.is_temporal() or frame.dtype.is_nested():
        if hasattr(X, "to_physical") and ("ns" in kind or "Time" in kind):
            cells = zip(cells, X.to_physical().to_list(), strict=True)  # Python has no nanoseconds
        return content_key(kind), cells
    return b"", cells


def _table(kind: str, names: list[Any], columns: Iterable[Rows]) -> tuple[bytes, Iterable[Any]]:
    columns = list(columns)
    types = [_number_type(column) for column in columns]
    others = [column for column, own in zip(columns, types, strict=True) if own is None]
    parts = [_header_and_rows(column) for column in others]
    if numbers := [column for column, own in zip(columns, types, strict=True) if own]:
        # As one run of bytes for each row, which is many times quicker than cell by cell.
        cells = np.hstack([np.array(column)[:, None].view(np.uint8) for column in numbers])
        parts.append((b"", map(np.ndarray.tobytes, cells)))
    levels = [_categories(column) for column in others]
    header = content_key([kind, names, types, levels, [header for header, _ in parts]])
    return header, zip(*(rows for _, rows in parts), strict=True)


def _number_type(column: Rows) -> str | None:
    dtype = getattr(column, "dtype", None)
    is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and column.ndim == 1
    return str(dtype) if is_plain else None


def _categories(column: Rows) -> Any:
    """A transformer may read a category's code, which depends on the other categories."""
    dtype = getattr(column, "dtype", None)
    levels: Any = getattr(dtype, "categories", None)
    return (list(levels), getattr(dtype, "ordered", True)) if hasattr(levels, "shape") else None


def _holds_objects(array: Any) -> bool:
    return isinstance(array, np.ndarray) and (array.dtype.hasobject or array.dtype.kind in "UST")


def _array_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    return f"array{dtype.descr}{shape}".encode()


def _serialized(value: Any, substitute: Substitute | None) -> bytes:
    """Bytes that start with the kind of value, so that values of two kinds never share them."""
    if substitute is not None:
        value = substitute(value)
    kind = type(value)
    if kind is str or kind is np.str_:
        return b"str:" + value.encode("utf-8", "surrogatepass")
    if kind is bytes or kind is np.bytes_:
        return b"bytes:" + value
    if value is None or kind in (bool, int, float):
        return b"repr:" + repr(value).encode()
    if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        if not _holds_objects(value):
            return _array_header(value.dtype, value.shape) + value.tobytes()
        name, parts = f"cells{value.shape}{value.dtype.names}", value.ravel().tolist()
    elif kind in (list, tuple, set, frozenset):
        name, parts = kind.__name__, value
    elif kind is dict:
        name, parts = "dict", [each for item in value.items() for each in item]
    elif (described := _described(value)) is not None:
        name, parts, substitute = described[0], described[1:], None
    else:
        return b"pickle:" + pickle.dumps(value, protocol=5)
    pieces = [_serialized(part, substitute) for part in parts]
    if kind in (set, frozenset):
        pieces.sort()  # their order differs from process to process
    return name.encode() + b":" + b"".join(b"%d:%b" % (len(piece), piece) for piece in pieces)


def _described(value: Any) -> list[Any] | None:
    """A name and the content, for the objects whose pickle is not stable or holds too little."""
    if isinstance(value, os.PathLike):
        return ["path", os.fspath(value)]
    if sparse.issparse(value):
        return ["matrix", value.shape, content_keys(value.reshape(1, -1))]
    if hasattr(value, "getpalette") and hasattr(value, "getexif"):
        pixels, turn = value.tobytes(), value.getexif().get(_EXIF_ORIENTATION)
        return ["image", value.mode, value.size, pixels, value.getpalette(None), value.info, turn]
    if hasattr(value, "detach") and hasattr(value, "untyped_storage"):
        import torch

        flat = (
            value.detach().cpu().to_dense().flatten().clone(memory_format=torch.contiguous_format)
        )
        return ["tensor", str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy()]
    return None
