"""Adapters for trees and ensembles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array

from skactive._data import as_matrix
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._base import FitPolicy, LeavesMixin, MembersMixin, aligned
from skactive.adapters._pipelines import is_a

_TREES_FOR_IMPORTANCES = 50


class EnsemblePolicy(FitPolicy):
    warm_start_learns = False


class EnsembleAdapter(MembersMixin):
    """Bagging, voting and AdaBoost, which average their members."""

    fit_policy = EnsemblePolicy()

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseBagging", "_BaseVoting", "BaseWeightBoosting")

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
        if is_a(ensemble, "BaseForest"):
            X = as_matrix(X).astype(np.float32)  # once, and not in every tree
        elif not is_a(ensemble, "_BaseVoting"):
            X = check_array(X, ["csr", "csc"], dtype=None, ensure_all_finite=False, allow_nd=True)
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


class TreesAdapter(LeavesMixin):
    """A decision tree, or scikit-learn's classic gradient boosting."""

    fit_policy = EnsemblePolicy()

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        self.frees_gil = not is_a(estimator, "BaseGradientBoosting")

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseDecisionTree", "BaseGradientBoosting")

    def n_leaves(self) -> IntArray:
        return np.array([tree.tree_.node_count for tree in self._trees()])

    def leaves(self, X: Rows, n_trees: int) -> IntArray:
        inputs = as_matrix(X).astype(np.float32)
        trees = self._trees()[:n_trees]
        return np.column_stack([tree.apply(inputs, check_input=False) for tree in trees])

    def importances(self) -> FloatArray | None:
        trees = self._trees()[:_TREES_FOR_IMPORTANCES]
        total = np.sum([tree.feature_importances_ for tree in trees], axis=0)
        return total / total.sum() if total.any() else None

    def _trees(self) -> np.ndarray:
        trees = getattr(self.estimator, "estimators_", [self.estimator])
        return np.asarray(trees, dtype=object).ravel()


class ForestAdapter(TreesAdapter, EnsembleAdapter):
    """Random forests and extra trees, which have both leaves and members."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseForest")
