"""What a pipeline's steps have made of each row, kept for the length of one query."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skactive._data.keys import content_keys
from skactive._data.rows import cells_of_a_row, concat, n_rows, take
from skactive._typing import Rows
from skactive._utils import locked

#: Beyond this many values, further rows are transformed each time. doc/guide/pipelines.rst has it.
MAX_CELLS = 2**27
_KEY_CELLS = 40  # what it costs to know a row again


class Block(NamedTuple):
    """Some rows, after the step with this number."""

    step: int
    keys: list[bytes]
    rows: Rows


class StepMemo:
    """The outputs of some steps, by the content of their input rows."""

    def __init__(self) -> None:
        self._steps: list[Any] = []
        self._places: list[dict[bytes, tuple[int, int]]] = []  # a row's block, and its place there
        self._blocks: list[Block] = []
        self._cells = 0

    def watch(self, step: Any) -> None:
        """Keep this step's outputs from now on. It must not be fitted again."""
        if self._number(step) is None:
            self._steps.append(step)
            self._places.append({})

    def through(self, step: Any, transform: Callable[[Rows], Rows], X: Rows) -> Rows:
        """`transform(X)`, which is the step's. It is called only on rows that are new to it."""
        if (number := self._number(step)) is None or not (keys := _keys(X)):
            return transform(X)
        places = self._places[number]
        if places.keys().isdisjoint(keys):
            if _is_row_by_row(rows := transform(X), len(keys)):
                self.add([Block(number, keys, concat([rows]))])  # the next step may write into it
            return rows
        new = {key: row for row, key in enumerate(keys) if key not in places}
        fresh = transform(take(X, np.array([*new.values()]))) if new else None
        own = {key: (-1, place) for place, key in enumerate(new)}
        groups = defaultdict(list)
        for row, key in enumerate(keys):
            block, place = own.get(key) or places[key]
            groups[block].append((row, place))
        pairs = {block: np.array(found).T for block, found in groups.items()}
        parts = [
            take(fresh if block < 0 else self._blocks[block].rows, found[1])
            for block, found in pairs.items()
        ]
        self.add([Block(number, [*new], fresh)] if new else [])
        try:
            joined = concat(parts)
        except (ValueError, RuntimeError):  # as a tokeniser pads to the longest row of each call
            return transform(X)
        return take(joined, np.argsort(np.concatenate([rows for rows, _ in pairs.values()])))

    @locked
    def add(self, blocks: list[Block]) -> None:
        """Keep these too, as far as there is room."""
        for block in blocks:
            cells = len(block.keys) * (cells_of_a_row(block.rows) + _KEY_CELLS)
            places = self._places[block.step]
            if self._cells + cells <= MAX_CELLS and not places.keys() >= set(block.keys):
                self._blocks.append(block)
                number, self._cells = len(self._blocks) - 1, self._cells + cells
                places.update((key, (number, place)) for place, key in enumerate(block.keys))

    def recording(self, function: Callable[[Any], Any], task: Any) -> tuple[Any, list[Block]]:
        """`function(task)`, and the blocks that it added, for a worker to send back."""
        before = len(self._blocks)
        return function(task), self._blocks[before:]

    def _number(self, step: Any) -> int | None:
        return next((index for index, each in enumerate(self._steps) if each is step), None)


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
