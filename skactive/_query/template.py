"""The template of a batch strategy: candidates, then an objective, then greedy."""

from functools import partial

import numpy as np

from skactive._checks import check_count, check_option
from skactive._numerics.greedy import OPTIMIZERS, Objective
from skactive._numerics.matrices import blocks
from skactive._query.context import Context
from skactive._query.strategy import Picks, Strategy
from skactive._typing import FloatArray, IntArray
from skactive.adapters._model import Model


class BatchStrategy(Strategy):
    """Limits the candidates, and then picks among them: by default, the highest scores."""

    max_rows: int | None = None

    def check(self, model: Model) -> None:
        check_count(self.max_rows, "max_rows", optional=True)

    def select(self, context: Context, n: int) -> Picks:
        return self.pick(context, self.choose_candidates(context, n), n)

    def choose_candidates(self, context: Context, n: int) -> IntArray:
        """The positions to pick `n` from: a uniform sample of `max_rows`, or of `2 * n` if more."""
        return context.candidates(row_limit(self.max_rows, n))

    def pick(self, context: Context, candidates: IntArray, n: int) -> Picks:
        """The batch, and each pick's gain."""
        return context.top(context.scores(self, candidates), candidates, n)


class GreedyStrategy(BatchStrategy):
    """A base class for strategies that greedily maximise a set function.

    A query has three steps, and a subclass overrides the second, and any other that it needs to:
    :meth:`choose_candidates`, :meth:`make_objective` and :meth:`pick`. Costs, ties and progress
    bars are then taken care of, and a row's score is its gain as a first pick.

    Attributes
    ----------
    max_rows : int or None
        The size of the sample of candidates. By default there is no limit.
    optimizer : {"lazy", "plain", "stochastic"}
        As for :class:`SubmodularGreedy`.
    """

    optimizer: str = "lazy"

    def make_objective(self, context: Context, candidates: IntArray) -> Objective:
        """An object with `gains` and `add`, as :class:`SubmodularGreedy` describes."""
        raise TypeError(f"{type(self).__name__} must define make_objective(context, candidates).")

    def check(self, model: Model) -> None:
        super().check(model)
        check_option(self.optimizer, "optimizer", OPTIMIZERS)

    def pick(self, context: Context, candidates: IntArray, n: int) -> Picks:
        """The greedy batch, and each pick's marginal gain."""
        objective = partial(self.make_objective, context, candidates)
        return context.maximize(objective, candidates, n, self.optimizer)

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        size = self._rows_scored_at_once() or len(positions)
        parts = (positions[span] for span in blocks(len(positions), 1, cells=size))
        gains = [self.make_objective(context, part).gains(np.arange(len(part))) for part in parts]
        return np.concatenate(gains)

    def _rows_scored_at_once(self) -> int | None:
        """For an objective whose memory grows with the square of its candidates."""
        return None


def row_limit(max_rows: int | None, n: int) -> int | None:
    """`max_rows`, raised so that a batch of `n` is still a choice."""
    return max_rows and max(max_rows, 2 * n)
