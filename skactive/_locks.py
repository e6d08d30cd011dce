"""One thread at a time in the methods that change an object."""

from collections.abc import Callable
from functools import wraps
from threading import Lock, RLock
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

Method = TypeVar("Method", bound=Callable[..., Any])

# Kept outside the objects, which must stay fit to pickle, copy and clone, and only while in use.
_LOCKS: WeakValueDictionary[int, Any] = WeakValueDictionary()
_GUARD = Lock()


def locked(method: Method) -> Method:
    """Make threads take turns in all the methods of one object that have this decorator."""

    @wraps(method)
    def in_turn(self: Any, *arguments: Any, **named: Any) -> Any:
        with _GUARD:
            lock = _LOCKS.setdefault(id(self), RLock())
        with lock:
            return method(self, *arguments, **named)

    return cast(Method, in_turn)
