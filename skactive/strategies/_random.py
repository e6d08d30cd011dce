"""Strategies that draw their batch at random, with known probabilities."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy.special import logsumexp

from skactive._checks import check_number
from skactive._data import CandidateSet
from skactive._numerics.greedy import random_keys
from skactive._query import (
    BatchStrategy,
    Context,
    Model,
    Picks,
    Strategy,
    as_strategy,
    compatible_strategy,
    describe,
)
from skactive._typing import FloatArray, IntArray
from skactive._utils import with_parameters
from skactive.strategies._combinators import Switch, switched


class Random(BatchStrategy):
    """Pick uniformly among the eligible rows. Respects max_cost; the probabilities ignore costs."""

    needs_model = False

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        # Not the query's own keys, or its samples would hold the lowest scores alone.
        return random_keys(context.seed + 2**32, positions)

    def choose_candidates(self, context: Context, n: int) -> IntArray:
        return context.candidates(max(CandidateSet.LARGE, n) if context.max_cost is None else None)

    def pick(self, context: Context, candidates: IntArray, n: int) -> Picks:
        return context.top(self.score_rows(context, candidates), candidates, n, by_cost=False)

    def _draw(self, context: Context, n: int) -> tuple[Picks, FloatArray]:
        """The picks of :meth:`select`, and each one's probability given those before it."""
        picks = self.select(context, n)
        return picks, 1 / (context.n_candidates - np.arange(len(picks[0])))


@with_parameters
class Stochastic(Strategy):
    """Sample the batch without replacement, in proportion to `utility ** beta`.

    The noise makes a batch diverse at no extra cost. Rows of zero utility come last.
    `query(..., return_probabilities=True)` gives each pick's probability when it was drawn.

    Parameters
    ----------
    strategy : strategy
        Its utilities must not be negative.
    beta : float, default=1.0
        0 is random sampling, and a large value is the plain top of the ranking.
    uniform : float, default=0.0
        The share of the probability that is spread evenly over the rows. Set it, say to 0.2,
        when picks are to be weighted: it gives every row a chance, and bounds the weights.

    References
    ----------
    Kirsch, Farquhar, Atighehchian, Jesson, Branchaud-Charron and Gal, "Stochastic batch
    acquisition", 2023.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import Stochastic
    >>> learner = ActiveLearner(LogisticRegression(), Stochastic("margin"))
    >>> learner = learner.fit([[-1], [1]], ["no", "yes"])
    >>> picks, probabilities = learner.query([[-2], [2]], n=2, return_probabilities=True)
    >>> probabilities.round(2)
    array([0.5, 1. ])
    """

    needs_model = False

    strategy: Any
    beta: float = 1.0
    _: KW_ONLY
    uniform: float = 0.0

    def check(self, model: Model) -> None:
        check_number(self.beta, "beta", zero=True)
        check_number(self.uniform, "uniform", zero=True)
        if self.uniform >= 1:
            raise ValueError(f"uniform must be a share below 1, got {self.uniform!r}.")

    def sub_strategies(self, model: Model) -> list[Any]:
        return [self.strategy]

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        return context.scores(self.strategy, positions, non_negative=True)

    def select(self, context: Context, n: int) -> Picks:
        return self._draw(context, n)[0]

    def _draw(self, context: Context, n: int) -> tuple[Picks, FloatArray]:
        """The picks, and each one's probability given those before it."""
        candidates = context.candidates()
        utility = self.score_rows(context, candidates)
        logits = self._logits(utility)
        # A second query with no new labels has fewer candidates, and must not reuse the noise.
        rng = np.random.default_rng([int(context.rng.integers(2**32)), len(candidates)])
        picks, _ = context.top(logits + rng.gumbel(size=len(logits)), candidates, n, by_cost=False)
        drawn = np.searchsorted(candidates, picks)
        return (picks, utility[drawn]), _draw_probabilities(logits, drawn)

    def _logits(self, utility: FloatArray) -> FloatArray:
        logits = self.beta * np.log(np.maximum(utility, np.finfo(float).tiny))
        if not self.uniform:
            return logits
        shares = np.exp(logits - logsumexp(logits))
        return np.log((1 - self.uniform) * shares + self.uniform / len(shares))


def check_draws(strategy: Any, user: str) -> None:
    """Raise unless the strategy knows the probabilities of its picks."""
    resolved = as_strategy(strategy)
    if isinstance(resolved, Switch):
        check_draws(resolved.first, user)
        check_draws(resolved.then, user)
    elif not isinstance(resolved, Random | Stochastic):
        raise ValueError(
            f"{user} needs a strategy that draws with known probabilities, and "
            f"{describe(strategy)} does not. Use 'random', or Stochastic(strategy, uniform=0.2)."
        )


def draw(strategy: Any, context: Context, n: int) -> tuple[Picks, FloatArray]:
    """Up to `n` picks with their probabilities. A cold start draws uniformly, to have some."""
    check_draws(strategy, "return_probabilities")
    compatible_strategy(strategy, context.model)
    if context.max_cost is not None:
        raise ValueError(
            "Selection probabilities are not known under max_cost, which skips rows. Leave it "
            "out, and limit the batch with n."
        )
    strategy = as_strategy(switched(strategy, context))
    if not (n := min(n, context.n_candidates)):
        return (np.empty(0, dtype=np.intp), np.empty(0)), np.empty(0)
    return (Random() if context.must_wait(strategy) else strategy)._draw(context, n)


def _draw_probabilities(logits: FloatArray, drawn: IntArray) -> FloatArray:
    """Each drawn row's share of the weight that was left when its turn came."""
    rest = np.delete(logits, drawn)
    never_drawn = logsumexp(rest) if len(rest) else -np.inf
    left = np.logaddexp.accumulate(np.append(never_drawn, logits[drawn][::-1]))[:0:-1]
    return np.exp(logits[drawn] - left)
