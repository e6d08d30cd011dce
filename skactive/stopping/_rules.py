"""The stopping rules that keep no history, and the one that joins rules."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from skactive._checks import check_count, check_number
from skactive._models import Model
from skactive._models.outputs import mean_over_outputs
from skactive._pool import Offer, Pool, check_positions
from skactive._typing import FloatArray, Rows
from skactive.stopping._base import Rule, check_rule, n_labels
from skactive.stopping._estimate import check_audit, estimate_score, get_scoring, score_name
from skactive.stopping._intervals import check_share

NO_ROWS_LEFT = "no rows are left to label"
_MOST_ERROR = 0.02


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

    def __init__(self, n_labels: int) -> None:
        self.n_labels = n_labels

    def should_stop(self, learner: Any, X_pool: Rows, *, labeled: Any = None) -> str | None:
        """Why labelling can stop, or None. See :meth:`StablePredictions.should_stop`."""
        check_count(self.n_labels, "n_labels")
        return budget_spent(self.n_labels) if n_labels(learner) >= self.n_labels else None


class LowUncertainty(Rule):
    """Stop when the mean uncertainty of the unlabelled rows is low.

    The rule takes the model's word, so an overconfident model, such as naive Bayes or a single
    tree, stops it far too early. It reads the whole pool; pass `labeled` to leave those rows out.

    Parameters
    ----------
    threshold : float, optional
        The highest mean that counts as low. It is 0.02 by default for a classifier's own
        uncertainty, which is then the error rate that the model expects. Otherwise it is required.
    uncertainty : function (estimator, X) -> scores, optional
        By default one minus the highest of `predict_proba`, or a regressor's standard deviation.
        With several outputs it is the chance that any of a row's labels is wrong, taking them as
        independent, or the mean of the deviations.
    min_labels : int, default=50
        Never stop with fewer labels, since a model that has seen few can be sure and wrong.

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

    def __init__(
        self,
        threshold: float | None = None,
        *,
        uncertainty: Callable[[Any, Rows], FloatArray] | None = None,
        min_labels: int = 50,
    ) -> None:
        self.threshold = threshold
        self.uncertainty = uncertainty
        self.min_labels = min_labels

    def _check(self, model: Model) -> None:
        check_number(self.threshold, "threshold", optional=True)
        check_count(self.min_labels, "min_labels", minimum=0)
        head = model.head
        if self.uncertainty is None:
            if not (head.has_probabilities if model.is_classifier else head.has_spread):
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
        remaining = (
            Offer(len(pool)).without(check_positions(labeled, "labeled", pool.X)).positions()
        )
        if not len(remaining):
            return NO_ROWS_LEFT
        mean = pool.values(partial(self.uncertainty or _uncertainty, estimator), remaining).mean()
        if not np.isfinite(mean):
            raise ValueError(f"The pool's mean uncertainty is {mean}. Look at the model's output.")
        threshold = _MOST_ERROR if self.threshold is None else self.threshold
        if mean > threshold:
            return None
        return (
            f"little uncertainty remains (a mean of {mean:.3g}, against a threshold of {threshold})"
        )


class TargetScore(Rule):
    """Stop when the whole interval of the score on an audit sample reaches `target`.

    Looking after every batch makes a lucky reading likelier than one interval suggests. Where the
    score must be certified, raise `confidence`, or confirm it on fresh rows.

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

    def __init__(
        self,
        target: float,
        X_audit: Rows,
        y_audit: Any,
        *,
        scoring: Any = None,
        confidence: float = 0.95,
    ) -> None:
        self.target = target
        self.X_audit = X_audit
        self.y_audit = y_audit
        self.scoring = scoring
        self.confidence = confidence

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

    def _subject(self, learner: Any) -> Any:
        return learner  # which knows the order of its columns

    def _reason(self, estimator: Any, pool: Pool, n_labels: int, labeled: Any) -> str | None:
        self.estimate_ = estimate_score(
            estimator, self.X_audit, self.y_audit, scoring=self.scoring, confidence=self.confidence
        )
        if self.estimate_.low < self.target:
            return None
        return f"the audit shows that the target of {self.target} is reached: {self.estimate_}"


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

    def __init__(self, rules: Sequence[Any]) -> None:
        self.rules = rules

    def should_stop(self, learner: Any, X_pool: Rows, *, labeled: Any = None) -> str | None:
        """Why labelling can stop, or None. See :meth:`StablePredictions.should_stop`."""
        if not isinstance(self.rules, list | tuple) or not self.rules:
            raise ValueError(f"rules must be a list of at least one rule, got {self.rules!r}.")
        for rule in self.rules:
            check_rule(rule, "Each of rules")
        # All are asked, so that none misses a round of its history.
        reasons = [rule.should_stop(learner, X_pool, labeled=labeled) for rule in self.rules]
        return next(filter(None, reasons), None)


def budget_spent(budget: int) -> str:
    return f"the budget of {budget:,} label{'s' * (budget > 1)} is spent"


def _uncertainty(estimator: Any, X: Rows) -> FloatArray:
    model = Model(estimator)
    if not model.is_classifier:
        return mean_over_outputs(model.spread(X))
    confidence = model.probabilities(X).max(axis=-1)  # (n,) or (n, outputs)
    return 1 - confidence.reshape(len(confidence), -1).prod(axis=1)
