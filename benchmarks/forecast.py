"""How well `forecast_score` foretells the score at twice the labels, beside two simpler guesses."""

import warnings
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, get_tags
from threadpoolctl import threadpool_limits

from benchmarks._data import Split, split
from benchmarks._embeddings import embedded
from benchmarks._report import parser, report
from skactive import ActiveLearner
from skactive.evaluation import Forecast, forecast_score

EMBEDDED = ["banking77", "cifar10", "sms_spam", "stance", "trec"]
LABELS, AUDITS = (50, 100, 200, 400), (200, 500, 2_000)
BATCH_ENDS = np.r_[10:100:10, 100:200:20, 200:400:40, 400:801:100]
POOL_ROWS, OTHER_ROWS, MIN_TEST_ROWS = 1_500, 5_000, 1_000
UNUSUAL = {"one tree": DecisionTreeClassifier(), "naive Bayes": GaussianNB(var_smoothing=0.01)}


class Remembered(BaseEstimator):
    """A model on row numbers, so that all forecasts of a run share each fit on its first labels."""

    def __init__(self, model: Any, predictions: Any) -> None:
        self.model, self.predictions = model, predictions

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.predicted_, self.classes_ = self.predictions(tuple(X[:, 0])), np.unique(y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predicted_[-1 - X[:, 0]]  # rows outside the pool count down from -1

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)


def prepared(data: Path, name: str, seed: int) -> Split:
    if name not in EMBEDDED:
        return split(data, name, seed, pool_rows=POOL_ROWS, test_rows=OTHER_ROWS)
    X, y = embedded(data, name)
    order, size = np.random.default_rng(seed).permutation(len(y)), min(POOL_ROWS, len(y) * 3 // 5)
    pool, others = order[:size], order[size : size + OTHER_ROWS]
    return Split(X[pool], X[others], y[pool], y[others])


def picks(model: Any, strategy: str, rows: Split, seed: int) -> np.ndarray:
    """The pool's rows in the order labelled, up to two thirds of them."""
    ends = [end for end in BATCH_ENDS if end <= len(rows.y_pool) * 2 / 3]
    if strategy == "random":
        return np.arange(ends[-1])
    learner, labeled = ActiveLearner(model, strategy, refit="lazy", random_state=seed), []
    for end in ends:
        batch = learner.query(rows.X_pool, end - len(labeled), labeled=labeled)
        learner.teach(rows.X_pool[batch], rows.y_pool[batch])
        labeled.extend(batch)
    return np.array(labeled)


def power_law(forecast: Forecast) -> float:
    """The least-squares line of log error on log labels, through the same curve."""
    errors = np.maximum(1 - np.array(forecast.scores), 1e-4)
    line = np.polyfit(np.log(forecast.sizes), np.log(errors), 1)
    return 1 - np.exp(np.polyval(line, np.log(forecast.n_labels)))


def cases(model: Any, strategy: str, rows: Split, seed: int) -> Iterator[dict[str, Any]]:
    """Each forecast of one run, once for each truth. One that is declined counts as no change."""

    @cache
    def predictions(taught: tuple[int, ...]) -> np.ndarray:
        fitted = clone(model).fit(rows.X_pool[list(taught)], rows.y_pool[list(taught)])
        return fitted.predict(rows.X_test)

    order, y, rng = picks(model, strategy, rows, seed), rows.y_test, np.random.default_rng(seed)
    metric = accuracy_score if get_tags(model).classifier_tags else r2_score
    for n, size in product([n for n in LABELS if 2 * n <= len(order)], AUDITS):
        learner = ActiveLearner(Remembered(model, predictions))
        if learner.teach(order[:n, None], rows.y_pool[order[:n]]).cold_start:
            continue  # there is no score to change
        audit, test = np.split(rng.permutation(len(y)), [size])
        forecast = forecast_score(learner, -1 - audit[:, None], y[audit])
        before, after = (predictions(tuple(order[:end])) for end in (n, 2 * n))
        now, gain = metric(y[audit], before[audit]), forecast.gain
        truths = {"audit": audit} | ({"test": test} if len(test) >= MIN_TEST_ROWS else {})
        for against, at in truths.items():
            truth = metric(y[at], after[at])
            rise = truth - metric(y[at], before[at])
            yield {
                "labels": n,
                "audit": size,
                "against": against,
                "no change": abs(now - truth),
                "power law": abs((power_law(forecast) if len(forecast.sizes) > 1 else now) - truth),
                "forecast": abs((forecast.value if gain else now) - truth),
                "covers": float(forecast.low <= truth <= forecast.high) if gain else np.nan,
                "gain covers": float(gain.low <= rise <= gain.high) if gain else np.nan,
                "declined": forecast.too_early is not None,
            }


def measure(data: Path, seed: int) -> pd.DataFrame:
    classes, numbers = (
        sorted(path.name.partition(".")[0] for path in (data / folder).glob("*.csv.gz"))
        for folder in ("classification", "regression")
    )
    found = []
    for index, name in enumerate([*classes, *numbers, *EMBEDDED]):
        rows, strategies = prepared(data, name, seed), ["random", "margin", "auto"]
        models: dict[str, Any] = {"logistic": LogisticRegression(max_iter=200)}
        if name in numbers:
            models = {"Ridge": Ridge(), "extra trees": ExtraTreesRegressor(20)}
            strategies.remove("margin")
        elif name in classes:
            models |= {"forest": RandomForestClassifier(30), **UNUSUAL}
        about = {"set": name, "sets": "held out" if index % 2 else "development"}
        about["score"] = "R²" if name in numbers else "accuracy"
        for kind, model in models.items():
            if "random_state" in model.get_params():
                model.set_params(random_state=seed)
            for strategy in strategies[: 1 if kind in UNUSUAL else None]:
                run = about | {"model": kind, "strategy": strategy}
                found += [run | case for case in cases(model, strategy, rows, seed)]
    return pd.DataFrame(found)


def table(found: pd.DataFrame, by: list[str]) -> tuple[list[str], list[list[object]]]:
    rows = []
    for keys, group in found.groupby(by):
        errors = group[["no change", "power law", "forecast"]]
        total, each = errors.mean(), errors.groupby(group["set"]).mean()
        ratios = [*total.iloc[1:] / total.iloc[0], (each["forecast"] / each["no change"]).median()]
        shares = group[["covers", "gain covers", "declined"]].mean()
        cells = [*(f"{ratio:.2f}" for ratio in ratios), *(f"{share:.0%}" for share in shares)]
        rows.append([*keys, len(group), f"{100 * total.iloc[0]:.1f}", *cells])
    names = ["cases", "no change", "power law", "forecast", "median set"]
    return [*by, *names, "covers", "gain covers", "declined"], rows


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--cases", type=Path, help="a CSV file to write each case to")
    arguments = options.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        found = measure(arguments.data, arguments.seed)
    if arguments.cases:
        found.to_csv(arguments.cases, index=False)
    usual = found[~found["model"].isin(list(UNUSUAL))]
    largest = found[(found["audit"] == AUDITS[-1]) & (found["against"] == "audit")]
    tables = {
        "forecast": table(usual, ["sets", "against", "audit"]),
        "forecast_scores": table(usual, ["score", "against", "audit"]),
        "forecast_models": table(largest, ["model", "strategy"]),
    }
    for name, (header, rows) in tables.items():
        report(name, header, rows, save=arguments.save)


if __name__ == "__main__":
    main()
