"""The two views of a row: which columns each has, and taking them from any container."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from skactive._data import column_names, take
from skactive._typing import Rows


def check_views(views: Any, X: Rows, *, share: bool) -> tuple[Any, Any]:
    """The columns of each view. By default halves, or None for all of X if they may `share` it."""
    if views is None:
        return (None, None) if share else _halves(X)
    if not isinstance(views, list | tuple) or len(views) != 2:
        raise ValueError(
            f"views must be a pair of column selections, such as ([0, 1], [2, 3]), got {views!r}."
        )
    first, second = (_checked(view, X) for view in views)
    return first, second


def select(X: Rows, view: Any) -> Rows:
    """The columns of one view."""
    if view is None:
        return X
    if isinstance(X, Mapping):
        return X[view] if isinstance(view, str) else {name: X[name] for name in view}
    return _safe_indexing(X, view, axis=1)


def is_table(X: Rows) -> bool:
    """Whether X has columns, as a list of texts or of tokens has not."""
    if hasattr(X, "shape"):
        return len(X.shape) > 1
    return all(
        isinstance(row, list | tuple | np.ndarray) and all(isinstance(x, Real) for x in row)
        for row in take(X, slice(10))
    )


def _halves(X: Rows) -> tuple[Any, Any]:
    width = X.shape[1] if len(getattr(X, "shape", ())) > 1 else 1
    if width < 2 or isinstance(X, Mapping):
        found = "is a dict" if isinstance(X, Mapping) else f"has {width} feature(s)"
        raise ValueError(
            f"Co-training needs two views, but X {found}. Name them with `views`, or pass a "
            "`second_estimator` that makes other features. Put a vectoriser first to split a "
            "text's words in two."
        )
    return slice(0, width // 2), slice(width // 2, width)


def _checked(view: Any, X: Rows) -> Any:
    if isinstance(view, range | tuple | np.ndarray) or hasattr(view, "tolist"):
        view = np.asarray(view).tolist()
    try:
        sample = select(take(X, slice(1)), view)
    except (KeyError, IndexError, ValueError, TypeError) as error:
        columns = column_names(X) or f"shape {getattr(X, 'shape', (len(X),))}"
        raise ValueError(
            f"The view {view!r} does not select columns of X, which has {columns}. Give positions, "
            "or the names of a frame's columns."
        ) from error
    if 0 in getattr(sample, "shape", ()):
        raise ValueError(f"The view {view!r} has no columns. Give each view at least one.")
    return view
