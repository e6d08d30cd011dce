"""Rows that are loaded only when they are needed, such as those of a torch Dataset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skactive._typing import IntArray, Rows


@dataclass(frozen=True, eq=False, repr=False)
class LazyRows:
    """Some rows of containers that have only a length and `container[i]`.

    Row i is at `positions[i]` among the rows of all the `sources`, one after the other.
    """

    sources: tuple[Any, ...]
    starts: IntArray
    positions: IntArray
    convert: Callable[[Any], Any] | None = None  # of each row that is read on its own

    @classmethod
    def of(cls, *parts: Any) -> "LazyRows":
        """The rows of these containers, or other LazyRows, in turn."""
        sources, starts, positions, size = list[Any](), list[int](), [], 0
        for part in parts:
            is_lazy = isinstance(part, LazyRows)
            own = part.sources if is_lazy else (part,)
            sources += own
            starts += (size + part.starts).tolist() if is_lazy else [size]
            positions.append(size + (part.positions if is_lazy else np.arange(len(part))))
            size = starts[-1] + len(own[-1])
        return cls(tuple(sources), np.array(starts), np.concatenate(positions))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: int) -> Any:
        position = self.positions[index]
        source = np.searchsorted(self.starts, position, side="right") - 1
        row = _read(self.sources[source], int(position - self.starts[source]))
        return row if self.convert is None else self.convert(row)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.load(), dtype=dtype)

    def subset(self, positions: IntArray | slice) -> "LazyRows":
        return replace(self, positions=self.positions[positions])

    def load(self) -> Rows:
        """The rows in memory: a list, or as a DataLoader would stack those of a torch Dataset."""
        rows = list(self)
        is_torch = any(_is_torch_dataset(each) or is_slice_dataset(each) for each in self.sources)
        return _stacked(rows) if rows and is_torch else rows


def row_size(row: Any) -> int:
    """About how many numbers one row holds."""
    if isinstance(row, Mapping):
        return sum(map(row_size, row.values()))
    return np.asarray(row).size if hasattr(row, "__array_interface__") else 1


def _read(source: Any, index: int) -> Any:
    """One row, without tensors. A torch Dataset's `(inputs, label)` gives the inputs alone."""
    row = source[index]
    if isinstance(row, tuple) and _is_torch_dataset(source) and not isinstance(row[0], float):
        if len(row) > 2:
            raise ValueError(
                f"The items of this {type(source).__name__} have {len(row)} parts, so it is not "
                "clear which are inputs. Return (inputs, label), with several inputs in a dict."
            )
        row = row[0]
    if isinstance(row, Mapping):
        return {key: _as_numpy(value) for key, value in row.items()}
    return _as_numpy(row)


def _stacked(rows: Sequence[Any]) -> Rows:
    if isinstance(rows[0], Mapping):
        if not any(isinstance(value, np.ndarray) for value in rows[0].values()):
            return rows  # records, as for a DictVectorizer
        return {key: _stacked([row[key] for row in rows]) for key in rows[0]}
    shapes = {np.shape(row) if isinstance(row, np.ndarray | int | float) else None for row in rows}
    return np.stack(rows) if len(shapes) == 1 and None not in shapes else rows


def _as_numpy(value: Any) -> Any:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def _is_torch_dataset(source: Any) -> bool:
    return any(kind.__module__ == "torch.utils.data.dataset" for kind in type(source).__mro__)


def is_slice_dataset(source: Any) -> bool:
    """skorch's view of a Dataset for scikit-learn. It has a `shape`, but only of the rows."""
    return any(kind.__name__ == "SliceDataset" for kind in type(source).__mro__)
