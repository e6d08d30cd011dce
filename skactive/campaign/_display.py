"""What a labeller sees of a row."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from skactive._checks import check_option
from skactive._data import column_names, take
from skactive._data.columns import is_missing
from skactive._data.rows import as_frame
from skactive._typing import IntArray, Rows
from skactive.campaign._cells import clean, fold

_WIDEST_ARRAY = 50
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def shown(X: Rows, positions: IntArray, columns: Any = None) -> dict[str, list[Any]]:
    """The chosen columns of some rows, by name. Wide arrays have nothing to show by default."""
    rows = take(X, positions)
    columns = [columns] if isinstance(columns, str | int) else columns
    if len(getattr(rows, "shape", ())) >= 2 and column_names(rows) is None:
        return _of_array(rows, columns)
    table = _named_columns(rows)
    for column in () if columns is None else columns:
        check_option(column, "column", table)
    return {str(name): table[name] for name in (table if columns is None else columns)}


def showable(X: Rows, headers: Iterable[str]) -> dict[str, Any]:
    """Those of a sheet's `headers` that name a column of X, each with its key for `shown`."""
    rows = take(X, slice(1))
    if len(getattr(rows, "shape", ())) >= 2 and column_names(rows) is None:
        width = rows.shape[1] if len(rows.shape) == 2 else 0
        numbered = (header for header in headers if re.fullmatch("x[0-9]{1,9}", fold(header)))
        return {header: n for header in numbered if (n := int(fold(header)[1:])) < width}
    names = list(_named_columns(rows))
    if names in (["text"], ["value"]) and column_names(rows) is None:  # it varies with the rows
        return {header: None for header in headers if fold(header) in ("text", "value")}
    found = {}
    for header in headers:
        bare = clean(header).removeprefix("'").removesuffix(" (data)")
        alike = [name for name in names if fold(name) in (fold(header), fold(bare))]
        if len(matches := [name for name in alike if clean(name) == bare] or alike) == 1:
            found[header] = matches[0]
    return found


def plain(value: Any) -> str | int | float | bool | None:
    """A value that any sheet can hold. Missing ones are None."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if is_missing(value):
        return None
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    return value if isinstance(value, int | float) else str(value)


def printable(value: Any) -> str:
    """Text that cannot move a terminal's cursor or change its colours."""
    text = str(value).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _of_array(rows: Rows, columns: Any) -> dict[str, list[Any]]:
    width = rows.shape[1] if len(rows.shape) == 2 else 0
    if columns is None:
        columns = range(width if width <= _WIDEST_ARRAY else 0)
    if unknown := [column for column in columns if column not in range(width)]:
        raise ValueError(
            f"Unknown column {unknown[0]!r}. The rows have no column names, so choose positions "
            f"below {width}, or give the Campaign a `display` with the columns to show."
        )
    if not len(columns):
        return {}
    chosen = rows[:, list(columns)]
    values = chosen.toarray() if sparse.issparse(chosen) else chosen
    return {f"x{column}": values[:, index].tolist() for index, column in enumerate(columns)}


def _named_columns(rows: Rows) -> dict[Any, list[Any]]:
    if isinstance(rows, Mapping):
        flat = {name: part for name, part in rows.items() if len(getattr(part, "shape", ())) < 2}
        return {name: list(part) for name, part in flat.items()}
    if (frame := as_frame(rows)) is None:
        return {"text" if all(isinstance(row, str) for row in rows) else "value": list(rows)}
    if hasattr(frame, "columns"):
        return frame.to_dict(as_series=False)
    return {frame.name or "text": frame.to_list()}
