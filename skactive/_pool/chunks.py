"""Mapping a function over a pool in chunks, here or where its blocks are."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from skactive._pool.blocks import Blocks
from skactive._pool.rows import check_row_count, n_rows, take
from skactive._pool.workers import run_tasks
from skactive._progress import progress
from skactive._typing import IntArray, Rows

_CHUNK_ROWS = 8192
_CHUNK_CELLS = 2**22
_MERGED_AT_ONCE = 32


@dataclass(frozen=True)
class Pool:
    """The rows to choose from, and how to work through them.

    Attributes
    ----------
    X : container of rows
        The pool as the user gave it. A Dask collection is wrapped: use :meth:`take` to get rows.
    chunk_size, n_jobs, verbose
        As set on :class:`~skactive.ActiveLearner`.
    threads : bool
        Whether the model frees the GIL, so that the workers can be threads.
    """

    X: Rows
    chunk_size: int | None = None
    n_jobs: int | None = None
    verbose: int = 0
    threads: bool = False

    def __len__(self) -> int:
        return n_rows(self.X)

    def take(self, positions: IntArray) -> Rows:
        """The rows at `positions`, in the pool's own container."""
        return take(self.X, positions)

    def map(
        self, function: Callable[[Rows], Any], positions: IntArray | None = None
    ) -> Iterator[Any]:
        """Yield `function(chunk)` for consecutive chunks of the pool, or of some `positions`."""
        if positions is not None and self.is_whole(positions):
            positions = None  # slices cost no copy
        if not isinstance(self.X, Blocks):
            spans = self._spans(len(self) if positions is None else len(positions))
            parts = spans if positions is None else (positions[span] for span in spans)
            return self.run(function, (take(self.X, part) for part in parts), len(spans), "chunks")
        if positions is not None and (np.diff(positions) < 0).any():
            return replace(self, X=self.take(positions)).map(function)
        job = partial(_map_block, function, self.chunk_size)
        return chain.from_iterable(self.X.map(job, positions))

    def values(self, function: Callable[[Rows], np.ndarray], positions: IntArray) -> np.ndarray:
        """A row-wise function's values at `positions`, as one array."""
        function = partial(_one_for_each_row, function)
        if len(self) > len(positions) >= len(self) / 2:
            # It is faster to compute a few values too many than to copy most of the rows. If the
            # function refuses a row, the exact way shows whether that row was asked for.
            with suppress(ValueError):
                return np.concatenate(list(self.map(function)))[positions]
        return np.concatenate(list(self.map(function, positions)))

    def reduce(
        self,
        function: Callable[[Rows, int], Any],
        merge: Callable[[Sequence[Any]], Any],
        start: int = 0,
    ) -> Any:
        """Summarise a pool that has rows, without holding a result for each row.

        `function(chunk, position)` summarises the chunk that begins at `position`, counted from
        `start`, and `merge` makes one summary of several.
        """
        if isinstance(self.X, Blocks):
            return self.X.reduce(partial(_reduce_block, function, merge, self.chunk_size), merge)
        spans, summaries = self._spans(len(self)), []
        tasks = ((take(self.X, span), start + span.start) for span in spans)
        for summary in self.run(partial(_unpacked, function), tasks, len(spans), "chunks"):
            summaries.append(summary)
            if len(summaries) == _MERGED_AT_ONCE:
                summaries = [merge(summaries)]
        return merge(summaries)

    def is_whole(self, positions: IntArray) -> bool:
        """Whether `positions` are all the rows, in order."""
        return len(positions) == len(self) and bool((np.diff(positions) == 1).all())

    def run(
        self, function: Callable[[Any], Any], tasks: Iterable[Any], n_tasks: int, description: str
    ) -> Iterator[Any]:
        """Yield `function(task)` for each of `n_tasks` tasks, in order, using the workers."""
        insist = self.chunk_size is not None
        results = run_tasks(
            function, tasks, n_tasks, n_jobs=self.n_jobs, insist=insist, threads=self.threads
        )
        show = self.verbose > 0 and n_tasks > 1
        return iter(progress(results, show=show, description=description, total=n_tasks))

    def _spans(self, n: int) -> list[slice]:
        # Threads lose less time in handing over the GIL when each call is longer.
        most = _CHUNK_ROWS * (2 if self.threads and self.n_jobs not in (None, 1) else 1)
        size = self.chunk_size or max(1, min(most, _CHUNK_CELLS // _row_cells(self.X)))
        return [slice(start, start + size) for start in range(0, n, size)]


def _one_for_each_row(function: Callable[[Rows], Any], X: Rows) -> np.ndarray:
    values = np.asarray(function(X))
    check_row_count(values, n_rows(X), "The model")
    return values


def _map_block(function: Callable[[Rows], Any], chunk_size: int | None, X: Rows) -> list[Any]:
    return list(Pool(X, chunk_size, n_jobs=1).map(function))


def _reduce_block(
    function: Callable[[Rows, int], Any],
    merge: Callable[[Sequence[Any]], Any],
    chunk_size: int | None,
    X: Rows,
    start: int,
) -> Any:
    return Pool(X, chunk_size, n_jobs=1).reduce(function, merge, start)


def _unpacked(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*arguments)


def _row_cells(X: Rows) -> int:
    if isinstance(X, Mapping):
        return sum(map(_row_cells, X.values()))
    if sparse.issparse(X):
        return 1 + X.nnz // max(1, X.shape[0])
    return max(1, math.prod(getattr(X, "shape", ())[1:]))
