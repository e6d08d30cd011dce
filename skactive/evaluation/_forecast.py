"""The score to expect after more labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import norm

from skactive._checks import check_count, check_share
from skactive._learner.simulation import replay
from skactive._stats import Estimate
from skactive._typing import Rows
from skactive.adapters._pipelines import split, transform
from skactive.evaluation._estimate import check_audit, get_scoring, score_name
from skactive.evaluation._scoring import final_learner, scorer_for


@dataclass(frozen=True, repr=False, kw_only=True)
class Forecast:
    """The score to expect at `n_labels`, or the reason why it is too early to say.

    Attributes
    ----------
    value, low, high : float or None
        The score to expect, and its interval. None if it is too early to say.
    confidence : float
    name : str
        Which score it is.
    n_labels, n_labels_now : int
        The labels in all that the forecast is for, and those that the learner has.
    score_now : float or None
        The present score on the audit. None in a cold start.
    gain : Estimate or None
        The rise in the score from now to `n_labels`.
    too_early : str or None
        Why there is no forecast, such as "it has no labels".
    sizes, scores : tuple
        The learning curve so far: numbers of labels, and the audit's score at each.
    path : tuple of (n_labels, value, low, high)
        The forecast at several points from now to `n_labels`. Empty if it is too early to say.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None
    confidence: float
    name: str
    n_labels: int
    n_labels_now: int
    score_now: float | None = None
    gain: Estimate | None = None
    too_early: str | None = None
    sizes: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    path: tuple[tuple[int, float, float, float], ...] = ()

    def __repr__(self) -> str:
        if self.too_early:
            return f"It is too early to forecast {self.name}: {self.too_early}."
        return (
            f"At {self.n_labels:,} labels, expect {self.name} {self.value:.3f} "
            f"({100 * self.confidence:g}% interval {self.low:.3f} to {self.high:.3f})."
        )


def forecast_score(
    learner: Any,
    X_audit: Rows,
    y_audit: Any,
    n_labels: int | None = None,
    *,
    scoring: Any = None,
    confidence: float = 0.8,
) -> Forecast:
    """Forecast the score that a learner will have with `n_labels` labels in all."""
    check_share(confidence, "confidence")
    last = final_learner(learner)
    now = len(getattr(last, "y_", ()))
    check_count(n_labels, "n_labels", minimum=now, optional=True)
    n_labels = 2 * now if n_labels is None else n_labels
    X, y = check_audit(X_audit, y_audit)
    scoring = get_scoring(scoring, last)
    known: dict[str, Any] = {
        "confidence": confidence,
        "name": score_name(scoring),
        "n_labels": n_labels,
        "n_labels_now": now,
    }
    if reason := last.cold_start or (f"it has only {now} labels" if now < 20 else None):
        return Forecast(**known, too_early=reason)
    X, scorer = transform(split(learner)[0], X), scorer_for(last, scoring)
    sizes = np.unique(np.geomspace(now / 4, now, 9).round().astype(int))
    curve = {
        int(n): float(scorer(earlier, X, y))
        for n, earlier in zip(sizes, replay(last, sizes), strict=True)
        if earlier.cold_start is None
    }
    known |= {"sizes": tuple(curve), "scores": tuple(curve.values()), "score_now": curve[now]}
    if len(curve) < 4:
        return Forecast(**known, too_early="the model has only just been fitted")
    slope = max(np.polyfit(np.log(list(curve)), list(curve.values()), 1)[0], 0)
    z, path = norm.ppf((1 + confidence) / 2), []
    for n in np.unique(np.linspace(now, n_labels, 9).round().astype(int)):
        gain = 0.5 * slope * np.log(n / now)
        value, half = float(curve[now] + gain), float(z * (0.01 + gain / 2))
        path.append((int(n), value, value - half, value + half))
    _, value, low, high = path[-1]
    rise = Estimate(value - curve[now], low - curve[now], high - curve[now], confidence, "gain")
    return Forecast(**known, value=value, low=low, high=high, gain=rise, path=tuple(path))
