"""Fitting a transformer without encoding anything, and refusing one that learns from the rows."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from skactive._data.rows import as_rows, n_rows, take
from skactive._typing import Rows
from skactive.encoders._identity import fitted_state, identity

#: To fit one of these is to run its steps, so that waits until there are rows to encode.
COMPOSITES = (Pipeline, FeatureUnion, ColumnTransformer)


def steps_of(transformer: Any) -> Iterator[Any]:
    """The transformers within a composite, at any depth, or else the transformer itself."""
    if not isinstance(transformer, COMPOSITES):
        if hasattr(transformer, "transform"):  # not "passthrough", "drop" or None
            yield transformer
        return
    lists = ("steps", "transformer_list", "transformers_", "transformers")
    named = next(getattr(transformer, name) for name in lists if hasattr(transformer, name))
    for step in [*(each[1] for each in named), getattr(transformer, "remainder", None)]:
        yield from steps_of(step)


def state_of(transformer: Any) -> bytes:
    """The digest of what `fit` has left on a transformer, beyond marks that it was called."""
    keeps_state = not isinstance(transformer, (FrozenEstimator, *COMPOSITES))
    keeps_state &= not hasattr(transformer, "_cache_identity")
    return identity(fitted_state(transformer) if keeps_state else {}, fitted=True)


def fitted_copy(transformer: Any, X: Rows, y: Any) -> Any:
    """A clone that is ready for :func:`encoding_by`."""
    if isinstance(transformer, COMPOSITES):
        for step in steps_of(transformer):
            is_known = type(step).__module__.startswith("sklearn.")
            if is_known and not isinstance(step, FrozenEstimator) and get_tags(step).requires_fit:
                raise learning_error(step)
        return clone(transformer)
    fitted = clone(transformer)
    blank = state_of(fitted)
    fitted.fit(X, y)
    # A fit may load a model or draw seeded weights. Then other rows leave the same state.
    if (state := state_of(fitted)) != blank and state != _state_from_one_row(transformer, X, y):
        raise learning_error(transformer)
    return fitted


def _state_from_one_row(transformer: Any, X: Rows, y: Any) -> bytes | None:
    X, probe = as_rows(X), clone(transformer)
    first = np.zeros(3 if n_rows(X) == 2 else 2, dtype=np.intp)
    try:
        with warnings.catch_warnings(action="ignore"):
            probe.fit(take(X, first), None if y is None else take(as_rows(y), first))
    except Exception:  # only a fit that looks at the rows can find them too few
        return None
    return state_of(probe)


def encoding_by(transformer: Any) -> Callable[[Rows], Rows]:
    """The function that encodes rows. It fits a composite as it encodes the first of them."""
    if not isinstance(transformer, COMPOSITES):
        return transformer.transform
    composite, is_fitted = clone(transformer), False

    def encode(X: Rows) -> Rows:
        nonlocal is_fitted
        if is_fitted and not isinstance(composite, Pipeline):
            return composite.transform(X)
        if is_fitted:  # Pipeline.transform refuses a last step whose fit leaves no mark
            for _, step in composite.steps:
                X = X if step in (None, "passthrough") else step.transform(X)
            return X
        output, is_fitted = composite.fit_transform(X), True
        for step in steps_of(composite):
            if state_of(step) != state_of(clone(step)):
                raise learning_error(step)
        return output

    return encode


def learning_error(transformer: Any) -> ValueError:
    name = type(transformer).__name__
    return ValueError(
        f"{name} learns from the rows in fit, or draws random numbers there, so cached vectors "
        f"would go stale. Fit it once and wrap it, as in FrozenEstimator({name}().fit(X)), or put "
        "it after the CachedEncoder in the pipeline."
    )
