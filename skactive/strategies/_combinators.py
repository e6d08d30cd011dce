"""Strategies made of other strategies. They nest, and their parts can be searched."""

from dataclasses import replace
from typing import Any

from skactive._checks import check_count
from skactive._query import Context, Model, Picks, Strategy, as_strategy
from skactive._typing import FloatArray, IntArray
from skactive._utils import with_parameters


class Delegating(Strategy):
    """A strategy that hands each query to the one that `_active` names."""

    needs_model = False

    def _active(self, context: Context) -> Any:
        raise TypeError(f"{type(self).__name__} names no strategy.")

    def select(self, context: Context, n: int) -> Picks:
        return context.select(self._active(context), n, return_scores=True)

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        return context.scores(self._active(context), positions)


@with_parameters
class Subsample(Delegating):
    """Let a costly strategy choose within a fresh uniform sample of the eligible rows.

    Parameters
    ----------
    strategy : strategy
    size : int, default=1000
        The sample's size. It is raised to the batch's if that is larger.
    """

    strategy: Any
    size: int = 1_000

    def check(self, model: Model) -> None:
        check_count(self.size, "size")

    def sub_strategies(self, model: Model) -> list[Any]:
        return [self.strategy]

    def select(self, context: Context, n: int) -> Picks:
        return super().select(context.restrict(context.candidates(max(self.size, n))), n)

    def _active(self, context: Context) -> Any:
        return self.strategy


@with_parameters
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

    first: Any
    then: Any
    size: int | None = None

    def check(self, model: Model) -> None:
        check_count(self.size, "size", optional=True)

    def sub_strategies(self, model: Model) -> list[Any]:
        return [self.first, self.then]

    def select(self, context: Context, n: int) -> Picks:
        size = 10 * n if self.size is None else max(self.size, n)
        shortlist = replace(context, max_cost=None).select(self.first, size)
        return super().select(context.restrict(shortlist), n)

    def _active(self, context: Context) -> Any:
        return self.then


@with_parameters
class Switch(Delegating):
    """Use one strategy until there are `after` labels, and another from then on.

    Parameters
    ----------
    first, then : strategy
    after : int, default=50
    """

    first: Any
    then: Any
    after: int = 50

    def check(self, model: Model) -> None:
        check_count(self.after, "after", minimum=0)

    def sub_strategies(self, model: Model) -> list[Any]:
        return [self.first, self.then]

    def needs_fit(self, model: Model) -> bool:
        return False  # the active strategy answers for itself

    def _active(self, context: Context) -> Any:
        n_labels = len(context.y_labeled) or len(context.labeled)
        return self.first if n_labels < self.after else self.then


def switched(strategy: Any, context: Context) -> Any:
    """`strategy`, or the one that it has switched to by now, as the user gave it."""
    while isinstance(resolved := as_strategy(strategy), Switch):
        strategy = resolved._active(context)
    return strategy
