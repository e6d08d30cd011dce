"""Threads and Ctrl-C lose no labels, and leave no half-trained model."""

import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from skactive import ActiveLearner, ActivePipeline, StreamLearner
from tests.problems import blobs

X, y = blobs(100)
MODEL = LogisticRegression()


@pytest.mark.parametrize(
    "make",
    [
        lambda: ActiveLearner(MODEL, "margin"),
        lambda: ActiveLearner(MODEL, "margin", refit="lazy"),
        lambda: StreamLearner(MODEL),
        lambda: ActivePipeline([("scale", StandardScaler()), ("last", ActiveLearner(MODEL))]),
    ],
)
def test_threads_that_teach_and_query_lose_nothing(make):
    learner = make()

    def work(rows):
        learner.teach(X[rows], y[rows]).query(X[:20])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, np.split(np.arange(100), 20)))
    last = pickle.loads(
        pickle.dumps(learner[-1] if isinstance(learner, ActivePipeline) else learner)
    )
    assert len(np.unique(last.X_, axis=0)) == 100
    assert_array_equal(last.estimator_.coef_, LogisticRegression().fit(last.X_, last.y_).coef_)


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("refit", ["scratch", "incremental"])
@pytest.mark.parametrize("interrupt", [press_ctrl_c, raise_interrupt])
def test_ctrl_c_that_the_model_swallows_leaves_the_learner_as_it_was(
    refit, interrupt, monkeypatch, ctrl_c
):
    learner = ActiveLearner(MLPClassifier(5, max_iter=3), refit=refit).teach(X[:30], y[:30])
    before = learner.predict_proba(X)
    monkeypatch.setattr(MLPClassifier, "_update_no_improvement_count", lambda *_: interrupt())
    with pytest.raises(KeyboardInterrupt):
        learner.teach(X[30:], y[30:])
    assert len(learner.y_) == 30
    assert_array_equal(learner.predict_proba(X), before)
    assert signal.getsignal(signal.SIGINT) is ctrl_c
