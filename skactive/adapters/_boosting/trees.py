"""What the adapters of boosted trees share: leaves, a virtual ensemble and Fisher weights."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._base import LeavesMixin, MembersMixin, ModelAdapter

MAX_TREES = 100  # whose leaves are features. The first trees hold most of what a booster learns.
_N_MEMBERS = 10


class BoosterAdapter(ModelAdapter):
    """Its `estimator` is always :class:`BoosterWrapper`, also if it was fitted elsewhere."""

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        super().__init__(self.fit_policy.wrap_fitted(estimator, None), is_fitted=is_fitted)


class BoostedTreesAdapter(BoosterAdapter, LeavesMixin, ABC):
    """A subclass reads one library's trees, up to the best iteration of any early stopping."""

    @abstractmethod
    def _leaf_counts(self) -> Iterable[int]:
        """:meth:`n_leaves` for at least the first `MAX_TREES` trees."""

    @abstractmethod
    def _leaves(self, X: Rows, n_trees: int) -> Any:
        """:meth:`leaves` for at least `n_trees` trees, and rows as the library takes them."""

    @abstractmethod
    def _gains(self) -> FloatArray | None:
        """The gain of the splits on each input column, or None if that is not known."""

    @abstractmethod
    def _why_no_split(self) -> str:
        """The cause and the remedy, in the library's own settings."""

    def n_leaves(self) -> IntArray:
        return self._n_leaves

    def leaves(self, X: Rows, n_trees: int) -> IntArray:
        if self.estimator._constant is not None:
            return np.zeros((len(self.estimator.predict(X)), 1), dtype=np.intp)
        found = np.asarray(self._leaves(self.estimator._inputs(X), n_trees), dtype=np.intp)
        return found.reshape(len(found), -1)[:, :n_trees]

    def importances(self) -> FloatArray | None:
        gains = None if self.estimator._constant is not None else self._gains()
        return gains / gains.sum() if gains is not None and gains.any() else None

    def why_constant(self) -> str | None:
        if self.estimator._constant is not None:
            return "its labelled rows do not differ. Teach rows with other features and labels."
        gains = self._gains()
        return None if gains is None or gains.any() else self._why_no_split()

    def fisher_weights(self, X: Rows) -> FloatArray:
        # No `likelihood` is set, since the model is not the fit of a linear model to its leaves.
        if is_classifier(self.estimator) or not (power := self.estimator._weight_power()):
            return super().fisher_weights(X)
        return np.asarray(self.estimator.predict(X), dtype=float) ** power

    @cached_property
    def _n_leaves(self) -> IntArray:
        counts = [1] if self.estimator._constant is not None else list(self._leaf_counts())
        return np.array(counts[:MAX_TREES], dtype=np.intp)


class VirtualEnsembleAdapter(BoostedTreesAdapter, MembersMixin, ABC):
    """Its members are the model as it was at even steps in the second half of its training.

    See Malinin, Prokhorenkova and Ustimenko, "Uncertainty in gradient boosting via ensembles",
    2021.
    """

    prefers_refits = True

    @abstractmethod
    def _n_iterations(self) -> int:
        """How many iterations a prediction uses."""

    @abstractmethod
    def _staged(self, X: Rows, ends: list[int]) -> Iterable[Any]:
        """:attr:`_predict` after each of these numbers of iterations, which increase."""

    @property
    def _predict(self) -> Any:
        return getattr(self.estimator, "predict_proba", self.estimator.predict)

    def member_predictions(self, X: Rows) -> FloatArray:
        if self.estimator._constant is not None:
            stages = [self._predict(X)]
        else:
            last = self._n_iterations()
            ends = np.unique(np.ceil(np.linspace(last / 2, last, _N_MEMBERS)).astype(int))
            stages = list(self._staged(X, ends.tolist()))
        members = np.array(stages * 2 if len(stages) == 1 else stages, dtype=float)
        if is_classifier(self.estimator) and self._is_multi_label(X, members[-1]):
            return np.stack([1 - members, members], axis=-1)
        return members


def no_split(*settings: str) -> str:
    """For :meth:`BoostedTreesAdapter._why_no_split`, from settings such as "gamma=1"."""
    names = " or ".join(setting.partition("=")[0] for setting in settings)
    return (
        f"it found no split that lowers the loss and that {' and '.join(settings)} would allow. "
        f"Lower {names}, or teach more labels."
    )
