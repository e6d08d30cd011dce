"""Taking a pipeline apart into its transformers and its final model."""

from collections.abc import Sequence
from inspect import Parameter, signature
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skactive._data import concat, n_rows
from skactive._data.rows import check_row_count
from skactive._typing import Rows


def is_a(estimator: Any, *names: str, package: str = "sklearn") -> bool:
    """`isinstance` by class name, which spares importing every family of models."""
    return any(
        kind.__name__ in names and kind.__module__.partition(".")[0] == package
        for kind in type(estimator).__mro__
    )


def split(estimator: Any) -> tuple[list[Any], Any]:
    """The transformers that X passes through, and the model that they feed."""
    if isinstance(estimator, FrozenEstimator):
        steps, final = split(estimator.estimator)
        return [FrozenEstimator(step) for step in steps], final
    if isinstance(estimator, Pipeline):
        steps, final = split(estimator.steps[-1][1])
        return [*transformers(estimator), *steps], final
    if is_a(estimator, "BaseSearchCV"):
        return split(getattr(estimator, "best_estimator_", estimator.estimator))
    return [], estimator


def transformers(pipeline: Pipeline) -> list[Any]:
    """The steps before the last that transform X. Resamplers act during `fit` alone."""
    return [step for _, step in pipeline.steps[:-1] if hasattr(step, "transform")]


def transform(steps: Sequence[Any], X: Rows) -> Rows:
    n = n_rows(X) if steps else 0
    for step in steps:
        X = step.transform(safe_for(step, X))
        check_row_count(X, n, f"The step {type(step).__name__}")
    return X


def safe_for(step: Any, X: Rows) -> Rows:
    """X, or a copy of it if the step, or a pipeline that it is, works in place."""
    parts = [step, *(part for _, part in getattr(step, "steps", ()))]
    return concat([X]) if any(getattr(part, "copy", None) is False for part in parts) else X


def is_frozen(estimator: Any) -> bool:
    """Whether fitting leaves the estimator as it is."""
    if isinstance(estimator, Pipeline):
        return all(map(is_frozen, [*transformers(estimator), estimator.steps[-1][1]]))
    return isinstance(estimator, FrozenEstimator)


def is_supervised(step: Any) -> bool:
    """Whether fitting the step, or any estimator within it, needs labels."""
    if isinstance(step, FrozenEstimator):
        return False
    y = signature(step.fit).parameters.get("y")
    if y is not None and y.default is Parameter.empty:
        return True
    if hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required:
        return True
    if is_a(step, "_BaseFilter"):  # SelectKBest and its kin, whose tags leave it to score_func
        return True
    if is_a(step, "IterativeImputer"):  # its regressor predicts features
        return False
    parts = step.get_params(deep=True).values() if hasattr(step, "get_params") else ()
    return any(is_supervised(part) for part in parts if hasattr(part, "fit"))


def fit_unsupervised(steps: Sequence[Any], X: Rows) -> list[Any]:
    """Clones of the steps before the first supervised one, fitted on X."""
    fitted = []
    for step in steps:
        if is_supervised(step):
            break
        fitted.append(clone(step))
        X = transform([fitted[-1].fit(safe_for(step, X), None)], X)
    return fitted
