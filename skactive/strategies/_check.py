"""check_strategy: the contract that every strategy keeps."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone, is_classifier

from skactive._data import Pool, as_rows, n_rows, take
from skactive._query.arguments import make_context
from skactive._query.running import check_compatible, describe, resolve, select
from skactive._query.selection import NegativeUtilityError
from skactive._training import fitting
from skactive._typing import IntArray, Rows
from skactive.adapters import Model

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
    check_compatible(
        strategy, Model(estimator, is_fitted=False, is_multi_output=_is_multi_output(y))
    )
    X, y = _toy_data(is_classifier(estimator)) if X is None else (as_rows(X), np.asarray(y))
    if n_rows(X) < _POOL_SIZE + 10 or y.shape[:1] != (n_rows(X),):
        raise ValueError(f"check_strategy needs {_POOL_SIZE + 10} or more rows, each with a label.")
    trial = _Trial(strategy, estimator, X, y)
    before = trial.fingerprint()
    _check_counts(trial)
    _check_repeatable(trial)
    with trial.rule("must change neither its parameters, the model nor the data"):
        _require(trial.fingerprint() == before, "one of them differs after a query")


class _Trial:
    """A fitted model and a small pool, to be queried in several ways."""

    def __init__(self, strategy: Any, estimator: Any, X: Rows, y: np.ndarray) -> None:
        self.strategy, self.estimator = strategy, estimator
        X = deepcopy(X)
        self.X, self.y = take(X, slice(-_POOL_SIZE)), y[:-_POOL_SIZE]
        self.pool = take(X, slice(-_POOL_SIZE, None))
        self.fitted = fitting.fit(estimator, self.X, self.y, {}, seed=0)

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
        if cold:
            model = Model(fitting.fresh_copy(self.estimator, 0), is_fitted=False)
            context = make_context(model, pool, 0, None, self.y[:0], **given)
        else:
            model = Model(self.fitted, is_multi_output=_is_multi_output(self.y))
            context = make_context(model, pool, 0, self.X, self.y, **given)
        return select(self.strategy if strategy is None else strategy, context, n)[0]

    def fingerprint(self) -> str | None:
        settings = {
            name: repr(value)
            for name, value in getattr(resolve(self.strategy), "__dict__", {}).items()
        }
        return joblib.hash(
            [settings, self.pool, self.X, self.y, Model(self.fitted).outputs(self.pool)]
        )

    @contextmanager
    def rule(self, rule: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise AssertionError(f"{describe(self.strategy)} {rule}: {error}") from error


def _check_counts(trial: _Trial) -> None:
    # `select` itself refuses a wrong count, a repeat, or a row that is not eligible.
    with trial.rule("must pick 5 distinct rows of 20"):
        best = trial.picks(5)
    with trial.rule("must leave out pending and excluded rows"):
        trial.picks(5, pending=best[:2], exclude=best[2:])
    with trial.rule("must give all 3 rows that are left"):
        trial.picks(5, exclude=np.setdiff1d(np.arange(_POOL_SIZE), [3, 11, 17]))
    with trial.rule("must work on a pool of one row, or of none"):
        for size in (1, 0):
            trial.picks(5, pool=Pool(take(trial.pool, slice(size))))
    with trial.rule("must work in a cold start"):
        trial.picks(5, cold=True)
    # Negative scores are allowed. They only rule out costs.
    with trial.rule("must pick something within max_cost"), suppress(NegativeUtilityError):
        costs = 1.0 + np.arange(_POOL_SIZE) % 4
        spent = costs[trial.picks(5, costs=costs, max_cost=6)].sum()
        _require(0 < spent <= 6, f"it spent {spent} of 6")


def _check_repeatable(trial: _Trial) -> None:
    expected = trial.picks(8)
    variants: dict[str, dict[str, Any]] = {
        "for the same seed (draw from context.rng alone)": {},
        "when cloned": {"strategy": clone(trial.strategy, safe=False)},
        "for any chunk_size (a row's score must not depend on its chunk)": {
            "pool": Pool(trial.pool, chunk_size=3)
        },
        "for any n_jobs": {"pool": Pool(trial.pool, chunk_size=3, n_jobs=2)},
    }
    for case, arguments in variants.items():
        with trial.rule(f"must give the same picks {case}"):
            picks = trial.picks(8, **arguments)
            _require(np.array_equal(picks, expected), f"got {expected}, then {picks}")


def _is_multi_output(y: Any) -> bool:
    return len(getattr(y, "shape", ())) == 2


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _estimator_for(strategy: Any) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    from sklearn.linear_model import BayesianRidge, LogisticRegression

    first, *others = (
        LogisticRegression(),
        BayesianRidge(),
        RandomForestClassifier(10),
        RandomForestRegressor(10),
    )
    return next((model for model in (first, *others) if _accepts(strategy, model)), first)


def _accepts(strategy: Any, estimator: Any) -> bool:
    try:
        check_compatible(strategy, Model(estimator, is_fitted=False))
    except ValueError:
        return False
    return True


def _toy_data(classify: bool) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = np.arange(_POOL_SIZE + 15) % 3
    X = rng.normal(size=(len(y), 4)) + 1.5 * np.eye(3, 4)[y]
    return X, y if classify else X @ [1.0, -2.0, 0.5, 0.0] + rng.normal(size=len(y))
