"""An error about a row names it, and the remedies that errors offer work."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.semi_supervised import SelfTrainingClassifier

from skactive import ActiveLearner, ActivePipeline, StreamLearner
from skactive.evaluation import compare_strategies, estimate_score
from skactive.stopping import StablePredictions
from skactive.strategies import get_strategy_names
from tests.problems import blobs, fitted, sentences, text_model

X, y = blobs(60)
TEXTS, TOPICS = sentences(60)


def with_gaps(*rows):
    gappy = X.copy()
    gappy[list(rows), 1] = np.nan
    return gappy


def texts_with(value):
    return [*TEXTS[:37], value, *TEXTS[38:]]


@pytest.mark.parametrize("strategy", sorted(set(get_strategy_names()) - {"predictive_std"}))
def test_each_strategy_names_a_bad_row_and_works_once_it_is_excluded(strategy):
    learner, pool = fitted(text_model(), strategy, TEXTS[:21], TOPICS[:21]), texts_with(None)
    if strategy != "random":
        with pytest.raises(ValueError, match=r"row at position 37 of X_pool.*`exclude`"):
            learner.query(pool, 3)
    for barred in ("exclude", "pending"):
        picks = learner.query(pool, 3, **{barred: [37]})
        assert len(set(picks) - {37}) == 3


@pytest.mark.parametrize("value", [None, np.nan, 5])
def test_a_bad_row_is_named_in_a_cold_start(value):
    learner = ActiveLearner(text_model())
    with pytest.raises(ValueError, match="row at position 37 of X_pool"):
        learner.query(texts_with(value))
    assert 37 not in learner.query(texts_with(value), 60, exclude=[37])


def test_the_rows_named_are_those_not_yet_excluded():
    learner = fitted(LogisticRegression(), "badge", X, y)
    with pytest.raises(ValueError, match=r"(?s)positions 7, 41 of X_pool.*contains NaN") as caught:
        learner.query(with_gaps(7, 41))
    assert pickle.loads(pickle.dumps(caught.value)).positions == [7, 41]
    with pytest.raises(ValueError, match="position 41 of"):
        learner.query(with_gaps(7, 41), exclude=[7])
    with pytest.raises(ValueError, match="9, 10 and maybe more"):
        learner.query(with_gaps(*range(1, 50)))


def test_barred_rows_may_be_most_of_the_pool_or_have_been_mended_for_teaching():
    learner = fitted(LogisticRegression(), "density", X, y)
    assert set(learner.query(with_gaps(7), 60, labeled=[7])) == set(range(60)) - {7}
    bad = sorted(set(range(60)) - {1, 2})
    assert set(learner.query(with_gaps(*bad), exclude=bad)) == {1, 2}


def test_the_first_row_can_be_excluded_from_a_frozen_model():
    learner = ActiveLearner(FrozenEstimator(LogisticRegression().fit(X, y)))
    with pytest.raises(ValueError, match="position 0 of"):
        learner.query(with_gaps(0))
    assert len(learner.query(with_gaps(0), 60, exclude=[0])) == 59


CALLS = {
    "score_pool": lambda learner, rows: learner.score_pool(rows),
    "predict": lambda learner, rows: learner.predict(rows),
    "predict_proba": lambda learner, rows: learner.predict_proba(rows),
    "score": lambda learner, rows: learner.score(rows, y),
    "teach": lambda learner, rows: learner.teach(rows, y),
    "fit": lambda learner, rows: learner.fit(rows, y),
    "simulation": lambda learner, rows: learner.set_params(budget=60).fit(rows, y),
    "first round": lambda learner, rows: learner.set_params(budget=60, batch_size=60).fit(rows, y),
    "comparison": lambda learner, rows: compare_strategies(learner, rows, y, "margin", cv=1),
    "estimate": lambda learner, rows: estimate_score(learner, rows, y),
    "stopping": lambda learner, rows: StablePredictions().should_stop(learner, rows),
    "stream query": lambda _, rows: StreamLearner(LogisticRegression()).fit(X, y).query(rows),
    "stream teach": lambda _, rows: (
        StreamLearner(LogisticRegression(), window=50).fit(X, y).teach(rows, y)
    ),
    "semi-supervised simulation": lambda _, rows: ActiveLearner(
        SelfTrainingClassifier(LogisticRegression()), budget=10, random_state=0
    ).fit(rows, y, X_unlabeled=X[:5]),
    "frozen": lambda learner, rows: (
        ActiveLearner(FrozenEstimator(learner.estimator_), "variance_reduction")
        .teach(rows, y)
        .query(X)
    ),
    "incremental": lambda _, rows: (
        ActiveLearner(SGDClassifier(), refit="incremental").fit(X, y).teach(rows, y)
    ),
    "unlabelled": lambda _, rows: ActiveLearner(SelfTrainingClassifier(LogisticRegression())).fit(
        X, y, X_unlabeled=rows
    ),
    "pipeline": lambda learner, rows: ActivePipeline(
        [("pca", PCA(2)), ("learner", ActiveLearner(LogisticRegression()))]
    ).query(rows),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_call_names_the_position_in_its_own_argument(name):
    with pytest.raises(ValueError, match="row at position 43 of X") as caught:
        CALLS[name](fitted(LogisticRegression(), "margin", X, y), with_gaps(43))
    assert "`exclude`" not in str(caught.value)


def test_a_lazy_fit_names_the_position_among_the_taught_rows():
    learner = ActiveLearner(LogisticRegression(), refit="lazy").teach(X, y).teach(with_gaps(3), y)
    with pytest.raises(ValueError, match=r"position 63 of X_\."):
        learner.query(X)


def test_a_fault_that_is_in_no_row_keeps_its_own_error():
    with pytest.raises(ValueError, match=r"^X has 3 features"):
        fitted(LogisticRegression(), "margin", X, y).predict(X[:, :3])
    with pytest.raises(ValueError, match=r"^The 'C' parameter"):
        fitted(LogisticRegression(C=-1), "margin", X, y)


@pytest.mark.parametrize(
    ("model", "rows", "labels"),
    [
        (KNeighborsClassifier(15), X, y),
        (CalibratedClassifierCV(LogisticRegression()), X, y),
        (make_pipeline(TfidfVectorizer(), TruncatedSVD(22), LogisticRegression()), TEXTS, TOPICS),
    ],
)
def test_min_labels_is_advised_where_it_helps(model, rows, labels):
    learner = ActiveLearner(model, "margin")
    with pytest.raises(ValueError, match="only 6 labels, 2 of them of class") as caught:
        learner.teach(rows[:6], labels[:6]).query(rows)
    assert "min_labels" in caught.value.__notes__[0]
    learner.set_params(min_labels=60).teach(rows[:6], labels[:6])
    assert len(learner.teach(rows, labels).query(rows)) == 10


class WantsEveryClass(LogisticRegression):
    def fit(self, X, y):
        if set(y) != {0, 1, 2}:
            raise ValueError("Invalid classes")
        return super().fit(X, y)


def unseen_category():
    colours = pd.DataFrame({"colour": ["red", "green"] * 9 + ["blue"]})
    model = make_pipeline(OneHotEncoder(), LogisticRegression())
    fitted(model, "margin", colours[:10], y[:10]).query(colours)


def missing_class():
    fitted(WantsEveryClass(), "margin", X[:10], y[:10] % 2)


def lost_argument():
    fitted(GridSearchCV(LogisticRegression(), {"C": [1]}, cv=GroupKFold(2)), "margin", X, y)


@pytest.mark.parametrize(
    ("fail", "message"),
    [(unseen_category, "position 18"), (missing_class, "Invalid"), (lost_argument, "groups")],
)
def test_min_labels_is_not_advised_elsewhere(fail, message):
    with pytest.raises(ValueError, match=message) as caught:
        fail()
    assert "min_labels" not in f"{caught.value} {getattr(caught.value, '__notes__', '')}"
