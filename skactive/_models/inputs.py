"""Rows as an estimator expects them, or a refusal of those that it would misread in silence."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from skactive._models.families import family_of
from skactive._models.steps import is_a, is_frozen, split, transformers
from skactive._pool import column_names, n_rows, reordered, take
from skactive._pool.blocks import mapped
from skactive._pool.rejected import trial_of
from skactive._pool.rows import may_be_several_inputs, several_inputs_error
from skactive._typing import Rows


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
    check_texts(fitted, X, "X")
    for names in (column_names(X_labeled), getattr(_first_step(fitted), "feature_names_in_", None)):
        X = X if names is None else mapped(partial(reordered, names=names), X)
    return X


def conformed(estimator: Any, X: Rows, name: str) -> Rows:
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


def check_pool(estimator: Any, X: Rows) -> None:
    """Raise for `[lefts, rights]`, which would pass for a pool of two rows."""
    is_net = family_of(split(estimator)[1]).has_layers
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
