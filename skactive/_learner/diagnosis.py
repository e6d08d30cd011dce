"""Why a user's model failed: on which rows, or for want of labels.

The model cannot know how the learner used it, so the cause is found by trying it again on other
rows. Nothing here runs until something has failed.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from warnings import catch_warnings

import numpy as np
from sklearn.base import is_classifier

from skactive._data import CandidateSet, n_rows
from skactive._data.rejected import (
    MEND_ROWS,
    RowError,
    Trial,
    enough_to_fit,
    find_rejected,
    may_be_about_rows,
    raise_for_rejected,
    same_failure,
    takes_some_row,
    trial_of,
    with_stand_ins,
)
from skactive._query.context import Context
from skactive._training import fitting
from skactive._training.data import LabeledData
from skactive._training.trainer import State
from skactive._typing import IntArray, Rows
from skactive.adapters import Model
from skactive.adapters._pipelines import fit_unsupervised, is_a, split

T = TypeVar("T")

_FEW_LABELS = 500
_STAND_INS = 1000
_MEND_POOL = MEND_ROWS.replace("leave it out", "pass it in `exclude`")
_MEND_TAUGHT = (
    "Add a step that takes such values, such as an imputer, with set_params; or correct X_ and y_, "
    "and teach them to a clone of this learner."
)


@contextmanager
def rejected_rows_named(estimator: Any, state: State) -> Iterator[None]:
    """Around a fit: raise a RowError for the rows of `X_` or `X_unlabeled` that made it fail."""
    try:
        yield
    except Exception as error:
        if may_be_about_rows(error):
            _raise_for_taught(error, estimator, state)
        raise


def _raise_for_taught(error: Exception, estimator: Any, state: State) -> None:
    taught, fit = state.taught, partial(_trial_fit, estimator, state)
    unseen = np.arange(0 if state.fitted is None else state.n_learned, len(taught))
    with catch_warnings(action="ignore"):
        if state.fitted is not None:  # this takes less time than fits do
            trial = same_failure(trial_of(state.fitted.predict, taught.X), error)
            raise_for_rejected(trial, len(taught), "X_", _MEND_TAUGHT, unseen)
        trial = same_failure(trial_of(fit, taught.X), error)
        raise_for_rejected(trial, len(taught), "X_", _MEND_TAUGHT)
        if state.unlabeled is not None:
            trial = same_failure(trial_of(fit, state.unlabeled), error)
            raise_for_rejected(trial, n_rows(state.unlabeled), "X_unlabeled", MEND_ROWS)


@contextmanager
def taught_from(positions: IntArray, n_before: int = 0, within: str = "X_") -> Iterator[None]:
    """Name rejected rows by their `positions` in the caller's X.

    They were added to the learner's rows `within`, after `n_before` others.
    """
    try:
        yield
    except RowError as error:
        if error.name != within:
            raise
        if earlier := [row for row in error.positions if row < n_before]:
            remedy = f"X_ holds the {n_before} rows taught earlier. {_MEND_TAUGHT}"
            remedy = remedy if within == "X_" else MEND_ROWS
            raise RowError.at(earlier, within, error.reason, remedy) from error.__cause__
        own = sorted(positions[np.subtract(error.positions, n_before)].tolist())
        raise RowError.at(own, "X", error.reason, MEND_ROWS) from error.__cause__


@contextmanager
def few_labels_noted(
    estimator: Any, state: State, retry: Callable[[State], object] = id
) -> Iterator[None]:
    """Let any error through, with a note on `min_labels` if more labels would have helped."""
    try:
        yield
    except Exception as error:
        n = len(state.taught)
        is_possible = 0 < n < _FEW_LABELS and may_be_about_rows(error)
        if is_possible and _more_labels_help(error, estimator, state, retry):
            error.add_note(
                f"The model had only {n} labels{_rarest(estimator, state.taught)}, and needs more. "
                "Set min_labels on the ActiveLearner: it then explores and keeps the labels until "
                "it has that many."
            )
        raise


def _more_labels_help(
    error: Exception, estimator: Any, state: State, retry: Callable[[State], object]
) -> bool:
    """Whether a fit, and then `retry`, succeed once each labelled row is there several times."""
    n = len(state.taught)
    repeated = state.taught.take(np.tile(np.arange(n), max(5, _FEW_LABELS // n)))
    more = State(state.seed, replace(repeated, probabilities=None), unlabeled=state.unlabeled)
    try:
        with catch_warnings(action="ignore"):
            retry(more.refitted(estimator, incremental=False))
    except Exception:
        # More texts bring more words, which the same texts again do not.
        has_vocabulary = any(is_a(step, "CountVectorizer") for step in split(estimator)[0])
        return has_vocabulary and bool(re.search("n_components.*n_features", str(error)))
    return True


def ask_around_rejected(ask: Callable[[Context], T], context: Context) -> T:
    """`ask(context)`. A row that the model rejects is named, unless it was not on offer."""
    try:
        return ask(context)
    except Exception as error:
        if not may_be_about_rows(error):
            raise
        if (cleared := _without_rejected(context, error)) is None:
            _raise_for_query(context, error)
            raise
    try:
        return ask(cleared)
    except Exception as error:
        if may_be_about_rows(error):
            _raise_for_query(context, error)
        raise


def _raise_for_query(context: Context, error: Exception) -> None:
    trial = _trial(context.model, context.pool.X, error)
    raise_for_rejected(trial, len(context.pool), "X_pool", _MEND_POOL, context.candidates())
    if n := len(context.y_labeled):  # a frozen model has not seen them, and nor has a cold start
        raise_for_rejected(_trial(context.model, context.X_labeled, error), n, "X_", _MEND_TAUGHT)


def _without_rejected(context: Context, error: Exception) -> Context | None:
    """The query with stand-ins for rows that are not on offer, if the model rejects any of those.

    Strategies may read any row of the pool, as all belong to its distribution. Rows drawn from
    those on offer keep that distribution, and every position. The excluded rows may be many, so
    all are replaced without a search.
    """
    trial, size = _trial(context.model, context.pool.X, error), len(context.pool)
    if not len(offered := context.candidates()) or not takes_some_row(trial, size, offered):
        return None
    chosen = np.union1d(context.labeled, context.pending)
    excluded = CandidateSet(size).without(np.concatenate([offered, chosen])).positions()
    rejected = np.array([*find_rejected(trial, chosen, len(chosen))], dtype=np.intp)
    if not len(rejected) and not find_rejected(trial, excluded, 1):
        return None
    replaced = np.union1d(excluded, rejected)
    stand_ins = context.candidates(min(len(replaced), _STAND_INS))
    return replace(
        context,
        pool=replace(context.pool, X=with_stand_ins(context.pool.X, replaced, stand_ins)),
        pending=np.setdiff1d(context.pending, rejected),
        rng=np.random.default_rng(context.seed),
        _cache={},
    )


def _trial(model: Model, X: Rows, error: Exception) -> Trial:
    if model.is_fitted:
        return trial_of(partial(_check_outputs, model), X)
    fit = trial_of(lambda rows: fit_unsupervised(model.steps, enough_to_fit(rows)), X)
    return same_failure(fit, error)


def _check_outputs(model: Model, X: Rows) -> None:
    outputs = np.asarray(model.estimator.predict(X))
    if outputs.dtype.kind == "f" and not np.isfinite(outputs).all():
        raise ValueError("The prediction is NaN or infinite.")


def _trial_fit(estimator: Any, state: State, X: Rows) -> None:
    """Fit on these rows with labels that take turns, so that only the rows can be at fault."""
    X, taught = enough_to_fit(X), state.taught
    other = np.argmax([not np.array_equal(label, taught.y[0]) for label in taught.y])
    y = taught.y[np.resize([0, other], n_rows(X))]
    fitting.fit(estimator, X, y, taught.shared_params, state.seed)


def _rarest(estimator: Any, taught: LabeledData) -> str:
    if not is_classifier(estimator) or taught.y.ndim != 1:
        return ""
    classes, counts = np.unique(taught.y, return_counts=True)
    return f", {counts.min()} of them of class {classes.tolist()[counts.argmin()]!r}"
