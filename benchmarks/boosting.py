"""Test error with boosted trees, as a share of the error after random picks."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import sem
from sklearn.base import is_classifier
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from xgboost import XGBClassifier, XGBRegressor

from benchmarks._data import Split, split
from benchmarks._report import parser, report
from skactive import ActiveLearner
from skactive.strategies import Committee

N_SEEDS, N_FIRST, N_ROUNDS, BATCH = 2, 60, 4, 40
LIGHTGBM = {"min_child_samples": 5, "n_jobs": 1}
CATBOOST = {"iterations": 100, "depth": 4, "thread_count": 1}
TASKS = {
    "regression": (
        ["airfoil", "concrete", "california_housing", "cpu_act", "kin8nm", "power_plant"],
        [XGBRegressor(n_jobs=1), LGBMRegressor(**LIGHTGBM), CatBoostRegressor(**CATBOOST)],
    ),
    "classification": (
        ["phoneme", "magic", "spambase", "banknote"],
        [XGBClassifier(n_jobs=1), LGBMClassifier(**LIGHTGBM), CatBoostClassifier(**CATBOOST)],
    ),
}
STRATEGIES = {
    "auto": "auto",
    "variance_reduction": "variance_reduction",
    "margin": "margin",
    "committee of 4 bootstraps": Committee("bootstrap", n_members=4),
    "virtual ensemble": Committee("ensemble"),
}


def mean_error(model: Any, strategy: Any, rows: Split, seed: int) -> float:
    """The test error after each round, averaged. The pool is shuffled, so it starts at random."""
    learner = ActiveLearner(model, strategy, random_state=seed)
    learner.teach(rows.X_pool[:N_FIRST], rows.y_pool[:N_FIRST])
    metric = zero_one_loss if is_classifier(model) else root_mean_squared_error
    labeled, errors = list(range(N_FIRST)), []
    for _ in range(N_ROUNDS):
        picks = learner.query(rows.X_pool, BATCH, labeled=labeled)
        labeled += picks.tolist()
        learner.teach(rows.X_pool[picks], rows.y_pool[picks])
        errors.append(metric(rows.y_test, learner.predict(rows.X_test)))
    return float(np.mean(errors))


def error_by_set(data: Path, task: str, strategy: Any) -> np.ndarray:
    sets, models = TASKS[task]
    runs = list(product(models, range(N_SEEDS)))
    errors = [
        [mean_error(model, strategy, split(data, name, seed), seed) for model, seed in runs]
        for name in sets
    ]
    return np.mean(errors, axis=1)


def main() -> None:
    options = parser(__doc__).parse_args()
    table = [[name] for name in STRATEGIES]
    for task in TASKS:
        random = error_by_set(options.data, task, "random")
        for row, strategy in zip(table, STRATEGIES.values(), strict=True):
            if strategy == "margin" and task == "regression":
                row.append("n/a")
                continue
            shares = error_by_set(options.data, task, strategy) / random
            row.append(f"{shares.mean():.2f} ± {sem(shares):.2f}")
    report("boosting", ["strategy", *TASKS], table, save=options.save)


if __name__ == "__main__":
    main()
