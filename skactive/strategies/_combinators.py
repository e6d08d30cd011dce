"""Strategies made of other strategies. They nest, and their parts can be searched."""

from dataclasses import replace
from typing import Any

from skactive._checks import check_count
from skactive._query.context import Context
from skactive._query.running import check_compatible, needs_fit, select, utilities
from skactive._query.strategy import Picks, Strategy
from skactive._typing import FloatArray, IntArray
from skactive.adapters import Model


class Delegating(Strategy):
    """A strategy that hands each query to the one that `_active` names."""

    def _active(self, context: Context) -> Any:
        raise TypeError(f"{type(self).__name__} names no strategy.")

    def needs_fit(self, model: Model) -> bool:
        return False  # the active strategy answers for itself

    def select(self, context: Context, n: int) -> Picks:
        return select(self._active(context), context, n)

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        return utilities(self._active(context), context, positions)


class Subsample(Delegating):
    """Let a costly strategy choose within a fresh uniform sample of the eligible rows.

    Parameters
    ----------
    strategy : strategy
    size : int, default=1000
        The sample's size. It is raised to the batch's if that is larger.
    """

    def __init__(self, strategy: Any, size: int = 1_000) -> None:
        self.strategy = strategy
        self.size = size

    def check(self, model: Model) -> None:
        check_compatible(self.strategy, model)
        check_count(self.size, "size")

    def needs_fit(self, model: Model) -> bool:
        return needs_fit(self.strategy, model)

    def select(self, context: Context, n: int) -> Picks:
        return super().select(context.restrict(context.candidates(max(self.size, n))), n)

    def _active(self, context: Context) -> Any:
        return self.strategy


class Shortlist(Delegating):
    """Let one strategy draw up a shortlist, and another choose the batch from it.

    Scores are those of `then`.

    Parameters
    ----------
    first, then : strategy
    size : int, optional
        The shortlist's length, by default ten times the batch, and never less than the batch.

    Examples
    --------
    Uncertain, yet diverse:

    >>> from skactive.strategies import Shortlist
    >>> strategy = Shortlist("margin", "core_set", size=200)
    """

    def __init__(self, first: Any, then: Any, size: int | None = None) -> None:
        self.first = first
        self.then = then
        self.size = size

    def check(self, model: Model) -> None:
        check_compatible(self.first, model)
        check_compatible(self.then, model)
        check_count(self.size, "size", optional=True)

    def needs_fit(self, model: Model) -> bool:
        return needs_fit(self.first, model) or needs_fit(self.then, model)

    def select(self, context: Context, n: int) -> Picks:
        size = 10 * n if self.size is None else max(self.size, n)
        shortlist, _ = select(self.first, replace(context, max_cost=None), size)
        return super().select(context.restrict(shortlist), n)

    def _active(self, context: Context) -> Any:
        return self.then


class Switch(Delegating):
    """Use one strategy until there are `after` labels, and another from then on.

    Parameters
    ----------
    first, then : strategy
    after : int, default=50
    """

    def __init__(self, first: Any, then: Any, after: int = 50) -> None:
        self.first = first
        self.then = then
        self.after = after

    def check(self, model: Model) -> None:
        check_compatible(self.first, model)
        check_compatible(self.then, model)
        check_count(self.after, "after", minimum=0)

    def _active(self, context: Context) -> Any:
        n_labels = len(context.y_labeled) or len(context.labeled)
        return self.first if n_labels < self.after else self.then
