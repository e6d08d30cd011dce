"""Changing how a user's estimator behaves, in a subclass that keeps its name and parameters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


class Wrapper:
    """A mixin that :func:`wrapped` puts in front of an estimator's class.

    It has no `get_params`, as XGBoost and LightGBM take the first base with one for their own.
    """

    _made_from: tuple[type, type]

    @classmethod
    def _methods_over(cls, base: type) -> dict[str, Any]:
        """Methods of the subclass that must be made from those of `base`."""
        return {}

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[type, ...], Any]:
        # pickle cannot find the class by its name.
        return _blank, self._made_from, self.__getstate__()


def wrapped(mixin: type[Wrapper], estimator: Any) -> Any:
    """The estimator with `mixin` in front of its class. Both share their settings and state."""
    if isinstance(estimator, mixin):
        return estimator
    view = _blank(mixin, type(estimator))
    vars(view).update(vars(estimator))
    return view


def _blank(mixin: type, base: type) -> Any:
    return object.__new__(_subclass(mixin, base))


@cache
def _subclass(mixin: Any, base: type) -> type:
    own = {"_made_from": (mixin, base), "__module__": base.__module__}
    return type(base.__name__, (mixin, base), mixin._methods_over(base) | own)


@contextmanager
def temporarily(settings: dict[str, Any], **changes: Any) -> Iterator[None]:
    """Change settings for one fit. A clone of the fitted model must get the user's own."""
    before = {name: settings[name] for name in changes if name in settings}
    settings.update(changes)
    try:
        yield
    finally:
        for name in changes:
            settings.pop(name, None)
        settings.update(before)
