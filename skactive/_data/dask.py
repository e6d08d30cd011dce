"""A Dask array or data frame as a pool: its blocks stay where they are."""

import pickle
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config

from skactive._checks import require
from skactive._data.rows import align, as_rows, concat, is_dask, n_rows, take, with_plain_strings
from skactive._typing import IntArray, Rows

_HEAD = 16  # leading rows that are kept, since strategies look at them to size their work
_FAN_IN = 8
_CHECK_ROWS = 8  # rows of each partition by which a change of order shows


class DaskRows:
    """The rows of a Dask collection. Indexing fetches rows, in the container of a block."""

    def __init__(self, X: Any) -> None:
        self._dask = require("dask", extra="dask", needed_by="A Dask pool")
        delayed = self._dask.delayed
        if hasattr(X, "rechunk"):
            X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
            blocks, summaries = X.to_delayed().ravel().tolist(), [(n, None) for n in X.chunks[0]]
        else:
            blocks, summaries = X.to_delayed(), [(np.nan, None)]
        if any(np.isnan(length) for length, _ in summaries):
            # From these very blocks: for another question, Dask may cut the rows up differently.
            summaries = self._results([delayed(_summarize)(block) for block in blocks])
        blocks = [
            delayed(_verified)(block, length, check_rows)
            for block, (length, check_rows) in zip(blocks, summaries, strict=True)
        ]
        lengths = np.array([length for length, _ in summaries], dtype=np.intp)
        self._blocks = [blocks[index] for index in np.flatnonzero(lengths)] or blocks[:1]
        self._starts = np.append(0, np.cumsum(lengths[lengths > 0]))

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *getattr(self._head, "shape", ())[1:]

    def __getitem__(self, positions: IntArray | slice) -> Rows:
        if isinstance(positions, slice):
            positions = np.arange(*positions.indices(len(self)))
        if positions.max(initial=-1) < n_rows(self._head):
            return take(self._head, positions)
        order = np.argsort(positions, kind="stable")
        return take(concat(self.map(_unchanged, positions[order])), np.argsort(order))

    def map(self, function: Callable[[Rows], Any], positions: IntArray | None) -> list[Any]:
        """`function` of each block, or of its rows among the sorted `positions`."""
        job = self._sent(function)
        if positions is None:
            return self._results([self._task(job, block) for block in self._blocks])
        ends = np.searchsorted(positions, self._starts)
        tasks = [
            self._task(job, self._dask.delayed(take)(block, positions[first:last] - start))
            for block, start, first, last in zip(
                self._blocks, self._starts, ends, ends[1:], strict=False
            )
            if first < last
        ]
        return self._results(tasks)

    def reduce(
        self, function: Callable[[Rows, int], Any], merge: Callable[[Sequence[Any]], Any]
    ) -> Any:
        """`function(block, its first position)` for all the blocks, merged on the workers."""
        job, merger = self._sent(function), self._sent(merge)
        pairs = zip(self._blocks, self._starts.tolist(), strict=False)
        tasks = [self._task(job, block, start) for block, start in pairs]
        while len(tasks) > 1:
            groups = (tasks[first : first + _FAN_IN] for first in range(0, len(tasks), _FAN_IN))
            tasks = [self._task(merger, group) for group in groups]
        return self._results(tasks)[0]

    def transformed(self, function: Callable[[Rows], Rows]) -> "DaskRows":
        """The same pool after a row-wise function, which runs whenever a block is read."""
        other, job = copy(self), self._sent(function)
        other._blocks = [self._task(job, block) for block in self._blocks]
        if len(self):
            other._head = function(self._head)
        return other

    def replaced(self, positions: IntArray, rows: Rows) -> "DaskRows":
        """The same pool with `rows`, in turn, in the places of the sorted `positions`."""
        other, ends = copy(self), np.searchsorted(positions, self._starts)
        vars(other).pop("_head", None)
        job = self._sent(partial(_replaced, rows))
        other._blocks = [
            self._task(job, block, positions[first:last] - start, first) if first < last else block
            for block, start, first, last in zip(
                self._blocks, self._starts, ends, ends[1:], strict=False
            )
        ]
        return other

    @cached_property
    def _head(self) -> Rows:
        head = self._dask.delayed(take)(self._blocks[0], slice(_HEAD))
        return concat([head.compute()])  # a copy, or a view would keep the block alive

    def _sent(self, function: Callable[..., Any]) -> Any:
        """One node of the graph, so the model goes out once. Each task gets its own copy."""
        import cloudpickle

        return self._dask.delayed(cloudpickle.dumps((function, get_config())))

    def _task(self, job: Any, *arguments: Any) -> Any:
        return self._dask.delayed(_run, pure=False)(job, *arguments)

    def _results(self, tasks: list[Any]) -> list[Any]:
        return list(self._dask.compute(*tasks))


def as_pool(X: Rows, name: str = "X_pool", like: Rows = None) -> Rows:
    """The rows of a pool, with the columns of `like` if there is one. Dask's stay lazy."""
    rows = DaskRows(X) if is_dask(X) else as_rows(X, name)
    if like is None:
        return rows
    like = take(like, slice(100)) if isinstance(rows, DaskRows) else like
    return mapped(partial(align, like=like, name=name), rows)


def mapped(arrange: Callable[[Rows], Rows], X: Rows) -> Rows:
    """X after a function that returns its argument unless the columns need arranging."""
    if not isinstance(X, DaskRows):
        return arrange(X)
    first = X[:1]
    return X if arrange(first) is first else X.transformed(arrange)


def _summarize(block: Rows) -> tuple[int, Any]:
    """A block's length, and for a partition of a frame, a few of its rows."""
    n = n_rows(block)
    if not hasattr(block, "iloc"):
        return n, None
    rows = take(block, np.linspace(0, n - 1, min(n, _CHECK_ROWS), dtype=np.intp))
    rows = rows.to_frame() if rows.ndim == 1 else rows
    comparable = [dtype.name != "object" for dtype in rows.dtypes]
    return n, rows.loc[:, comparable].reset_index(drop=True)


def _verified(block: Rows, length: int, check_rows: Any) -> Rows:
    """The block, if it has the rows that it had when the positions were counted."""
    found, rows = _summarize(block)
    if found != length or not (check_rows is None or _are_alike(rows, check_rows)):
        change = "other rows" if found == length else f"{found:,} rows instead of {length:,}"
        raise ValueError(
            f"A block of the Dask pool gave {change} when it was computed, so a position would not "
            "name one row. A shuffle, a merge or a function that drops rows can do that. Write the "
            "pool to files and read it from there, or persist() a data frame."
        )
    return with_plain_strings(block)


def _are_alike(first: Any, second: Any) -> bool:
    from pandas.testing import assert_frame_equal

    try:
        if not first.equals(second):  # sums in another order differ in their last digits
            assert_frame_equal(first, second, rtol=1e-3, atol=1e-5, check_categorical=False)
    except AssertionError:
        return False
    return True


def _replaced(rows: Rows, block: Rows, positions: IntArray, n_before: int) -> Rows:
    sources = np.arange(n_rows(block))
    sources[positions] = n_rows(block) + (n_before + np.arange(len(positions))) % n_rows(rows)
    return take(concat([block, rows]), sources)


def _run(job: bytes, *arguments: Any) -> Any:
    function, config = pickle.loads(job)
    with config_context(**config):
        return function(*arguments)


def _unchanged(X: Rows) -> Rows:
    return X
