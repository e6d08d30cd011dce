"""Labelling played out on rows whose labels are all known, and read only when picked."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from skactive._data import concat, n_rows, take
from skactive._data.rejected import renumbered
from skactive._learner.base import trainer_of, with_trainer
from skactive._learner.diagnosis import numbering_rows_by, trained
from skactive._learner.settings import ask
from skactive._query import Context
from skactive._trainer import LabeledData, Trainer
from skactive._typing import FloatArray, IntArray
from skactive._utils import progress
from skactive.adapters._fitting import is_semi_supervised
from skactive.strategies._random import draw


class Round(NamedTuple):
    """A simulation after one batch."""

    learner: Any
    queried: IntArray
    query_seconds: float


def simulate(blank: Any, rows: LabeledData) -> tuple[Trainer, tuple[IntArray, str]]:
    """Teach a blank learner until it stops. Returns its trainer, its picks, and why it stopped."""
    rule = None if blank.stopping is None else clone(blank.stopping, safe=False)
    if rule is not None:
        rule.should_stop(blank, rows.X)  # so that a bad setting raises before any work
    learner = blank
    queried: IntArray = np.empty(0, dtype=np.intp)
    for learner, queried, _ in rounds(blank, rows):
        if rule is not None and (reason := rule.should_stop(learner, rows.X, labeled=queried)):
            break
    else:
        reason = budget_spent(len(queried)) if len(queried) == blank.budget else NO_ROWS_LEFT
    return trainer_of(learner), (queried, reason)


def rounds(blank: Any, rows: LabeledData) -> Iterator[Round]:
    """Teach copies of a blank learner, batch by batch."""
    queried, trainer = np.empty(0, dtype=np.intp), trained(trainer_of(blank))
    given, rest = trainer.unlabeled, queried
    n_given = 0 if given is None else n_rows(given)
    ends = round_ends(min(blank.budget or len(rows), len(rows)), blank.batch_size).tolist()
    spans = list(pairwise([0, *ends]))
    for spent, end in progress(spans, show=blank.verbose > 0, description="rounds"):
        started = perf_counter()
        with renumbered("X_pool", "X"):
            picks, q = ask(
                partial(_pick, blank, end - spent), blank, trainer, rows.X, labeled=queried
            )
        seconds = perf_counter() - started
        batch = rows.take(picks)
        if q is not None:
            batch = replace(batch, probabilities=q, pool_size=len(rows))
        trainer, queried = trainer.extended(batch, picks), np.concatenate([queried, picks])
        if is_semi_supervised(trainer.estimator):
            rest = np.setdiff1d(np.arange(len(rows)), queried)
            others = take(rows.X, rest)
            trainer = trainer.with_unlabeled(others if given is None else concat([given, others]))
        with numbering_rows_by(queried), numbering_rows_by(rest, n_given, within="X_unlabeled"):
            trainer = trained(trainer)
        yield Round(with_trainer(blank, trainer), queried, seconds)


def replay(learner: Any, n_labels: IntArray) -> Iterator[Any]:
    """Copies of a learner as it was when it had each of `n_labels`."""
    final = trainer_of(learner)
    trainer = replace(final.restarted(), unlabeled=None)
    for n in n_labels:
        if n == final.n_learned:
            trainer = final
        else:
            trainer = trained(replace(trainer, data=final.data.take(slice(n))))
        yield with_trainer(learner, trainer)


def _pick(learner: Any, n: int, context: Context) -> tuple[IntArray, FloatArray | None]:
    if learner.weighting is None:
        return context.select(learner.strategy, n), None
    (picks, _), probabilities = draw(learner.strategy, context, n)
    return picks, probabilities


def round_ends(budget: int, batch_size: int) -> IntArray:
    """The labels spent by the end of each round."""
    return np.minimum(np.arange(0, budget, batch_size) + batch_size, budget)


NO_ROWS_LEFT = "no rows are left to label"


def budget_spent(budget: int) -> str:
    return f"the budget of {budget:,} label{'s' * (budget > 1)} is spent"
