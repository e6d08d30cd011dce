"""Within a query, each row goes through a pipeline's costly steps once."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skactive import ActiveLearner
from skactive._data.memo import StepMemo
from skactive.semi_supervised import AssistedClassifier, FewShotClassifier
from skactive.strategies import ClassBalanced, CostSensitiveMargin, Subsample, get_strategy_names

X, Y = (part[np.random.default_rng(0).permutation(150)[:40]] for part in load_iris(return_X_y=True))
TEXTS = [f"row {index}" for index in range(40)]
SEEN = Counter()


class Lookup(TransformerMixin, BaseEstimator):
    """Stands for an encoder, and counts the rows that it gets."""

    def __init__(self, log=None):
        self.log = log

    def fit(self, texts, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, texts):
        SEEN.update(texts := list(np.ravel(texts)))
        if self.log:
            with Path(self.log).open("a") as file:
                file.write("".join(f"{text}\n" for text in texts))
        return X[[int(text.split()[1]) for text in texts]]


def counted_query(model, strategy, n_labels, pool=TEXTS, y=Y):
    learner = ActiveLearner(model, strategy, random_state=0).teach(pool[:n_labels], y[:n_labels])
    if isinstance(model, FewShotClassifier | AssistedClassifier):
        learner.make_context(pool)  # a fit on the pool is no part of a query
    SEEN.clear()
    picks = learner.query(pool, 3, labeled=range(n_labels), pending=[39])
    return picks, max(SEEN.values(), default=1)


FOR_CLASSIFIERS = [
    *sorted({*get_strategy_names()} - {"predictive_std"}),
    ClassBalanced("auto"),
    CostSensitiveMargin(1 - np.eye(3)),
]


@pytest.mark.parametrize("n_labels", [0, 30])
@pytest.mark.parametrize("strategy", FOR_CLASSIFIERS, ids=str)
def test_each_row_once_and_the_picks_of_the_encoded_pool(strategy, n_labels):
    picks, passes = counted_query(make_pipeline(Lookup(), LogisticRegression()), strategy, n_labels)
    assert passes == 1
    assert_array_equal(picks, counted_query(LogisticRegression(), strategy, n_labels, X)[0])


@pytest.mark.parametrize("strategy", ["auto", "committee", "epig", "variance_reduction"])
def test_a_regressor(strategy):
    model = make_pipeline(Lookup(), StandardScaler(), BayesianRidge())
    assert counted_query(model, strategy, 30, y=X[:, 0])[1] == 1


@pytest.mark.parametrize("n_labels", [0, 30])
@pytest.mark.parametrize("strategy", ["auto", "badge", "committee", "d_optimal", "learning_loss"])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(Lookup(), StandardScaler(), RandomForestClassifier(3)),
        make_pipeline(make_pipeline(Lookup(), StandardScaler()), LogisticRegression()),
        make_pipeline(FrozenEstimator(Lookup().fit([])), LogisticRegression()),
        make_pipeline(make_column_transformer((Lookup(), "text")), LogisticRegression()),
        FewShotClassifier(Lookup(), descriptions={0: "row 0", 1: "row 1"}),
        AssistedClassifier(make_pipeline(Lookup(), LogisticRegression()), guess="guess"),
    ],
    ids=["forest", "nested", "frozen", "columns", "few_shot", "assisted"],
)
def test_wherever_the_encoder_sits(model, strategy, n_labels):
    is_table = "text" in repr(model) or "guess" in repr(model)
    pool = pd.DataFrame({"text": TEXTS, "guess": Y}) if is_table else TEXTS
    assert counted_query(model, strategy, n_labels, pool)[1] == 1


def test_a_strategy_that_samples_encodes_only_its_sample():
    counted_query(make_pipeline(Lookup(), LogisticRegression()), Subsample("margin", size=5), 10)
    assert len(SEEN) == 5


def test_what_workers_encode_comes_back(tmp_path):
    model = make_pipeline(Lookup(log := tmp_path / "log"), LogisticRegression())
    learner = ActiveLearner(model, n_jobs=2, chunk_size=5).fit(TEXTS[:10], Y[:10])
    log.unlink()
    learner.query(TEXTS, labeled=range(10))
    assert sorted(log.read_text().splitlines()) == sorted(TEXTS)


def test_a_step_that_learns_is_still_refitted_by_expected_error():
    texts, y = ["aa bb", "cc dd", "aa ee", "ee ff", "ff cc"], [0, 1]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    scores = ActiveLearner(model, "expected_error").fit(texts[:2], y).score_pool(texts)
    model[0].set_params(vocabulary=["aa", "bb", "cc", "dd"])
    assert not np.allclose(
        scores, ActiveLearner(model, "expected_error").fit(texts[:2], y).score_pool(texts)
    )


def test_a_step_that_writes_into_its_input_leaves_the_memo_whole():
    def doubled(rows):
        rows *= 2
        return rows

    learners = [
        ActiveLearner(make_pipeline(Lookup(), FunctionTransformer(step), LogisticRegression()))
        for step in (doubled, lambda rows: 2 * rows)
    ]
    found = [
        each.set_params(random_state=0).fit(TEXTS[:9], Y[:9]).score_pool(TEXTS) for each in learners
    ]
    assert_allclose(*found)


@pytest.mark.parametrize(
    "container",
    [np.array, sparse.csr_array, pd.DataFrame, np.ndarray.tolist, lambda rows: {"x": rows}],
)
@pytest.mark.parametrize("room", [0, 500, 10**6])
def test_the_memo_gives_what_the_step_would(container, room, monkeypatch):
    monkeypatch.setattr("skactive._data.memo.MAX_CELLS", room)
    memo, step, rng = StepMemo(), Lookup(), np.random.default_rng(0)
    memo.watch(step)
    for _ in range(8):
        rows = rng.integers(40, size=9)
        found = memo.through(
            step, lambda some: container(step.transform(some)), [TEXTS[i] for i in rows]
        )
        assert type(found) is type(container(X))
        found = found["x"] if isinstance(found, dict) else found
        assert_array_equal(found.toarray() if sparse.issparse(found) else found, X[rows])


def test_a_step_that_pads_to_its_longest_row():
    def padded(texts):
        return np.array([list(text.ljust(max(map(len, texts)))) for text in texts])

    memo = StepMemo()
    memo.watch(padded)
    memo.through(padded, padded, ["a", "b"])
    assert_array_equal(memo.through(padded, padded, ["a", "ccc"]), padded(["a", "ccc"]))


def test_a_step_whose_output_is_not_row_major_sparse():
    memo, step = StepMemo(), Lookup()
    memo.watch(step)
    for rows in ([0, 1], [2, 1, 3]):
        texts = [TEXTS[row] for row in rows]
        found = memo.through(step, lambda some: sparse.coo_matrix(step.transform(some)), texts)
        assert_array_equal(found.toarray(), X[rows])
