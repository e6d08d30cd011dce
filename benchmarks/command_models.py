"""The models that `skactive label` uses with no pretrained encoder, against other candidates."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from benchmarks._data import load
from benchmarks._report import parser, report
from skactive import ActiveLearner
from skactive._cli._models import Encoding, encoding_for, learner_for
from skactive._cli._recipe import Recipe
from skactive._data import take
from skactive.semi_supervised import FewShotClassifier

BUDGETS, SEEDS, TEST_ROWS = (30, 200, 1_000), 2, 1_000
# The settings were chosen on the first group of each pair.
TEXTS = ("banking77", "trec"), ("sms_spam", "stance", "banking77, no spaces")
TABLES = (
    ("adult", "segment", "phoneme", "abalone"),
    ("sick", "satimage", "splice", "california_housing", "cpu_act"),
)
REGRESSION = ("abalone", "california_housing", "cpu_act")
NOWHERE = Path()

Candidates = Iterator[tuple[str, Any]]


def text_candidates(name: str, pool: list[str], classes: list[str]) -> Candidates:
    recipe = Recipe(mode="text", encoder="tfidf")
    encoding = encoding_for(recipe, pool, NOWHERE, NOWHERE)

    def model(step: Any = None, names: list[str] = classes) -> Any:
        own = encoding if step is None else Encoding([step], "")
        return learner_for(recipe, own, names)[0].estimator

    union = encoding.steps[0].estimator
    words, pieces = (FrozenEstimator(part) for _, part in union[0].transformer_list)
    yield "The command's", model()
    yield "No class names", model(names=[])
    yield "No names, idf from the labels", model(clone(union), [])
    yield "Words alone", model(words)
    yield "Pieces alone", model(pieces)
    yield "No class weights", model().set_params(estimator__estimator__class_weight=None)
    for C in (3, 300):
        yield f"C = {C}", model().set_params(estimator__estimator__C=C)
    yield "FewShotClassifier", FewShotClassifier(encoding.steps[0], descriptions=classes)
    yield "scikit-learn's defaults", make_pipeline(TfidfVectorizer(), LogisticRegression())


def table_candidates(name: str, pool: Any, classes: list[str]) -> Candidates:
    is_number = name in REGRESSION
    inputs = {x: "number" if pool[x].dtype.kind in "if" else "category" for x in pool}
    recipe = Recipe(mode="table", inputs=inputs, task="number" if is_number else "class")
    encoding = encoding_for(recipe, pool, NOWHERE, NOWHERE)
    yield "The command's", learner_for(recipe, encoding, [])[0].estimator
    others = {
        "Extra trees": (ExtraTreesClassifier(), ExtraTreesRegressor()),
        "Boosting": (HistGradientBoostingClassifier(), HistGradientBoostingRegressor()),
        "Linear": (LogisticRegression(max_iter=300), Ridge()),
    }
    for title, pair in others.items():
        yield title, make_pipeline(*encoding.steps, pair[is_number])


def scores(data: Path, name: str, candidates: Callable[..., Candidates]) -> dict[str, float]:
    """Each candidate's accuracy or R² in percent, as a mean over the budgets and the seeds."""
    X, y = load(data, name.partition(",")[0])
    if candidates is text_candidates:
        X = [text.replace(" ", "") if "no spaces" in name else text for text in X["text"]]
    y = y if name in REGRESSION else y.astype(str)
    test, pool = np.split(np.random.default_rng(0).permutation(len(y)), [TEST_ROWS])
    X_pool, X_test, found = take(X, pool), take(X, test), {}
    for title, model in candidates(name, X_pool, np.unique(y[pool]).tolist()):
        unlabeled = take(X_pool, slice(5_000)) if isinstance(model, FewShotClassifier) else None
        runs = []
        for seed, budget in product(range(SEEDS), BUDGETS):
            rows = np.random.default_rng(seed).permutation(pool)[:budget]
            learner = ActiveLearner(model, random_state=seed)
            learner.teach(take(X, rows), y[rows], X_unlabeled=unlabeled)
            guess = np.mean(y[test] == y[rows[0]])  # while the labels are all of one class
            runs.append(guess if learner.cold_start else learner.score(X_test, y[test]))
        found[title] = 100 * float(np.mean(runs))
    return found


def main() -> None:
    options = parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    for kind, groups, candidates in (
        ("tables", TABLES, table_candidates),
        ("texts", TEXTS, text_candidates),
    ):
        names = [*groups[0], *groups[1]]
        results = list(map(partial(scores, options.data, candidates=candidates), names))
        header = ["Model", *(name + " †" * (name in groups[0]) for name in names)]
        rows = [[title, *(f"{each[title]:.1f}" for each in results)] for title in results[0]]
        report(f"command_models_{kind}", header, rows, save=options.save)


if __name__ == "__main__":
    main()
