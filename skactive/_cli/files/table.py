"""What each format's reader returns, and the steps that make all formats agree."""

import datetime
import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np

from skactive._cli.files.limits import check_limit
from skactive.campaign._cells import clean

_INDEX_NAME = re.compile(r"|Unnamed: 0(\.[0-9]+)?|__index_level_0__")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Column:
    name: str | None
    cells: np.ndarray  # of texts and None
    # The cells that the file stores as numbers, which no decimal mark applies to. NaN elsewhere.
    numbers: np.ndarray | None = None

    @classmethod
    def from_values(cls, name: str, values: Sequence[Any]) -> "Column":
        return cls(name, objects(map(cell_text, values)), stored_numbers(values))

    def take(self, rows: np.ndarray) -> "Column":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Column(self.name, self.cells[rows], numbers)


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    rows: np.ndarray
    notes: list[str] = field(default_factory=list)
    separator: str | None = None


def objects(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter(values, dtype=object)


def is_filled(cells: np.ndarray) -> np.ndarray:
    return cells.astype(bool)


def plain_lines(text: str) -> str:
    """The text with Unix line ends."""
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def cell_text(value: Any) -> str | None:
    """A typed value as a CSV file would hold it."""
    if isinstance(value, str):
        if not value.isascii():
            value = _SURROGATE.sub("\ufffd", value).replace("\ufeff", "")
        return plain_lines(value).replace("\0", "").strip() or None
    if value is None:
        return None
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, list) and not any(isinstance(x, list | tuple | dict) for x in value):
        return "; ".join(filter(None, map(cell_text, value))) or None
    if isinstance(value, list | dict):
        return cell_text(json.dumps(value, ensure_ascii=False, default=str)) if value else None
    return str(value)


def stored_numbers(values: Sequence[Any]) -> np.ndarray | None:
    if {float, Decimal}.isdisjoint(map(type, values)):  # whole numbers are clear as text
        return None
    return np.array([x if isinstance(x, float | Decimal) else math.nan for x in values], float)


def listing(items: Iterable[Any], at_most: int = 3) -> str:
    """The first few items, for a message. Texts are quoted, and cut if they are long."""
    items = list(items)
    shown = [
        repr(x if len(x) <= 60 else f"{x[:57]}...") if isinstance(x, str) else str(x)
        for x in items[:at_most]
    ]
    more = f" and {len(items) - at_most:,} more" if len(items) > at_most else ""
    return ", ".join(shown) + more


def row_list(rows: Sequence[int] | np.ndarray) -> str:
    return f"row{'s' * (len(rows) > 1)} {listing(rows)}"


def tidy(table: Table) -> Table:
    """The table without a saved index or empty rows, and with a name of its own for each column."""
    notes = list(table.notes)
    columns = [each for each in table.columns if each.name or any(each.cells)]
    while len(columns) > 1 and (ends := [i for i in (0, -1) if _is_index(columns[i], i)]):
        notes.append("Left out an unnamed column of row numbers.")
        del columns[ends[0]]
    has_value = np.zeros(len(table.rows), dtype=bool)
    for column in columns:
        has_value[~has_value] = is_filled(column.cells[~has_value])
        if table.separator is None:  # the CSV parser has checked its own cells
            longest = max(map(len, filter(None, column.cells)), default=0)
            check_limit("characters in a cell", longest)
    if not has_value.any():
        named = [each.name for each in columns if each.name]
        raise ValueError(
            f"It has column names ({listing(named)}) and no rows. If those are data, pass "
            "--header 0."
            if named
            else "It is empty."
        )
    if not has_value.all():
        columns = [each.take(has_value) for each in columns]
    columns = _with_unique_names(columns, notes)
    return Table(columns, table.rows[has_value], notes, table.separator)


def _is_index(column: Column, position: int) -> bool:
    """Whether pandas or R added the column: first in a CSV file, and last in a Parquet file."""
    if column.name is None or not _INDEX_NAME.fullmatch(column.name):
        return False
    cells = column.cells
    return bool(column.name or position == 0) and all(x and x.isdigit() for x in cells)


def _with_unique_names(columns: list[Column], notes: list[str]) -> list[Column]:
    written = [clean(each.name) for each in columns]
    taken, used, named, changed = set(written), set(), [], []
    for number, (column, name) in enumerate(zip(columns, written, strict=True), start=1):
        if not name or name in used:
            stem, count = (name, 2) if name else ("column", number)
            while f"{stem}_{count}" in taken:
                count += 1
            name = f"{stem}_{count}"
            if column.name is not None:
                changed.append(name)
        taken.add(name)
        used.add(name)
        named.append(replace(column, name=name))
    if changed:
        notes.append(f"Columns with a blank or repeated name are called {listing(changed)}.")
    return named
