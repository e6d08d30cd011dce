"""Adapters for trees and ensembles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from skactive._data import as_matrix
from skactive._typing import FloatArray, Matrix, Rows
from skactive.adapters._base import Head, aligned
from skactive.adapters._pipelines import is_a

_AVERAGES = ("BaseForest", "BaseBagging", "_BaseVoting", "BaseWeightBoosting")
_ENOUGH_TREES = 50  # to tell which rows are alike, and which features matter


class Ensemble(Head):
    """Bagging, voting and boosting."""

    warm_start_learns = False

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseEnsemble", "_BaseVoting", "BaseHistGradientBoosting")

    @property
    def has_members(self) -> bool:
        return is_a(self.estimator, *_AVERAGES)

    def is_multi_output(self, X: Rows) -> bool:
        if hasattr(self.estimator, "n_outputs_"):  # which spares a pass through every tree
            return self.estimator.n_outputs_ > 1
        return super().is_multi_output(X)

    def member_predictions(self, X: Rows) -> FloatArray:
        if not is_classifier(self.estimator):
            return np.array([member.predict(rows) for member, rows in self._members(X)])
        return np.array([self._votes(member, rows) for member, rows in self._members(X)])

    def _members(self, X: Rows) -> Iterator[tuple[Any, Rows]]:
        """Each member, with X as the ensemble would hand it over."""
        ensemble = self.estimator
        if not is_a(ensemble, "_BaseVoting"):
            X = as_matrix(X)
        if is_a(ensemble, "BaseForest"):
            X = X.astype(np.float32)  # once, and not in every tree
        columns = getattr(ensemble, "estimators_features_", None)
        for index, member in enumerate(ensemble.estimators_):
            yield member, X if columns is None else X[:, columns[index]]

    def _votes(self, member: Any, X: Rows) -> FloatArray:
        """A member's probabilities, in the ensemble's columns. It may not have seen every class."""
        classes = self.estimator.classes_
        if isinstance(classes, list):  # a forest's trees each know every class
            return aligned(member.predict_proba(X), classes)
        if is_a(self.estimator, "BaseWeightBoosting"):
            columns = np.searchsorted(classes, member.classes_)
        else:  # the others teach their members the column numbers
            columns = member.classes_.astype(int)
        if hasattr(member, "predict_proba"):
            own = member.predict_proba(X)
        else:
            own = member.predict(X)[:, None] == member.classes_
        votes = np.zeros((len(own), len(classes)))
        votes[:, columns] = own
        return votes


class Trees(Ensemble):
    """Trees, forests and gradient boosting, which are linear in the leaves that a row reaches."""

    has_fisher = True

    def __init__(self, estimator: Any, *, is_fitted: bool) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        self.frees_gil = not is_a(estimator, "BaseGradientBoosting")

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseDecisionTree", "BaseForest", "BaseGradientBoosting")

    def fisher_features(self, X: Rows) -> Matrix:
        return _leaves(self._trees(), X)

    def leaves(self, X: Rows) -> Matrix:
        return _leaves(self._trees(_ENOUGH_TREES), X)

    def importances(self) -> FloatArray | None:
        total = np.sum([tree.feature_importances_ for tree in self._trees(_ENOUGH_TREES)], axis=0)
        return total / total.sum() if total.any() else None

    def _trees(self, at_most: int | None = None) -> np.ndarray:
        trees = np.asarray(getattr(self.estimator, "estimators_", [self.estimator]), dtype=object)
        return trees.ravel()[:at_most]


def _leaves(trees: np.ndarray, X: Rows) -> Matrix:
    """An indicator for each node of the trees, scaled so that a row has unit length."""
    starts = np.cumsum([0, *(tree.tree_.node_count for tree in trees)])
    inputs = as_matrix(X).astype(np.float32)
    leaves = np.column_stack([tree.apply(inputs, check_input=False) for tree in trees])
    n, width = leaves.shape
    values = np.full(leaves.size, width**-0.5)
    index = (leaves + starts[:-1]).ravel(), np.arange(n + 1) * width
    return sparse.csr_array((values, *index), shape=(n, starts[-1]))
