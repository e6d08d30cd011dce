"""Checking the arguments of a query, and making its context."""

from typing import Any

import numpy as np

from skactive._checks import check_number
from skactive._data import (
    CandidateSet,
    Pool,
    as_pool,
    check_positions,
    check_same_order,
    n_rows,
    take,
)
from skactive._numerics.greedy import fits
from skactive._query.context import Context
from skactive._query.running import check_compatible
from skactive._typing import FloatArray, Rows
from skactive.adapters import Model


def make_context(
    model: Model,
    pool: Pool,
    seed: int,
    X_labeled: Rows,
    y_labeled: np.ndarray,
    sample_weight: FloatArray | None = None,
    *,
    labeled: Any = None,
    pending: Any = None,
    exclude: Any = None,
    costs: Any = None,
    max_cost: float | None = None,
) -> Context:
    """The context of a query. Its random stream moves on with the number of labels alone."""
    size = len(pool)
    labeled = check_positions(labeled, "labeled", pool.X)
    pending = check_positions(pending, "pending", pool.X)
    check_same_order(costs, "costs", pool.X)
    costs, max_cost = check_costs(costs, max_cost, size)
    barred = [labeled, pending, check_positions(exclude, "exclude", pool.X)]
    if costs is not None and max_cost is not None:
        barred.append(np.flatnonzero(~fits(costs, max_cost)))
    rng = np.random.default_rng([seed, len(y_labeled)])
    return Context(
        model=model,
        X_labeled=X_labeled,
        y_labeled=y_labeled,
        sample_weight=sample_weight,
        pool=pool,
        offer=CandidateSet(size).without(np.concatenate(barred)),
        labeled=labeled,
        pending=np.setdiff1d(pending, labeled) if len(pending) else pending,
        costs=costs,
        max_cost=max_cost,
        seed=int(rng.integers(2**32)),
        rng=rng,
    )


def with_outputs(context: Context, strategy: Any) -> Context:
    """The context, once its model knows if a row has several outputs, and the strategy agrees."""
    model, pool = context.model, context.pool
    if len(context.y_labeled):
        model.is_multi_output = context.y_labeled.ndim == 2
    elif model.is_fitted and len(pool):
        model.is_multi_output = model.head.is_multi_output(model.inputs(take(pool.X, slice(1))))
    if model.is_multi_output:
        check_compatible(strategy, model)
    return context


def target_rows(X_target: Rows, context: Context) -> Rows:
    """The rows whose predictions matter: `X_target` if there is one, else the pool."""
    if X_target is None:
        return context.pool.X
    rows = as_pool(X_target, "X_target", like=take(context.pool.X, slice(16)))
    if not n_rows(rows):
        raise ValueError("X_target has no rows. Leave it out to aim at the pool.")
    return rows


def check_costs(
    costs: Any, max_cost: Any, pool_size: int
) -> tuple[FloatArray | None, float | None]:
    """The price of labelling each row, and the most that the batch may cost."""
    max_cost = None if max_cost == np.inf else max_cost
    check_number(max_cost, "max_cost", zero=True, optional=True)
    if costs is None:
        if max_cost is not None:
            raise ValueError("max_cost needs costs, one for each row. To limit the count, use n.")
        return None, None
    values = np.asarray(costs, dtype=float)
    if values.shape != (pool_size,):
        raise ValueError(
            f"costs must have one value for each of the {pool_size} rows of X_pool, got shape "
            f"{values.shape}."
        )
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        raise ValueError(
            f"costs must be finite and not negative, got {values[bad[0]]} at position {bad[0]}. "
            "To rule a row out, pass it in `exclude`."
        )
    return values, max_cost
