"""Finding a rare class beside ASReview 3's recipe, and stopping beside buscarpy."""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from buscarpy import calculate_h0
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from benchmarks._data import load, preprocessor
from benchmarks._embeddings import embedded
from benchmarks._report import parser, report
from skactive import ActiveLearner
from skactive.semi_supervised import ScreeningClassifier
from skactive.stopping import TargetRecall
from skactive.stopping._recall import _least_chance
from skactive.strategies import RareClass

REVIEWS = ("nudging", "virus", "wilson")
OTHER_ROWS, RECALL, LEVEL = 2_500, 0.95, 0.05
PARTS = ("reviews", "others", "orders")

#: The rows read so far, and a learner if there is one, after each batch.
Screening = Iterator[tuple[list[int], Any]]


def ours(X: Any, y: np.ndarray, read: list[int], batch: int) -> Screening:
    learner = ActiveLearner(ScreeningClassifier(True), RareClass(True), random_state=0)
    rows, picks, read = getattr(X, "iloc", X), read, []
    while len(picks):
        read = [*read, *picks]
        yield read, learner.teach(rows[picks], y[picks])
        picks = learner.query(X, batch, labeled=read)


def asreview(X: Any, y: np.ndarray, read: list[int], batch: int) -> Screening:
    if hasattr(X, "iloc"):
        texts = X.fillna("").agg(" ".join, axis=1)
        X = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_df=0.95).fit_transform(texts)
    while True:
        yield read, None
        found, unread = y[read], np.setdiff1d(np.arange(len(y)), read)
        weights = np.where(found, 1, found.sum() / (9.8 * (~found).sum()))
        model = LinearSVC(C=0.11, random_state=0).fit(X[read], found, weights / weights.mean())
        read = [*read, *unread[np.argsort(-model.decision_function(X[unread]))[:batch]]]


METHODS = {"skactive": ours, "ASReview": asreview}


def start(y: np.ndarray, seed: int) -> list[int]:
    rng = np.random.default_rng(seed)
    return [int(rng.choice(np.flatnonzero(y == label))) for label in (True, False)]


def wss(found: np.ndarray, y: np.ndarray) -> float | None:
    """WSS@95 in points, or None if that recall is not reached yet."""
    needed, places = ceil(RECALL * y.sum()), np.flatnonzero(found)
    return 100 * (RECALL - (places[needed - 1] + 1) / len(y)) if len(places) >= needed else None


def may_stop(found: np.ndarray, n_rows: int) -> bool:
    """False where buscarpy's p-value is over twice the level, which saves asking either rule."""
    n_missed, n_unread = int(found.sum() / RECALL) + 1 - found.sum(), n_rows - len(found)
    lengths = np.append(np.flatnonzero(found[::-1]), len(found))
    return n_missed > n_unread or _least_chance(lengths, n_unread, n_missed, 2 * LEVEL) <= 2 * LEVEL


def screen(screening: Screening, X: Any, y: np.ndarray, *, stop: bool) -> dict[str, Any]:
    """WSS@95, and with `stop` each rule's share unread and whether it missed the recall."""
    result: dict[str, Any] = {}
    rule, started = TargetRecall(True, RECALL), perf_counter()
    for n_rounds, (read, learner) in enumerate(screening, 1):
        found, n_unread = y[read], len(y) - len(read)
        if "wss" not in result and (saved := wss(found, y)) is not None:
            result.update(wss=saved, seconds=(perf_counter() - started) / n_rounds)
        if stop and may_stop(found, len(y)):
            outcome = 100 * n_unread / len(y), found.sum() < RECALL * y.sum()
            if "buscarpy" not in result and (
                not n_unread or calculate_h0(found.astype(int), len(y), RECALL) < LEVEL
            ):
                result["buscarpy"] = outcome
            if "TargetRecall" not in result and (
                rule._test(found, n_unread).reason
                if learner is None
                else rule.should_stop(learner, X, labeled=read)
            ):
                result["TargetRecall"] = outcome
        if len(result) == (4 if stop else 2):
            break
    return result


def interval(values: Any) -> str:
    """The mean, and half the width of its 95% interval."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):.1f} ± {half:.1f}"


def stopping_row(name: str, runs: list[dict[str, Any]]) -> list[Any]:
    unread, missed = np.array([[run["TargetRecall"], run["buscarpy"]] for run in runs]).T
    shares = (*unread.mean(axis=1), *(100 * missed.mean(axis=1)))
    return [name, len(runs), *(f"{share:.1f}%" for share in shares)]


STOPPING_HEADER = ["order", "runs", "unread", "buscarpy's", "missed", "buscarpy's"]


def compare(problems: dict[str, Any], seeds: int, batch: int, *, stop: bool) -> tuple[Any, Any]:
    """The rows of a table of WSS@95, and each method's runs on each problem."""
    runs = {
        (name, method): [
            screen(read(X, y, start(y, seed), batch), X, y, stop=stop) for seed in range(seeds)
        ]
        for name, (X, y) in problems.items()
        for method, read in METHODS.items()
    }
    saved = np.array([[run["wss"] for run in each] for each in runs.values()]).reshape(-1, 2, seeds)
    names = [[name, f"{y.sum()} of {len(y):,}"] for name, (_, y) in problems.items()]
    rows = [
        [*name, interval(own), interval(peer), interval(own - peer)]
        for name, (own, peer) in zip([*names, ["mean", ""]], [*saved, saved.mean(0)], strict=True)
    ]
    for method in METHODS:
        seconds = np.median([run["seconds"] for name in problems for run in runs[name, method]])
        print(f"{method}: {seconds:.2f} s a round")
    return rows, runs


def other_problems(data: Path) -> dict[str, Any]:
    """Samples of sets that had no part in choosing the model."""
    problems = {}
    for name in ("sms_spam", "trec", "banking77", "mammography", "sick"):
        frame, y = load(data, name)
        rows = np.random.default_rng(0).permutation(len(y))[:OTHER_ROWS]
        classes, counts = np.unique(y, return_counts=True)
        frame, y, is_text = frame.iloc[rows], y[rows], frame.shape[1] == 1
        for label in classes[::26] if name == "banking77" else [classes[counts.argmin()]]:
            title = f"{name}, {label}".replace("_", " ") if is_text else name
            problems[title] = frame if is_text else preprocessor().fit_transform(frame), y == label
            if is_text:
                problems[f"{title}, embedded"] = embedded(data, name)[0][rows], y == label
    return problems


def hiding_a_fifth(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    keys = rng.random(len(y))
    return np.where(y & (rng.random(len(y)) < 0.8), keys / 100, keys)


#: Made-up rankings, as keys by which the rows are sorted.
ORDERS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "shuffled": lambda y, rng: rng.random(len(y)),
    "relevant 1.5 times as likely": lambda y, rng: rng.exponential(np.where(y, 1 / 1.5, 1)),
    "relevant 3 times as likely": lambda y, rng: rng.exponential(np.where(y, 1 / 3, 1)),
    "four fifths first, the rest shuffled": hiding_a_fifth,
}


def in_order(keys: np.ndarray, batch: int) -> Screening:
    order = np.argsort(keys)
    return ((order[:end], None) for end in range(batch, len(keys) + batch, batch))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=5, help="starting pairs for each set")
    arguments.add_argument("--orders", type=int, default=100, help="made-up orders for each set")
    arguments.add_argument("--batch", type=int, default=10)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = arguments.parse_args()
    show, batch = partial(report, save=options.save), options.batch
    header = ["set", "relevant", *METHODS, "difference"]
    loaded = {name: load(options.data, name) for name in REVIEWS}
    reviews = {name: (frame, y == 1) for name, (frame, y) in loaded.items()}
    if "reviews" in options.only:
        rows, runs = compare(reviews, options.seeds, batch, stop=True)
        show("screening", header, rows)
        rows = [stopping_row(", ".join(key), each) for key, each in runs.items()]
        show("screening_stopping", STOPPING_HEADER, rows)
    if "others" in options.only:
        rows, _ = compare(other_problems(options.data), options.seeds, batch, stop=False)
        show("screening_others", header, rows)
    if "orders" in options.only:
        rng, rows = np.random.default_rng(0), []
        for name, keys in ORDERS.items():
            targets = [y for _, y in reviews.values()] * options.orders
            runs = [screen(in_order(keys(y, rng), batch), None, y, stop=True) for y in targets]
            rows.append(stopping_row(name, runs))
        show("screening_orders", STOPPING_HEADER, rows)


if __name__ == "__main__":
    main()
