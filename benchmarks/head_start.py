"""What class names, the unlabelled pool and a language model's guesses add to few labels."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression

from benchmarks._data import Split, load
from benchmarks._embeddings import TEXT_MODEL, embedded
from benchmarks._report import parser, report
from benchmarks.nets.intervals import with_interval
from skactive import ActiveLearner
from skactive._data import take
from skactive.encoders import TextEncoder
from skactive.semi_supervised import AssistedClassifier, FewShotClassifier

BANKING_TRAIN_ROWS, POOL_ROWS, IMBALANCE = 10_003, 5_000, 20
SEEDS = {"names": 10, "pool": 20, "guesses": 40}

Table = tuple[list[str], list[list[str]]]


def curve(
    model: Any, split: Split, marks: Sequence[int], batch: int, seed: int, strategy: str = "auto"
) -> list[float]:
    """Test accuracy in percent at each number of labels, or NaN while there is no model."""
    warnings.filterwarnings("ignore", "The number of unique classes")
    learner, labeled, scores = ActiveLearner(model, strategy, random_state=seed), [], []
    while len(scores) < len(marks):
        picks = learner.query(split.X_pool, batch, labeled=labeled)
        if len(labeled) in marks:
            is_cold = learner.cold_start
            scores.append(np.nan if is_cold else 100 * learner.score(split.X_test, split.y_test))
        learner.teach(take(split.X_pool, picks), split.y_pool[picks])
        labeled.extend(picks)
    return scores


def over_seeds(run: Callable[[int], list[float]], part: str) -> np.ndarray:
    seeds = range(SEEDS[part])
    return np.array(Parallel(n_jobs=-1)(delayed(run)(seed) for seed in seeds))


def cells(runs: np.ndarray, sign: str = "") -> list[str]:
    return ["none" if np.isnan(each).any() else with_interval(each, sign) for each in runs.T]


def shuffled(X: Any, y: np.ndarray, seed: int) -> Split:
    order = np.random.default_rng(seed).permutation(len(y))
    pool, test = np.split(order, [int(0.6 * len(y))])
    return Split(take(X, pool), take(X, test), y[pool], y[test])


def banking(X: np.ndarray, y: np.ndarray, is_unequal: bool, seed: int) -> Split:
    """A pool from the set's training rows, and its own test rows."""
    rng, (classes, codes) = np.random.default_rng(seed), np.unique(y, return_inverse=True)
    shares = rng.permutation(np.geomspace(1, 1 / IMBALANCE if is_unequal else 1, len(classes)))
    kept = rng.permutation(np.flatnonzero(rng.random(len(y)) < shares[codes]))
    pool, test = kept[kept < BANKING_TRAIN_ROWS][:POOL_ROWS], kept[kept >= BANKING_TRAIN_ROWS]
    return Split(X[pool], X[test], y[pool], y[test])


def names(data: Path) -> Table:
    X, y = embedded(data, "banking77")
    classes, encode = np.unique(y), TextEncoder(TEXT_MODEL).transform
    apt = encode([name.replace("_", " ") for name in classes])
    empty = encode([f"class {number}" for number in range(len(classes))])
    marks, rows = (0, 50, 100, 200, 300), []

    def described(vectors: np.ndarray) -> FewShotClassifier:
        return FewShotClassifier(descriptions=dict(zip(classes, vectors, strict=True)))

    models = {
        "logistic regression": LogisticRegression(C=100, max_iter=1000),
        "no names": FewShotClassifier(),
        "names": described(apt),
        "names of other classes": described(np.random.default_rng(0).permutation(apt)),
        "numbers for names": described(empty),
    }
    for is_unequal in (False, True):
        for name, model in models.items():
            run = partial(_banking_curve, model, X, y, is_unequal, marks)
            rows.append(
                ["unequal" if is_unequal else "as given", name, *cells(over_seeds(run, "names"))]
            )
    return ["classes", "model", *map(str, marks)], rows


def _banking_curve(
    model: Any, X: np.ndarray, y: np.ndarray, is_unequal: bool, marks: Sequence[int], seed: int
) -> list[float]:
    return curve(model, banking(X, y, is_unequal, seed), marks, 25, seed)


def _shuffled_curve(
    model: Any, X: Any, y: np.ndarray, marks: Sequence[int], strategy: str, seed: int
) -> list[float]:
    return curve(model, shuffled(X, y, seed), marks, 10, seed, strategy)


def pool_alone(data: Path) -> Table:
    marks, rows = (20, 50, 100), []
    for name in ("cifar10", "trec"):
        X, y = embedded(data, name)
        for strategy in ("auto", "random"):
            plain, own = (
                over_seeds(partial(_shuffled_curve, model, X, y, marks, strategy), "pool")
                for model in (LogisticRegression(C=100, max_iter=1000), FewShotClassifier())
            )
            gains = zip(plain.mean(axis=0), cells(own - plain, "+"), strict=True)
            rows.append([name, strategy, *(f"{base:.1f} {gain}" for base, gain in gains)])
    return ["data", "picks", *map(str, marks)], rows


def guesses(data: Path) -> Table:
    vectors, y = embedded(data, "stance")
    real = load(data, "stance")[0][["guess", "confidence"]]
    noise = real.sample(frac=1, random_state=0, ignore_index=True)
    marks, rows = (0, 10, 20, 50, 100, 200), []
    plain = LogisticRegression()
    assisted = AssistedClassifier(plain, guess="guess", confidence="confidence")
    is_right = (real["guess"] == y).to_numpy()
    base = [100 * shuffled(is_right, y, seed).X_test.mean() for seed in range(SEEDS["guesses"])]
    for strategy in ("auto", "random"):
        for name, columns in (("none", None), ("GPT-4o's", real), ("shuffled", noise)):
            table = pd.DataFrame(vectors).add_prefix("x")
            model, X = (plain, vectors) if columns is None else (assisted, table.join(columns))
            runs = over_seeds(partial(_shuffled_curve, model, X, y, marks, strategy), "guesses")
            rows.append([strategy, name, *cells(runs - np.array(base)[:, None], "+")])
    print(f"The guesses are right on {np.mean(base):.1f}% of the test rows.")
    return ["picks", "guesses", *map(str, marks)], rows


def main() -> None:
    parts = {"names": names, "pool": pool_alone, "guesses": guesses}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts)
    args = options.parse_args()
    for name in [args.only] if args.only else parts:
        report(f"head_start_{name}", *parts[name](args.data), save=args.save)


if __name__ == "__main__":
    main()
