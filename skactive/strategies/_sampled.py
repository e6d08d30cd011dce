"""Row-wise strategies that cost too much to score a whole pool."""

from skactive._checks import check_count
from skactive._query.context import Context
from skactive._query.running import utilities
from skactive._query.selection import best_rows
from skactive._query.strategy import Picks, Strategy
from skactive.adapters import Model


class SampledRanking(Strategy):
    """Picks the highest scores within a uniform sample of `max_rows` candidates."""

    max_rows: int | None

    def check(self, model: Model) -> None:
        check_count(self.max_rows, "max_rows", optional=True)

    def select(self, context: Context, n: int) -> Picks:
        candidates = context.candidates(self.max_rows and max(self.max_rows, 2 * n))
        return best_rows(utilities(self, context, candidates), candidates, context, n)
