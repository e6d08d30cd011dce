"""Reading the descriptions of classes, as rows like those of X."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from skactive._data import align, as_rows, column_names, concat, n_rows
from skactive._data.columns import is_missing
from skactive._data.rows import as_frame
from skactive._typing import Rows
from skactive.semi_supervised._labels import UNLABELED, folded


def described_rows(descriptions: Any) -> dict[Any, Rows]:
    """The rows that describe each class."""
    if descriptions is None:
        return {}
    if not hasattr(descriptions, "items"):
        if isinstance(descriptions, str) or not all(isinstance(name, str) for name in descriptions):
            raise TypeError(
                "descriptions must be a dict from each class to a text or a list of examples, or "
                f"a list of class names, got {descriptions!r:.80}."
            )
        return {str(name): [name.replace("_", " ")] for name in descriptions}
    described = {label: _as_examples(value, label) for label, value in descriptions.items()}
    if UNLABELED in described:
        raise ValueError("-1 means unlabelled, so rename the class that is called -1.")
    return described


def _as_examples(value: Any, label: Any) -> Rows:
    is_single = not hasattr(value, "__len__") or isinstance(value, str | bytes)
    rows = [value] if is_single and not sparse.issparse(value) else as_rows(value)
    if _is_column(rows):
        rows = list(rows)
        is_blank = any(
            is_missing(row) or (isinstance(row, str) and not row.strip()) for row in rows
        )
        rows = [] if is_blank else rows
    if not n_rows(rows):
        raise ValueError(f"The description of {label!r} is empty. Fill it in, or leave it out.")
    if isinstance(rows, list) and isinstance(rows[0], Real):  # one vector
        has_names = hasattr(value, "iloc") and isinstance(value.index[0], str)
        return value.to_frame().T if has_names else np.array([rows])
    return rows


def check_spelling(classes: np.ndarray, described: Mapping[Any, Rows]) -> None:
    """Raise if a label is a described class, written in another way."""
    spellings = {folded(label): label for label in described}
    for label in classes.tolist():
        if label not in described and folded(label) in spellings:
            raise ValueError(
                f"The label {label!r} and the described class {spellings[folded(label)]!r} would "
                "be two classes. Write both alike, or if they differ, describe both."
            )


def joined_like(parts: list[Rows], X: Rows) -> Rows:
    """All the descriptions, with the columns of X. Texts are put in its kind of container."""
    if names := column_names(X):
        parts = [align(rows, X, "A description") if column_names(rows) else rows for rows in parts]
    if not all(map(column_names, parts)):
        parts = [np.asarray(rows) if column_names(rows) else rows for rows in parts]
    rows, frame = concat(parts), as_frame(X)
    if not are_texts(rows) or (frame is None and names is None):
        return rows
    if frame is None or len(names or "x") > 1:
        raise ValueError(
            f"The descriptions are texts, but X has the columns {names!s:.200}. Pass the column of "
            "text alone, or describe each class by rows that have those columns."
        )
    import narwhals as nw

    series = nw.new_series(names[0] if names else frame.name, rows, backend=frame.implementation)
    return (series.to_frame() if names else series).to_native()


def are_texts(X: Rows) -> bool:
    is_flat = isinstance(X, list) or getattr(X, "ndim", None) == 1
    return is_flat and isinstance(next(iter(X), None), str)


@contextmanager
def about_descriptions() -> Iterator[None]:
    """Around work on the descriptions, whose errors would seem to be about X."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(
            "The descriptions cannot be read as rows like those of X. Give each class a list of "
            f"such rows: texts for texts, example images for images. The cause: {error}"
        ) from error


def _is_column(rows: Rows) -> bool:
    return len(getattr(rows, "shape", ())) < 2 and not isinstance(rows, Mapping)
