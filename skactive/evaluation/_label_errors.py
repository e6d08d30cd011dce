"""Which labels are most likely to be wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._data import take
from skactive._learner import ActiveLearner
from skactive._learner.base import BaseLearner, draw_seed, trainer_of
from skactive._trainer import Trainer
from skactive._typing import FloatArray, IntArray, Rows, Seed
from skactive.evaluation._folds import fold_models


@dataclass(frozen=True)
class Suspects:
    """Labelled rows, ranked. `scores` and `alternatives` go by position, not by rank."""

    order: IntArray  # every position, the most suspect first
    scores: FloatArray  # a rough probability that the label is wrong
    alternatives: np.ndarray  # the likeliest other label, or a regressor's prediction


def find_label_errors(
    estimator: Any,
    X: Rows = None,
    y: Any = None,
    *,
    return_scores: bool = False,
    random_state: Seed = 0,
) -> Any:
    """Rank labelled rows by how likely their label is to be wrong."""
    learner = estimator if isinstance(estimator, BaseLearner) else ActiveLearner(estimator)
    if X is not None:
        learner = ActiveLearner(learner.estimator, random_state=random_state).fit(X, y)
    suspects = rank_labels(trainer_of(learner), draw_seed(random_state))
    return (suspects.order, suspects.scores[suspects.order]) if return_scores else suspects.order


def rank_labels(trainer: Trainer, seed: int = 0) -> Suspects:
    """The trainer's labelled rows, ranked by how likely their label is to be wrong."""
    X, y = trainer.data.X, trainer.data.y
    folds = [(rows, model) for rows, model in fold_models(trainer, 5, seed) if model is not None]
    if is_classifier(trainer.estimator):
        classes, codes = np.unique(y, return_inverse=True)
        p = np.full((len(y), len(classes)), 1 / len(classes))
        for rows, model in folds:
            p[rows] = 0
            p[np.ix_(rows, classes.searchsorted(model.classes))] = model.probabilities(
                take(X, rows)
            )
        scores = 1 - p[np.arange(len(y)), codes]
        p[np.arange(len(y)), codes] = -1
        alternatives = classes[p.argmax(axis=1)]
    else:
        alternatives = y.astype(float)
        for rows, model in folds:
            alternatives[rows] = model.predictions(take(X, rows))
        errors = np.abs(y - alternatives).reshape(len(y), -1).max(axis=1)
        scores = errors / (errors + 5 * np.median(errors) + 1e-300)
    return Suspects(np.argsort(-scores, kind="stable"), scores, alternatives)
