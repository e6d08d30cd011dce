"""Query by disagreement."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skactive._checks import check_count, check_number
from skactive._data import take
from skactive._query.context import Context
from skactive._query.template import BatchStrategy
from skactive._trainer import Trainer
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._model import Model

#: Judges a refitted model, given the added row and its label.
Judge = Callable[[Model, Rows, Any], float]


class Disagreement(BatchStrategy):
    """Ask about a row only if more than one label for it is consistent with the labels so far.

    The model is refitted with the row under each label. A label is consistent if the refit
    predicts it for the row, and errs on the labelled rows no more than before, within `tolerance`.
    The score is 1 if two labels are consistent, else 0, and ties are broken at random.

    It helps with a simple, barely regularised model on nearly noise-free data. A flexible model
    can fit any label and a heavily regularised one none, and then it is random sampling.

    Parameters
    ----------
    tolerance : float, default=0.0
        The extra error allowed on the labelled rows, as a share of them.
    max_rows : int or None, default=100
        Choose within a uniform sample of this many candidates.
    max_refits : int or None, default=5000
        Refuse a query that would need more refits than this.

    References
    ----------
    Cohn, Atlas and Ladner, "Improving generalization with active learning", 1994.
    """

    requires = ("classifier", "refit", "single_output")

    def __init__(
        self, *, tolerance: float = 0.0, max_rows: int | None = 100, max_refits: int | None = 5_000
    ) -> None:
        self.tolerance = tolerance
        self.max_rows = max_rows
        self.max_refits = max_refits

    def check(self, model: Model) -> None:
        super().check(model)
        check_number(self.tolerance, "tolerance", zero=True)
        check_count(self.max_refits, "max_refits", optional=True)

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        X, y = context.X_labeled, context.y_labeled
        allowed = np.sum(context.estimator.predict(X) != y) + self.tolerance * len(y)
        judge = partial(_is_consistent, X, y, allowed)
        consistent = judge_refits(
            judge, context, positions, max_refits=self.max_refits, user="Disagreement", enough=2
        )
        return (consistent.sum(axis=1) > 1).astype(float)


def _is_consistent(
    X: Rows, y: np.ndarray, allowed: float, refit: Model, row: Rows, label: Any
) -> bool:
    predict = refit.estimator.predict
    return bool(predict(row)[0] == label and np.sum(predict(X) != y) <= allowed)


def judge_refits(
    judge: Judge,
    context: Context,
    positions: IntArray,
    *,
    max_refits: int | None,
    user: str,
    enough: float = np.inf,
) -> FloatArray:
    """`judge` for each of `positions` and each class, (n, K), on the workers.

    The likeliest classes go first. Once a row's values add up to `enough`, the rest are left at 0.
    """
    classes = context.model.classes
    if max_refits is not None and (needed := len(positions) * len(classes)) > max_refits:
        raise ValueError(
            f"{user} would refit the model {needed:,} times ({len(positions):,} rows x "
            f"{len(classes)} classes), and max_refits is {max_refits:,}. Lower max_rows to "
            f"{max_refits // len(classes):,} and use query, or raise max_refits."
        )
    task = partial(_judge_row, judge, enough, context.model, context.trainer)
    candidates = context.pool.take(positions)
    rows = (take(candidates, slice(index, index + 1)) for index in range(len(positions)))
    return np.array(list(context.pool.run(task, rows, len(positions), description="refits")))


def _judge_row(
    judge: Judge, enough: float, model: Model, trainer: Trainer, row: Rows
) -> FloatArray:
    values = np.zeros(len(model.classes))
    for index in np.argsort(-model.probabilities(row)[0], kind="stable"):
        label = model.classes[index]
        values[index] = judge(trainer.refit(extra=(row, [label])), row, label)
        if values.sum() >= enough:
            break
    return values
