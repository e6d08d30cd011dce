"""Making a booster take any labels and any batch of rows, in a subclass of the user's class."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from skactive._data import as_rows, n_rows, take
from skactive._data.rows import as_frame
from skactive._typing import Rows
from skactive.adapters._ensembles import EnsemblePolicy
from skactive.adapters._subclass import Wrapper, wrapped

#: A fit's keyword arguments.
Params = dict[str, Any]

_PREDICTIONS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "apply",
    "score",
)


class BoosterWrapper(Wrapper):
    """The hooks around a booster's `fit` and predictions."""

    #: Stands in after a fit on rows that the library refuses, such as a bootstrap of equal targets.
    _constant: Any = None
    #: The categories of each such column in training, where the library needs them kept.
    _categories: Mapping[Any, Any] = {}

    def _configure(self, classes: Any) -> None:
        """Change the settings of an unfitted clone."""

    def _why_cannot_fit(self, y: np.ndarray) -> str | None:
        """Why the library would refuse these labels. The model may be the user's, not wrapped."""
        return None

    def _fit_with(self, fit: Callable[..., Any], X: Rows, y: Any, params: Params) -> None:
        """Call the library's `fit(X, y, **params)`. `params` may be changed."""
        raise NotImplementedError

    def _inputs(self, X: Rows) -> Rows:
        """The rows as the library must get them."""
        return X

    def _outputs(self, method: str, values: Any, options: Params) -> Any:
        """What the library's `method` gave, in the user's labels."""
        return values

    def _fit_constant(self, X: Rows, y: Any, weights: Any) -> None:
        dummy = DummyClassifier() if is_classifier(self) else DummyRegressor()
        self._constant = dummy.fit(np.zeros((n_rows(X), 1)), y, weights)

    @classmethod
    def _methods_over(cls, base: type) -> dict[str, Any]:
        """They keep the library's signatures, which scikit-learn reads to route weights."""
        methods = {name: _predicting(base, name) for name in _PREDICTIONS if hasattr(base, name)}
        return methods | {"fit": _fitting(base)}


class BoosterPolicy(EnsemblePolicy):
    def __init__(self, mixin: type[BoosterWrapper]) -> None:
        self.mixin = mixin

    def wrap(self, estimator: Any, classes: Any) -> Any:
        fresh = wrapped(self.mixin, estimator)
        fresh._configure(classes)
        return fresh

    def wrap_fitted(self, estimator: Any, classes: Any) -> Any:
        return wrapped(self.mixin, estimator)

    def why_cannot_fit(self, estimator: Any, y: np.ndarray) -> str | None:
        return wrapped(self.mixin, estimator)._why_cannot_fit(y)


def _fitting(base: Any) -> Callable[..., Any]:
    @wraps(base.fit)
    def fit(self: BoosterWrapper, X: Rows, y: Any = None, *args: Any, **params: Any) -> Any:
        def own_fit(X: Rows, y: Any, **params: Any) -> None:
            base.fit(self, X, y, *args, **params)

        self._constant = None
        if y is not None and self._why_cannot_fit(np.asarray(y)):
            self._fit_constant(X, y, params.get("sample_weight"))
        else:
            self._fit_with(own_fit, X, y, params)
        return self

    return fit


def _predicting(base: type, name: str) -> Callable[..., Any]:
    @wraps(own := getattr(base, name))
    def method(self: BoosterWrapper, X: Rows = None, *args: Any, **options: Any) -> Any:
        X = options.pop("data", X)  # CatBoost's name for it
        if hasattr(self._constant, name):
            return getattr(self._constant, name)(np.zeros((n_rows(X), 1)), *args, **options)
        return self._outputs(name, own(self, self._inputs(X), *args, **options), options)

    return method


def why_no_mean(y: np.ndarray, weight_power: float) -> str | None:
    """A log link starts from the logarithm of the targets' mean."""
    return (
        "its targets are all 0, and its loss needs more" if weight_power and not y.any() else None
    )


def evaluation_sets(
    sets: Any, classes: np.ndarray, params: Params, *by_row: str
) -> list[tuple[Rows, np.ndarray]]:
    """Pairs (X, y), without the rows of a class that training lacks: no model could predict it.

    `by_row` names those of the `params` that hold an array for each pair, and lose the same rows.
    """
    pairs = [(X, np.asarray(y)) for X, y in sets]
    kept = [np.flatnonzero(np.isin(y, classes).reshape(len(y), -1).all(axis=1)) for _, y in pairs]
    if not all(map(len, kept)):
        raise ValueError(
            f"An evaluation set has no row of the classes taught so far, {classes.tolist()}. Give "
            "it the same labels as y, and rows of every class."
        )
    for name in by_row:
        if params.get(name) is not None:
            params[name] = [
                None if values is None else np.asarray(values)[rows]
                for values, rows in zip(params[name], kept, strict=False)
            ]
    return [
        (X, y) if len(rows) == len(y) else (take(as_rows(X), rows), y[rows])
        for (X, y), rows in zip(pairs, kept, strict=True)
    ]


def is_table(X: Rows) -> bool:
    """Whether X is a data frame."""
    return hasattr(as_frame(X), "columns")


def categories_of(X: Rows) -> dict[Any, Any]:
    """The categories of a frame's category and string columns. Undeclared ones are sorted."""
    if not is_table(X):
        return {}
    import narwhals as nw

    frame, found = as_frame(X), {}
    for name, dtype in frame.schema.items():
        if dtype in (nw.Categorical, nw.Enum) and hasattr(X, "iloc"):
            found[name] = X[name].cat.categories
        elif dtype == nw.Enum:
            found[name] = list(dtype.categories)
        elif dtype in (nw.Categorical, nw.String):
            found[name] = sorted(frame.get_column(name).drop_nulls().unique().to_list())
    # XGBoost fails on a column with no category at all.
    return {name: known if len(known) else [""] for name, known in found.items()}


def with_categories(X: Rows, categories: Mapping[Any, Any], *, as_codes: bool = False) -> Rows:
    """A frame whose columns have just these categories, in this order. Other values are missing.

    With `as_codes`, a frame that is not pandas' gets their positions, as floats.
    """
    if not categories or not is_table(X):
        return X
    frame = as_frame(X)
    categories = {name: known for name, known in categories.items() if name in frame.columns}
    if hasattr(X, "iloc"):
        X = X.copy(deep=False)
        for name, known in categories.items():
            X[name] = X[name].astype("category").cat.set_categories(known)
        return X
    import narwhals as nw

    for name, known in categories.items():
        if (column := frame.get_column(name)).dtype.is_numeric():  # codes already
            continue
        position = {value: code for code, value in enumerate(known)}
        values = [value if value in position else None for value in column.to_list()]
        values, dtype = ([*map(position.get, values)], nw.Float32) if as_codes else (values, None)
        new = nw.new_series(name, values, dtype or nw.Enum(known), backend=frame.implementation)
        frame = frame.with_columns(new)
    return frame.to_native()


def as_sparse_matrix(X: Rows) -> Rows:
    """LightGBM and CatBoost know scipy's sparse matrices, but not its sparse arrays."""
    return sparse.csr_matrix(X) if isinstance(X, sparse.sparray) else X
