"""The highest scores of a pool, without an array as long as the pool."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from skactive._linalg.ranking import top
from skactive._pool import Offer, Pool, n_rows
from skactive._pool.rejected import MOST_NAMED, RowError
from skactive._typing import FloatArray, IntArray, Rows

Scored = tuple[IntArray, FloatArray]


def highest(
    score: Callable[[Rows], FloatArray], pool: Pool, offer: Offer, n: int, seed: int, name: str
) -> Scored:
    """The `n` positions on offer that a row-wise function scores highest, and their scores."""
    best = partial(_best, n, seed)
    if offer.is_long:
        return pool.reduce(partial(_of_chunk, score, offer, n, seed, name), best)
    positions = offer.positions()
    return best([(positions, finite(pool.values(score, positions), positions, name))])


def finite(scores: FloatArray, positions: IntArray, name: str) -> FloatArray:
    """The scores, if all are finite."""
    if len(bad := np.flatnonzero(~np.isfinite(scores))):
        raise RowError(
            f"{name} gave scores that are not finite, such as {scores[bad[0]]} at position "
            f"{positions[bad[0]]}. Look at that row and the model's output for it. To rule rows "
            "out, pass them in `exclude`.",
            positions[bad[:MOST_NAMED]].tolist(),
            "X_pool",
            f"{name} gave the score {scores[bad[0]]}.",
        )
    return scores


def _of_chunk(
    score: Callable[[Rows], FloatArray],
    offer: Offer,
    n: int,
    seed: int,
    name: str,
    X: Rows,
    start: int,
) -> Scored:
    kept = np.flatnonzero(offer.mask(start, start + n_rows(X)))
    scores = (
        Pool(X, chunk_size=n_rows(X), n_jobs=1).values(score, kept) if len(kept) else np.empty(0)
    )
    scored = start + kept, finite(scores, start + kept, name)
    return scored if len(kept) < 4 * n else _best(n, seed, [scored])


def _best(n: int, seed: int, parts: Sequence[Scored]) -> Scored:
    positions, scores = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    best = top(scores, positions, n, seed)
    return positions[best], scores[best]
