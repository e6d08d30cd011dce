"""A transformer's output as bytes for each row, and back, without pickle.

A layout is JSON that says what the bytes are: the container, the dtype and the shape of a row.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from scipy import sparse

from skactive._data.keys import content_keys
from skactive._data.rows import as_frame, concat, take
from skactive._typing import Rows

Layout = dict[str, Any]

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


def pack(output: Rows, X: Rows) -> tuple[bytes, list[bytes]]:
    """The layout of the `output` for X, and the bytes of each row."""
    with suppress(TypeError, ValueError):
        layout, rows = _pack(output)
        if hasattr(output, "iloc") and hasattr(X, "iloc") and not output.index.equals(X.index):
            layout["drops_index"] = True
        text = json.dumps(layout).encode()
        is_plain = layout["container"] in ("array", "sparse") and "cells" not in layout
        if is_plain or content_keys(_unpack(json.loads(text), rows)) == content_keys(output):
            return text, rows
    raise TypeError(
        f"The cache cannot store this {type(output).__name__} exactly. Make the transformer return "
        "an array, a sparse matrix, or a data frame or list of numbers and texts."
    )


def unpack(layouts: Sequence[bytes], rows: Sequence[bytes], X: Rows) -> Rows:
    """The output for X, from the layout and the bytes of each row."""
    groups = defaultdict(list)
    for position, text in enumerate(layouts):
        groups[text].append(position)
    parsed = [json.loads(text) for text in groups]
    parts = [
        _unpack(layout, [rows[position] for position in positions])
        for layout, positions in zip(parsed, groups.values(), strict=True)
    ]
    if len(shapes := {part.shape[1:] for part in parts if hasattr(part, "shape")}) > 1:
        raise ValueError(
            f"The transformer gave rows of the shapes {sorted(shapes)}, so a row's vector depends "
            "on the rows beside it, and cannot be cached. Give every row one shape."
        )
    output = parts[0]
    if len(parts) > 1:
        output = take(concat(parts), np.argsort(np.concatenate(list(groups.values()))))
    if hasattr(output, "iloc"):
        keeps_index = hasattr(X, "iloc") and not any("drops_index" in each for each in parsed)
        output.index = X.index if keeps_index else range(len(rows))
    return output


def _pack(output: Rows) -> tuple[Layout, list[bytes]]:
    if sparse.issparse(output):
        return _pack_sparse(output)
    if isinstance(output, list | tuple):
        return {"container": type(output).__name__, "cells": True}, list(map(_to_json, output))
    if hasattr(output, "detach"):
        return _pack_array(output.detach().cpu().numpy(), container="tensor")
    if type(output) in (np.ndarray, np.memmap):
        return _pack_array(output, container="array")
    if (frame := as_frame(output)) is None:
        raise TypeError(type(output))
    return _pack_frame(frame)


def _pack_array(array: np.ndarray, **layout: Any) -> tuple[Layout, list[bytes]]:
    layout["shape"] = array.shape[1:]
    if array.dtype.hasobject:
        return {**layout, "cells": True}, list(
            map(_to_json, array.reshape(len(array), -1).tolist())
        )
    rows = [array[i : i + 1].tobytes() for i in range(len(array))]
    return {**layout, "dtype": dtype_to_descr(array.dtype)}, rows


def _pack_sparse(matrix: Any) -> tuple[Layout, list[bytes]]:
    csr = matrix.tocsr()
    pairs = np.empty(len(csr.data), [("column", csr.indices.dtype), ("value", csr.dtype)])
    pairs["column"], pairs["value"] = csr.indices, csr.data
    layout = {
        "container": "sparse",
        "format": matrix.format,
        "is_matrix": sparse.isspmatrix(matrix),
        "shape": [int(matrix.shape[1])],
        "dtype": pairs.dtype.descr,
    }
    return layout, [pairs[a:b].tobytes() for a, b in pairwise(csr.indptr.tolist())]


def _pack_frame(frame: Any) -> tuple[Layout, list[bytes]]:
    is_series = not hasattr(frame, "columns")
    columns = [frame] if is_series else list(frame.iter_columns())
    arrays = [column.to_numpy() for column in columns]
    is_uniform = len({array.dtype for array in arrays}) == 1
    return _pack_array(
        np.column_stack(arrays if is_uniform else [array.astype(object) for array in arrays]),
        container="series" if is_series else "frame",
        library=frame.implementation.name.lower(),
        columns=[column.name for column in columns],
        dtypes=[dtype_to_descr(array.dtype) for array in arrays],
    )


def _unpack(layout: Layout, rows: Sequence[bytes]) -> Rows:
    container = layout["container"]
    if container in ("list", "tuple"):
        return (list if container == "list" else tuple)(map(_from_json, rows))
    if "cells" in layout:
        values = np.fromiter((cell for row in rows for cell in _from_json(row)), dtype=object)
    else:
        values = _from_bytes(layout["dtype"], bytearray().join(rows))
    if container == "sparse":
        return _unpack_sparse(layout, values, [len(row) // values.itemsize for row in rows])
    array = values.reshape(len(rows), *layout["shape"])
    if container == "tensor":
        import torch

        return torch.from_numpy(array)
    return array if container == "array" else _unpack_frame(layout, array)


def _unpack_sparse(layout: Layout, pairs: np.ndarray, lengths: list[int]) -> Any:
    starts = np.cumsum([0, *lengths])
    if len(pairs) < 2**31:  # many estimators refuse 64-bit indices
        starts = starts.astype(pairs.dtype["column"])
    kind = sparse.csr_matrix if layout["is_matrix"] else sparse.csr_array
    parts = pairs["value"].copy(), pairs["column"].copy(), starts
    return kind(parts, shape=(len(lengths), *layout["shape"])).asformat(layout["format"])


def _unpack_frame(layout: Layout, array: np.ndarray) -> Rows:
    import narwhals as nw

    if layout["library"] not in _FRAME_LIBRARIES:
        raise ValueError(f"The cache holds frames of {_FRAME_LIBRARIES}, not {layout['library']}.")
    columns = {
        name: values.astype(descr_to_dtype(dtype))
        for name, dtype, values in zip(layout["columns"], layout["dtypes"], array.T, strict=True)
    }
    if layout["container"] == "series":
        return nw.new_series(*columns.popitem(), backend=layout["library"]).to_native()
    return nw.from_dict(columns, backend=layout["library"]).to_native()


def _from_bytes(descr: Any, data: bytearray) -> np.ndarray:
    fields: Any = descr if isinstance(descr, str) else list(map(tuple, descr))
    return np.frombuffer(data, descr_to_dtype(fields))


def _to_json(cell: Any) -> bytes:
    def tagged(value: Any) -> Layout:
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
            raise TypeError(type(value))
        return {"__array__": [dtype_to_descr(value.dtype), value.shape, value.tobytes().hex()]}

    def marked(value: Any) -> Any:
        """json would write a tuple as a list, and a float64 as a float."""
        if type(value) is list:
            return list(map(marked, value))
        if type(value) is tuple:
            return {"__tuple__": list(map(marked, value))}
        return tagged(value) if isinstance(value, np.float64) else value

    return json.dumps(marked(cell), default=tagged).encode()


def _from_json(text: bytes) -> Any:
    def untagged(value: Layout) -> Any:
        if "__array__" in value:
            descr, shape, data = value["__array__"]
            return _from_bytes(descr, bytearray.fromhex(data)).reshape(shape)[()]
        return tuple(value["__tuple__"]) if "__tuple__" in value else value

    return json.loads(text, object_hook=untagged)
