"""Labels that are lists: one value for each output, or any number of a campaign's tags.

They are tuples inside the package, lists for users, and `a; b` in a cell.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from skactive._data.labels import check_labels, join_labels
from skactive.campaign._cells import clean, fold
from skactive.campaign._ids import Id, some

Tags: TypeAlias = tuple[str, ...] | None

NO_TAGS = "none"


def frozen(label: Any) -> Any:
    return tuple(label) if isinstance(label, list) else label


def thawed(label: Any) -> Any:
    return list(label) if isinstance(label, tuple) else label


def parts(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def as_text(label: Any) -> Any:
    return tuple(map(str, label)) if isinstance(label, tuple) else str(label)


def to_target(label: Any, tags: Tags) -> Any:
    """The label as the model takes it."""
    return label if tags is None else tuple(int(tag in label) for tag in tags)


def from_target(target: Any, tags: Tags) -> Any:
    if tags is None:
        return frozen(target)
    return tuple(tag for tag, applies in zip(tags, target, strict=True) if applies)


def from_predictions(predictions: Any, tags: Tags) -> list[Any]:
    values = np.asarray(predictions)
    values = values.ravel() if values.shape[1:] == (1,) else values
    return [from_target(target, tags) for target in values.tolist()]


def to_cell(label: Any) -> Any:
    return "; ".join(map(str, label)) or NO_TAGS if isinstance(label, tuple) else label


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
            f"A sheet could not tell these tags apart: {some(bad)}. A tag must not be repeated, "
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
                f"The label for id {id_!r} is {thawed(row)!r}, but must be a list of the tags that "
                f"apply, or [] for none. The tags are {some(tags, 20)}. To add one, open the "
                "Campaign with a longer list of `tags`."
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


def check_alike(old: Any, new: Any) -> None:
    """Raise unless the model could be taught both labels."""
    if np.shape(old) != np.shape(new):
        raise ValueError(
            f"The labels so far are like {thawed(old)!r}, but the new ones are like "
            f"{thawed(new)!r}. Give every row the same number of values."
        )
    join_labels(np.array(parts(old)), np.array(parts(new)))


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
