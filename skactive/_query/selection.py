"""The highest scores of a pool, without an array as long as the pool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skactive._data import CandidateSet, Pool, n_rows
from skactive._data.rejected import MOST_NAMED, RowError
from skactive._numerics.greedy import Batch, Greedy, Objective, top
from skactive._progress import progress
from skactive._query.context import Context
from skactive._typing import FloatArray, IntArray, Rows

Scored = tuple[IntArray, FloatArray]


def highest(
    score: Callable[[Rows], FloatArray],
    pool: Pool,
    offer: CandidateSet,
    n: int,
    seed: int,
    name: str,
) -> Scored:
    """The `n` positions on offer that a row-wise function scores highest, and their scores."""
    best = partial(_best, n, seed)
    if offer.is_large:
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
    offer: CandidateSet,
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


class NegativeUtilityError(ValueError):
    """Utilities that were to be multiplied or divided include a negative one."""


@dataclass(frozen=True)
class FixedGains:
    """The objective of a row-wise strategy: a sum of scores."""

    scores: FloatArray

    def gains(self, candidates: IntArray) -> FloatArray:
        return self.scores[candidates]

    def add(self, candidate: int) -> None:
        """No pick changes the gain of another."""


def basket(candidates: IntArray, context: Context, n: int) -> Batch:
    """An empty batch of up to `n` of the pool positions `candidates`."""
    costs = None if context.costs is None else context.costs[candidates]
    return Batch(candidates, n, context.seed, costs, context.max_cost)


def maximize(
    make_objective: Callable[[], Objective],
    candidates: IntArray,
    context: Context,
    n: int,
    *,
    optimizer: str,
) -> tuple[IntArray, FloatArray]:
    """Greedy picks among `candidates`, as pool positions, with their marginal gains.

    Under a spending limit, gain for each unit of cost can be arbitrarily bad alone. So plain
    gain is tried too, which starts with the best single row, and the better batch is kept.
    """
    by_cost = context.costs is not None
    rules = [True, False] if by_cost and context.max_cost is not None else [by_cost]
    batches = [basket(candidates, context, n) for _ in rules]
    for batch, rule in zip(batches, rules, strict=True):
        steps = Greedy(make_objective(), batch, by_cost=rule).steps(optimizer)
        for _ in progress(steps, show=context.pool.verbose > 0, description="picks", total=n):
            pass
    best = max(batches, key=lambda batch: sum(batch.gains))
    return candidates[best.picks], np.array(best.gains)


def best_rows(
    scores: FloatArray, candidates: IntArray, context: Context, n: int
) -> tuple[IntArray, FloatArray]:
    """The `n` candidates of highest score, or the best value for money."""
    if context.costs is None:
        best = top(scores, candidates, n, context.seed)
        return candidates[best], scores[best]
    check_not_negative(scores, "Weighing gain against costs")
    return maximize(lambda: FixedGains(scores), candidates, context, n, optimizer="lazy")


def drawn_rows(keys: FloatArray, candidates: IntArray, context: Context, n: int) -> IntArray:
    """Indices of the `n` highest random `keys`. Costs limit the draw, and do not sway it."""
    if context.max_cost is None:
        return top(keys, candidates, n, context.seed)
    batch = basket(candidates, context, n)
    for _ in Greedy(FixedGains(keys), batch).steps("lazy"):
        pass
    return np.array(batch.picks, dtype=np.intp)


def check_not_negative(scores: FloatArray, user: str) -> None:
    if len(scores) and scores.min() < 0:
        raise NegativeUtilityError(
            f"{user} needs utilities that are never negative, got {scores.min():.3g}. "
            "Shift the scores, or pass them through exp."
        )


def affordable(context: Context, picks: IntArray) -> IntArray | slice:
    """Which of `picks` to keep: each one, in order, that there is still money for."""
    if context.max_cost is None:
        return slice(None)
    batch = basket(picks, context, len(picks))
    while not batch.is_full:
        batch.add(int(batch.open.argmax()), 0.0)
    return np.array(batch.picks, dtype=np.intp)
