"""What `read_data` takes and returns."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from skactive._cli.files.numbers import column_numbers, has_decimal_commas
from skactive._cli.files.table import listing
from skactive.campaign._cells import fold

Kind = Literal["table", "references", "images"]


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name."""

    encoding: str | None = None
    separator: str | None = None
    header: int | None = None  # the row of the column names, from 1; 0 if there is none
    sheet: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.header is not None and self.header < 0:
            raise ValueError(f"--header is a row's number, or 0 for none, not {self.header}.")


@dataclass(frozen=True)
class DataFile:
    """A file's rows, with each cell a text or None, whatever the format."""

    path: Path
    kind: Kind
    cells: pd.DataFrame
    rows: np.ndarray  # each row's number in the file, for messages
    notes: list[str]
    decimal: str | None = None
    separator: str | None = None
    stored_numbers: dict[str, np.ndarray] = field(default_factory=dict)  # as in `Column`

    def column(self, name: str, flag: str) -> str:
        """The column that the user means by `name`, whatever its case and spaces."""
        names: list[str] = list(self.cells.columns)
        if name in names:
            return name
        found = [each for each in names if fold(each) == fold(name)]
        if len(found) == 1:
            return found[0]
        raise ValueError(
            f"{flag}: {self.path.name} has {'more than one' if found else 'no'} column {name!r}. "
            f"Its columns are {listing(names, 40)}."
        )

    def numbers(self, column: str) -> np.ndarray | None:
        """The column as floats, with NaN for missing cells. None unless it holds numbers."""
        cells = self.cells[column].to_numpy()
        stored = self.stored_numbers.get(column, np.full(len(cells), np.nan))
        is_text = np.isnan(stored)
        rows = self.rows[is_text]
        try:
            parsed = column_numbers(
                cells[is_text], rows, self.decimal, self.separator, commas=self._has_decimal_commas
            )
        except ValueError as error:
            raise ValueError(f"{self.path.name}, column {column!r}, {error}") from error
        if parsed is None:
            return None
        numbers = stored.copy()
        numbers[is_text] = parsed
        return None if np.isnan(numbers).all() else numbers

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return has_decimal_commas(self.cells.head(20).to_numpy().ravel())
