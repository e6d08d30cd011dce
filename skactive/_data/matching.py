"""Finding rows among others by their values."""

import numpy as np

from skactive._data.fingerprints import fingerprints
from skactive._data.pool import Pool
from skactive._typing import IntArray

_MIN_UNIQUE = 5


def row_keys(pool: Pool) -> np.ndarray:
    return np.frombuffer(b"".join(map(b"".join, pool.map(fingerprints))), np.uint64)


def _matches(rows: np.ndarray, among: np.ndarray) -> tuple[IntArray, IntArray, IntArray]:
    """The order that sorts `among`, and in it each row's first match and number of matches."""
    order = np.argsort(among, kind="stable")
    first, end = (np.searchsorted(among[order], rows, side=side) for side in ("left", "right"))
    return order, first, end - first


def positions_of_all(rows: np.ndarray, among: np.ndarray) -> IntArray:
    """A position in `among` for each of `rows` if they were drawn from it, and otherwise none.

    Where rows take few distinct values, all match by chance. Some must therefore match just once.
    """
    order, first, counts = _matches(rows, among)
    own_order, own_first, _ = _matches(rows, rows)
    n_earlier = np.argsort(own_order) - own_first  # equal rows take successive matches
    if (n_earlier >= counts).any() or np.sum(counts == 1) < min(_MIN_UNIQUE, len(rows)):
        return np.empty(0, dtype=np.intp)
    return order[first + n_earlier]


def positions_if_unique(rows: np.ndarray, among: np.ndarray) -> IntArray:
    """Each row's position in `among`, or -1 if it is not there, or has a copy in either."""
    order, first, counts = _matches(rows, among)
    is_unique = (counts == 1) & (_matches(rows, rows)[2] == 1)
    positions = np.full(len(rows), -1)
    positions[is_unique] = order[first[is_unique]]
    return positions


def n_beyond_chance(rows: np.ndarray, among: np.ndarray) -> float:
    """How many more of `rows` are in `among` than the copies within each would explain."""
    own, theirs = (np.mean(_matches(keys, keys)[2] > 1) for keys in (rows, among))
    by_chance = max(theirs, own * max(1, len(among) / len(rows)))
    return float(np.isin(rows, among).sum() - by_chance * len(rows))
