"""The base class of strategy objects."""

from typing import ClassVar

from sklearn.base import BaseEstimator

from skactive._query.requirements import Need
from skactive._typing import FloatArray, IntArray
from skactive.adapters import Model

#: What `select` returns: the positions, and their scores if the strategy has any.
Picks = tuple[IntArray, FloatArray | None]


class Strategy(BaseEstimator):
    """A base class for strategy objects, which hold parameters and no fitted state.

    A subclass defines at least one of three methods, which each take a :class:`Context`:

    `prepare(context)`
        Returns a function `(estimator, X) -> scores`, which is run on chunks of the pool.
    `score_rows(context, positions)`
        Returns the scores of these pool positions, for a strategy that does its own chunking.
    `select(context, n)`
        Returns `n` eligible positions, best first, or a pair of those and their gains.

    Any `BaseEstimator` with one of them is a strategy too. This class adds the defaults below.
    """

    _needs: ClassVar[tuple[Need, ...]] = ()

    def check(self, model: Model) -> None:
        """Raise if a parameter is invalid, or if `model` will not do. It may be unfitted."""

    def needs_fit(self, model: Model) -> bool:
        """Whether the strategy must wait for a fitted model. Until then, the learner explores."""
        return True
