"""Ids and labels: the checks of those that users pass, and the plain values that are stored.

An id stands for a position in the pool. A label is a single value or a list: one value for each
output, or any number of a campaign's tags.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import compress
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from skactive._data import check_same_order
from skactive._data.labels import check_labels, join_labels
from skactive._typing import IntArray
from skactive.campaign._cells import clean, fold

Id: TypeAlias = int | str
Tags: TypeAlias = tuple[str, ...] | None

NO_TAGS = "none"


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
            raise ValueError(f"ids must be unique, but these are repeated: {preview(repeated)}.")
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

    @cached_property
    def digest(self) -> str:
        """What tells this set of ids from another, in any order. It is part of the file format."""
        text = "\x1f".join(map(str, sorted(self.values.tolist())))
        return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()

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

    def present(self, ids: Collection[Id]) -> list[Id]:
        return list(compress(ids, self.find(ids) >= 0))

    def absent(self, ids: Collection[Id]) -> list[Id]:
        return list(compress(ids, self.find(ids) < 0))

    def checked(self, ids: Any) -> list[Id]:
        """The ids that a user passed, as plain values that are all in the pool."""
        listed = as_ids(ids).tolist()
        if unknown := self.absent(listed):
            raise ValueError(
                f"Unknown ids: {preview(unknown)}. Pass ids as query returns them, such as "
                f"{self.values[:1].tolist()[0]!r}. Nothing was changed."
            )
        return listed

    def positions(self, ids: Collection[Id]) -> IntArray:
        if ((found := self.find(ids)) < 0).any():
            raise ValueError(
                f"The campaign uses rows that this pool lacks: ids {preview(self.absent(ids))}. "
                "Open it with a pool that has all of its rows, and with the same kind of ids."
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
        listed = [_plain_id(id_, position) for position, id_ in enumerate(listed)]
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


def preview(items: Iterable[Any], limit: int = 5) -> str:
    """The first few items, for a message."""
    listed = list(items)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(map(repr, listed[:limit])) + rest


def _plain_id(id_: Any, position: int) -> Id:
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


def as_hashable(label: Any) -> Any:
    """A list of tags or outputs is a tuple inside the package, and `a; b` in a cell."""
    return tuple(label) if isinstance(label, list) else label


def as_public(label: Any) -> Any:
    return list(label) if isinstance(label, tuple) else label


def values_of(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def as_text(label: Any) -> Any:
    return tuple(map(str, label)) if isinstance(label, tuple) else str(label)


def to_target(label: Any, tags: Tags) -> Any:
    """The label as the model takes it."""
    return label if tags is None else tuple(int(tag in label) for tag in tags)


def from_target(target: Any, tags: Tags) -> Any:
    if tags is None:
        return as_hashable(target)
    return tuple(tag for tag, applies in zip(tags, target, strict=True) if applies)


def from_predictions(predictions: Any, tags: Tags) -> list[Any]:
    values = np.asarray(predictions)
    values = values.ravel() if values.shape[1:] == (1,) else values
    return [from_target(target, tags) for target in values.tolist()]


def to_cell(label: Any) -> Any:
    return "; ".join(map(str, label)) or NO_TAGS if isinstance(label, tuple) else label


def class_name(key: Any) -> str:
    """A class, or the pair of an output and its class, for a table."""
    return "output {}: {}".format(*key) if isinstance(key, tuple) else str(key)


def split_cell(cell: Any, *, classify: bool, known: Collection[Any] = ()) -> list[str]:
    """The values in a cell. A comma separates them only where it can mean nothing else."""
    text = clean(cell).removeprefix("'")
    if is_bracketed := text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    separator = ";"
    if ";" not in text and not any("," in str(name) for name in known):
        separator = "," if classify or is_bracketed else ", "
    values = [value.strip() for value in text.split(separator)]
    values = [re.sub(r"""^(["'])(.*)\1$""", r"\2", value) for value in values]
    return values if values[-1] else values[:-1]


def check_tags(tags: Any) -> Tags:
    if tags is None:
        return None
    names = [] if isinstance(tags, str | set) or not isinstance(tags, Iterable) else list(tags)
    if len(names) < 2 or not all(isinstance(name, str) for name in names):
        raise ValueError(f"tags must list at least two names, as in ['bug', 'ui'], got {tags!r}.")
    keys = [fold(name) for name in names]
    if bad := [
        name
        for name, key in zip(names, keys, strict=True)
        if key in ("", NO_TAGS) or ";" in key or keys.count(key) > 1
    ]:
        raise ValueError(
            f"A sheet could not tell these tags apart: {preview(bad)}. A tag must not be repeated, "
            f"empty or {NO_TAGS!r}, nor hold a semicolon. Rename them."
        )
    return tuple(map(str, names))


def as_rows_of_values(labels: Any) -> Sequence[Any] | None:
    """The rows of `labels` if any holds more than one value, or else None."""
    if hasattr(labels, "__array__"):
        labels = np.asarray(labels).tolist()
    if not isinstance(labels, list | tuple):
        return None
    return labels if any(_is_list(row) and len(row) != 1 for row in labels) else None


def checked_tags(ids: list[Id], labels: Any, tags: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Each row's tags, in the campaign's order."""
    rows = np.asarray(labels).tolist() if hasattr(labels, "__array__") else labels
    _check_length(ids, rows)
    for id_, row in zip(ids, rows, strict=True):
        if not _is_list(row) or any(name not in tags for name in row):
            raise ValueError(
                f"The label for id {id_!r} is {as_public(row)!r}, but must be a list of the tags "
                f"that apply, or [] for none. The tags are {preview(tags, 20)}. To add one, open "
                "the Campaign with a longer list of `tags`."
            )
    return [tuple(tag for tag in tags if tag in row) for row in rows]


def checked_outputs(ids: list[Id], rows: Sequence[Any], classify: bool) -> list[tuple[Any, ...]]:
    """Rows of equal length, as plain values of one type."""
    _check_length(ids, rows)
    for id_, row in zip(ids, rows, strict=True):
        if not isinstance(row, list | tuple | np.ndarray) or not 1 < len(row) == len(rows[0]):
            raise ValueError(
                f"The label for id {id_!r} is {row!r}, but each label needs one value for each "
                "output. For any number of names a row, open the Campaign with tags=[...]."
            )
    columns = [
        check_labels(np.fromiter(column, dtype=object), classify=classify)
        for column in zip(*rows, strict=True)
    ]
    for column in columns[1:]:
        join_labels(columns[0][:1], column[:1])
    return list(map(tuple, np.column_stack(columns).tolist()))


def check_same_kind(old: Any, new: Any) -> None:
    """Raise unless the model could be taught both labels."""
    if np.shape(old) != np.shape(new):
        raise ValueError(
            f"The labels so far are like {as_public(old)!r}, but the new ones are like "
            f"{as_public(new)!r}. Give every row the same number of values."
        )
    join_labels(np.array(values_of(old)), np.array(values_of(new)))


def _is_list(row: Any) -> bool:
    return isinstance(row, list | tuple | set | frozenset) or getattr(row, "ndim", 0) > 0


def _check_length(ids: list[Id], rows: Any) -> None:
    if isinstance(rows, str | Mapping) or not isinstance(rows, Sequence):
        raise TypeError(f"labels must be a list with one list a row, got {type(rows).__name__}.")
    if len(rows) != len(ids):
        raise ValueError(
            f"There are {len(ids)} rows and {len(rows)} labels. Pass one list for each id, as in "
            "teach([id], [[a, b]])."
        )
