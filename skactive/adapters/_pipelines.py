"""Taking a pipeline apart into its steps and its final model, and passing rows to them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from inspect import Parameter, signature
from itertools import filterfalse, takewhile
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skactive._data import as_rows, column_names, concat, n_rows, reordered, take
from skactive._data.dask import mapped
from skactive._data.memo import StepMemo
from skactive._data.rejected import trial_of
from skactive._data.rows import (
    check_row_count,
    is_read_by_row,
    may_be_several_inputs,
    several_inputs_error,
)
from skactive._typing import Rows

_QUICK_MODULES = (
    "sklearn.preprocessing.",
    "sklearn.impute._base",
    "sklearn.feature_selection.",
    "sklearn.decomposition._pca",
    "sklearn.decomposition._truncated_svd",
)
_MARKS_OF_A_FIT = ("n_features_in_", "feature_names_in_", "_sklearn_output_config")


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
    """The steps before the last that transform X. Samplers act during `fit` alone."""
    return [step for _, step in pipeline.steps[:-1] if hasattr(step, "transform")]


def is_pipeline(estimator: Any) -> bool:
    """Whether the estimator has steps of its own, perhaps frozen or within a search."""
    return isinstance(estimator, Pipeline) or bool(split(estimator)[0])


def samplers(estimator: Any) -> list[Any]:
    """The steps that add or drop rows during `fit`, as those of imbalanced-learn do."""
    if is_a(estimator, "BaseSearchCV"):
        return samplers(estimator.estimator)
    if not isinstance(estimator, Pipeline):
        return []
    *leading, last = (step for _, step in estimator.steps)
    return [step for step in leading if hasattr(step, "fit_resample")] + samplers(last)


def last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of the parameters of the last step of nested pipelines, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        step, estimator = estimator.steps[-1]
        prefix += f"{step}__"
    return prefix, estimator


def with_last_step(estimator: Any, new: Any) -> Any:
    """A shallow copy of nested pipelines that ends in `new`."""
    if is_a(estimator, "BaseSearchCV"):
        return with_last_step(getattr(estimator, "best_estimator_", estimator.estimator), new)
    if not isinstance(estimator, Pipeline):
        return new
    name, last = estimator.steps[-1]
    return copy(estimator).set_params(
        steps=[*estimator.steps[:-1], (name, with_last_step(last, new))]
    )


def transform(steps: Sequence[Any], X: Rows, memo: StepMemo | None = None) -> Rows:
    """X after the steps. Those that `memo` watches get only the rows that are new to them."""
    for step in steps:
        apply = partial(_checked, step.transform, step)
        X = apply(X) if memo is None else memo.through(unfrozen(step), apply, X)
    return X


def _checked(method: Callable[[Rows], Rows], step: Any, X: Rows) -> Rows:
    output = method(safe_for(step, X))
    check_row_count(output, n_rows(X), f"The step {type(step).__name__}")
    return output


def unfrozen(step: Any) -> Any:
    return unfrozen(step.estimator) if isinstance(step, FrozenEstimator) else step


def inner_steps(step: Any) -> list[Any] | None:
    """The transformers that a composite step runs, or None if it is not one."""
    if hasattr(step, "_inner_steps"):
        return step._inner_steps()
    if not is_a(step, "Pipeline", "FeatureUnion", "ColumnTransformer"):
        return None
    lists = ("steps", "transformer_list", "transformers_", "transformers")
    named = next(getattr(step, name) for name in lists if hasattr(step, name))
    parts = [each[1] for each in named]
    parts += [] if hasattr(step, "transformers_") else [getattr(step, "remainder", None)]
    return [part for part in parts if hasattr(part, "transform")]


def is_quick(step: Any) -> bool:
    """Whether the step takes less time to transform a row than a memo takes to know it again."""
    if (parts := inner_steps(step := unfrozen(step))) is not None:
        return all(map(is_quick, parts))
    runs_no_function = isinstance(getattr(step, "func", None), np.ufunc | None)
    return type(step).__module__.startswith(_QUICK_MODULES) and runs_no_function


def has_learned(step: Any) -> bool:
    """Whether the fit of a step may have left on it anything that other rows would change."""
    if isinstance(step, FrozenEstimator):
        return False
    if (parts := inner_steps(step)) is not None:
        return any(map(has_learned, parts))
    if is_a(step, "CachedEncoder", package="skactive") or is_a(step, "FunctionTransformer"):
        return False
    own = step.get_params(deep=False) if hasattr(step, "get_params") else {}
    left = (value for name, value in vars(step).items() if name not in (*own, *_MARKS_OF_A_FIT))
    return not all(isinstance(value, bool | None) for value in left)


def safe_for(step: Any, X: Rows) -> Rows:
    """X, or a copy of it if the step, or a pipeline that it is, works in place."""
    parts = [step, *(part for _, part in getattr(step, "steps", ()))]
    return concat([X]) if any(getattr(part, "copy", None) is False for part in parts) else X


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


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


def fit_unsupervised(
    steps: Sequence[Any], X: Rows, memo: StepMemo | None = None
) -> tuple[list[Any], Rows]:
    """Clones of the steps before the first supervised one, fitted on X, and X after them."""
    fitted = []
    for step in takewhile(lambda step: not is_supervised(step), steps):
        fitted.append(step := clone(step))
        if is_quick(step) or inner_steps(step) is None:
            apply = step.fit(safe_for(step, X), None).transform
        else:  # its `fit` would run the steps within it, too
            apply = step.fit_transform
        apply = partial(_checked, apply, step)
        X = apply(X) if memo is None else memo_of([step], memo).through(unfrozen(step), apply, X)
    return fitted, X


def memo_of(steps: Sequence[Any], memo: StepMemo) -> StepMemo:
    """`memo`, which now watches those of the fitted steps that are worth it."""
    for step in filterfalse(is_quick, steps):
        memo.watch(unfrozen(step))
    return memo


def split_unsupervised(estimator: Any) -> tuple[list[Any], Any]:
    """A Pipeline's leading transformers that need no labels, and the estimator without them."""
    if not isinstance(estimator, Pipeline):
        return [], estimator
    leading, steps = [], list(estimator.steps)
    for index, (name, step) in enumerate(steps[:-1]):
        if hasattr(step, "fit_resample") or (hasattr(step, "transform") and is_supervised(step)):
            break
        leading += [step] * hasattr(step, "transform")
        steps[index] = name, "passthrough"  # so the names of fit arguments still hold
    return leading, copy(estimator).set_params(steps=steps)


def in_fitted_order(fitted: Any, X: Rows) -> Rows:
    """X with its columns in the order in which the estimator was fitted on them."""
    steps, final = split(fitted)
    if (names := column_names(X)) is None and steps:
        return X
    if names is not None:
        X = reordered(X, getattr(_first_step(fitted), "feature_names_in_", None))
    if not steps and n_rows(X) and _has_other_columns(final, X):
        # Strategies read a model's trees or weights directly, which would skip its own check.
        final.predict(take(X, slice(1)))
    return X


def arranged(fitted: Any, X: Rows, X_labeled: Rows = None) -> Rows:
    """Rows to predict on, with their columns in the order of the model, or of its labelled rows."""
    X = as_rows(X) if is_read_by_row(X) else X
    check_texts(fitted, X, "X")
    for names in (column_names(X_labeled), getattr(_first_step(fitted), "feature_names_in_", None)):
        X = X if names is None else mapped(partial(reordered, names=names), X)
    return X


def as_expected_by(estimator: Any, X: Rows, name: str) -> Rows:
    """Rows for an estimator that is yet to be fitted. A frozen start knows its columns already."""
    check_texts(estimator, X, name)
    steps, _ = split(estimator)
    starts_frozen = isinstance(steps[0] if steps else estimator, FrozenEstimator)
    return mapped(partial(in_fitted_order, estimator), X) if starts_frozen else X


def check_texts(estimator: Any, X: Rows, name: str) -> None:
    """Raise for a table before a text vectoriser, which would take the column names for texts."""
    if len(getattr(X, "shape", ())) != 2 and not isinstance(X, Mapping):
        return
    if (vectorizer := _vectorizer(_first_step(estimator))) is None:
        return
    names = column_names(take(X, slice(1)))
    takes_rows = any(
        map(callable, (vectorizer.analyzer, vectorizer.preprocessor, vectorizer.tokenizer))
    )
    if names is None and takes_rows:  # a row of an array can be a list of tokens
        return
    column = f"{name}[:, 0]" if names is None else f"{name}[{names[0]!r}]"
    raise ValueError(
        f"{type(vectorizer).__name__} takes one text for each row, but {name} is a table. Pass the "
        f"column of text, such as {column}, or choose it with a ColumnTransformer."
    )


def takes_texts(estimator: Any) -> bool:
    """Whether the estimator starts with a text vectoriser, which cannot take a table."""
    return _vectorizer(_first_step(estimator)) is not None


def check_pool(estimator: Any, X: Rows) -> None:
    """Raise for `[lefts, rights]`, which would pass for a pool of two rows."""
    is_net = is_a(split(estimator)[1], "NeuralNet", package="skorch")
    if not may_be_several_inputs(X, min_ndim=1 if is_net else 2):
        return
    if not is_frozen(estimator) or trial_of(estimator.predict, X)(np.arange(1)) is not None:
        raise several_inputs_error(X, "X_pool")


def _first_step(estimator: Any) -> Any:
    steps, final = split(estimator)
    first = steps[0] if steps else final
    first = first.estimator if isinstance(first, FrozenEstimator) else first
    if not isinstance(first, Pipeline):
        return first
    return _first_step([*transformers(first), first.steps[-1][1]][0])


def _vectorizer(step: Any) -> Any:
    if is_a(step, "CachedEncoder", "FewShotClassifier", package="skactive"):
        return _vectorizer(
            _first_step(getattr(step, "transformer", getattr(step, "encoder", None)))
        )
    if isinstance(step, FeatureUnion):
        parts = (_vectorizer(_first_step(part)) for _, part in step.transformer_list)
        return next((part for part in parts if part is not None), None)
    return step if is_a(step, "_VectorizerMixin") else None


def _has_other_columns(fitted: Any, X: Rows) -> bool:
    names, known = column_names(X), getattr(fitted, "feature_names_in_", None)
    if names is not None and known is not None:
        return names != list(known)
    is_table = len(getattr(X, "shape", ())) == 2
    return is_table and X.shape[1] != getattr(fitted, "n_features_in_", X.shape[1])
