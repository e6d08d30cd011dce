"""Planning experiments: optimisation beside its peers, a real pool, and exact designs."""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks._data import load
from benchmarks._report import parser, report
from skactive import ActiveLearner
from skactive.evaluation import evaluate_design
from skactive.strategies import (
    DOptimal,
    ExpectedImprovement,
    ThompsonSampling,
    UpperConfidenceBound,
    VarianceReduction,
)

SEEDS = range(20)
N_FIRST, MODAL_CANDIDATES = 10, 10_000  # as scikit-optimize's defaults
CRITERIA = [ExpectedImprovement, UpperConfidenceBound, ThompsonSampling]

Function = Callable[[np.ndarray], float]


def process(n_factors: int | None = None) -> GaussianProcessRegressor:
    """With a length scale for each of `n_factors`, or else one for all."""
    scales = Matern(np.ones(n_factors or 1), (1e-2, 1e2), nu=2.5)
    kernel = ConstantKernel() * scales + WhiteKernel(1e-4, (1e-8, 1))
    return GaussianProcessRegressor(kernel, normalize_y=True)


def by_synthesis(kind: type, f: Function, X: np.ndarray, n: int, seed: int) -> np.ndarray:
    learner = ActiveLearner(process(X.shape[1]), kind(maximize=False), random_state=seed)
    learner.fit(X, [f(x) for x in X])
    for _ in range(n - len(X)):
        run = learner.synthesize([(0, 1)] * X.shape[1], 1)
        learner.teach(run, [f(run[0])])
    return learner.X_


def by_modal(f: Function, X: np.ndarray, n: int, seed: int) -> np.ndarray:
    from modAL.acquisition import max_EI
    from modAL.models import BayesianOptimizer, learners

    learners.check_X_y = lambda *_, **__: None  # it passes an argument that scikit-learn dropped
    y, rng = np.array([-f(x) for x in X]), np.random.default_rng([seed, 1])
    optimizer = BayesianOptimizer(process(X.shape[1]), max_EI, X_training=X, y_training=y)
    for _ in range(n - len(X)):
        candidates = rng.random((MODAL_CANDIDATES, X.shape[1]))
        run = candidates[optimizer.query(candidates)[0]]
        optimizer.teach(run, np.array([-f(run[0])]))
    return optimizer.X_training


def by_skopt(criterion: str, f: Function, X: np.ndarray, n: int, seed: int) -> np.ndarray:
    from skopt import gp_minimize

    settings = {"n_initial_points": 0, "acq_func": criterion, "random_state": seed}
    return gp_minimize(f, [(0.0, 1.0)] * X.shape[1], x0=X.tolist(), n_calls=n, **settings).x_iters


def by_chance(f: Function, X: np.ndarray, n: int, seed: int) -> np.ndarray:
    return np.vstack([X, np.random.default_rng([seed, 1]).random((n - len(X), X.shape[1]))])


def optimize(
    problem: tuple[Function, int, int, float], noise: float, method: Any, seed: int
) -> Any:
    """The regret of the best run made, by its true value, and the seconds taken."""
    true, n_factors, n, least = problem
    rng = np.random.default_rng(seed)
    first = rng.random((N_FIRST, n_factors))
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        start = time.process_time()
        runs = method(lambda x: true(x) + noise * rng.normal(), first, n, seed)
        return min(map(true, runs)) - least, time.process_time() - start


def functions(_: Path, save: bool) -> None:
    from skopt.benchmarks import branin, hart6

    scaled = (lambda x: branin([15 * x[0] - 5, 15 * x[1]]), 2, 40, 0.397887)
    problems = {
        "Branin": (scaled, 0),
        "Hartmann-6": ((hart6, 6, 60, -3.32237), 0),
        "Branin, noise 2": (scaled, 2),
    }
    methods = {f"`{kind.__name__}`": partial(by_synthesis, kind) for kind in CRITERIA} | {
        "scikit-optimize, default": partial(by_skopt, "gp_hedge"),
        "scikit-optimize, EI": partial(by_skopt, "EI"),
        "modAL, EI": by_modal,
        "random": by_chance,
    }
    rows = []
    with Parallel(2) as parallel:
        for (name, problem), (label, method) in itertools.product(
            problems.items(), methods.items()
        ):
            results = parallel(delayed(optimize)(*problem, method, seed) for seed in SEEDS)
            regrets, seconds = np.transpose(results)
            error = regrets.std(ddof=1) / len(regrets) ** 0.5
            figures = f"{np.median(regrets):.5f}", f"{regrets.mean():.5f} ± {error:.5f}"
            rows.append([name, label, *figures, f"{np.median(seconds):.1f}"])
    header = ["function", "method", "median regret", "mean regret", "seconds"]
    report("experiments_functions", header, rows, save=save)


def strongest(X: np.ndarray, y: np.ndarray, model: Any, strategy: Any, size: int, seed: int) -> Any:
    """The best result of 40 runs, of which the first 5 are random."""
    first = np.random.default_rng(seed).choice(len(X), 5, replace=False)
    learner = ActiveLearner(model, strategy, budget=35, batch_size=size, random_state=seed)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return learner.fit(X, y, labeled=first).y_.max()


def concrete(data: Path, save: bool) -> None:
    frame, y = load(data, "concrete")
    X = StandardScaler().fit_transform(frame)
    models = {
        "Gaussian process": process(),
        "random forest": RandomForestRegressor(),
        "LightGBM": LGBMRegressor(min_child_samples=2, min_data_in_bin=1, n_jobs=1, verbose=-1),
        "quadratic BayesianRidge": make_pipeline(PolynomialFeatures(2), BayesianRidge()),
    }
    rows = []
    with Parallel(2) as parallel:

        def cell(model: Any, strategy: Any, size: int) -> str:
            best = parallel(delayed(strongest)(X, y, model, strategy, size, seed) for seed in SEEDS)
            return f"{np.median(best):.1f} ({np.sum(np.array(best) >= 79)})"

        for (name, model), size in itertools.product(models.items(), (1, 5)):
            rows.append([name, size, *(cell(model, kind(), size) for kind in CRITERIA)])
        rows.append(["random runs", "", *[cell(BayesianRidge(), "random", 35)] * len(CRITERIA)])
    header = ["model", "batch", *(f"`{kind.__name__}`" for kind in CRITERIA)]
    report("experiments_concrete", header, rows, save=save)


def designs(_: Path, save: bool) -> None:
    model = make_pipeline(PolynomialFeatures(2, include_bias=False), LinearRegression())
    rng = np.random.default_rng(0)
    grids = {k: np.array(list(itertools.product([-1.0, 0, 1], repeat=k))) for k in (3, 5)}
    problems = [
        (grids[3], 14),
        (grids[5], 25),
        (rng.uniform(-1, 1, (100_000, 5)), 50),
        (rng.uniform(-1, 1, (100_000, 8)), 50),
    ]
    figures = {DOptimal: "determinant", VarianceReduction: "mean_variance"}
    rows = []
    for (X, n), (kind, figure) in itertools.product(problems, figures.items()):
        rows.append([X.shape[1], f"{len(X):,}", n, f"`{figure}`"])
        for exchange in (False, True):
            values, seconds = [], []
            for seed in range(20 if len(X) < 100 else 3):
                start = time.perf_counter()
                picks = ActiveLearner(model, kind(exchange=exchange), random_state=seed).query(X, n)
                seconds.append(time.perf_counter() - start)
                values.append(getattr(evaluate_design(model, X[picks], X), figure))
            worst = min(values) if kind is DOptimal else max(values)
            rows[-1] += [f"{worst:.5f}", f"{np.median(seconds):.2f}"]
    header = ["factors", "candidates", "runs", "figure", "greedy", "seconds", "exchange", "seconds"]
    report("experiments_designs", header, rows, save=save)


def main() -> None:
    parts = {part.__name__: part for part in (functions, concrete, designs)}
    options = parser(__doc__)
    options.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    arguments = options.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.data, arguments.save)


if __name__ == "__main__":
    main()
