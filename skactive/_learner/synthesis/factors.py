"""The inputs of an experiment: how users write them, and how a search moves along them.

A search sees a factor as a *unit* from 0 to 1, in which every value has an equal share. Constraints
see it as a *number*, which for a category is its position among the levels.
"""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from skactive._checks import check_option
from skactive._typing import FloatArray

_FORMS = (
    "Write (low, high), (low, high, 'log'), (low, high, 'whole'), a range, or a list of levels."
)


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`: all of them, or one every `step`."""

    low: float
    high: float
    is_log: bool = False
    step: int = 0

    is_category = False

    @property
    def is_discrete(self) -> bool:
        return self.step > 0 or self.low == self.high

    def numbers(self, units: FloatArray) -> FloatArray:
        low, high = self._edges
        if self.is_log:
            return self.nearest(np.where(units < 1, low * (high / low) ** units, high))
        return self.nearest(low + units * (high - low))

    def units(self, numbers: FloatArray) -> FloatArray:
        low, high = self._edges
        if low == high:
            return numbers - low
        if self.is_log:
            return np.log(np.maximum(numbers / low, 1e-300)) / np.log(high / low)
        return (numbers - low) / (high - low)

    def nearest(self, numbers: FloatArray) -> FloatArray:
        if self.step:
            numbers = self.low + np.round((numbers - self.low) / self.step) * self.step
        return np.clip(numbers, self.low, self.high)

    def slopes(self, numbers: FloatArray) -> FloatArray | float:
        """The change in the number for each unit."""
        return numbers * np.log(self.high / self.low) if self.is_log else self.high - self.low

    def neighbors(self, numbers: FloatArray, rng: np.random.Generator) -> FloatArray:
        return self.nearest(numbers + self.step * rng.choice([-1, 1], len(numbers)))

    def column(self, numbers: FloatArray) -> np.ndarray:
        return numbers.astype(np.int64) if self.step else numbers

    def read(self, column: np.ndarray) -> FloatArray:
        return column.astype(float)

    @property
    def _edges(self) -> tuple[float, float]:
        return self.low - self.step / 2, self.high + self.step / 2


@dataclass(frozen=True)
class Levels:
    """Some listed values: numbers in their order, or categories, which have none."""

    levels: np.ndarray
    is_category: bool
    #: A pandas type that the user gave, for the proposals' column.
    dtype: Any = None

    is_discrete = True

    @property
    def low(self) -> float:
        return self._numbers[0]

    @property
    def high(self) -> float:
        return self._numbers[-1]

    def numbers(self, units: FloatArray) -> FloatArray:
        n = len(self.levels)
        return self._numbers[np.clip((units * n).astype(np.intp), 0, n - 1)]

    def units(self, numbers: FloatArray) -> FloatArray:
        centres = (np.arange(len(self.levels)) + 0.5) / len(self.levels)
        return np.interp(numbers, self._numbers, centres, left=-centres[0], right=1 + centres[0])

    def nearest(self, numbers: FloatArray) -> FloatArray:
        return self._numbers[self._positions(numbers)]

    def slopes(self, numbers: FloatArray) -> FloatArray | float:
        return 0.0 if self.is_category else self.high - self.low

    def neighbors(self, numbers: FloatArray, rng: np.random.Generator) -> FloatArray:
        return rng.choice(self._numbers, len(numbers))

    def column(self, numbers: FloatArray) -> np.ndarray:
        return self.levels[self._positions(numbers)]

    def read(self, column: np.ndarray) -> FloatArray:
        """The numbers of a user's values. A category that is not listed gets -1."""
        if not self.is_category:
            return column.astype(float)
        positions = {level: position for position, level in enumerate(self.levels.tolist())}
        return np.array([positions.get(value, -1) for value in column.tolist()], dtype=float)

    @property
    def _numbers(self) -> FloatArray:
        return np.arange(len(self.levels), dtype=float) if self.is_category else self.levels * 1.0

    def _positions(self, numbers: FloatArray) -> np.ndarray:
        return np.searchsorted((self._numbers[1:] + self._numbers[:-1]) / 2, numbers)


Factor = Interval | Levels


def as_factor(given: Any, name: str) -> Factor:
    """The factor that one entry of `bounds` stands for. `name` is for messages."""
    if isinstance(given, range):
        if not given:
            raise ValueError(f"bounds gives {name} no values: {given} is empty.")
        low, high = sorted((given[0], given[-1]))
        return Interval(low, high, step=abs(given.step))
    if hasattr(given, "categories"):  # pandas' Categorical, or its type
        dtype = getattr(given, "dtype", given)
        return _levels(list(dtype.categories), name, dtype)
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise ValueError(
            f"bounds gives {name} as {given!r}. {_FORMS} To fix a value, give it twice, as in "
            "(5, 5). For one feature, pass [[low, high]]."
        )
    values = [each.item() if isinstance(each, np.generic) else each for each in given]
    if isinstance(given, Set):
        return _levels(sorted(values, key=str), name)
    if len(values) >= 2 and all(map(_is_number, values[:2])) and _are_texts(values[2:]):
        return _interval(float(values[0]), float(values[1]), values[2:], name)
    if isinstance(given, tuple) and any(map(_is_number, values)):
        raise ValueError(f"bounds gives {name} as {given!r}. {_FORMS}")
    return _levels(values, name)


def _interval(low: float, high: float, scales: list[str], name: str) -> Interval:
    for scale in scales:
        check_option(scale, f"scale of {name},", ("log", "whole"))
    if not np.isfinite([low, high]).all() or low > high:
        raise ValueError(f"bounds must be finite, with low <= high, but {name} has {[low, high]}.")
    if "log" in scales and low <= 0:
        raise ValueError(f"A log scale needs bounds above 0, but {name} starts at {low}.")
    if "whole" not in scales:
        return Interval(low, high, "log" in scales)
    if np.ceil(low) > high:
        raise ValueError(f"{name} is to be whole, but no whole number lies in {[low, high]}.")
    return Interval(np.ceil(low), np.floor(high), "log" in scales, step=1)


def _levels(values: list[Any], name: str, dtype: Any = None) -> Levels:
    if values and _are_texts(values):
        return Levels(np.array(list(dict.fromkeys(values)), dtype=object), True, dtype)
    if values and all(isinstance(each, Real) and math.isfinite(each) for each in values):
        return Levels(np.unique(values), False, dtype)
    raise ValueError(
        f"The levels of {name} must be all texts or all finite numbers, got {values[:10]}. {_FORMS}"
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _are_texts(values: list[Any]) -> bool:
    return all(isinstance(each, str) for each in values)
