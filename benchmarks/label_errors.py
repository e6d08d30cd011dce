"""find_label_errors against cleanlab, on errors planted in random and in picked rows."""

import warnings
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks._data import load, preprocessor
from benchmarks._embeddings import embedded
from benchmarks._report import parser, report
from benchmarks.nets.intervals import with_interval
from skactive import ActiveLearner
from skactive.evaluation import find_label_errors

POOL_ROWS, RANDOM_ROWS, N_BATCHES, BATCH = 2_000, 500, 10, 30
RATES, NOISES, PICKS = (0.05, 0.1, 0.2), ("uniform", "similar"), ("random", "margin", "auto")
METHODS = ["self_confidence", "normalized_margin"]
TABLES = ["pendigits", "waveform", "page_blocks", "magic"]
TASKS = [
    *product([*TABLES, "usps"], ["table"], ["logistic"]),
    *product(TABLES, ["table"], ["forest"]),
    *product(["sms_spam", "trec"], ["words"], ["logistic"]),
    *product(["cifar10", "stance", "banking77"], ["embeddings"], ["logistic"]),
]
SEEN_IN_DEVELOPMENT = {"trec", "banking77"}


def draw_pool(data: Path, name: str, kind: str, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    X, y = embedded(data, name) if kind == "embeddings" else load(data, name)
    rows = rng.permutation(len(y))[:POOL_ROWS]
    codes = np.unique(y[rows], return_inverse=True)[1]
    if kind == "words":
        return TfidfVectorizer().fit_transform(X.iloc[rows, 0]), codes
    return preprocessor().fit_transform(X.iloc[rows]) if kind == "table" else X[rows], codes


def plant(X: Any, y: np.ndarray, noise: str, rate: float, rng: np.random.Generator) -> np.ndarray:
    """The labels, with some changed: to any other class, or to that with the nearest mean."""
    K = y.max() + 1
    means = np.vstack([np.asarray(X[y == k].mean(axis=0)) for k in range(K)])
    nearest = (pairwise_distances(means) + np.diag([np.inf] * K)).argmin(axis=1)
    other = nearest[y] if noise == "similar" else (y + rng.integers(1, K, len(y))) % K
    return np.where(rng.random(len(y)) < rate, other, y)


def pick(model: Any, X: Any, y: np.ndarray, strategy: str, seed: int) -> list[int]:
    if strategy == "random":
        return list(range(RANDOM_ROWS))
    learner, rows = ActiveLearner(model, strategy, random_state=seed), []
    for _ in range(N_BATCHES):
        picks = learner.query(X, BATCH, labeled=rows)
        learner.teach(X[picks], y[picks])
        rows += picks.tolist()
    return rows


def measure(model: Any, X: Any, y: np.ndarray, is_wrong: np.ndarray) -> dict[str, float]:
    """Each ranking's precision at the number of errors, and the seconds that it took."""
    started, codes = process_time(), np.unique(y, return_inverse=True)[1]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    p = cross_val_predict(model, X, codes, cv=folds, method="predict_proba")
    orders = {m: get_label_quality_scores(codes, p, method=m).argsort() for m in METHODS}
    between = process_time()
    orders["ours"], scores = find_label_errors(model, X, y, return_scores=True)
    is_sure = scores > 0.5
    return {
        **{name: 100 * is_wrong[order[: is_wrong.sum()]].mean() for name, order in orders.items()},
        "their_time": between - started,
        "our_time": process_time() - between,
        "sure": is_sure.sum(),
        "sure_expected": scores[is_sure].sum(),
        "sure_wrong": is_wrong[orders["ours"][is_sure]].sum(),
    }


def make_model(name: str, kind: str) -> Any:
    if name == "forest":
        return RandomForestClassifier(50, random_state=0)
    return LogisticRegression(C=1 if kind == "table" else 10, max_iter=200)


def all_runs(data: Path) -> pd.DataFrame:
    records = []
    for seed, (task, strategy, noise, rate) in enumerate(product(TASKS, PICKS, NOISES, RATES)):
        (name, kind, learner), rng = task, np.random.default_rng(seed)
        model, (X, truth) = make_model(learner, kind), draw_pool(data, name, kind, rng)
        y = plant(X, truth, noise, rate, rng)
        rows = pick(model, X, y, strategy, seed)
        label = f"{name}{' (dev)' * (name in SEEN_IN_DEVELOPMENT)}, {kind}, {learner}"
        settings = {"task": label, "strategy": strategy, "noise": noise, "rate": rate}
        records.append(settings | measure(model, X[rows], y[rows], (y != truth)[rows]))
    runs = pd.DataFrame(records)
    runs["rows"] = np.where(runs["strategy"] == "random", "random", "picked")
    means = runs.groupby(["task", "rows", "noise"])[METHODS].transform("mean").to_numpy()
    runs["cleanlab"] = runs[METHODS].to_numpy()[np.arange(len(runs)), means.argmax(axis=1)]
    return runs


def gain(runs: pd.DataFrame) -> str:
    return with_interval((runs["ours"] - runs["cleanlab"]).to_numpy(), "+")


def summary_rows(runs: pd.DataFrame) -> list[list[str]]:
    rows = []
    for names, some in runs.groupby(["strategy", "noise"], sort=False):
        precisions = (f"{some[name].mean():.1f}" for name in ("cleanlab", "ours"))
        by_rate = (gain(part) for _, part in some.groupby("rate"))
        rows.append([*names, *precisions, gain(some), *by_rate])
    return rows


def task_rows(runs: pd.DataFrame) -> list[list[str]]:
    rows = []
    for task, some in runs.groupby("task", sort=False):
        gains = (gain(part) for _, part in some.groupby(["rows", "noise"], sort=False))
        times = (f"{some[name].mean():.2f}" for name in ("their_time", "our_time"))
        rows.append([task, *gains, *times])
    return rows


def score_rows(runs: pd.DataFrame) -> list[list[str]]:
    totals = runs.groupby("rows", sort=False)[["sure", "sure_expected", "sure_wrong"]].sum()
    return [
        [rows, f"{n:,.0f}", f"{100 * expected / n:.0f}", f"{100 * wrong / n:.0f}"]
        for rows, (n, expected, wrong) in totals.iterrows()
    ]


def large_rows() -> list[list[str]]:
    rows = []
    for n in (10_000, 100_000):
        shape = {"n_informative": 20, "n_classes": 10, "class_sep": 2, "flip_y": 0}
        X, truth = make_classification(n, 100, **shape, random_state=0)
        y = plant(X, truth, "uniform", 0.1, np.random.default_rng(0))
        run = measure(make_model("logistic", "table"), X, y, y != truth)
        figures = max(map(run.get, METHODS)), run["ours"], run["their_time"], run["our_time"]
        rows.append([f"{n:,}", *(f"{figure:.1f}" for figure in figures)])
    return rows


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--large", action="store_true", help="measure many labels instead")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")  # of classes with fewer rows than folds
    precisions, times = ["cleanlab (%)", "skactive (%)"], ["cleanlab (s)", "skactive (s)"]
    if options.large:
        header = ["labels", *precisions, *times]
        report("label_errors_large", header, large_rows(), save=options.save)
        return
    runs = all_runs(options.data)
    header = ["rows", "errors", *precisions, "gain", *(f"at {rate:.0%} wrong" for rate in RATES)]
    report("label_errors", header, summary_rows(runs), save=options.save)
    header = ["task", *map(", ".join, product(("random", "picked"), NOISES)), *times]
    report("label_errors_tasks", header, task_rows(runs), save=options.save)
    header = ["rows", "labels scored above 0.5", "mean score (%)", "planted errors (%)"]
    report("label_errors_scores", header, score_rows(runs), save=options.save)


if __name__ == "__main__":
    main()
