"""Why a user's model failed: on which rows, or for want of labels.

The model cannot know how the learner used it, so the cause is found by trying it again on other
rows. Nothing here runs until something has failed.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar
from warnings import catch_warnings

import numpy as np
from sklearn.base import is_classifier

from skactive._data import CandidateSet, n_rows
from skactive._data.rejected import (
    ROW_REMEDY,
    RowError,
    Trial,
    enough_to_fit,
    find_rejected,
    may_be_about_rows,
    raise_for_rejected,
    same_failure,
    takes_some_row,
    trial_of,
    with_substitutes,
)
from skactive._query import Context, Model, with_pool
from skactive._trainer import LabeledData, Trainer
from skactive._typing import IntArray, Rows
from skactive.adapters._pipelines import fit_unsupervised, is_a, split

T = TypeVar("T")

_FEW_LABELS = 500
_MAX_SUBSTITUTES = 1000
POOL_REMEDY = ROW_REMEDY.replace("leave it out", "pass it in `exclude`")
_LABELED_REMEDY = (
    "Add a step that takes such values, such as an imputer, with set_params; or correct X_ and y_, "
    "and teach them to a clone of this learner."
)


def trained(trainer: Trainer) -> Trainer:
    """`trainer.trained()`. A failure names the rows of `X_` or `X_unlabeled` that caused it."""
    with noting_few_labels(trainer):
        try:
            after = trainer.trained()
        except Exception as error:
            if may_be_about_rows(error):
                _raise_for_labeled(error, trainer)
            raise
    if after is not trainer:
        warn_if_constant(Model(after.fitted))
    return after


def warn_if_constant(model: Model) -> None:
    if reason := model.why_constant:
        warnings.warn(
            f"{model.name} predicts the same for every row: {reason} Until that changes, "
            "strategies that need the model spread their picks over the pool instead.",
            stacklevel=2,
        )


def _raise_for_labeled(error: Exception, trainer: Trainer) -> None:
    data, fit = trainer.data, partial(_trial_fit, trainer)
    with catch_warnings(action="ignore"):
        if trainer.fitted is not None:  # this takes less time than fits do
            unseen = np.arange(trainer.n_learned, len(data))
            trial = same_failure(trial_of(trainer.fitted.predict, data.X), error)
            raise_for_rejected(trial, len(data), "X_", _LABELED_REMEDY, unseen)
        trial = same_failure(trial_of(fit, data.X), error)
        raise_for_rejected(trial, len(data), "X_", _LABELED_REMEDY)
        if trainer.unlabeled is not None:
            trial = same_failure(trial_of(fit, trainer.unlabeled), error)
            raise_for_rejected(trial, n_rows(trainer.unlabeled), "X_unlabeled", ROW_REMEDY)


@contextmanager
def numbering_rows_by(positions: IntArray, n_before: int = 0, within: str = "X_") -> Iterator[None]:
    """Name rejected rows by their `positions` in the caller's X.

    They were added to the learner's rows `within`, after `n_before` others.
    """
    try:
        yield
    except RowError as error:
        if error.name != within:
            raise
        if earlier := [row for row in error.positions if row < n_before]:
            remedy = f"X_ holds the {n_before} rows taught earlier. {_LABELED_REMEDY}"
            remedy = remedy if within == "X_" else ROW_REMEDY
            raise RowError.at(earlier, within, error.reason, remedy) from error.__cause__
        own = sorted(positions[np.subtract(error.positions, n_before)].tolist())
        raise RowError.at(own, "X", error.reason, ROW_REMEDY) from error.__cause__


@contextmanager
def noting_few_labels(trainer: Trainer, retry: Callable[[Trainer], object] = id) -> Iterator[None]:
    """Let any error through, with a note on `min_labels` if more labels would have helped."""
    try:
        yield
    except Exception as error:
        n = len(trainer.data)
        is_possible = 0 < n < _FEW_LABELS and may_be_about_rows(error)
        if is_possible and _more_labels_help(error, trainer, retry):
            error.add_note(
                f"The model had only {n} labels{_rarest(trainer)}, and needs more. "
                "Set min_labels on the ActiveLearner: it then explores and keeps the labels until "
                "it has that many."
            )
        raise


def _more_labels_help(
    error: Exception, trainer: Trainer, retry: Callable[[Trainer], object]
) -> bool:
    """Whether a fit, and then `retry`, succeed once each labelled row is there several times."""
    n = len(trainer.data)
    repeated = trainer.data.take(np.tile(np.arange(n), max(5, _FEW_LABELS // n)))
    more = replace(trainer, min_labels=None).restarted(replace(repeated, probabilities=None))
    try:
        with catch_warnings(action="ignore"):
            retry(more.trained())
    except Exception:
        # More texts bring more words, which the same texts again do not.
        has_vocabulary = any(is_a(step, "CountVectorizer") for step in split(trainer.estimator)[0])
        return has_vocabulary and bool(re.search("n_components.*n_features", str(error)))
    return True


def ask_avoiding_rejected(ask: Callable[[Context], T], context: Context) -> T:
    """`ask(context)`. A row that the model rejects is named, unless it is no candidate."""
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
    raise_for_rejected(trial, len(context.pool), "X_pool", POOL_REMEDY, context.candidates())
    if n := len(context.y_labeled):  # a frozen model has not seen them, and nor has a cold start
        raise_for_rejected(
            _trial(context.model, context.X_labeled, error), n, "X_", _LABELED_REMEDY
        )


def _without_rejected(context: Context, error: Exception) -> Context | None:
    """The query with substitutes for the ineligible rows, if the model rejects any of those.

    Strategies may read any row of the pool, as all belong to its distribution. Rows drawn from
    the candidates keep that distribution, and every position. The excluded rows may be many, so
    all are replaced without a search.
    """
    trial, size = _trial(context.model, context.pool.X, error), len(context.pool)
    if not len(candidates := context.candidates()) or not takes_some_row(trial, size, candidates):
        return None
    chosen = np.union1d(context.labeled, context.pending)
    excluded = CandidateSet(size).without(np.concatenate([candidates, chosen])).positions()
    rejected = np.array([*find_rejected(trial, chosen, len(chosen))], dtype=np.intp)
    if not len(rejected) and not find_rejected(trial, excluded, 1):
        return None
    replaced = np.union1d(excluded, rejected)
    substitutes = context.candidates(min(len(replaced), _MAX_SUBSTITUTES))
    X = with_substitutes(context.pool.X, replaced, substitutes)
    return with_pool(context, X, pending=np.setdiff1d(context.pending, rejected))


def _trial(model: Model, X: Rows, error: Exception) -> Trial:
    if model.is_fitted:
        return trial_of(partial(_check_outputs, model), X)
    fit = trial_of(lambda rows: fit_unsupervised(model.steps, enough_to_fit(rows)), X)
    return same_failure(fit, error)


def _check_outputs(model: Model, X: Rows) -> None:
    outputs = np.asarray(model.estimator.predict(X))
    if outputs.dtype.kind == "f" and not np.isfinite(outputs).all():
        raise ValueError("The prediction is NaN or infinite.")


def _trial_fit(trainer: Trainer, X: Rows) -> None:
    """Fit on these rows with labels that take turns, so that only the rows can be at fault."""
    X, data = enough_to_fit(X), trainer.data
    if not len(data):
        replace(trainer, unlabeled=X).refit()
        return
    other = np.argmax([not np.array_equal(label, data.y[0]) for label in data.y])
    y = data.y[np.resize([0, other], n_rows(X))]
    Trainer(trainer.estimator, trainer.seed, data=LabeledData(X, y, data.shared_params)).refit()


def _rarest(trainer: Trainer) -> str:
    if not is_classifier(trainer.estimator) or trainer.data.y.ndim != 1:
        return ""
    classes, counts = np.unique(trainer.data.y, return_counts=True)
    return f", {counts.min()} of them of class {classes.tolist()[counts.argmin()]!r}"
