"""A pool with a random audit, and predictions that treat every row alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skactive._data import CandidateSet, Pool, as_pool, n_rows, take
from skactive._data.matching import n_beyond_chance, positions_if_unique, positions_of_all, row_keys
from skactive._data.rejected import naming_rejected_rows
from skactive._data.rows import check_row_count
from skactive._learner.base import BaseLearner, trainer_of
from skactive._trainer import Trainer
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive.adapters._model import Model
from skactive.adapters._pipelines import is_frozen, last_step, split, transform
from skactive.evaluation._estimate import check_audit, check_label_type, check_outputs
from skactive.evaluation._folds import fold_models, sharing_steps
from skactive.evaluation._scoring import (
    as_array,
    column_classes,
    fitted_model,
    rows_for,
    targets_for,
)
from skactive.semi_supervised._labels import meant_class

_N_FOLDS = 5
# Labelled rows that are a smaller share of a pool than this are not worth looking for in it.
_NEGLIGIBLE = 0.01
_CHANCE_OVERLAP = 0.2


def _no_rows() -> IntArray:
    return np.empty(0, dtype=np.intp)


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditedPool:
    """What an answer about a pool rests on.

    The audit shows how the model does on rows that it has not seen. So a row of the pool that it
    was taught is predicted by a copy that was fitted without it.
    """

    model: Model
    pool: Pool
    X: Rows
    y: np.ndarray
    is_skipped: BoolArray  # audit rows that could not be labelled; their y is any other row's
    audit_at: IntArray  # where the audit's rows lie in the pool; empty if they are from outside
    trainer: Trainer | None = None
    taught_at: IntArray = field(default_factory=_no_rows)  # for each of its rows; -1 if nowhere
    left_out: IntArray = field(default_factory=_no_rows)  # rows that do not count
    names: Any = None  # of the outputs
    more_classes: Any = ()  # that can occur, though the model may not know them

    @classmethod
    def of(cls, estimator: Any, X_pool: Rows, X_audit: Rows, y_audit: Any) -> Self:
        """From a user's arguments. Labelled rows are found in the pool by their values."""
        fitted = fitted_model(estimator)
        if not (hasattr(fitted, "predict") and hasattr(fitted, "__sklearn_tags__")):
            raise TypeError(
                f"model must be a fitted estimator or learner, got {type(estimator).__name__}. "
                "Derive your own from ClassifierMixin or RegressorMixin, and BaseEstimator. For "
                "guesses in a column of X, use AssistedClassifier."
            )
        if is_classifier(fitted) and not hasattr(fitted, "classes_"):
            check_is_fitted(fitted, "classes_")
        X, y = check_audit(X_audit, targets_for(estimator, y_audit))
        X, X_pool = rows_for(estimator, X), rows_for(estimator, as_pool(X_pool))
        if not n_rows(X_pool):
            raise ValueError("X_pool has no rows. Pass the rows that the answer is about.")
        check_label_type(fitted, y)
        _check_spelling(fitted, y)
        with naming_rejected_rows(fitted.predict, X, "X_audit"):
            check_outputs(fitted, X, y)
        learner = estimator if isinstance(estimator, BaseLearner) else None
        pool = Pool(X_pool, getattr(learner, "chunk_size", None), getattr(learner, "n_jobs", None))
        model, trainer = Model(fitted), None
        audit = row_keys(Pool(X))
        taught = audit[:0]
        if learner is not None and hasattr(learner, "y_") and model.supports("refit"):
            trainer, taught = trainer_of(learner), row_keys(Pool(learner.X_))
        keys = row_keys(pool) if len(audit) + len(taught) > _NEGLIGIBLE * len(pool) else audit[:0]
        audit_at, taught_at = positions_of_all(audit, keys), positions_if_unique(taught, keys)
        # An audit that is drawn from the whole pool late on has its share of taught rows.
        overlap = np.isin(audit_at, taught_at).sum() / len(audit)
        if not 0 < overlap <= len(taught) / len(pool) + _CHANCE_OVERLAP:
            check_not_taught(estimator, X)
        return cls(
            model=model,
            pool=pool,
            X=X,
            y=y,
            is_skipped=np.zeros(len(y), dtype=bool),
            audit_at=audit_at,
            trainer=trainer,
            taught_at=taught_at,
            names=getattr(learner, "_output_names", None) or getattr(y_audit, "columns", None),
            more_classes=getattr(learner, "classes", None),
        )

    @property
    def size(self) -> int:
        return len(self.pool) - len(self.left_out)

    @property
    def variance_factor(self) -> float:
        """That of the audit's mean about the pool's, relative to independent draws."""
        share = len(self.y) / self.size
        if not len(self.audit_at):
            return 1 + share
        # A model that learned from the pool depends on which of its rows were kept from it.
        return 1.0 if (self.taught_at >= 0).any() else 1 - share

    @cached_property
    def classes(self) -> np.ndarray:
        """A classifier's and the audit's, sorted."""
        own = column_classes(self.model, self.y.ndim > 1)
        more = [] if self.more_classes is None or self.y.ndim > 1 else list(self.more_classes)
        found = np.unique(np.concatenate([own, self.y.ravel(), *([more] if more else [])]))
        as_own = found.astype(own.dtype) if own.dtype.kind in "biuf" else found
        return as_own if (as_own == found).all() else found

    @cached_property
    def unlabeled(self) -> IntArray:
        """The positions of the rows that are neither audited nor taught."""
        known = np.concatenate([self.audit_at, self.taught_at[self.taught_at >= 0], self.left_out])
        return CandidateSet(len(self.pool)).without(known).positions()

    def map_unlabeled(self, function: Callable[[FloatArray], Any]) -> Iterator[Any]:
        """A function of the outputs for each chunk of the unlabelled rows."""
        if len(self.unlabeled):
            with naming_rejected_rows(self.model.predictions, self.pool.X, "X_pool"):
                outputs = partial(_outputs, self.model, *self._layout)
                yield from self.pool.map(partial(_composed, function, outputs), self.unlabeled)

    @cached_property
    def audit_outputs(self) -> FloatArray:
        """Of shape (n, outputs, classes) for a classifier, and (n, outputs) for a regressor."""
        with naming_rejected_rows(self.model.predictions, self.X, "X_audit"):
            outputs = _outputs(self.model, *self._layout, self.X)
        _, audit, taught = np.intersect1d(self.audit_at, self.taught_at, return_indices=True)
        if len(audit):
            outputs[audit] = self._held_out[taught]
        return outputs

    @cached_property
    def taught(self) -> tuple[IntArray, FloatArray, np.ndarray]:
        """The positions, outputs and labels of the taught rows in the pool, outside the audit."""
        counts = (self.taught_at >= 0) & ~np.isin(self.taught_at, self.audit_at)
        if self.trainer is None or not counts.any():
            return _no_rows(), self.audit_outputs[:0], self.y[:0]
        return self.taught_at[counts], self._held_out[counts], self.trainer.data.y[counts]

    @property
    def _layout(self) -> tuple[np.ndarray | None, int]:
        return self.classes if self.model.is_classifier else None, self.y[0].size

    @cached_property
    def _held_out(self) -> FloatArray:
        """The outputs for each taught row, of a model that has not seen it."""
        assert self.trainer is not None
        outputs = _outputs(self.model, *self._layout, self.trainer.data.X)
        try:
            return self._by_folds(self.trainer, outputs)
        except ValueError:  # as when a step refuses a category that only one fold has
            return self._by_folds(sharing_steps(self.trainer)[1], outputs)

    def _by_folds(self, trainer: Trainer, outputs: FloatArray) -> FloatArray:
        held_out = np.broadcast_to(outputs.mean(axis=0), outputs.shape).copy()
        for rows, model in fold_models(trainer, _N_FOLDS):
            if model is not None:
                held_out[rows] = _outputs(model, *self._layout, take(trainer.data.X, rows))
        return held_out


def check_not_taught(estimator: Any, X_audit: Rows) -> None:
    """Raise if a learner, alone or in a pipeline, was taught enough of the audit to flatter it."""
    learner = last_step(estimator)[1]
    is_taught = isinstance(learner, BaseLearner) and hasattr(learner, "y_")
    if not is_taught or is_frozen(learner.estimator):
        return
    X = rows_for(learner, transform(split(estimator)[0], X_audit))
    audit, taught = row_keys(Pool(X)), row_keys(Pool(learner.X_))
    if n_beyond_chance(audit, taught) > max(5, 0.05 * len(audit)):
        raise ValueError(
            f"The learner was taught {np.isin(audit, taught).sum():,} of the audit's "
            f"{len(audit):,} rows, so they cannot show how it does on others. Draw an audit at "
            "random, and do not teach it."
        )


def _check_spelling(model: Any, y: np.ndarray) -> None:
    if y.dtype.kind != "U" or y.ndim > 1 or not hasattr(model, "classes_"):
        return
    classes = np.asarray(model.classes_).tolist()
    for label in np.unique(y).tolist():
        if near := meant_class(label, classes):
            raise ValueError(
                f"The audit has the label {label!r}, and the model the class {near!r}. Spell them "
                "alike."
            )


def _composed(outer: Callable[[Any], Any], inner: Callable[[Rows], Any], X: Rows) -> Any:
    return outer(inner(X))


def _outputs(model: Model, classes: np.ndarray | None, n_outputs: int, X: Rows) -> FloatArray:
    """The probability of each of `classes`, or with None the predicted numbers."""
    values = model.probabilities(X) if classes is not None else as_array(model.predictions(X))
    check_row_count(values, n := n_rows(X), "The model")
    if not np.isfinite(values).all():
        raise ValueError(f"{model.name} predicts NaN or infinity for some rows. Look at its fit.")
    if classes is None:
        return values.reshape(n, n_outputs).astype(float)
    wide = np.zeros((n, n_outputs, len(classes)))
    columns = classes.searchsorted(column_classes(model, n_outputs > 1))
    wide[..., columns] = values.reshape(n, n_outputs, -1)
    return wide
