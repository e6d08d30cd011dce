"""From the columns of a table to the inputs of a network.

`Columns` turns an array or a data frame into floats, with codes for categories. `Basis` expands
each of those features into the inputs that the network reads.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import ndtri
from scipy.stats import chi2
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

from skactive._checks import is_na
from skactive._typing import BoolArray, FloatArray, IntArray, Rows

MAX_CATEGORIES = 64
MIN_UNSEEN = 10  # so many new categories, and no old one, are a slip
OTHER = -1  # the code of a rare or new category

N_QUANTILES = 1024
N_RAMPS = 6
MAX_CURVED = 64  # features; curves on all of a wide table would be slow, and would fit its noise
MAX_THRESHOLDS = 8
STEP_P_VALUE = 1e-4  # small, because a tree tries every threshold
MAX_TREE_ROWS = 50_000
RAMP_SCALE = 0.7  # smaller columns are penalized more, so a straight line is preferred


@dataclass(frozen=True)
class Columns:
    """The name of each column, and its categories, or None for numbers."""

    names: list[str]
    categories: list[list[str] | None]

    @property
    def categorical(self) -> BoolArray:
        return np.array([levels is not None for levels in self.categories])

    def encode(self, table: Any) -> FloatArray:
        """A result of `read_table` as floats, with NaN for what is missing."""
        is_frame = isinstance(table, nw.DataFrame)
        columns = map(_series_values, table.iter_columns()) if is_frame else table.T
        return np.column_stack([self.encode_column(j, part) for j, part in enumerate(columns)])

    def encode_column(self, column: int, values: Any) -> FloatArray:
        levels = self.categories[column]
        if levels is None:
            return _numbers(values, self.names[column])
        codes = {level: code for code, level in enumerate(levels)}
        found = [np.nan if is_na(v) else codes.get(_level(v), OTHER) for v in values]
        is_complete = len(levels) < MAX_CATEGORIES
        if is_complete and found.count(OTHER) >= MIN_UNSEEN and np.nanmax(found) == OTHER:
            warnings.warn(
                f"No value of column {self.names[column]!r} is a category that fit saw, such as "
                f"{levels[:3]}, so it tells the model nothing. Write the categories as in fit.",
                stacklevel=2,
            )
        return np.array(found, dtype=float)

    def encode_cell(self, column: int, value: Any) -> float:
        if np.ndim(value):
            raise ValueError(
                f"fetch gave {type(value).__name__} of shape {np.shape(value)} for column "
                f"{self.names[column]!r}, but must give a single value, or None."
            )
        return self.encode_column(column, [np.asarray(value).item()])[0]


def read_table(X: Rows, *, numeric: bool = True) -> Any:
    """`X` as a narwhals frame, or as a 2-D array, which holds floats if `numeric`."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        if 0 in frame.shape:
            raise ValueError(f"X has shape {frame.shape}, but needs a row and a column at least.")
        return frame
    try:
        return check_array(X, dtype=float if numeric else object, ensure_all_finite=False)
    except ValueError as error:
        if "could not convert string" in str(error):
            error.add_note("For categorical columns, pass X as a data frame.")
        raise


def fit_columns(table: Any) -> Columns:
    """Find the names and the categories of a result of `read_table`."""
    if not isinstance(table, nw.DataFrame):
        return Columns([f"x{j}" for j in range(table.shape[1])], [None] * table.shape[1])
    categories = [_categories(table.get_column(name)) for name in table.columns]
    return Columns(list(map(str, table.columns)), categories)


def _categories(series: nw.Series) -> list[str] | None:
    if series.dtype.is_temporal() or series.dtype.is_nested():
        raise ValueError(
            f"Column {series.name!r} has type {series.dtype}, but only numbers, Booleans, "
            "strings and categories can be used. Convert it to one of those."
        )
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return None
    present = [value for value in _series_values(series) if not is_na(value)]
    if series.dtype not in (nw.Categorical, nw.Enum):
        others = [value for value in present if not isinstance(value, Real | Decimal | np.bool_)]
        if not others:
            return None
        if len(others) < len(present) or isinstance(others[0], date | time | timedelta):
            raise ValueError(
                f"Column {series.name!r} holds {others[0]!r}, but must be all numbers or all "
                "text. Convert it to numbers, or give it a categorical type."
            )
    return sorted(level for level, _ in Counter(map(_level, present)).most_common(MAX_CATEGORIES))


def _series_values(series: nw.Series) -> Any:
    return series.to_numpy() if series.dtype.is_numeric() else series.to_list()


def _level(value: Any) -> str:
    """A category as text. 1 and 1.0 are one category, since NaN turns integers into floats."""
    if isinstance(value, Real | np.bool_):
        return str(int(float(value)) if float(value).is_integer() else value)
    return str(value)


def _numbers(values: Sequence[Any] | np.ndarray, name: str) -> FloatArray:
    if not isinstance(values, np.ndarray) or values.dtype == object:
        values = [np.nan if is_na(value) else value for value in values]
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} held numbers in fit, but now: {error}.") from error
    if np.isinf(numbers).any():
        raise ValueError(
            f"Column {name!r} contains infinity. Use a finite value, or NaN for a value that "
            "cannot be had."
        )
    return numbers


class _Ramp(NamedTuple):
    """A function of one feature that rises from 0 at `low` to 1 at `high`."""

    low: float
    high: float
    scale: float = 1.0
    cutoff: float = np.inf  # above this it is 0 again, which makes a category's indicator


@dataclass(frozen=True, eq=False)
class Basis:
    """Normal scores of the features, and centered piecewise-linear functions of those.

    Normal scores make the model indifferent to units, skew and outliers. Ramps between
    quantiles, and steps where the classes change, let one linear layer learn a curve for each
    feature (Gorishniy, Rubachev and Babenko, "On embeddings for numerical features in tabular
    deep learning", 2022).
    """

    quantiles: FloatArray  # (features, N_QUANTILES)
    categorical: BoolArray  # (features,)
    owner: IntArray  # (columns,) the feature that each column reads
    shape: FloatArray  # (5, columns) low, slope, cutoff, center, scale

    @cached_property
    def input_owner(self) -> IntArray:
        """The feature behind each column of `expand`."""
        return np.concatenate([np.arange(len(self.categorical)), self.owner])

    def standardize(self, X: FloatArray) -> FloatArray:
        """Normal scores for numbers, codes for categories, and 0 for NaN."""
        scores = X.astype(float)
        for j in np.flatnonzero(~self.categorical):
            scores[:, j] = _normal_scores(X[:, j], self.quantiles[j])
        return np.where(np.isnan(X), 0, scores)

    def expand(self, scores: FloatArray, known: BoolArray) -> FloatArray:
        """The mask, followed by the columns, which are zero for a feature that is not known."""
        # On wide data a policy buys among few features, and the others' columns need no work.
        needed = np.take(known.any(axis=0), self.owner)
        used = np.flatnonzero(needed) if 2 * needed.sum() < len(needed) else slice(None)
        low, slope, cutoff, center, scale = self.shape[:, used].astype(scores.dtype)
        columns = scores.take(self.owner[used], axis=1)
        shown = known.take(self.owner[used], axis=1)
        inside = columns <= cutoff if self.categorical.any() else None
        columns -= low
        columns *= slope
        columns.clip(0, 1, out=columns)
        if inside is not None:
            columns *= inside
        columns -= center
        columns *= scale
        columns *= shown
        inputs = np.zeros((len(known), len(self.input_owner)), dtype=scores.dtype)
        inputs[:, : known.shape[1]] = known
        inputs[:, known.shape[1] :][:, used] = columns
        return inputs


def fit_basis(X: FloatArray, y: IntArray, categorical: BoolArray, *, curves: bool) -> Basis:
    """Choose the columns. Without `curves`, a number has one column: its normal score."""
    quantiles = np.zeros((X.shape[1], N_QUANTILES))
    owner, shapes = [], []
    is_curved = curves & _most_telling(X, y, MAX_CURVED)
    for j, values in enumerate(X.T):
        present = ~np.isnan(values)
        values = values[present]
        if not len(values):
            continue
        if categorical[j]:
            columns = [_Ramp(code - 1, code, 2.0, code + 0.5) for code in np.unique(values)]
        else:
            quantiles[j] = np.quantile(values, np.linspace(0, 1, N_QUANTILES), method="nearest")
            values = _normal_scores(values, quantiles[j])
            columns = _line(values) + (_curves(values, y[present]) if is_curved[j] else [])
        owner += [j] * len(columns)
        shapes += [_centered(column, values) for column in columns]
    shape = np.array(shapes).reshape(-1, 5).T
    return Basis(quantiles, categorical, np.array(owner, dtype=np.intp), shape)


def _most_telling(X: FloatArray, y: IntArray, n_features: int) -> BoolArray:
    """The features whose octiles depend most on the class, by a chi-squared statistic."""
    X, classes = X[:MAX_TREE_ROWS], np.eye(y.max() + 1)[y[:MAX_TREE_ROWS]]
    statistics = np.zeros(X.shape[1])
    for j, values in enumerate(X.T if X.shape[1] > n_features else []):
        if (present := ~np.isnan(values)).any():
            cuts = np.quantile(values[present], np.arange(1, 8) / 8)
            counts = np.eye(8)[cuts.searchsorted(values[present])].T @ classes[present]
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / present.sum()
            statistics[j] = np.sum((counts - expected) ** 2 / (expected + 1))
    return (-statistics).argsort(kind="stable").argsort() < n_features


def _normal_scores(values: FloatArray, quantiles: FloatArray) -> FloatArray:
    knots, counts = np.unique(quantiles, return_counts=True)
    mid_ranks = (counts.cumsum() - counts / 2) / len(quantiles)
    return np.interp(values, knots, ndtri(mid_ranks))


def _line(scores: FloatArray) -> list[_Ramp]:
    low, high = scores.min(), scores.max()
    return [_Ramp(low, high, high - low)] if high > low else []


def _curves(scores: FloatArray, y: IntArray) -> list[_Ramp]:
    knots = np.unique(scores)
    if len(knots) <= 2:
        return []
    if len(knots) > 2 * N_RAMPS:
        knots = np.unique(np.quantile(scores, np.linspace(0, 1, N_RAMPS + 1)))
    ramps = [_Ramp(low, high, RAMP_SCALE) for low, high in pairwise(knots)]
    return ramps + _steps(scores[:MAX_TREE_ROWS], y[:MAX_TREE_ROWS])


def _steps(scores: FloatArray, y: IntArray) -> list[_Ramp]:
    """A step at each threshold where a likelihood-ratio test finds that the classes change."""
    statistic = chi2.isf(STEP_P_VALUE, max(len(np.unique(y)) - 1, 1))
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=MAX_THRESHOLDS + 1,
        min_samples_leaf=5,
        min_impurity_decrease=statistic / (2 * np.log(2) * len(y)),
        random_state=0,
    )
    nodes = tree.fit(scores[:, None], y).tree_
    return [_Ramp(cut - 1e-3, cut + 1e-3) for cut in nodes.threshold[nodes.feature == 0]]


def _centered(column: _Ramp, scores: FloatArray) -> tuple[float, ...]:
    slope = 1 / (column.high - column.low)
    heights = np.clip((scores - column.low) * slope, 0, 1) * (scores <= column.cutoff)
    return column.low, slope, column.cutoff, heights.mean(), column.scale
