"""How good an experimental design is: its efficiency, and the variance of its predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import qr
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from skactive._checks import check_memory
from skactive._data import Pool, as_pool, n_rows, take
from skactive._learner.learner import ActiveLearner
from skactive._learner.synthesis import Space
from skactive._numerics.matrices import squared_norms
from skactive._query import Model
from skactive._typing import FloatArray, Rows
from skactive.adapters._pipelines import is_fitted
from skactive.strategies._design.fisher import (
    FisherRows,
    FisherTerms,
    column_norms,
    information_root,
    is_nearly_spanned,
    span_basis,
)
from skactive.strategies._design.optimal import LIMITS
from skactive.strategies._design.woodbury import inverse_factor

_POINTS = 4096  # that stand for a space
_TOLERANCE = 1e-4  # how close to the best design its search comes, if its rounds allow
_ROUNDS, _SUPPORT, _STEPS, _WORK = 20, 300, 200, 1e9  # and a round's new rows, steps and products
_NOISE = 1e-7  # a singular value below this share of the largest is zero


@dataclass(frozen=True)
class DesignReport:
    """What :func:`evaluate_design` found. M is the design's Fisher information, with no prior.

    Variances are in units of the noise variance of one run.

    Attributes
    ----------
    n_runs : int
    n_coefficients : int
        p: those that runs in the region could tell apart. A mixture's model may list more.
    d_efficiency : float
        From 0 to 1, against the best design in the region that may split runs into fractions. At
        0.8, that one would estimate the coefficients as well with 80% of the runs. It does not
        depend on units, and few runs seldom allow 1. It is 0 if a coefficient cannot be estimated,
        and can be above 1 only if runs lie outside the region.
    g_efficiency : float
        `p / (n_runs * max_variance)`, which is a lower bound on `d_efficiency`.
    mean_variance, max_variance : float
        Of the prediction, over the region.
    determinant : float
        `det(M / n_runs) ** (1 / p)`, which other tools call D. It depends on the features' units.
    """

    n_runs: int
    n_coefficients: int
    d_efficiency: float
    g_efficiency: float
    mean_variance: float
    max_variance: float
    determinant: float
    _variance: Callable[[Rows], FloatArray] = field(repr=False, compare=False)

    def prediction_variance(self, X: Rows) -> FloatArray:
        """The variance of the prediction for each row: infinite where the design cannot tell."""
        return self._variance(X)


def evaluate_design(
    estimator: Any,
    X_design: Rows,
    X_pool: Rows = None,
    *,
    bounds: Any = None,
    constraints: Any = None,
) -> DesignReport:
    """Judge the runs of an experiment, before they are made. See :doc:`/guide/fisher`.

    Parameters
    ----------
    estimator : estimator or ActiveLearner
        A linear model, or a pipeline that ends in one. Its penalty is ignored. Least squares need
        not be fitted. A logistic or Poisson model must be, as its information depends on the fit.
    X_design : rows
        All the runs, with any that were already made. They may come from any source.
    X_pool : rows, optional
        The region: the rows that could be run, and whose predictions matter.
    bounds, constraints : optional
        The region in place of `X_pool`, as for :meth:`~skactive.ActiveLearner.synthesize`. Some
        thousand points then stand for it, with its corners and midpoints.

    Returns
    -------
    report : DesignReport

    Examples
    --------
    A straight line is best measured at its ends:

    >>> from sklearn.linear_model import LinearRegression
    >>> from skactive.evaluation import evaluate_design
    >>> report = evaluate_design(LinearRegression(), [[0], [5], [10]], bounds=[(0, 10)])
    >>> round(report.d_efficiency, 2), report.prediction_variance([[5], [10]]).round(2)
    (0.82, array([0.33, 0.83]))
    """
    X_design = as_pool(X_design, "X_design")
    if not n_rows(X_design):
        raise ValueError("X_design has no rows. Pass the runs of the experiment.")
    X_pool, *extremes = _region(X_design, X_pool, bounds, constraints)
    rows_of = partial(_fisher_rows, _model(estimator, X_pool), take(X_design, slice(16)))
    (design, _), *region = map(rows_of, (X_design, X_pool, *extremes))
    root = np.vstack([information_root(rows) for rows, _ in region])
    basis = span_basis(root, region[0][1])  # in which the features' units do not matter
    if not is_nearly_spanned(information_root(design), root, basis):
        raise ValueError(
            "The runs of X_design vary in ways that the region does not, so they cannot be judged "
            "for it. Check that they meet its equalities, or give a region that covers them."
        )
    V = np.concatenate([rows.factors() @ basis for rows, _ in region])
    n, p = len(design), basis.shape[1]
    _, values, Vt = np.linalg.svd((design.factors() @ basis).reshape(-1, p), full_matrices=False)
    is_known = values > _NOISE * values[0]
    variance = partial(_variance, Vt[is_known].T, values[is_known])
    variances, efficiency, determinant = variance(V), 0.0, 0.0
    if is_known.sum() == p:
        log_det = np.log(values**2 / n).sum()
        efficiency = np.exp((log_det - _best_log_det(V)) / p)
        efficiency = 1.0 if 1 < efficiency < 1 + 10 * _TOLERANCE else efficiency
        determinant = np.exp((log_det + _log_det_of_features(root, basis)) / p)
    return DesignReport(
        n_runs=n,
        n_coefficients=p,
        d_efficiency=float(efficiency),
        g_efficiency=float(p / (n * variances.max())),
        mean_variance=float(variances[: n_rows(X_pool)].mean()),
        max_variance=float(variances.max()),
        determinant=float(determinant),
        _variance=partial(_variance_of_rows, rows_of, basis, variance),
    )


def _region(X_design: Rows, X_pool: Rows, bounds: Any, constraints: Any) -> list[Rows]:
    """Rows that stand for the region, and for a space also its extreme points."""
    if (X_pool is None) == (bounds is None) or (bounds is None and constraints is not None):
        raise ValueError(
            "evaluate_design needs the region that the design is for: either X_pool, the rows that "
            "could be run, or bounds, with any constraints."
        )
    if isinstance(X_pool, Mapping) and not isinstance(X_design, Mapping):
        raise ValueError("X_pool must be rows, but it is a dict. Pass factors as bounds=...")
    if X_pool is not None:
        if not n_rows(X_pool := as_pool(X_pool, "X_pool", like=X_design)):
            raise ValueError("X_pool has no rows. Pass the rows that could be run.")
        return [X_pool]
    space, rng = Space(bounds, X_design, constraints), np.random.default_rng(0)
    sample = space.sample(_POINTS, rng)
    runs = space.feasible(space.points(X_design, "the runs of X_design"))
    extremes = np.vstack([space.landmarks(sample, _POINTS, rng), runs])
    return [space.rows(sample), space.rows(extremes)]


def _model(estimator: Any, X_pool: Rows) -> Model:
    """The model, with a pipeline's steps fitted on the region if they have seen no rows."""
    learner = estimator
    if not isinstance(estimator, ActiveLearner):
        learner = ActiveLearner(FrozenEstimator(estimator) if is_fitted(estimator) else estimator)
    context = learner.make_context(X_pool)
    model = context.model
    model.require("fisher", "evaluate_design")
    if model.supports("leaves") or model.prior(1).kernel:
        raise ValueError(
            f"evaluate_design needs a model with a fixed set of coefficients, but {model.name} has "
            "none. For the spread of a Gaussian process or a forest, use predictive_std."
        )
    if model.fisher_needs_fit and not model.is_fitted:
        raise NotFittedError(
            f"What a run tells {model.name} depends on its coefficients. Fit it on earlier runs."
        )
    return context.feature_model


def _fisher_rows(model: Model, like: Rows, X: Rows) -> tuple[FisherRows, Any]:
    """The rows' factors, and the type that their features came in."""
    X = as_pool(X, "X", like=like)
    first = FisherTerms.join([model.fisher_terms(take(X, slice(1)))])
    size = first.rank * (first.Z.shape[1] + 1)
    if size > LIMITS.coefficients:
        raise ValueError(
            f"evaluate_design takes up to {LIMITS.coefficients:,} coefficients, but {model.name} "
            f"has {size:,}. Use fewer features."
        )
    check_memory(
        4 * n_rows(X) * first.rank * size,
        job=f"Evaluating a design on {n_rows(X):,} rows",
        remedy="Pass a sample of them.",
    )
    terms = FisherTerms.join(Pool(X).map(model.fisher_terms))
    return terms.rows(full=True, intercept=model.prior(1).has_intercept), terms.Z.dtype


def _log_det_of_features(root: FloatArray, basis: FloatArray) -> float:
    """What turns a `log det M` in the basis into that of p features, without those they imply."""
    features = (root @ basis).T @ root
    kept = qr(features / column_norms(root), mode="r", pivoting=True)[1][: len(features)]
    return 2 * np.linalg.slogdet(features[:, kept])[1]


def _variance(directions: FloatArray, values: FloatArray, V: FloatArray) -> FloatArray:
    """`tr(V M^-1 V')` for each row, if M has these directions and the squares of these values."""
    along = V @ directions
    outside, whole = (np.linalg.norm(part, axis=(1, 2)) for part in (V - along @ directions.T, V))
    return np.where(outside > 10 * _NOISE * whole, np.inf, ((along / values) ** 2).sum(axis=(1, 2)))


def _variance_of_rows(
    rows_of: Callable[[Rows], tuple[FisherRows, Any]],
    basis: FloatArray,
    variance: Callable[[FloatArray], FloatArray],
    X: Rows,
) -> FloatArray:
    return variance(rows_of(X)[0].factors() @ basis)


def _best_log_det(V: FloatArray) -> float:
    """The highest `log det` of any mixture of the rows' Fisher matrices.

    Titterington's multiplicative algorithm runs on the rows of most weight and of highest variance.
    By Kiefer and Wolfowitz's theorem, the mixture is best when no variance is above p.
    """
    p, size = V.shape[2], max(_SUPPORT, 2 * V.shape[2])
    even = _information(V, np.full(len(V), 1 / len(V)))  # a trace of it keeps any mixture regular
    M, weights = even, np.zeros(len(V))
    for _ in range(_ROUNDS):
        if (variances := _leverages(V, M)).max() <= p * (1 + _TOLERANCE):
            break
        worst = np.argsort(-variances)[:size]
        weights[worst] = np.maximum(weights[worst], 0.01 / size)
        kept = np.flatnonzero(weights > 1e-4 / size)
        rows, shares, weights = V[kept], weights[kept], np.zeros(len(V))
        for _ in range(int(np.clip(_WORK / (rows.size * p), 10, _STEPS))):
            shares /= shares.sum()
            M = _information(rows, shares) + 1e-9 * even
            weights[kept], shares = shares, shares * _leverages(rows, M)
    return np.linalg.slogdet(M)[1]


def _information(V: FloatArray, weights: FloatArray) -> FloatArray:
    scaled = (V * np.sqrt(weights)[:, None, None]).reshape(-1, V.shape[2])
    return scaled.T @ scaled


def _leverages(V: FloatArray, M: FloatArray) -> FloatArray:
    whitened = V.reshape(-1, len(M)) @ inverse_factor(np.linalg.cholesky(M).T)
    return squared_norms(whitened.reshape(len(V), -1))
