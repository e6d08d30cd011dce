"""A classifier that ranks rows for one rare class, and the terms that it reads in a text."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain
from numbers import Number
from typing import Any, Self
from zlib import crc32

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._checks import check_option, is_na
from skactive._data import as_rows, loaded
from skactive._data.keys import content_keys
from skactive._data.rows import as_frame
from skactive._numerics.matrices import stack
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix, Rows
from skactive._utils import with_parameters
from skactive.adapters._base import FitPolicy, ModelAdapter
from skactive.semi_supervised._labels import (
    UNLABELED,
    SemiSupervisedClassifier,
    check_wanted,
    checked_weights,
    encode_labels,
)

_C = 2.0  # for rows of unit length
_RELEVANT, _IRRELEVANT, _UNREAD = 0.9, 0.1, 0.03  # what the rows of each kind weigh together
_STEM, _GRAM = 6, 4  # in characters
_SHARES = (2 / 3, 1 / 3)  # of a text's squared length: stems and their pairs, and character grams
_STEM_COLUMNS, _GRAM_COLUMNS = 2**20, 2**18
_MANY_TEXTS = 100  # from which on a term that only one text has is dropped
_WORD = re.compile(r"\w\w+")


class ScreeningPolicy(FitPolicy):
    learns_from_pool = True

    def why_cannot_fit(self, estimator: Any, y: np.ndarray) -> str | None:
        try:
            check_wanted(estimator.label, y, "ScreeningClassifier")
        except ValueError:
            return None  # so that the fit reports it, where waiting for the class would never end
        return None if estimator.label in y else f"it has no label of class {estimator.label!r}"


class ScreeningAdapter(ModelAdapter):
    fit_policy = ScreeningPolicy()


@with_parameters
class ScreeningClassifier(SemiSupervisedClassifier):
    """Rank raw texts or vectors by how likely they are to be of one rare class.

    Use it with :class:`~skactive.strategies.RareClass` to read the relevant rows first. A learner
    or a campaign hands it the pool. See :doc:`/guide/screening`.

    Parameters
    ----------
    label : class
        The relevant class. Any others count alike, as irrelevant.

    Attributes
    ----------
    classes_ : array

    Notes
    -----
    It is a logistic regression in which the relevant rows together weigh nine times the irrelevant
    ones. The mean of the unlabelled rows is one more irrelevant row, which stands for all that the
    labelled ones, picked for looking relevant, leave out. The probabilities rank rows, and are
    not calibrated. They pass one half where as many labelled rows lie above as are relevant.

    A row's text columns are joined, and a missing value is empty. Its features are the TF-IDF of
    the first six letters of each word, of pairs of those, and of four-letter pieces of words, so
    no language is assumed. The terms of the last 65,536 texts stay in memory, at about 5 kB for
    an abstract. Dense columns of numbers are standardised, and sparse ones keep their proportions.

    References
    ----------
    Cormack and Grossman, "Autonomy and reliability of continuous active learning for
    technology-assisted review", 2015.

    Examples
    --------
    >>> from skactive import ActiveLearner
    >>> from skactive.semi_supervised import ScreeningClassifier
    >>> from skactive.strategies import RareClass
    >>> pool = ["Zinc for Wilson's disease", "Liver imaging", "Brain imaging", "A trial of zinc"]
    >>> learner = ActiveLearner(ScreeningClassifier("include"), RareClass("include"))
    >>> learner.teach(pool[:2], ["include", "exclude"]).query(pool, n=1, labeled=[0, 1])
    array([3])
    """

    _skactive_adapter = ScreeningAdapter

    label: Any

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit on labelled and unlabelled rows.

        Parameters
        ----------
        X : texts, a frame of text columns, or an array or sparse matrix of numbers
        y : array of shape (n,)
            Classes, and -1 for each unlabelled row. Among strings that needs `dtype=object`.
        sample_weight : array of shape (n,), optional
            A row's weight among the relevant, the irrelevant or the unlabelled rows.
        """
        texts = _as_texts(X)
        rows = self._validated(X, texts, reset=True)
        self.classes_, codes = encode_labels(y)
        check_consistent_length(rows, codes)
        check_wanted(self.label, self.classes_, "ScreeningClassifier")
        check_option(self.label, "label for ScreeningClassifier,", self.classes_.tolist())
        self._column = self.classes_.tolist().index(self.label)
        weights = checked_weights(sample_weight, codes)
        used = np.flatnonzero((weights > 0) & ~_repeats_labeled(rows, codes != UNLABELED))
        codes, weights = codes[used], weights[used]
        is_read = codes != UNLABELED
        self._others = np.bincount(codes[is_read], weights[is_read], len(self.classes_))
        relevant, self._others[self._column] = self._others[self._column], 0
        if not relevant or not self._others.any():
            raise ValueError(
                f"Fitting needs rows of class {self.label!r} and of another, but the sample_weight "
                "of one of the two is zero throughout. Give some of its rows a weight."
            )
        self._space = _Numbers() if texts is None else _Terms()
        Z = self._space.fit_transform(rows[used], weights)
        self._coef, self._intercept = _fit_ranker(Z, codes == self._column, is_read, weights)
        return self

    def predict_proba(self, X: Rows) -> FloatArray:
        """The probability of each class. The irrelevant ones share theirs as they do the labels."""
        check_is_fitted(self, "_coef")
        is_text = isinstance(self._space, _Terms)
        rows = self._validated(X, _as_texts(X, expected=True) if is_text else None, reset=False)
        scores = self._space.transform(rows) @ self._coef.toarray()[0] + self._intercept
        probabilities = np.outer(expit(-scores), self._others / self._others.sum())
        probabilities[:, self._column] = expit(scores)
        return probabilities

    def predict(self, X: Rows) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_coef")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        tags.classifier_tags.poor_score = True  # it tells only one class from the rest
        return tags

    def _validated(self, X: Rows, texts: np.ndarray | None, reset: bool) -> Any:
        X = loaded(as_rows(X))
        if texts is None:
            return validate_data(self, X, accept_sparse="csr", dtype=float, reset=reset)
        if np.ndim(getattr(X, "columns", 0)):
            validate_data(self, X, skip_check_array=True, reset=reset)
        return texts


def _fit_ranker(
    Z: Matrix, is_relevant: BoolArray, is_read: BoolArray, weights: FloatArray
) -> tuple[Matrix, float]:
    """The coefficients, as a sparse row since few hashed columns are in use, and the intercept."""
    read, y, own = Z[is_read], is_relevant[is_read], weights[is_read]
    shares = own * np.where(y, _RELEVANT / own[y].sum(), _IRRELEVANT / own[~y].sum())
    rows, targets = read, y
    if not is_read.all():
        mean = (Z.T @ (weights * ~is_read / weights[~is_read].sum()).astype(Z.dtype))[None]
        rows = stack([read, sparse.csr_array(mean) if sparse.issparse(Z) else mean])
        targets, shares = np.append(y, False), np.append(shares, _UNREAD)
    used = np.arange(Z.shape[1])
    if sparse.issparse(rows):
        used = np.flatnonzero(np.bincount(rows.indices)) if rows.nnz else used[:1]
        rows = rows[:, used]
    model = LogisticRegression(C=_C, solver="liblinear", random_state=0)
    coef = model.fit(rows, targets, sample_weight=shares * own.sum()).coef_[0]
    # Its own intercept, with those weights, would have most rows predicted relevant.
    intercept = -_threshold(rows[: len(y)] @ coef, own, own[y].sum())
    return sparse.csr_array((coef, used, [0, len(used)]), shape=(1, Z.shape[1])), intercept


def _threshold(scores: FloatArray, weights: FloatArray, total: float) -> float:
    """The score above which the rows weigh `total`."""
    order = np.argsort(-scores)
    above = np.cumsum(weights[order])[:-1]
    around = np.searchsorted(above, [total * (1 - 1e-9), total * (1 + 1e-9)])
    return float(scores[order[around]].mean())


def _repeats_labeled(rows: Any, is_labeled: BoolArray) -> BoolArray:
    """The unlabelled rows that equal a labelled one, as a query's pool still holds those."""
    keys = rows.tolist() if rows.dtype == object else content_keys(rows)
    known = {key for key, has_label in zip(keys, is_labeled, strict=True) if has_label}
    return np.array([key in known for key in keys], dtype=bool) & ~is_labeled


class _Numbers:
    """Scales rows to a mean squared length of 1."""

    def fit_transform(self, X: Matrix, weights: FloatArray) -> Matrix:
        if sparse.issparse(X):
            self._scale = np.sqrt(np.average(row_norms(X, squared=True), weights=weights)) or 1.0
        else:
            self._mean = np.average(X, axis=0, weights=weights)
            variances = np.average((X - self._mean) ** 2, axis=0, weights=weights)
            varies = np.ptp(X, axis=0) > 0
            self._scale = np.where(varies, np.sqrt(variances * varies.sum()), np.inf)
        return self.transform(X)

    def transform(self, X: Matrix) -> Matrix:
        if not hasattr(self, "_mean"):
            return X / self._scale
        return ((X.toarray() if sparse.issparse(X) else X) - self._mean) / self._scale


class _Terms:
    """Sublinear TF-IDF. Terms are hashed, so that each text is read once for all fits."""

    def fit_transform(self, texts: np.ndarray, weights: FloatArray) -> Matrix:
        counts = _count(texts)
        n_texts = np.bincount(counts.indices)
        self._used = np.flatnonzero(n_texts >= (2 if len(texts) >= _MANY_TEXTS else 1))
        self._idf = 1 + np.log((1 + len(texts)) / (1 + n_texts[self._used]))
        return self._weighted(counts)

    def transform(self, texts: np.ndarray) -> Matrix:
        return self._weighted(_count(texts))

    def _weighted(self, Z: Matrix) -> Matrix:
        idf = np.zeros(Z.shape[1], dtype=np.float32)
        idf[self._used] = self._idf
        Z.data = (1 + np.log(Z.data, dtype=np.float32)) * idf.take(Z.indices)
        Z.eliminate_zeros()
        lengths = row_norms(Z) / np.resize(np.sqrt(_SHARES, dtype=np.float32), Z.shape[0])
        Z.data /= np.repeat(lengths, np.diff(Z.indptr))
        shape = (Z.shape[0] // 2, Z.shape[1])  # each text's two rows become one
        return sparse.csr_array((Z.data, Z.indices, Z.indptr[::2].copy()), shape=shape)


def _count(texts: np.ndarray) -> Matrix:
    """Two rows of counts for each text, in columns apart: its stems and pairs, and its grams."""
    columns, counts = zip(*chain.from_iterable(map(_terms, texts)), strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)  # or scipy widens all
    parts = np.concatenate(counts), np.concatenate(columns), starts
    return sparse.csr_array(parts, shape=(len(columns), _STEM_COLUMNS + _GRAM_COLUMNS))


@lru_cache(maxsize=2**16)
def _terms(text: str) -> tuple[tuple[IntArray, IntArray], ...]:
    words = [*map(_hashes, _WORD.findall(text.casefold()))]
    stems = np.array([stem for stem, _ in words], dtype=np.int64)
    grams = np.fromiter(chain.from_iterable(grams for _, grams in words), dtype=np.int64)
    pairs = (stems[:-1] * 1_000_003 + stems[1:]) >> 4
    stems = np.append(stems, pairs) % _STEM_COLUMNS
    return _tally(stems), _tally(_STEM_COLUMNS + grams % _GRAM_COLUMNS)


@lru_cache(maxsize=2**16)
def _hashes(word: str) -> tuple[int, tuple[int, ...]]:
    """Those of a word's stem, and of its grams. Python's own differ between processes."""
    padded = f" {word} "
    grams = (padded[start : start + _GRAM] for start in range(len(padded) - _GRAM + 1))
    return crc32(word[:_STEM].encode()), tuple(crc32(gram.encode()) for gram in grams)


def _tally(columns: IntArray) -> tuple[IntArray, IntArray]:
    distinct, counts = np.unique(columns, return_counts=True)
    return distinct.astype(np.int32), np.minimum(counts, 255).astype(np.uint8)


def _as_texts(X: Rows, expected: bool = False) -> np.ndarray | None:
    """Each row's texts joined into one. Unless `expected`, None if X holds no text."""
    X = loaded(as_rows(X))
    columns = _columns(X) if expected or not _is_numeric_frame(X) else {}
    has_text = {name: any(isinstance(c, str) for c in cells) for name, cells in columns.items()}
    if not (expected or any(has_text.values())):
        return None
    for name, cells in columns.items():
        # Among texts, a number is a title such as 1984 that a spreadsheet has converted.
        allowed = str | Number if has_text[name] or (expected and any(has_text.values())) else str
        if wrong := [cell for cell in cells if not (isinstance(cell, allowed) or is_na(cell))]:
            raise ValueError(
                f"ScreeningClassifier takes either texts or numbers, but column {name!r} holds "
                f"{wrong[0]!r} where texts are needed. Pass only the text columns, or turn all "
                "into numbers with a ColumnTransformer."
            )
    if not columns:
        raise ValueError("ScreeningClassifier was fitted on texts, but X holds none. Pass texts.")
    rows = zip(*columns.values(), strict=True)
    return np.array([" ".join(str(c) for c in row if not is_na(c)) for row in rows], dtype=object)


def _is_numeric_frame(X: Rows) -> bool:
    schema = getattr(as_frame(X), "schema", None)
    return schema is not None and all(dtype.is_numeric() for dtype in schema.values())


def _columns(X: Rows) -> dict[Any, list[Any]]:
    """The cells of each column, or no columns for a matrix of numbers."""
    if isinstance(X, Mapping):
        return {name: np.asarray(column, dtype=object).tolist() for name, column in X.items()}
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim > 1 and X.dtype.kind in "biufc"):
        return {}
    if hasattr(frame := as_frame(X), "columns"):
        return {name: frame.get_column(name).to_list() for name in frame.columns}
    cells = np.array(X if frame is None else frame.to_list(), dtype=object)
    return dict(enumerate((cells[:, None] if cells.ndim == 1 else cells).T.tolist()))
