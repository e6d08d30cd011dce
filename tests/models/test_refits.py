"""Every copy of the model is fitted as the model is: samplers, arguments, thresholds and seeds."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import f1_score, make_scorer, recall_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    StratifiedKFold,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.semi_supervised import SelfTrainingClassifier

from skactive import ActiveLearner, ActivePipeline, StreamLearner
from skactive import strategies as s
from skactive.evaluation import make_area_scorer
from skactive.strategies._committees.members import draw_members
from tests.problems import blobs, fitted, line, table

REFITTING = [
    s.Committee("bootstrap", n_members=2),
    s.Disagreement(max_rows=4),
    s.ExpectedError(method="refit", max_rows=4),
    s.ExpectedError(method="importance", members="bootstrap", n_members=2),
    "learning_loss",
]
X, y = blobs(60, n_classes=2)


class Recording(GaussianNB):
    """Notes what each fit was given."""

    fits = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None, token=None):
        self.fits.append({"X": X, "y": y, "weights": sample_weight, "token": token})
        return super().fit(X, y, sample_weight)


@pytest.fixture
def fits():
    Recording.fits.clear()
    return Recording.fits


@pytest.fixture
def imblearn():
    for name in ("over_sampling", "under_sampling", "pipeline", "ensemble"):
        pytest.importorskip(f"imblearn.{name}")
    return pytest.importorskip("imblearn")


def rare(n):
    rows = np.random.default_rng(n).normal(size=(n, 3))
    labels = np.arange(n) % 10 == 0
    return rows + 1.2 * labels[:, None], labels.astype(int)


@pytest.mark.parametrize("strategy", [*REFITTING, s.Committee([Recording(), Recording()])], ids=str)
@pytest.mark.parametrize("in_search", [False, True])
def test_every_refit_is_resampled(strategy, in_search, imblearn, fits):
    sampler = imblearn.over_sampling.RandomOverSampler()
    model = imblearn.pipeline.make_pipeline(
        StandardScaler(), sampler, StandardScaler(), Recording()
    )
    model = GridSearchCV(model, {}, cv=2) if in_search else model
    learner = fitted(model, strategy, *rare(40))
    fits.clear()
    learner.query(rare(20)[0], 2)
    assert fits
    for fit in fits:
        assert fit["y"].mean() == 0.5
        assert_allclose(fit["X"].std(axis=0), 1)  # the step after the sampler was refitted too


@pytest.mark.parametrize("kind", [ActiveLearner, StreamLearner])
def test_an_incremental_pipeline_with_a_sampler_learns_as_from_scratch(kind, imblearn):
    model = imblearn.pipeline.make_pipeline(imblearn.over_sampling.SMOTE(), SGDClassifier())
    learners = [kind(model, refit=refit, random_state=0) for refit in ("scratch", "incremental")]
    for learner in learners:
        learner.teach(*rare(100)).teach(*rare(50))
    assert_array_equal(*(learner.estimator_[-1].coef_ for learner in learners))


def test_a_sampler_is_never_dropped_in_silence(imblearn):
    sampler = imblearn.under_sampling.RandomUnderSampler()
    pipeline = ActivePipeline([("sampler", sampler), ("learner", ActiveLearner(GaussianNB()))])
    with pytest.raises(TypeError, match=r"RandomUnderSampler .* inside the learner"):
        pipeline.teach(*rare(40))
    model = imblearn.pipeline.make_pipeline(sampler, GaussianNB())
    with pytest.raises(TypeError, match="sample_weight cannot follow the rows through Random"):
        ActiveLearner(model).teach(*rare(40), sample_weight=np.ones(40))


def test_the_learner_explores_until_smote_has_its_neighbours(imblearn):
    sampler = imblearn.over_sampling.SMOTE(k_neighbors=3)
    learner = ActiveLearner(imblearn.pipeline.make_pipeline(sampler, GaussianNB()), "margin")
    rows, labels = rare(40)
    learner.teach(rows[:25], labels[:25])
    assert "SMOTE needs 4 labels of class 1" in learner.cold_start
    assert len(learner.query(rows, 3)) == 3
    assert learner.teach(rows[25:], labels[25:]).cold_start is None


@pytest.mark.parametrize(
    ("module", "name", "ratio"),
    [
        ("over_sampling", "SMOTE", 0.5),
        ("over_sampling", "RandomOverSampler", 0.5),
        ("over_sampling", "ADASYN", "auto"),
        ("under_sampling", "RandomUnderSampler", 0.5),
        ("combine", "SMOTEENN", 0.5),
    ],
)
def test_a_sampler_whose_ratio_is_met_adds_and_drops_no_row_for_it(imblearn, module, name, ratio):
    sampler = getattr(getattr(imblearn, module), name)(sampling_strategy=ratio, random_state=0)
    model = imblearn.pipeline.make_pipeline(sampler, GaussianNB())
    rows, labels = np.random.default_rng(0).normal(size=(41, 2)), np.arange(41) % 2
    with pytest.raises(ValueError, match="ratio"):
        clone(model).fit(rows, labels)
    learner = pickle.loads(pickle.dumps(ActiveLearner(model).fit(rows, labels)))
    if name == "SMOTEENN":
        cleaner = imblearn.under_sampling.EditedNearestNeighbours(sampling_strategy="all")
        labels = cleaner.fit_resample(rows, labels)[1]
    assert_array_equal(learner.estimator_[-1].class_count_, np.bincount(labels))
    assert learner.estimator_[0].sampling_strategy == ratio
    labels = (np.arange(41) < 8).astype(int)
    expected = clone(model).fit(rows, labels).predict_proba(rows)
    assert_array_equal(learner.fit(rows, labels).predict_proba(rows), expected)


def test_members_of_a_balanced_ensemble_average_to_it(imblearn):
    for kind in ("BalancedRandomForestClassifier", "BalancedBaggingClassifier"):
        learner = fitted(getattr(imblearn.ensemble, kind)(n_estimators=3), "bald", *rare(60))
        members = learner.make_context(X[:, :3]).model.member_predictions(X[:, :3])
        assert_allclose(members.mean(axis=0), learner.predict_proba(X[:, :3]))


@pytest.mark.parametrize(
    "strategy", [*REFITTING, s.Committee([Recording(), GaussianNB()])], ids=str
)
@pytest.mark.parametrize(
    "form", ["alone", "pipeline", "nested", "search", "searched pipeline", "routed"]
)
def test_every_refit_gets_the_fit_arguments_and_each_rows_weight(strategy, form, fits):
    weights = 2.0 + np.arange(40)
    with config_context(enable_metadata_routing=form == "routed"):
        last = Recording()
        last = last.set_fit_request(token=True, sample_weight=True) if form == "routed" else last
        first = StandardScaler()
        first = first.set_fit_request(sample_weight=False) if form == "routed" else first
        pipeline = Pipeline([("scale", first), ("last", last)])
        model, params = {
            "alone": (last, {"token": 7}),
            "pipeline": (pipeline, {"last__token": 7}),
            "nested": (Pipeline([("inner", pipeline)]), {"inner__last__token": 7}),
            "search": (
                GridSearchCV(last, {}, cv=GroupKFold(2)),
                {"token": 7, "groups": weights % 4 // 2},
            ),
            "searched pipeline": (GridSearchCV(pipeline, {}, cv=2), {"last__token": 7}),
            "routed": (pipeline, {"token": 7}),
        }[form]
        learner = ActiveLearner(model, strategy).teach(
            X[:40], y[:40], sample_weight=weights, **params
        )
        fits.clear()
        learner.query(X[40:], 2)
    assert fits
    for fit in fits:
        assert fit["token"] == 7
        is_real = fit["weights"] > 1
        assert is_real.sum() >= len(fit["y"]) - 1
        assert_array_equal(fit["y"][is_real], y[fit["weights"][is_real].astype(int) - 2])


@pytest.mark.parametrize("strategy", REFITTING, ids=str)
def test_groups_reach_a_last_step_that_splits_by_them(strategy):
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            StandardScaler(), CalibratedClassifierCV(GaussianNB(), cv=GroupKFold(2))
        )
        groups = np.array(list("abcde"))[np.arange(40) % 5]
        learner = ActiveLearner(model, strategy).teach(X[:40], y[:40], groups=groups)
        assert len(learner.query(X[40:], 2)) == 2


def test_a_refit_of_all_the_rows_is_the_model_and_keeps_its_unlabelled_rows():
    model = SelfTrainingClassifier(RandomForestClassifier(3))
    learner = ActiveLearner(model, random_state=0).teach(X[:10], y[:10], X_unlabeled=X[10:])
    trainer = learner.make_context(X).trainer
    assert_array_equal(trainer.refit().probabilities(X), learner.predict_proba(X))
    assert len(trainer.refit(np.arange(6), extra=(X[:1], [1])).estimator.transduction_) == 57
    assert not np.array_equal(trainer.refit(seed=1).probabilities(X), learner.predict_proba(X))


def test_members_get_cross_fitted_target_encodings(fits):
    ids = np.arange(60).reshape(-1, 1)  # each category occurs once, so its mean is its label
    learner = fitted(make_pipeline(TargetEncoder(smooth=0), Recording()), "auto", ids, y)
    fits.clear()
    draw_members([Recording(), Recording()], 2, learner.make_context(ids))
    assert [np.ptp(fit["X"]) < 0.1 for fit in fits] == [True, True]


def test_the_area_scorer_replays_a_simulation_with_its_fit_arguments(fits):
    learner = ActiveLearner(Recording(), budget=30, random_state=0).fit(X, y, token=7)
    fits.clear()
    make_area_scorer()(learner, X, y)
    assert [fit["token"] for fit in fits] == [7, 7]


@pytest.mark.parametrize(
    ("names", "scoring"),
    [
        ([1, 2], "f1"),
        ([2, 1], "f1"),
        ([0, 1], "f1"),
        (["b", "a"], make_scorer(f1_score, pos_label="a")),
        ([2, 1], make_scorer(lambda y, p, pos_label=1: recall_score(y, p) - np.mean(p == 1))),
        (["b", "a"], "balanced_accuracy"),
    ],
)
def test_margin_picks_where_a_tuned_model_changes_its_prediction(names, scoring):
    rows, labels = rare(400)
    model = TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, cv=2)
    learner = fitted(model, "margin", rows[:, :1], np.array(names)[labels])
    grid = np.linspace(-4, 6, 201).reshape(-1, 1)
    predictions = learner.predict(grid)
    (change,) = np.flatnonzero(predictions[1:] != predictions[:-1])
    assert learner.query(grid, 1)[0] in (change, change + 1)


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(cv=StratifiedKFold(3, shuffle=True)),
        make_pipeline(StandardScaler(), CalibratedClassifierCV(cv=ShuffleSplit(2, test_size=0.5))),
        GridSearchCV(
            Pipeline([("last", GaussianNB())]), {"last": [RandomForestClassifier(3)]}, cv=2
        ),
    ],
    ids=["shuffled folds", "random splits", "candidates of a search"],
)
def test_the_seed_reaches_splitters_and_leaves_the_users_own_alone(model):
    before = repr(model)
    first, again, other = (
        fitted(model, "margin", X, y, random_state=seed).score_pool(X) for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert repr(model) == before


class Forgetful(RegressorMixin, BaseEstimator):
    """Its clone drops a setting, as that of Keras's wrapper does."""

    def __init__(self, fit_kwargs=None):
        self.fit_kwargs = fit_kwargs

    def __sklearn_clone__(self):
        return type(self)()

    def fit(self, X, y):
        self.epochs_ = (self.fit_kwargs or {"epochs": 1})["epochs"]
        return self

    def predict(self, X):
        return np.full(len(X), self.epochs_)


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_setting_that_a_clone_drops_is_put_back(in_pipeline):
    model = Forgetful({"epochs": 30})
    model = make_pipeline(StandardScaler(), model) if in_pipeline else model
    learner = clone(ActiveLearner(model)).fit(*line())
    assert learner.predict(X)[0] == 30
    assert_array_equal(draw_members("bootstrap", 2, learner.make_context(X))(X), 30)


def test_a_setting_that_cannot_be_put_back_is_refused():
    class Stubborn(Forgetful):
        def set_params(self, **params):
            return self

    with pytest.raises(ValueError, match=r"clone of Stubborn loses its settings \['fit_kwargs'\]"):
        ActiveLearner(Stubborn({"epochs": 30})).fit(*line())


@pytest.mark.skipif("loss" not in MLPRegressor().get_params(), reason="needs scikit-learn 1.7")
def test_a_poisson_perceptron_weighs_a_row_by_its_mean():
    rows, values = line()
    net = MLPRegressor(loss="poisson", hidden_layer_sizes=4, max_iter=5)
    learner = fitted(net, "d_optimal", rows, np.exp(values / 3))
    assert_allclose(learner.make_context(rows).model.fisher_weights(rows), learner.predict(rows))


@pytest.mark.parametrize("name", ["LassoLars", "LassoLarsCV", "LassoLarsIC", "QuantileRegressor"])
def test_a_penalty_on_a_mean_loss_gives_lassos_prior(name):
    rows, values = line()
    rows = np.hstack([rows, line(seed=1)[0]])  # useless features, so that a penalty is chosen
    own = fitted(getattr(linear_model, name)(), "d_optimal", rows, values)
    alpha = getattr(own.estimator_, "alpha_", None) or own.estimator_.alpha
    lasso = fitted(linear_model.Lasso(alpha), "d_optimal", rows, values)
    assert_allclose(own.score_pool(rows), lasso.score_pool(rows))


class OwnLinear(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(X, y, rcond=None)[0]
        return self

    def predict(self, X):
        return X @ self.coef_


@pytest.mark.parametrize("strategy", ["d_optimal", s.BALD("laplace"), s.RobustDesign()], ids=str)
def test_a_users_own_linear_model_picks_as_it_does_when_frozen(strategy):
    rows, values = line()
    frozen = FrozenEstimator(OwnLinear().fit(rows[:20], values[:20]))
    own, same = (fitted(each, strategy, rows[:20], values[:20]) for each in (OwnLinear(), frozen))
    assert_array_equal(own.query(rows), same.query(rows))
    assert len(fitted(OwnLinear(), strategy, rows, values, budget=20).queried_) == 20


def test_a_users_own_model_is_refused_once_it_shows_no_coefficients():
    learner = fitted(Forgetful(), "d_optimal", *line())
    with pytest.raises(ValueError, match=r"'d_optimal' needs .* but Forgetful offers none"):
        learner.query(X)


@pytest.mark.parametrize("strategy", ["auto", "predictive_std", "committee"])
def test_bagging_hands_its_pipelines_the_strings(strategy):
    frame, labels = table()
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [1]), remainder="passthrough"
    )
    learner = fitted(BaggingRegressor(make_pipeline(columns, Ridge()), 3), strategy, frame, labels)
    members = learner.make_context(frame).model.member_predictions(frame)
    assert_allclose(members.mean(axis=0), learner.predict(frame))
    assert len(learner.query(frame, 3)) == 3


def test_the_default_is_the_same_by_name_and_as_an_object():
    def outcomes(strategy):
        stream = StreamLearner(LogisticRegression(), strategy, rate=0.3, random_state=0)
        learner = fitted(LogisticRegression(), strategy, X, y)
        return [*stream.fit(X[:20], y[:20]).query(X), *learner.synthesize([[-1, 1]] * 4, 1)[0]]

    assert outcomes(s.Auto()) == outcomes("auto")


@pytest.mark.filterwarnings("ignore::UserWarning")  # of skrub, on few distinct texts
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("name", ["auto", "margin", "variance_reduction", "core_set", "committee"])
def test_a_skrub_pipeline_takes_a_messy_table_from_no_labels(name, library):
    skrub, pd = pytest.importorskip("skrub"), pytest.importorskip("pandas")
    frame, labels = table(90)
    frame["joined"] = pd.date_range("2020-01-01", periods=90).astype(str)
    frame.loc[::7, ["age", "colour"]] = None
    frame = pytest.importorskip("polars").from_pandas(frame) if library == "polars" else frame
    model = skrub.tabular_pipeline(LogisticRegression())
    learner = fitted(model, name, frame, labels, budget=30, batch_size=15)
    plain = clone(model).fit(learner.X_, learner.y_)
    assert_allclose(learner.predict_proba(frame), plain.predict_proba(frame))


def test_a_skrub_learner_is_refused_with_a_remedy():
    skrub = pytest.importorskip("skrub")
    plan = skrub.X().skb.apply(LogisticRegression(), y=skrub.y())
    with pytest.raises(TypeError, match="tabular_pipeline"):
        ActiveLearner(plan.skb.make_learner()).fit(X, y)
