"""Plumbing that any layer may use: parameters, locks, whole files and progress bars."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from threading import Lock, RLock
from typing import Any, TypeVar, cast, dataclass_transform
from weakref import WeakValueDictionary

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

# Kept outside the objects, which must stay fit to pickle, copy and clone, and only while in use.
_LOCKS: WeakValueDictionary[int, Any] = WeakValueDictionary()
_GUARD = Lock()


@dataclass_transform(eq_default=False)
def with_parameters(cls: type[T]) -> type[T]:
    """Write an estimator's `__init__` from its annotated attributes.

    The defaults stay on the class, so a pickle from before a parameter existed gets its default.
    """
    return dataclass(cls, eq=False, repr=False)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block succeeds.

    If someone else writes to `path` meanwhile, their file stays.
    """
    if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
        yield path
        return
    target = path.resolve()  # so that a link stays a link
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it.")
    if (before := _version(target)) and not os.access(target, os.W_OK):
        raise PermissionError(f"{path} is read-only. Make it writable, or choose another name.")
    draft = target.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if _version(target) not in (before, None):
            raise FileExistsError(
                f"{path} was changed by someone else while its new content was being made, and "
                "was left as it is. Look at it, or choose another name."
            )
        if before:
            with suppress(OSError):  # not every file system has permissions
                shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


def locked(method: Method) -> Method:
    """Make threads take turns in all the methods of one object that have this decorator."""

    @wraps(method)
    def in_turn(self: Any, *arguments: Any, **named: Any) -> Any:
        with _GUARD:
            lock = _LOCKS.setdefault(id(self), RLock())
        with lock:
            return method(self, *arguments, **named)

    return cast(Method, in_turn)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def progress(
    items: Iterable[Any], *, show: bool, description: str, total: int | None = None
) -> Iterable[Any]:
    """Iterate over `items`, with a bar on standard error when `show` is true."""
    if not show:
        return items
    from tqdm.auto import tqdm  # slow to import, and most calls show no bar

    return tqdm(items, desc=description, total=total, leave=False)
