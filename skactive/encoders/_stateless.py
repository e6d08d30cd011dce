"""Fitting a transformer without encoding anything, and refusing one that learns from the rows."""

import warnings
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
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
        if _is_step(transformer):
            yield transformer
        return
    lists = ("steps", "transformer_list", "transformers_", "transformers")
    named = next(getattr(transformer, name) for name in lists if hasattr(transformer, name))
    for step in [*(each[1] for each in named), getattr(transformer, "remainder", None)]:
        yield from steps_of(step)


def _is_step(step: Any) -> bool:
    return not isinstance(step, str | None)  # such as "passthrough"


def _first_step(transformer: Any) -> Any:
    """The step of a pipeline that can be fitted without encoding, or None."""
    has_one = isinstance(transformer, Pipeline) and _is_step(transformer.steps[0][1])
    return transformer.steps[0][1] if has_one else None


def state_of(transformer: Any) -> bytes:
    """The digest of what `fit` has left on a transformer, beyond marks that it was called."""
    if (first := _first_step(transformer)) is not None:
        return state_of(first)
    keeps_state = not isinstance(transformer, (FrozenEstimator, *COMPOSITES))
    keeps_state &= not hasattr(transformer, "_cache_identity")
    return identity(fitted_state(transformer) if keeps_state else {}, fitted=True)


def fitted_copy(transformer: Any, X: Rows, y: Any) -> Any:
    """A clone that is ready for :func:`encoding_by`."""
    fitted = clone(transformer)
    if isinstance(fitted, COMPOSITES):
        waiting = list(steps_of(fitted))
        if (first := _first_step(fitted)) is not None:
            fitted.steps[0] = fitted.steps[0][0], fitted_copy(first, X, y)
            waiting = waiting[len(list(steps_of(first))) :]
        for step in filter(_is_known_to_learn, waiting):
            raise learning_error(step)
        return fitted
    blank = state_of(fitted)
    fitted.fit(X, y)
    # A fit may load a model or draw seeded weights. Then other rows leave the same state.
    if (state := state_of(fitted)) != blank and state != _state_from_one_row(transformer, X, y):
        raise learning_error(transformer)
    return fitted


def _is_known_to_learn(step: Any) -> bool:
    """One's own classes have the tag `requires_fit` by default, and old hashers by mistake."""
    is_stateless = isinstance(step, FrozenEstimator | HashingVectorizer | FeatureHasher)
    is_known = type(step).__module__.startswith("sklearn.")
    return is_known and not is_stateless and get_tags(step).requires_fit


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
    """The function that encodes rows. It fits what :func:`fitted_copy` could not."""
    if not isinstance(transformer, Pipeline):
        is_ready = not isinstance(transformer, COMPOSITES)
        return transformer.transform if is_ready else _fitted_on_first_use(transformer)
    stages = [
        _fitted_on_first_use(step) if position else encoding_by(step)
        for position, (_, step) in enumerate(transformer.steps)
        if _is_step(step)
    ]
    return _in_turn(stages)


def _fitted_on_first_use(transformer: Any) -> Callable[[Rows], Rows]:
    """Rows are looked up before this fit, so its state is in no key, and it must leave none."""
    if isinstance(transformer, Pipeline):  # whose transform refuses a last step that looks unfitted
        steps = [step for _, step in transformer.steps if _is_step(step)]
        return _in_turn(list(map(_fitted_on_first_use, steps)))
    fitted, is_fitted = clone(transformer), False

    def encode(X: Rows) -> Rows:
        nonlocal is_fitted
        if is_fitted:
            return fitted.transform(X)
        output = None
        if isinstance(fitted, COMPOSITES):
            output = fitted.fit_transform(X)
        else:
            fitted.fit(X, None)
        for step in steps_of(fitted):
            if state_of(step) != state_of(clone(step)):
                raise learning_error(step)
        is_fitted = True
        return fitted.transform(X) if output is None else output

    return encode


def _in_turn(stages: list[Callable[[Rows], Rows]]) -> Callable[[Rows], Rows]:
    return lambda X: reduce(lambda rows, stage: stage(rows), stages, X)


def learning_error(transformer: Any) -> ValueError:
    name = type(transformer).__name__
    return ValueError(
        f"{name} learns from the rows in fit, or draws random numbers there, so cached vectors "
        f"would go stale. Fit it once and wrap it, as in FrozenEstimator({name}().fit(X)), or put "
        "it after the CachedEncoder in the pipeline."
    )
