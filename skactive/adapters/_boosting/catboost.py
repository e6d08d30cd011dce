"""CatBoost."""

import re
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._data.rows import as_frame
from skactive._typing import FloatArray, Rows
from skactive.adapters._boosting.trees import VirtualEnsembleAdapter
from skactive.adapters._boosting.wrapper import (
    BoosterPolicy,
    BoosterWrapper,
    Params,
    as_sparse_matrix,
    evaluation_sets,
    is_table,
)
from skactive.adapters._pipelines import is_a

_LOGGING = ("verbose", "silent", "logging_level", "verbose_eval")
_NEED_FILES = ("train_dir", "save_snapshot", "snapshot_file", "plot", "plot_file")
_BY_CLASS = ("class_weights", "class_names", "classes_count")


class CatBoostWrapper(BoosterWrapper):
    """CatBoost keeps its settings in `_init_params`, and few of scikit-learn's conventions."""

    _init_params: Params

    def get_params(self, deep: bool = True) -> Params:
        """The settings that were given, and always a `random_state`: by default CatBoost's 0."""
        params = deepcopy(self._init_params)
        params.setdefault("random_state", params.pop("random_seed", 0))
        return params

    def set_params(self: Any, **params: Any) -> Any:
        """Change settings. `random_seed` and `random_state` are one."""
        if "random_seed" in params:
            params["random_state"] = params.pop("random_seed")
        super().set_params(**params)  # type: ignore[misc]
        if "random_state" in params:
            self._init_params.pop("random_seed", None)
        return self

    def __sklearn_clone__(self) -> Any:
        params = self.get_params()  # of which the constructor would drop a seed of None
        return type(self)(**params).set_params(random_state=params["random_state"])

    def __getstate__(self) -> Any:
        return super().__getstate__(), self._constant

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state[0])  # type: ignore[misc]
        self._constant = state[1]

    def __sklearn_is_fitted__(self: Any) -> bool:
        return self._constant is not None or self.is_fitted()

    @property
    def classes_(self) -> Any:
        if self._constant is not None:
            return self._constant.classes_
        return None if (own := self._own_classes()) is None else np.sort(own)

    @property
    def n_features_in_(self: Any) -> int:
        if not self.is_fitted():
            raise AttributeError("n_features_in_")
        return len(self.feature_names_)  # CatBoost's own is 0 after a pickle

    @property
    def feature_names_in_(self: Any) -> np.ndarray:
        if self.feature_names_ == [str(index) for index in range(self.n_features_in_)]:
            raise AttributeError("feature_names_in_")
        return np.array(self.feature_names_, dtype=object)

    def _own_classes(self) -> np.ndarray | None:
        """In the order of CatBoost's columns, which need not be sorted."""
        own = super().classes_  # type: ignore[misc]
        return None if own is None else np.array(list(own))

    def _loss(self) -> str:
        return str(self._init_params.get("objective") or self._init_params.get("loss_function"))

    def _configure(self: Any, classes: Any) -> None:
        weights = self._init_params.get("class_weights")
        is_listed = isinstance(weights, list | tuple) and "class_names" not in self._init_params
        if is_listed and classes is not None and len(weights) == len(classes):
            self.set_params(class_weights=dict(zip(classes.tolist(), weights, strict=True)))

    def _weight_power(self) -> float:
        if found := re.match(r"Tweedie.*variance_power=([\d.]+)", self._loss()):
            return 2 - float(found[1])
        return float(self._loss().startswith("Poisson"))

    def _why_cannot_fit(self, y: np.ndarray) -> str | None:
        if len(y) and (y == y[0]).all() and not self._init_params.get("allow_const_label"):
            return "its targets are all equal, and CatBoost needs two that differ"
        return None

    def _fit_with(self: Any, fit: Callable[..., Any], X: Rows, y: Any, params: Params) -> None:
        given = self._init_params
        settings = {name: value for name, value in given.items() if value is not None}
        if all(params.get(name) is None and name not in settings for name in _LOGGING):
            params["verbose"] = False
        if not any(params.get(name) or settings.get(name) for name in _NEED_FILES):
            settings.setdefault("allow_writing_files", False)
        sets = params.get("eval_set")
        sets = list(sets) if isinstance(sets, list) else [] if sets is None else [sets]
        classes = np.unique(y) if is_classifier(self) and np.ndim(y) == 1 else None
        if "target_border" in settings:  # y holds numbers, which CatBoost makes into classes
            classes = None
        if classes is not None:
            _restrict_to_classes(settings, classes.tolist())
        for index, pair in enumerate(sets):
            if isinstance(pair, tuple):  # or else a Pool, or a file
                [pair] = [pair] if classes is None else evaluation_sets([pair], classes, params)
                sets[index] = self._inputs(pair[0]), pair[1]
        self._use(settings)
        try:
            fit(self._inputs(X), y, **(params | {"eval_set": sets} if sets else params))
        except Exception as error:
            # Whether any feature varies depends on CatBoost's quantisation, so only it can say.
            if "All features are either constant or ignored" not in str(error):
                raise
            self._fit_constant(X, y, params.get("sample_weight"))
        finally:
            self._use(given)

    def _use(self, settings: Params) -> None:
        self._init_params, self._canonized_params = settings, None

    def _inputs(self, X: Rows) -> Rows:
        if not is_table(X) or hasattr(X, "iloc"):
            return as_sparse_matrix(X)
        import narwhals as nw

        # polars' Categorical would crash the process. CatBoost hashes the text in any case.
        frame = as_frame(X)
        names = [name for name, dtype in frame.schema.items() if dtype == nw.Categorical]
        return frame.with_columns(nw.col(names).cast(nw.String)).to_native() if names else X

    def _outputs(self, method: str, values: Any, options: Params) -> Any:
        if method.endswith("proba") and not self._loss().startswith(("MultiL", "MultiCr")):
            return values[..., np.argsort(np.asarray(self._own_classes()))]
        if method != "predict" or "prediction_type" in options or np.ndim(values) == 0:
            return values
        if values.ndim == 2 and (values.shape[1] == 1 or self._loss() == "RMSEWithUncertainty"):
            values = values[:, 0]
        return values.astype(self.classes_.dtype) if values.dtype == object else values


class CatBoostAdapter(VirtualEnsembleAdapter):
    """With `use_best_model`, CatBoost itself drops the trees after the best iteration."""

    fit_policy = BoosterPolicy(CatBoostWrapper)

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "CatBoostClassifier", "CatBoostRegressor", package="catboost")

    def _leaf_counts(self) -> Iterable[int]:
        return self.estimator.get_tree_leaf_counts()

    def _leaves(self, X: Rows, n_trees: int) -> Any:
        return self.estimator.calc_leaf_indexes(X, ntree_end=n_trees)

    def _gains(self) -> FloatArray | None:
        model = self.estimator
        if model.get_embedding_feature_indices():  # for which CatBoost has no importances
            return None
        gains = model.feature_importances_  # kept from the fit, unless it was loaded from a file
        return np.nan_to_num(gains if np.ndim(gains) else model.get_feature_importance())

    def _why_no_split(self) -> str:
        return "no split changes its prediction. Teach rows with other features and labels."

    def _n_iterations(self) -> int:
        return self.estimator.tree_count_

    def _staged(self, X: Rows, ends: list[int]) -> Iterable[Any]:
        return (self._predict(X, ntree_end=end) for end in ends)


def _restrict_to_classes(settings: Params, classes: list[Any]) -> None:
    """Make the settings that list every class suit the `classes` that have a label so far."""
    weights, names, count = (settings.pop(name, None) for name in _BY_CLASS)
    if weights is not None and not isinstance(weights, dict):
        if names is None and len(weights) != len(classes):
            names = range(len(weights))
            if not set(classes) <= set(names):
                raise ValueError(
                    f"class_weights lists {len(weights)} weights, but the labels so far are "
                    f"{classes}. Give it as a dict by class, or give the learner its `classes`."
                )
        weights = dict(zip(classes if names is None else names, weights, strict=True))
    if weights is not None:
        settings["class_weights"] = {label: weights.get(label, 1) for label in classes}
    metrics = [settings.get(name) for name in ("eval_metric", "custom_metric", "custom_loss")]
    is_softmax = (count or 0) > 2 or "MultiClass" in str(metrics)
    if is_softmax and "objective" not in settings:
        settings.setdefault("loss_function", "MultiClass")
