"""A pool with a random audit, and predictions that treat every row alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skactive._data import CandidateSet, Pool, as_pool, n_rows, take
from skactive._data.fingerprints import fingerprints
from skactive._data.rejected import naming_rejected_rows
from skactive._data.rows import check_row_count
from skactive._learner.base import BaseLearner, trainer_of
from skactive._trainer import Trainer
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive.adapters._model import Model
from skactive.evaluation._estimate import check_audit, check_label_type, check_outputs
from skactive.evaluation._folds import fold_models, sharing_steps
from skactive.evaluation._scoring import (
    as_array,
    column_classes,
    fitted_model,
    rows_for,
    targets_for,
)

_N_FOLDS = 5
# Labelled rows that are a smaller share of a pool than this are not worth looking for in it.
_NEGLIGIBLE = 0.01
_MIN_UNIQUE = 5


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
        if not hasattr(fitted := fitted_model(estimator), "predict"):
            raise TypeError(f"model must be a fitted estimator or learner, got {estimator!r}.")
        if is_classifier(fitted) and not hasattr(fitted, "classes_"):
            check_is_fitted(fitted, "classes_")
        X, y = check_audit(X_audit, targets_for(estimator, y_audit))
        X, X_pool = rows_for(estimator, X), rows_for(estimator, as_pool(X_pool))
        if not n_rows(X_pool):
            raise ValueError("X_pool has no rows. Pass the rows that the answer is about.")
        check_label_type(fitted, y)
        with naming_rejected_rows(fitted.predict, X, "X_audit"):
            check_outputs(fitted, X, y)
        learner = estimator if isinstance(estimator, BaseLearner) else None
        pool = Pool(X_pool, getattr(learner, "chunk_size", None), getattr(learner, "n_jobs", None))
        model, trainer = Model(fitted), None
        audit = taught = _keys(Pool(X))
        if learner is not None and hasattr(learner, "y_") and model.supports("refit"):
            trainer, taught = trainer_of(learner), _keys(Pool(learner.X_))
            if len(_positions_of_all(audit, taught)):
                raise ValueError(
                    "The learner was taught every row of the audit, so they cannot show how it "
                    "does on others. Draw an audit from the pool at random, and do not teach it."
                )
        taught = taught if trainer else taught[:0]
        keys = _keys(pool) if len(audit) + len(taught) > _NEGLIGIBLE * len(pool) else audit[:0]
        return cls(
            model=model,
            pool=pool,
            X=X,
            y=y,
            is_skipped=np.zeros(len(y), dtype=bool),
            audit_at=_positions_of_all(audit, keys),
            trainer=trainer,
            taught_at=_positions_if_unique(taught, keys),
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
        return 1 - share if len(self.audit_at) else 1 + share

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
        if len(self.audit_at) and self.trainer is not None:
            _, audit, taught = np.intersect1d(self.audit_at, self.taught_at, return_indices=True)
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
        X = self.trainer.data.X
        if not (self.taught_at >= 0).any():
            return _outputs(self.model, *self._layout, take(X, slice(1)))[:0]
        outputs = _outputs(self.model, *self._layout, X)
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


def _keys(pool: Pool) -> np.ndarray:
    return np.frombuffer(b"".join(map(b"".join, pool.map(fingerprints))), np.uint64)


def _matches(rows: np.ndarray, among: np.ndarray) -> tuple[IntArray, IntArray, IntArray]:
    """The order that sorts `among`, and in it each row's first match and number of matches."""
    order = np.argsort(among, kind="stable")
    first, end = (np.searchsorted(among[order], rows, side=side) for side in ("left", "right"))
    return order, first, end - first


def _positions_of_all(rows: np.ndarray, among: np.ndarray) -> IntArray:
    """A position in `among` for each of `rows` if they were drawn from it, and otherwise none.

    Where rows take few distinct values, all match by chance. Some must therefore match just once.
    """
    order, first, counts = _matches(rows, among)
    own_order, own_first, _ = _matches(rows, rows)
    n_earlier = np.argsort(own_order) - own_first  # equal rows take successive matches
    if (n_earlier >= counts).any() or np.sum(counts == 1) < min(_MIN_UNIQUE, len(rows)):
        return _no_rows()
    return order[first + n_earlier]


def _positions_if_unique(rows: np.ndarray, among: np.ndarray) -> IntArray:
    """Each row's position in `among`, or -1 if it is not there, or has a copy in either."""
    order, first, counts = _matches(rows, among)
    is_unique = (counts == 1) & (_matches(rows, rows)[2] == 1)
    positions = np.full(len(rows), -1)
    positions[is_unique] = order[first[is_unique]]
    return positions
