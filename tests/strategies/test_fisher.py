"""Fisher design against greedy by direct inversion, and against the textbooks."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from skactive import ActiveLearner
from skactive.strategies import AOptimal, DOptimal, VarianceReduction
from skactive.strategies._design.optimal import FisherLimits, plan_design
from tests.problems import blobs, fitted, greedy_by_definition, line

CRITERIA = [AOptimal, VarianceReduction, DOptimal]


def fisher_matrices(model, X, weight=None):
    """Each row's Fisher matrix, with all K softmax outputs."""
    Z = np.column_stack([X, np.ones(len(X))])
    if hasattr(model, "predict_proba"):
        p = model.predict_proba(X)
        H = [np.diag(row) - np.outer(row, row) for row in p]
        H = [h[:1, :1] for h in H] if p.shape[1] == 2 else H
    else:
        H = np.ones(len(X)) if weight is None else weight(model.predict(X))
    return np.array([np.kron(h, np.outer(z, z)) for h, z in zip(H, Z, strict=True)])


def value(criterion, M, F):
    if criterion is DOptimal:
        return np.linalg.slogdet(M)[1]
    return -np.trace(np.linalg.solve(M, F if criterion is VarianceReduction else np.eye(len(M))))


def by_inversion(criterion, prior, labeled, pool, n, target=None):
    M = np.diag(np.resize(prior, pool.shape[1])) + labeled.sum(axis=0)
    F = (pool if target is None else target).mean(axis=0)
    return greedy_by_definition(
        lambda q: value(criterion, M + pool[q].sum(axis=0), F), len(pool), n
    )


def problem(kind, n=50, n_features=4):
    if kind == "regression":
        return lm.Ridge(), *line(n, n_features)
    return lm.LogisticRegression(), *blobs(n, kind, n_features)


def assert_batch(learner, pool, expected, rtol=1e-7, **arguments):
    picks, gains = learner.query(pool, len(expected[0]), return_scores=True, **arguments)
    assert_array_equal(picks, expected[0])
    assert_allclose(gains, expected[1], rtol=rtol)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kind", ["regression", 2, 4])
@pytest.mark.parametrize("exact", [True, "auto"])
def test_picks_and_gains_equal_direct_inversion(criterion, kind, exact):
    model, X, y = problem(kind)
    learner = fitted(model, criterion(prior_precision=0.5, exact=exact), X[:12], y[:12])
    F = fisher_matrices(learner.estimator_, X)
    expected = by_inversion(criterion, 0.5, F[:12], F[12:], 15)
    assert_batch(learner, X[12:], expected)
    assert learner.score_pool(X[12:]).max() == pytest.approx(expected[1][0])


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kind", ["regression", 2, 3])
@pytest.mark.parametrize("prior", [0.5, None])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_more_features_than_rows_equals_the_same_rows_in_few(criterion, kind, prior, container):
    model, X, y = problem(kind, 40)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(1100, 4)))[0].T
    wide = container(X @ rotation)
    model.set_params(tol=1e-10)
    narrow = fitted(model, criterion(prior_precision=prior), X[:12], y[:12])
    learner = fitted(model, criterion(prior_precision=prior), wide[:12], y[:12])
    assert_batch(learner, wide[12:], narrow.query(X[12:], 8, return_scores=True), rtol=1e-4)
    assert_allclose(learner.score_pool(wide[12:]), narrow.score_pool(X[12:]), rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "prior", "weight"),
    [
        (lm.Ridge(alpha=7), lambda model: 7, None),
        (lm.RidgeCV(alphas=[3.0, 9.0]), lambda model: model.alpha_, None),
        (lm.BayesianRidge(), lambda model: model.lambda_ / model.alpha_, None),
        (lm.LinearRegression(), lambda model: 0, None),
        (lm.PoissonRegressor(alpha=0.3), lambda model: 12 * 0.3, lambda mean: mean),
        (lm.GammaRegressor(alpha=0.3), lambda model: 12 * 0.3, None),
        (lm.TweedieRegressor(power=1.5, alpha=0.3), lambda model: 12 * 0.3, np.sqrt),
        (lm.LogisticRegression(C=0.2), lambda model: 5, None),
    ],
    ids=lambda case: type(case).__name__,
)
def test_the_default_prior_is_the_models_penalty(model, prior, weight):
    X, y = line(40)
    y = y > np.median(y) if hasattr(model, "C") else np.exp(y / 3)
    learner = fitted(model, "variance_reduction", X[:12], y[:12])
    F = fisher_matrices(learner.estimator_, X, weight)
    diagonal = [prior(learner.estimator_)] * 4 + [0.0]
    assert_batch(
        learner, X[12:], by_inversion(VarianceReduction, diagonal, F[:12], F[12:], 6), 1e-4
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(kernel="rbf", gamma=0.125, alpha=0.3),
        GaussianProcessRegressor(RBF(2.0), alpha=0.3, optimizer=None),
        GaussianProcessRegressor(RBF([2.0] * 4) + WhiteKernel(0.2), alpha=0.1, optimizer=None),
    ],
)
def test_kernel_models_equal_inversion_in_their_feature_space(criterion, model):
    X, y = line(30)
    Z = np.linalg.cholesky(rbf_kernel(X, gamma=0.125))
    F = Z[:, :, None] * Z[:, None, :]
    learner = fitted(model, criterion(), X[:8], y[:8])
    assert_batch(learner, X[8:], by_inversion(criterion, 0.3, F[:8], F[8:], 6), rtol=1e-6)


def test_target_rows_weights_and_pending_rows_all_count():
    model, X, y = problem(3, 60)
    weights, target = np.linspace(0.2, 3, 12), X[50:] + 1
    learner = ActiveLearner(model, VarianceReduction(prior_precision=1.0, X_target=target))
    learner.fit(X[:12], y[:12], sample_weight=weights)
    F, F_target = (fisher_matrices(learner.estimator_, rows) for rows in (X, target))
    chosen = np.concatenate([weights[:, None, None] * F[:12], F[48:50]])
    expected = by_inversion(VarianceReduction, 1.0, chosen, F[12:48], 6, F_target)
    assert_batch(learner, X[12:50], expected, pending=[36, 37])


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kind", ["regression", 3])
def test_still_right_after_a_thousand_updates_on_ill_conditioned_features(criterion, kind):
    model, X, y = problem(kind, 1200, 5)
    model = FrozenEstimator(make_pipeline(model.set_params(alpha=1e-9) if kind != 3 else model))
    mixing = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 5)))[0] * np.logspace(-3, 3, 5)
    X_bad = X @ mixing.T
    model.estimator.fit(X_bad, y)
    # The first picks tie. Seed 12 takes the way on which down-dating loses the most digits.
    learner = ActiveLearner(model, criterion(prior_precision=1e-6, exact=True), random_state=12)
    picks, gains = learner.query(X_bad, 1001, return_scores=True)
    # The reference works where the features are well conditioned, and maps the prior there.
    back = np.eye(6)
    back[:5, :5] = np.linalg.inv(mixing)
    basis = np.eye(1) if kind != 3 else np.linalg.svd(np.eye(3) - 1 / 3)[0][:, :2].T
    H = fisher_matrices(model, X_bad)[:, 5::6, 5::6]
    Z = np.column_stack([X, np.ones(len(X))])
    F = np.array([np.kron(basis @ h @ basis.T, np.outer(z, z)) for h, z in zip(H, Z, strict=True)])
    identity = np.kron(np.eye(len(basis)), back @ back.T)
    target = identity if criterion is AOptimal else F.mean(axis=0)
    reference = DOptimal if criterion is DOptimal else VarianceReduction
    for step in (30, 500, 1000):
        M = 1e-6 * identity + F[picks[:step]].sum(axis=0)
        left = np.setdiff1d(np.arange(len(X)), picks[:step])
        direct = np.array([value(reference, M + F[i], target) for i in left]) - value(
            reference, M, target
        )
        assert picks[step] == left[direct.argmax()]
        assert gains[step] == pytest.approx(direct.max(), rel=1e-6)


@pytest.mark.parametrize(
    ("degree", "criterion", "best", "support"),
    [
        (2, DOptimal, 4 / 27, [0, 1]),
        (2, AOptimal, 8, [0, 1]),
        (2, VarianceReduction, 32 / 15, [0, 1]),
        (3, DOptimal, 0.00512, [0.4472, 1]),
        (3, AOptimal, 37.520, [0.464, 1]),
        (3, VarianceReduction, 2.990, [0.4366, 1]),
    ],
)
def test_textbook_polynomial_designs_with_no_labels(degree, criterion, best, support):
    x = np.linspace(-1, 1, 101).repeat(60)
    model = make_pipeline(PolynomialFeatures(degree, include_bias=False), lm.LinearRegression())
    runs = x[ActiveLearner(model, criterion(), random_state=0).query(x[:, None], 120)]
    Z = np.vander(runs, degree + 1, increasing=True)
    M = Z.T @ Z / len(runs)
    powers = np.add.outer(*[np.arange(degree + 1)] * 2)
    moments = (powers % 2 == 0) / (powers + 1)
    if criterion is DOptimal:
        efficiency = (np.linalg.det(M) / best) ** (1 / (degree + 1))
    else:
        efficiency = best / -value(criterion, M, moments)
    assert 0.99 < efficiency < 1.001
    assert np.mean(abs(abs(runs)[:, None] - support).min(axis=1) < 0.07) > 0.9


def test_textbook_logistic_design():
    x = np.linspace(-5, 5, 201).repeat(50)[:, None]
    model = lm.LogisticRegression(C=1e9).fit([[-1], [-1], [-1], [1], [1], [1]], [0, 0, 1, 0, 1, 1])
    logits = model.decision_function(
        x[ActiveLearner(FrozenEstimator(model), "d_optimal").query(x, 100)]
    )
    assert np.median(abs(logits)) == pytest.approx(1.5434, abs=0.04)
    assert np.mean(logits > 0) == pytest.approx(0.5, abs=0.02)


def test_trace_gains_can_rise_so_lazy_greedy_would_be_wrong():
    learner = ActiveLearner(lm.Ridge(fit_intercept=False), "a_optimal")
    assert learner.teach([[0, 2]], [0]).score_pool([[1, 1]]) == pytest.approx(26 / 55)
    assert learner.teach([[0, 1]], [0]).score_pool([[1, 1]]) == pytest.approx(37 / 78)


def test_a_batch_is_not_five_copies_of_one_row():
    model, X, y = problem(3, 22)
    picks = fitted(model, "variance_reduction", X[:12], y[:12]).query(X[12:].repeat(5, axis=0), 5)
    assert len(set(picks // 5)) >= 3


@pytest.mark.parametrize("criterion", CRITERIA)
def test_picks_do_not_depend_on_the_names_of_the_classes(criterion):
    model, X, y = problem(4)
    first, second = (fitted(model, criterion(), X[:16], labels[:16]) for labels in (y, (y + 1) % 4))
    assert_array_equal(first.query(X[16:], 8), second.query(X[16:], 8))


def test_least_squares_design_ignores_units_and_offsets():
    X, y = line()
    X_other = X * [1e-5, 1, 1e6, 3] + [0, 20, 0, -5]
    first, second = (
        fitted(lm.LinearRegression(), "d_optimal", Z[:12], y[:12]) for Z in (X, X_other)
    )
    assert_array_equal(first.query(X[12:], 10), second.query(X_other[12:], 10))


def test_the_shortcuts_keep_most_of_the_exact_gain():
    model, X, y = problem(6, 4000, 30)
    learners = (fitted(model, VarianceReduction(exact=e), X[:60], y[:60]) for e in (True, "auto"))
    exact, auto = (learner.query(X[60:], 40, return_scores=True)[1].sum() for learner in learners)
    assert auto > 0.98 * exact


def test_memory_follows_the_non_zeros():
    rng = np.random.default_rng(0)
    columns, y = rng.integers(3000, size=(4000, 8)), np.arange(4000) % 5
    results = []
    for stride in (1, 100):
        index = (columns * stride).ravel(), np.arange(4001) * 8
        X = sparse.csr_matrix((np.ones(columns.size), *index), shape=(4000, 3000 * stride))
        X.sum_duplicates()
        learner = fitted(lm.RidgeClassifier(), "variance_reduction", X[:50], y[:50])
        tracemalloc.start()
        results.append((learner.query(X, 10), tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    assert_array_equal(results[0][0], results[1][0])
    assert results[1][1] < 1.2 * results[0][1] < 200e6


def test_an_exact_design_too_large_for_memory_is_refused_with_the_remedy():
    X, y = line(300_000, 2)
    learner = fitted(KernelRidge(kernel="rbf"), VarianceReduction(exact=True), X[:9], y[:9])
    with pytest.raises(MemoryError, match="exact='auto'"):
        learner.query(X)
    assert len(learner.set_params(strategy__exact="auto").query(X)) == 10


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"width": 65, "rank": 9}, {"rank": 9, "in_function_space": False, "max_labels": None}),
        ({"width": 385, "rank": 76}, {"rank": 1, "in_function_space": False}),
        ({"width": 385, "rank": 3, "pool": 200}, {"rank": 3, "in_function_space": True}),
        ({"width": np.inf, "rank": 1}, {"max_candidates": 1500, "max_labels": 3000}),
        ({"width": np.inf, "rank": 1, "n": 2000}, {"max_candidates": 4000}),
        ({"width": 500, "rank": 1, "pool": 10**7}, {"preselect_by_gain": False}),
        (
            {"width": 385, "rank": 76, "exact": True},
            {"rank": 76, "in_function_space": False, "max_candidates": None, "max_targets": None},
        ),
    ],
)
def test_the_plan_follows_from_the_sizes_alone(sizes, expected):
    given = {"pool": 100_000, "chosen": 50, "n": 10, "exact": False, **sizes}
    assert expected.items() <= vars(plan_design(FisherLimits(), **given)).items()
