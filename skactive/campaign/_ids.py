"""Stable ids, and the positions in the pool that they stand for."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import compress
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from skactive._data import check_same_order
from skactive._typing import IntArray

Id: TypeAlias = int | str


class Ids:
    """The ids of a pool of `size` rows: all integers or all strings, by default the positions.

    They are found through sorted keys, which are much quicker to build than a large dict.
    """

    def __init__(self, ids: Any, size: int) -> None:
        self.are_positions = ids is None
        self.values: np.ndarray = np.arange(size) if ids is None else as_ids(ids)
        if len(self) != size:
            raise ValueError(f"ids must have one entry for each of {size} rows, got {len(self)}.")
        keys = _keys(self.values)
        self._order = np.argsort(keys)
        self._sorted = keys[self._order]
        # Rows whose keys are equal: repeated ids, or else strings with the same hash.
        tied = np.flatnonzero(self._sorted[1:] == self._sorted[:-1])
        rows = self._order[np.union1d(tied, tied + 1)]
        self._tied = dict(zip(self.values[rows].tolist(), rows.tolist(), strict=True))
        if len(self._tied) < len(rows):
            counts = Counter(self.values[np.sort(rows)].tolist())
            repeated = (id_ for id_, count in counts.items() if count > 1)
            raise ValueError(f"ids must be unique, but these are repeated: {some(repeated)}.")
        if (empty := self.find([""])[0]) >= 0:
            raise ValueError(f"The id at position {empty} is empty. Give each row an id.")

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        # The hash of a string differs in each process.
        return Ids, (None if self.are_positions else self.values, len(self))

    @property
    def are_text(self) -> bool:
        return self.values.dtype == object

    def find(self, ids: Iterable[Id]) -> IntArray:
        """The position of each id, or -1. The ids are all integers or all strings."""
        listed = list(ids)
        if not listed or isinstance(listed[0], str) != self.are_text:
            return np.full(len(listed), -1, dtype=np.intp)
        wanted = self.array(listed)
        nearest = self._order.take(np.searchsorted(self._sorted, _keys(wanted)), mode="clip")
        found = np.where(self.values[nearest] == wanted, nearest, -1)
        for miss in np.flatnonzero(found < 0):
            found[miss] = self._tied.get(listed[miss], -1)
        return found

    def absent(self, ids: Iterable[Id]) -> list[Id]:
        listed = list(ids)
        return list(compress(listed, self.find(listed) < 0))

    def checked(self, ids: Any) -> list[Id]:
        """The ids that a user passed, as plain values that are all in the pool."""
        listed = as_ids(ids).tolist()
        if unknown := self.absent(listed):
            raise ValueError(
                f"Unknown ids: {some(unknown)}. Pass ids as query returns them, such as "
                f"{self.values[:1].tolist()[0]!r}. Nothing was changed."
            )
        return listed

    def positions(self, ids: Collection[Id]) -> IntArray:
        if ((found := self.find(ids)) < 0).any():
            raise ValueError(
                f"The campaign uses rows that this pool lacks: ids {some(self.absent(ids))}. Open "
                "it with a pool that has all of its rows, and with the same kind of ids."
            )
        return found

    def array(self, ids: Iterable[Id]) -> np.ndarray:
        return np.array(list(ids), dtype=self.values.dtype)


def as_ids(ids: Any) -> np.ndarray:
    """A new array of 64-bit integers, or of plain strings."""
    is_column = getattr(ids, "ndim", 1) == 1 and isinstance(ids, Iterable)
    if not is_column or isinstance(ids, str | bytes | Mapping):
        raise TypeError(
            f"ids must be a list or a column of ids, got {type(ids).__name__}. Put one id in a "
            "list, and pass a frame's column itself, as in ids=frame['id']."
        )
    if hasattr(ids, "__array__") and (ids := np.asarray(ids)).dtype.kind == "i":
        return ids.astype(np.int64)
    listed = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    if (kinds := set(map(type, listed))) not in ({int}, {str}):
        listed = [_plain(id_, position) for position, id_ in enumerate(listed)]
        if len(kinds := set(map(type, listed))) > 1:
            raise ValueError("ids mixes integers and strings. Convert them all to one of the two.")
    try:
        return np.fromiter(listed, dtype=object if str in kinds else np.int64, count=len(listed))
    except OverflowError:
        raise ValueError("Integer ids must fit in 64 signed bits. Convert them with str.") from None


def check_pairing(given: Any, ids: list[Id], labels: Any) -> None:
    """Labels go with ids by position. Raise where their containers say something else."""
    if not isinstance(given, set | frozenset) and not hasattr(labels, "iloc"):
        return
    rows = np.asarray(labels, dtype=object).tolist()
    if not isinstance(rows, list) or len(rows) != len(ids) or len(set(map(repr, rows))) < 2:
        return
    if isinstance(given, set | frozenset):
        raise ValueError("ids is a set, which has no order to pair the labels by. Pass a list.")
    if hasattr(given, "iloc") and given.index.equals(labels.index):
        return
    check_same_order(labels, "labels", given)
    if (index := labels.index.tolist()) != ids and set(index) == set(ids):
        raise ValueError(
            "The index of labels holds the ids in another order, so it is not clear which label is "
            "whose. Pass labels.loc[ids] to go by id, or labels.tolist() to go by position. "
            "Nothing was changed."
        )


def some(items: Iterable[Any], limit: int = 5) -> str:
    """The first few items, for a message."""
    listed = list(items)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(map(repr, listed[:limit])) + rest


def _plain(id_: Any, position: int) -> Id:
    if isinstance(id_, str):
        return str(id_)
    is_float = isinstance(id_, float | np.floating)
    is_whole = is_float and float(id_).is_integer() and abs(float(id_)) < 2**53
    if is_whole or (isinstance(id_, Integral) and not isinstance(id_, bool)):
        return int(id_)
    raise ValueError(
        f"An id must be an integer or a string, got {id_!r} at position {position}. Fill in "
        "missing ids, and convert others with str."
    )


def _keys(ids: np.ndarray) -> np.ndarray:
    return np.fromiter(map(hash, ids), np.int64, count=len(ids)) if ids.dtype == object else ids
