"""What every reader takes and returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from skactive.campaign._cells import fold


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name."""

    encoding: str | None = None
    separator: str | None = None
    header: int | None = None
    sheet: str | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class DataFile:
    path: Path
    kind: Literal["table", "references", "images"]
    cells: pd.DataFrame
    rows: np.ndarray
    notes: list[str]

    def column(self, name: str, flag: str) -> str:
        for each in self.cells.columns:
            if fold(each) == fold(name):
                return str(each)
        raise ValueError(
            f"{flag}: {self.path.name} has no column {name!r}. It has {list(self.cells.columns)}."
        )

    def numbers(self, column: str) -> np.ndarray | None:
        try:
            return np.asarray(pd.to_numeric(self.cells[column]), dtype=float)
        except ValueError:
            return None
