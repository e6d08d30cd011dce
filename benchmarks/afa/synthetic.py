"""CUBE, the comparisons of the paper, and a problem that needs look-ahead."""

from time import process_time
from typing import Any

import numpy as np
from joblib import Memory
from matplotlib.figure import Figure
from scipy.stats import norm, sem

from benchmarks._report import RESULTS, report
from skactive.afa import AFAClassifier, RAMClassifier
from skactive.datasets import make_cube

SEEDS = range(3)
N_TRAIN, N_TEST = 10_000, 30_000
VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "joint=False": {"joint": False},
    'policy="greedy"': {"policy": "greedy"},
    'reward="final"': {"reward": "final"},
    'encoder="set"': {"encoder": "set"},
    'encoder="set", joint=False': {"encoder": "set", "joint": False},
    'encoder="naive"': {"encoder": "naive"},
    'encoder="naive", joint=False': {"encoder": "naive", "joint": False},
    "RAMClassifier(n_looks=5)": {"n_looks": 5},
    "RAMClassifier(n_looks=7)": {"n_looks": 7},
}
WITH_NOISE = ["defaults", 'encoder="set"', 'encoder="naive"', "RAMClassifier(n_looks=5)"]
WIDTHS = 20, 50, 100
COLUMNS = {
    "accuracy": ".4f",
    "features": ".2f",
    "noise features": ".3f",
    "accuracy, budget 5": ".4f",
    "Bayes limit": ".4f",
    "fit, s": ".0f",
}


def run_cube(seed: int, n_features: int, options: dict[str, Any]) -> dict[str, Any]:
    X, y = make_cube(N_TRAIN + N_TEST, n_features=n_features, random_state=seed)
    X_test, y_test = X[N_TRAIN:], y[N_TRAIN:]
    is_ram = "n_looks" in options
    start = process_time()
    model = (RAMClassifier if is_ram else AFAClassifier)(random_state=seed, **options)
    model.fit(X[:N_TRAIN], y[:N_TRAIN])
    seconds = process_time() - start

    def point(n_rows: int | None = None, **terms: float) -> tuple[float, float, float]:
        result = model.acquire(X_test[:n_rows], **terms)
        accuracy = np.mean(result.prediction == y_test[:n_rows])
        return accuracy, result.cost.mean(), result.mask[:, 10:].sum(axis=1).mean()

    own = point()
    capped = np.nan if is_ram else point(budget=5, cost_weight=0)[0]
    weights = [] if is_ram else np.geomspace(0.03, 0.4, 7)
    curve = [point(2000, cost_weight=weight)[:2] for weight in weights] or [own[:2]]
    figures = *own, capped, np.mean(_bayes(X_test) == y_test), seconds
    return dict(zip(COLUMNS, figures, strict=True)) | {"curve": curve}


def _bayes(X: np.ndarray) -> np.ndarray:
    """The best prediction from all features, by the true model."""
    likelihoods = []
    for k in range(8):
        density = ((X >= 0) & (X < 1)).astype(float)
        density[:, k : k + 3] = norm.pdf(X[:, k : k + 3], (k >> np.arange(3)) & 1, 0.3)
        likelihoods.append(density.prod(axis=1))
    return np.argmax(likelihoods, axis=0)


def _runs(memory: Memory, n_features: int, variant: str) -> list[dict[str, Any]]:
    return [memory.cache(run_cube)(seed, n_features, VARIANTS[variant]) for seed in SEEDS]


def _cell(runs: list[dict[str, Any]], key: str) -> str:
    values, style = [run[key] for run in runs], COLUMNS[key]
    if np.isnan(values).any():
        return ""
    spread = f" ± {sem(values):{style}}" if key in ("accuracy", "features") else ""
    return f"{np.mean(values):{style}}{spread}"


def variants(memory: Memory, *, save: bool) -> None:
    runs = {label: _runs(memory, 20, label) for label in VARIANTS}
    columns = [key for key in COLUMNS if key != "Bayes limit"]
    rows = [[f"``{label}``", *(_cell(runs[label], key) for key in columns)] for label in runs]
    rows.append(["Bayes limit", _cell(runs["defaults"], "Bayes limit"), "20", "", "", ""])
    report("afa_variants", ["options", *columns], rows, save=save)
    if save:
        figure = Figure(figsize=(7, 4.2), layout="constrained")
        ax = figure.subplots()
        for label, group in runs.items():
            accuracy, cost = np.mean([run["curve"] for run in group], axis=0).T
            style = "s" if "RAM" in label else ".--" if "joint" in label else ".-"
            ax.plot(cost, accuracy, style, label=label)
        ax.set(xlabel="mean features bought", ylabel="accuracy", xlim=(3, 7.5), ylim=(0.65, 0.9))
        ax.legend(loc="lower right", fontsize="small")
        figure.savefig(RESULTS / "afa_variants.png", dpi=80)


def noise(memory: Memory, *, save: bool) -> None:
    def cell(runs: list[dict[str, Any]]) -> str:
        return f"{_cell(runs, 'accuracy')} at {np.mean([run['features'] for run in runs]):.2f}"

    rows = [
        [f"``{label}``", *(cell(_runs(memory, width, label)) for width in WIDTHS)]
        for label in WITH_NOISE
    ]
    header = ["options", *(f"{width - 10} noise features" for width in WIDTHS)]
    report("afa_noise", header, rows, save=save)


def run_gate(seed: int, n_doors: int, policy: str) -> float:
    """The first of 12 features says which of `n_doors` others gives the class, by its sign."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(14_000, 12))
    X[:, 0] = doors = rng.integers(n_doors, size=len(X))
    y = X[np.arange(len(X)), 1 + doors] > 0
    model = AFAClassifier(policy=policy, budget=2, random_state=seed).fit(X[:4000], y[:4000])
    return model.score(X[4000:], y[4000:])


def gate(memory: Memory, *, save: bool) -> None:
    rows = [
        [f"``{policy}``", f"{np.mean([memory.cache(run_gate)(s, 4, policy) for s in SEEDS]):.3f}"]
        for policy in ("dqn", "greedy")
    ]
    report("afa_gate", ["policy", "accuracy"], rows, save=save)
