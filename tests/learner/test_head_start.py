"""Learners and campaigns whose model works before the first label."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from skactive import ActiveLearner, Campaign, StreamLearner
from skactive.evaluation import compare_strategies
from skactive.semi_supervised import AssistedClassifier, FewShotClassifier
from skactive.stopping import StablePredictions
from skactive.strategies import get_strategy_names

X, Y = load_digits(n_class=3, return_X_y=True)
X, Y = X[:150, 16:32] / 16, np.array(["a", "b", "c"])[Y[:150]]
FRAME = pd.DataFrame(X).add_prefix("x").assign(guess=np.where(np.arange(150) % 5, Y, "a"))
DESCRIBED = FewShotClassifier(descriptions=dict(zip("abc", X[:3], strict=True)))
ASSISTED = AssistedClassifier(make_pipeline(StandardScaler(), LogisticRegression()), guess="guess")
FOR_CLASSIFIERS = sorted({*get_strategy_names()} - {"predictive_std"})


def rows_of(pool, positions):
    return pool.iloc[positions] if hasattr(pool, "iloc") else pool[positions]


@pytest.fixture(params=[(DESCRIBED, X), (ASSISTED, FRAME)], ids=["few_shot", "assisted"])
def case(request):
    return request.param


@pytest.mark.parametrize("strategy", FOR_CLASSIFIERS)
def test_every_strategy_from_no_labels(case, strategy):
    (model, pool), labeled = case, []
    pool = rows_of(pool, np.arange(18))
    learner = ActiveLearner(model, strategy, random_state=0)
    for n in (1, 13, 2):
        picks = learner.query(pool, n, labeled=labeled)
        learner.teach(rows_of(pool, picks), Y[picks])
        labeled += picks.tolist()
    assert len(set(labeled)) == 16


def test_the_model_guides_the_first_picks(case):
    model, pool = case
    learner = ActiveLearner(model, "least_confident", random_state=0)
    picks = learner.query(pool, 5)
    own = clone(model).fit(pool, [-1] * 150).predict_proba(pool)
    assert learner.cold_start is None
    assert_allclose(learner.predict_proba(pool), own, atol=1e-6)
    assert_allclose(own.max(axis=1)[picks], np.sort(own.max(axis=1))[:5], atol=1e-6)
    assert not hasattr(learner, "y_")


def test_it_predicts_before_any_query():
    assert ActiveLearner(DESCRIBED).predict(X[:3]).tolist() == ["a", "b", "c"]
    assert_array_equal(ActiveLearner(ASSISTED).predict(FRAME), FRAME["guess"])
    assert ActiveLearner(ASSISTED, classes=list("abc")).predict_proba(FRAME).shape == (150, 3)
    with pytest.raises(ValueError, match="Pass `classes`"):
        ActiveLearner(ASSISTED).predict_proba(FRAME)


def test_the_pool_outlasts_a_lesson_a_pickle_and_a_query_on_a_few_rows():
    learner = ActiveLearner(DESCRIBED, random_state=0)
    learner.query(X)
    fitted = learner.teach(X[:6], Y[:6]).estimator_
    learner.query(X, labeled=range(6))
    learner.score_pool(X[:20])
    assert learner.estimator_ is fitted
    expected = clone(DESCRIBED).fit(X, [*Y[:9], *[-1] * 141]).predict_proba(X)
    taught = pickle.loads(pickle.dumps(learner)).teach(X[6:9], Y[6:9])
    assert_allclose(taught.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("how", ["exclude", "X_unlabeled", "another pool"])
def test_which_rows_the_model_gets(how):
    learner = ActiveLearner(DESCRIBED)
    learner.query(X[50:])
    if how == "X_unlabeled":
        learner.teach([], [], X_unlabeled=X[:100]).query(X)
    else:
        learner.query(X, exclude=range(100, 150)) if how == "exclude" else learner.query(X[:100])
    expected = clone(DESCRIBED).fit(X[:100], [-1] * 100).predict_proba(X)
    assert_allclose(learner.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("n_labels", [0, 6])
def test_a_bad_row_of_the_pool_is_named_and_can_be_excluded(n_labels):
    pool = np.where(np.arange(150)[:, None] == 77, np.nan, X)
    learner = ActiveLearner(DESCRIBED).teach(X[:n_labels], Y[:n_labels])
    with pytest.raises(ValueError, match=r"position 77 of X_pool.*`exclude`"):
        learner.query(pool, exclude=[3])
    assert len(learner.query(pool, exclude=[77])) == 10


@pytest.mark.parametrize("classes", [[False, True], [-1, 1], [1, 2]])
def test_classes_keep_their_type(classes):
    y = np.array(classes)[(Y == "a").astype(int)]
    learner = ActiveLearner(ASSISTED, budget=20, random_state=0).fit(FRAME.assign(guess=y), y)
    assert learner.predict(FRAME.assign(guess=y)).dtype == y.dtype
    assert learner.score(FRAME.assign(guess=y), y) == 1


def test_boolean_labels_give_boolean_predictions():
    learner = ActiveLearner(FewShotClassifier()).teach(X[:9], Y[:9] == "a")
    learner.query(X)
    assert learner.predict(X).dtype == bool


def test_a_described_class_must_be_one_of_the_learners():
    with pytest.raises(ValueError, match="Unknown class in descriptions, 'c'"):
        ActiveLearner(DESCRIBED, classes=["a", "b"]).query(X)


def test_a_swapped_model_is_not_handed_the_pool():
    learner = ActiveLearner(DESCRIBED)
    learner.query(X)
    learner.set_params(estimator=LogisticRegression()).teach(X[:30], Y[:30])
    assert learner.score(X, Y) > 0.8


@pytest.mark.parametrize(
    "model",
    [
        FewShotClassifier(),
        make_pipeline(SelectKBest(k="all"), DESCRIBED),
        GridSearchCV(DESCRIBED, {"encoder": [None]}, cv=2),
    ],
)
@pytest.mark.filterwarnings("ignore")  # of constant pixels
def test_a_model_that_needs_labels_starts_cold(model):
    learner = ActiveLearner(model, random_state=0)
    picks = learner.query(X, 20)
    assert learner.cold_start == "it has no labels"
    assert len(learner.teach(X[picks], Y[picks]).query(X, labeled=picks)) == 10
    assert learner.classes_.tolist() == ["a", "b", "c"]


def test_min_labels_still_holds(case):
    learner = ActiveLearner(case[0], min_labels=5)
    picks = learner.query(case[1], 3)
    assert learner.teach(rows_of(case[1], picks), Y[picks]).cold_start


def test_steps_before_the_model_are_fitted_on_the_pool():
    learner = ActiveLearner(make_pipeline(Normalizer(), DESCRIBED))
    assert learner.cold_start == "its steps have seen no rows"
    learner.query(X)
    assert learner.classes_.tolist() == ["a", "b", "c"]


def test_a_simulation_picks_as_a_loop_does(case):
    model, pool = case
    simulated = ActiveLearner(model, budget=20, random_state=0).fit(pool, Y)
    assert_array_equal(simulated.queried_[:10], ActiveLearner(model, random_state=0).query(pool))


def test_searches_comparisons_rules_and_streams(case):
    model, pool = case
    learner = ActiveLearner(model, budget=20, random_state=0)
    search = GridSearchCV(learner, {"strategy": ["random", "d_optimal"]}, cv=2, error_score="raise")
    assert search.fit(pool, Y).best_score_ > 0.8
    compare_strategies(model, pool, Y, strategies=["auto"], budget=10, cv=2, random_state=0)
    assert ActiveLearner(model, stopping=StablePredictions()).fit(pool, Y).score(pool, Y) > 0.8
    assert 0 < StreamLearner(model, classes=list("abc"), random_state=0).query(pool).sum() < 150


def test_workers_make_the_same_picks(case):
    model, pool = case
    picks = [
        ActiveLearner(model, n_jobs=n_jobs, chunk_size=40, random_state=0).query(pool)
        for n_jobs in (1, 2)
    ]
    assert_array_equal(*picks)


def test_a_campaign_predicts_at_once_and_keeps_the_audit_from_the_model(tmp_path, case):
    model, pool = case
    campaign = Campaign(tmp_path / "c.db", ActiveLearner(model), pool, audit_size=30)
    seen = np.setdiff1d(np.arange(150), campaign.query(30, audit=True))
    assert len(campaign.query(5)) == 5
    expected = clone(model).fit(rows_of(pool, seen), [-1] * 120).predict_proba(pool)
    assert_allclose(campaign.learner.predict_proba(pool), expected, atol=1e-6)
    assert campaign.status().cold_start is None


def test_a_guess_never_leaves_a_campaign_as_an_answer(tmp_path):
    pool = FRAME.rename(columns={"guess": "label"})
    learner = ActiveLearner(clone(ASSISTED).set_params(guess="label"))
    campaign = Campaign(tmp_path / "c.db", learner, pool)
    ids = campaign.export_batch(tmp_path / "batch.csv", 6, suggest=True)
    sheet = pd.read_csv(tmp_path / "batch.csv")
    assert sheet["label"].isna().all()
    assert_array_equal(sheet["suggestion"], pool["label"][ids])
    assert not campaign.import_labels(tmp_path / "batch.csv").added
    sheet.assign(label=["b", "c", *[""] * 4]).to_csv(tmp_path / "batch.csv", index=False)
    campaign.import_labels(tmp_path / "batch.csv")
    campaign.export_labels(tmp_path / "labels.csv")
    assert sorted(pd.read_csv(tmp_path / "labels.csv")["id"]) == sorted(ids[:2])
    assert len(campaign.history()) == len(campaign.learner.y_) == 2


def test_a_campaign_knows_the_described_classes_from_the_first_sheet(tmp_path):
    campaign = Campaign(tmp_path / "c.db", ActiveLearner(DESCRIBED), X)
    (tmp_path / "s.csv").write_text("id,label\n0,A\n1,zzz\n")
    with pytest.raises(ValueError, match="zzz"):
        campaign.import_labels(tmp_path / "s.csv")
    campaign.import_labels(tmp_path / "s.csv", new_classes=True)
    assert campaign.labels == {0: "a", 1: "zzz"}
