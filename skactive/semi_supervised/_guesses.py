"""Reading a machine's guesses: their columns in X, and which class each one names."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from skactive._checks import check_option
from skactive._data import as_rows, column_names, loaded, n_rows
from skactive._data.columns import as_matrix, is_missing
from skactive._data.rows import as_frame
from skactive._typing import FloatArray, IntArray, Rows
from skactive._utils import with_parameters
from skactive.adapters._pipelines import fit_unsupervised, transform
from skactive.semi_supervised._labels import folded

NO_CLASS = -1
_RARE = 0.1  # of the commonest guess's count. A rarer value needs a label to count as a class
_REFUTATIONS = 5


@with_parameters
class GuessColumns(BaseEstimator):
    """Parts X into `guess`, `confidence`, and `inputs`: the other columns after `leading` steps.

    With `as_texts`, the one other column is passed on as a list.
    """

    guess: Any
    confidence: Any
    leading: list[Any]
    as_texts: bool

    def fit(self, X: Rows, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Rows, y: Any = None) -> dict[str, Rows]:
        parts = self._parted(X)
        try:
            self.steps_, parts["inputs"] = fit_unsupervised(self.leading, parts["inputs"])
        except Exception as error:
            if not self.as_texts:
                error.add_note(
                    "AssistedClassifier gives its estimator a table of the other columns. For a "
                    "step that takes texts, use make_column_transformer((step, 'text'))."
                )
            raise
        return parts

    def transform(self, X: Rows) -> dict[str, Rows]:
        parts = self._parted(X)
        return parts | {"inputs": transform(getattr(self, "steps_", []), parts["inputs"])}

    def _inner_steps(self) -> list[Any]:
        return getattr(self, "steps_", self.leading)

    def _parted(self, X: Rows) -> dict[str, Rows]:
        X = as_table(X)
        names = column_names(X)
        own = {"guess": self.guess, "confidence": self.confidence}
        found = {
            argument: _position(column, argument, names, len(names) if names else X.shape[1])
            for argument, column in own.items()
            if column is not None or argument == "guess"
        }
        if len(set(found.values())) < len(found):
            raise ValueError(f"guess and confidence both name column {self.guess!r}. Change one.")
        others = sorted({*range(len(names) if names else X.shape[1])} - {*found.values()})
        if not others:
            raise ValueError(
                f"X has {len(found)} feature(s), all of them about the guess. Add the columns from "
                "which the model can learn where the guesses are wrong, such as the text."
            )
        if self.as_texts and len(others) > 1:
            raise ValueError(
                "The estimator starts with a text vectoriser, which takes one column, but beside "
                f"the guess X has {[names[i] for i in others] if names else others!s:.200}. Drop "
                "the others, name the `confidence`, or choose the text with a ColumnTransformer."
            )
        confidence = _column(X, found["confidence"]) if len(found) > 1 else np.zeros(n_rows(X))
        return {
            "guess": np.fromiter(_column(X, found["guess"]), object, n_rows(X)),
            "confidence": _as_confidence(confidence, self.confidence),
            "inputs": _column(X, others[0]) if self.as_texts else _columns(X, others),
        }


def as_table(X: Rows) -> Rows:
    """A frame, a dict of columns, or a 2-D array."""
    if sparse.issparse(X):
        raise TypeError(
            "X is sparse, and so has no place for a missing guess. Pass a frame or a dict of "
            "columns, and vectorise inside `estimator`."
        )
    X = loaded(as_rows(X))
    if column_names(X) is not None:
        return X
    table = np.asarray(X, dtype=None if hasattr(X, "shape") else object)
    if table.ndim != 2 or table.dtype.kind == "c":
        raise ValueError(
            f"X must be a table with a column of guesses, got {table.dtype} values of shape "
            f"{table.shape}. Reshape your data, or pass a frame. Complex data not supported."
        )
    return table


def _position(column: Any, argument: str, names: list[Any] | None, width: int) -> int:
    if isinstance(column, Integral) and column not in (names or ()):
        if -width <= int(column) < width:
            return int(column) % width
        raise ValueError(f"{argument} is column {column}, but X has {width} feature(s).")
    if names is None:
        raise ValueError(
            f"{argument} is {column!r:.80}, but X has no column names. Pass a data frame, or give "
            "the column's position."
        )
    if getattr(column, "ndim", 0) or isinstance(column, list):
        raise TypeError(f"{argument} must name one column of X. Put its values into X.")
    check_option(column, f"{argument} column", names)
    return names.index(column)


def _column(X: Rows, position: int) -> list[Any]:
    if isinstance(X, np.ndarray):
        return X[:, position].tolist()
    column = [*X.values()][position] if isinstance(X, Mapping) else as_frame(X)[:, position]
    return column.to_list() if hasattr(column, "to_list") else np.asarray(column, object).tolist()


def _columns(X: Rows, positions: list[int]) -> Rows:
    if isinstance(X, np.ndarray):
        return X[:, positions]
    if not isinstance(X, Mapping):
        return as_frame(X)[:, positions].to_native()
    entries = [[*X.items()][position] for position in positions]
    return entries[0][1] if len(entries) == 1 else dict(entries)


def _as_confidence(values: Any, column: Any) -> FloatArray:
    try:
        return as_matrix(np.fromiter(values, object, len(values)))[:, 0]
    except ValueError as error:
        raise ValueError(
            f"The confidence column {column!r} must hold numbers, which may be missing: {error}. "
            "Convert it, with higher for surer."
        ) from error


def guess_codes(guesses: Iterable[Any], classes: np.ndarray) -> IntArray:
    """The index of the class that each guess names, or NO_CLASS."""
    exact = {label: index for index, label in enumerate(classes.tolist())}
    spellings = Counter(map(folded, exact))
    near = {key: index for label, index in exact.items() if spellings[key := folded(label)] == 1}
    values = list(map(_as_value, guesses))
    codes = {each: exact.get(each, near.get(folded(each), NO_CLASS)) for each in set(values)}
    return np.array([codes[value] for value in values], dtype=np.intp)


def guessed_classes(
    unlabeled: Iterable[Any], labeled: Iterable[Any], labels: list[Any]
) -> list[Any]:
    """The common guesses for unlabelled rows that may be classes with no label yet.

    A value is given up once people have answered otherwise for several rows that had it.
    """
    counts = Counter(value for value in map(_as_value, unlabeled) if _may_be_class(value))
    spelled: dict[Any, Any] = {}
    totals: Counter[Any] = Counter()
    for value, count in counts.most_common():
        totals[spelled.setdefault(folded(value), value)] += count
    if not (ranked := totals.most_common()):
        return []
    is_text = isinstance(labels[0] if labels else ranked[0][0], str)
    ranked = [(value, count) for value, count in ranked if isinstance(value, str) == is_text]
    refuted = Counter(folded(_as_value(value)) for value in labeled)
    taken = set(map(folded, labels))
    return [
        value
        for rank, (value, count) in enumerate(ranked)
        if (count >= _RARE * ranked[0][1] or (rank < 2 and len(labels) < 2))
        and folded(value) not in taken
        and (refuted[folded(value)] < _REFUTATIONS or len(labels) < 2)
    ]


def is_minus_one_a_class(guesses: Iterable[Any], labels: list[Any], classes: Any) -> bool:
    """For a y of numbers that has -1 beside these `labels`. Otherwise it marks unlabelled rows."""
    if classes is not None:
        return -1 in list(classes)
    guessed = {folded(value) for value in as_classes(guesses, None)} - {None}
    if set(labels) == {1} and guessed <= {-1, 1}:
        return True
    if -1 in guessed:
        raise ValueError(
            "-1 is in y and among the guesses, so it may be a class or mean 'unlabelled'. Pass "
            "`classes` to say which. A missing guess is None or NaN."
        )
    return False


def warn_if_mostly_unused(guesses: np.ndarray, codes: IntArray, classes: np.ndarray) -> None:
    """Some guesses are bound to name no class. If most do, they are written in another way."""
    unused = [
        each for each in guesses[codes == NO_CLASS] if folded(_as_value(each)) not in (None, "")
    ]
    if len(unused) > (n_used := np.sum(codes != NO_CLASS)):
        warnings.warn(
            f"Of {len(unused) + n_used:,} guesses, {len(unused):,} name no class and are not used. "
            f"They are like {unused[0]!r}, and the classes like {classes.tolist()[0]!r}. Write "
            "both alike.",
            stacklevel=4,
        )


def as_classes(guesses: Iterable[Any], default: Any) -> list[Any]:
    """Each guess as it is, or `default` for one that could be no class's name."""
    return [value if _may_be_class(value) else default for value in map(_as_value, guesses)]


def _as_value(guess: Any) -> Any:
    """A text, a number or None. A column of integers with gaps has turned into floats."""
    guess = guess.item() if isinstance(guess, np.generic) else guess
    if is_missing(guess) or not isinstance(guess, str | Real):
        return None
    return int(guess) if isinstance(guess, float) and guess.is_integer() else guess


def _may_be_class(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and folded(value) != "")
