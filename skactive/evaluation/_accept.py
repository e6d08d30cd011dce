"""Which predictions can go out unchecked, within a limit on their errors."""

import math
import warnings
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import hypergeom

from skactive._checks import check_share
from skactive._data import subset
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive.evaluation._audit import AuditedPool
from skactive.evaluation._scoring import wrong_rows

# The tests end at the first that fails, and the strictest thresholds fail by a single unlucky
# error. So they start at this share of the audit, or sooner if this many errors are allowed there.
_START_SHARE, _START_ERRORS = 0.3, 8
_MOST_THRESHOLDS = 1000
_ROUNDING = 1e-4  # nearer log doubts may be those of equal rows


def accept_predictions(
    model: Any,
    X_pool: Rows,
    X_audit: Rows,
    y_audit: Any,
    *,
    max_error: float = 0.05,
    confidence: float = 0.95,
) -> BoolArray:
    """Accept the surest predictions, so that at most `max_error` of the accepted rows are wrong.

    That holds with probability `confidence` over the draw of the audit, for any model, calibrated
    or not. It is about the accepted rows together: within one class, more may be wrong. Nothing is
    accepted if the audit cannot show the limit for any threshold, and the defaults take 59 audit
    rows above it with no error. See :doc:`/guide/evaluation`.

    Parameters
    ----------
    model : fitted classifier or ActiveLearner
        With several outputs, a row is wrong if any of its labels is.
    X_pool, X_audit, y_audit
        As for :func:`estimate_shares`.
    max_error : float, default=0.05
    confidence : float, default=0.95

    Returns
    -------
    accepted : bool array of shape (len(X_pool),)
        Whether each row's prediction, that of `model.predict`, is accepted.

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then test", 2021.

    Candès, Ilyas and Zrnic, "Probably approximately correct labels", 2025.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.utils import shuffle
    >>> from skactive.evaluation import accept_predictions
    >>> X, y = shuffle(*load_digits(return_X_y=True), random_state=0)
    >>> model = LogisticRegression().fit(X[:100], y[:100])
    >>> accepted = accept_predictions(model, X[400:], X[100:400], y[100:400])
    >>> wrong = model.predict(X[400:]) != y[400:]
    >>> print(f"{accepted.mean():.0%} accepted, of which {wrong[accepted].mean():.1%} are wrong")
    7...% accepted, of which ...% are wrong
    """
    check_limits(max_error, confidence)
    audited = AuditedPool.of(model, X_pool, X_audit, y_audit)
    accepted = accepted_rows(audited, max_error, confidence)
    if not accepted.any() and (advice := why_too_small(len(audited.y), max_error, confidence)):
        warnings.warn(advice, stacklevel=2)
    return accepted


def check_limits(max_error: float, confidence: float) -> None:
    check_share(max_error, "max_error")
    check_share(confidence, "confidence")


def why_too_small(n_audited: int, max_error: float, confidence: float) -> str | None:
    """Why not even a flawless model could pass, or None."""
    if n_audited >= (needed := math.ceil(math.log1p(-confidence) / math.log1p(-max_error))):
        return None
    return (
        f"Nothing is accepted: an error rate of at most {100 * max_error:g}% takes at least "
        f"{needed:,} audited rows to show, and there are {n_audited:,}. Label an audit of about "
        f"{4 * needed:,}."
    )


def accepted_rows(
    audited: AuditedPool,
    max_error: float,
    confidence: float,
    closed: Mapping[int, bool] | None = None,
) -> BoolArray:
    """As `accept_predictions`. The limit holds for the unlabelled rows on their own.

    Any of those that are `closed` are left out. It maps their positions to whether they are known
    to be predicted wrongly.
    """
    model = audited.model
    if not model.is_classifier:
        raise ValueError(
            f"Accepting predictions needs a classifier, but {model.name} is not one. For the size "
            "of its errors, try estimate_score."
        )
    is_wrong = wrong_rows(model.predictions(audited.X), audited.y) | audited.is_skipped
    is_fresh = np.ones(len(is_wrong), dtype=bool)
    is_fresh[: len(audited.audit_at)] = ~np.isin(audited.audit_at, audited.taught_at)
    audit = _log_doubt(audited.audit_outputs)
    taught_at, outputs, labels = audited.taught
    taught, guesses = _log_doubt(outputs), audited.classes[outputs.argmax(axis=-1)]
    unlabeled = np.concatenate([np.empty(0), *audited.map_unlabeled(_log_doubt)])

    thresholds = _thresholds(audit[is_fresh])
    is_missed = (guesses != labels.reshape(guesses.shape)).any(axis=1)
    closed = closed or {}
    is_open = ~np.isin(audited.unlabeled, list(closed))
    others = np.append(taught, unlabeled[~is_open])
    is_missed = np.append(is_missed, [closed[at] for at in audited.unlabeled[~is_open]]).astype(
        bool
    )
    groups = (
        unlabeled[is_open],
        audit[is_fresh],
        audit[is_fresh & is_wrong],
        others,
        others[is_missed],
    )
    counts = _Counts(*(np.sort(doubts).searchsorted(thresholds) for doubts in groups))
    passed = _last_passed(counts, Fraction(str(max_error)), 1 - confidence)
    threshold = -np.inf if passed is None else thresholds[passed]
    accepted = np.zeros(len(audited.pool), dtype=bool)
    accepted[audited.unlabeled] = (unlabeled < threshold) & is_open
    # Where the label is known, a prediction that is wrong is never accepted.
    accepted[audited.audit_at] = ((audit < threshold) & ~is_wrong)[: len(audited.audit_at)]
    if (is_sure := taught < threshold).any():
        predicted = model.predictions(subset(audited.pool.X, taught_at[is_sure]))
        accepted[taught_at[is_sure]] = ~wrong_rows(predicted, labels[is_sure])
    return accepted


def _log_doubt(p: FloatArray) -> FloatArray:
    """The logarithm of one minus the margin, summed over outputs, and precise for sure rows."""
    others = np.partition(p, max(p.shape[-1] - 2, 0), axis=-1)[..., :-1]
    doubt = others.sum(axis=(1, 2)) + others[..., -1:].sum(axis=(1, 2))
    return np.log(np.maximum(doubt, 1e-300))


def _thresholds(doubts: FloatArray) -> FloatArray:
    """Rising limits on the doubt, each between two of the audit's rows, and the last above all."""
    doubts = np.sort(doubts)
    between = ((doubts[1:] + doubts[:-1]) / 2)[np.diff(doubts) > _ROUNDING]
    return np.append(between[:: 1 + len(between) // _MOST_THRESHOLDS], np.inf)


class _Counts(NamedTuple):
    """The rows that lie below each threshold."""

    open: IntArray
    audit: IntArray
    audit_wrong: IntArray
    taught: IntArray  # or closed
    taught_wrong: IntArray


def _last_passed(counts: _Counts, max_error: Fraction, level: float) -> int | None:
    """Fixed-sequence testing of the thresholds.

    The audit's rows are a random sample of all three kinds together. Which thresholds are tested
    does not depend on their labels: only those at which one more error becomes allowed, and the
    last.
    """
    n_open, n_audit, n_audit_wrong, n_taught, n_taught_wrong = counts

    def p_value(at: int, k: int) -> float:
        """The chance of at most k wrong audit rows, if too many of the open rows are wrong."""
        # Taught rows count against the limit if they are easy, and never for it: they were picked.
        known = k + min(n_taught_wrong[at], math.floor(max_error * int(n_taught[at])))
        n_wrong = math.floor(max_error * int(n_open[at])) + 1 + known
        n_all = n_open[at] + n_audit[at] + n_taught[at]
        return np.exp(hypergeom.logpmf(np.arange(k + 1), n_all, n_wrong, n_audit[at])).sum()

    def most_allowed(at: int, k: int) -> int:
        while k + 1 < n_audit[at] and p_value(at, k + 1) <= level:
            k += 1
        return k

    passed, allowed, last = None, -1, len(n_open) - 1
    for at in np.flatnonzero(n_open).tolist():
        before, allowed = allowed, most_allowed(at, allowed)
        is_early = n_audit[at] < _START_SHARE * n_audit[-1] and allowed < _START_ERRORS
        if at < last and (is_early or allowed == before):
            continue
        if n_audit_wrong[at] > allowed or p_value(at, n_audit_wrong[at]) > level:
            break
        passed = at
    return passed
