"""Classifiers that start from the names of the classes, and take others whenever they turn up.

Exported models refer to this module's names, so those must keep loading.
"""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from skactive._data import take
from skactive._numerics.matrices import stack
from skactive._typing import FloatArray, Rows
from skactive._utils import with_parameters
from skactive.adapters._base import FitPolicy, ModelAdapter
from skactive.semi_supervised import AssistedClassifier
from skactive.semi_supervised._corrector import Corrector
from skactive.semi_supervised._guesses import GuessColumns
from skactive.semi_supervised._labels import SemiSupervisedClassifier, split_labels


class NamesPolicy(FitPolicy):
    learns_from_pool = True  # only such a model is fitted before the first label

    def needs_labels(self, estimator: Any) -> bool:
        return len(estimator.names) < 2


class NamesAdapter(ModelAdapter):
    fit_policy = NamesPolicy()

    @classmethod
    def unfold(cls, estimator: Any, is_fitted: bool) -> tuple[list[Any], Any]:
        if estimator.encoder is None:
            return [], estimator
        last = copy(estimator)
        last.encoder = None
        return [estimator.encoder], last


@with_parameters
class NamesAsExamples(SemiSupervisedClassifier):
    """Fits `estimator` on the labelled rows, and on the `vectors` of the classes' `names`.

    `encoder` is frozen. It is here and not in a Pipeline, which would run it on unlabelled rows.
    """

    _skactive_adapter = NamesAdapter

    encoder: Any
    estimator: Any
    names: list[str]
    vectors: Any

    def fit(self, X: Rows, y: Any) -> Self:
        labels, is_labeled = split_labels(y)
        rows = [self._encoded(take(X, np.flatnonzero(is_labeled)))] if len(labels) else []
        targets = [*map(str, labels), *self.names]
        self.estimator_ = clone(self.estimator).fit(stack([*rows, self.vectors]), targets)
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, X: Rows) -> FloatArray:
        return self.estimator_.predict_proba(self._encoded(X))

    def predict(self, X: Rows) -> np.ndarray:
        return self.estimator_.predict(self._encoded(X))

    def _encoded(self, X: Rows) -> Rows:
        return X if self.encoder is None else self.encoder.transform(X)


class OpenCorrector(Corrector):
    def _classes(self, unlabeled: Rows, labeled: Rows, labels: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return super()._classes(unlabeled, labeled, labels)
        return np.unique([*self.classes, *labels.tolist()])


class OpenAssistedClassifier(AssistedClassifier):
    """An AssistedClassifier whose `classes` are those known so far. A label may add another."""

    def _parts(self) -> tuple[GuessColumns, Corrector]:
        columns, last = super()._parts()
        return columns, OpenCorrector(last.estimator, last.classes)
