"""Scoring a learner after each round, and the area under the resulting curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer

from skactive._checks import check_count
from skactive._data.labels import is_ignored
from skactive._learner import ActiveLearner
from skactive._learner.base import Predictions
from skactive._learner.simulation import replay, round_ends
from skactive._trainer.data import has_label_maps, ignored_label
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._pipelines import split, transform
from skactive.evaluation._estimate import get_scoring
from skactive.evaluation._scoring import Scorer, final_learner, scorer_for


class _Constant(Predictions):
    """What labels say without a model: their class shares, or their mean."""

    def __init__(self, estimator: Any, classes: Any, y_: np.ndarray) -> None:
        self.estimator = estimator
        self.classes = classes
        self.y_ = y_

    @property
    def estimator_(self) -> Any:
        return self.estimator


def round_score(learner: ActiveLearner, scorer: Scorer, X: Rows, y: Any) -> float:
    """The learner's score, or during a cold start that of each output's best constant."""
    if learner.cold_start is None:
        return float(scorer(learner, X, y))
    taught = learner.y_.ravel() if learner.y_.shape[1:] == (1,) else learner.y_
    has_maps = has_label_maps(learner.estimator, taught)
    dummy = DummyClassifier() if has_maps or is_classifier(learner) else DummyRegressor()
    if has_maps or taught.ndim > 2:  # each pixel or token counts as a row
        ignored = ignored_label(learner.estimator, taught)
        taught, y = (maps[~is_ignored(maps, ignored)] for maps in (taught, np.asarray(y)))
    dummy.fit(np.zeros((len(taught), 1)), taught)
    return float(scorer(_Constant(dummy, learner.classes, taught), np.zeros((len(y), 1)), y))


def area(scores: FloatArray, n_labels: IntArray) -> FloatArray:
    """The mean score over the last axis, in which each round counts for the labels it added."""
    return np.average(scores, axis=-1, weights=np.diff(n_labels, prepend=0))


def make_area_scorer(scoring: Any = None, *, step: int | None = None) -> Scorer:
    """Make a scorer for the area under the learning curve, for GridSearchCV and its kin.

    The area is the mean test score over the labels that a simulation spent, so it rewards learning
    early, and is less noisy than the final score. The scorer refits the model on the first labels,
    once for each point of the curve. A point in the cold start is scored by the constant
    prediction.

    Parameters
    ----------
    scoring : str or function, optional
        The score at each point, by default accuracy or R².
    step : int, optional
        The labels between points, by default the learner's `batch_size`. Set it when searching
        over `batch_size`, or larger batches would win by skipping the low start of the curve.

    Returns
    -------
    scorer : function (estimator, X, y) -> float
        For an :class:`~skactive.ActiveLearner` fitted with a `budget`, or a Pipeline that ends in
        one.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skactive import ActiveLearner
    >>> from skactive.evaluation import make_area_scorer
    >>> learner = ActiveLearner(LogisticRegression(max_iter=500), budget=20, random_state=0)
    >>> grid = {"strategy": ["random", "margin"]}
    >>> search = GridSearchCV(learner, grid, scoring=make_area_scorer(), cv=2)
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'strategy': 'margin'}
    """
    check_count(step, "step", optional=True)
    get_scorer(scoring if scoring is None else get_scoring(scoring, None))
    return _AreaScorer(scoring, step)


@dataclass(frozen=True)
class _AreaScorer:
    scoring: Any
    step: int | None

    def __call__(self, estimator: Any, X: Rows, y: Any) -> float:
        learner = final_learner(estimator)
        if not hasattr(learner, "queried_"):
            raise ValueError(
                "The area under the learning curve needs a simulation, but this learner has run "
                "none. Set a budget, as in ActiveLearner(model, budget=200), and call fit."
            )
        X = transform(split(estimator)[0], X)
        y = y.toarray() if sparse.issparse(y) else y
        scorer = scorer_for(learner, get_scoring(self.scoring, learner))
        n_labels = round_ends(len(learner.queried_), self.step or learner.batch_size)
        classes = learner.classes
        if is_classifier(learner) and learner.y_.ndim == 1:
            # The scorer then gets a column for every class.
            classes = np.union1d(learner.classes_, np.unique(y).tolist())
        scores = []
        for earlier in replay(learner, n_labels):
            earlier.classes = classes
            scores.append(round_score(earlier, scorer, X, y))
        return float(area(np.array(scores), n_labels))
