"""Fitting faithful copies of the user's estimator, from scratch or from where it was."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from itertools import count
from numbers import Number
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skactive._data import concat, n_rows
from skactive._typing import Rows
from skactive.adapters._decisions import PropagationAdapter
from skactive.adapters._pipelines import (
    is_a,
    is_frozen,
    is_supervised,
    last_step,
    samplers,
    split,
    transform,
    with_last_step,
)
from skactive.adapters._registry import adapter_class, fit_policy

_REMEDY = "Wrap the model in SelfTrainingClassifier, or leave X_unlabeled out."
_MINUS_ONE = (
    "A semi-supervised classifier takes the label -1 for 'unlabelled'. Pass such rows as "
    "X_unlabeled, and if -1 is a real class, give it another name."
)
_SWALLOWED = "Training interrupted by user"


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise KeyboardInterrupt even if the model swallows it and returns half trained.

    scikit-learn's perceptrons and skorch's nets both do. skorch's early stopping raises the same
    exception and must stay swallowed, so it is the signal that is watched.
    """
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    interrupts: list[KeyboardInterrupt] = []

    def record(*arguments: Any) -> None:
        try:
            previous(*arguments)
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)
            raise

    signal.signal(signal.SIGINT, record)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", _SWALLOWED)
            yield
    except UserWarning as warning:
        if not str(warning).startswith(_SWALLOWED):
            raise
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupts:
        raise KeyboardInterrupt


@interruptible()
def fit_copy(
    estimator: Any,
    X: Rows,
    y: Any,
    params: Mapping[str, Any],
    seed: int,
    classes: Any = None,
    X_unlabeled: Rows = None,
) -> Any:
    """A copy of `estimator`, fitted from scratch. `classes` are all that can occur, if known."""
    if is_frozen(estimator):
        return _wrapped_frozen(estimator, classes)
    fitted = fresh_copy(estimator, seed, classes)
    if X_unlabeled is not None or is_semi_supervised(fitted):
        _fit_with_unlabeled(fitted, X, y, X_unlabeled, route_params(estimator, params))
    else:
        fitted.fit(X, y, **route_params(estimator, params))
    return fitted


def fresh_copy(estimator: Any, seed: int, classes: Any = None) -> Any:
    """An unfitted clone that is seeded, and that never writes into its input."""
    fresh = _wrapped(faithful_clone(estimator), classes)
    if isinstance(fresh, FrozenEstimator):
        return fresh
    seeds = (each % 2**32 for each in count(seed))  # so that like members of an ensemble differ
    set_seeds(fresh, seeds)
    return fresh


def without_seeds(estimator: Any) -> Any:
    """A clone whose seeds are None, so that each copy of it can be given its own."""
    fresh = faithful_clone(estimator)
    names = [name for name, _ in _settings(fresh) if name.rpartition("__")[2] == "random_state"]
    return fresh.set_params(**dict.fromkeys(names))


def faithful_clone(estimator: Any) -> Any:
    return with_lost_settings(tolerant_clone(estimator), estimator)


def tolerant_clone(estimator: Any, own_clone: Callable[[], Any] | None = None) -> Any:
    """`clone`, also of a model whose `get_params` gives copies, as CatBoost's does.

    scikit-learn takes that for a constructor that changes its arguments.
    """
    try:
        return clone(estimator, safe=False) if own_clone is None else own_clone()
    except RuntimeError:
        if isinstance(estimator, dict):
            return {name: tolerant_clone(value) for name, value in estimator.items()}
        if isinstance(estimator, list | tuple):
            return type(estimator)(map(tolerant_clone, estimator))
        copied = type(estimator)(**tolerant_clone(estimator.get_params(deep=False)))
        if _differing(estimator, copied):
            raise
    for name in vars(estimator).keys() & {"_metadata_request", "_sklearn_output_config"}:
        setattr(copied, name, deepcopy(getattr(estimator, name)))
    return copied


def with_lost_settings(cloned: Any, original: Any) -> Any:
    """A clone, with the settings that a part's own way of cloning dropped, as Keras's does."""
    if isinstance(original, FrozenEstimator):
        return cloned
    for name, part in [("", original), *_settings(original)]:
        own_way = getattr(type(part), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
        if own_way is BaseEstimator.__sklearn_clone__ or isinstance(part, FrozenEstimator | type):
            continue
        copied = cloned.get_params()[name] if name else cloned
        if lost := _differing(part, copied):
            copied.set_params(**deepcopy(lost))
        if lost and (lost := _differing(part, copied)):
            raise ValueError(
                f"A clone of {type(part).__name__} loses its settings {list(lost)}, and set_params "
                "does not restore them. Wrap it in an estimator that sets them in `fit`."
            )
    return cloned


def route_params(estimator: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """`params` as `estimator.fit` takes them. A plain `sample_weight` is for the last step."""
    routed = dict(params)
    if "sample_weight" not in routed or get_config()["enable_metadata_routing"]:
        return routed
    if resampling := samplers(estimator):
        raise TypeError(
            f"sample_weight cannot follow the rows through {type(resampling[0]).__name__}, which "
            "adds or drops some. Leave out the weights, or replace the sampler by class_weight."
        )
    prefix, final = last_step(estimator)
    while is_a(final, "BaseSearchCV") and isinstance(final.estimator, Pipeline):
        inner, final = last_step(final.estimator)
        prefix += inner
    adapter_class(final).fit_policy.check_sample_weight(final)
    routed[f"{prefix}sample_weight"] = routed.pop("sample_weight")
    return routed


def check_incremental(estimator: Any) -> None:
    """Raise unless `refit="incremental"` means something for this estimator."""
    final = split(estimator)[1]
    if not (hasattr(final, "partial_fit") or hasattr(final, "warm_start") or is_frozen(estimator)):
        raise ValueError(
            f"refit='incremental' needs partial_fit or warm_start, and {type(final).__name__} has "
            "neither. Use refit='scratch', or refit='lazy' to fit less often."
        )


def can_continue(fitted: Any) -> bool:
    """Whether :func:`continue_fit` would learn from new rows of the known classes."""
    if samplers(fitted):  # a sampler must see all the rows to balance them
        return False
    final = last_step(fitted)[1]
    if hasattr(final, "partial_fit"):
        return True
    return hasattr(final, "warm_start") and fit_policy(final).warm_start_learns


def continues_on_new_rows(fitted: Any) -> bool:
    """True for most models' `partial_fit`. A net or a warm start goes over all rows again."""
    final = split(fitted)[1]
    return hasattr(final, "partial_fit") and not fit_policy(final).partial_fit_on_all_rows


@interruptible()
def continue_fit(fitted: Any, X: Rows, y: Any, params: Mapping[str, Any]) -> Any:
    """A copy of `fitted` whose last step has gone on learning. The other steps stay as they are."""
    updated = deepcopy(fitted)
    steps, final = split(updated)
    own = last_step_params(updated, params)
    if hasattr(final, "partial_fit"):
        final.partial_fit(transform(steps, X), y, **own)
    else:
        final.set_params(warm_start=True).fit(transform(steps, X), y, **own)
    return updated


def last_step_params(estimator: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a pipeline's fit arguments that are for its last step, without their prefix."""
    prefix = last_step(estimator)[0]
    own = {name.removeprefix(prefix): value for name, value in params.items()}
    return {name: value for name, value in own.items() if "__" not in name}


def outline(estimator: Any) -> list[Any]:
    """The estimator's types and plain settings, by which a later `set_params` shows."""
    settings = [] if is_frozen(estimator) else _settings(estimator)
    return [_plain(estimator), *((name, _plain(value)) for name, value in settings)]


def is_semi_supervised(estimator: Any) -> bool:
    """Whether the model is known to learn from rows marked -1."""
    final = split(estimator)[1]
    if fit_policy(final).learns_from_pool:
        return learns_from_pool(estimator)
    is_ours = getattr(final, "_takes_unlabeled", False)
    return is_ours or is_a(final, "SelfTrainingClassifier", "BaseLabelPropagation")


def learns_from_pool(estimator: Any) -> bool:
    """Whether the model wants the pool, and nothing around it would take -1 for a class."""
    if not fit_policy(estimator).learns_from_pool or is_frozen(estimator) or samplers(estimator):
        return False
    is_searched = is_a(last_step(estimator)[1], "BaseSearchCV")
    return not (is_searched or any(map(is_supervised, split(estimator)[0])))


def starts_without_labels(estimator: Any) -> bool:
    """Whether the model can be fitted before the first label."""
    final = split(estimator)[1]
    return learns_from_pool(estimator) and not fit_policy(final).needs_labels(final)


def why_cannot_fit(estimator: Any, y: np.ndarray) -> str | None:
    """Why these labels are too few for the model or for one of its samplers, or None."""
    parts = [*samplers(estimator), split(estimator)[1]]
    return next(filter(None, (fit_policy(part).why_cannot_fit(part, y) for part in parts)), None)


def check_takes_unlabeled(estimator: Any) -> None:
    """Raise if the model is known to take the marker for a label. Others show it in a fit."""
    steps, final = split(estimator)
    is_known = type(final).__module__.partition(".")[0] in ("sklearn", "skorch")
    if not is_classifier(final) or (is_known and not is_semi_supervised(final)):
        raise ValueError(
            f"X_unlabeled needs a semi-supervised classifier, and {type(final).__name__} is not "
            f"one. {_REMEDY}"
        )
    if is_a(estimator, "BaseSearchCV") or any(map(is_supervised, steps)):
        raise ValueError(
            "A search or a supervised step before a semi-supervised classifier would take "
            "'unlabelled' for a class. Move it inside that classifier's own estimator."
        )


def _fit_with_unlabeled(
    fresh: Any, X: Rows, y: np.ndarray, X_unlabeled: Rows, params: Mapping[str, Any]
) -> None:
    """Fit `fresh` on the labelled rows, followed by any others under the marker."""
    if (marker := fit_policy(fresh).unlabeled_marker) in y.tolist():
        raise ValueError(_MINUS_ONE)
    final, n_extra = split(fresh)[1], 0 if X_unlabeled is None else n_rows(X_unlabeled)
    if n_extra:
        check_takes_unlabeled(fresh)
        X = concat([X, X_unlabeled]) if len(y) else X_unlabeled
    X = [] if X is None else X
    params = {
        name: np.append(value, np.ones(n_extra)) if name.endswith("sample_weight") else value
        for name, value in params.items()
    }
    if PropagationAdapter.handles(final):  # which cannot sort strings with -1
        classes, codes = np.unique(y, return_inverse=True)
        fresh.fit(X, np.append(codes, np.full(n_extra, marker)), **params)
        final.classes_, final.transduction_ = classes, classes[final.transduction_]
        return
    # Booleans would turn into numbers beside the marker. Only our own models can keep them.
    kept_apart = "USb" if getattr(final, "_takes_unlabeled", False) else "US"
    labels = y.astype(object) if y.dtype.kind in kept_apart else y
    known = list(fresh.fit(X, np.append(labels, np.full(n_extra, marker)), **params).classes_)
    if marker in known:
        raise ValueError(f"{type(final).__name__} took 'unlabelled' for a class. {_REMEDY}")
    if -1 in y.tolist() and -1 not in known:
        raise ValueError(_MINUS_ONE)


def _settings(estimator: Any) -> list[tuple[str, Any]]:
    """The parameters at every depth, except within frozen parts."""
    settings = sorted(estimator.get_params(deep=True).items())
    frozen = tuple(f"{name}__" for name, value in settings if isinstance(value, FrozenEstimator))
    return [(name, value) for name, value in settings if not name.startswith(frozen)]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return repr(value) if isinstance(value, str | Number | None) else type(value).__name__


def _differing(original: Any, copied: Any) -> dict[str, Any]:
    def comparable(value: Any) -> Any:
        return _plain(list(value.items()) if isinstance(value, dict) else value)

    kept, settings = copied.get_params(deep=False), original.get_params(deep=False).items()
    return {
        name: value for name, value in settings if comparable(value) != comparable(kept.get(name))
    }


def set_seeds(fresh: Any, seeds: Iterator[int]) -> None:
    """Fill each `random_state=None`: of parameters, of splitters, and of a search's candidates."""
    settings, changes = _settings(fresh), dict[str, Any]()
    for name, value in settings:
        own = name.rpartition("__")[2]
        if own == "random_state" and value is None:
            changes[name] = next(seeds)
        elif own in ("copy", "copy_X", "copy_X_train") and value is False:
            changes[name] = True
    fresh.set_params(**changes)
    for name, value in settings:
        for grid in _grids(name, value):
            _seed_candidates(grid, seeds)
        _seed_splitter(value, seeds)


def _grids(name: str, value: Any) -> list[Any]:
    """The grids of a search, if this setting holds them."""
    if name.rpartition("__")[2] not in ("param_grid", "param_distributions"):
        return []
    return [value] if isinstance(value, Mapping) else value


def _seed_candidates(grid: Mapping[str, Any], seeds: Iterator[int]) -> None:
    for options in grid.values():
        for option in options if isinstance(options, list | tuple) else ():
            _seed_splitter(option, seeds)
            if _is_model(option) and not isinstance(option, FrozenEstimator):
                set_seeds(option, seeds)


def _seed_splitter(value: Any, seeds: Iterator[int]) -> None:
    is_random = hasattr(value, "get_n_splits") and getattr(value, "shuffle", True)
    if is_random and getattr(value, "random_state", 0) is None:
        value.random_state = next(seeds)


def _wrapped(fresh: Any, classes: Any) -> Any:
    """A clone in which each model is the one that its family's policy wants fitted."""
    if isinstance(fresh, FrozenEstimator):
        return _wrapped_frozen(fresh, classes)
    final = split(fresh)[1]
    for name, part in _settings(fresh):
        for grid in _grids(name, part):
            _wrap_candidates(grid)
        if isinstance(part, FrozenEstimator):
            new = _wrapped_frozen(part, classes)
        elif hasattr(part, "fit"):  # an ensemble renames the classes for its members
            new = adapter_class(part).fit_policy.wrap(part, classes if part is final else None)
        else:
            continue
        if new is not part:
            fresh.set_params(**{name: new})
    return adapter_class(fresh).fit_policy.wrap(fresh, classes)


def _wrap_candidates(grid: dict[str, Any]) -> None:
    for name, options in grid.items():
        if isinstance(options, list | tuple):
            grid[name] = [_wrapped(each, None) if _is_model(each) else each for each in options]


def _is_model(value: Any) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def _wrapped_frozen(estimator: Any, classes: Any) -> Any:
    """`estimator` itself, unless its policy puts something in the place of its last step."""
    if isinstance(estimator, FrozenEstimator):
        inner = _wrapped_frozen(estimator.estimator, classes)
        return estimator if inner is estimator.estimator else FrozenEstimator(inner)
    if not isinstance(estimator, Pipeline):
        return adapter_class(estimator).fit_policy.wrap_fitted(estimator, classes)
    last = last_step(estimator)[1]
    new = _wrapped_frozen(last, classes)
    return estimator if new is last else with_last_step(estimator, new)
