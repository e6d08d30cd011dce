"""Labelling played out on rows whose labels are all known, and read only when picked."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import clone

from skactive._data import concat, n_rows, take
from skactive._data.rejected import renumbered
from skactive._learner.diagnosis import taught_from
from skactive._progress import progress
from skactive._query.context import Context
from skactive._query.running import select
from skactive._training.data import LabeledData
from skactive._training.fitting import is_semi_supervised
from skactive._typing import FloatArray, IntArray
from skactive.strategies._random import draw

if TYPE_CHECKING:
    from skactive._learner.learner import ActiveLearner


def simulate(learner: "ActiveLearner", rows: LabeledData) -> tuple[IntArray, str]:
    """Teach a blank learner until it stops. Returns the positions that it picked, and why."""
    rule = None if learner.stopping is None else clone(learner.stopping, safe=False)
    if rule is not None:
        rule.should_stop(learner, rows.X)  # so that a bad setting raises before any work
    queried: IntArray = np.empty(0, dtype=np.intp)
    for queried, _ in rounds(learner, rows):
        if rule is not None and (reason := rule.should_stop(learner, rows.X, labeled=queried)):
            return queried, reason
    return queried, budget_spent(len(queried)) if len(queried) == learner.budget else NO_ROWS_LEFT


def rounds(learner: "ActiveLearner", rows: LabeledData) -> Iterator[tuple[IntArray, float]]:
    """Teach a blank learner batch by batch. Yields the picks so far, and the query's seconds."""
    queried, state = np.empty(0, dtype=np.intp), learner._updated_state()
    given, rest = state.unlabeled, queried
    n_given = 0 if given is None else n_rows(given)
    ends = round_ends(min(learner.budget or len(rows), len(rows)), learner.batch_size).tolist()
    spans = list(pairwise([0, *ends]))
    for spent, end in progress(spans, show=learner.verbose > 0, description="rounds"):
        started = perf_counter()
        pick = partial(_pick, learner, end - spent)
        with renumbered("X_pool", "X"):
            picks, q = learner._ask(pick, state, rows.X, labeled=queried)
        seconds = perf_counter() - started
        batch = rows.take(picks)
        if q is not None:
            batch = replace(batch, probabilities=q, pool_size=len(rows))
        state, queried = learner._appended(state, batch, picks), np.concatenate([queried, picks])
        if is_semi_supervised(learner.estimator):
            rest = np.setdiff1d(np.arange(len(rows)), queried)
            others = take(rows.X, rest)
            state = state.with_unlabeled(others if given is None else concat([given, others]))
        with taught_from(queried), taught_from(rest, n_given, within="X_unlabeled"):
            learner._state = state = learner._current(state)
        yield queried, seconds


def _pick(learner: "ActiveLearner", n: int, context: Context) -> tuple[IntArray, FloatArray | None]:
    if learner.weighting is None:
        return select(learner.strategy, context, n)[0], None
    (picks, _), probabilities = draw(learner.strategy, context, n)
    return picks, probabilities


def round_ends(budget: int, batch_size: int) -> IntArray:
    """The labels spent by the end of each round."""
    return np.minimum(np.arange(0, budget, batch_size) + batch_size, budget)


NO_ROWS_LEFT = "no rows are left to label"


def budget_spent(budget: int) -> str:
    return f"the budget of {budget:,} label{'s' * (budget > 1)} is spent"
