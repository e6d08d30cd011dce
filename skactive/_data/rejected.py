"""Finding the rows that made a model fail, and keeping them from it."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from traceback import walk_tb
from typing import Self

import numpy as np

from skactive._data.dask import DaskRows
from skactive._data.rows import as_rows, n_rows, subset, take
from skactive._typing import IntArray, Rows

#: The most rows that are searched for and named.
MOST_NAMED = 10
ROW_REMEDY = (
    "Correct the data, leave it out, or give the model a step that takes such values, such as an "
    "imputer."
)
_CONTROLS = 16
_TRIAL_ROWS = 50
_AT_ONCE = 8192

#: Gives the error that a model raises for the rows at some positions, or None.
Trial = Callable[[IntArray], Exception | None]


class RowError(ValueError, TypeError):
    """An error about some rows. Models raise either base class for a value they cannot take."""

    def __init__(
        self, message: str, positions: Sequence[int] = (), name: str = "", reason: str = ""
    ) -> None:
        super().__init__(message)
        self.positions, self.name, self.reason = list(map(int, positions)), name, reason

    @classmethod
    def at(cls, positions: Sequence[int], name: str, reason: str, remedy: str) -> Self:
        """The error for the rows at `positions` of the argument `name`."""
        rows = "row at position" if len(positions) == 1 else "rows at positions"
        listed = ", ".join(map(str, positions)) + " and maybe more" * (len(positions) >= MOST_NAMED)
        message = f"The model cannot take the {rows} {listed} of {name}. {remedy} {reason}"
        return cls(message, positions, name, reason)


class UnreadableRowError(ValueError, TypeError):
    """A transformer's refusal of a row. In a learner, its position is within a chunk."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(position, problem)
        self.position, self.problem = position, problem

    def __str__(self) -> str:
        return f"The row at position {self.position} {self.problem}"


def reason_of(error: Exception) -> str:
    """The model's own words, to end a message with."""
    if isinstance(error, UnreadableRowError):
        return f"The row {error.problem}"
    return f"It raised {type(error).__name__}: {error}"


def may_be_about_rows(error: Exception) -> bool:
    """False for the library's own refusals of settings and arguments, which explain themselves."""
    if isinstance(error, UnreadableRowError):
        return True
    *_, (origin, _) = walk_tb(error.__traceback__)
    package, _, module = origin.f_globals.get("__name__", "").partition(".")
    is_own = package == "skactive" and not module.startswith(("adapters", "_data.columns"))
    return not is_own and not isinstance(error, MemoryError | Warning | RowError)


def trial_of(function: Callable[[Rows], object], X: Rows) -> Trial:
    def trial(positions: IntArray) -> Exception | None:
        rows = take(X, positions)
        try:
            function(rows)
        except Exception as error:
            return error
        return None

    return trial


def enough_to_fit(X: Rows) -> Rows:
    """The rows, repeated so that a trial fit does not fail on their number alone."""
    return take(X, np.resize(np.arange(n_rows(X)), max(n_rows(X), _TRIAL_ROWS)))


def same_failure(trial: Trial, error: Exception) -> Trial:
    """A trial that passes unless it fails as `error` did. A part can fail for its own reasons."""

    def words(error: Exception) -> tuple[type, list[str]]:
        return type(error), re.findall(r"[^\W\d]+", re.sub(r"'.*?'|\[.*?\]", "", str(error)))[:8]

    def narrowed(positions: IntArray) -> Exception | None:
        found = trial(positions)
        return found if found is not None and words(found) == words(error) else None

    return narrowed


def takes_some_row(trial: Trial, size: int, among: IntArray | None = None) -> bool:
    """Whether any of a few spread rows passes. If none does, the fault is not in the rows."""
    if among is not None and takes_some_row(lambda rows: trial(among[rows]), len(among)):
        return True
    controls = np.linspace(0, size - 1, min(size, _CONTROLS), dtype=np.intp)
    return any(trial(controls[[index]]) is None for index in range(len(controls)))


def find_rejected(
    trial: Trial, positions: IntArray, most: int = MOST_NAMED
) -> dict[int, Exception]:
    """The first `most` of `positions` whose rows fail on their own, found by halving."""
    found: dict[int, Exception] = {}
    parts = [positions[start : start + _AT_ONCE] for start in range(0, len(positions), _AT_ONCE)]
    parts.reverse()
    # A model that fails at random would be tried on every part.
    failures_left = most * _AT_ONCE.bit_length()
    while parts and len(found) < most and failures_left:
        if (error := trial(part := parts.pop())) is None:
            continue
        failures_left -= 1
        if len(part) == 1:
            found[int(part[0])] = error
        else:
            parts += reversed(np.array_split(part, 2))
    return found


def raise_for_rejected(
    trial: Trial, size: int, name: str, remedy: str, among: IntArray | None = None
) -> None:
    """After a failure: raise a RowError if some of the `size` rows are the cause."""
    positions = np.arange(size) if among is None else among
    if takes_some_row(trial, size, among) and (found := find_rejected(trial, positions)):
        first = next(iter(found.values()))
        raise RowError.at(list(found), name, reason_of(first), remedy) from first


@contextmanager
def naming_rejected_rows(
    function: Callable[[Rows], object], X: Rows, name: str = "X"
) -> Iterator[None]:
    """Around work that applies `function` to X: raise a RowError for the rows that fail it."""
    try:
        yield
    except Exception as error:
        if may_be_about_rows(error) and (rows := _rows_or_none(X)) is not None:
            trial = same_failure(trial_of(function, rows), error)
            raise_for_rejected(trial, n_rows(rows), name, ROW_REMEDY)
        raise


@contextmanager
def renumbered(
    within: str, name: str, positions: IntArray | None = None, remedy: str = ROW_REMEDY
) -> Iterator[None]:
    """Around work on the rows at `positions` of the caller's argument `name`, or on all of them.

    Rows that were rejected `within` the work's own argument get their place in the caller's.
    """
    try:
        yield
    except RowError as error:
        if error.name != within:
            raise
        own = error.positions if positions is None else sorted(positions[error.positions].tolist())
        raise RowError.at(own, name, error.reason, remedy) from error.__cause__


def _rows_or_none(X: Rows) -> Rows:
    """A model may predict on what has no rows to take, such as a generator."""
    with suppress(Exception):
        take(rows := as_rows(X), np.arange(1))
        return rows
    return None


def with_substitutes(X: Rows, positions: IntArray, substitutes: IntArray) -> Rows:
    """X with copies of the rows at `substitutes`, in turn, at the sorted `positions`."""
    if isinstance(X, DaskRows):
        return X.replaced(positions, X[substitutes])
    sources = np.arange(n_rows(X))
    sources[positions] = np.resize(substitutes, len(positions))
    return _Lookup(X, sources) if isinstance(X, np.memmap) else subset(X, sources)


class _Lookup:
    """Rows of an array that is too large to copy."""

    def __init__(self, X: np.ndarray, sources: IntArray) -> None:
        self._X, self._sources, self.shape, self.ndim = X, sources, X.shape, X.ndim

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, positions: IntArray | slice) -> np.ndarray:
        return self._X[self._sources[positions]]
