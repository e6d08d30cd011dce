"""Whether a model has learned anything yet. One that has not is as stable and sure as any."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from sklearn.metrics import cohen_kappa_score, r2_score

from skactive._data import CandidateSet, take
from skactive._learner.base import trainer_of
from skactive._typing import Rows
from skactive.adapters._model import Model
from skactive.evaluation._folds import fold_models, sharing_steps
from skactive.evaluation._scoring import as_array, has_several_outputs, rows_for, scored_positions

_ROUNDING = 1e-12
SAMPLE_ROWS = 2000
_N_SPLITS = 3
_MIN_AGREEMENT = 0.25
_MIN_OUTSIDE_COMMONEST = 5


def has_skill(learner: Any, X: Rows) -> bool:
    """Whether copies of the model, fitted on disjoint halves of the labels, agree beyond chance.

    Cross-validation cannot tell, as a strategy picks the rows that even a good model gets wrong.
    `learner` is an ActiveLearner, and X a sample of its pool.
    """
    model = Model(learner.estimator_)  # which also makes a fit that was put off
    trainer = trainer_of(learner)
    X = rows_for(learner, X)
    if not model.supports("refit"):
        return bool(((predicted := predictions(model.estimator, X)) != predicted[0]).any())
    y = trainer.data.y
    if (
        model.is_classifier
        and y.ndim == 1
        and len(y) - _n_commonest(y.tolist()) < _MIN_OUTSIDE_COMMONEST
    ):
        return False
    shared, trainer = sharing_steps(trainer)
    # A search may have labelled nearly all the rows of a rare class.
    parts = shared(X), take(trainer.data.X, CandidateSet(len(y)).sample(SAMPLE_ROWS, seed=0))

    def agreement_of_halves(seed: int) -> float:
        halves = [half for _, half in fold_models(trainer, 2, seed) if half is not None]
        if len(halves) < 2:
            return 0.0
        a, b = (np.concatenate([predictions(h.estimator, rows) for rows in parts]) for h in halves)
        return agreement(a, b, classify=True) if model.is_classifier else _correlation(a, b)

    try:
        return bool(np.mean(list(map(agreement_of_halves, range(_N_SPLITS)))) >= _MIN_AGREEMENT)
    except ValueError:  # the model needs more than half of some class, so this test cannot tell
        return True


def beats_guessing(accuracy: Any, labels: Collection[Any], has_skill: Callable[[], bool]) -> bool:
    """Whether an estimate of the accuracy on `labels` shows more than guessing the commonest would.

    A narrow lead may be luck, so it counts only for a model that `has_skill`.
    """
    guessing = (_n_commonest(labels) + 0.5) / len(labels)
    return accuracy.low > guessing or (accuracy.value > guessing and has_skill())


def predictions(estimator: Any, X: Rows) -> np.ndarray:
    """Those for each row, or for each pixel or token that is not padding."""
    predicted = as_array(estimator.predict(X))
    scored = scored_positions(estimator, X, predicted)
    return predicted if scored is None else predicted[scored]


def agreement(before: Any, now: Any, classify: bool) -> float:
    """Cohen's kappa, or the share of variance that did not change. A constant scores 0."""
    before, now = as_array(before), as_array(now)
    if (now == now[0]).all():
        return 0.0
    if classify:
        return float(cohen_kappa_score(*_label_powerset(before, now)))
    if has_several_outputs(now):
        varies = np.ptp(now, axis=0) > _ROUNDING * np.abs(now).max(axis=0)
        return float(r2_score(now[:, varies], before[:, varies])) if varies.any() else 0.0
    return float(1 - np.mean((before - now) ** 2) / now.var(axis=0).mean())


def _label_powerset(before: np.ndarray, now: np.ndarray) -> list[np.ndarray]:
    """Both, with a number for each combination of labels if a row has several."""
    if now.ndim == 1:
        return [before, now]
    both = np.concatenate([before, now])
    codes = np.unique(both, return_inverse=True)[1].reshape(both.shape)  # objects have no axis=0
    return np.split(np.unique(codes, axis=0, return_inverse=True)[1].ravel(), 2)


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """The mean over the outputs that vary in both, or 0."""
    pairs = zip(a.reshape(len(a), -1).T, b.reshape(len(b), -1).T, strict=True)
    varying = (p for p in pairs if all(np.ptp(x) > _ROUNDING * np.abs(x).max() for x in p))
    return float(np.mean([np.corrcoef(*pair)[0, 1] for pair in varying] or 0))


def _n_commonest(labels: Collection[Any]) -> int:
    return max(Counter(labels).values())
