"""Random sampling: the baseline."""

import numpy as np

from skactive._linalg.ranking import random_keys
from skactive._models import Model
from skactive._pool import Offer
from skactive._typing import FloatArray, IntArray
from skactive.strategies._base import Picks, Strategy
from skactive.strategies._context import Context
from skactive.strategies._maximize import drawn_rows


class Random(Strategy):
    """Pick uniformly among the eligible rows. Costs limit the batch, and do not sway it."""

    def needs_fit(self, model: Model) -> bool:
        return False

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        # Not the query's own keys, or its samples would hold the lowest scores alone.
        return random_keys(context.seed + 2**32, positions)

    def select(self, context: Context, n: int) -> Picks:
        candidates = context.candidates(max(Offer.LONG, n) if context.max_cost is None else None)
        scores = self.score_rows(context, candidates)
        drawn = drawn_rows(scores, candidates, context, n)
        return candidates[drawn], scores[drawn]

    def _draw(self, context: Context, n: int) -> tuple[Picks, FloatArray]:
        """The picks of :meth:`select`, and each one's probability given those before it."""
        picks = self.select(context, n)
        return picks, 1 / (len(context.offer) - np.arange(len(picks[0])))
