"""Values and amounts as text, in the user's own names and units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skactive.afa._columns import OTHER, Columns
from skactive.afa._prices import find_columns


@dataclass(frozen=True)
class Wording:
    """Writes the cells of `columns`."""

    columns: Columns
    units: dict[int, str]

    @classmethod
    def of(cls, columns: Columns, units: Mapping[Any, str] | None) -> Self:
        if units is not None and not hasattr(units, "items"):
            raise ValueError(f"units must be a dict of column to unit, got {units!r}.")
        given = {} if units is None else dict(units.items())
        positions = find_columns(given, columns.names, source="units").tolist()
        return cls(columns, dict(zip(positions, given.values(), strict=True)))

    def value(self, column: int, value: float) -> str:
        if (levels := self.columns.categories[column]) is not None:
            return "a rare or new category" if value == OTHER else levels[int(value)]
        return f"{value:.12g} {self.units.get(column, '')}".rstrip()

    def cell(self, column: int, value: float) -> str:
        rounded = value if float(value).is_integer() else float(f"{value:.6g}")
        return f"{self.columns.names[column]} = {self.value(column, rounded)}"


def amount(cost: float) -> str:
    """A cost, with two decimals or three digits, whichever says more, and no trailing zeros."""
    if cost >= 1:
        return np.format_float_positional(cost, 2, trim="-")
    return np.format_float_positional(cost, 3, fractional=False, trim="-")


def lines_of(table: list[list[str]]) -> list[str]:
    """A table with its first column on the left, and its numbers on the right."""
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table]
