"""A pool: its candidates, and mapping a function over its chunks, here or on workers."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from time import perf_counter
from typing import Any, ClassVar

import numpy as np
from joblib import cpu_count, effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from skactive._data.dask import DaskRows
from skactive._data.lazy import LazyRows
from skactive._data.memo import StepMemo
from skactive._data.rows import cells_of_a_row, check_row_count, loaded, n_rows, subset, take
from skactive._numerics.greedy import random_keys, sample
from skactive._typing import BoolArray, IntArray, Rows
from skactive._utils import progress

_CHUNK_ROWS, _LAZY_CHUNK_ROWS = 8192, 256
_CHUNK_CELLS = 2**22
_MERGED_AT_ONCE = 32
_STEP_ROWS, _LOADED_CELLS = 10_000, 2**26

_SECONDS_WORTH_PROCESSES, _SECONDS_WORTH_THREADS = 2.0, 0.2
_TASKS_IN_A_WAVE = 32  # for each worker


@dataclass(frozen=True)
class CandidateSet:
    """Positions below `size`: the `listed` ones, or all but them. `listed` is sorted."""

    #: Above this many candidates, they are scanned or sampled, and not listed.
    LARGE: ClassVar[int] = 2**18

    size: int
    listed: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    is_complement: bool = True

    def __len__(self) -> int:
        return self.size - len(self.listed) if self.is_complement else len(self.listed)

    @property
    def is_large(self) -> bool:
        """Whether these are most of the rows of a large pool."""
        return len(self) > max(self.LARGE, self.size // 2)

    def contains(self, positions: IntArray) -> BoolArray:
        """Whether each of `positions` is in the set."""
        if not len(self.listed):
            return np.full(len(positions), self.is_complement)
        nearest = self.listed.take(np.searchsorted(self.listed, positions), mode="clip")
        return (nearest == positions) != self.is_complement

    def mask(self, start: int = 0, stop: int | None = None) -> BoolArray:
        """Whether each position from `start` to `stop` is in the set."""
        stop = self.size if stop is None else stop
        first, last = np.searchsorted(self.listed, [start, stop])
        mask = np.full(stop - start, self.is_complement)
        mask[self.listed[first:last] - start] = not self.is_complement
        return mask

    def positions(self) -> IntArray:
        return np.flatnonzero(self.mask()) if self.is_complement else self.listed.copy()

    def sample(self, at_most: int | None, seed: int) -> IntArray:
        """Up to `at_most` positions, uniformly, in order. Larger samples hold smaller ones."""
        if at_most is None or not self.is_large or 4 * at_most > len(self):
            return sample(self.positions(), at_most, seed)
        n_draws = 2 * at_most
        while True:  # draw with replacement, and keep the first that are new and in the set
            draws = (random_keys(seed, np.arange(n_draws)) * self.size).astype(np.intp)
            found, when = np.unique(draws[self.contains(draws)], return_index=True)
            if len(found) >= at_most:
                return found[np.sort(np.argsort(when)[:at_most])]
            n_draws *= 2

    def only(self, positions: IntArray) -> "CandidateSet":
        positions = distinct(positions)
        return CandidateSet(self.size, positions[self.contains(positions)], is_complement=False)

    def without(self, positions: IntArray) -> "CandidateSet":
        if self.is_complement:
            return CandidateSet(self.size, distinct(np.concatenate([self.listed, positions])))
        return CandidateSet(
            self.size, self.listed[~np.isin(self.listed, positions)], is_complement=False
        )


def distinct(positions: IntArray) -> IntArray:
    """`np.unique`, which hashes and is many times slower on long runs of sorted positions."""
    ordered = np.sort(np.asarray(positions, dtype=np.intp), kind="stable")
    return ordered[np.diff(ordered, prepend=-1) != 0]


@dataclass(frozen=True)
class Pool:
    """The rows to choose from, and how to work through them.

    Attributes
    ----------
    X : container of rows
        The pool as the user gave it. A Dask collection or a torch Dataset is wrapped: use
        :meth:`take` to get rows.
    chunk_size, n_jobs, verbose
        As set on :class:`~skactive.ActiveLearner`.
    threads : bool
        Whether the model frees the GIL, so that the workers can be threads.
    memo : object or None
        Where the query keeps rows that have been through the model's steps. Workers add to it.
    """

    X: Rows
    chunk_size: int | None = None
    n_jobs: int | None = None
    verbose: int = 0
    threads: bool = False
    memo: StepMemo | None = None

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
        if not isinstance(self.X, DaskRows):
            spans = self._spans(len(self) if positions is None else len(positions))
            parts = spans if positions is None else (positions[span] for span in spans)
            chunks = (subset(self.X, part) for part in parts)  # lazy rows load on the workers
            return self.run(partial(_on_loaded, function), chunks, len(spans), "chunks")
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
        if isinstance(self.X, DaskRows):
            return self.X.reduce(partial(_reduce_block, function, merge, self.chunk_size), merge)
        spans, summaries = self._spans(len(self)), []
        tasks = ((subset(self.X, span), start + span.start) for span in spans)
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
        insist, memo = self.chunk_size is not None, self.memo
        # The function goes to a worker with the memo that its model holds, in one pickle.
        function = function if memo is None else partial(memo.recording, function)
        results = run_tasks(
            function, tasks, n_tasks, n_jobs=self.n_jobs, insist=insist, threads=self.threads
        )
        results = results if memo is None else map(partial(_merged, memo), results)
        show = self.verbose > 0 and n_tasks > 1
        return iter(progress(results, show=show, description=description, total=n_tasks))

    @property
    def most_rows_in_a_chunk(self) -> int:
        """The limit that memory sets on a default chunk."""
        return max(1, _CHUNK_CELLS // cells_of_a_row(self.X))

    def _spans(self, n: int) -> list[slice]:
        # Threads lose less time in handing over the GIL when each call is longer.
        most = _CHUNK_ROWS * (2 if self.threads and self.n_jobs not in (None, 1) else 1)
        most = _LAZY_CHUNK_ROWS if isinstance(self.X, LazyRows) else most
        size = self.chunk_size or min(most, self.most_rows_in_a_chunk)
        return [slice(start, start + size) for start in range(0, n, size)]


def _merged(memo: StepMemo, recorded: tuple[Any, Any]) -> Any:
    memo.add(recorded[1])
    return recorded[0]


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


def _on_loaded(function: Callable[[Rows], Any], X: Rows) -> Any:
    return function(loaded(X))


def _unpacked(function: Callable[[Rows, int], Any], task: tuple[Rows, int]) -> Any:
    return function(loaded(task[0]), task[1])


def row_wise(function: Callable[[Rows], Any], X: Rows) -> Any:
    """A row-wise function of X. Rows that are not in memory go through it a part at a time."""
    if isinstance(X, DaskRows):
        parts = X.map(function, None)
    elif isinstance(X, LazyRows) and len(X):
        parts = list(map(function, in_chunks(X)))
    else:
        return function(X)
    is_several = isinstance(parts[0], tuple | list)  # a mean and a spread, or one for each output
    joined = list(map(np.concatenate, zip(*parts, strict=True) if is_several else [parts]))
    check_row_count(joined[0], len(X), "The model")
    return type(parts[0])(joined) if is_several else joined[0]


def rows_to_fit_steps(X: Rows) -> int:
    """The size of the sample on which unsupervised steps are fitted when there are no labels."""
    fitting = _LOADED_CELLS // cells_of_a_row(X) if isinstance(X, LazyRows) else _STEP_ROWS
    return min(max(fitting, 100), _STEP_ROWS)


def in_chunks(X: Rows) -> Iterator[Rows]:
    """Consecutive chunks of X, each loaded in its turn."""
    return Pool(X, n_jobs=1).map(loaded)


def run_tasks(
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
    n_tasks: int,
    *,
    n_jobs: int | None,
    insist: bool = False,
    threads: bool = False,
) -> Iterator[Any]:
    """Yield `function(task)` in order.

    The first task runs here and is timed. The rest go to workers if `insist` is true, or if
    they would take longer than workers take to start. `threads` says that the work frees the GIL.
    """
    tasks = iter(tasks)
    started = perf_counter()
    first = [function(task) for task in islice(tasks, 1)]
    seconds_left = (perf_counter() - started) * (n_tasks - 1)
    yield from first
    worth = _SECONDS_WORTH_THREADS if threads else _SECONDS_WORTH_PROCESSES
    pays = n_tasks > 2 and (insist or seconds_left > worth)
    if not pays or (n_workers := effective_n_jobs(n_jobs)) == 1:
        yield from map(function, tasks)
        return
    portable = wrap_non_picklable_objects(function)  # lambdas too, on any backend
    prefer = "threads" if threads else None
    # Waves bound the memory and let progress show on backends that cannot stream results.
    with Parallel(n_jobs=n_jobs, prefer=prefer) as parallel:
        while wave := list(islice(tasks, _TASKS_IN_A_WAVE * n_workers)):
            size = math.ceil(len(wave) / n_workers)  # the model is sent once for each share
            shares = (wave[start : start + size] for start in range(0, len(wave), size))
            with _shared_blas(prefer, n_workers):
                done = parallel(delayed(_run_share)(portable, share) for share in shares)
            for results in done:
                yield from results


def _shared_blas(prefer: str | None, n_workers: int) -> AbstractContextManager[Any]:
    """Share the cores among threads. joblib does so itself for the processes that it starts."""
    if not getattr(get_active_backend(prefer=prefer)[0], "uses_threads", False):
        return nullcontext()
    blas = ThreadpoolController().select(user_api="blas")
    present = [library["num_threads"] for library in blas.info()]
    return blas.limit(limits=max(1, min([cpu_count() // n_workers, *present])))


def _run_share(function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    return [function(task) for task in tasks]
