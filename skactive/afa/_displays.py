"""Plots of what a fitted classifier buys."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.metrics import check_scoring

from skactive._checks import require
from skactive._typing import FloatArray, Rows
from skactive.afa._agent import STOP
from skactive.afa._classifier import AFAClassifier, check_model
from skactive.afa._path import trace

N_POINTS = 12


class _Display:
    """The drawing that the three displays share."""

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw on the matplotlib axes `ax`, or on new ones, and set `ax_` and `figure_`."""
        if ax is None:
            pyplot = require("matplotlib.pyplot", extra="plot", needed_by=type(self).__name__)
            ax = pyplot.subplots(layout="constrained")[1]
        self._draw(ax, style)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        raise NotImplementedError


class CostCurveDisplay(_Display):
    """The score of one fitted model against the mean cost of a row.

    Parameters
    ----------
    cost, score : ndarray of shape (n_points,)
        The curve.
    score_name : str, default="accuracy"
        The label of the vertical axis.
    chosen : (float, float), default=None
        The mean cost and the score of the model's own setting, which a star marks.

    Examples
    --------
    >>> from skactive.afa import CostCurveDisplay
    >>> CostCurveDisplay([0, 1, 3], [0.5, 0.8, 0.9]).plot().ax_.get_xlabel()
    'mean cost'
    """

    def __init__(
        self,
        cost: FloatArray,
        score: FloatArray,
        *,
        score_name: str = "accuracy",
        chosen: tuple[float, float] | None = None,
    ) -> None:
        self.cost, self.score, self.score_name, self.chosen = cost, score, score_name, chosen

    @classmethod
    def from_estimator(
        cls,
        estimator: AFAClassifier,
        X: Rows,
        y: Any,
        *,
        cost_weights: Sequence[float] | None = None,
        budgets: Sequence[float] | None = None,
        scoring: Any = "accuracy",
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Score held-out rows at each of `cost_weights`, or at each of `budgets`, and plot.

        With neither, the cost weights span the range that the model was trained for. The setting
        that is not swept stays the estimator's own. `scoring` is a scikit-learn scorer or its
        name, and `style` goes to matplotlib. A star marks how its own setting does here.
        """
        check_model(estimator)
        if cost_weights is not None and budgets is not None:
            raise ValueError("Both cost_weights and budgets were given, but one curve sweeps one.")
        name, values = ("cost_weight", cost_weights) if budgets is None else ("budget", budgets)
        low, high = estimator._agent.weight_range
        sweep = np.geomspace(3 * high, low, N_POINTS) if values is None else values
        scorer = check_scoring(estimator, scoring)
        # A number takes the place of a goal, which holds for one budget only.
        own = {"cost_weight": estimator._terms(None).cost_weight}
        models = [copy.copy(estimator).set_params(**own | {name: value}) for value in sweep]
        *points, chosen = (
            (model.acquire(X).cost.mean(), scorer(model, X, y)) for model in (*models, estimator)
        )
        cost, score = np.reshape(points, (-1, 2)).T
        score_name = scoring if isinstance(scoring, str) else "score"
        return cls(cost, score, score_name=score_name, chosen=chosen).plot(ax, **style)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        (line,) = ax.plot(self.cost, self.score, **{"marker": "o", **style})
        if self.chosen is not None:
            ax.scatter(
                *self.chosen, s=250, marker="*", color=line.get_color(), ec="black", zorder=3
            )
        ax.set(xlabel="mean cost", ylabel=self.score_name)


class PurchaseDisplay(_Display):
    """How often each feature or group is bought.

    Parameters
    ----------
    names : list of str
        The features or groups.
    share : ndarray of shape (n_groups,)
        The share of rows that bought each.

    Examples
    --------
    >>> from skactive.afa import PurchaseDisplay
    >>> len(PurchaseDisplay(["age", "scan"], [1.0, 0.2]).plot().ax_.patches)
    2
    """

    def __init__(self, names: Sequence[str], share: FloatArray) -> None:
        self.names, self.share = names, share

    @classmethod
    def from_estimator(
        cls, estimator: AFAClassifier, X: Rows, *, ax: Any = None, **style: Any
    ) -> Self:
        """Buy features for the rows of `X`, and plot the 30 groups bought most, at most."""
        check_model(estimator)
        order = estimator.acquire(X).order
        counts = np.bincount(order[order != STOP], minlength=len(estimator.groups_))
        return cls(estimator.group_names_, counts / len(order)).plot(ax, **style)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        shown = np.argsort(-np.asarray(self.share), kind="stable")[:30][::-1]
        ax.barh(range(len(shown)), np.take(self.share, shown), **style)
        ax.set_yticks(range(len(shown)), np.take(self.names, shown))
        ax.set(xlabel="share of rows that bought it", xlim=(0, 1))


class PathDisplay(_Display):
    """One row's class probabilities after each of its purchases.

    Parameters
    ----------
    names : list of str
        What was bought, in order.
    cost : ndarray of shape (n_purchases + 1,)
        The cost so far, from before the first purchase.
    proba : ndarray of shape (n_purchases + 1, n_classes)
        The probabilities at those times.
    classes : array-like of shape (n_classes,)
        The class labels.

    Examples
    --------
    >>> from skactive.afa import PathDisplay
    >>> path = PathDisplay(["scan"], [0, 90], [[0.5, 0.5], [0.9, 0.1]], ["ill", "well"])
    >>> len(path.plot().ax_.lines)
    2
    """

    def __init__(
        self, names: Sequence[str], cost: FloatArray, proba: FloatArray, classes: Any
    ) -> None:
        self.names, self.cost, self.proba, self.classes = names, cost, proba, classes

    @classmethod
    def from_estimator(
        cls, estimator: AFAClassifier, X: Rows, *, row: int = 0, ax: Any = None, **style: Any
    ) -> Self:
        """Buy features for the row of `X` at position `row`, and plot its path."""
        path = trace(estimator, X, row)
        return cls(path.names, path.cost, path.proba, estimator.classes_).plot(ax, **style)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        for label, proba in zip(self.classes, np.transpose(self.proba), strict=True):
            ax.plot(proba, **{"marker": "o", "label": str(label), **style})
        steps = zip(["start", *self.names], self.cost, strict=True)
        labels = [f"{name} ({cost:g})" for name, cost in steps]
        ax.set_xticks(range(len(labels)), labels, rotation=30, ha="right")
        ax.set(xlabel="purchase (cost so far)", ylabel="probability", ylim=(-0.03, 1.03))
        ax.legend()
