"""What both learners share: the trainer that they hold, and predicting through its model."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if

from skactive._data import DaskRows, as_rows, check_same_order, reordered
from skactive._data.labels import check_classes
from skactive._data.pool import row_wise
from skactive._data.rejected import naming_rejected_rows
from skactive._data.rows import is_dask
from skactive._learner.diagnosis import trained
from skactive._trainer import LabeledData, Trainer
from skactive._trainer.data import takes_any_targets, takes_label_maps
from skactive._trainer.trainer import why_cold
from skactive._typing import FloatArray, Rows, Seed
from skactive._utils import locked
from skactive.adapters._fitting import learns_from_pool, tolerant_clone, with_lost_settings
from skactive.adapters._pipelines import arranged
from skactive.adapters._registry import CarriesAdapter

Learner = TypeVar("Learner", bound="BaseLearner")


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(self.estimator, method)


def _gives_probabilities(learner: Any) -> bool:
    # skorch gives every net a predict_proba.
    is_tagged = hasattr(learner.estimator, "predict_proba") and is_classifier(learner.estimator)
    return is_tagged or _fitted_net_has(learner, "classes_")


def _has_score(learner: Any) -> bool:
    return hasattr(learner.estimator, "score") or _fitted_net_has(learner, "score")


def _fitted_net_has(learner: Any, name: str) -> bool:
    """A plain net has classes and a score only if its targets turn out to suit them."""
    is_net = takes_any_targets(learner.estimator)
    return is_net and hasattr(getattr(learner, "estimator_", None), name)


class Predictions(MetaEstimatorMixin, BaseEstimator):
    """The scikit-learn face of a learner that has `estimator`, `classes` and `estimator_`."""

    estimator: Any
    classes: Any

    @property
    def estimator_(self) -> Any:
        raise AttributeError("estimator_")

    @property
    def classes_(self) -> np.ndarray:
        seen = self.estimator_.classes_
        if self.classes is None or self._is_multi_output:
            return seen
        return np.union1d(check_classes(self.classes), seen)

    @property
    def _is_multi_output(self) -> bool:
        return np.ndim(getattr(self, "y_", ())) == 2 and not takes_label_maps(self.estimator)

    @property
    def _output_names(self) -> list[Any] | None:
        """The names of the columns of y, if it was taught with any."""
        return self._state.data.outputs if hasattr(self, "_state") else None

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def predict(self, X: Rows, **params: Any) -> Any:
        """Predict with the model. `params`, such as `return_std`, go to it."""
        return self._apply(partial(self.estimator_.predict, **params), X)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Rows) -> FloatArray:
        """The probability of each of `classes_`. A class that the model does not know gets 0."""
        return self._widened(self._apply(self.estimator_.predict_proba, X), fill=0)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Rows) -> FloatArray:
        """The logarithm of :meth:`predict_proba`."""
        return self._widened(self._apply(self.estimator_.predict_log_proba, X), fill=-np.inf)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Rows) -> FloatArray:
        """The model's decision values. A class with no label yet gets the lowest float."""
        values = self._apply(self.estimator_.decision_function, X)
        if values.ndim == 1 and len(self.classes_) > 2:
            values = np.column_stack([-values, values])
        return self._widened(values, fill=np.finfo(values.dtype).min)

    @available_if(_has_score)
    def score(self, X: Rows, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """The model's own score: accuracy for most classifiers, and R² for most regressors."""
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        X, y = (as_rows(part) if is_dask(part) else part for part in (X, y))
        for name, values in (("y", y), ("sample_weight", sample_weight)):
            check_same_order(values, name, X)
        X, y = self._arranged(X), reordered(y, self._output_names)
        with naming_rejected_rows(self.estimator_.predict, X):
            return self.estimator_.score(X, y, **params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route metadata to the estimator. `teach` is routed as `fit`."""
        mapping = MethodMapping()
        for method in ("fit", "predict", "score"):
            mapping.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags, tags.non_deterministic = inner.input_tags, inner.non_deterministic
        tags.target_tags = inner.target_tags
        tags.target_tags.required = True
        return tags

    def _apply(self, method: Callable[[Rows], Any], X: Rows) -> Any:
        X = self._arranged(DaskRows(X) if is_dask(X) else X)
        with naming_rejected_rows(method, X):
            return row_wise(method, X)

    def _arranged(self, X: Rows) -> Rows:
        return arranged(self.estimator_, X, getattr(self, "X_", None))

    def _widened(self, columns: FloatArray, fill: float) -> FloatArray:
        seen, classes = self.estimator_.classes_, self.classes_
        if len(seen) == len(classes):
            return columns
        wide = np.full((*columns.shape[:-1], len(classes)), fill, dtype=columns.dtype)
        wide[..., np.searchsorted(classes, seen)] = columns
        return wide


class BaseLearner(CarriesAdapter, Predictions):
    """A learner, whose whole state is one immutable Trainer."""

    min_labels: int | None
    refit: str
    random_state: Seed
    _state: Trainer

    @property
    def cold_start(self) -> str | None:
        """Why there is no model yet, such as "it has no labels", or None once there is one."""
        state = vars(self).get("_state") or Trainer()
        return why_cold(self.estimator, state.data.y, self.min_labels, state.unlabeled is not None)

    @property
    def estimator_(self) -> Any:
        if reason := self.cold_start:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet: {reason}. Use query and teach to "
                "give it labels, or call fit."
            )
        return self._trained().fitted

    @property
    def X_(self) -> Rows:
        return self._data().X

    @property
    def y_(self) -> np.ndarray:
        return self._data().y

    def __sklearn_is_fitted__(self) -> bool:
        return self.cold_start is None

    def __sklearn_clone__(self) -> Self:
        return with_lost_settings(tolerant_clone(self, super().__sklearn_clone__), self)

    def _is_model_open(self) -> bool:
        return "_state" not in vars(self)

    def _data(self) -> LabeledData:
        if "_state" not in vars(self) or not len(self._state.data):
            raise NotFittedError(f"This {type(self).__name__} has been taught nothing yet.")
        return self._state.data

    def _trained(self) -> Trainer:
        """The trainer with an up-to-date model, after any fit that `refit="lazy"` put off."""
        trainer = trainer_of(self)
        return self._catch_up() if trainer.is_stale else trainer

    @locked
    def _catch_up(self) -> Trainer:
        before = trainer_of(self)
        after = trained(before)
        if after is not before and (len(after.data) or after.unlabeled is not None):
            self._state = after
        return after


def trainer_of(learner: BaseLearner) -> Trainer:
    """The learner's labels and model, under its present settings."""
    stored = vars(learner).get("_state")
    keeps_seed = stored is not None and learner.random_state is None
    if stored and stored.pool_key and not learns_from_pool(learner.estimator):
        stored = replace(stored, unlabeled=None, pool_key=None)  # the model has been swapped
    return replace(
        stored or Trainer(),
        estimator=learner.estimator,
        seed=learner._state.seed if keeps_seed else draw_seed(learner.random_state),
        classes=None if learner.classes is None else check_classes(learner.classes),
        min_labels=learner.min_labels,
        incremental=learner.refit == "incremental",
    )


def with_trainer(learner: Learner, trainer: Trainer) -> Learner:
    """A copy of the learner that has this trainer's labels and model."""
    other = copy(learner)
    other._state = trainer
    return other


def draw_seed(source: Seed) -> int:
    """An integer seed from `random_state`, which is left as it was."""
    if isinstance(source, Integral) and 0 <= source < 2**32:
        return int(source)
    if isinstance(source, np.random.Generator):
        return int(deepcopy(source).integers(2**32))
    return int(check_random_state(deepcopy(source)).randint(2**32, dtype=np.int64))
