"""Scoring a learner after each round, and the area under the resulting curve."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from skactive._learner import ActiveLearner
from skactive._learner.predictions import Predictions
from skactive._typing import FloatArray, IntArray, Rows

Scorer = Callable[[Any, Rows, Any], float]


class _Constant(Predictions):
    """What labels say without a model: their class shares, or their mean."""

    def __init__(self, estimator: Any, classes: Any, y_: np.ndarray) -> None:
        self.estimator = estimator
        self.classes = classes
        self.y_ = y_

    @property
    def estimator_(self) -> Any:
        return self.estimator


def round_score(learner: ActiveLearner, scorer: Scorer, X: Rows, y: Any) -> float:
    """The learner's score, or during a cold start that of each output's best constant."""
    if learner.cold_start is None:
        return float(scorer(learner, X, y))
    dummy = DummyClassifier() if is_classifier(learner) else DummyRegressor()
    taught = learner.y_.ravel() if learner.y_.shape[1:] == (1,) else learner.y_
    dummy.fit(np.zeros((len(taught), 1)), taught)
    return float(scorer(_Constant(dummy, learner.classes, taught), np.zeros((len(y), 1)), y))


def area(scores: FloatArray, n_labels: IntArray) -> FloatArray:
    """The mean score over the last axis, in which each round counts for the labels it added."""
    return np.average(scores, axis=-1, weights=np.diff(n_labels, prepend=0))
