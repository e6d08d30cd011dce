"""scikit-learn's histogram boosting."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

import numpy as np

from skactive._data.rows import as_frame
from skactive._typing import FloatArray, Rows
from skactive.adapters._boosting.trees import MAX_TREES, VirtualEnsembleAdapter, no_split
from skactive.adapters._boosting.wrapper import (
    BoosterPolicy,
    BoosterWrapper,
    Params,
    evaluation_sets,
    is_table,
    why_no_mean,
)
from skactive.adapters._pipelines import is_a
from skactive.adapters._subclass import temporarily


class HistogramWrapper(BoosterWrapper):
    def _weight_power(self: Any) -> float:
        return float(self.loss == "poisson")

    def _why_cannot_fit(self, y: np.ndarray) -> str | None:
        return why_no_mean(y, self._weight_power())

    def _fit_with(self: Any, fit: Callable[..., Any], X: Rows, y: Any, params: Params) -> None:
        changes = {}
        if hasattr(self, "predict_proba"):
            classes = np.unique(y)
            if isinstance(self.class_weight, dict):
                changes["class_weight"] = _by_position(self.class_weight, classes.tolist())
            if params.get("X_val") is not None and params.get("y_val") is not None:
                pair, own = (params["X_val"], params["y_val"]), [params.get("sample_weight_val")]
                [pair] = evaluation_sets([pair], classes, weights := {"own": own}, "own")
                params.update(X_val=pair[0], y_val=pair[1], sample_weight_val=weights["own"][0])
        with temporarily(vars(self), **changes):
            fit(_without_empty_columns(X), y, **params)
        self.__class__ = self._made_from[1]  # predictions need no wrapper, so nor does a pickle


class HistGradientBoostingAdapter(VirtualEnsembleAdapter):
    """scikit-learn has no public way to these trees, so this reads its private `_predictors`."""

    fit_policy = BoosterPolicy(HistogramWrapper)

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseHistGradientBoosting")

    def _trees(self) -> list[Any]:
        return [tree for iteration in self.estimator._predictors for tree in iteration]

    def _leaf_counts(self) -> Iterable[int]:
        return [len(tree.nodes) for tree in self._trees()[:MAX_TREES]]

    def _leaves(self, X: Rows, n_trees: int) -> Any:
        trees = [copy(tree) for tree in self._trees()[:n_trees]]
        for tree in trees:  # a tree that predicts its nodes' numbers
            tree.nodes = tree.nodes.copy()
            tree.nodes["value"] = np.arange(len(tree.nodes))
        inputs = self.estimator._preprocess_X(X, reset=False)
        leaves = np.zeros((len(inputs), len(trees)), order="F")
        self.estimator._predict_iterations(inputs, [trees], leaves, is_binned=False, n_threads=1)
        return leaves

    def _gains(self) -> FloatArray:
        nodes, width = [tree.nodes for tree in self._trees()], self.estimator.n_features_in_
        columns, gains, is_leaf = (
            np.concatenate([tree[field] for tree in nodes])
            for field in ("feature_idx", "gain", "is_leaf")
        )
        totals = np.zeros(width)
        np.add.at(totals, columns[is_leaf == 0], gains[is_leaf == 0])
        if (is_categorical := self.estimator.is_categorical_) is None:
            return totals
        # The trees see the categorical columns first.
        return totals[np.argsort(np.argsort(~is_categorical, kind="stable"))]

    def _why_no_split(self) -> str:
        return no_split(f"min_samples_leaf={self.estimator.min_samples_leaf}")

    def _n_iterations(self) -> int:
        return self.estimator.n_iter_

    def _staged(self, X: Rows, ends: list[int]) -> Iterable[Any]:
        staged = getattr(self.estimator, "staged_predict_proba", self.estimator.staged_predict)
        return (values for end, values in enumerate(staged(X), start=1) if end in ends)


def _by_position(weights: dict[Any, float], classes: list[Any]) -> dict[int, float]:
    """scikit-learn looks a weight up by the class's position, which a missing class shifts."""
    positions = set(range(len(classes)))
    if set(weights) == positions or (isinstance(classes[0], str) and set(weights) <= positions):
        return weights
    return {position: weights.get(label, 1) for position, label in enumerate(classes)}


def _without_empty_columns(X: Rows) -> Rows:
    """X with 0 in each numeric column that is all missing, which scikit-learn cannot bin."""
    if isinstance(X, np.ndarray) and X.dtype.kind == "f":
        is_empty = np.isnan(X).all(axis=0)
        return np.where(is_empty, 0, X) if is_empty.any() else X
    if not is_table(X):
        return X
    frame = as_frame(X)
    numeric = (frame.get_column(name) for name, kind in frame.schema.items() if kind.is_numeric())
    empty = [each.is_null() & False for each in numeric if each.is_nan().fill_null(True).all()]
    return frame.with_columns(*empty).to_native() if empty else X
