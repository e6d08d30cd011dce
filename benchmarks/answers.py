"""Shares, means and accepted predictions: their coverage and size beside a peer's, and speed."""

import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from ppi_py import classical_mean_ci, ppi_mean_ci
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from benchmarks._data import load, split
from benchmarks._embeddings import embedded
from benchmarks._report import parser, report
from skactive import ActiveLearner
from skactive.evaluation import accept_predictions, estimate_mean, estimate_shares
from skactive.strategies import RareClass

N_TRAINING, N_POOL, N_AUDITS = 300, 3_000, 100
FOREST = RandomForestClassifier(30, random_state=0)
CLASSIFIERS = {"logistic": LogisticRegression(max_iter=200), "forest": FOREST, "useless": FOREST}
TREES = ExtraTreesRegressor(20, random_state=0)
REGRESSORS = {"ridge": Ridge(), "extra trees": TREES, "useless": TREES}
TEXTS = ("trec", "sms_spam")
DESIGNS = ((100, "inside"), (300, "inside"), (300, "outside"))
PICKED_SETS = ("mammography", "sick", "spambase", "satimage", "phoneme", "page_blocks")


class StoredClassifier(ClassifierMixin, BaseEstimator):
    """Probabilities that were computed once. A row is its position."""

    def __init__(self, p: np.ndarray) -> None:
        self.p, self.classes_ = p, np.arange(p.shape[1])

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.p[X[:, 0]]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


class StoredRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.values[X[:, 0]]


class Case(NamedTuple):
    model: str
    predicted: np.ndarray
    y: np.ndarray


def cases(data: Path, kind: str) -> Iterator[Case]:
    """Each model's predictions on each set's pool. A useless one learned from shuffled labels."""
    names = [path.name.removesuffix(".csv.gz") for path in sorted(data.glob(f"{kind}/*.csv.gz"))]
    rng, classify = np.random.default_rng(0), kind == "classification"
    for name in [*names, *TEXTS * classify]:
        if name in TEXTS:
            X, y = embedded(data, name)
            rows = rng.permutation(len(y))[: N_TRAINING + N_POOL]
            X, y = X[rows], y[rows]
        else:
            parts = split(data, name, 0, pool_rows=N_TRAINING, test_rows=N_POOL)
            X, y = np.concatenate(parts[:2]), np.concatenate(parts[2:])
        y = np.unique(y, return_inverse=True)[1] if classify else y.astype(float)
        (X_train, X_pool), (y_train, y_pool) = (np.split(each, [N_TRAINING]) for each in (X, y))
        for label, model in (CLASSIFIERS if classify else REGRESSORS).items():
            taught = rng.permutation(y_train) if label == "useless" else y_train
            model = clone(model).fit(X_train, taught)
            if classify:
                p = np.zeros((len(y_pool), y.max() + 1))
                p[:, model.classes_] = model.predict_proba(X_pool)
            yield Case(label, p if classify else model.predict(X_pool), y_pool)


def audits(case: Case, n: int, where: str, repeats: int) -> Iterator[tuple[Any, Any]]:
    """The positions of a pool and of an audit."""
    rng = np.random.default_rng([n, *case.y[:20].astype(int) % 97])
    for _ in range(repeats):
        order = rng.permutation(len(case.y))
        yield order if where == "inside" else order[n:], order[:n]


def intervals(case: Case, n: int, where: str, repeats: int = N_AUDITS) -> np.ndarray:
    """Coverage and mean width: (2, ours and the peer's and the audit's own, targets)."""
    f, found = case.predicted.reshape(len(case.y), -1), []
    classify = case.predicted.ndim == 2
    Y = np.eye(f.shape[1])[case.y] if classify else case.y[:, None]
    for pool, audit in audits(case, n, where, repeats):
        arguments = pool[:, None], audit[:, None], case.y[audit]
        if classify:
            ours = list(estimate_shares(StoredClassifier(f), *arguments).values())
        else:
            ours = [estimate_mean(StoredRegressor(case.predicted), *arguments)]
        columns = range(Y.shape[1])
        bounds = np.array(
            [
                [(each.low, each.high) for each in ours],
                [
                    np.ravel(ppi_mean_ci(Y[audit, k], f[audit, k], f[pool, k], 0.05))
                    for k in columns
                ],
                [np.ravel(classical_mean_ci(Y[audit, k], alpha=0.05)) for k in columns],
            ]
        )
        # The peer divides by zero for a class that is never predicted.
        bounds[1] = np.where(np.isnan(bounds[1]), bounds[2], bounds[1])
        low, high = np.moveaxis(np.clip(bounds, 0, 1) if classify else bounds, -1, 0)
        truth = Y[pool].mean(axis=0)
        found.append([(low <= truth + 1e-9) & (truth <= high + 1e-9), high - low])
    return np.mean(found, axis=0)


def coverage(data: Path, save: bool) -> None:
    rows = []
    for kind, target in (("classification", "shares"), ("regression", "means")):
        every = list(cases(data, kind))
        repeats = N_AUDITS * (1 if target == "shares" else 4)
        for (n, where), model in product(DESIGNS, dict.fromkeys(case.model for case in every)):
            found = [intervals(case, n, where, repeats) for case in every if case.model == model]
            covered = np.array([each[0].mean(axis=1) for each in found])
            ratios = [w[0, c[1] >= 0.93] / w[1, c[1] >= 0.93] for c, w in found]
            ratios = [
                np.mean(each[np.isfinite(each)]) for each in ratios if np.isfinite(each).any()
            ]
            rows.append(
                [
                    *(target, f"{n}, {where}", model),
                    *(f"{each.mean():.1%} ({each.min():.0%})" for each in covered.T[:2]),
                    f"{np.mean(ratios):.2f} ({np.max(ratios):.2f})",
                ]
            )
    header = [
        "estimate",
        "audit",
        "model",
        "covered (worst set)",
        "ppi-python's",
        "width / its (worst)",
    ]
    report("answers_coverage", header, rows, save=save)


def stance(data: Path, save: bool) -> None:
    frame, y = load(data, "stance")
    classes, y = np.unique(y, return_inverse=True)
    guess, sure = frame["guess"].to_numpy()[:, None] == classes, frame[["confidence"]].to_numpy()
    inputs = {"guess": guess * 1.0, "guess and confidence": np.where(guess, sure, (1 - sure) / 2)}
    rows = []
    for (name, p), (n, where) in product(inputs.items(), DESIGNS):
        covered, widths = intervals(Case(name, p, y), n, where, 10 * N_AUDITS)
        worth = (widths[2] / widths[:2]) ** 2
        rows.append(
            [
                *(name, f"{n}, {where}", f"{covered[0].mean():.1%}"),
                *(f"{each.mean():.2f} ({each.min():.2f})" for each in worth),
            ]
        )
    header = ["prediction", "audit", "covered", "worth (worst class)", "ppi-python's"]
    report("answers_stance", header, rows, save=save)


def hindsight(p: np.ndarray, wrong: np.ndarray, max_error: float) -> float:
    """The most that a threshold on the top probability or on the margin could accept."""
    second, first = np.sort(p, axis=1)[:, -2:].T
    best = 0
    for score in (first, first - second):
        _, group, sizes = np.unique(-score, return_inverse=True, return_counts=True)
        within = np.cumsum(np.bincount(group, wrong)) <= max_error * np.cumsum(sizes)
        best = max(best, np.cumsum(sizes)[within].max(initial=0))
    return best / len(p)


def accepting(data: Path, save: bool) -> None:
    every, rows = [case for case in cases(data, "classification") if case.model != "useless"], []
    for max_error, n in product((0.05, 0.02), (200, 500)):
        results = []
        for case in every:
            model, found = StoredClassifier(case.predicted), []
            wrong = case.predicted.argmax(axis=1) != case.y
            for pool, audit in audits(case, n, "outside", N_AUDITS):
                arguments = pool[:, None], audit[:, None], case.y[audit]
                accepted = accept_predictions(model, *arguments, max_error=max_error)
                found.append(
                    [wrong[pool][accepted].sum() > max_error * accepted.sum(), accepted.mean()]
                )
            results.append([*np.mean(found, axis=0), hindsight(case.predicted, wrong, max_error)])
        broken, share, most = np.transpose(results)
        rows.append(
            [
                f"{max_error:.0%}",
                n,
                f"{broken.mean():.1%} ({broken.max():.0%})",
                f"{share.mean():.1%}",
                f"{most.mean():.1%}",
            ]
        )
    header = ["limit", "audit", "broken (worst set)", "accepted", "with hindsight"]
    report("answers_accept", header, rows, save=save)


def picked(data: Path, save: bool) -> None:
    """A forest has picked and learned a quarter of the pool, and the audit was set aside first."""
    rows = []
    for strategy in ("margin", "RareClass"):
        covered, plain, broken, shares = [], [], [], []
        for name, seed in product(PICKED_SETS, range(40)):
            X, _, y, _ = split(data, name, seed)
            classes, counts = np.unique(y, return_counts=True)
            chosen = RareClass(classes[counts.argmin()]) if strategy == "RareClass" else strategy
            learner = ActiveLearner(RandomForestClassifier(15), chosen, budget=375, batch_size=75)
            learner.set_params(random_state=seed).fit(X[300:], y[300:])
            for model, results in ((learner, covered), (learner.estimator_, plain)):
                found = estimate_shares(model, X, X[:300], y[:300])
                results.append(
                    np.mean(
                        [s.low - 1e-9 <= np.mean(y == k) <= s.high + 1e-9 for k, s in found.items()]
                    )
                )
            left = np.delete(np.arange(300, len(y)), learner.queried_)
            accepted = left[accept_predictions(learner, X, X[:300], y[:300])[left]]
            broken.append(
                np.sum(learner.predict(X)[accepted] != y[accepted]) > 0.05 * len(accepted)
            )
            shares.append(len(accepted) / len(left))
        rows.append(
            [strategy, *(f"{np.mean(each):.1%}" for each in (covered, plain, broken, shares))]
        )
    header = ["picked by", "shares covered", "given the bare model", "limit broken", "accepted"]
    report("answers_picked", header, rows, save=save)


def speed(data: Path, save: bool) -> None:
    rng, rows = np.random.default_rng(0), []
    for n_classes in (0, 10, 77):
        y = rng.integers(max(n_classes, 1), size=1_000_000)
        X = rng.standard_normal((len(y), 64), dtype=np.float32)
        X += 0.6 * rng.standard_normal((y.max() + 1, 64), dtype=np.float32)[y]
        y = y if n_classes else X[:, 0] + rng.normal(size=len(y))
        learner = ActiveLearner(LogisticRegression() if n_classes else Ridge())
        learner.fit(X[:2000], y[:2000])
        started = process_time()
        (learner.predict_proba if n_classes else learner.predict)(X)
        predicting = process_time() - started
        for answer in (estimate_shares, accept_predictions) if n_classes else (estimate_mean,):
            started = process_time()
            answer(learner, X, X[-2000:], y[-2000:])
            seconds = process_time() - started
            rows.append([answer.__name__, n_classes or "-", f"{seconds:.1f}", f"{predicting:.1f}"])
    report("answers_speed", ["function", "classes", "seconds", "predicting alone"], rows, save=save)


def main() -> None:
    parts = {part.__name__: part for part in (coverage, stance, accepting, picked, speed)}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts, help="run one part")
    arguments = options.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name, part in parts.items():
            if arguments.only in (None, name):
                part(arguments.data, arguments.save)


if __name__ == "__main__":
    main()
