"""Exact designs by exchange, and the report on a design."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import LinearConstraint
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from skactive import ActiveLearner
from skactive.evaluation import evaluate_design
from skactive.strategies import AOptimal, DOptimal, VarianceReduction, check_strategy
from skactive.strategies._design.exchange import Exchange, _Forms
from skactive.strategies._design.woodbury import PrimalDesign

KINDS = [DOptimal, AOptimal, VarianceReduction]
CUBE = np.array(list(product([-1.0, 0, 1], repeat=3)))
SIMPLEX = np.array([(a, b, 6 - a - b) for a in range(7) for b in range(7 - a)]) / 6
LATTICE = [[0, 0, 1], [0, 0.5, 0.5], [0, 1, 0], [0.5, 0, 0.5], [0.5, 0.5, 0], [1, 0, 0]]
MIXTURE = {"bounds": [(0, 1)] * 3, "constraints": LinearConstraint([1, 1, 1], 1, 1)}


def polynomial(degree=2):
    return make_pipeline(PolynomialFeatures(degree, include_bias=False), LinearRegression())


def designer(kind=DOptimal, model=None, seed=0, **settings):
    return ActiveLearner(model or polynomial(), kind(exchange=True, **settings), random_state=seed)


def information(X):
    Z = PolynomialFeatures(2).fit_transform(X)
    return Z.T @ Z


def loss(kind, M, F):
    if kind is DOptimal:
        return -np.linalg.slogdet(M)[1]
    return np.trace(np.linalg.solve(M, F if kind is VarianceReduction else np.eye(len(M))))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", [None, LinearRegression(), GaussianProcessRegressor()], ids=str)
def test_check_strategy(kind, model):
    check_strategy(kind(exchange=True, n_starts=3), model)


@pytest.mark.parametrize("seed", range(4))
def test_the_quadratic_design_of_14_runs_is_as_good_as_algdesigns(seed):
    pool = CUBE if seed % 2 else 1005 + 5 * CUBE  # whose squares are nearly their values
    design = CUBE[designer(seed=seed).query(pool, 14)]
    assert round(np.linalg.det(information(design) / 14) ** 0.1, 5) == 0.46304


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_mixture_design_of_six_runs_is_the_simplex_lattice(dtype):
    pool = SIMPLEX.astype(dtype)
    assert sorted(pool[designer().query(pool, 6)].tolist()) == LATTICE


def test_known_designs_by_synthesis():
    assert sorted(designer(n_starts=5).synthesize(n=6, **MIXTURE).round(6).tolist()) == LATTICE
    cubic = designer(model=polynomial(3), n_starts=5).synthesize([(-1, 1)], 4)
    assert_allclose(np.sort(cubic[:, 0]), [-1, -(0.2**0.5), 0.2**0.5, 1], atol=1e-3)
    # Box and Draper, 1971: three of the six runs lie off the grid, whose best is 256.
    square = designer().synthesize([(-1, 1)] * 2, 6)
    assert_allclose(np.linalg.det(information(square)), 267.737, atol=0.01)


def test_synthesis_replicates_and_builds_around_earlier_runs():
    learner = designer(n_starts=5).teach([[-1], [-1], [1]], [0.0, 0.1, 1.0])
    runs = learner.synthesize([(-1, 1)], 4, pending=[[1], [0]])
    assert_allclose(np.sort(runs[:, 0]), [-1, 0, 0, 1], atol=1e-3)


def softmax_case(rows):
    y = np.arange(6) % 3
    model = LogisticRegression().fit(rows[:6], y)
    Z, P = np.column_stack([rows, np.ones(len(rows))]), model.predict_proba(rows)
    return (
        LogisticRegression(),
        y,
        [np.kron(np.diag(p) - np.outer(p, p), np.outer(z, z)) for z, p in zip(Z, P, strict=True)],
    )


def linear_case(rows):
    return Ridge(), rows[:6, 0], [np.outer([*z, 1], [*z, 1]) for z in rows]


def kernel_case(rows):
    features = np.linalg.cholesky(RBF(2)(rows) + 1e-13 * np.eye(len(rows)))
    model = GaussianProcessRegressor(RBF(2), alpha=1, optimizer=None)
    return model, rows[:6, 0], [np.outer(z, z) for z in features]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", [linear_case, softmax_case, kernel_case])
def test_it_finds_the_best_of_all_batches_around_the_runs_made(kind, case):
    rows = np.random.default_rng(3).normal(size=(18, 3))
    model, y, matrices = case(rows)
    matrices = np.array(matrices)
    made = np.eye(matrices.shape[1]) + matrices[:7].sum(axis=0)

    def of(batch):
        return loss(kind, made + matrices[list(batch)].sum(axis=0), matrices.mean(axis=0))

    prior = {} if case is kernel_case else {"prior_precision": 1.0}
    learner = designer(kind, model, n_starts=20, **prior).fit(rows[:6], y)
    picks = learner.query(rows, 4, labeled=range(6), pending=[6])
    assert_allclose(of(picks), min(map(of, combinations(range(7, 18), 4))), rtol=1e-9)


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("has_target", [False, True])
def test_two_updates_equal_computing_afresh(rank, has_target):
    rng = np.random.default_rng(0)
    design = PrimalDesign(np.eye(5), rng.normal(size=(4, 5)) if has_target else None)
    exchange = Exchange(design, rng.normal(size=(12, rank, 5)))
    forms = _Forms.of(exchange, np.array([[0, 1, 2], [3, 4, 5]]))
    swapped = forms.updated(np.array([7, 8]), 1)[0].updated(np.array([0, 5]), -1)[0]
    assert_allclose(swapped.gains(), _Forms.of(exchange, np.array([[7, 1, 2], [3, 4, 8]])).gains())


@pytest.mark.parametrize("kind", KINDS)
def test_no_swap_improves_a_design_from_a_long_pool(kind):
    pool = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    picks = designer(kind, n_starts=2).query(pool, 7)
    Z, F = PolynomialFeatures(2).fit_transform(pool), information(pool) / len(pool)
    own = loss(kind, information(pool[picks]), F)
    greedy = ActiveLearner(polynomial(), kind(), random_state=0).query(pool, 7)
    assert own < loss(kind, information(pool[greedy]), F)
    others = np.delete(Z, picks, axis=0)
    for run in range(7):
        M = information(pool[np.delete(picks, run)]) + others[:, :, None] * others[:, None]
        if kind is DOptimal:
            losses = -np.linalg.slogdet(M)[1]
        else:
            weights = F if kind is VarianceReduction else np.eye(6)
            losses = np.einsum("nij,ji->n", np.linalg.inv(M), weights)
        assert losses.min() > own - 1e-4 * abs(own)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [1, 4, 27])
def test_too_few_runs_for_the_model_and_all_the_candidates(kind, n):
    picks, gains = designer(kind, n_starts=5).query(CUBE, n, return_scores=True)
    assert len(set(picks)) == n
    assert (gains > 0).all()


def test_sparse_candidates_give_the_dense_design():
    pool = sparse.random_array((30, 4), density=0.5, random_state=0, format="csr")
    learner = designer(model=LinearRegression(), n_starts=20)
    assert set(learner.query(pool, 6)) == set(learner.query(pool.toarray(), 6))


@pytest.mark.parametrize("max_cost", [None, 26])
def test_swaps_stay_within_the_money(max_cost):
    costs = 1 + np.abs(CUBE).sum(axis=1) * 0.7
    greedy = ActiveLearner(polynomial(), "d_optimal", random_state=0)
    before = greedy.query(CUBE, 11, costs=costs, max_cost=max_cost)
    after = designer(n_starts=20).query(CUBE, 11, costs=costs, max_cost=max_cost)
    assert len(after) == len(before)
    assert costs[after].sum() <= (max_cost or costs[before].sum()) + 1e-9
    assert np.linalg.det(information(CUBE[after])) > np.linalg.det(information(CUBE[before])) - 1


@pytest.mark.parametrize("settings", [{"exchange": "yes"}, {"n_starts": 0}, {"n_starts": "many"}])
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ActiveLearner(polynomial(), DOptimal(**settings)).query(CUBE)


FACE_CENTRED = CUBE[np.isin(np.abs(CUBE).sum(axis=1), [1, 3])]


@pytest.mark.parametrize("region", [{"X_pool": CUBE}, {"bounds": [(-1, 1)] * 3}], ids=list)
def test_the_report_on_the_face_centred_design(region):
    report = evaluate_design(polynomial(), FACE_CENTRED, **region)
    assert (report.n_runs, report.n_coefficients) == (14, 10)
    assert_allclose(report.determinant, 0.46304, atol=1e-5)
    # The best approximate design has 0.47448.
    assert_allclose(report.d_efficiency, 0.46304 / 0.47448, atol=1e-4)
    Z = PolynomialFeatures(2).fit_transform(CUBE)
    variances = np.diag(Z @ np.linalg.solve(information(FACE_CENTRED), Z.T))
    assert_allclose(report.prediction_variance(CUBE), variances)
    assert_allclose([report.max_variance, report.g_efficiency], [0.8, 10 / (14 * 0.8)])
    assert_allclose(report.mean_variance, variances.mean() if "X_pool" in region else 5 / 12, 1e-3)


def test_efficiency_does_not_depend_on_units_or_column_order():
    design, pool = (
        pd.DataFrame(1005 + X * [5, 1, 99], columns=[*"abc"]) for X in (FACE_CENTRED, CUBE)
    )
    report = evaluate_design(designer(), design, pool[[*"cab"]])
    assert_allclose(report.d_efficiency, 0.9759, atol=1e-4)
    assert_allclose(report.prediction_variance(design[[*"bca"]]).sum(), 10, rtol=1e-6)


def test_a_mixture_counts_only_the_coefficients_that_can_be_told_apart():
    report = evaluate_design(polynomial(), LATTICE, **MIXTURE)
    assert report.n_coefficients == 6
    assert_allclose([report.d_efficiency, report.g_efficiency], 1, atol=1e-4)
    assert_allclose(report.mean_variance, 19 / 30, rtol=0.02)  # over a uniform simplex


def test_rounded_shares_count_as_the_exact_ones():
    exact, rounded = ([*LATTICE, [share] * 3] for share in (1 / 3, 0.333))
    reports = [evaluate_design(polynomial(), runs, **MIXTURE) for runs in (exact, rounded)]
    assert_allclose([report.d_efficiency for report in reports], 0.93, atol=0.002)
    learner = designer(VarianceReduction, n_starts=5)
    more = [learner.query([*runs, *SIMPLEX], 2, pending=range(7)) for runs in (exact, rounded)]
    assert_allclose(*(np.sort(SIMPLEX[picks - 7], axis=None) for picks in more))
    with pytest.raises(ValueError, match="meet its equalities"):
        evaluate_design(polynomial(), [*LATTICE, [0.5] * 3], **MIXTURE)


def test_a_column_of_ones_beside_the_intercept_changes_nothing():
    model = make_pipeline(PolynomialFeatures(2), LinearRegression())
    assert_allclose(evaluate_design(model, FACE_CENTRED, CUBE).determinant, 0.46304, atol=1e-5)


def test_runs_outside_the_region_are_more_than_efficient():
    assert_allclose(evaluate_design(LinearRegression(), [[-3], [3]], [[-1], [1]]).d_efficiency, 3)


def test_a_design_that_cannot_estimate_the_model():
    report = evaluate_design(polynomial(), [[-1], [1], [1]], bounds=[(-1, 1)])
    assert (report.d_efficiency, report.g_efficiency, report.max_variance) == (0, 0, np.inf)
    assert_allclose(report.prediction_variance([[-1], [0], [1]]), [1, np.inf, 0.5])


def test_a_logistic_design_is_best_where_the_logit_is_1_54():
    model = LogisticRegression().fit([[-1], [1]], [0, 1])
    model.coef_[:], model.intercept_[:] = 1, 0
    report = evaluate_design(model, [[-1.5434], [1.5434]], bounds=[(-5, 5)])
    assert_allclose([report.d_efficiency, report.g_efficiency], 1, atol=1e-3)
    assert evaluate_design(model, [[-5], [5]], bounds=[(-5, 5)]).d_efficiency < 0.2


@pytest.mark.parametrize(
    ("model", "arguments", "error", "message"),
    [
        (polynomial(), {}, ValueError, "either X_pool"),
        (polynomial(), {"X_pool": CUBE, "bounds": [(0, 1)] * 3}, ValueError, "either X_pool"),
        (polynomial(), {"X_pool": CUBE[:0]}, ValueError, "no rows"),
        (polynomial(), {"X_pool": {"a": (0, 1)}}, ValueError, "bounds="),
        (polynomial(18), {"X_pool": CUBE}, ValueError, "up to 1,024 coefficients"),
        (GaussianProcessRegressor(), {"X_pool": CUBE}, ValueError, "fixed set of coefficients"),
        (KNeighborsRegressor(), {"X_pool": CUBE}, ValueError, "features of its own"),
        (LogisticRegression(), {"X_pool": CUBE}, NotFittedError, "Fit it"),
    ],
)
def test_the_report_refuses(model, arguments, error, message):
    with pytest.raises(error, match=message):
        evaluate_design(model, FACE_CENTRED, **arguments)
