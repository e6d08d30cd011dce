"""scikit-learn's scorers, extended to several labels for each row, and to pixels and tokens."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from skactive._data import reordered
from skactive._learner.base import BaseLearner
from skactive._typing import BoolArray, Rows
from skactive.adapters._base import aligned
from skactive.adapters._model import Model
from skactive.adapters._pipelines import arranged, is_a, last_step

Scorer = Callable[..., float]

_TARGET_TYPES = ("multilabel-indicator", "multiclass-multioutput")  # as scikit-learn's errors say


def scorer_for(estimator: Any, scoring: Any) -> Scorer:
    """As `check_scoring`, but for a y of several columns too. A plain function is left as it is."""
    scorer = check_scoring(estimator, scoring)
    if is_classifier(estimator) and is_a(scorer, "_Scorer"):
        scorer = _ClassifierScorer(scorer, scoring)
    return _MapScorer(scorer) if isinstance(scoring, str) else scorer


def scored_positions(estimator: Any, X: Rows, y: Any) -> BoolArray | None:
    """Which pixels or tokens of y count, or None unless the estimator is a net with such maps."""
    last = last_step(estimator)[1]
    if np.ndim(y) < 2 or not hasattr(last, "fit"):
        return None
    return Model(fitted_model(estimator)).scored_positions(rows_for(estimator, X), as_array(y))


def as_array(values: Any) -> np.ndarray:
    """Targets or predictions as a dense array. Tags may come as a sparse matrix."""
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def column_classes(model: Model, has_several: bool) -> np.ndarray:
    """The classes that the last axis of the model's probabilities stands for."""
    if isinstance(classes := model.classes, list) and np.ndim(classes[0]):
        return np.unique(np.concatenate(classes))
    # A model of tags lists the tags as its classes, but a net of pixels lists real ones.
    is_of_tags = has_several and not (model.supports("layers") and len(classes) > 2)
    return np.array([0, 1]) if is_of_tags else np.array(np.asarray(classes).tolist())


def has_several_outputs(y: Any) -> bool:
    return np.ndim(y) == 2 and np.shape(y)[1] > 1


def wrong_rows(predicted: Any, y: np.ndarray) -> BoolArray:
    """Whether any of a row's labels is wrong."""
    return (as_array(predicted).reshape(y.shape) != y).reshape(len(y), -1).any(axis=1)


@dataclass(frozen=True)
class _MapScorer:
    """Scores each pixel or token as a row."""

    scorer: Scorer

    def __call__(self, estimator: Any, X: Rows, y: Any, **params: Any) -> float:
        if (scored := scored_positions(estimator, X, y)) is None:
            return self.scorer(estimator, X, y, **params)
        by_position = {name: np.asarray(v)[scored.nonzero()[0]] for name, v in params.items()}
        return self.scorer(Flattened(estimator, scored), X, as_array(y)[scored], **by_position)


class Flattened:
    """A net shown with a row of predictions for each of the `scored` pixels or tokens."""

    def __init__(self, estimator: Any, scored: BoolArray) -> None:
        self._estimator, self._scored = estimator, scored

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._estimator, name)
        if name not in ("predict", "predict_proba"):
            return attribute
        shape = self._scored.shape + (() if name == "predict" else (-1,))
        return wraps(attribute)(lambda X: attribute(X).reshape(shape)[self._scored])


@dataclass(frozen=True)
class _ClassifierScorer:
    scorer: Scorer
    scoring: Any

    def __call__(self, estimator: Any, X: Rows, y: Any, **params: Any) -> float:
        if not has_several_outputs(y):
            return self.scorer(estimator, X, y, **params)
        y = as_array(y)
        if self.scoring == "accuracy":  # scikit-learn's takes tags, but no other outputs
            is_right = ~wrong_rows(estimator.predict(X), y)
            return float(np.average(is_right, weights=params.get("sample_weight")))
        try:
            return self.scorer(_SharedClasses(estimator, y), X, y, **params)
        except AttributeError as error:
            if _SharedClasses.__name__ not in str(error):
                raise
            raise ValueError(
                f"{self.scoring!r} needs probabilities or decision values that the model does not "
                "give. Use a score of its predictions, such as 'f1_macro'."
            ) from error
        except ValueError as error:
            if not any(kind in str(error) for kind in _TARGET_TYPES):
                raise
            raise ValueError(
                f"{self.scoring!r} cannot score these {y.shape[1]} labels for each row. Use "
                "'accuracy', or a function (estimator, X, y) -> score. Tags of 0 and 1 also take "
                "an average, such as 'f1_macro'."
            ) from error


class _SharedClasses:
    """A classifier shown with the same classes in every output.

    A scorer reads the kind of target from `classes_`. It would fail on a forest that has not yet
    seen one of the tags, and take a one-vs-rest model of two tags for a binary one.
    """

    def __init__(self, estimator: Any, y: np.ndarray) -> None:
        self._estimator = estimator
        own = estimator.classes_ if isinstance(estimator.classes_, list) else []
        known = np.unique(np.concatenate([y.ravel(), *own]))
        self.classes_ = [np.array([0, 1]) if set(known) <= {0, 1} else known] * y.shape[1]

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._estimator, name)
        if name not in ("predict", "predict_proba"):
            return attribute
        return wraps(attribute)(lambda X: self._shared(attribute(X)))

    def _shared(self, values: Any) -> Any:
        if not isinstance(values, list):
            return as_array(values)
        return list(aligned(values, self._estimator.classes_, self.classes_[0]).swapaxes(0, 1))


def final_learner(learner: Any) -> Any:
    """The ActiveLearner that `learner` is, or that its pipeline ends in."""
    last = last_step(learner)[1]
    if not isinstance(last, BaseLearner):
        raise TypeError(
            f"Expected an ActiveLearner, or a Pipeline that ends in one, got "
            f"{type(last).__name__}. Wrap the model, as in ActiveLearner(model), or pass a "
            "search's best_estimator_."
        )
    return last


def fitted_model(estimator: Any) -> Any:
    """`estimator`, with the fitted model in the place of any ActiveLearner."""
    if not isinstance(last_step(estimator)[1], BaseLearner):
        return estimator
    if not isinstance(estimator, Pipeline):
        return estimator.estimator_
    name, last = estimator.steps[-1]
    return Pipeline([*estimator.steps[:-1], (name, fitted_model(last))])


def rows_for(estimator: Any, X: Rows) -> Rows:
    """X as :func:`fitted_model` of `estimator` expects it."""
    taught = getattr(estimator, "X_", None) if isinstance(estimator, BaseLearner) else None
    return arranged(fitted_model(estimator), X, taught)


def targets_for(estimator: Any, y: Any) -> Any:
    """y with its columns in the order in which a learner was taught them."""
    return reordered(y, getattr(last_step(estimator)[1], "_output_names", None))


def n_labels(learner: Any) -> int:
    return len(getattr(final_learner(learner), "y_", np.empty(0)))
