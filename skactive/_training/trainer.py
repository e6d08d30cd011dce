"""A learner's labels and model, and the rules by which the model follows the labels."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._data import n_rows
from skactive._training import fitting
from skactive._training.data import LabeledData
from skactive._typing import Rows
from skactive.adapters._base import fits_each_apart
from skactive.adapters._pipelines import is_a, is_frozen, split


@dataclass(frozen=True)
class State:
    """Replaced whole and never edited, which is what makes `teach` atomic."""

    seed: int
    taught: LabeledData = field(default_factory=LabeledData)
    fitted: Any = None
    n_learned: int = 0  # the rows that `fitted` has seen
    n_at_full_fit: int = 0
    unlabeled: Rows = None  # for a semi-supervised estimator
    outline: Any = None  # of the estimator that an incremental fit started from

    @property
    def is_stale(self) -> bool:
        return self.fitted is None or self.n_learned < len(self.taught)

    def refitted(self, estimator: Any, *, incremental: bool, classes: Any = None) -> "State":
        """The state in which the model has seen every label."""
        taught, n = self.taught, len(self.taught)
        outline = fitting.outline(estimator) if incremental else None
        if incremental and self.outline in (None, outline) and self._can_continue():
            if fitting.wants_new_rows_only(self.fitted):
                taught = taught.take(slice(self.n_learned, None))
            fitted = fitting.continue_fit(self.fitted, taught.X, taught.y, taught.params)
            return replace(self, fitted=fitted, n_learned=n, outline=outline)
        fitted = fitting.fit(
            estimator, taught.X, taught.y, taught.fit_params, self.seed, classes, self.unlabeled
        )
        return replace(self, fitted=fitted, n_learned=n, n_at_full_fit=n, outline=outline)

    def with_unlabeled(self, X_unlabeled: Rows) -> "State":
        """The state with other unlabelled rows, for which the model must be fitted anew."""
        return replace(self, unlabeled=X_unlabeled if n_rows(X_unlabeled) else None, fitted=None)

    def _can_continue(self) -> bool:
        if self.fitted is None or is_frozen(self.fitted) or not fitting.can_continue(self.fitted):
            return False
        if self.unlabeled is not None or _has_new_class(self.fitted, self.taught.y, self.n_learned):
            return False
        # A vocabulary or a scale from the first few labels would hold the model back for ever.
        steps_learn = not all(map(_is_fixed, split(self.fitted)[0]))
        return not steps_learn or len(self.taught) < 2 * self.n_at_full_fit


def cold_reason(estimator: Any, y: np.ndarray, min_labels: int | None) -> str | None:
    """Why `estimator` cannot be fitted on the labels `y` yet, or None if it can."""
    if is_frozen(estimator):
        return None
    if not len(y):
        return "it has no labels"
    if is_classifier(estimator):
        if (is_constant := (y == y[0]).all(axis=0)).all():
            return f"its {len(y)} labels are all of one class, {y[:1].tolist()[0]!r}"
        if is_constant.any() and fits_each_apart(split(estimator)[1]):
            return f"its labels have only one class in column {is_constant.argmax()}"
    if min_labels is not None and len(y) < min_labels:
        return f"it has {len(y)} labels, and min_labels is {min_labels}"
    return None


def _has_new_class(fitted: Any, y: np.ndarray, n_learned: int) -> bool:
    if not is_classifier(fitted):
        return False
    if y.ndim == 1:
        return not np.isin(y[n_learned:], fitted.classes_).all()
    return not all(np.isin(column[n_learned:], column[:n_learned]).all() for column in y.T)


def _is_fixed(step: Any) -> bool:
    return is_frozen(step) or is_a(step, "HashingVectorizer", "FunctionTransformer", "Normalizer")
