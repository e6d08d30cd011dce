"""AssistedClassifier after its steps: the part that committees refit, and its adapter."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils import check_consistent_length

from skactive._data import n_rows, take
from skactive._data.labels import check_classes, check_known
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive._utils import with_parameters
from skactive.adapters._base import FisherMixin, FitPolicy, Likelihood, Prior
from skactive.adapters._dropout import input_dropout_flips
from skactive.adapters._fitting import (
    fit_copy,
    is_semi_supervised,
    why_cannot_fit,
)
from skactive.adapters._model import Model
from skactive.semi_supervised._correction import Correction
from skactive.semi_supervised._guesses import (
    as_classes,
    guess_codes,
    guessed_classes,
    is_minus_one_a_class,
    warn_if_mostly_unused,
)
from skactive.semi_supervised._labels import (
    UNLABELED,
    SemiSupervisedClassifier,
    checked_weights,
    joined_classes,
    split_labels,
)

_N_FOLDS = 5
_FLOOR = 0.1  # of a class's share: a forest gives some classes no chance at all
_MIN_LABELS = 10  # with fewer, cross-validation cannot tell what the estimator is worth
_NO_CLASSES = (
    "Two classes are needed, but the labels and the guesses name only {count} class{plural}. Pass "
    "`classes`, or give it the pool: in a learner, by a query."
)


class AssistedPolicy(FitPolicy):
    learns_from_pool = True
    unlabeled_marker = None

    def needs_labels(self, estimator: Any) -> bool:
        return False

    def known_classes(self, estimator: Any) -> list[Any]:
        return [] if estimator.classes is None else check_classes(estimator.classes).tolist()

    def wrap(self, estimator: Any, classes: Any) -> Any:
        is_open = classes is not None and estimator.classes is None
        return estimator.set_params(classes=classes) if is_open else estimator


class AssistedAdapter(FisherMixin):
    """The correction is linear in the estimator's features, the guess and its confidence."""

    fit_policy = AssistedPolicy()
    likelihood = Likelihood()

    @classmethod
    def unfold(cls, estimator: Any, is_fitted: bool) -> tuple[list[Any], Any]:
        if isinstance(estimator, Corrector):
            return [], estimator
        columns, last = (estimator._columns, estimator._last) if is_fitted else estimator._parts()
        return [columns], last

    def embed(self, X: Rows) -> Rows:
        return self.estimator.features(X) if self.is_fitted else X["inputs"]

    def dropout_flips(self, X: Rows, rate: float, seeds: IntArray) -> BoolArray:
        def predict(inputs: Rows) -> np.ndarray:
            return self.estimator.predict({**X, "inputs": inputs})

        return input_dropout_flips(self.estimator.estimator, predict, X["inputs"], rate, seeds)

    def prior(self, n_labels: float) -> Prior:
        return Prior(1.0)


@with_parameters
class Corrector(SemiSupervisedClassifier):
    """AssistedClassifier on the output of GuessColumns."""

    _skactive_adapter = AssistedAdapter

    estimator: Any
    classes: Any = None

    def fit(self, X: Mapping[str, Rows], y: Any, **params: Any) -> Self:
        labels, is_labeled = self._split_labels(X, y)
        check_consistent_length(X["guess"], is_labeled)
        labeled, unlabeled = np.flatnonzero(is_labeled), np.flatnonzero(~is_labeled)
        weights = checked_weights(params.get("sample_weight"), np.where(is_labeled, 0, -1), False)
        self.classes_ = self._classes(X["guess"][unlabeled], X["guess"][labeled], labels)
        self.estimator_ = self.correction_ = None
        if len(self.classes_) < 2:
            return self
        rows, codes = self._coded(X), np.searchsorted(self.classes_, labels)
        warn_if_mostly_unused(X["guess"], rows["guess"], self.classes_)
        taught = take(rows, labeled)
        pool = take(X["inputs"], unlabeled) if is_semi_supervised(self.estimator) else None
        params = {name: _of_rows(value, labeled, len(is_labeled)) for name, value in params.items()}
        evidence = self._fit_estimator(taught, codes, params, pool if len(unlabeled) else None)
        embed = None if self.estimator_ is None else Model(self.estimator_).embed
        counts = (codes[:, None] == np.arange(len(self.classes_))) * weights[labeled, None]
        correction = Correction(len(self.classes_), embed, rows, unlabeled)
        self.correction_ = correction.fit(taught, counts, evidence)
        return self

    def predict_proba(self, X: Mapping[str, Rows]) -> FloatArray:
        correction = self._correction()
        evidence = self._evidence(self.estimator_, self._codes, X)
        return correction.probabilities(self._coded(X), evidence)

    def predict(self, X: Mapping[str, Rows]) -> np.ndarray:
        if self.correction_ is None:  # with no classes to match them to, guesses stand as they are
            guesses = as_classes(X["guess"], default=next(iter(self.classes_), None))
            if None not in guesses:
                return np.array(guesses)
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def features(self, X: Mapping[str, Rows]) -> Rows:
        return self._correction().features(self._coded(X))

    def _correction(self) -> Correction:
        if self.correction_ is None:
            count = len(self.classes_)
            raise ValueError(_NO_CLASSES.format(count=count, plural="es" * (count != 1)))
        return self.correction_

    def _coded(self, X: Mapping[str, Rows]) -> dict[str, Rows]:
        return {**X, "guess": guess_codes(X["guess"], self.classes_)}

    def _split_labels(self, X: Mapping[str, Rows], y: Any) -> tuple[np.ndarray, BoolArray]:
        labels, is_labeled = split_labels(y, marker := marker_in(y))
        may_be_class = marker is not None and not is_labeled.all() and labels.dtype.kind not in "UO"
        if may_be_class and is_minus_one_a_class(X["guess"], labels.tolist(), self.classes):
            return split_labels(y, None)
        return labels, is_labeled

    def _fit_estimator(
        self, rows: Mapping[str, Rows], codes: IntArray, params: Mapping[str, Any], pool: Rows
    ) -> FloatArray:
        """Fit `estimator_`, and return its evidence for each labelled row, out of fold."""
        y, n = np.array(self.classes_.tolist())[codes], len(codes)

        def fitted_on(some: IntArray) -> Any:
            if len(np.unique(y[some])) < 2 or why_cannot_fit(self.estimator, y[some]):
                return None
            own = {name: _of_rows(value, some, n) for name, value in params.items()}
            return fit_copy(self.estimator, take(rows["inputs"], some), y[some], own, 0, None, pool)

        self.estimator_, self._codes = fitted_on(np.arange(n)) if n >= _MIN_LABELS else None, codes
        evidence = np.zeros((n, len(self.classes_)))
        folds = np.argsort(np.argsort(codes, kind="stable")) % _N_FOLDS
        for fold in range(0 if self.estimator_ is None else _N_FOLDS):
            kept, out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            evidence[out] = self._evidence(fitted_on(kept), codes[kept], take(rows, out))
        return evidence

    def _classes(self, unlabeled: Rows, labeled: Rows, labels: np.ndarray) -> np.ndarray:
        if self.classes is None:
            seen = np.unique(labels).tolist()
            return joined_classes(labels, guessed_classes(unlabeled, labeled, seen))
        classes = check_classes(self.classes)
        if len(labels):
            check_known(np.array(labels.tolist()), classes)
        return np.unique(classes)

    def _evidence(self, model: Any, codes: IntArray, rows: Mapping[str, Rows]) -> FloatArray:
        """How far a model that saw these `codes` raises each class above its share of them."""
        evidence = np.zeros((n_rows(rows), len(self.classes_)))
        if model is not None:
            is_known = np.isin(model.classes_, self.classes_)
            columns = np.searchsorted(self.classes_, model.classes_[is_known])
            shares = (np.bincount(codes, minlength=len(self.classes_))[columns] + 0.5) / len(codes)
            p = Model(model).probabilities(rows["inputs"])[:, is_known]
            ratios = np.log(p / shares + _FLOOR)
            evidence[:, columns] = ratios - ratios.mean(axis=1, keepdims=True)
        return evidence


def marker_in(y: Any) -> Any:
    """None if it marks unlabelled rows in y, which leaves -1 free to be a class."""
    return None if any(label is None for label in np.ravel(np.asarray(y, object))) else UNLABELED


def _of_rows(value: Any, positions: IntArray, n: int) -> Any:
    """A fit argument for some of the rows, if it has a value for each."""
    is_per_row = np.shape(value)[:1] == (n,)
    return np.asarray(value)[positions] if is_per_row else value
