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
from skactive._learner.start import Start
from skactive._query import Context
from skactive._trainer import LabeledData, Trainer
from skactive._typing import FloatArray, IntArray, Rows
from skactive._utils import counted, progress
from skactive.adapters._fitting import is_semi_supervised, learns_from_pool
from skactive.strategies._random import draw


class Round(NamedTuple):
    """A simulation after one batch. `labeled` are the positions of its start, then its picks."""

    learner: Any
    labeled: IntArray
    query_seconds: float


def simulate(blank: Any, rows: LabeledData, start: Start) -> tuple[Trainer, IntArray, str]:
    """Teach a blank learner until it stops. Returns its trainer, its picks, and why it stopped."""
    rule = None if blank.stopping is None else clone(blank.stopping, safe=False)
    if rule is not None:
        rule.should_stop(blank, rows.X)  # so that a bad setting raises before any work
    learner, labeled, reason = blank, start.positions, None
    for learner, labeled, _ in rounds(blank, rows, start):
        if rule is not None and (reason := rule.should_stop(learner, rows.X, labeled=labeled)):
            break
    queried = labeled[len(start.positions) :]
    if not reason:
        reason = budget_spent(len(queried)) if len(queried) == blank.budget else NO_ROWS_LEFT
    return trainer_of(learner), queried, reason


def rounds(blank: Any, rows: LabeledData, start: Start) -> Iterator[Round]:
    """Teach copies of a blank learner: any labels of `start` at once, and then batch by batch."""
    labeled, trainer = start.positions, trained(trainer_of(blank))
    refit, n_free = partial(_refit, rows, start, trainer.unlabeled), len(rows) - len(labeled)
    if len(start):
        trainer = trainer.extended(start.given).extended(rows.take(start.held), start.held)
        trainer = refit(trainer, labeled)
        yield Round(with_trainer(blank, trainer), labeled, 0.0)
    elif learns_from_pool(trainer.estimator):
        trainer = refit(trainer, labeled)
    ends = round_ends(min(blank.budget or n_free, n_free), blank.batch_size).tolist()
    spans = list(pairwise([0, *ends]))
    for spent, end in progress(spans, show=blank.verbose > 0, description="rounds"):
        started = perf_counter()
        with renumbered("X_pool", "X"):
            picks, q = ask(
                partial(_pick, blank, end - spent), blank, trainer, rows.X, labeled=labeled
            )
        seconds = perf_counter() - started
        batch = rows.take(picks)
        if q is not None:
            batch = replace(batch, probabilities=q, pool_size=n_free)
        labeled = np.concatenate([labeled, picks])
        trainer = refit(trainer.extended(batch, picks), labeled)
        yield Round(with_trainer(blank, trainer), labeled, seconds)


def _refit(
    rows: LabeledData, start: Start, unlabeled: Rows, trainer: Trainer, labeled: IntArray
) -> Trainer:
    """The trainer, fitted. A semi-supervised model gets `unlabeled` and the rest of `rows`."""
    rest, n_unlabeled = labeled[:0], 0 if unlabeled is None else n_rows(unlabeled)
    if is_semi_supervised(trainer.estimator):
        rest = np.setdiff1d(np.arange(len(rows)), labeled)
        others = take(rows.X, rest)
        trainer = trainer.with_unlabeled(concat([unlabeled, others]) if n_unlabeled else others)
    with (
        renumbered("X_", "start_from"),
        numbering_rows_by(labeled[len(start.repeated) :], len(start.given)),
        numbering_rows_by(rest, n_unlabeled, within="X_unlabeled"),
    ):
        return trained(trainer)


def replay(learner: Any, n_labels: IntArray) -> Iterator[Any]:
    """Copies of a learner as it was when it had each of `n_labels`."""
    final = trainer_of(learner)
    pool = final.unlabeled if learns_from_pool(final.estimator) else None
    trainer = replace(final.restarted(), unlabeled=pool)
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


def round_ends(budget: int, batch_size: int, n_initial: int = 0) -> IntArray:
    """The labels spent by the end of each round. Starting labels are a round that spends none."""
    ends = np.minimum(np.arange(0, budget, batch_size) + batch_size, budget)
    return np.append(0, ends) if n_initial else ends


NO_ROWS_LEFT = "no rows are left to label"


def budget_spent(budget: int) -> str:
    return f"the budget of {counted(budget, 'label')} is spent"
