"""Running strategies against each other on shared splits and seeds."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, check_cv
from sklearn.utils.parallel import Parallel, delayed

from skactive._checks import check_count
from skactive._learner import ActiveLearner
from skactive._learner.labels import check_labels
from skactive._learner.simulation import round_ends, rounds
from skactive._models import Model
from skactive._models.outputs import fits_each_apart
from skactive._pool import as_rows, check_positions, check_same_order, take
from skactive._pool.rejected import renumbered
from skactive._progress import progress
from skactive._typing import FloatArray, IntArray, Rows, Seed
from skactive.evaluation._comparison import Comparison
from skactive.evaluation._curves import Scorer, round_score
from skactive.stopping._estimate import get_scoring, score_name
from skactive.stopping._scoring import scorer_for

_DEFAULT_BUDGET = 200
_TEST_SHARE = 0.4

Split = tuple[IntArray, IntArray]


def compare_strategies(
    estimator: Any,
    X: Rows,
    y: Any,
    strategies: Any = ("auto",),
    *,
    budget: int | None = None,
    batch_size: int | None = None,
    cv: Any = 10,
    groups: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> Comparison:
    """Simulate labelling with each strategy, and score the model on test rows after each round.

    Every strategy starts with no labels, and gets the same splits and seeds, so differences are
    paired. A round that is still in its cold start is scored by the constant prediction.

    Parameters
    ----------
    estimator : estimator or ActiveLearner
        The model. Pass an :class:`~skactive.ActiveLearner` to set its other options, such as
        `min_labels`. Its `strategy` and `stopping` play no part.
    X : rows
    y : array of shape (n,) or (n, outputs)
        The label of every row. With several, accuracy is the share of rows with all of them right.
    strategies : list or dict, default=("auto",)
        Names, functions or objects, or a dict that names them. `"random"` is always added.
    budget : int, optional
        The labels to spend: by default the learner's, or 200. At most the smallest pool's size.
    batch_size : int, optional
        The labels in a round: by default the learner's, or 10.
    cv : int, splitter, or list of (pool, test) positions, default=10
        A number gives that many shuffled splits, each with 40% of the rows as its test set.
    groups : array of shape (n,), optional
        Rows of one group stay on one side of each split.
    scoring : str or function, optional
        A scikit-learn scorer, by default accuracy or R². Higher is better.
    n_jobs : int, optional
        The joblib workers, each of which takes whole runs. The scores do not depend on it.
    random_state : int, RandomState or Generator, optional
        Seeds the splits and the runs.
    verbose : int, default=0
        Above 0, show a progress bar.

    Returns
    -------
    Comparison
        Print it for a table.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive.evaluation import compare_strategies
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LogisticRegression(max_iter=500)
    >>> result = compare_strategies(model, X, y, ["margin"], budget=30, cv=3, random_state=0)
    >>> result.n_labels
    array([10, 20, 30])
    >>> result.scores["margin"].shape
    (3, 3)
    """
    template = _template(estimator, budget, batch_size, random_state)
    named = _named(strategies)
    for strategy in named.values():
        clone(template).set_params(strategy=strategy)._check_settings()
    X = as_rows(X)
    check_same_order(groups, "groups", X)
    y = _checked_labels(template, X, y)
    if is_classifier(template) and y.ndim == 2:
        _check_outputs_vary(template.estimator, y)
    elif is_classifier(template) and template.classes is None:
        template.classes = _classes(y)  # so that a scorer gets a column for every class
    scoring = get_scoring(scoring, template)
    scorer = scorer_for(template, scoring)
    rng = np.random.default_rng(template._draw_seed())
    splits = _splits(cv, y, groups, is_classifier(template), int(rng.integers(2**32)))
    template.budget = min(template.budget or _DEFAULT_BUDGET, *(len(pool) for pool, _ in splits))
    tasks = [
        delayed(_run)(template, strategy, seed, X, y, split, scorer)
        for split, seed in zip(splits, rng.integers(2**32, size=len(splits)).tolist(), strict=True)
        for strategy in named.values()
    ]
    streams = get_active_backend()[0].supports_return_generator
    results = Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")(tasks)
    runs = list(progress(results, show=verbose > 0, description="runs", total=len(tasks)))
    scores, seconds = np.reshape(runs, (len(splits), len(named), 2, -1)).transpose(2, 1, 0, 3)
    return Comparison(
        n_labels=round_ends(template.budget, template.batch_size),
        scores=dict(zip(named, scores, strict=True)),
        query_times=dict(zip(named, seconds, strict=True)),
        score_name=score_name(scoring),
    )


def _run(
    template: ActiveLearner,
    strategy: Any,
    seed: int,
    X: Rows,
    y: np.ndarray,
    split: Split,
    scorer: Scorer,
) -> tuple[FloatArray, FloatArray]:
    """One strategy's score and query time in each round."""
    learner = clone(template).set_params(strategy=strategy, random_state=seed)
    (X_pool, y_pool), (X_test, y_test) = ((take(X, part), y[part]) for part in split)
    scores, seconds = [], []
    simulation = rounds(learner, learner._rows(X_pool, y_pool, {}))
    while True:
        with renumbered("X", "X", split[0]):
            if (latest := next(simulation, None)) is None:
                break
        with renumbered("X", "X", split[1]):
            scores.append(round_score(learner, scorer, X_test, y_test))
        seconds.append(latest[1])
    return np.array(scores), np.array(seconds)


def _template(estimator: Any, budget: Any, batch_size: Any, random_state: Seed) -> ActiveLearner:
    learner = clone(estimator) if isinstance(estimator, ActiveLearner) else ActiveLearner(estimator)
    given = {"budget": budget, "batch_size": batch_size, "random_state": random_state}
    learner.set_params(**{name: value for name, value in given.items() if value is not None})
    learner.set_params(strategy="random")._check_settings()
    return learner


def _checked_labels(learner: ActiveLearner, X: Rows, y: Any) -> np.ndarray:
    targets = learner._rows(X, y, {}).y
    return check_labels(targets, classify=is_classifier(learner), structured=learner._is_structured)


def _check_outputs_vary(estimator: Any, y: np.ndarray) -> None:
    """Raise where every round would be a cold start."""
    is_constant = (y == y[0]).all(axis=0)
    if is_constant.all():
        raise ValueError(f"y must hold more than one class, but every row is {y[0].tolist()}.")
    model = Model(estimator, is_fitted=False)
    if is_constant.any() and fits_each_apart(model.head.estimator):
        raise ValueError(
            f"Column {is_constant.argmax()} of y has only one class, but {model.name} needs two "
            "in each. Leave it out."
        )


def _classes(y: np.ndarray) -> np.ndarray:
    if len(classes := np.unique(y)) < 2:
        raise ValueError(f"y must hold more than one class, got {classes.tolist()}.")
    return classes


def _named(strategies: Any) -> dict[str, Any]:
    """The strategies by name, with random first unless it was given."""
    if not isinstance(strategies, Mapping):
        is_one = isinstance(strategies, str) or not isinstance(strategies, Iterable)
        listed = [strategies] if is_one else list(strategies)
        names = [_name(strategy) for strategy in listed]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(
                f"Two strategies are both called {repeated[0]!r}. Name them in a dict, such as "
                "{'first': ..., 'second': ...}."
            )
        strategies = dict(zip(names, listed, strict=True))
    return dict(strategies) if "random" in strategies else {"random": "random", **strategies}


def _name(strategy: Any) -> str:
    if isinstance(strategy, str):
        return strategy
    return getattr(strategy, "__name__", None) or " ".join(repr(strategy).split())


def _splits(cv: Any, y: np.ndarray, groups: Any, classify: bool, seed: int) -> list[Split]:
    if isinstance(cv, Integral):
        check_count(cv, "cv")
        kind = ShuffleSplit if groups is None else GroupShuffleSplit
        cv = kind(cv, test_size=_TEST_SHARE, random_state=seed)
    pairs = check_cv(cv, y, classifier=classify).split(np.zeros((len(y), 1)), y, groups)
    splits = [
        (check_positions(pool, "cv", y), check_positions(test, "cv", y)) for pool, test in pairs
    ]
    if not splits or not all(len(part) for split in splits for part in split):
        raise ValueError("cv must give at least one split, each with pool rows and test rows.")
    return splits
