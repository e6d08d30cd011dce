"""LightGBM."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._data import column_names, reordered
from skactive._data.rows import as_frame
from skactive._typing import FloatArray, Rows
from skactive.adapters._boosting.trees import MAX_TREES, VirtualEnsembleAdapter, no_split
from skactive.adapters._boosting.wrapper import (
    BoosterPolicy,
    BoosterWrapper,
    Params,
    as_sparse_matrix,
    categories_of,
    evaluation_sets,
    is_table,
    why_no_mean,
    with_categories,
)
from skactive.adapters._pipelines import is_a
from skactive.adapters._subclass import temporarily

_BY_EVALUATION_ROW = ("eval_sample_weight", "eval_init_score")
# Each setting's names, of which LightGBM takes the first that is given.
_OBJECTIVE = ("objective_type", "app", "application", "loss", "objective")
_MIN_ROWS = ("min_data_in_leaf", "min_data", "min_samples_leaf", "min_child_samples")
_BOOSTING = ("boosting", "boost", "boosting_type")
_METRIC = ("metric", "metrics", "metric_types")


class LightGBMWrapper(BoosterWrapper):
    """LightGBM encodes y itself, but fails on a weight or an evaluation row of a missing class."""

    def _setting(self: Any, *names: str) -> tuple[str, Any]:
        """The first of these names that has a value, or else the last, and that value."""
        name = next((name for name in names if getattr(self, name, None) is not None), names[-1])
        return name, getattr(self, name, None)

    def _configure(self: Any, classes: Any) -> None:
        if self._setting("verbosity", "verbose")[1] is None:
            self.set_params(verbose=-1)

    def _weight_power(self) -> float:
        if (objective := self._setting(*_OBJECTIVE)[1]) == "tweedie":
            return 2 - getattr(self, "tweedie_variance_power", 1.5)
        return float(objective == "poisson")

    def _why_cannot_fit(self, y: np.ndarray) -> str | None:
        return "it needs two labels" if len(y) < 2 else why_no_mean(y, self._weight_power())

    def _fit_with(self: Any, fit: Callable[..., Any], X: Rows, y: Any, params: Params) -> None:
        self._categories, changes = categories_of(X), {}
        is_coded = self._categories and not hasattr(X, "iloc")
        if is_coded and params.get("categorical_feature", "auto") == "auto":
            params["categorical_feature"] = list(self._categories)
        if isinstance(params.get("eval_metric"), list):  # which LightGBM edits
            params["eval_metric"] = list(params["eval_metric"])
        classes = np.unique(y) if is_classifier(self) else None
        if classes is not None:
            self._prepare_classes(len(classes))
            if isinstance(weights := self.class_weight, dict):
                changes["class_weight"] = {each: weights.get(each, 1) for each in classes.tolist()}
        self._prepare_evaluation(params, classes, column_names(X))
        with temporarily(vars(self), **changes):
            fit(self._inputs(X), y, **params)

    def _prepare_classes(self: Any, n_classes: int) -> None:
        """Settings for many classes must do for two. From three on, LightGBM sets `num_class`."""
        (name, objective), (count, given) = (
            self._setting(*_OBJECTIVE),
            self._setting("num_classes", "num_class"),
        )
        has_metric = "multi" in str(self._setting(*_METRIC)[1])
        is_softmax = isinstance(objective, str) and re.match("multiclass|softmax|ov[ar]", objective)
        if n_classes == 2 and (is_softmax or (not objective and (has_metric or (given or 0) > 1))):
            self.set_params(**{name: objective or "multiclass", count: 2})

    def _prepare_evaluation(self, params: Params, classes: np.ndarray | None, names: Any) -> None:
        if is_apart := params.get("eval_X") is not None and params.get("eval_y") is not None:
            X, y = params["eval_X"], params["eval_y"]
            sets = list(zip(X, y, strict=True)) if isinstance(X, tuple) else [(X, y)]
        elif not (sets := params.get("eval_set") or []):
            return
        sets = [sets] if isinstance(sets, tuple) else sets
        if classes is not None:
            sets = evaluation_sets(sets, classes, params, *_BY_EVALUATION_ROW)
            if is_apart:  # LightGBM encodes the labels of eval_set, but not eval_y
                sets = [(X, np.searchsorted(classes, y)) for X, y in sets]
        sets = [
            (self._inputs(reordered(X, names)), y) for X, y in sets
        ]  # LightGBM goes by position
        if is_apart:
            params["eval_X"], params["eval_y"] = zip(*sets, strict=True)
        else:
            params["eval_set"] = sets

    def _inputs(self, X: Rows) -> Rows:
        X = with_categories(as_sparse_matrix(X), self._categories, as_codes=True)
        if is_table(X) and not hasattr(X, "iloc"):
            _check_numeric(as_frame(X))
        return X


class LightGBMAdapter(VirtualEnsembleAdapter):
    fit_policy = BoosterPolicy(LightGBMWrapper)

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "LGBMClassifier", "LGBMRegressor", package="lightgbm")

    def _n_iterations(self) -> int:
        booster = self.estimator.booster_
        return booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()

    def _iterations_for(self, n_trees: int) -> int:
        n_each = self.estimator.booster_.num_model_per_iteration()
        return min(math.ceil(n_trees / n_each), self._n_iterations())

    def _leaf_counts(self) -> Iterable[int]:
        text = self.estimator.booster_.model_to_string(self._iterations_for(MAX_TREES))
        return map(int, re.findall(r"^num_leaves=(\d+)", text, re.MULTILINE))

    def _leaves(self, X: Rows, n_trees: int) -> Any:
        return self._predict(X, pred_leaf=True, num_iteration=self._iterations_for(n_trees))

    def _gains(self) -> FloatArray:
        return self.estimator.booster_.feature_importance("gain", self._n_iterations())

    def _why_no_split(self) -> str:
        settings = [_MIN_ROWS, ("min_gain_to_split", "min_split_gain")]
        rows, gain = (self.estimator._setting(*names) for names in settings)
        return no_split(*(f"{name}={value}" for name, value in [rows, gain][: 1 + bool(gain[1])]))

    def _staged(self, X: Rows, ends: list[int]) -> Iterable[Any]:
        if self.estimator._setting(*_BOOSTING)[1] not in ("rf", "random_forest"):
            return (self._predict(X, num_iteration=end) for end in ends)
        # A forest's trees are independent, so each member gets its own.
        groups = np.array_split(np.arange(ends[-1]), len(ends))
        return (self._predict(X, start_iteration=own[0], num_iteration=len(own)) for own in groups)


def _check_numeric(frame: Any) -> None:
    """LightGBM would end the process on any other Arrow column."""
    import narwhals as nw

    for name, dtype in frame.schema.items():
        if not (dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean):
            raise TypeError(
                f"LightGBM needs numbers in the column {name!r}, but it holds {dtype}. Convert it "
                "to numbers, or pass a pandas frame."
            )
