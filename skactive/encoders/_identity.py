"""A digest of all that decides a transformer's output, which is the same after a restart."""

import copyreg
import inspect
import io
import os
import pickle
import sys
import threading
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from skactive._data.keys import content_key
from skactive.encoders._code import (
    is_library_class,
    is_library_file,
    variables,
    written_attributes,
)

_SCALARS = (str, bytes, int, float, bool, type(None))
_PLUMBING = (io.TextIOWrapper, type(threading.Lock()), type(threading.RLock()))
_BOOKKEEPING = {
    "n_features_in_",
    "feature_names_in_",
    "_metadata_request",
    "_parent_callback_ctx",
    "_sklearn_output_config",
    "_stop_words_id",  # an address, kept by scikit-learn's vectorisers
}


def identity(value: Any, *, fitted: bool = False) -> bytes:
    """The digest of `value`. Estimators count by their settings, and with `fitted` their state."""
    return _Digester().digest(value, fitted)


def fitted_state(estimator: Any) -> dict[str, Any]:
    """The attributes that are no parameters, apart from marks of a fit and `transform`'s notes."""
    left_out = {*_BOOKKEEPING, *estimator.get_params(deep=False)}
    left_out |= _written_by(getattr(estimator, "transform", None)) - _written_by(estimator.fit)
    return {
        name: value
        for name, value in sorted(vars(estimator).items())
        if name not in left_out and not (value is True and "fit" in name)
    }


def _written_by(method: Any) -> frozenset[str]:
    code = getattr(inspect.unwrap(method), "__code__", None)
    return frozenset() if code is None else written_attributes(code)


def _methods(cls: type) -> dict[str, FunctionType]:
    methods = {}
    for name, member in sorted(vars(cls).items()):
        for holder in ("fget", "func", "__func__"):  # properties, class and static methods
            member = getattr(member, holder, member)
        if isinstance(member, FunctionType) and isinstance(inspect.unwrap(member), FunctionType):
            methods[name] = inspect.unwrap(member)
    return methods


def _counters(cls: type) -> set[str]:
    """The attributes that the class's own methods change, which are therefore no constants."""
    own = [base for base in cls.__mro__ if not is_library_class(base)]
    return {name for base in own for each in _methods(base).values() for name in _written_by(each)}


def _name(value: Any) -> list[Any]:
    module = (value.__module__ or "").replace("__mp_main__", "__main__")
    package = sys.modules.get(module.partition(".")[0])
    return [module, value.__qualname__, str(getattr(package, "__version__", ""))]


def _is_found_by_name(function: FunctionType) -> bool:
    """False for lambdas and closures, and for a library's wrapper around one's own function."""
    original = getattr(inspect.unwrap(function), "__code__", function.__code__)
    return "<" not in function.__qualname__ and is_library_file(original.co_filename)


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "get_params") or hasattr(type(value), "state_dict")


def _computes(value: Any) -> bool:
    """Whether `value.add(...)` may give a result, as for a tensor, and is no entry in a log."""
    return _is_model(value) or (hasattr(type(value), "add") and not isinstance(value, set))


def _is_plain_variable(value: Any) -> bool:
    return isinstance(value, (*_SCALARS, list, dict, set, os.PathLike))


def _is_constant(value: Any) -> bool:
    return isinstance(value, (*_SCALARS, tuple, frozenset, np.ndarray, np.generic))


class _Digester:
    """Walks an object as pickle would, but takes code by content and is blind to addresses."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, bool, bool], tuple[Any, bytes]] = {}
        self._depth = 0

    def digest(self, value: Any, fitted: bool, in_class: bool = False) -> bytes:
        key = id(value), fitted, in_class
        if key not in self._seen:
            # The value is kept so that its address is not used again. The stand-in ends a cycle.
            self._seen[key] = value, b"cycle %d" % self._depth
            self._depth += 1
            self._seen[key] = value, content_key(self._parts(value, fitted, in_class))
            self._depth -= 1
        return self._seen[key][1]

    def _each(self, values: Any, fitted: bool = True, in_class: bool = False) -> list[Any]:
        return [
            value if type(value) in _SCALARS else [self.digest(value, fitted, in_class)]
            for value in values
        ]

    def _parts(self, value: Any, fitted: bool, in_class: bool) -> Any:
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *self._each(value, fitted, in_class)]
        if kind is dict:
            return ["dict", self._each(value, fitted), self._each(value.values(), fitted, in_class)]
        if kind in (set, frozenset):
            return {content_key(each) for each in self._each(value, fitted)}
        if isinstance(value, np.ndarray) and value.dtype.kind == "O":
            return ["cells", value.shape, self._each(value.ravel().tolist(), fitted)]
        if kind in _SCALARS or _is_data(value):
            return ["data", value]
        if isinstance(value, type):
            return ["class", *(self._class(base, _counters(value)) for base in value.__mro__)]
        if isinstance(value, FunctionType):
            return self._function(value, in_class)
        if isinstance(value, MethodType):
            return ["method", *self._each([value.__func__, value.__self__])]
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars
            return ["code", value.co_code, names, self._each(value.co_consts)]
        if isinstance(value, ModuleType):
            return ["module", value.__name__]
        if isinstance(value, _PLUMBING):
            return ["plumbing"]
        if isinstance(value, BaseEstimator):
            return self._estimator(value, fitted)
        return self._object(value, in_class)

    def _estimator(self, estimator: Any, fitted: bool) -> list[Any]:
        if isinstance(estimator, FrozenEstimator):
            return ["frozen", self.digest(estimator.estimator, True)]
        output = getattr(estimator, "_sklearn_output_config", {}).get("transform", "default")
        if hasattr(estimator, "_cache_identity"):
            return ["own", output, *self._each(estimator._cache_identity(), fitted)]
        settings = estimator.get_params(deep=False)
        parts = [type(estimator), settings]
        if fitted:
            parts += [fitted_state(estimator), getattr(estimator, "feature_names_in_", None)]
        return ["estimator", output, *self._each(parts, fitted)]

    def _class(self, cls: type, counters: set[str]) -> list[Any]:
        """Its name and, as one's own code is edited, its methods and constants."""
        if is_library_class(cls):
            return _name(cls)
        methods = _methods(cls)
        constants = {
            name: each
            for name, each in sorted(vars(cls).items())
            if _is_constant(each) and name not in counters and not name.startswith("__")
        }
        code = self._each(methods.values(), in_class=True)
        return [_name(cls), list(methods), code, self.digest(constants, True)]

    def _function(self, function: FunctionType, in_class: bool) -> list[Any]:
        code = function.__code__
        is_installed = is_library_file(code.co_filename)
        if is_installed and _is_found_by_name(function):
            return ["function", *_name(function)]
        read, changed = variables(code)
        used = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                used[name] = cell.cell_contents
        if not is_installed:
            for name in sorted((read | changed) & function.__globals__.keys() - used.keys()):
                # The settings of a class are its parameters, so its module's variables are not.
                if not (in_class and _is_plain_variable(function.__globals__[name])):
                    used[name] = function.__globals__[name]
        used = {name: each for name, each in used.items() if name not in changed or _computes(each)}
        definition = self._each([code, function.__defaults__, function.__kwdefaults__])
        return ["function", definition, list(used), self._each(used.values(), in_class=in_class)]

    def _object(self, value: Any, in_class: bool) -> list[Any]:
        reducer = copyreg.dispatch_table.get(type(value))
        try:
            recipe: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except (TypeError, RuntimeError, pickle.PicklingError) as error:
            if in_class:  # a connection or a client, whose answers no digest could cover
                return ["service", *_name(type(value))]
            raise TypeError(
                f"CachedEncoder cannot tell this transformer from others, as it depends on a "
                f"{type(value).__name__}, whose content cannot be read ({error}). Write a "
                "transformer class whose parameters name the model, and make that object in its "
                "transform."
            ) from error
        if isinstance(recipe, str):
            wrapped = self._each([getattr(value, "__wrapped__", None)])
            return ["global", getattr(value, "__module__", None), recipe, wrapped]
        items = [None if each is None else list(each) for each in recipe[3:5]]
        return ["object", *self._each([*recipe[:3], *items], in_class=in_class)]


def _is_data(value: Any) -> bool:
    is_tensor = hasattr(type(value), "untyped_storage")
    is_array = isinstance(value, np.ndarray | np.generic | os.PathLike)
    return is_array or is_tensor or sparse.issparse(value)
