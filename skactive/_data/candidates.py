"""A set of positions that takes little memory, however long the pool is."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from skactive._numerics.greedy import random_keys, sample
from skactive._typing import BoolArray, IntArray


@dataclass(frozen=True)
class CandidateSet:
    """Positions below `size`: the `listed` ones, or all but them. `listed` is sorted."""

    #: Above this many candidates, they are scanned or sampled, and not listed.
    LARGE: ClassVar[int] = 2**18

    size: int
    listed: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    is_complement: bool = True

    def __len__(self) -> int:
        return self.size - len(self.listed) if self.is_complement else len(self.listed)

    @property
    def is_large(self) -> bool:
        """Whether these are most of the rows of a large pool."""
        return len(self) > max(self.LARGE, self.size // 2)

    def contains(self, positions: IntArray) -> BoolArray:
        """Whether each of `positions` is in the set."""
        if not len(self.listed):
            return np.full(len(positions), self.is_complement)
        nearest = self.listed.take(np.searchsorted(self.listed, positions), mode="clip")
        return (nearest == positions) != self.is_complement

    def mask(self, start: int = 0, stop: int | None = None) -> BoolArray:
        """Whether each position from `start` to `stop` is in the set."""
        stop = self.size if stop is None else stop
        first, last = np.searchsorted(self.listed, [start, stop])
        mask = np.full(stop - start, self.is_complement)
        mask[self.listed[first:last] - start] = not self.is_complement
        return mask

    def positions(self) -> IntArray:
        return np.flatnonzero(self.mask()) if self.is_complement else self.listed.copy()

    def sample(self, at_most: int | None, seed: int) -> IntArray:
        """Up to `at_most` positions, uniformly, in order. Larger samples hold smaller ones."""
        if at_most is None or not self.is_large or 4 * at_most > len(self):
            return sample(self.positions(), at_most, seed)
        n_draws = 2 * at_most
        while True:  # draw with replacement, and keep the first that are new and in the set
            draws = (random_keys(seed, np.arange(n_draws)) * self.size).astype(np.intp)
            found, when = np.unique(draws[self.contains(draws)], return_index=True)
            if len(found) >= at_most:
                return found[np.sort(np.argsort(when)[:at_most])]
            n_draws *= 2

    def only(self, positions: IntArray) -> "CandidateSet":
        positions = distinct(positions)
        return CandidateSet(self.size, positions[self.contains(positions)], is_complement=False)

    def without(self, positions: IntArray) -> "CandidateSet":
        if self.is_complement:
            return CandidateSet(self.size, distinct(np.concatenate([self.listed, positions])))
        return CandidateSet(
            self.size, self.listed[~np.isin(self.listed, positions)], is_complement=False
        )


def distinct(positions: IntArray) -> IntArray:
    """`np.unique`, which hashes and is many times slower on long runs of sorted positions."""
    ordered = np.sort(np.asarray(positions, dtype=np.intp), kind="stable")
    return ordered[np.diff(ordered, prepend=-1) != 0]
