"""Expected improvement, the upper confidence bound and Thompson sampling."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.integrate import quad
from scipy.spatial.distance import cdist, pdist
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import (
    RBF,
    ConstantKernel,
    DotProduct,
    Matern,
    RationalQuadratic,
    WhiteKernel,
)
from sklearn.linear_model import ARDRegression, BayesianRidge, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from skactive import ActiveLearner
from skactive._numerics.gaussian import log_expected_improvement
from skactive.strategies import (
    ExpectedImprovement,
    Switch,
    ThompsonSampling,
    UpperConfidenceBound,
    check_strategy,
)

CRITERIA = [ExpectedImprovement, UpperConfidenceBound, ThompsonSampling]
GRID = np.linspace(0, 1, 201)[:, None]
X = np.array([[0.05], [0.3], [0.45], [0.7], [0.95]])


def wave(X):
    return np.sin(7 * X[:, 0]) + X[:, 0]


def process(noise=1e-10, length=0.15):
    return GaussianProcessRegressor(RBF(length), alpha=noise, optimizer=None, normalize_y=True)


MODELS = {
    "process": process(),
    "noisy process": process(0.3),
    "Bayesian linear": make_pipeline(PolynomialFeatures(3), BayesianRidge()),
    "forest": RandomForestRegressor(10),
    "booster": HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=1),
    "classic booster": GradientBoostingRegressor(n_estimators=3),
}


class Stated(RegressorMixin, BaseEstimator):
    """A row is its own mean and standard deviation."""

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X, return_std=False):
        X = np.asarray(X, dtype=float)
        return (X[:, 0], X[:, 1]) if return_std else X[:, 0]


def stated(strategy, seed=0):
    return ActiveLearner(Stated(), strategy, random_state=seed).fit([[1, 0], [-1, 0]], [1, -1])


def fitted(model, strategy, X=X, y=None, seed=0):
    return ActiveLearner(model, strategy, random_state=seed).fit(X, wave(X) if y is None else y)


@pytest.mark.parametrize("kind", CRITERIA)
@pytest.mark.parametrize("model", ["process", "Bayesian linear", "forest", "classic booster"])
def test_check_strategy(kind, model):
    check_strategy(kind(), MODELS[model])


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        # From a table of the normal distribution: phi(0) = 0.398942, phi(1) = 0.241971,
        # Phi(1) = 0.841345, phi(2) = 0.053991 and Phi(-2) = 0.022750.
        (ExpectedImprovement(), [0.398942, 1.083316, 0.166631, 2, 0]),
        (ExpectedImprovement(xi=1), [0.083316, 0.398942, 0.058614, 1, 0]),
        (ExpectedImprovement(maximize=False), [0.008491, 0.000382, 0.797884, 0, 0]),
        (UpperConfidenceBound(), [3, 4, 3, 3, 0]),
        (UpperConfidenceBound(maximize=False, kappa=0.5), [-0.5, -1.5, 2, -3, 0]),
    ],
    ids=str,
)
def test_values_worked_by_hand(strategy, expected):
    pool = [[1, 1], [2, 1], [-1, 2], [3, 0], [0, 0]]
    assert_allclose(stated(strategy).score_pool(pool), expected, atol=1e-6)


@pytest.mark.parametrize("z", [30, 2, -0.5, -1, -1.01, -8, -40, -999, -1001, -1e6])
def test_the_logarithm_of_the_improvement_equals_its_integral(z):
    if z > -5:
        expected = np.log(quad(lambda u: (u + z) * norm.pdf(u), -z, 40, points=[0])[0])
    else:  # relative to the density at z, in steps of 1 / z
        area = quad(lambda s: s * np.exp(-s - s**2 / (2 * z**2)), 0, 60)[0]
        expected = np.log(area / z**2) + norm.logpdf(z)
    found = log_expected_improvement(np.array([3.0 * z]), np.array([3.0])) - np.log(3)
    assert_allclose(found, expected, rtol=1e-10)


def test_rows_keep_their_order_where_the_improvement_underflows():
    pool = [[-99, 0.1], [-99, 2], [-9, 0.1], [-1e6, 1e-3], [-99, 0.5], [0, 0]]  # z is -50 at best
    learner = stated(ExpectedImprovement())
    scores = learner.score_pool(pool)
    assert_array_equal(np.argsort(-scores), [1, 2, 4, 0, 3, 5])
    assert 0 < scores.min() < scores.max() < 1e-200
    assert learner.query(pool, 1) == [1]
    assert_allclose(learner.synthesize([(-200, -99), (0.1, 2)], 1), [[-99, 2]])


def test_thompson_sampling_picks_a_row_as_often_as_it_is_the_best():
    learner, pool = fitted(process(), ThompsonSampling()), np.array([[0.17], [0.2], [0.25], [0.88]])
    mean, covariance = learner.estimator_.predict(pool, return_cov=True)
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 100_000)
    expected = np.bincount(draws.argmax(axis=1), minlength=4) / len(draws)
    model = FrozenEstimator(learner.estimator_)
    picks = [
        ActiveLearner(model, ThompsonSampling(), random_state=seed).query(pool, 1)[0]
        for seed in range(600)
    ]
    assert expected.max() < 0.8
    assert_allclose(np.bincount(picks, minlength=4) / len(picks), expected, atol=0.06)


def test_a_draw_beyond_its_anchors_has_each_rows_own_spread():
    pool = np.random.default_rng(0).random((3000, 4))
    learner = fitted(process(length=0.03), ThompsonSampling(), pool[:5])
    mean, std = learner.predict(pool[5:], return_std=True)
    assert_allclose(((learner.score_pool(pool[5:]) - mean) / std).std(), 1, atol=0.1)


def test_a_process_is_scored_without_its_noise():
    kernel = ConstantKernel(2) * RBF(0.2)
    white = GaussianProcessRegressor(kernel + WhiteKernel(0.3), optimizer=None, normalize_y=True)
    plain = clone(white).set_params(kernel=kernel, alpha=0.3).fit(X, wave(X))
    mean, std = plain.predict(GRID, return_std=True)
    z = (mean - plain.predict(X).max()) / std
    expected = std * (z * norm.cdf(z) + norm.pdf(z))
    assert_allclose(fitted(white, ExpectedImprovement()).score_pool(GRID), expected, rtol=1e-6)


@pytest.mark.parametrize("model", [BayesianRidge(), ARDRegression()], ids=str)
def test_a_bayesian_linear_model_is_scored_without_its_noise(model):
    rows = np.random.default_rng(0).normal(size=(60, 4))
    rows[:, :3] -= rows[:30, :3].mean(axis=0)  # scikit-learn 1.6 forgets to centre for its std
    y = rows[:30] @ [1, -2, 0.5, 0] + 1e-3 * np.sin(np.arange(30))
    learner = fitted(model, UpperConfidenceBound(kappa=1), rows[:30, :3], y)
    mean, std = learner.predict(rows[30:, :3], return_std=True)
    own = np.sqrt(std**2 - 1 / learner.estimator_.alpha_)
    assert_allclose(learner.score_pool(rows[30:, :3]) - mean, own, rtol=1e-6)


def test_one_lucky_result_does_not_set_the_bar():
    rows = np.linspace(0, 1, 40)[:, None]
    y = -((rows[:, 0] - 0.7) ** 2) * 8 + 0.2 * np.random.default_rng(0).normal(size=40)
    y[5] = 2
    learner = fitted(process(0.3, length=0.4), ExpectedImprovement(), rows, y)
    assert learner.score_pool(GRID).max() > 0.01
    assert abs(GRID[learner.query(GRID, 1)[0], 0] - 0.7) < 0.12


@pytest.mark.parametrize("kind", CRITERIA[:2])
def test_a_batch_equals_refits_on_the_believed_results(kind):
    model = process().set_params(normalize_y=False)
    learner, slow = fitted(model, kind()), fitted(model, kind())
    picks, scores = learner.query(GRID, 4, return_scores=True)
    for step, (pick, score) in enumerate(zip(picks, scores, strict=True)):
        assert slow.query(GRID, 1, exclude=picks[:step]) == [pick]
        assert_allclose(slow.score_pool(GRID[[pick]]), score, atol=1e-6)
        assert learner.query(GRID, 1, pending=picks[:step]) == [pick]
        slow.teach(GRID[[pick]], slow.predict(GRID[[pick]]))


@pytest.mark.parametrize("kind", CRITERIA)
@pytest.mark.parametrize("model", MODELS)
def test_batches_and_pending_runs_do_not_repeat(kind, model):
    learner, pool = fitted(MODELS[model], kind()), GRID[::20].repeat(3, axis=0)
    picks = learner.query(pool, 13, pending=[15])
    assert len(np.unique(pool[[15, *picks[:10]]])) == 11  # copies come only once all are taken
    assert len(set(picks)) == 13
    first = learner.synthesize([(0, 1)], 2)
    runs = np.vstack([first, learner.synthesize([(0, 1)], 1, pending=first)])
    assert pdist(runs).min() >= 0.05
    assert cdist(runs, X).min() >= 1e-6


@pytest.mark.parametrize("kind", CRITERIA[:2])
@pytest.mark.parametrize("model", ["process", "noisy process", "forest"])
def test_a_batch_is_not_the_neighbours_of_one_peak(kind, model):
    learner = fitted(MODELS[model], kind())
    assert np.ptp(GRID[learner.query(GRID, 4)]) > 0.1


@pytest.mark.parametrize("kind", CRITERIA)
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_results_units_do_not_matter(kind, scale):
    expected = fitted(process(), kind()).query(GRID, 3)
    assert_array_equal(fitted(process(), kind(), y=scale * (wave(X) + 5)).query(GRID, 3), expected)


@pytest.mark.parametrize("kind", CRITERIA[:2])
def test_minimising_is_maximising_the_negative(kind):
    lowest = fitted(process(), kind(maximize=False), y=-wave(X))
    assert_array_equal(lowest.query(GRID, 3), fitted(process(), kind()).query(GRID, 3))


@pytest.mark.parametrize("kind", CRITERIA)
@pytest.mark.parametrize("model", ["process", "Bayesian linear", "forest"])
@pytest.mark.parametrize("rows", [X[:1], X[[0, 0, 0]], X], ids=len)
def test_equal_results_and_equal_rows(kind, model, rows):
    learner = fitted(MODELS[model], kind(), rows, np.zeros(len(rows)))
    pool = np.vstack([X, X, GRID[::10]])
    assert len(set(learner.query(pool, 20, pending=[0, 5, 1]))) == 20


@pytest.mark.parametrize("kind", CRITERIA[:2])
@pytest.mark.parametrize("model", ["process", "Bayesian linear"])
def test_a_batch_far_larger_than_the_models_doubt(kind, model):
    learner, pool = fitted(MODELS[model], kind()), np.linspace(0, 1, 600)[:, None]
    assert len(set(learner.query(pool, 200, pending=range(0, 600, 2)))) == 200
    assert len(set(learner.query(pool, 200))) == 200


def test_only_improvement_is_weighed_against_costs():
    pool, costs = [[3, 0], [2, 0], [0, 0]], [10, 1, 0.1]
    assert stated(ExpectedImprovement()).query(pool, 1, costs=costs) == [1]
    assert stated(UpperConfidenceBound()).query(pool, 1, costs=costs) == [0]
    assert stated(UpperConfidenceBound()).query(pool, 1, costs=costs, max_cost=5) == [1]


@pytest.mark.parametrize("kind", CRITERIA)
def test_a_large_pool_gives_up_its_one_good_row(kind):
    pool = np.random.default_rng(0).random((20_000, 2)) * [1, 0.1]
    pool[12_345] = 5, 0.1
    assert stated(kind()).query(pool, 3)[0] == 12_345


def test_sparse_rows():
    rows = sparse.csr_array(np.random.default_rng(0).normal(size=(60, 8)).clip(0))
    learner = fitted(MODELS["forest"], ExpectedImprovement(), rows[:20], rows[:20].sum(axis=1))
    assert learner.query(rows[20:], 3)[0] == learner.score_pool(rows[20:].toarray()).argmax()


@pytest.mark.parametrize("kind", CRITERIA[:2])
def test_synthesis_finds_the_highest_score(kind):
    rows = np.random.default_rng(1).random((12, 2))
    learner = fitted(process(length=0.3), kind(), rows, wave(rows) * rows[:, 1])
    grid = np.stack(np.meshgrid(GRID, GRID), axis=-1).reshape(-1, 2)
    found = learner.score_pool(learner.synthesize([(0, 1)] * 2, 1))
    assert found >= learner.score_pool(grid).max() * (1 - 1e-6)


@pytest.mark.parametrize("kind", CRITERIA)
def test_a_loop_from_no_results_finds_the_optimum(kind):
    strategy = Switch("core_set", kind(), after=4)
    learner = ActiveLearner(process(1e-8), strategy, random_state=0)
    for _ in range(12):
        run = learner.synthesize([(0, 1)], 1)
        learner.teach(run, wave(run))
    assert learner.y_.max() > wave(GRID).max() - 1e-3


def test_a_collapsed_length_scale_recovers():
    def valley(X):
        return (15 * X[:, 1] - 20 * (X[:, 0] - 0.7) ** 2 - 3) ** 2 + 10 * np.cos(15 * X[:, 0] - 5)

    rows = np.random.default_rng(100).random((10, 2))
    model = GaussianProcessRegressor(Matern(1e-5, nu=2.5), alpha=1e-6, normalize_y=True)
    learner = fitted(model, ExpectedImprovement(maximize=False), rows, valley(rows))
    assert learner.estimator_.kernel_.length_scale < 1e-4
    for _ in range(2):
        run = learner.synthesize([(0, 1)] * 2, 1)
        learner.teach(run, valley(run))
    assert learner.estimator_.kernel_.length_scale > 0.01


@pytest.mark.parametrize(
    "name", ["expected_improvement", "upper_confidence_bound", "thompson_sampling"]
)
def test_a_best_run_at_the_edge_is_not_repeated_a_hairs_breadth_away(name):
    rows = np.linspace(0, 1, 5)[:, None]
    learner = fitted(process(1e-3, length=3), name, rows, rows[:, 0])
    assert cdist(learner.synthesize([(0, 1)], 1), rows).min() > 0.04


def test_a_booster_is_refitted_once_for_a_whole_batch():
    fits = []

    class Counting(GradientBoostingRegressor):
        def fit(self, X, y):
            fits.append(len(y))
            return super().fit(X, y)

    fitted(Counting(n_estimators=2), ExpectedImprovement()).synthesize([(0, 1)], 3)
    assert len(fits) == 1 + 10


def test_a_finite_space_is_used_up_before_a_run_repeats():
    learner = fitted(MODELS["forest"], UpperConfidenceBound(), np.array([[1], [4]]), [0.0, 1.0])
    with pytest.warns(UserWarning, match="some proposals repeat"):
        runs = learner.synthesize([range(6)], 6)[:, 0]
    assert sorted(runs[:4]) == [0, 2, 3, 5]
    assert sorted(runs[4:]) == [1, 4]


@pytest.mark.parametrize(
    ("model", "strategy", "message"),
    [
        (LogisticRegression(), ExpectedImprovement(), "needs a regressor, but"),
        (Ridge(), ThompsonSampling(), "Ridge has none. Use GaussianProcessRegressor"),
        (process(), ExpectedImprovement(maximize="min"), "maximize"),
        (process(), ExpectedImprovement(xi=-1), "xi"),
        (process(), UpperConfidenceBound(kappa=np.nan), "kappa"),
        (FrozenEstimator(process().fit(X, wave(X))), ExpectedImprovement(), "results to improve"),
    ],
)
def test_refusals(model, strategy, message):
    with pytest.raises(ValueError, match=message):
        ActiveLearner(model, strategy).query(GRID)


def test_several_results_are_refused():
    with pytest.raises(ValueError, match="Combine them"):
        fitted(process(), ExpectedImprovement(), y=np.hstack([X, X])).query(GRID)


class Doubled(RBF):
    """A kernel that reads `theta` in its own way."""

    @RBF.theta.setter
    def theta(self, theta):
        self.length_scale = 2 * np.exp(theta[0])


@pytest.mark.parametrize(
    "kernel",
    [
        ConstantKernel() * Matern([1, 1], nu=2.5) + WhiteKernel(0.1),
        ConstantKernel(2, "fixed") * RationalQuadratic() + DotProduct() ** 2,
        Doubled(),
        None,
    ],
    ids=str,
)
def test_a_process_is_fitted_as_by_scikit_learn_to_the_last_digit(kernel):
    rows = np.random.default_rng(0).random((15, 2))
    own = GaussianProcessRegressor(kernel, alpha=1e-4, n_restarts_optimizer=1, random_state=0)
    model = make_pipeline(StandardScaler(), own)
    ours = pickle.loads(pickle.dumps(fitted(model, "auto", rows).estimator_[-1]))
    theirs = model.fit(rows, wave(rows))[-1]
    assert type(ours) is GaussianProcessRegressor
    assert vars(ours).keys() == vars(theirs).keys()
    assert_array_equal(ours.alpha_, theirs.alpha_)
