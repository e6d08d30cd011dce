"""From the arguments of a query to its context."""

from dataclasses import replace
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
from skactive._numerics.greedy import within_cost
from skactive._query.context import Context
from skactive._trainer import Trainer
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._model import Model


def make_context(
    trainer: Trainer,
    model: Model,
    pool: Pool,
    cold_start_strategy: Any,
    *,
    labeled: Any = None,
    pending: Any = None,
    exclude: Any = None,
    costs: Any = None,
    max_cost: float | None = None,
) -> Context:
    """The context of a query. Its random stream moves on with the number of labels alone."""
    size, data = len(pool), trainer.data
    labeled = check_positions(labeled, "labeled", pool.X)
    pending = check_positions(pending, "pending", pool.X)
    check_same_order(costs, "costs", pool.X)
    costs, max_cost = check_costs(costs, max_cost, size)
    ineligible = [labeled, pending, check_positions(exclude, "exclude", pool.X)]
    if costs is not None and max_cost is not None:
        ineligible.append(np.flatnonzero(~within_cost(costs, max_cost)))
    rng = np.random.default_rng([trainer.seed, len(data)])
    return Context(
        model=model,
        trainer=trainer,
        X_labeled=data.X,
        y_labeled=data.y,
        sample_weight=data.sample_weight,
        pool=pool,
        offer=CandidateSet(size).without(np.concatenate(ineligible)),
        labeled=labeled,
        pending=np.setdiff1d(pending, labeled) if len(pending) else pending,
        costs=costs,
        max_cost=max_cost,
        seed=int(rng.integers(2**32)),
        rng=rng,
        _cold_start_strategy=cold_start_strategy,
    )


def with_outputs_counted(context: Context) -> Context:
    """The context, once its model knows if a row has several outputs. It may have to predict."""
    model = context.model
    if len(context.y_labeled):
        model.is_multi_output = context.y_labeled.ndim > 1
    is_unknown = not len(context.y_labeled) or model.may_be_classifier
    if is_unknown and model.is_fitted and len(context.pool):
        model.is_multi_output = model.predicts_several(context.pool.X)
    return context


def with_pool(context: Context, X: Rows, pending: IntArray) -> Context:
    """The same query from its start, on a pool of the same length."""
    rng, pool = np.random.default_rng(context.seed), replace(context.pool, X=X)
    return replace(context, pool=pool, pending=pending, rng=rng, _cache={})


def with_fits_of(context: Context, other: Context) -> Context:
    """The context, which shares what does not depend on the pool with a query of the same model."""
    return replace(context, _fits=other._fits)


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
