"""What a pipeline's steps have made of each row, kept for the length of one query.

doc/guide/models.rst states the limits below.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from skactive._data.keys import content_keys
from skactive._data.rows import cells_of_a_row, concat, n_rows, take
from skactive._typing import Rows
from skactive._utils import locked

MAX_CELLS = 2**27  # beyond which further rows are transformed each time
TRIAL_ROWS = 20_000  # after which a step is let go if it is quicker than looking rows up
_KEY_CELLS = 40  # what it costs to know a row again


class Block(NamedTuple):
    """Some rows, after the step with this number."""

    step: int
    keys: list[bytes]
    rows: Rows


@dataclass
class _Watched:
    step: Any
    places: dict[bytes, tuple[int, int]] = field(default_factory=dict)  # block, and row there
    n_timed: int = 0
    saving: float = 0.0  # seconds: what the step took for those rows, less what their keys took

    @property
    def is_worth_it(self) -> bool:
        return self.n_timed < TRIAL_ROWS or self.saving > 0


class StepMemo:
    """The outputs of some steps, by the content of their input rows."""

    def __init__(self) -> None:
        self._watched: list[_Watched] = []
        self._blocks: list[Block] = []
        self._cells = 0

    def watch(self, step: Any) -> None:
        """Keep this step's outputs from now on. It must not be fitted again."""
        if self._number(step) is None:
            self._watched.append(_Watched(step))

    def through(self, step: Any, transform: Callable[[Rows], Rows], X: Rows) -> Rows:
        """`transform(X)`, which is the step's. It is called only on rows that are new to it."""
        number, started = self._number(step), perf_counter()
        if number is None or not self._watched[number].is_worth_it or not (keys := _keys(X)):
            return transform(X)
        watched, keyed = self._watched[number], perf_counter()
        is_new = watched.places.keys().isdisjoint(keys)
        new = {} if is_new else {key: i for i, key in enumerate(keys) if key not in watched.places}
        fresh = Block(number, [], None)
        if is_new or new:
            rows = transform(X if is_new else take(X, np.array([*new.values()])))
            watched.n_timed += (size := len(new) or len(keys))
            watched.saving += perf_counter() - keyed - (keyed - started) * size / len(keys)
            if _is_row_by_row(rows, size):  # a copy is kept, as the next step may write into it
                self.add([fresh := Block(number, [*new] or keys, concat([rows]))])
            if is_new:
                return rows
        try:
            return self._gathered(watched, keys, fresh)
        except (ValueError, RuntimeError, KeyError):  # a tokeniser pads each call differently
            return transform(X)

    @locked
    def add(self, blocks: list[Block]) -> None:
        """Keep these too, as far as there is room."""
        for block in blocks:
            cells = len(block.keys) * (cells_of_a_row(block.rows) + _KEY_CELLS)
            places = self._watched[block.step].places
            if self._cells + cells <= MAX_CELLS and not all(key in places for key in block.keys):
                self._blocks.append(block)
                number, self._cells = len(self._blocks) - 1, self._cells + cells
                places.update((key, (number, place)) for place, key in enumerate(block.keys))

    def recording(self, function: Callable[[Any], Any], task: Any) -> tuple[Any, list[Block]]:
        """`function(task)`, and the blocks that it added, for a worker to send back."""
        before = len(self._blocks)
        return function(task), self._blocks[before:]

    def _gathered(self, watched: _Watched, keys: list[bytes], fresh: Block) -> Rows:
        """The rows with these keys, from the kept blocks and one that may have found no room."""
        own, blocks = {key: (-1, place) for place, key in enumerate(fresh.keys)}, defaultdict(list)
        for row, key in enumerate(keys):
            block, place = own.get(key) or watched.places[key]
            blocks[block].append((row, place))
        found = {block: np.array(pairs).T for block, pairs in blocks.items()}
        parts = [
            take((fresh if block < 0 else self._blocks[block]).rows, places)
            for block, (_, places) in found.items()
        ]
        return take(concat(parts), np.argsort(np.concatenate([rows for rows, _ in found.values()])))

    def _number(self, step: Any) -> int | None:
        return next((i for i, each in enumerate(self._watched) if each.step is step), None)


def _is_row_by_row(output: Any, n: int) -> bool:
    """False for what cannot be taken apart and joined again, such as a tuple of a net's inputs."""
    if type(output) is dict:
        return all(_is_row_by_row(part, n) for part in output.values())
    return (type(output) is list or bool(getattr(output, "shape", ()))) and n_rows(output) == n


def _keys(X: Rows) -> list[bytes]:
    try:
        return content_keys(X)
    except TypeError:  # such rows cannot be known again, but the step may well take them
        return []
