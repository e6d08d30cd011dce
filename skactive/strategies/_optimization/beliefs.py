"""What a regressor believes about the results of runs, as a joint normal distribution."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from skactive._numerics.distances import Points
from skactive._numerics.gaussian import JointNormal
from skactive._numerics.matrices import dense, stack
from skactive._query import Context, Model
from skactive._typing import FloatArray, Kernel, Matrix, Rows
from skactive.strategies._committees.members import Members, draw_members
from skactive.strategies._design.kernels import column_variances

Beliefs = Callable[[Rows], JointNormal]

_N_REFITS = 10
_SAMPLE = 500  # rows of the pool, from which the features' scales and the labels' reach are found
_LEAST_STD = 1e-12  # of the results' scale. Rows that the model is sure of then go by their means


def has_beliefs(model: Model) -> bool:
    return model.supports("spread") or _is_refitted(model)


def beliefs(context: Context, sign: float) -> Beliefs:
    """The function from rows to the distribution of their results, times `sign`."""
    model, y = context.model, context.y_labeled.astype(float)
    own = model.joint_normal if model.supports("covariance") else _from_spread(context)
    scale = (np.ptp(y) or abs(y[0]) or 1.0) if len(y) else 1.0
    return partial(_signed, own, sign, (_LEAST_STD * scale) ** 2)


def _signed(own: Beliefs, sign: float, least_variance: float, X: Rows) -> JointNormal:
    belief = own(X)
    variance = np.maximum(belief.variance, least_variance)
    return replace(belief, mean=sign * belief.mean, variance=variance)


def _is_refitted(model: Model) -> bool:
    """A booster's own members agree wherever it has converged, and a lone tree has none."""
    lacks_members = model.prefers_refits or not model.supports("spread")
    return lacks_members and model.supports("leaves") and model.supports("refit")


def _from_spread(context: Context) -> Beliefs:
    """For a model that gives no covariance: rows are taken to be correlated by their distance.

    The length scale is the typical distance from a row of the pool to the nearest labelled one.
    """
    model, spread = context.model, context.model.spread
    if _is_refitted(model):
        refit = partial(draw_members, "bootstrap", _N_REFITS, context)
        spread = partial(_spread_of, context.cached("refits for a spread", refit, of_pool=False))
    sample = context.features(context.sample(_SAMPLE))
    known = context.feature_map(context.X_labeled) if len(context.y_labeled) else sample[::50]
    both = stack([sample, known])
    scaled = partial(_standardized, both[:1], column_variances(both))
    squares = Points(scaled(sample)).nearest(Points(scaled(known)))
    kernel = partial(_rbf, scaled, float(np.median(squares[squares > 0])) if squares.any() else 1.0)
    return partial(_correlated, model, spread, context.feature_map, kernel)


def _spread_of(members: Members, X: Rows) -> FloatArray:
    return members(X).std(axis=0)


def _correlated(
    model: Model,
    spread: Callable[[Rows], FloatArray],
    features: Callable[[Rows], Matrix],
    kernel: Kernel,
    X: Rows,
) -> JointNormal:
    mean, std = model.outputs(X).ravel(), np.asarray(spread(X), dtype=float).ravel()
    return JointNormal(mean, std**2, kernel, features(X), std, np.empty((len(mean), 0)))


def _standardized(origin: Matrix, variances: FloatArray, Z: Matrix) -> Matrix:
    """Sparse features stay as they are, or rare words and categories would swamp the others."""
    if sparse.issparse(Z):
        return Z
    return (dense(Z) - dense(origin)) / np.sqrt(np.where(variances > 0, variances, np.inf))


def _rbf(
    scaled: Callable[[Matrix], Matrix], squared_length: float, A: Matrix, B: Matrix
) -> FloatArray:
    squares = Points(scaled(A)).squared_distances(Points(scaled(B)))
    return np.exp(np.maximum(squares, 0) / (-2 * squared_length))
