"""Checking labels and structured targets, and joining them without loss."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from numbers import Number, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from skactive._data.columns import is_missing
from skactive._typing import BoolArray, IntArray


def as_table(y: Any, n: int, min_width: int) -> np.ndarray:
    """`y` as a new 2-D array of `n` rows if it has `min_width` columns, or else as a column."""
    values = _as_array(without_tensors(y.toarray() if sparse.issparse(y) else y), structured=False)
    if values.ndim != 2 or values.shape[1] < min_width:
        return as_column(values.ravel() if values.shape[1:] == (1,) else y, n)
    _check_length(values, n)
    return values


def as_column(y: Any, n: int, *, structured: bool = False) -> np.ndarray:
    """`y` as a new 1-D array of `n` entries. Its values are not looked at.

    If `structured`, an entry may be more than a number. The array then has more axes, or holds
    objects where the entries differ in shape.
    """
    if y is None:
        raise ValueError("ActiveLearner requires y to be passed, but the target y is None.")
    if sparse.issparse(y) or isinstance(y, Mapping | set):
        raise TypeError(f"y must be a list or a 1-D array of labels, got {type(y).__name__}.")
    values = _as_array(without_tensors(y), structured)
    if values.ndim == 0:
        raise ValueError(f"y must hold one label for each row, got {y!r}. Pass [label] for one.")
    if values.shape[1:] not in ((), (1,)) and not structured:
        raise ValueError(
            f"y should be a 1d array with one label for each row, got shape {values.shape}. "
            "For several, wrap the model in MultiOutputClassifier or MultiOutputRegressor."
        )
    _check_length(values, n)
    if structured:
        return values.ravel() if values.shape[1:] == (1,) else values
    is_plain = values.ndim == 1 and values.dtype.kind in "biufU"
    return values.ravel() if is_plain or not n else column_or_1d(values, warn=True)


def as_label_maps(y: Any, n: int, *, allow_ragged: bool = False) -> np.ndarray | None:
    """`y` as a new array if each row has a value for each pixel or token, or else None."""
    values = as_column(y, n, structured=True)
    if values.dtype == object:
        with suppress(ValueError):  # rows that differ in shape
            cells = np.array(values.tolist(), dtype=object)
            typed = np.array(values.tolist())  # among strings, -100 becomes "-100"
            values = cells if _is_missing(cells).any() else typed
    is_ragged = values.dtype == object and all(isinstance(row, list | np.ndarray) for row in values)
    if is_ragged and values.ndim == 1 and n and not allow_ragged:
        raise ValueError(
            "The rows of y differ in shape, but a classifier needs as many labels for each. Pad "
            "them with the criterion's ignore_index, which is -100 by default."
        )
    return None if values.shape[1:] in ((), (1,)) else values


def is_label_maps(y: np.ndarray) -> bool:
    """Whether each row has several values, which could all be classes."""
    return y.ndim > 1 and (y.dtype.kind != "f" or bool((y == np.round(y)).all()))


def is_ignored(y: np.ndarray, ignored: int | None) -> BoolArray:
    """Where y holds the label that marks a pixel or token as having no class."""
    return np.asarray(y == (str(ignored) if _is_text(y) and ignored is not None else ignored))


def check_labels(
    y: np.ndarray, *, classify: bool, positions: IntArray | None = None, structured: bool = False
) -> np.ndarray:
    """Return a column as plain numbers or strings, or raise if it is not all real labels.

    `positions` says where the labels came from, for the message.
    """
    if len(missing := np.flatnonzero(_is_missing(y))):
        where = missing if positions is None else positions[missing]
        raise ValueError(
            f"y has a missing label (NaN, None or infinity) at position {where[0]}"
            f"{f', and {len(where) - 1} more' * (len(where) > 1)}. Teach only the rows that "
            "have a label; the others belong in the pool."
        )
    if structured and y.dtype == object and not any(map(np.isscalar, y.flat)):
        return y
    if y.dtype == object and len(y):
        y = _typed(y.ravel().tolist()).reshape(y.shape)
    if not classify and y.dtype.kind not in "biuf":
        raise ValueError(
            f"A regressor needs numbers as labels, got {y.flat[0]!r}. Convert them first."
        )
    if classify and y.dtype.kind == "f" and len(fractions := y[y != np.round(y)]):
        raise ValueError(
            f"Unknown label type: continuous. A classifier needs classes, but y holds "
            f"{fractions[0]}. Use a regressor, or give the classes as integers or strings."
        )
    return y


def join_labels(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Both arrays in one, of a type wide enough for each label."""
    if _is_text(old) != _is_text(new):
        raise ValueError(
            f"The labels so far are like {old.tolist()[0]!r}, but the new ones are like "
            f"{new.tolist()[0]!r}. Use strings throughout, or numbers throughout."
        )
    if old.shape[1:] != new.shape[1:]:
        return _join_ragged(old, new)
    return np.concatenate([old, new])


def check_same_outputs(old: np.ndarray, new: np.ndarray) -> None:
    """Raise unless both have as many labels for each row."""
    if old.shape[1:] != new.shape[1:]:
        raise ValueError(
            f"Each row so far has {old[0].size} labels, but the new ones have {new[0].size}. Give "
            "every row the same outputs, in the same order."
        )


def check_classes(classes: Any) -> np.ndarray:
    """The learner's `classes` argument, sorted."""
    if isinstance(classes, str) or not hasattr(classes, "__len__") or len(set(classes)) < 2:
        raise ValueError(f"classes must list at least two classes, or be None, got {classes!r}.")
    return np.unique(check_labels(as_column(list(classes), len(classes)), classify=True))


def check_known(y: np.ndarray, classes: np.ndarray, ignored: int | None = None) -> None:
    """Raise if a label is neither among the declared `classes` nor the `ignored` one."""
    known, (labels, first) = set(classes.tolist()), np.unique(y, return_index=True)
    kept = ~is_ignored(labels, ignored)
    for index, label in sorted(zip(first[kept], labels[kept].tolist(), strict=True)):
        if label not in known:
            raise ValueError(
                f"The label {label!r} at position {index // y[0].size} is not in classes="
                f"{classes.tolist()}. Correct it, add it to `classes`, or set classes=None."
            )


def _check_length(values: np.ndarray, n: int) -> None:
    if len(values) != n:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n} rows and {len(values)} labels. "
            "Pass one label for each row, a single row as X[[i]], and several inputs as a dict."
        )


def _as_array(y: Any, structured: bool) -> np.ndarray:
    if not isinstance(y, list):
        return np.asarray(y).copy()
    if structured:
        return values if (values := stacked(y)) is not None else one_for_each_row(deepcopy(y))
    return np.array(y, dtype=object)  # or numpy would turn [1, "a"] into two strings


def _join_ragged(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Targets that vary in length, such as boxes. One batch's may be of one length by chance."""
    if any(part.ndim == 1 and part.dtype != object for part in (old, new)):
        raise ValueError(
            f"The targets so far have shape {old.shape[1:]}, but the new ones have shape "
            f"{new.shape[1:]}. Give every row the same kind of target."
        )
    return one_for_each_row([*old, *new])


def _is_missing(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "f":
        return ~np.isfinite(y).all(axis=tuple(range(1, y.ndim)))
    if y.dtype != object:
        return np.zeros(len(y), dtype=bool)
    missing = np.array([_is_missing_label(label) for label in y.flat], dtype=bool)
    return np.asarray(missing.reshape(y.shape).any(axis=tuple(range(1, y.ndim))))


def _is_missing_label(label: Any) -> bool:
    return is_missing(label) or (isinstance(label, float | np.floating) and np.isinf(label))


def _typed(labels: list[Any]) -> np.ndarray:
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, dtype=str)
    if all(isinstance(label, Real | np.bool_) for label in labels):
        return np.array(labels)
    kinds = sorted({type(label).__name__ for label in labels})
    raise ValueError(
        f"Unknown label type: y must be all strings or all numbers, but it holds {kinds}. "
        "Convert the labels to one of the two, and sets of labels with MultiLabelBinarizer."
    )


def _is_text(y: np.ndarray) -> bool:
    return y.dtype.kind in "US"


def without_tensors(values: Any) -> Any:
    """`values` with numpy's arrays and Python's numbers in place of torch's tensors."""
    if hasattr(values, "detach"):
        return values.detach().cpu().numpy() if values.ndim else values.item()
    if isinstance(values, list | tuple):
        return [without_tensors(value) for value in values]
    if isinstance(values, dict):
        return {key: without_tensors(value) for key, value in values.items()}
    return values


def stacked(rows: Sequence[Any]) -> np.ndarray | None:
    """The rows as one new array, or None unless they are numbers in one shape."""
    rows = without_tensors(list(rows))
    return np.array(rows) if _shape(rows) is not None else None


def one_for_each_row(rows: Sequence[Any]) -> np.ndarray:
    """A 1-D array of objects, which numpy's constructor would try to nest."""
    return np.fromiter(rows, dtype=object, count=len(rows))


def _shape(values: Any) -> tuple[int, ...] | None:
    if isinstance(values, np.ndarray):
        return values.shape if values.dtype.kind in "biuf" else None
    if isinstance(values, Number | np.bool_):
        return ()
    if not isinstance(values, list):
        return None
    shapes = set(map(_shape, values)) or {()}
    shape = shapes.pop()
    return None if shapes or shape is None else (len(values), *shape)
