"""The Dawid-Skene model of labellers who make mistakes, fitted by expectation-maximisation."""

import warnings
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skactive._checks import check_count, check_number, check_share, is_na
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix
from skactive._utils import with_parameters

_TINY = 1e-300  # a floor on probabilities, as two error-free labellers may still disagree


@with_parameters
class DawidSkene(BaseEstimator):
    """The likely class of each item and the errors of each labeller, from their answers alone.

    Each labeller has a confusion matrix, and labellers err independently given an item's class.
    Expectation-maximisation starts from the vote and estimates both. Only items with several
    answers, or with a known class, shape the matrices. Telling who is wrong takes three labellers
    who overlap, or known classes.

    Parameters
    ----------
    smoothing : float, default=2.0
        With K classes, each row of a confusion matrix gets `K * smoothing` pseudo-counts, which
        are right as often as that labeller's real ones, and otherwise favour no class. So a
        labeller is judged by one accuracy until there are answers enough for a matrix. 0 gives
        the published maximum-likelihood estimate.
    prior_accuracy : float, default=0.8
        The prior mean of a labeller's accuracy. It counts as `2 * smoothing` answers.
    max_iter : int, default=1000
    tol : float, default=1e-4
        Stop when no class share and no entry of a confusion matrix changes by more.

    Attributes
    ----------
    items_, labelers_, classes_ : arrays
        The distinct values, sorted if they can be. They order the attributes below.
    labels_ : array of shape (n_items,)
        The consensus: the likeliest of the classes that were given for the item. So a rare class
        is never overruled merely for being rare.
    proba_ : array of shape (n_items, n_classes)
        The probability of each class.
    confusion_ : array of shape (n_labelers, n_classes, n_classes)
        `confusion_[j, k, a]` is the probability that labeller j answers a when the class is k.
    accuracy_ : array of shape (n_labelers,)
        The probability that a labeller is right.
    n_shared_ : array of shape (n_labelers,)
        The number of answers behind a labeller's estimates.
    class_prior_ : array of shape (n_classes,)
    n_iter_ : int

    References
    ----------
    Dawid and Skene, "Maximum likelihood estimation of observer error-rates using the EM
    algorithm", Applied Statistics 28(1), 1979.

    Examples
    --------
    >>> from skactive.labelers import DawidSkene
    >>> items = [1, 1, 1, 2, 2, 2, 3, 3]
    >>> labelers = ["a", "b", "c", "a", "b", "c", "a", "c"]
    >>> labels = ["cat", "cat", "dog", "dog", "dog", "cat", "dog", "cat"]
    >>> model = DawidSkene().fit(items, labelers, labels)
    >>> model.labels_.tolist()  # "c" is usually outvoted, so "a" wins the tie on item 3
    ['cat', 'dog', 'dog']
    """

    _: KW_ONLY
    smoothing: float = 2.0
    prior_accuracy: float = 0.8
    max_iter: int = 1000
    tol: float = 1e-4

    def fit(
        self, items: Any, labelers: Any, labels: Any, *, known: Mapping[Any, Any] | None = None
    ) -> Self:
        """Fit on answers in long form: three columns, with one entry for each answer.

        Parameters
        ----------
        items, labelers, labels : sequences of hashable values
            Any labeller may answer any of the items. Repeated answers count as independent.
        known : dict, optional
            The true class of some items. Items with no answer are ignored.
        """
        self._check_settings()
        known = _check_known(known)
        item_ids, rows = _encode(items, "items")
        names, labeler_codes = _encode(labelers, "labelers")
        classes, given = _encode(labels, "labels", known.values())
        if not len(rows) == len(labeler_codes) == len(given) > 0:
            raise ValueError(
                "items, labelers and labels need one entry for each answer, and at least one, but "
                f"have {len(rows)}, {len(labeler_codes)} and {len(given)}."
            )
        truth = _truth(known, item_ids, classes)
        answers = _Answers.of(rows, labeler_codes, given, truth, len(classes))
        parameters, self.n_iter_, converged = _run_em(answers, **self.get_params())
        if not converged:
            warnings.warn(
                f"Dawid-Skene did not converge in max_iter={self.max_iter} iterations. Raise "
                "max_iter, tol or smoothing.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self.items_, self.labelers_, self.classes_ = item_ids, names, classes
        self.class_prior_, self.confusion_ = parameters
        self.accuracy_ = self.confusion_.diagonal(axis1=1, axis2=2) @ self.class_prior_
        self.n_shared_ = answers.shared_items().per_labeler()
        self.proba_ = answers.posterior(parameters)
        self._given = answers.clamp_known(answers.votes.copy()) > 0
        self.labels_ = classes[np.where(self._given, self.proba_, -1).argmax(axis=1)]
        return self

    def gains(self, labeler: Any = None) -> tuple[FloatArray, float]:
        r"""What one more answer is worth for each item, and for a new item.

        Ask again where the first is above the second. Both are the expected rise in the number
        of clean labels that the consensus is worth, :math:`n \bar m^2`, where a label that is
        right with probability q has :math:`m = (K q - 1) / (K - 1)`. It looks one answer ahead,
        and takes all items to be equally useful to the model.

        Parameters
        ----------
        labeler : optional
            Who would answer. By default, or for a newcomer, the average labeller. Leave out the
            items that this labeller has already answered.

        Returns
        -------
        again : array of shape (n_items,)
            0 where no answer could change the consensus.
        new : float
            Negative if this labeller's answers, unchecked, would do more harm than good.
        """
        check_is_fitted(self, "confusion_")
        (index,) = _positions(self.labelers_, [labeler])
        confusion = self.confusion_.mean(axis=0) if index < 0 else self.confusion_[index]
        return _answer_gains(self.proba_, self._given, self.class_prior_, confusion)

    def _check_settings(self) -> None:
        check_number(self.smoothing, "smoothing", zero=True)
        check_share(self.prior_accuracy, "prior_accuracy")
        check_count(self.max_iter, "max_iter")
        check_number(self.tol, "tol", zero=True)


def _check_known(known: Any) -> dict[Any, Any]:
    if known is not None and not hasattr(known, "items"):
        raise TypeError(f"known must be a dict of item to class, got {type(known).__name__}.")
    known = {} if known is None else dict(known.items())
    _encode(list(known.values()), "known")
    return known


def _truth(known: dict[Any, Any], items: np.ndarray, classes: np.ndarray) -> IntArray:
    truth = np.full(len(items), -1)
    if known:
        rows = _positions(items, known)
        truth[rows[rows >= 0]] = _positions(classes, known.values())[rows >= 0]
    return truth


class _Parameters(NamedTuple):
    class_prior: FloatArray  # (K,)
    confusion: FloatArray  # (labellers, true class, answer)


@dataclass(frozen=True)
class _Answers:
    """How often each labeller gave each class for each item."""

    counts: Matrix  # (items, labellers * K), sparse
    votes: FloatArray  # (items, K)
    truth: IntArray  # (items,), -1 where it is not known

    @classmethod
    def of(
        cls, items: IntArray, labelers: IntArray, labels: IntArray, truth: IntArray, K: int
    ) -> "_Answers":
        n, width = len(truth), (labelers.max() + 1) * K
        counts = sparse.csr_array((np.ones(len(items)), (items, labelers * K + labels)), (n, width))
        votes = np.bincount(items * K + labels, minlength=n * K).reshape(n, K)
        return cls(counts, votes.astype(float), truth)

    def shared_items(self) -> "_Answers":
        """The items on which an answer can be compared with another, or with the truth."""
        rows = np.flatnonzero((self.votes.sum(axis=1) > 1) | (self.truth >= 0))
        return _Answers(self.counts[rows], self.votes[rows], self.truth[rows])

    def per_labeler(self) -> IntArray:
        return self.counts.sum(axis=0).reshape(-1, self.votes.shape[1]).sum(axis=1).astype(int)

    def posterior(self, parameters: _Parameters) -> FloatArray:
        log_prior, log_confusion = (np.log(np.maximum(each, _TINY)) for each in parameters)
        evidence = self.counts @ log_confusion.transpose(0, 2, 1).reshape(-1, len(log_prior))
        return (
            self.clamp_known(softmax(evidence + log_prior, axis=1)) if len(evidence) else evidence
        )

    def clamp_known(self, proba: FloatArray) -> FloatArray:
        rows = np.flatnonzero(self.truth >= 0)
        proba[rows] = 0
        proba[rows, self.truth[rows]] = 1
        return proba


def _run_em(
    answers: _Answers, smoothing: float, prior_accuracy: float, max_iter: int, tol: float
) -> tuple[_Parameters, int, bool]:
    """The parameters, the number of iterations, and whether they converged."""
    shared, K = answers.shared_items(), answers.votes.shape[1]
    smoothing = max(smoothing, _TINY)  # so that a labeller with no shared items gets the prior
    weight, given = smoothing * K, answers.votes.sum(axis=0) / answers.votes.sum()

    def maximize(proba: FloatArray) -> _Parameters:
        counts = (shared.counts.T @ proba).reshape(-1, K, K).transpose(0, 2, 1)
        right, total = np.trace(counts, axis1=1, axis2=2), counts.sum(axis=(1, 2))
        accuracy = (right + 2 * smoothing * prior_accuracy) / (total + 2 * smoothing)
        counts = counts + weight * _symmetric_confusion(accuracy, K)
        shares = proba.sum(axis=0) + weight * given
        return _Parameters(shares / shares.sum(), counts / counts.sum(axis=2, keepdims=True))

    vote_shares = shared.votes / shared.votes.sum(axis=1, keepdims=True)
    parameters = maximize(shared.clamp_known(vote_shares))
    for n_iter in range(1, max_iter + 1):
        before, parameters = parameters, maximize(shared.posterior(parameters))
        if max(abs(old - new).max() for old, new in zip(before, parameters, strict=True)) <= tol:
            return parameters, n_iter, True
    return parameters, max_iter, False


def _symmetric_confusion(accuracy: FloatArray, K: int) -> FloatArray:
    """The confusion matrices of labellers whose mistakes favour no class."""
    right = accuracy[:, None, None]
    return np.where(np.eye(K, dtype=bool), right, (1 - right) / max(1, K - 1))


def _answer_gains(
    proba: FloatArray, given: BoolArray, shares: FloatArray, confusion: FloatArray
) -> tuple[FloatArray, float]:
    """The gain for each item, whose label is the likeliest class `given`, and for a new item.

    Among K classes, a label that is right with probability q has the signal (K q - 1) / (K - 1).
    Noise shrinks what a model sees by the mean signal m, so n such labels teach about as much as
    n m^2 clean ones. A gain is the expected rise of that number.
    """
    n, K = proba.shape
    if K == 1:
        return np.zeros(n), 1.0
    eligible, after = proba * given, np.zeros(n)
    for answer, likelihood in enumerate(confusion.T):
        kept = (eligible * likelihood).max(axis=1)
        after += np.maximum(kept, proba[:, answer] * likelihood[answer])
    now, fresh, after = (
        (K * q - 1) / (K - 1) for q in (eligible.max(axis=1), shares @ confusion.diagonal(), after)
    )
    total = now.sum()
    again = _clean_label_count(total + after - now, n) - _clean_label_count(total, n)
    new = _clean_label_count(total + fresh, n + 1) - _clean_label_count(total, n)
    return np.where(after - now > 1e-12, again, 0.0), float(new)


def _clean_label_count(signal: FloatArray, n: int) -> FloatArray:
    return np.maximum(signal, 0) ** 2 / n


def _encode(column: Any, name: str, extra: Iterable[Any] = ()) -> tuple[np.ndarray, IntArray]:
    """The distinct values of `column` and `extra`, sorted if they can be, and each row's index."""
    values, extra = _as_column(column, name), list(extra)
    if isinstance(values, np.ndarray) and values.dtype != object and not extra:
        distinct, codes = np.unique(values, return_inverse=True)
        _check_present(distinct != distinct, codes, name)
        return distinct, codes
    values = values.tolist() if isinstance(values, np.ndarray) else values
    try:
        listed = list(dict.fromkeys([*values, *extra]))
    except TypeError as error:
        raise TypeError(
            f"{name} must hold single values, such as strings or numbers ({error}). Where an "
            "answer has several outputs, fit one model for each."
        ) from None
    with suppress(TypeError):
        listed = sorted(listed)
    index = {value: code for code, value in enumerate(listed)}
    codes = np.fromiter(map(index.__getitem__, values), np.intp, count=len(values))
    _check_present(np.array([is_na(value) for value in listed], dtype=bool), codes, name)
    return _as_array(listed), codes


def _positions(values: np.ndarray, wanted: Iterable[Any]) -> IntArray:
    """Where each of `wanted` lies in `values`, or -1."""
    index = {value: code for code, value in enumerate(values.tolist())}
    return np.array([index.get(value, -1) for value in wanted], dtype=np.intp)


def _as_column(column: Any, name: str) -> Any:
    is_column = isinstance(column, Iterable) and not isinstance(column, str | bytes | Mapping | Set)
    if not is_column or len(getattr(column, "shape", (0,))) != 1:
        raise TypeError(
            f"{name} must be a list or a column with one entry for each answer, got "
            f"{type(column).__name__} of shape {getattr(column, 'shape', ())}. Melt a table that "
            "has a column for each labeller, and drop its empty cells."
        )
    return np.asarray(column) if hasattr(column, "__array__") else list(column)


def _check_present(is_missing: np.ndarray, codes: IntArray, name: str) -> None:
    if len(rows := np.flatnonzero(is_missing[codes])):
        raise ValueError(
            f"{name} has a missing value (None or NaN) at position {rows[0]}. Leave out the "
            "answers that were not given."
        )


def _as_array(values: list[Any]) -> np.ndarray:
    """Numbers of one type keep it. Anything else stays as it is, in an array of objects."""
    kinds = set(map(type, values))
    if len(kinds) == 1 and issubclass(kinds.pop(), int | float | np.number | np.bool_):
        array = np.array(values)
        if array.tolist() == values:  # very large integers would be rounded
            return array
    return np.fromiter(values, dtype=object, count=len(values))
