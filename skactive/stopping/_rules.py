"""The stopping rules, and the test of stable predictions that a campaign shares with them."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, field
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import check_scoring

from skactive._checks import check_count, check_number, check_share
from skactive._data import CandidateSet, Pool, as_pool, check_positions, concat
from skactive._data.rejected import naming_rejected_rows
from skactive._learner.settings import check_rule
from skactive._learner.simulation import NO_ROWS_LEFT, budget_spent
from skactive._typing import FloatArray, Rows
from skactive._utils import with_parameters
from skactive.adapters._fitting import starts_without_labels
from skactive.adapters._model import Model
from skactive.adapters._pipelines import split, transform
from skactive.evaluation import estimate_score
from skactive.evaluation._estimate import check_audit, get_scoring, score_name
from skactive.evaluation._scoring import (
    final_learner,
    fitted_model,
    n_labels,
    rows_for,
    scored_positions,
)
from skactive.stopping._skill import SAMPLE_ROWS, agreement, beats_guessing, has_skill, predictions
from skactive.strategies import least_confident, predictive_std

_DEFAULT_UNCERTAINTY = 0.02


class Rule(BaseEstimator):
    """A rule about the model, which never fires before that has learned something."""

    def should_stop(self, learner: Any, X_pool: Rows, *, labeled: Any = None) -> str | None:
        """Why labelling can stop, or None. Call it after each `teach`.

        Parameters
        ----------
        learner : ActiveLearner, or a Pipeline that ends in one
        X_pool : rows
        labeled : positions in `X_pool`, or a boolean mask, optional
            The rows that have been taught.
        """
        last = final_learner(learner)
        self._check(Model(last.estimator, is_fitted=False))
        if last.cold_start or (starts_without_labels(last.estimator) and not n_labels(learner)):
            return None
        model, X_pool = self._estimator_of(learner), rows_for(learner, as_pool(X_pool))
        pool = Pool(X_pool, last.chunk_size, last.n_jobs)
        with naming_rejected_rows(model.predict, X_pool, "X_pool"):
            reason = self._reason(model, pool, n_labels(learner), labeled)
            is_earned = reason in (None, NO_ROWS_LEFT) or self._has_skill(learner, pool)
        return reason if is_earned else None

    def _check(self, model: Model) -> None:
        """Raise if a parameter is invalid, or if the rule cannot use the unfitted `model`."""

    def _estimator_of(self, learner: Any) -> Any:
        """The `estimator` that :meth:`_reason` gets."""
        return fitted_model(learner)

    def _has_skill(self, learner: Any, pool: Pool) -> bool:
        sample = pool.take(CandidateSet(len(pool)).sample(SAMPLE_ROWS, seed=0))
        return has_skill(final_learner(learner), transform(split(learner)[0], sample))

    def _reason(self, estimator: Any, pool: Pool, n_labels: int, labeled: Any) -> str | None:
        raise NotImplementedError


@with_parameters
class StablePredictions(Rule):
    """Stop when new labels no longer change the predictions. This is the rule to try first.

    It needs no test labels. It keeps a uniform sample of the first pool that it sees, and compares
    each round's predictions on it with the last round's: by Cohen's kappa, or for a regressor by
    R². A model that has learned nothing yet is never stable: see :doc:`/guide/stopping`. Use a new
    rule for each project.

    With several labels for each row, each combination of them counts as one class. With several
    numbers, R² is the mean over the outputs that are not constant. Pixels and tokens count one by
    one.

    Parameters
    ----------
    threshold : float, default=0.99
        The least agreement that counts as stable.
    n_rounds : int, default=3
        The stable rounds in a row that it takes to stop.
    step : int, default=10
        A round ends when at least this many labels are new. Fewer would change little, however
        poor the model.
    sample_size : int, default=2000
        The rows on which predictions are compared.

    Attributes
    ----------
    agreements_ : list of float
        The agreement after each round.

    References
    ----------
    Bloodgood and Vijay-Shanker, "A method for stopping active learning based on stabilizing
    predictions and the need for user-adjustable stopping", 2009.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.stopping import StablePredictions
    >>> model = LogisticRegression(max_iter=500)
    >>> learner = ActiveLearner(model, "margin", stopping=StablePredictions(), random_state=0)
    >>> learner.fit(*load_iris(return_X_y=True)).stop_reason_
    'predictions are stable (agreement of at least 0.99 for 3 rounds)'
    """

    _rows: Rows = field(init=False)
    _before: Any = field(init=False)
    _n_labels: int = field(init=False)
    agreements_: list[float] = field(init=False)

    threshold: float = 0.99
    _: KW_ONLY
    n_rounds: int = 3
    step: int = 10
    sample_size: int = 2000

    def _check(self, model: Model) -> None:
        check_share(self.threshold, "threshold", one=True)
        check_count(self.n_rounds, "n_rounds")
        check_count(self.step, "step")
        check_count(self.sample_size, "sample_size", minimum=2)

    def _reason(self, estimator: Any, pool: Pool, n_labels: int, labeled: Any) -> str | None:
        last = None
        if hasattr(self, "agreements_"):
            last = Round(self._rows, self._n_labels, self._before, self.agreements_)
        now = next_round(
            self,
            last,
            n_labels,
            sample=lambda size: concat([pool.take(CandidateSet(len(pool)).sample(size, seed=0))]),
            predict=partial(predictions, estimator),
            compare=partial(agreement, classify=is_classifier(estimator)),
        )
        self._rows, self._n_labels, self._before, self.agreements_ = now
        return stable_reason(self, now)


class Round(NamedTuple):
    """The state of the test of stable predictions after a round."""

    rows: Any  # the fixed sample, in whatever form `predict` takes
    n_labels: int
    predictions: Any
    agreements: list[float]


def next_round(
    rule: StablePredictions,
    last: Round | None,
    n_labels: int,
    *,
    sample: Callable[[int], Any],
    predict: Callable[[Any], Any],
    compare: Callable[[Any, Any], float],
) -> Round:
    """The state at `n_labels`. It is `last` if too few are new, and restarts if the count fell."""
    if last is None or n_labels < last.n_labels:
        rows = sample(rule.sample_size)
        return Round(rows, n_labels, predict(rows), [])
    if n_labels < last.n_labels + rule.step:
        return last
    now = predict(last.rows)
    return Round(last.rows, n_labels, now, [*last.agreements, compare(last.predictions, now)])


def stable_reason(rule: StablePredictions, state: Round) -> str | None:
    """Why labelling can stop, or None."""
    if sum(value >= rule.threshold for value in state.agreements[-rule.n_rounds :]) < rule.n_rounds:
        return None
    return (
        f"predictions are stable (agreement of at least {rule.threshold} for "
        f"{rule.n_rounds} round{'s' * (rule.n_rounds > 1)})"
    )


@with_parameters
class TargetScore(Rule):
    """Stop when the whole interval of the score on an audit sample reaches `target`.

    Testing after every batch makes a false positive likelier than one interval suggests. Where the
    score must be certified, raise `confidence`, or confirm it on fresh rows. An accuracy must also
    be above that of always guessing the audit's commonest label.

    Parameters
    ----------
    target : float
        Higher is better, as for every scorer: an RMSE of at most 3 is a `target` of -3 with
        `scoring="neg_root_mean_squared_error"`.
    X_audit, y_audit : rows and array
        A random sample that the learner is never taught.
    scoring, confidence
        As for :func:`~skactive.evaluation.estimate_score`.

    Attributes
    ----------
    estimate_ : Estimate
        The latest score, with its interval.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import train_test_split
    >>> from skactive import ActiveLearner
    >>> from skactive.stopping import TargetScore
    >>> X, X_audit, y, y_audit = train_test_split(*load_iris(return_X_y=True), random_state=0)
    >>> rule = TargetScore(0.8, X_audit, y_audit)
    >>> learner = ActiveLearner(LogisticRegression(max_iter=500), stopping=rule, random_state=0)
    >>> learner.fit(X, y).stop_reason_
    'the audit shows that the target of 0.8 is reached: accuracy ... (95% interval ...)'
    """

    target: float
    X_audit: Rows
    y_audit: Any
    _: KW_ONLY
    scoring: Any = None
    confidence: float = 0.95

    def _check(self, model: Model) -> None:
        scoring = get_scoring(self.scoring, model.estimator)
        check_scoring(model.estimator, scoring)
        check_share(self.confidence, "confidence")
        check_audit(self.X_audit, self.y_audit)
        if not isinstance(self.target, Real) or not np.isfinite(self.target):
            raise ValueError(f"target must be a finite number, got {self.target!r}.")
        name = score_name(scoring)
        best = 0 if name.startswith("neg_") else np.inf if name == "score" else 1
        if self.target >= best and name != "mutual_info_score":
            example = "Negate the error" if best == 0 else "Give a share, such as 0.9"
            raise ValueError(f"No audit can show {name} of {self.target} or more. {example}.")

    def _estimator_of(self, learner: Any) -> Any:
        return learner  # which knows the order of its columns

    def _has_skill(self, learner: Any, pool: Pool) -> bool:
        if self.estimate_.name != "accuracy":  # the user has chosen what counts as learned
            return True
        y = check_audit(self.X_audit, self.y_audit)[1]
        if (scored := scored_positions(learner, self.X_audit, y)) is not None:
            y = y[scored]
        labels = list(map(tuple, y.reshape(len(y), -1).tolist()))
        return beats_guessing(self.estimate_, labels, partial(super()._has_skill, learner, pool))

    def _reason(self, estimator: Any, pool: Pool, n_labels: int, labeled: Any) -> str | None:
        self.estimate_ = estimate_score(
            estimator, self.X_audit, self.y_audit, scoring=self.scoring, confidence=self.confidence
        )
        if self.estimate_.low < self.target:
            return None
        return f"the audit shows that the target of {self.target} is reached: {self.estimate_}"


@with_parameters
class LowUncertainty(Rule):
    """Stop when the mean uncertainty of the unlabelled rows is low.

    The rule trusts the model's probabilities, so an overconfident model, such as naive Bayes or a
    single tree, stops far too early. It reads the whole pool, except the rows in `labeled`.

    Parameters
    ----------
    threshold : float, optional
        The highest mean that counts as low. It is 0.02 by default for a classifier's own
        uncertainty, which is then the error rate that the model expects. Otherwise it is required.
    uncertainty : function (estimator, X) -> scores, optional
        By default one minus the highest of `predict_proba`, or a regressor's standard deviation.
        With several outputs it is the chance that any of a row's labels is wrong, taking them as
        independent, or the mean of the deviations. A net's pixels or tokens are averaged.
    min_labels : int, default=50
        Never stop with fewer labels, since uncertainty is unreliable with few.

    References
    ----------
    Zhu, Wang, Hovy and Ma, "Confidence-based stopping criteria for active learning for data
    annotation", 2010.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.stopping import LowUncertainty
    >>> model = LogisticRegression(max_iter=500)
    >>> learner = ActiveLearner(model, "margin", stopping=LowUncertainty(0.1), random_state=0)
    >>> learner.fit(*load_iris(return_X_y=True)).stop_reason_
    'little uncertainty remains (a mean of 0.0..., against a threshold of 0.1)'
    """

    threshold: float | None = None
    _: KW_ONLY
    uncertainty: Callable[[Any, Rows], FloatArray] | None = None
    min_labels: int = 50

    def _check(self, model: Model) -> None:
        check_number(self.threshold, "threshold", optional=True)
        check_count(self.min_labels, "min_labels", minimum=0)
        if self.uncertainty is None:
            if not (model.supports("probabilities") or model.supports("spread")):
                raise ValueError(
                    f"LowUncertainty needs predict_proba or a predictive spread, but {model.name} "
                    "has neither. Pass an uncertainty function, or try StablePredictions()."
                )
        elif not callable(self.uncertainty):
            raise TypeError(
                "uncertainty must be a function (estimator, X) -> scores, such as "
                f"skactive.strategies.entropy, got {self.uncertainty!r}."
            )
        if self.threshold is None and (self.uncertainty is not None or not model.is_classifier):
            raise ValueError(
                "LowUncertainty has a default threshold only for a classifier's probabilities. "
                "Give one in the units of the target, or of your uncertainty function."
            )

    def _reason(self, estimator: Any, pool: Pool, n_labels: int, labeled: Any) -> str | None:
        if n_labels < self.min_labels:
            return None
        labeled = check_positions(labeled, "labeled", pool.X)
        remaining = CandidateSet(len(pool)).without(labeled).positions()
        if not len(remaining):
            return NO_ROWS_LEFT
        model = Model(estimator) if self.uncertainty is None else estimator
        mean = pool.values(partial(self.uncertainty or _uncertainty, model), remaining).mean()
        if not np.isfinite(mean):
            raise ValueError(f"The pool's mean uncertainty is {mean}. Look at the model's output.")
        threshold = _DEFAULT_UNCERTAINTY if self.threshold is None else self.threshold
        if mean > threshold:
            return None
        return (
            f"little uncertainty remains (a mean of {mean:.3g}, against a threshold of {threshold})"
        )


def _uncertainty(model: Model, X: Rows) -> FloatArray:
    if not model.is_classifier:
        return predictive_std(model, X)
    if model.supports("layers"):  # no image has every pixel right, so a net's are averaged
        return least_confident(model, X)
    confidence = model.probabilities(X).max(axis=-1)  # (n,) or (n, outputs)
    return 1 - confidence.reshape(len(confidence), -1).prod(axis=1)


@with_parameters
class Budget(BaseEstimator):
    """Stop once the learner has `n_labels` labels, even during a cold start.

    It is for a loop, and is asked between batches. In a simulation use the learner's `budget`,
    which also cuts the last batch short.

    Parameters
    ----------
    n_labels : int

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skactive import ActiveLearner
    >>> from skactive.stopping import Budget
    >>> X = [[0], [1], [2]]
    >>> Budget(2).should_stop(ActiveLearner(Ridge()).teach(X[:2], [0.1, 0.9]), X)
    'the budget of 2 labels is spent'
    """

    n_labels: int

    def should_stop(self, learner: Any, X_pool: Rows, *, labeled: Any = None) -> str | None:
        """Why labelling can stop, or None. See :meth:`StablePredictions.should_stop`."""
        check_count(self.n_labels, "n_labels")
        return budget_spent(self.n_labels) if n_labels(learner) >= self.n_labels else None


@with_parameters
class AnyOf(BaseEstimator):
    """Stop when any of several rules says so, and give the reason of the first that does.

    Parameters
    ----------
    rules : list of rules

    Examples
    --------
    >>> from skactive.stopping import AnyOf, Budget, StablePredictions
    >>> rule = AnyOf([StablePredictions(), Budget(500)])
    """

    rules: Sequence[Any]

    def should_stop(self, learner: Any, X_pool: Rows, *, labeled: Any = None) -> str | None:
        """Why labelling can stop, or None. See :meth:`StablePredictions.should_stop`."""
        if not isinstance(self.rules, list | tuple) or not self.rules:
            raise ValueError(f"rules must be a list of at least one rule, got {self.rules!r}.")
        for rule in self.rules:
            check_rule(rule, "Each of rules")
        # All are asked, so that none misses a round of its history.
        reasons = [rule.should_stop(learner, X_pool, labeled=labeled) for rule in self.rules]
        return next(filter(None, reasons), None)
