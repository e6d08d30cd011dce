"""check_strategy: the contract that every strategy keeps."""

from contextlib import AbstractContextManager, suppress
from copy import deepcopy
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone, is_classifier

from skactive._data import Pool, as_rows, n_rows, take
from skactive._query import (
    Model,
    NegativeUtilityError,
    compatible_strategy,
    describe,
    make_context,
    with_outputs_counted,
)
from skactive._trainer import LabeledData, Trainer
from skactive._typing import IntArray, Rows
from skactive.adapters._check import expect, must, toy_data
from skactive.strategies._auto import ColdStart

_POOL_SIZE = 20


def check_strategy(strategy: Any, estimator: Any = None, X: Rows = None, y: Any = None) -> None:
    """Raise AssertionError unless the strategy keeps the batch contract.

    It must give the right number of distinct, eligible positions, down to an empty pool and in a
    cold start. It must give the same picks for the same seed, also as a clone, in small chunks and
    on two workers. It must stay within `max_cost`, and change neither itself nor the model nor the
    data.

    Parameters
    ----------
    strategy : str, function or object
    estimator : estimator, optional
        By default a logistic regression, or failing that the first of a Bayesian ridge, a forest
        and a regression forest that the strategy accepts.
    X, y : rows and labels, optional
        Data for the estimator, at least 30 rows. The last 20 are the pool, and the model is
        fitted on the others. By default, a small numeric problem.

    Examples
    --------
    >>> from skactive.strategies import check_strategy
    >>> def two_best_agree(estimator, X):
    ...     p = estimator.predict_proba(X)
    ...     p.sort(axis=1)
    ...     return p[:, -2] / p[:, -1]
    >>> check_strategy(two_best_agree)
    """
    estimator = _estimator_for(strategy) if estimator is None else estimator
    is_multi_output = len(getattr(y, "shape", ())) > 1
    model = Model(estimator, is_fitted=False, is_multi_output=is_multi_output)
    compatible_strategy(strategy, model)
    if X is None:
        X, y = toy_data(is_classifier(estimator), _POOL_SIZE + 15)
    X, y = as_rows(X), np.asarray(y)
    if n_rows(X) < _POOL_SIZE + 10 or y.shape[:1] != (n_rows(X),):
        raise ValueError(f"check_strategy needs {_POOL_SIZE + 10} or more rows, each with a label.")
    case = _TestCase(strategy, estimator, X, y)
    before = case.fingerprint()
    _check_counts(case)
    _check_repeatable(case)
    with case.rule("must change neither its parameters, the model nor the data"):
        expect(case.fingerprint() == before, "one of them differs after a query")


class _TestCase:
    """A fitted model and a small pool, to be queried in several ways."""

    def __init__(self, strategy: Any, estimator: Any, X: Rows, y: np.ndarray) -> None:
        X = deepcopy(X)
        self.strategy, self.pool = strategy, take(X, slice(-_POOL_SIZE, None))
        labeled = LabeledData(take(X, slice(-_POOL_SIZE)), y[:-_POOL_SIZE])
        self.trainer = Trainer(estimator, data=labeled).trained()

    def picks(
        self,
        n: int,
        *,
        strategy: Any = None,
        pool: Pool | None = None,
        cold: bool = False,
        **given: Any,
    ) -> IntArray:
        pool = Pool(self.pool) if pool is None else pool
        trainer = self.trainer.restarted().trained() if cold else self.trainer
        context = make_context(trainer, trainer.model(), pool, ColdStart(), **given)
        return with_outputs_counted(context).select(strategy or self.strategy, n)

    def fingerprint(self) -> str | None:
        attributes = getattr(self.strategy, "__dict__", {})
        settings = {name: repr(value) for name, value in attributes.items()}
        data, outputs = self.trainer.data, self.trainer.model().outputs(self.pool)
        return joblib.hash([settings, self.pool, data.X, data.y, outputs])

    def rule(self, rule: str) -> AbstractContextManager[None]:
        return must(f"{describe(self.strategy)} {rule}")


def _check_counts(case: _TestCase) -> None:
    # `select` itself refuses a wrong count, a repeat, or a row that is not eligible.
    with case.rule("must pick 5 distinct rows of 20"):
        best = case.picks(5)
    with case.rule("must leave out pending and excluded rows"):
        case.picks(5, pending=best[:2], exclude=best[2:])
    with case.rule("must give all 3 rows that are left"):
        case.picks(5, exclude=np.setdiff1d(np.arange(_POOL_SIZE), [3, 11, 17]))
    with case.rule("must work on a pool of one row, or of none"):
        for size in (1, 0):
            case.picks(5, pool=Pool(take(case.pool, slice(size))))
    with case.rule("must work in a cold start"):
        case.picks(5, cold=True)
    # Negative scores are allowed. They only rule out costs.
    with case.rule("must pick something within max_cost"), suppress(NegativeUtilityError):
        costs = 1.0 + np.arange(_POOL_SIZE) % 4
        spent = costs[case.picks(5, costs=costs, max_cost=6)].sum()
        expect(0 < spent <= 6, f"it spent {spent} of 6")


def _check_repeatable(case: _TestCase) -> None:
    expected = case.picks(8)
    variants: dict[str, dict[str, Any]] = {
        "for the same seed (draw from context.rng alone)": {},
        "when cloned": {"strategy": clone(case.strategy, safe=False)},
        "for any chunk_size (a row's score must not depend on its chunk)": {
            "pool": Pool(case.pool, chunk_size=3)
        },
        "for any n_jobs": {"pool": Pool(case.pool, chunk_size=3, n_jobs=2)},
    }
    for condition, arguments in variants.items():
        with case.rule(f"must give the same picks {condition}"):
            picks = case.picks(8, **arguments)
            expect(np.array_equal(picks, expected), f"got {expected}, then {picks}")


def _estimator_for(strategy: Any) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    from sklearn.linear_model import BayesianRidge, LogisticRegression

    forests = RandomForestClassifier(10), RandomForestRegressor(10)
    for estimator in (LogisticRegression(), BayesianRidge(), *forests):
        with suppress(ValueError):
            compatible_strategy(strategy, Model(estimator, is_fitted=False))
            return estimator
    return LogisticRegression()  # whose refusal the caller then reports
