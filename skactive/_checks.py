"""Checks made before any work: of arguments, of memory, and of optional dependencies."""

import math
import os
from collections.abc import Collection
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_BYTES = 16 * 2**30  # where the system does not say


def check_count(
    value: Any, name: str, *, minimum: int = 1, optional: bool = False, auto: bool = False
) -> None:
    """Raise unless `value` is an integer of at least `minimum`, or an allowed None or "auto"."""
    is_valid = _is_number(value) and isinstance(value, Integral) and int(value) >= minimum
    _check(is_valid, value, name, f"an integer of at least {minimum}", optional, auto)


def check_number(
    value: Any, name: str, *, zero: bool = False, optional: bool = False, auto: bool = False
) -> None:
    """Raise unless `value` is finite and positive, or an allowed zero, None or "auto"."""
    is_valid = _is_number(value) and (0 < value < math.inf or (zero and value == 0))
    needed = f"a finite number {'of at least' if zero else 'above'} 0"
    _check(is_valid, value, name, needed, optional, auto)


def check_share(value: Any, name: str, *, zero: bool = False, one: bool = False) -> None:
    """Raise unless `value` lies above 0 and below 1, or is an allowed 0 or 1."""
    is_valid = _is_number(value) and (
        0 < value < 1 or (zero and value == 0) or (one and value == 1)
    )
    low, high = "of at least" if zero else "above", "at most" if one else "below"
    _check(is_valid, value, name, f"a number {low} 0 and {high} 1")


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    """Raise unless `value` is one of `options`, and suggest the nearest one."""
    if not getattr(value, "ndim", 0) and value in list(options):
        return
    near = get_close_matches(str(value).lower(), [str(option) for option in options], n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise ValueError(f"Unknown {name} {value!r}.{hint} Choose from {list(options)}.")


def is_na(value: Any) -> bool:
    """Whether a single value is None, or is not equal to itself, like any NaN, NaT or NA."""
    # Comparing pandas' NA gives NA.
    return value is None or not isinstance(equal := value == value, bool | np.bool_) or not equal


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _check(
    is_valid: bool, value: Any, name: str, needed: str, optional: bool = False, auto: bool = False
) -> None:
    is_auto = isinstance(value, str) and value == "auto"
    if not (is_valid or (optional and value is None) or (auto and is_auto)):
        others = " or None" * optional + " or 'auto'" * auto
        raise ValueError(f"{name} must be {needed}{others}, got {value!r}.")


class TooLargeError(MemoryError, ValueError):
    """The arguments ask for more memory than the machine has."""


def check_memory(n_floats: float, *, job: str, remedy: str) -> None:
    """Raise if `n_floats` float64 values would take over half of the machine's memory."""
    needed, allowed = 8 * n_floats, _total_bytes() / 2
    if needed > allowed:
        raise TooLargeError(
            f"{job} needs about {needed / 2**30:,.1f} GiB, and the limit is half of this "
            f"machine's memory, {allowed / 2**30:,.1f} GiB. {remedy}"
        )


@cache
def _total_bytes() -> int:
    if not hasattr(os, "sysconf"):
        return _ASSUMED_BYTES
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def require(module: str, *, extra: str, needed_by: str) -> ModuleType:
    """Import `module`, or raise an ImportError that names the extra which provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{needed_by} needs {module}, which is part of skactive's '{extra}' extra. "
            f'Install it with `pip install ".[{extra}]"` in a clone of skactive.'
        ) from error
