"""What the user asks of a policy: a mean cost, a score, or a price on each kind of mistake."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from skactive._checks import check_number
from skactive._typing import FloatArray, IntArray
from skactive.afa._prices import read_budget

MIN_JUDGES, MAX_JUDGED_SHARE = 300, 0.3


class Goal(NamedTuple):
    """The estimator's parameters that decide what `cost_weight="auto"` stands for."""

    mean_cost: float | None = None
    target_score: float | None = None
    mistakes: list[list[float]] | None = None  # (true class, predicted class)
    budget: float | None = None  # that under which the others are to be met, if there are any

    def decide(self, proba: FloatArray) -> IntArray:
        """The likeliest class of each row, or the one whose mistakes are expected to cost least."""
        if self.mistakes is None:
            return proba.argmax(axis=1)
        return (proba @ np.array(self.mistakes)).argmin(axis=1)

    @property
    def needs_labels(self) -> bool:
        """Whether it takes a score, and not only a cost, to tell that the goal is met."""
        return self.mean_cost is None and self != Goal()

    def held_out_share(self, fraction: float, n_rows: int) -> float:
        """`fraction`, raised if a score on so few rows would say little."""
        if fraction and self.needs_labels:
            return max(fraction, min(MIN_JUDGES / n_rows, MAX_JUDGED_SHARE))
        return fraction

    def check_held_out(self, y: IntArray, classes: np.ndarray) -> None:
        """Raise if the goal is judged by labels, and the held-out ones `y` lack a class."""
        if self.needs_labels and (absent := np.delete(classes, y).tolist()):
            name = "mistake_costs" if self.target_score is None else "target_score"
            cause = (
                f"the {len(y):,} of them have no {absent[0]!r}"
                if len(y)
                else "none is held out, as they would come to fewer than 30"
            )
            raise ValueError(
                f"{name} is judged on held-out rows, but {cause}. Raise validation_fraction, or "
                f"fit without {name} and give it to tune(X, y) with rows of every class."
            )


def read_goal(estimator: Any, classes: np.ndarray) -> Goal:
    mean_cost, target = estimator.mean_cost, estimator.target_score
    check_number(mean_cost, "mean_cost", zero=True, optional=True)
    is_number = isinstance(target, Real) and not isinstance(target, bool)
    if not (target is None or (is_number and np.isfinite(target))):
        raise ValueError(f"target_score must be a finite number or None, got {target!r}.")
    if estimator.mistake_costs is not None and estimator.class_weight is not None:
        raise ValueError(
            "mistake_costs and class_weight both say how much a class matters, and class_weight "
            "tilts the probabilities that mistakes are priced by. Fit without class_weight."
        )
    goal = Goal(
        None if mean_cost is None else float(mean_cost),
        None if target is None else float(target),
        _read_mistakes(estimator.mistake_costs, classes.tolist()),
    )
    return goal if goal == Goal() else goal._replace(budget=read_budget(estimator.budget))


def check_choosable(estimator: Any) -> None:
    """Raise if two parameters each say how much to spend."""
    given = [name for name in ("mean_cost", "target_score") if getattr(estimator, name) is not None]
    check_number(estimator.cost_weight, "cost_weight", zero=True, auto=True)
    given += ["cost_weight"] * (estimator.cost_weight != "auto")
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each say how much to spend. Give one of them.")


def _read_mistakes(costs: Any, classes: list[Any]) -> list[list[float]] | None:
    if costs is None:
        return None
    if hasattr(costs, "columns") and hasattr(costs, "stack"):  # a pandas frame has its own order
        costs = costs.stack()
    if hasattr(costs, "items"):
        costs = _as_rows(dict(costs.items()), classes)
    try:
        matrix = np.array(costs, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"mistake_costs must hold numbers: {error}.") from error
    if matrix.shape != (len(classes),) * 2:
        raise ValueError(
            f"mistake_costs has shape {matrix.shape}, but needs a row for each true class and a "
            f"column for each predicted one, in the order {classes}. Or give a dict of what it "
            "costs to miss each class."
        )
    if not (np.isfinite(matrix).all() and matrix.min() >= 0 and matrix.max() > 0):
        raise ValueError(
            f"mistake_costs must be finite, not negative and not all zero, got {matrix.tolist()}."
        )
    return matrix.tolist()


def _as_rows(costs: Mapping[Any, Any], classes: list[Any]) -> list[list[Any]]:
    """A cost for each (true, predicted) pair. A class stands for all the ways to miss it."""
    pairs = [(true, said) for true in classes for said in classes]
    if unknown := [key for key in costs if key not in classes and key not in pairs]:
        raise ValueError(
            f"mistake_costs has the key {unknown[0]!r}, but needs a class of {classes}, or a pair "
            "(true class, predicted class)."
        )
    full = {
        pair: costs.get(pair, 0 if pair[0] == pair[1] else costs.get(pair[0])) for pair in pairs
    }
    if unpriced := [pair for pair, cost in full.items() if cost is None]:
        true, said = unpriced[0]
        raise ValueError(
            f"mistake_costs does not say what it costs to take {true!r} for {said!r}. Add the key "
            f"{true!r}, or {(true, said)!r}. Were it free, that mistake would always be made."
        )
    return [[full[true, said] for said in classes] for true in classes]
