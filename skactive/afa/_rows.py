"""Labelled rows: drawing them, masking them and starting episodes on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skactive._typing import BoolArray, FloatArray, IntArray
from skactive.afa._agent import Agent, Episodes
from skactive.afa._prices import Prices

RARITY_POWER = 0.5  # a class is drawn in proportion to the square root of its weight


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """Rows with their classes and class weights."""

    prices: Prices
    values: FloatArray  # as the user gave them, with codes for categories
    scores: FloatArray
    available: BoolArray
    y: IntArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray | slice) -> "LabeledRows":
        arrays: tuple[np.ndarray, ...] = (
            self.values,
            self.scores,
            self.available,
            self.y,
            self.weights,
        )
        return LabeledRows(self.prices, *(array[rows] for array in arrays))

    @cached_property
    def _boost(self) -> FloatArray:
        """How much more often than its weight says each row is drawn."""
        return np.bincount(self.y, self.weights).clip(min=1e-12)[self.y] ** -RARITY_POWER

    @cached_property
    def _cumulative_odds(self) -> FloatArray:
        return (self.weights * self._boost).cumsum()

    @cached_property
    def importance(self) -> FloatArray:
        """The factors that make a mean over drawn rows estimate the weighted mean over all."""
        return self._cumulative_odds[-1] / self.weights.sum() / self._boost

    def draw(self, size: int, rng: np.random.Generator) -> IntArray:
        """Rows by their weights, but more of a rare class, or most batches would have none."""
        return _rows_at(self._cumulative_odds, rng.random(size))

    def spread(self, size: int) -> IntArray:
        """Rows as often as `draw` gives them, but evenly spaced."""
        return _rows_at(self._cumulative_odds, (np.arange(size) + 0.5) / size)

    def by_weight(self, size: int) -> IntArray:
        """Evenly spaced rows, each repeated in proportion to its weight."""
        return _rows_at(self.weights.cumsum(), (np.arange(size) + 0.5) / size)

    def random_masks(self, rows: IntArray, rng: np.random.Generator) -> BoolArray:
        """Masks that keep groups at a rate drawn for each row.

        Half of the rates are on a log scale, since a policy knows few of many features. About one
        mask in twenty keeps all.
        """
        keep_rate = rng.uniform(0, 1.1, size=(len(rows), 1))
        is_few = rng.random((len(rows), 1)) < 0.5
        keep_rate = np.where(is_few, self.prices.n_groups**-keep_rate, keep_rate)
        kept = rng.random((len(rows), self.prices.n_groups), dtype=np.float32) < keep_rate
        return self.available[rows] & kept[:, self.prices.group_of]

    def start(self, rows: IntArray, cost_weight: FloatArray, budget: FloatArray) -> Episodes:
        """Episodes in which only the free features are known."""
        available = self.available[rows]
        known = available & (self.prices.list_prices == 0)[self.prices.group_of]
        return Episodes(self.prices, self.scores[rows], available, known, cost_weight, budget)

    def start_all(self, cost_weight: float, budget: float) -> Episodes:
        ones = np.ones(len(self))
        return self.start(np.arange(len(self)), cost_weight * ones, budget * ones)


def label_rows(agent: Agent, values: FloatArray, y: IntArray, weights: FloatArray) -> LabeledRows:
    scores = agent.basis.standardize(values).astype(np.float32)
    return LabeledRows(agent.prices, values, scores, ~np.isnan(values), y, weights)


def _rows_at(totals: FloatArray, shares: FloatArray) -> IntArray:
    return totals[:-1].searchsorted(shares * totals[-1], side="right")
