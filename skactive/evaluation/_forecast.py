"""The score to expect after more labels, from refits on the labels so far."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Real
from typing import Any
from warnings import catch_warnings

import numpy as np
from scipy.stats import norm, rankdata
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer
from sklearn.utils import get_tags

from skactive._checks import check_count, check_share
from skactive._data import take
from skactive._data.rejected import naming_rejected_rows, renumbered
from skactive._learner.base import trainer_of, with_trainer
from skactive._learner.diagnosis import trained
from skactive._stats import Estimate, number_format
from skactive._typing import FloatArray, IntArray, Rows
from skactive._utils import counted
from skactive.adapters._pipelines import is_a, is_frozen, split, transform, with_last_step
from skactive.evaluation._audit import check_not_taught
from skactive.evaluation._estimate import (
    Recorded,
    check_audit,
    check_label_type,
    check_outputs,
    draw_resamples,
    get_scoring,
    score_name,
)
from skactive.evaluation._scoring import (
    as_array,
    final_learner,
    rows_for,
    scored_positions,
    scorer_for,
    targets_for,
    wrong_rows,
)
from skactive.evaluation._trend import Trend

# The curve's points, as shares of the labels: four for each of the last two doublings.
_SHARES = 2 ** np.linspace(-2, 0, 9)
_MIN_POINTS, _MIN_LABELS, _MIN_AUDIT, _MAX_FACTOR = 5, 20, 30, 10
_RESAMPLES, _SHUFFLES, _PATH_POINTS = 30, 5, 9
# Errors added to a classifier's, as in the plus-four interval: none seen does not mean none.
_EXTRA_ERRORS = 2
# Scores in the target's units. Their squares fall as a squared error does.
_ROOT_SCORES = ("absolute", "root_mean", "neg_max_error")
_NOT_UP_TO_ONE = ("max_error", "mutual_info_score", "positive_likelihood_ratio")
_FAR = 10  # standard deviations of a curve: where its limit is put if nothing shows it
_FROZEN = "the model is frozen, so labels do not change it"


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
        The present score on the audit. None if there are no `scores`.
    gain : Estimate or None
        The rise in the score from now to `n_labels`. Its interval is narrower than the score's,
        as an audit that happens to be easy or hard shifts both scores alike.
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
        if self.too_early == _FROZEN:
            return f"There is no {self.name} to forecast: {self.too_early}."
        if self.gain is None:
            return f"It is too early to forecast {self.name}: {self.too_early}."
        spec, gain = number_format([self.value, self.low, self.high]), self.gain
        return (
            f"At {self.n_labels:,} labels, expect {self.name} {self.value:{spec}} "
            f"({100 * self.confidence:g}% interval {self.low:{spec}} to {self.high:{spec}}), a "
            f"gain of {gain.value:{spec}} ({gain.low:{spec}} to {gain.high:{spec}}) on "
            f"{self.score_now:{spec}} at {self.n_labels_now:,}."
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
    """Forecast the score that a learner will have with more labels.

    Eight copies of the model are fitted on the first labels, from a quarter of them upwards, and
    scored on the audit. A power law with a prior on its exponent extends that curve. The forecast
    assumes that labelling goes on as it has, and its interval is for the score on new rows. Unlike
    that of :func:`estimate_score`, it is calibrated on benchmarks, and is no guarantee. See
    :ref:`forecast`.

    Parameters
    ----------
    learner : ActiveLearner, or a Pipeline that ends in one
        It is left as it is. Labels that it was taught in sorted order are shuffled for the curve.
    X_audit : rows
        Drawn at random, and never taught.
    y_audit : array of shape (n,) or (n, outputs)
    n_labels : int, optional
        The labels in all, counting those that it has. By default, twice as many as now.
    scoring : str or function, optional
        A scikit-learn scorer, by default accuracy or R². Higher is better.
    confidence : float, default=0.8

    Returns
    -------
    Forecast
        If there is too little to go on, its `too_early` says why, and its `value` is None.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import train_test_split
    >>> from skactive import ActiveLearner
    >>> from skactive.evaluation import forecast_score
    >>> X, y = load_digits(return_X_y=True)
    >>> X_pool, X_audit, y_pool, y_audit = train_test_split(X / 16, y, random_state=0)
    >>> learner = ActiveLearner(LogisticRegression()).fit(X_pool[:100], y_pool[:100])
    >>> forecast_score(learner, X_audit, y_audit)
    At 200 labels, expect accuracy 0.9... (80% interval 0... to 0...), a gain of 0.0...
    >>> forecast_score(learner, X_audit[:10], y_audit[:10])
    It is too early to forecast accuracy: the audit has 10 rows, and a forecast needs 30.
    """
    return forecast_from(learner, X_audit, y_audit, n_labels, scoring, confidence)


def forecast_from(
    learner: Any,
    X_audit: Rows,
    y_audit: Any,
    n_labels: int | None,
    scoring: Any,
    confidence: float,
    *,
    is_held_out: bool = False,
) -> Forecast:
    """As `forecast_score`. An audit that `is_held_out` is not searched for taught rows."""
    check_share(confidence, "confidence")
    check_count(n_labels, "n_labels", optional=True)
    last = final_learner(learner)
    now, scoring = len(trainer_of(last).data), get_scoring(scoring, last)
    get_scorer(scoring)  # so that a bad name raises before any work
    n_labels = 2 * now if n_labels is None else int(n_labels)
    if n_labels < now:
        raise ValueError(
            f"n_labels is {n_labels:,}, but the learner has {now:,} labels already. It counts all "
            f"labels: for {n_labels:,} more, pass {now + n_labels:,}."
        )
    X, y = check_audit(X_audit, targets_for(learner, y_audit))
    forecast = Forecast(
        confidence=confidence, name=score_name(scoring), n_labels=n_labels, n_labels_now=now
    )
    if reason := _FROZEN if is_frozen(last.estimator) else last.cold_start:
        return replace(forecast, too_early=reason)

    last = with_trainer(last, trained(trainer_of(last)))
    X = rows_for(with_last_step(learner, last), X)
    X = rows_for(last, transform(split(learner)[0], X))
    check_label_type(last.estimator_, y)
    if is_regressor(last) and y.dtype.kind == "U":
        raise ValueError(
            f"A regressor needs numbers, but y_audit holds text, such as {y.item(0)!r}. "
            "Convert it to numbers, or use a classifier."
        )
    with renumbered("X", "X_audit"), naming_rejected_rows(last.estimator_.predict, X):
        if isinstance(scoring, str):
            check_outputs(last.estimator_, X, y)
        if reason := _why_too_little(last, y):
            return replace(forecast, too_early=reason)
        if not is_held_out:
            check_not_taught(last, X)
        curve = _Curve(last, X, y, scoring)

    scores = tuple(curve.scores[0].tolist())
    forecast = replace(forecast, sizes=tuple(curve.sizes), scores=scores, score_now=scores[-1])
    if reason := curve.why_too_early(n_labels):
        return replace(forecast, too_early=reason)
    return _extended(forecast, curve)


def _extended(forecast: Forecast, curve: "_Curve") -> Forecast:
    """The forecast, with the figures that lie ahead of its curve."""
    scale, now = curve.error_scale(), forecast.n_labels_now
    log_errors = scale.log_error(curve.scores)
    trend = curve.trend(log_errors)
    if trend.fall < 0:
        return replace(forecast, too_early="its score has been falling as labels were added")
    sizes = np.unique(np.geomspace(now, forecast.n_labels, _PATH_POINTS).round().astype(int))
    change, doubt = trend.change(np.log2(sizes / now))
    present = log_errors[0, -1]
    # No resample has an error if the audit has none, so the extra errors add their own variance.
    unseen = (scale.margin / np.exp(present / scale.power)) ** 2 / _EXTRA_ERRORS
    audit_doubt = np.sqrt(log_errors[1:, -1].var(ddof=1) + unseen)
    z = norm.ppf((1 + forecast.confidence) / 2) * np.array([[0], [1], [-1]])  # value, low, high
    path = scale.score(present + change + z * np.hypot(doubt, audit_doubt))
    value, low, high = path[:, -1].tolist()
    gain = scale.score(present + change[-1] + z[:, 0] * doubt[-1]) - scale.score(present)
    return replace(
        forecast,
        value=value,
        low=low,
        high=high,
        gain=Estimate(gain[0].item(), gain[1].item(), gain[2].item(), forecast.confidence, "gain"),
        path=tuple(zip(sizes.tolist(), *path.tolist(), strict=True)),
    )


@dataclass(frozen=True)
class _ErrorScale:
    """Turns a score into the logarithm of its distance from the best score, and back."""

    best: float
    worst: float
    margin: float  # keeps the distance above 0
    power: int

    def log_error(self, scores: FloatArray) -> FloatArray:
        return self.power * np.log(self.best - scores + self.margin)

    def score(self, log_errors: FloatArray) -> FloatArray:
        scores = self.best + self.margin - np.exp(log_errors / self.power)
        return np.clip(scores, self.worst, self.best)


class _Curve:
    """The audit's scores for a learner as it was at several points, ending with the present."""

    def __init__(self, learner: Any, X: Rows, y: np.ndarray, scoring: Any) -> None:
        self.y, self.scoring, self.scorer = y, scoring, scorer_for(learner, scoring)
        has_maps = scored_positions(learner, X, y) is not None
        self.classifies = has_maps or is_classifier(learner)
        # A user's function may do more with X than predict on it.
        self.only_predicts = not has_maps and is_a(get_scorer(scoring), "_Scorer")
        if self.only_predicts:
            shared, trainer = trainer_of(learner).after_fixed_steps()
            learner, X = with_trainer(learner, trainer), shared(X)
            learner.estimator = trainer.estimator
        self.X, self.sizes, self.predictions, columns = X, [], [], []
        resamples = draw_resamples(y, classify=self.classifies and not has_maps)
        samples = [np.arange(len(y)), *islice(resamples, _RESAMPLES)]
        labels = [y[rows] for rows in samples]
        with catch_warnings(action="ignore"):  # they would be about models that no user made
            for earlier in _earlier_learners(learner):
                if is_classifier(learner) and y.ndim == 1:  # the scorer needs every class's column
                    earlier.classes = np.union1d(learner.classes_, np.unique(y).tolist())
                # scikit-learn 1.6 tells a wrapped classifier by this, and not by its tags.
                earlier._estimator_type = get_tags(earlier).estimator_type
                self.model = Recorded(earlier, X) if self.only_predicts else earlier
                scores = self._scores(self.model, samples, labels)
                if is_defined := np.isfinite(scores).all():
                    self.sizes.append(len(earlier.y_))
                    predicted = as_array(self.model.predict(self._rows(samples[0])))
                    self.predictions.append(predicted.reshape(y.shape))
                    columns.append(scores)
        if not is_defined:
            raise ValueError(
                f"{score_name(scoring)} is not defined on these {len(y)} audit rows, or on a "
                "resample of them. Label more rows, or choose another scoring."
            )
        self.scores = np.column_stack(columns)  # (1 + resamples, sizes)

    def why_too_early(self, n_labels: int) -> str | None:
        if n_labels > _MAX_FACTOR * (now := self.sizes[-1]):
            return f"its {now:,} labels say little about more than {_MAX_FACTOR * now:,}"
        if len(self.sizes) < _MIN_POINTS:
            return f"the model could not be fitted on fewer than {self.sizes[0]:,} labels"
        rng, everything = np.random.default_rng(0), [np.arange(len(self.y))] * _SHUFFLES
        with catch_warnings(action="ignore"):
            chance = self._scores(
                self.model, everything, [rng.permutation(self.y) for _ in everything]
            )
        if self.scores[0, -1] <= np.median(chance) + 1e-9 * np.abs(chance).max():
            return "the model does no better than chance yet"
        return None

    def trend(self, log_errors: FloatArray) -> Trend:
        sizes, predictions = np.array(self.sizes), np.array(self.predictions)
        if not self.classifies:
            halfway, now = predictions[np.abs(sizes - sizes[-1] / 2).argmin()], predictions[-1]
            movement = np.mean((now - halfway) ** 2) / (np.mean((now - self.y) ** 2) or 1)
            return Trend.of_regressor(sizes, log_errors, movement)
        is_wrong = predictions != self.y
        changed = is_wrong[:-1] & is_wrong[-1] & (predictions[:-1] != predictions[-1])
        unsettled = changed.sum() / len(changed) / (is_wrong[-1].sum() + _EXTRA_ERRORS)
        return Trend.of_classifier(sizes, log_errors, unsettled)

    def error_scale(self) -> _ErrorScale:
        name = score_name(self.scoring)
        if isinstance(self.scoring, str) and name not in _NOT_UP_TO_ONE:
            best = 0.0 if name.startswith("neg_") else 1.0
            power = 2 if any(part in name for part in _ROOT_SCORES) else 1
        else:
            best, power = self._guessed_scale()
        is_share = self.classifies and np.isclose(best, 1) and self.scores[0, -1] > 0
        margin = _EXTRA_ERRORS / len(self.y) if is_share else 1e-9 * (best - self.scores.min())
        worst = 0 if is_share and not name.startswith("d2_") else -np.inf
        return _ErrorScale(best, worst, max(margin, 1e-300), power)

    def _guessed_scale(self) -> tuple[float, int]:
        """The best value and the power of an unknown score, from how it follows the plain loss."""
        scores, most = self.scores[0], self.scores.max()
        losses = [
            np.mean(each != self.y if self.classifies else (each - self.y) ** 2)
            for each in self.predictions
        ]
        distance = np.mean(losses) / np.std(losses) if np.ptp(losses) else _FAR
        linear = float(scores.mean() + distance * scores.std())  # the score at a loss of 0
        if most <= 0:  # a negated loss. For a root of the plain one, the line ends halfway to 0.
            return 0.0, 2 if not self.classifies and linear < scores.mean() / 4 else 1
        best = max(linear, most + self.scores[:, -1].std())
        return min(best, 1.0) if most <= 1 and scores[-1] > 0 else best, 1

    def _rows(self, positions: IntArray) -> Rows:
        return positions if self.only_predicts else take(self.X, positions)

    def _scores(self, model: Any, samples: Iterable[IntArray], labels: Iterable[Any]) -> FloatArray:
        pairs = zip(map(self._rows, samples), labels, strict=True)
        scores = [self._score(model, rows, y) for rows, y in pairs]
        if not isinstance(scores[0], Real):
            raise TypeError(f"scoring must return one number, got {scores[0]!r}. Choose one score.")
        return np.array(scores, dtype=float)

    def _score(self, model: Any, rows: Rows, y: np.ndarray) -> float:
        # For the two defaults, the scorer's checks would take far longer than the sums.
        if self.scoring == "accuracy" and self.classifies and self.only_predicts:
            return 1 - wrong_rows(model.predict(rows), y).mean()
        if self.scoring == "r2" and not self.classifies and y.ndim == 1 and (y != y[0]).any():
            return 1 - np.mean((model.predict(rows).ravel() - y) ** 2) / y.var()
        return self.scorer(model, rows, y)


def _earlier_learners(learner: Any) -> Iterator[Any]:
    """Copies of the learner with its first labels, where those can be fitted, and then with all."""
    final = trainer_of(learner)
    order, trainer = _unsorted_order(final.data.y, is_classifier(learner)), final.restarted()
    for size in np.unique(np.round(_SHARES[:-1] * len(order)).astype(int)):
        try:
            trainer = replace(trainer, data=final.data.take(order[:size])).trained()
        except ValueError:  # too few rows for a step, such as a PCA or a cross-validation
            continue
        if not trainer.cold_start:
            yield with_trainer(learner, trainer)
    yield with_trainer(learner, final)


def _unsorted_order(y: np.ndarray, classifies: bool) -> IntArray:
    """The positions in order, but shuffled as far as the labels came sorted.

    The first rows of a sorted file lack some classes, which would make the curve falsely steep.
    """
    order = np.arange(len(y))
    if y.ndim > 2:
        return order
    codes = np.unique(y, return_inverse=True)[1].reshape(len(y), -1)
    for size in np.round(_SHARES[::-1] * len(y)).astype(int):
        if any(_is_sorted(column[:size], classifies) for column in codes.T):
            order[:size] = np.random.default_rng(0).permutation(size)
            break
    return order


def _is_sorted(codes: IntArray, classifies: bool) -> bool:
    """Whether neighbours differ by under half of what chance would give, in enough rows to tell."""
    if classifies:
        counts = np.unique(codes, return_counts=True)[1]
        changes = np.count_nonzero(np.diff(codes)) - (len(counts) - 1)  # beyond a sorted order's
        by_chance = len(codes) - (counts**2).sum() / len(codes) - (len(counts) - 1)
        return bool(by_chance >= 8 and changes < by_chance / 2)
    ranks = rankdata(codes)
    return bool(len(codes) >= 16 and np.mean(np.diff(ranks) ** 2) < ranks.var())


def _why_too_little(learner: Any, y: np.ndarray) -> str | None:
    """Why the labels or the audit are not worth fitting a curve to, or None."""
    if (now := len(trainer_of(learner).data)) < _MIN_LABELS:
        return f"it has {counted(now, 'label')}, and a forecast needs {_MIN_LABELS}"
    if len(y) < _MIN_AUDIT:
        return f"the audit has {len(y)} rows, and a forecast needs {_MIN_AUDIT}"
    if (y == y[0]).all():
        return "every row of the audit has the same label"
    if is_classifier(learner) and y.ndim == 1:
        # Random labels would have held ten such rows. The curve cannot show what they will bring.
        classes, counts = np.unique(y, return_counts=True)
        is_missed = ~np.isin(classes, learner.y_) & (counts / len(y) * now >= 10) & (counts >= 10)
        if is_missed.any():
            return f"it has no label of {classes[is_missed].tolist()[0]!r}, a common class"
    return None
