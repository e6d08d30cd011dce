"""Arguments that could be misread are put right, or refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skactive import ActiveLearner, ActivePipeline, StreamLearner
from skactive.evaluation import compare_strategies, draw_test_rows, estimate_score
from skactive.stopping import LowUncertainty, TargetScore
from skactive.strategies import predictive_std
from tests.problems import blobs, fitted, line, sentences, text_model

X, y = blobs(60)
FRAME, TARGET = pd.DataFrame(line(60)[0], columns=list("abcd")), line(60)[1]
REVERSED = FRAME[list("dcba")]
FOREST = RandomForestRegressor(5, random_state=0).fit(FRAME, TARGET)


@pytest.mark.parametrize("name", ["labeled", "pending", "exclude"])
@pytest.mark.parametrize("contain", [np.array, list, pd.Series, np.uint8])
def test_a_mask_of_integers_is_not_read_as_positions(name, contain):
    learner, mask = fitted(LogisticRegression(), "margin", X, y), (np.arange(60) < 30).astype(int)
    with pytest.raises(ValueError, match=rf"all 0 or 1.*np.asarray\({name}, bool\)"):
        learner.query(X, **{name: contain(mask)})
    assert learner.query(X, 60, **{name: np.asarray(mask, bool)}).min() == 30
    assert learner.query(X, 60, **{name: [1, 0]}).min() == 2


def test_a_stopping_rule_reads_positions_as_a_query_does():
    learner, rule = fitted(LogisticRegression(), "margin", X, y), LowUncertainty(0.5)
    with pytest.raises(ValueError, match="all 0 or 1"):
        rule.should_stop(learner, X, labeled=np.ones(60, int))
    assert rule.should_stop(learner, X, labeled=np.ones(60, bool)) == "no rows are left to label"


@pytest.mark.parametrize("strategy", ["predictive_std", "auto", "core_set", "committee"])
@pytest.mark.parametrize("is_taught", [False, True])
def test_a_frozen_model_gets_its_columns_by_name(strategy, is_taught):
    def picks(frame):
        learner = ActiveLearner(FrozenEstimator(FOREST), strategy, random_state=0)
        return (learner.teach(frame[:9], TARGET[:9]) if is_taught else learner).query(frame)

    assert_array_equal(picks(REVERSED), picks(FRAME))


def test_a_frozen_pipeline_and_a_bare_function_get_their_columns_by_name():
    assert_array_equal(predictive_std(FOREST, REVERSED), predictive_std(FOREST, FRAME))
    model = FrozenEstimator(make_pipeline(StandardScaler(), Ridge()).fit(FRAME, TARGET))
    learner = ActiveLearner(model, "variance_reduction")
    assert_allclose(learner.score_pool(REVERSED), learner.score_pool(FRAME))


@pytest.mark.parametrize(
    "pool", [FRAME.rename(columns={"a": "z"}), FRAME.assign(e=1), np.ones((60, 5))]
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_frozen_model_refuses_other_columns(pool):
    with pytest.raises(ValueError, match=r"feature names should match|5 features"):
        ActiveLearner(FrozenEstimator(FOREST), "predictive_std").query(pool)


@pytest.mark.parametrize("names", [list("abcd"), [0, 1, 2, 3]])
def test_predictions_and_scores_get_their_columns_by_name(names):
    frame = FRAME.set_axis(names, axis=1)
    other, learner = frame[names[::-1]], fitted(FOREST, "auto", frame, TARGET)
    assert_array_equal(learner.predict(other), learner.predict(frame))
    assert learner.score(other, TARGET) == learner.score(frame, TARGET)
    scoring = "neg_mean_absolute_error"
    estimates = [estimate_score(learner, rows, TARGET, scoring=scoring) for rows in (other, frame)]
    assert estimates[0] == estimates[1]
    assert TargetScore(-1.5, other, TARGET, scoring=scoring).should_stop(learner, other)
    assert_array_equal(
        *(draw_test_rows(learner, rows, 9, random_state=0) for rows in (other, frame))
    )
    stream = StreamLearner(Ridge()).fit(frame, TARGET)
    assert_array_equal(stream.predict(other), stream.predict(frame))


def test_scores_get_the_columns_of_y_by_name():
    targets = pd.DataFrame({"up": TARGET, "down": -TARGET})
    learner, swapped = fitted(Ridge(), "random", FRAME, targets), targets[["down", "up"]]
    assert learner.score(FRAME, swapped) == learner.score(FRAME, targets) > 0.5
    scoring = "neg_mean_absolute_error"
    assert TargetScore(-1, FRAME, swapped, scoring=scoring).should_stop(learner, FRAME)


def test_values_whose_index_is_in_another_order_are_refused():
    frame = FRAME.sample(frac=1, random_state=0)
    values = pd.Series(np.arange(1.0, 61)).sample(frac=1, random_state=1)
    learner = ActiveLearner(Ridge(), "random").fit(frame, values.loc[frame.index])
    calls = [
        lambda: learner.teach(frame, values),
        lambda: learner.teach(frame, TARGET, sample_weight=values),
        lambda: learner.score(frame, values),
        lambda: learner.query(frame, costs=values),
        lambda: learner.query(frame, exclude=values > 30),
        lambda: estimate_score(learner, frame, values),
        lambda: compare_strategies(Ridge(), frame, values),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="in another order"):
            call()
    assert len(learner.teach(frame, pd.Series(TARGET)).y_) == 120


@pytest.mark.parametrize(
    "model",
    [
        text_model(),
        make_pipeline(make_union(HashingVectorizer(), TfidfVectorizer()), LogisticRegression()),
        make_pipeline(make_pipeline(TfidfVectorizer()), LogisticRegression()),
    ],
)
def test_a_table_before_a_text_vectoriser_says_to_pass_the_column(model):
    texts, topics = sentences(30)
    frame, learner = pd.DataFrame({"body": texts}), ActiveLearner(model)
    for table, column in ((frame, r"\['body'\]"), (frame.to_numpy(), r"\[:, 0\]")):
        with pytest.raises(ValueError, match=f"Pass the column of text, such as X_pool{column}"):
            learner.query(table)
    with pytest.raises(ValueError, match="Pass the column"):
        learner.teach(frame, topics)
    assert len(learner.teach(frame["body"], topics).query(frame["body"])) == 10
    with pytest.raises(ValueError, match="Pass the column"):
        learner.predict(frame)


def test_a_pipeline_says_so_too():
    steps = [("words", TfidfVectorizer()), ("learner", ActiveLearner(LogisticRegression()))]
    with pytest.raises(ValueError, match="Pass the column"):
        ActivePipeline(steps).query(pd.DataFrame({"body": sentences(30)[0]}))


@pytest.mark.parametrize("strategy", ["margin", "core_set", "variance_reduction", "committee"])
def test_a_step_that_drops_rows_is_refused(strategy):
    dropping = FunctionTransformer(lambda rows: rows[~np.isnan(rows).any(axis=1)])
    pool = np.vstack([np.full(4, np.nan), X])
    with pytest.raises(ValueError, match="must keep every row"):
        fitted(make_pipeline(dropping, LogisticRegression()), strategy, X, y).query(pool)


def test_a_few_rows_in_a_list_are_rows():
    assert len(ActiveLearner(LogisticRegression()).query([X[0], X[1], X[2]], 5)) == 3
