"""Which columns are numbers and which are categories, and the matrix that they make.

The values decide, so the same table gives the same matrix in any container and any dtype.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from skactive._data.lazy import LazyRows
from skactive._data.pool import in_chunks
from skactive._data.rows import as_cells, as_frame, concat, n_rows
from skactive._numerics.matrices import is_finite, stack
from skactive._typing import FloatArray, Matrix, Rows

_MAX_CATEGORIES = 50  # of one column; rarer values get no indicator


def as_matrix(X: Rows) -> Matrix:
    """Numeric rows as a 2-D float array or CSR matrix. Float arrays are not copied."""
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=float)
    try:
        values = X.to_numpy(dtype=float, na_value=np.nan) if hasattr(X, "iloc") else np.asarray(X)
        values = values if values.dtype in (np.float32, np.float64) else values.astype(float)
    except TypeError:  # pandas' NA among objects
        values = _converted(X, lambda value: math.nan if is_missing(value) else float(value))
    return values.reshape(len(values), math.prod(values.shape[1:]))


def make_encoder(sample: Rows) -> Callable[[Rows], Matrix] | None:
    """The function that turns rows like `sample` into a matrix, or None if they are no table."""
    if sparse.issparse(sample):
        return as_matrix
    if hasattr(frame := as_frame(sample), "columns"):
        encoder = _FrameEncoder(frame)
        return encoder if encoder.categories and not _spells_numbers(sample) else _as_numbers
    if hasattr(sample, "shape"):
        values = np.asarray(sample)
        if values.dtype.kind in "biuf":
            return as_matrix
        is_table = values.ndim == 2 and (_are_numbers(values.flat) or _spells_numbers(values))
        return _as_numbers if is_table else None
    if not isinstance(sample, list | tuple):
        return None
    rows = list(map(as_cells, sample))
    is_regular = len({row.shape for row in rows}) == 1
    are_numbers = (row.dtype.kind in "biuf" or _are_numbers(row.flat) for row in rows)
    return _as_numbers if is_regular and all(are_numbers) else None


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


class _FrameEncoder:
    """Numeric columns as they are, and an indicator for each common value of the others."""

    def __init__(self, frame: Any) -> None:
        self.numeric = [name for name in frame.columns if _is_numeric(frame.get_column(name))]
        self.columns, numeric = list(frame.columns), set(self.numeric)
        self.categories = {
            name: [value for value, _ in Counter(_texts(frame, name)).most_common(_MAX_CATEGORIES)]
            for name in frame.columns
            if name not in numeric
        }

    def __call__(self, X: Rows) -> FloatArray:
        frame = as_frame(X)
        numbers = [_as_numbers(frame.get_column(name).to_native()) for name in self.numeric]
        indicators = [
            np.array(_texts(frame, name), dtype=object).reshape(n_rows(X), 1)
            == np.array(values, dtype=object)
            for name, values in self.categories.items()
        ]
        return np.hstack([*numbers, *indicators], dtype=float)

    def sources(self) -> list[int]:
        """The column of the frame that each feature comes from."""
        names = [*self.numeric, *(name for name, values in self.categories.items() for _ in values)]
        return list(map(self.columns.index, names))


def _is_numeric(column: Any) -> bool:
    import narwhals as nw

    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return True
    return not _is_category(column.dtype) and _are_numbers(column.to_list())


def _is_category(dtype: Any) -> bool:
    import narwhals as nw

    return dtype in (nw.Categorical, nw.Enum)


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(isinstance(each, Real | Decimal | np.bool_) or is_missing(each) for each in values)


def _spells_numbers(table: Rows) -> bool:
    """Whether a table was read as text, but is all numbers. scikit-learn then converts it."""
    if (frame := as_frame(table)) is not None and any(map(_is_category, frame.schema.dtypes())):
        return False
    cells = np.asarray(table, dtype=object)
    return all(is_missing(cell) or not math.isnan(_number(cell)) for cell in cells.flat)


def _as_numbers(X: Rows) -> Matrix:
    """`as_matrix`, where a stray text that the sample did not show counts as missing."""
    try:
        return as_matrix(X)
    except (TypeError, ValueError):
        return as_matrix(_converted(X, _number))


def _converted(X: Rows, convert: Callable[[Any], float]) -> FloatArray:
    return np.vectorize(convert, otypes=[float])(np.asarray(X, dtype=object))


def _number(value: Any) -> float:
    if not isinstance(value, Real | Decimal | np.bool_ | str):
        return math.nan
    try:
        return float(value)
    except ValueError:
        return math.nan


def _texts(frame: Any, column: Any) -> list[str | None]:
    return [None if is_missing(each) else str(each) for each in frame.get_column(column).to_list()]


@dataclass(frozen=True)
class FeatureMap:
    """Maps rows to the model's features. A missing value becomes its column's mean."""

    embed: Callable[[Rows], Rows]
    encode: Callable[[Rows], Matrix]
    fill: FloatArray | None

    @classmethod
    def fit(cls, embed: Callable[[Rows], Rows], sample: Rows) -> "FeatureMap | None":
        """The map for rows like `sample`, or None if the model does not see numbers."""
        seen = (
            concat(list(map(embed, in_chunks(sample))))
            if isinstance(sample, LazyRows)
            else embed(sample)
        )
        encode = make_encoder(seen)
        if encode is None:
            return None
        Z = encode(seen)
        if sparse.issparse(Z):
            return cls(embed, encode, None)
        known = np.isfinite(Z)
        return cls(embed, encode, Z.sum(0, float, where=known) / np.maximum(known.sum(0), 1))

    def by_feature(self, values: FloatArray | None, width: int) -> FloatArray | None:
        """A value for each input column as one for each of `width` features, if they correspond."""
        encode = self.encode
        if values is None or not isinstance(encode, _FrameEncoder):
            return values if values is not None and len(values) == width else None
        return values[encode.sources()] if len(values) == len(encode.columns) else None

    def __call__(self, X: Rows) -> Matrix:
        if isinstance(X, LazyRows):
            return stack(list(map(self, in_chunks(X))))
        Z = self.encode(self.embed(X))
        if is_finite(Z):
            return Z
        if sparse.issparse(Z):
            values = np.where(np.isfinite(Z.data), Z.data, 0)
            return sparse.csr_array((values, Z.indices, Z.indptr), shape=Z.shape)
        return np.where(np.isfinite(Z), Z, 0 if self.fill is None else self.fill)
