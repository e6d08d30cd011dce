"""The classes' shares of a pool, and a target's mean, from predictions and a random audit."""

from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np
from scipy import special

from skactive._checks import check_share
from skactive._stats import Estimate
from skactive._typing import FloatArray, Rows
from skactive.evaluation._audit import AuditedPool
from skactive.evaluation._calibration import Calibration

# An audit that missed a rare, large error looks more precise than it is, so each side of an
# interval allows for this many more errors in its direction.
_UNSEEN = 1 / 3


def estimate_shares(
    model: Any, X_pool: Rows, X_audit: Rows, y_audit: Any, *, confidence: float = 0.95
) -> dict[Any, Estimate]:
    """Estimate each class's share of the pool, with an interval.

    The estimate is the pool's mean predicted probability plus the audit's mean error, after the
    probabilities have been recalibrated on the audit. A good model narrows the intervals, and a
    useless one leaves them about as wide as the audit alone would. Each interval holds on its own,
    not all at once. See :doc:`/guide/evaluation`.

    Parameters
    ----------
    model : fitted classifier or ActiveLearner
        If it was trained on rows of the pool, pass the learner, which then predicts those rows
        without their labels. That takes five more fits.
    X_pool : rows
    X_audit, y_audit : rows and array
        **A uniform random sample** of the pool, or of the pool's source, that the model was not
        trained on.
    confidence : float, default=0.95

    Returns
    -------
    shares : dict of Estimate
        For each class that the model or the audit has. For columns of tags, the key is the
        column's name or position. For other outputs it is the pair of that and a class.

    References
    ----------
    Angelopoulos, Bates, Fannjiang, Jordan and Zrnic, "Prediction-powered inference", 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skactive.evaluation import estimate_shares
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model, pool, truth = GaussianNB().fit(X[::5], y[::5]), X[1::5], y[1::5]
    >>> estimate_shares(model, X[2::5], pool, truth)[0]
    share 0... (95% interval 0... to 0...)
    """
    check_share(confidence, "confidence")
    return shares_of(AuditedPool.of(model, X_pool, X_audit, y_audit), confidence)


def estimate_mean(
    model: Any, X_pool: Rows, X_audit: Rows, y_audit: Any, *, confidence: float = 0.95
) -> Estimate:
    """Estimate the target's mean over the pool, with an interval.

    The estimate is the pool's mean prediction plus the audit's mean error, with the predictions
    scaled by the factor that fits the audit best. The interval allows for skewed errors, but is too
    narrow if rare, huge values that the model does not foresee were all missed. A target of 0 and
    1 gets the interval of :func:`estimate_shares`. Any other whose audited values are all equal
    gets an infinite one.

    Parameters
    ----------
    model : fitted regressor or ActiveLearner
        Or a classifier whose classes are numbers, such as ratings.
    X_pool, X_audit, y_audit, confidence
        As for :func:`estimate_shares`. There is one number for each row.

    Returns
    -------
    Estimate

    References
    ----------
    Angelopoulos, Duchi and Zrnic, "PPI++: efficient prediction-powered inference", 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skactive.evaluation import estimate_mean
    >>> X, y = load_diabetes(return_X_y=True)
    >>> estimate_mean(Ridge().fit(X[:100], y[:100]), X[100:], X[100::4], y[100::4])
    mean 1... (95% interval 1... to 1...)
    """
    check_share(confidence, "confidence")
    return mean_of(AuditedPool.of(model, X_pool, X_audit, y_audit), confidence)


def shares_of(audited: AuditedPool, confidence: float) -> dict[Any, Estimate]:
    """As `estimate_shares`. The key None is for rows like those of the audit that were skipped."""
    if not audited.model.is_classifier:
        raise ValueError(
            f"Shares need a classifier, but {audited.model.name} is not one. Try estimate_mean."
        )
    classes = audited.classes
    found = _shares(audited, classes, lambda p: p, confidence, "share")
    skipped = {None: found[0][-1]} if audited.is_skipped.any() else {}
    if audited.y.ndim == 1:
        return dict(zip(classes.tolist(), found[0], strict=False)) | skipped
    by_output = dict(
        zip(range(len(found)) if audited.names is None else audited.names, found, strict=True)
    )
    if classes.tolist() == [0, 1]:
        return {name: shares[1] for name, shares in by_output.items()} | skipped
    known = audited.model.classes if isinstance(audited.model.classes, list) else repeat(classes)
    given = audited.y.reshape(len(audited.y), -1).T
    own = dict(zip(by_output, map(np.union1d, known, given), strict=True))
    return {
        (name, label): share
        for name, shares in by_output.items()
        for label, share in zip(classes.tolist(), shares, strict=False)
        if label in own[name]
    } | skipped


def mean_of(audited: AuditedPool, confidence: float) -> Estimate:
    """As `estimate_mean`. If audit rows were skipped, it is of the rows that can be labelled."""
    y, classifies = audited.y, audited.model.is_classifier
    if y.ndim > 1:
        raise ValueError(
            f"A mean needs one number for each row, but the labels have {y[0].size}. Use a model "
            "for each output, or for tags, estimate_shares."
        )
    if y.dtype.kind not in "biuf":
        raise ValueError(
            f"A mean needs numbers, but the labels are like {y.tolist()[0]!r}. Try estimate_shares."
        )
    if not np.isfinite(y).all():
        raise ValueError(f"The audit's label at position {np.isinf(y).argmax()} is infinite.")
    values = audited.classes.astype(float) if classifies else None

    def predicted(outputs: FloatArray) -> FloatArray:
        return outputs[:, 0] if values is None else outputs[:, 0] @ values

    # An audit of equal values says nothing of how far others may lie, unless there are classes.
    span = float(np.ptp(y.astype(float) if values is None else values)) or np.inf
    if audited.is_skipped.any():  # the model cannot say which other rows would be
        answers = y[~audited.is_skipped].astype(float)
        triple = _regression(answers, np.zeros(len(answers)), 0, span, 1, confidence)
        return Estimate(*triple, confidence, "mean of the rows that can be labelled")
    f = predicted(audited.audit_outputs)
    if np.isin(y if values is None else values, (0, 1)).all() and (y.any() or f.max() <= 1):

        def as_probabilities(outputs: FloatArray) -> FloatArray:
            p = np.clip(predicted(outputs), 0, 1)
            return np.stack([1 - p, p], axis=-1)[:, None]

        return _shares(audited, np.array([0, 1]), as_probabilities, confidence, "mean")[0][1]
    # A wild prediction that the audit does not hold would move the estimate, and not its interval.
    least, most = min(f.min(), y.min()), max(f.max(), y.max())
    pool_mean = _pool_mean(audited, lambda outputs: np.clip(predicted(outputs), least, most))
    triple = _regression(
        y.astype(float), f, float(pool_mean), span, audited.variance_factor, confidence
    )
    return Estimate(*triple, confidence, "mean")


def _shares(
    audited: AuditedPool,
    classes: np.ndarray,
    probabilities: Callable[[FloatArray], FloatArray],
    confidence: float,
    name: str,
) -> list[list[Estimate]]:
    """For each output and class. Any skipped rows make a last class, which is never predicted."""
    n, more = len(audited.y), [(0, 0), (0, 0), (0, int(audited.is_skipped.any()))]

    Y = np.pad(audited.y.reshape(n, -1, 1) == classes, more).astype(float)
    Y[audited.is_skipped] = np.arange(Y.shape[-1]) == len(classes)
    P = np.pad(probabilities(audited.audit_outputs), more)
    fits = [Calibration.fit(P[:, output], Y[:, output]) for output in range(Y.shape[1])]

    def calibrated(outputs: FloatArray) -> FloatArray:
        p = np.pad(probabilities(outputs), more)
        return np.stack([fit(p[:, output]) for output, (fit, _) in enumerate(fits)], axis=1)

    G, held_out = calibrated(audited.audit_outputs), np.stack([q for _, q in fits], axis=1)
    value = _pool_mean(audited, calibrated) + (Y - G).mean(axis=0)
    # The audit's own rows bound the shares. Taught labels do not, since they may be poorer ones.
    inside = len(audited.audit_at) / audited.size
    least, unknown = inside * Y.mean(axis=0), 1 - inside
    excess = np.maximum(value - least, 1e-300)
    value = least + unknown * excess / excess.sum(axis=1, keepdims=True)

    counts, z = Y.sum(axis=0), special.ndtri((1 + confidence) / 2)
    false_alarm = (G * Y).sum(axis=0) / np.maximum(counts, 1)
    miss = ((1 - G) * (1 - Y)).sum(axis=0) / np.maximum(n - counts, 1)
    errors = Y - held_out - (Y - held_out).mean(axis=0)
    low = value - _reach(-errors, false_alarm, audited.variance_factor, z)
    high = value + _reach(errors, miss, audited.variance_factor, z)
    low = np.clip(np.where(counts == 0, 0, low), least, value)
    high = np.clip(np.where(counts == n, 1, high), value, np.minimum(least + unknown, 1))
    triples = np.stack([value, low, high], axis=-1).round(12).tolist()
    return [[Estimate(v, lo, hi, confidence, name) for v, lo, hi in each] for each in triples]


def _regression(
    y: FloatArray, f: FloatArray, pool_mean: float, span: float, factor: float, confidence: float
) -> tuple[float, float, float]:
    """The least-squares line of labels on predictions, at the pool's mean prediction.

    `span` is the size of the error to allow for if the audit shows none.
    """
    if not np.isfinite(span):
        return float(y.mean()), -np.inf, np.inf
    n, spread = len(y), f - f.mean()
    squares = spread @ spread
    leverage = spread**2 / squares if np.ptp(f) > 1e-9 * np.abs(f).max() else np.zeros(n)
    # A slope that rests on a single row cannot be checked.
    has_slope = 0 < leverage.max() < 0.99 * (1 - 1 / n)
    slope = spread @ y / squares if has_slope else 0.0
    value = y.mean() + slope * (pool_mean - f.mean())
    errors = (y - y.mean() - slope * spread) / (1 - 1 / n - leverage * has_slope)  # leave one out
    errors -= errors.mean()
    t = special.stdtrit(n - 1 - has_slope, (1 + confidence) / 2)
    is_exact = np.ptp(errors) <= 1e-9 * span
    below, above = (
        _reach(side, span if is_exact else np.abs(side).max(), factor, t)
        for side in (-errors, errors)
    )
    return float(value), float(value - below), float(value + above)


def _reach(errors: FloatArray, unseen: Any, factor: float, z: float) -> Any:
    """How far above 0 the true mean of centred `errors` may lie, allowing for an `unseen` one.

    The shift is the Edgeworth correction for skew. With a useless model, it makes the interval for
    a share close to Jeffreys'.
    """
    squares = np.sum(errors**2, axis=0) + _UNSEEN * unseen**2
    cubes = np.sum(errors**3, axis=0) + _UNSEEN * unseen**3
    shift = factor * (2 * z**2 + 1) / 6 * cubes / np.maximum(squares, 1e-300)
    return (shift + np.sqrt(shift**2 + z**2 * factor * squares)) / len(errors)


def _pool_mean(audited: AuditedPool, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """The mean over the pool of a function of each row's outputs."""

    def total(outputs: FloatArray) -> FloatArray:
        return function(outputs).sum(axis=0)

    labeled = [audited.taught[1], audited.audit_outputs[: len(audited.audit_at)]]
    sums = [*audited.map_unlabeled(total), *(total(each) for each in labeled if len(each))]
    return np.sum(sums, axis=0) / audited.size
