import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import (
    load_digits,
    make_blobs,
    make_classification,
    make_friedman1,
    make_multilabel_classification,
)
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from sklearn.metrics import accuracy_score, make_scorer, mean_absolute_error, r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skactive import ActiveLearner, ActivePipeline
from skactive.evaluation import Forecast, forecast_score
from skactive.evaluation._trend import Trend
from skactive.semi_supervised import FewShotClassifier

DIGITS, DIGIT = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(DIGIT))
X, y = DIGITS[ORDER] / 16, DIGIT[ORDER]
AUDIT = X[-500:], y[-500:]
X_SMOOTH, Y_SMOOTH = make_friedman1(1000, 5, noise=0.3, random_state=0)


def taught(model=None, n=100, X=X, y=y, **settings):
    model = RidgeClassifier() if model is None else model
    return ActiveLearner(model, random_state=0, **settings).teach(X[:n], y[:n])


def texts(n):
    rng = np.random.default_rng(0)
    topics = rng.integers(3, size=n)
    words = np.where(rng.random((n, 6)) < 0.5, topics[:, None], rng.integers(3, size=(n, 6)))
    rows = [" ".join(f"t{topic}w{rng.integers(40)}" for topic in row) for row in words]
    return rows, np.array(["a", "b", "c"])[topics]


def assert_sound(forecast):
    assert forecast.too_early is None
    assert np.isfinite(forecast.path).all()
    assert forecast.low <= forecast.value <= forecast.high
    assert forecast.gain.low <= forecast.gain.value <= forecast.gain.high
    assert forecast.gain.value == pytest.approx(forecast.value - forecast.score_now)


def assert_declined(forecast, reason):
    assert reason in forecast.too_early
    assert forecast.too_early in repr(forecast)
    assert (forecast.value, forecast.low, forecast.high, forecast.gain) == (None,) * 4
    assert forecast.path == ()


def test_it_beats_no_change_and_its_interval_covers():
    errors, changes, covered = [], [], []
    for seed in range(18):
        order, n = np.random.default_rng(seed).permutation(len(y)), 50 << seed % 3
        rows, labels = X[order], y[order]
        forecast = forecast_score(taught(None, n, rows, labels), rows[400:900], labels[400:900])
        truth = taught(None, 2 * n, rows, labels).score(rows[900:], labels[900:])
        errors.append(abs(forecast.value - truth))
        changes.append(abs(forecast.score_now - truth))
        covered.append(forecast.low <= truth <= forecast.high)
    assert np.mean(errors) < 0.6 * np.mean(changes)
    assert 0.65 < np.mean(covered) < 1


def test_the_curve_is_of_fits_on_the_first_labels():
    forecast = forecast_score(taught(), *AUDIT)
    assert (forecast.sizes[0], forecast.sizes[-1], len(forecast.sizes)) == (25, 100, 9)
    assert_allclose(forecast.scores, [taught(n=n).score(*AUDIT) for n in forecast.sizes])
    assert (forecast.n_labels, forecast.n_labels_now, forecast.name) == (200, 100, "accuracy")


def test_the_path_runs_from_now_to_the_forecast():
    forecast = forecast_score(taught(), *AUDIT, 600)
    assert_sound(forecast)
    assert forecast.path[0][:2] == (100, pytest.approx(forecast.score_now))
    assert forecast.path[-1] == (600, forecast.value, forecast.low, forecast.high)
    assert (np.diff(np.array(forecast.path)[:, :2], axis=0) > 0).all()
    assert forecast_score(taught(), *AUDIT, 100).gain.high == 0


def test_intervals_widen_with_the_confidence_and_for_a_small_audit():
    usual = forecast_score(taught(), *AUDIT)
    for wider in (
        forecast_score(taught(), *AUDIT, confidence=0.95),
        forecast_score(taught(), X[-60:], y[-60:]),
    ):
        assert wider.high - wider.low > usual.high - usual.low > usual.gain.high - usual.gain.low


@pytest.mark.parametrize("refit", ["lazy", "incremental"])
def test_the_learner_is_left_alone_and_the_answer_repeats(refit):
    learner = taught(SGDClassifier(), 50, refit=refit).teach(X[50:100], y[50:100])
    before = pickle.dumps(learner)
    forecast = forecast_score(learner, *AUDIT)
    assert pickle.dumps(learner) == before
    assert forecast == forecast_score(learner, *AUDIT) == pickle.loads(pickle.dumps(forecast))
    assert isinstance(forecast, Forecast)
    with pytest.raises(FrozenInstanceError):
        forecast.value = 1


@pytest.mark.parametrize(
    ("scoring", "worst", "best"),
    [("f1_macro", 0, 1), ("roc_auc", 0, 1), ("neg_log_loss", -np.inf, 0)],
)
def test_a_bounded_score_stays_in_bounds(scoring, worst, best):
    rows, labels = X[y > 7], y[y > 7]
    learner = taught(LogisticRegression(), 40, rows, labels)
    forecast = forecast_score(
        learner, rows[-100:], labels[-100:], 400, scoring=scoring, confidence=0.9999
    )
    assert_sound(forecast)
    assert worst <= forecast.low < forecast.high <= best


def test_an_audit_without_errors_leaves_some_doubt():
    rows, labels = make_blobs(200, centers=[[0, 0], [20, 20]], random_state=0)
    forecast = forecast_score(taught(None, 40, rows, labels), rows[100:], labels[100:])
    assert 0.95 < forecast.low < 0.99
    assert forecast.value == forecast.high == 1


@pytest.mark.parametrize(
    "scoring",
    [make_scorer(accuracy_score), lambda model, X, y: np.mean(model.predict(X) == y)],
)
def test_a_scorer_of_accuracy_equals_its_fast_path(scoring):
    own = forecast_score(taught(), *AUDIT, scoring=scoring)
    assert_allclose(own.path, forecast_score(taught(), *AUDIT).path)


def test_a_scorer_of_r2_equals_its_fast_path():
    arguments = taught(Ridge(), 60, X_SMOOTH, Y_SMOOTH), X_SMOOTH[800:], Y_SMOOTH[800:]
    own = forecast_score(*arguments, scoring=make_scorer(r2_score))
    assert_allclose(own.path, forecast_score(*arguments).path)


def test_a_regressor_that_has_settled_is_promised_little():
    learner = taught(Ridge(), 500, X_SMOOTH, Y_SMOOTH)
    assert 0 <= forecast_score(learner, X_SMOOTH[500:], Y_SMOOTH[500:]).gain.value < 0.008


def test_a_function_may_have_any_scale():
    plain = forecast_score(taught(), *AUDIT)
    percent = forecast_score(taught(), *AUDIT, scoring=lambda m, X, y: 100 * m.score(X, y))
    assert_sound(percent)
    assert percent.value == pytest.approx(100 * plain.value, abs=0.5)


@pytest.mark.parametrize(
    "scoring",
    [
        "r2",
        "neg_root_mean_squared_error",
        make_scorer(mean_absolute_error, greater_is_better=False),
    ],
)
def test_a_steep_curve_of_a_regressor_is_followed(scoring):
    model = KernelRidge(kernel="rbf", gamma=0.5, alpha=1e-3)
    audit = X_SMOOTH[500:], Y_SMOOTH[500:]
    now, later = (
        forecast_score(taught(model, n, X_SMOOTH, Y_SMOOTH), *audit, scoring=scoring)
        for n in (100, 200)
    )
    assert_sound(now)
    assert abs(now.value - later.score_now) < 0.6 * (later.score_now - now.score_now)


def test_the_units_of_the_target_do_not_matter():
    paths = [
        forecast_score(
            taught(Ridge(), 60, X_SMOOTH, unit * Y_SMOOTH),
            X_SMOOTH[800:],
            unit * Y_SMOOTH[800:],
            scoring="neg_mean_squared_error",
        ).path
        for unit in (1, 1e-6)
    ]
    assert_allclose(np.array(paths[0])[:, 1:], 1e12 * np.array(paths[1])[:, 1:], rtol=1e-6)


@pytest.mark.parametrize("fall", [0, 0.3, 1])
def test_an_exact_power_law_outweighs_the_prior(fall):
    sizes = np.array([25, 35, 50, 71, 100])
    trend = Trend.of_classifier(sizes, np.tile(-fall * np.log2(sizes), (5, 1)), 0)
    assert trend.fall == pytest.approx(fall, rel=0.2, abs=0.011)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(TfidfVectorizer(), RidgeClassifier()),
        make_pipeline(HashingVectorizer(n_features=512), RidgeClassifier()),
        FewShotClassifier(TfidfVectorizer(), descriptions={"a": "t0w1", "b": "t1w1", "c": "t2w1"}),
    ],
)
def test_texts(model):
    rows, labels = texts(400)
    learner = ActiveLearner(model, random_state=0)
    learner.query(rows[:200], 1)
    assert forecast_score(learner, rows[200:], labels[200:]).too_early
    forecast = forecast_score(learner.teach(rows[:80], labels[:80]), rows[200:], labels[200:])
    assert_sound(forecast)
    assert forecast.score_now == pytest.approx(learner.score(rows[200:], labels[200:]))


def test_a_pipeline_that_ends_in_a_learner_takes_a_frame():
    frame = pd.DataFrame(X).add_prefix("pixel")
    steps = [("scale", StandardScaler()), ("learner", ActiveLearner(RidgeClassifier()))]
    pipeline = ActivePipeline(steps)
    assert_declined(forecast_score(pipeline, frame[-500:], y[-500:]), "no labels")
    forecast = forecast_score(pipeline.fit(frame[:200], y[:200]), frame.iloc[-500:, ::-1], y[-500:])
    assert_sound(forecast)
    assert forecast.score_now == pytest.approx(pipeline.score(frame[-500:], y[-500:]))


@pytest.mark.parametrize("scoring", [None, "f1_micro"])
def test_tags(scoring):
    rows, tags = make_multilabel_classification(400, n_classes=3, random_state=0)
    learner = taught(KNeighborsClassifier(3), 100, rows, tags)
    assert_sound(forecast_score(learner, rows[200:], tags[200:], scoring=scoring))


def test_a_step_that_needs_many_rows_shortens_the_curve():
    model = make_pipeline(PCA(40), RidgeClassifier())
    assert forecast_score(taught(model), *AUDIT).sizes[0] == 42
    assert_declined(forecast_score(taught(model, 45), *AUDIT), "could not be fitted")


@pytest.mark.parametrize("n_sorted", [70, 200])
def test_labels_sorted_by_class_give_a_like_forecast(n_sorted):
    order = np.r_[np.argsort(y[:n_sorted], kind="stable"), n_sorted:200]
    usual = forecast_score(taught(n=200), *AUDIT)
    forecast = forecast_score(taught(None, 200, X[order], y[order]), *AUDIT)
    assert forecast.scores[0] > 0.7
    assert forecast.value == pytest.approx(usual.value, abs=0.015)


def test_sorted_numbers_give_a_like_forecast():
    order, audit = np.argsort(Y_SMOOTH[:100]), (X_SMOOTH[500:], Y_SMOOTH[500:])
    usual = forecast_score(taught(Ridge(), 100, X_SMOOTH, Y_SMOOTH), *audit)
    forecast = forecast_score(taught(Ridge(), 100, X_SMOOTH[order], Y_SMOOTH[order]), *audit)
    assert forecast.value == pytest.approx(usual.value, abs=0.03)


def test_the_head_of_a_sorted_file_is_not_enough():
    order = np.argsort(y[:1000], kind="stable")
    learner = taught(None, 300, X[order], y[order])
    assert_declined(forecast_score(learner, *AUDIT), "a common class")


def test_it_says_when_it_is_too_early():
    assert_declined(forecast_score(ActiveLearner(RidgeClassifier()), *AUDIT), "no labels")
    assert_declined(forecast_score(taught(n=12), *AUDIT), "it has 12 labels")
    assert_declined(forecast_score(taught(), X[-9:], y[-9:]), "the audit has 9 rows")
    assert_declined(forecast_score(taught(), X[y == 1][-40:], [1] * 40), "the same label")
    assert_declined(far := forecast_score(taught(), *AUDIT, 1001), "more than 1,000")
    assert far.score_now == far.scores[-1]
    assert repr(far).startswith("It is too early")


def test_a_model_that_has_learned_nothing_gets_no_forecast():
    rows, labels = make_classification(400, weights=[0.9], random_state=0)
    learner = taught(RidgeClassifier(1e6), 100, rows, labels)
    assert_declined(forecast_score(learner, rows[200:], labels[200:]), "no better than chance")


def test_a_falling_curve_gets_no_forecast():
    spoiled = np.r_[y[:100], y[500:800]]
    learner = taught(KNeighborsClassifier(1), 400, X, spoiled)
    assert_declined(forecast_score(learner, *AUDIT), "falling")


def test_a_frozen_model_gets_no_forecast():
    forecast = forecast_score(taught(FrozenEstimator(RidgeClassifier().fit(X, y))), *AUDIT)
    assert_declined(forecast, "frozen")
    assert "too early" not in repr(forecast)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"learner": RidgeClassifier()}, TypeError, "Wrap the model"),
        ({"n_labels": 50}, ValueError, "for 50 more, pass 150"),
        ({"n_labels": 2.5}, ValueError, "n_labels must be an integer"),
        ({"confidence": 80}, ValueError, "confidence must be"),
        ({"scoring": "acuracy"}, ValueError, "not a valid scoring"),
        ({"scoring": ["accuracy"]}, TypeError, "one scorer"),
        ({"scoring": lambda *_: {"a": 1}}, TypeError, "one number"),
        ({"scoring": lambda *_: np.nan}, ValueError, "not defined"),
        ({"learner": taught(Ridge()), "scoring": "accuracy"}, ValueError, "continuous"),
        ({"learner": taught(Ridge()), "y_audit": y[:500].astype(str)}, ValueError, "needs numbers"),
        ({"y_audit": y[:7]}, ValueError, "one label for each"),
        ({"y_audit": y[-500:].astype(str)}, ValueError, "strings for both"),
        ({"X_audit": X[:500], "y_audit": y[:500]}, ValueError, "was taught 100 of"),
        ({"X_audit": np.r_[X[-499:], X[:1] * np.nan]}, ValueError, "X_audit"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=message):
        forecast_score(**{"learner": taught(), "X_audit": AUDIT[0], "y_audit": AUDIT[1]} | change)
