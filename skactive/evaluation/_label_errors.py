"""Which labels are most likely to be wrong."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp
from sklearn.preprocessing import OneHotEncoder

from skactive._checks import check_memory
from skactive._data import CandidateSet, n_rows, subset, take
from skactive._data.columns import FeatureMap
from skactive._learner import ActiveLearner
from skactive._learner.base import BaseLearner, draw_seed, trainer_of
from skactive._learner.diagnosis import trained
from skactive._numerics.matrices import row_cells
from skactive._trainer import Trainer
from skactive._trainer.data import has_label_maps
from skactive._typing import FloatArray, IntArray, Matrix, Rows, Seed
from skactive.adapters._model import Model
from skactive.adapters._pipelines import (
    in_fitted_order,
    is_frozen,
    is_supervised,
    last_step,
    transform,
    with_last_step,
)
from skactive.evaluation._folds import fold_models, sharing_steps
from skactive.evaluation._label_noise import class_log_odds, number_log_odds
from skactive.evaluation._neighbors import neighbor_predictions
from skactive.evaluation._scoring import column_classes

_EXPECTED_RATE = 0.1  # of wrong rows, until the labels show otherwise
_MANY_LABELS = 5_000  # above which fewer folds and smaller blocks cost little in precision
_MAX_FEATURE_CELLS = 2**27  # beyond which the model judges alone, as on large images

_Folds = Iterable[tuple[IntArray, Model]]
_Ask = Callable[[Matrix], FloatArray]


@dataclass(frozen=True)
class Suspects:
    """Labelled rows, ranked. `scores` and `alternatives` go by position, not by rank."""

    order: IntArray  # every position, the most suspect first
    scores: FloatArray  # a rough probability that the label is wrong
    # The likeliest other label, or a regressor's prediction. Of several classes for a row, only the
    # most suspect one is replaced.
    alternatives: np.ndarray


def find_label_errors(
    estimator: Any,
    X: Rows = None,
    y: Any = None,
    *,
    return_scores: bool = False,
    random_state: Seed = 0,
) -> Any:
    """Rank labelled rows by how likely their label is to be wrong.

    Each row gets two opinions that were formed without its label: that of a copy of the model
    fitted on other folds, and that of the rows near it. The labels then decide how far to trust
    each, and which classes are mistaken for which. See :ref:`label-errors`.

    It costs a fit on all the rows and ten on folds, or five above 5,000 labels.

    Parameters
    ----------
    estimator : estimator or ActiveLearner
        A classifier or a regressor, fitted or not. It is copied, and never changed. A
        `FrozenEstimator` is not refitted, so it must not have been trained on these labels.
    X : rows, optional
    y : array of shape (n,) or (n, outputs), optional
        Leave both out to rank what a learner was taught, with its weights and fit arguments.
    return_scores : bool, default=False
        Also return a rough probability that each label is wrong.
    random_state : int, RandomState, Generator or None, default=0
        For the folds, and for an estimator that has no seed of its own.

    Returns
    -------
    order : int array of shape (n,)
        Every position in `X`, or in the learner's `X_`, the most suspect first.
    scores : float array of shape (n,)
        One for each entry of `order`, so from high to low, if asked for.

    References
    ----------
    Northcutt, Jiang and Chuang, "Confident learning: estimating uncertainty in dataset labels",
    2021.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from skactive.evaluation import find_label_errors
    >>> X, y = load_iris(return_X_y=True)
    >>> y[[7, 120]] = 1, 0
    >>> sorted(find_label_errors(RidgeClassifier(), X, y)[:2].tolist())
    [7, 120]
    """
    seed = draw_seed(random_state)
    suspects = rank_labels(_trainer_for(estimator, X, y, seed), seed)
    return (suspects.order, suspects.scores[suspects.order]) if return_scores else suspects.order


def rank_labels(trainer: Trainer, seed: int = 0) -> Suspects:
    """The trainer's labelled rows, ranked. It raises ValueError if the model cannot be fitted."""
    trainer, y = replace(trainer, min_labels=None), trainer.data.y
    if reason := (trainer.cold_start if len(y) else "it has no labels"):
        raise ValueError(
            f"Finding label errors needs a model, which cannot be fitted: {reason}. Label more "
            "rows, or use a simpler model."
        )
    if y.ndim > 2 or y.dtype == object or has_label_maps(trainer.estimator, y):
        raise ValueError(
            "Finding label errors needs a class, a number or a few of those for each row, but "
            "these targets are maps or other structures. Make each token or pixel a row."
        )
    trainer, is_fixed = sharing_steps(trained(trainer))[1], is_frozen(trainer.estimator)
    model, X, table = Model(trainer.fitted), trainer.data.X, y.reshape(len(y), -1)
    n_folds, block_size = (5, 400) if len(y) > _MANY_LABELS else (10, 1_000)
    folds: _Folds = [(np.arange(len(y)), model)] if is_fixed else _held_out(trainer, n_folds, seed)
    ask_neighbors = partial(_ask_neighbors, _features(model, X, is_fixed), block_size, seed)
    if model.is_classifier:
        classes = _all_classes(model, table)
        log_odds, alternatives = _judge_classes(X, table, classes, folds, ask_neighbors)
    else:
        log_odds, alternatives = _judge_numbers(X, table.astype(float), folds, ask_neighbors)
    total = logsumexp(log_odds, axis=1)  # the odds that any of a row's labels is wrong
    return Suspects(np.argsort(-total, kind="stable"), expit(total), alternatives.reshape(y.shape))


def _trainer_for(estimator: Any, X: Rows, y: Any, seed: int) -> Trainer:
    learner = last_step(estimator)[1]
    taught = trainer_of(learner) if isinstance(learner, BaseLearner) else None
    if X is None and y is None and taught is not None:
        return taught
    if X is None or y is None:
        raise TypeError(
            "find_label_errors needs both X and y. They can be left out only together, and only "
            "for an ActiveLearner that has been taught."
        )
    if taught is None:
        return trainer_of(ActiveLearner(estimator, "random", random_state=seed).teach(X, y))
    model = with_last_step(estimator, taught.estimator)
    fresh = ActiveLearner(model, "random", classes=taught.classes, random_state=seed)
    if learner is not estimator:  # its rows and arguments are those after the pipeline's steps
        return trainer_of(fresh.teach(X, y))
    return trainer_of(fresh.teach(X, y, X_unlabeled=taught.unlabeled, **taught.data.shared_params))


def _held_out(trainer: Trainer, n_folds: int, seed: int) -> Iterator[tuple[IntArray, Model]]:
    """Each fold's rows, with a model that has not seen them, where one can be fitted."""
    try:
        for rows, model in fold_models(trainer, n_folds, seed):
            if model is not None:
                yield rows, model
    except ValueError as error:
        error.add_note(
            f"The model can be fitted on all {len(trainer.data):,} labels, but not without one of "
            f"{n_folds} folds of them. Leave out the smallest classes, or use a simpler model."
        )
        raise


def _features(model: Model, X: Rows, is_fixed: bool) -> Matrix | None:
    """The rows as numbers that owe nothing to these labels, or None if there are none."""
    steps = list(takewhile(lambda step: not is_supervised(step), model.steps))

    def unsupervised(rows: Rows) -> Rows:
        return transform(steps, in_fitted_order(model.estimator, rows))

    sample = subset(X, CandidateSet(n_rows(X)).sample(200, seed=0))
    mapping = FeatureMap.fit(model.embed if is_fixed else unsupervised, sample)
    if mapping is None or n_rows(X) * row_cells(mapping(sample)) > _MAX_FEATURE_CELLS:
        return None
    return mapping(X)


def _ask_neighbors(Z: Matrix | None, block_size: int, seed: int, Y: Matrix) -> FloatArray:
    if Z is None or Y.shape[0] < 2:
        return np.zeros(Y.shape, np.float32)
    return neighbor_predictions(Z, Y, block_size, seed)


def _all_classes(model: Model, y: np.ndarray) -> np.ndarray:
    """The classes in y, and those of the model, which knows more if it is frozen."""
    given, known = np.unique(y), column_classes(model, y.shape[1] > 1)
    if not set(known.tolist()) & set(given.tolist()):
        raise ValueError(
            f"The frozen model's classes are like {known.tolist()[0]!r}, but the labels are like "
            f"{given.tolist()[0]!r}, and none is among them. Give y the model's names."
        )
    return np.union1d(given, known)


def _judge_classes(
    X: Rows, y: np.ndarray, classes: np.ndarray, folds: _Folds, ask_neighbors: _Ask
) -> tuple[FloatArray, np.ndarray]:
    """The log-odds that each label (n, outputs) is wrong, and y with the least likely replaced."""
    (n, n_outputs), codes = y.shape, classes.searchsorted(y)
    check_memory(
        2 * y.size * len(classes) + 8 * len(classes) ** 2,
        job=f"Judging {y.size:,} labels of {len(classes):,} classes",
        remedy="Check that y holds classes, and pass a part of them at a time.",
    )
    probabilities = np.zeros((n, n_outputs, len(classes)), np.float32)
    is_new = np.ones(y.shape, dtype=bool)
    for rows, model in folds:
        known = column_classes(model, y.shape[1] > 1)
        p = _finite(model.probabilities(take(X, rows)), model).reshape(len(rows), n_outputs, -1)
        cells = np.ix_(rows, np.arange(n_outputs), classes.searchsorted(known))
        probabilities[cells], is_new[rows] = p[..., : len(known)], ~np.isin(y[rows], known)
    columns = [np.arange(len(classes))] * n_outputs
    indicators = sparse.csr_array(OneHotEncoder(categories=columns).fit_transform(codes))
    votes = ask_neighbors(indicators).reshape(probabilities.shape)
    log_odds, others = np.empty(y.shape), np.empty_like(codes)
    for j in range(n_outputs):
        own = np.union1d(codes[:, j], np.flatnonzero(probabilities[:, j].any(axis=0)))
        opinions = probabilities[:, j, own], votes[:, j, own]
        log_odds[:, j], other = class_log_odds(
            own.searchsorted(codes[:, j]), *opinions, is_new[:, j], _EXPECTED_RATE / n_outputs
        )
        others[:, j] = own[other]
    is_worst = np.arange(n_outputs) == log_odds.argmax(axis=1, keepdims=True)
    return log_odds, classes[np.where(is_worst, others, codes)]


def _judge_numbers(
    X: Rows, y: FloatArray, folds: _Folds, ask_neighbors: _Ask
) -> tuple[FloatArray, FloatArray]:
    """The log-odds that each number (n, outputs) is wrong, and its prediction."""
    low, middle, high = np.quantile(y, [0.02, 0.5, 0.98], axis=0, method="nearest")
    predictions, log_odds = np.tile(middle, (len(y), 1)), np.empty(y.shape)
    for rows, model in folds:
        outputs = _finite(model.outputs(take(X, rows)), model).reshape(len(rows), -1)
        if outputs.shape[1] != y.shape[1]:
            raise ValueError(
                f"{model.name} predicts {outputs.shape[1]} numbers for each row, but y has "
                f"{y.shape[1]}. If y holds classes, use a classifier, such as NeuralNetClassifier."
            )
        predictions[rows] = outputs
    # Clipped, so that a slip of the decimal point does not make its neighbours look wrong.
    nearby = middle + ask_neighbors(np.clip(y, low, high) - middle)
    for j in range(y.shape[1]):
        log_odds[:, j], predictions[:, j] = number_log_odds(
            y[:, j], predictions[:, j], nearby[:, j], _EXPECTED_RATE / y.shape[1]
        )
    return log_odds, predictions


def _finite(outputs: FloatArray, model: Model) -> FloatArray:
    if not np.isfinite(outputs).all():
        raise ValueError(
            f"{model.name} predicts NaN or infinity for rows that it was not fitted on. Scale the "
            "features, add regularisation, or use another model."
        )
    return outputs
