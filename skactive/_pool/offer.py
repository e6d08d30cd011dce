"""A set of positions that takes little memory, however long the pool is."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from skactive._linalg.ranking import random_keys, sample
from skactive._typing import BoolArray, IntArray


@dataclass(frozen=True)
class Offer:
    """Positions below `size`: the `listed` ones, or all but them. `listed` is sorted."""

    #: The rows on offer above which they are scanned or sampled, and not listed.
    LONG: ClassVar[int] = 2**18

    size: int
    listed: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    is_all_but: bool = True

    def __len__(self) -> int:
        return self.size - len(self.listed) if self.is_all_but else len(self.listed)

    @property
    def is_long(self) -> bool:
        """Whether the offer is most of a long pool."""
        return len(self) > max(self.LONG, self.size // 2)

    def holds(self, positions: IntArray) -> BoolArray:
        """Whether each of `positions` is on offer."""
        if not len(self.listed):
            return np.full(len(positions), self.is_all_but)
        nearest = self.listed.take(np.searchsorted(self.listed, positions), mode="clip")
        return (nearest == positions) != self.is_all_but

    def mask(self, start: int = 0, stop: int | None = None) -> BoolArray:
        """Whether each position from `start` to `stop` is on offer."""
        stop = self.size if stop is None else stop
        first, last = np.searchsorted(self.listed, [start, stop])
        mask = np.full(stop - start, self.is_all_but)
        mask[self.listed[first:last] - start] = not self.is_all_but
        return mask

    def positions(self) -> IntArray:
        return np.flatnonzero(self.mask()) if self.is_all_but else self.listed.copy()

    def sample(self, at_most: int | None, seed: int) -> IntArray:
        """Up to `at_most` positions, uniformly, in order. Larger samples hold smaller ones."""
        if at_most is None or not self.is_long or 4 * at_most > len(self):
            return sample(self.positions(), at_most, seed)
        n_draws = 2 * at_most
        while True:  # draw with replacement, and keep the first that are new and on offer
            draws = (random_keys(seed, np.arange(n_draws)) * self.size).astype(np.intp)
            found, when = np.unique(draws[self.holds(draws)], return_index=True)
            if len(found) >= at_most:
                return found[np.sort(np.argsort(when)[:at_most])]
            n_draws *= 2

    def only(self, positions: IntArray) -> "Offer":
        positions = distinct(positions)
        return Offer(self.size, positions[self.holds(positions)], is_all_but=False)

    def without(self, positions: IntArray) -> "Offer":
        if self.is_all_but:
            return Offer(self.size, distinct(np.concatenate([self.listed, positions])))
        return Offer(self.size, self.listed[~np.isin(self.listed, positions)], is_all_but=False)


def distinct(positions: IntArray) -> IntArray:
    """`np.unique`, which hashes and is many times slower on long runs of sorted positions."""
    ordered = np.sort(np.asarray(positions, dtype=np.intp), kind="stable")
    return ordered[np.diff(ordered, prepend=-1) != 0]
