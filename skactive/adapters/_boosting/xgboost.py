"""XGBoost."""

import math
import re
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._typing import FloatArray, Rows
from skactive.adapters._base import FisherMixin, Prior
from skactive.adapters._boosting.trees import (
    MAX_TREES,
    BoostedTreesAdapter,
    BoosterAdapter,
    VirtualEnsembleAdapter,
    no_split,
)
from skactive.adapters._boosting.wrapper import (
    BoosterPolicy,
    BoosterWrapper,
    Params,
    categories_of,
    evaluation_sets,
    with_categories,
)
from skactive.adapters._pipelines import is_a
from skactive.adapters._subclass import temporarily

_BY_EVALUATION_ROW = ("sample_weight_eval_set", "base_margin_eval_set")


class XGBoostWrapper(BoosterWrapper):
    """XGBoost takes only the labels 0 to K - 1, and refuses a category that is new to it."""

    _labels: np.ndarray | None = None

    @property
    def classes_(self: Any) -> np.ndarray:
        return super().classes_ if self._labels is None else self._labels  # type: ignore[misc]

    def _weight_power(self: Any) -> float:
        if self.objective == "reg:tweedie":
            return 2 - float(self.get_params().get("tweedie_variance_power") or 1.5)
        return float(self.objective == "count:poisson")

    def _fit_with(self: Any, fit: Callable[..., Any], X: Rows, y: Any, params: Params) -> None:
        self._labels, self._categories = None, categories_of(X) if self.enable_categorical else {}
        labels, sets = None, params.get("eval_set") or []
        if is_classifier(self):
            labels = self._prepare_classes(y := np.asarray(y))
            sets = evaluation_sets(sets, labels, params, *_BY_EVALUATION_ROW)
            sets = [(rows, np.searchsorted(labels, known)) for rows, known in sets]
            y = np.searchsorted(labels, y)
        if sets:
            params["eval_set"] = [(self._inputs(rows), known) for rows, known in sets]
            params.setdefault("verbose", False)
        # A callback keeps its state, so a clone of this model would stop by this fit's scores.
        with temporarily(vars(self), callbacks=deepcopy(self.callbacks)):
            fit(self._inputs(X), y, **params)
        self._labels = labels

    def _prepare_classes(self: Any, y: np.ndarray) -> np.ndarray:
        labels, settings = np.unique(y), self.get_params()
        if y.shape[1:] not in ((), (1,)) and len(labels) > 2:
            raise ValueError(
                f"{type(self).__name__} takes several labels for a row only if each is yes or no, "
                f"but y holds {labels.tolist()}. Wrap it in MultiOutputClassifier."
            )
        is_softmax = str(self.objective).startswith("multi:")
        has_metric = re.search(r"\b(mlogloss|merror)\b", str(self.eval_metric))
        if len(labels) == 2 and (is_softmax or has_metric or settings.get("num_class")):
            # From three classes on, XGBoost sets both of these itself.
            is_kept = is_softmax or callable(self.objective)
            self.objective = self.objective if is_kept else "multi:softprob"
            self.kwargs = {**getattr(self, "kwargs", {}), "num_class": 2}
        return labels

    def _inputs(self, X: Rows) -> Rows:
        return with_categories(X, self._categories)

    def _outputs(self: Any, method: str, values: Any, options: Params) -> Any:
        if method != "predict" or self._labels is None or options.get("output_margin"):
            return values
        if values.ndim == 2 and self.objective == "multi:softprob":  # two classes, as indicators
            values = values[:, 1]
        return self._labels[values.astype(np.intp)]


class _XGBoostTrees(BoostedTreesAdapter):
    fit_policy = BoosterPolicy(XGBoostWrapper)

    def _n_iterations(self) -> int:
        booster = self.estimator.get_booster()
        return getattr(booster, "best_iteration", booster.num_boosted_rounds() - 1) + 1

    @cached_property
    def _trees_per_iteration(self) -> int:
        return len(self.estimator.get_booster()[:1].get_dump())

    def _iterations_for(self, n_trees: int) -> int:
        return min(math.ceil(n_trees / self._trees_per_iteration), self._n_iterations())

    def _leaf_counts(self) -> Iterable[int]:
        trees = self.estimator.get_booster()[: self._iterations_for(MAX_TREES)].get_dump()
        return [1 + max(map(int, re.findall(r"(\d+):leaf=", tree))) for tree in trees]

    def _leaves(self, X: Rows, n_trees: int) -> Any:
        return self.estimator.apply(X, iteration_range=(0, self._iterations_for(n_trees)))

    def _gains(self) -> FloatArray:
        booster = self.estimator.get_booster()
        names = booster.feature_names or [f"f{index}" for index in range(booster.num_features())]
        if (end := self._n_iterations()) < booster.num_boosted_rounds():
            booster = booster[:end]
        gains = booster.get_score(importance_type="total_gain")
        return np.array([gains.get(name, 0.0) for name in names])

    def _why_no_split(self) -> str:
        weight, gamma = self.estimator.min_child_weight, self.estimator.gamma
        settings = [f"min_child_weight={1 if weight is None else weight}"]
        return no_split(*settings, *([f"gamma={gamma}"] if gamma else []))


class XGBoostAdapter(_XGBoostTrees, VirtualEnsembleAdapter):
    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return _is_xgboost(estimator)

    def _staged(self, X: Rows, ends: list[int]) -> Iterable[Any]:
        return (self._predict(X, iteration_range=(0, end)) for end in ends)


class XGBoostForestAdapter(_XGBoostTrees):
    """All its trees grow in one iteration, so there is no earlier model to serve as a member."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "XGBRFClassifier", "XGBRFRegressor", package="xgboost")


class XGBoostLinearAdapter(BoosterAdapter, FisherMixin):
    """`booster="gblinear"` has no trees, and is linear in its inputs."""

    fit_policy = BoosterPolicy(XGBoostWrapper)

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return _is_xgboost(estimator) and estimator.booster == "gblinear"

    def prior(self, n_labels: float) -> Prior:
        # The penalty is on the mean loss.
        return Prior((self.estimator.reg_lambda or 0) * n_labels, has_intercept=True)


def _is_xgboost(estimator: Any) -> bool:
    return is_a(estimator, "XGBClassifier", "XGBRegressor", package="xgboost")
