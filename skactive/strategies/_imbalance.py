"""Strategies for rare classes, and for errors that cost different amounts."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np

from skactive._checks import check_option
from skactive._query import Context, Model, Picks, Strategy
from skactive._typing import FloatArray, IntArray, Rows
from skactive._utils import with_parameters
from skactive.semi_supervised._labels import check_wanted
from skactive.strategies._combinators import Delegating
from skactive.strategies._uncertainty import margin, or_default_uncertainty


@with_parameters
class ClassBalanced(Delegating):
    """Share a batch evenly among the predicted classes, and let a strategy choose within each.

    Classes with fewer labels go first. One that runs out of rows leaves its share to the others.

    Parameters
    ----------
    strategy : strategy, optional
        By default `"margin"`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import ClassBalanced
    >>> X, y = load_iris(return_X_y=True)
    >>> learner = ActiveLearner(GaussianNB(), ClassBalanced("margin")).fit(X[::5], y[::5])
    >>> np.bincount(learner.predict(X[learner.query(X, n=9)]))
    array([3, 3, 3])
    """

    requires = ("classifier", "single_output")
    needs_model = True

    strategy: Any = None

    def sub_strategies(self, model: Model) -> list[Any]:
        return [or_default_uncertainty(self.strategy, model)]

    def select(self, context: Context, n: int) -> Picks:
        candidates = context.candidates()
        predicted = context.pool.values(context.model.predictions, candidates)
        classes = sorted(np.unique(predicted), key=lambda c: np.sum(context.y_labeled == c))
        groups = [candidates[predicted == label] for label in classes]
        sizes = [min(len(group), n) for group in groups]
        turns = np.repeat(np.arange(len(groups)), sizes)[_round_robin(sizes)[:n]]
        shares = np.bincount(turns, minlength=len(groups))
        parts = []
        for group, share in zip(groups, shares, strict=True):
            parts.append(super().select(context.restrict(group), share))
            context = context.after(parts[-1][0])
        picks, scores = zip(*parts, strict=True)
        order = _round_robin([len(part) for part in picks])
        has_scores = all(part is not None for part in scores)
        return np.concatenate(picks)[order], np.concatenate(scores)[order] if has_scores else None

    def _active(self, context: Context) -> Any:
        return or_default_uncertainty(self.strategy, context.model)


@with_parameters
class RareClass(Delegating):
    """Find as many rows of one class as possible.

    Picks farthest-first until a row of that class has been labelled, and from then on the rows
    most likely to belong to it. The labels are a poor sample for judging the model. For texts,
    :class:`~skactive.semi_supervised.ScreeningClassifier` is the model to use, and
    :class:`~skactive.stopping.TargetRecall` says when to stop: see :doc:`/guide/screening`.

    Parameters
    ----------
    label : class, optional
        The wanted class. By default it is the one with the fewest labels, which can change once
        the search has gone well, so name it if you can.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import RareClass
    >>> X, y = make_blobs([990, 10], centers=[[0, 0], [5, 5]], random_state=0)
    >>> learner = ActiveLearner(LogisticRegression(), RareClass(1), budget=20, random_state=0)
    >>> int(learner.fit(X, y).y_.sum())
    10
    """

    requires = ("confidence", "single_output")

    label: Any = None

    def check(self, model: Model) -> None:
        if self.label is not None and model.all_classes is not None:
            check_option(self.label, "label for RareClass,", model.all_classes)

    def _active(self, context: Context) -> Any:
        y, model = context.y_labeled, context.model
        if self.label is not None:
            check_wanted(self.label, y, "RareClass")
        classes, wanted = model.classes.tolist() if model.is_fitted else [], self.label
        if wanted is None:
            wanted = min(classes, key=y.tolist().count, default=None)
        # A net has a column for a class that it has never seen.
        if wanted in classes and (not model.supports("refit") or wanted in y.tolist()):
            return partial(_probability, model, classes.index(wanted))
        return "core_set" if context.has_features else "random"


@with_parameters
class CostSensitiveMargin(Strategy):
    """Ask about the rows for which the two cheapest decisions are nearest in expected cost.

    The score is `1 - (c2 - c1) / (c2 + c1)`, for the two lowest expected costs. For two classes
    and equal costs it is margin sampling. A model with a threshold of its own, in
    `TunedThresholdClassifierCV` or `FixedThresholdClassifier`, needs none of this: every measure
    of uncertainty follows its threshold.

    Parameters
    ----------
    cost_matrix : array of shape (classes, classes), optional
        The cost of predicting class j for a row of class i, with the classes in sorted order,
        or named by the index and the columns of a pandas frame.
        Until every class has been taught, the score is the plain margin.
    threshold : float, optional
        Instead, for two classes: the probability of the second above which you predict it.

    Examples
    --------
    Missing the second class costs nine times a false alarm, so uncertainty is greatest at 10%:

    >>> from skactive.strategies import CostSensitiveMargin
    >>> by_costs = CostSensitiveMargin([[0, 1], [9, 0]])
    >>> the_same = CostSensitiveMargin(threshold=0.1)
    """

    requires = ("probabilities", "single_output")

    cost_matrix: Any = None
    _: KW_ONLY
    threshold: float | None = None

    def check(self, model: Model) -> None:
        self._costs()

    def prepare(self, context: Context) -> Callable[..., FloatArray]:
        costs, model = self._costs(), context.model
        if len(costs) < len(model.classes):
            raise ValueError(
                f"The costs are for {len(costs)} classes, but the model has {len(model.classes)}. "
                "Give a cost_matrix with a row and a column for each."
            )
        if len(costs) > len(model.classes):  # which of its rows the classes are is not known yet
            return partial(margin, model)
        return partial(_cost_margin, model, costs - costs.min(axis=1, keepdims=True))

    def _costs(self) -> FloatArray:
        if (self.cost_matrix is None) == (self.threshold is None):
            raise ValueError(
                "CostSensitiveMargin needs a cost_matrix or a threshold, and not both."
            )
        if self.threshold is not None:
            if not 0 < self.threshold < 1:
                raise ValueError(f"threshold must be between 0 and 1, got {self.threshold!r}.")
            return np.array([[0, self.threshold], [1 - self.threshold, 0]])
        costs = self.cost_matrix
        if hasattr(costs, "iloc"):
            if set(costs.index) != set(costs.columns):
                raise ValueError(
                    "The index and the columns of cost_matrix must both be the classes, got "
                    f"{list(costs.index)} and {list(costs.columns)}. Rename them, or pass an array."
                )
            costs = costs.sort_index().sort_index(axis=1)
        costs = np.asarray(costs, dtype=float)
        if costs.shape != (max(costs.shape, default=0),) * 2 or not np.isfinite(costs).all():
            raise ValueError(f"cost_matrix must be square and finite, got {self.cost_matrix!r}.")
        return costs


def _round_robin(sizes: list[int]) -> IntArray:
    """The order in which consecutive groups of these sizes take turns, until each runs out."""
    return np.argsort(np.concatenate([np.arange(size) for size in sizes]), kind="stable")


def _probability(model: Model, column: int, estimator: Any, X: Rows) -> FloatArray:
    return model.probabilities(X)[:, column]


def _cost_margin(model: Model, costs: FloatArray, X: Rows) -> FloatArray:
    best, second = np.partition(model.own_probabilities(X) @ costs, 1, axis=1)[:, :2].T
    return np.divide(2 * best, best + second, out=np.zeros_like(best), where=second > 0)
