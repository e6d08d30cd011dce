"""The real tasks and their prices."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

UNPRICED_LIMIT = 15.0


@dataclass(frozen=True)
class Task:
    """A table with prices."""

    X: pd.DataFrame
    y: np.ndarray
    costs: dict[str, float] | None = None
    shared_costs: list[tuple[list[str], float]] = field(default_factory=list)

    def bill(self, columns: Sequence[str]) -> float:
        """The price of `columns`, with each shared fee paid once."""
        total = sum(self.costs[name] if self.costs else 1 for name in columns)
        for tests, fee in self.shared_costs:
            total -= fee * max(len(set(tests) & set(columns)) - 1, 0)
        return float(total)

    @property
    def limit(self) -> float:
        """Where the curves end: the price of a whole row, if the prices are real."""
        return self.bill(list(self.X)) if self.costs else UNPRICED_LIMIT

    @property
    def budgets(self) -> list[float]:
        """The caps that every method is given. They pass the limit, as not all is spent."""
        if self.costs is None:
            return [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 19, 24]
        return [1, 2, 3, *np.linspace(0, self.limit + 0.01, 16)[1:]]

    @property
    def mean_costs(self) -> list[float]:
        """The mean costs to ask for."""
        shares = [0.03, 0.1, 0.2, 0.35, 0.6, 1] if self.costs else [1 / 15, 0.15, 0.3, 0.55, 1]
        return [share * self.limit for share in shares]


def load_tasks(data: Path) -> dict[str, Task]:
    spam = pd.read_csv(data / "classification" / "spambase.csv.gz")
    return {
        **_physionet(data / "afa"),
        "spambase": Task(spam.drop(columns="target"), spam["target"].to_numpy()),
        "thyroid": _priced(data / "afa", "thyroid_ann"),
        "heart": _priced(data / "afa", "heart_cleveland"),
    }


def _physionet(folder: Path) -> dict[str, Task]:
    table = pd.read_csv(folder / "physionet2012.csv.gz").drop(columns="RecordID")
    died, stay = table.pop("In-hospital_death"), table.pop("Length_of_stay")
    unit, without_unit = table["ICUType"], table.drop(columns="ICUType")
    return {
        "PhysioNet mortality": Task(table, died.to_numpy()),
        "PhysioNet short stay": Task(table[stay.notna()], (stay.dropna() < 3).to_numpy()),
        "PhysioNet cardiac": Task(without_unit, unit.isin([1, 2]).to_numpy()),
        "PhysioNet surgery": Task(without_unit, unit.isin([2, 4]).to_numpy()),
    }


def _priced(folder: Path, name: str) -> Task:
    table = pd.read_csv(folder / f"{name}.csv.gz")
    prices = pd.read_csv(folder / f"{name}.costs.csv", index_col="feature")
    fees = pd.read_csv(folder / "group_costs.csv").query("dataset == @name")
    shared = [
        (list(prices.index[prices["group"] == group]), fee)
        for group, fee in zip(fees["group"], fees["shared_cost"], strict=True)
    ]
    return Task(table.drop(columns="target"), table["target"].to_numpy(), dict(prices.cost), shared)
