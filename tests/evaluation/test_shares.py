import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.stats import beta, linregress, t
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_multilabel_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skactive import ActiveLearner
from skactive.evaluation import accept_predictions, estimate_mean, estimate_shares
from skactive.evaluation._audit import AuditedPool
from skactive.evaluation._calibration import Calibration

X, CODES = make_blobs([1500, 600, 300], centers=[[0, 0], [3, 0], [0, 3]], random_state=0)
Y = np.array(["bug", "billing", "café"])[CODES]
TRAIN, AUDIT, POOL = slice(100), slice(100, 400), slice(400, None)


def width(estimate):
    return estimate.high - estimate.low


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def audits(n_rows, n, repeats):
    rng = np.random.default_rng(0)
    return (rng.choice(n_rows, n, replace=False) for _ in range(repeats))


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LogisticRegression(C=1e-4),  # ranks well, and predicts one class
        LinearSVC(),
        DecisionTreeClassifier(random_state=0),
        OutputCodeClassifier(LogisticRegression(), code_size=4, random_state=0),  # only predicts
        ActiveLearner(LogisticRegression()),
        make_pipeline(StandardScaler(), ActiveLearner(GaussianNB())),
    ],
    ids=repr,
)
def test_shares_are_right_and_narrower_than_the_audits_own(model):
    shares = estimate_shares(model.fit(X[TRAIN], Y[TRAIN]), X[POOL], X[AUDIT], Y[AUDIT])
    assert list(shares) == ["billing", "bug", "café"]
    assert sum(share.value for share in shares.values()) == pytest.approx(1)
    for name, share in shares.items():
        truth = np.mean(Y[POOL] == name)
        assert share.value == pytest.approx(truth, abs=0.05)
        assert width(share) < 0.93 * 2 * 1.96 * np.sqrt(truth * (1 - truth) / 300)


@pytest.mark.parametrize("k", [0, 2, 10, 100])
def test_a_useless_model_gives_about_jeffreys_interval(k):
    y = np.arange(200) < k
    model = DummyClassifier().fit([[0], [0]], [False, True])
    share = estimate_shares(model, np.zeros((100_000, 1)), np.zeros((200, 1)), y)[True]
    low, high = beta.interval(0.95, k + 0.5, 200.5 - k)
    assert share.value == pytest.approx(k / 200)
    assert (share.low, share.high) == pytest.approx((low, high), abs=0.005)


@pytest.mark.parametrize("case", ["good", "rare", "backwards", "confidently wrong"])
def test_coverage_of_shares(case):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(1500, 1))
    y = x[:, 0] + rng.normal(size=1500) / 2 > (2.6 if case == "rare" else 0)
    model = LogisticRegression().fit(x, ~y if case == "backwards" else y)
    if case == "confidently wrong":  # most audits see no error
        y = model.predict(x) | (rng.random(1500) < 0.016)
    found = [estimate_shares(model, x, x[rows], y[rows])[True] for rows in audits(1500, 100, 70)]
    assert np.mean([covers(share, y.mean()) for share in found]) >= 0.9
    assert np.mean([share.value for share in found]) == pytest.approx(y.mean(), abs=0.01)


def test_a_class_that_only_one_side_knows_has_a_share():
    known = CODES[TRAIN] < 2
    model = LogisticRegression().fit(X[TRAIN][known], Y[TRAIN][known])
    assert covers(estimate_shares(model, X[POOL], X[AUDIT], Y[AUDIT])["café"], 0.125)
    model, known = LogisticRegression().fit(X, Y), np.flatnonzero(CODES < 2)[:50]
    share = estimate_shares(model, X[POOL], X[known], Y[known])["café"]
    assert share.low == 0 < share.high


def test_an_audit_of_the_whole_pool_is_exact():
    model = LogisticRegression().fit(X[TRAIN], Y[TRAIN])
    share = estimate_shares(model, X[AUDIT], X[AUDIT][::-1], Y[AUDIT][::-1])["bug"]
    assert (share.low, share.value, share.high) == pytest.approx([np.mean(Y[AUDIT] == "bug")] * 3)


def test_audit_rows_are_found_in_the_pool_only_if_that_is_no_accident():
    model = LogisticRegression().fit(X[TRAIN], Y[TRAIN])
    twice, rows = np.concatenate([X, X[:5]]), np.r_[:5, 2400:2403, 50:70]
    found = AuditedPool.of(model, twice, twice[rows], Y[rows % 2400]).audit_at
    assert len(set(found)) == len(rows)
    np.testing.assert_array_equal(twice[found], twice[rows])
    assert not len(AuditedPool.of(model, X[POOL], X[390:500], Y[390:500]).audit_at)
    assert not len(AuditedPool.of(model, np.sign(X[POOL]), np.sign(X[AUDIT]), Y[AUDIT]).audit_at)


def test_rows_that_a_learner_was_taught_do_not_bias_the_share():
    """Trees are sure of the positives that they were taught, and of no others."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1600, 10))
    y = rng.random(1600) < 0.5 * (x[:, 0] > 0.5)
    errors = {"learner": [], "model": []}
    for seed in range(5):
        audit, pool = np.split(np.random.default_rng(seed).permutation(1600), [600])
        picked = pool[y[pool] | (rng.random(1000) < 0.3)]
        learner = ActiveLearner(ExtraTreesClassifier(20, random_state=0)).fit(x[picked], y[picked])
        for name, model in (("learner", learner), ("model", learner.estimator_)):
            share = estimate_shares(model, x[pool], x[audit], y[audit])[True]
            errors[name].append(share.value - y[pool].mean())
    assert np.mean(errors["model"]) > 0.025
    assert abs(np.mean(errors["learner"])) < 0.015


def test_poor_taught_labels_do_not_move_the_share():
    weak = np.where(np.arange(len(Y)) % 3 == 0, "café", Y)
    learner = ActiveLearner(LogisticRegression()).fit(X[POOL], weak[POOL])
    assert covers(estimate_shares(learner, X, X[AUDIT], Y[AUDIT])["café"], 0.125)


def test_taught_rows_may_be_in_the_audit_only_by_their_share_of_the_pool():
    learner, late = ActiveLearner(LogisticRegression()).fit(X[::4], Y[::4]), slice(100, 400)
    assert covers(estimate_shares(learner, X, X[late], Y[late])["café"], 0.125)
    around = make_pipeline(StandardScaler(), ActiveLearner(GaussianNB())).fit(X[::4], Y[::4])
    for model, pool in ((learner, X[POOL]), (around, X)):
        with pytest.raises(ValueError, match="taught 75 of the audit's 300"):
            estimate_shares(model, pool, X[late], Y[late])
    coarse = ActiveLearner(LogisticRegression()).fit(X[POOL].round(), Y[POOL])  # all rows repeat
    assert estimate_shares(coarse, X[POOL].round(), X[AUDIT].round(), Y[AUDIT])


def test_containers_and_chunks_change_nothing():
    frame = pd.DataFrame(X, columns=["a", "b"])
    plain = ActiveLearner(LogisticRegression()).fit(X[TRAIN], Y[TRAIN])
    named = ActiveLearner(LogisticRegression(), chunk_size=700).fit(frame[TRAIN], Y[TRAIN])
    expected = estimate_shares(plain, X, X[AUDIT], Y[AUDIT])["bug"]
    for learner, rows in ((plain, sparse.csr_array(X)), (named, frame[["b", "a"]])):
        found = estimate_shares(learner, rows, rows[AUDIT], pd.Series(Y)[AUDIT])["bug"]
        assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=1e-6)


def test_texts():
    texts = [f"{label} ticket{i}" for i, label in enumerate(Y)]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts[TRAIN], Y[TRAIN])
    share = estimate_shares(model, texts, texts[AUDIT], list(Y[AUDIT]))["café"]
    assert covers(share, 0.125)
    assert width(share) < 0.03


@pytest.mark.parametrize(
    "model",
    [
        ExtraTreesClassifier(10, random_state=0),
        OneVsRestClassifier(LogisticRegression()),
        MultiOutputClassifier(LogisticRegression()),
    ],
    ids=repr,
)
def test_each_tag_has_a_share(model):
    x, tags = make_multilabel_classification(1000, n_classes=3, random_state=0)
    tags = pd.DataFrame(tags, columns=["ui", "bug", "slow"])
    learner = ActiveLearner(model).fit(x[TRAIN], tags[TRAIN])
    shares = estimate_shares(learner, x, x[AUDIT], tags[AUDIT][["slow", "ui", "bug"]])
    assert list(shares) == ["ui", "bug", "slow"]
    assert [share.value for share in shares.values()] == pytest.approx(tags.mean(), abs=0.05)


def test_each_class_of_each_output_has_a_share():
    y = np.column_stack([CODES, 5 + (X[:, 0] > 1)])
    model = ExtraTreesClassifier(10, random_state=0).fit(X[TRAIN], y[TRAIN])
    shares = estimate_shares(model, X[POOL], X[AUDIT], y[AUDIT])
    assert list(shares) == [(0, 0), (0, 1), (0, 2), (1, 5), (1, 6)]
    assert covers(shares[0, 2], np.mean(y[POOL, 0] == 2))
    assert covers(shares[1, 6], np.mean(y[POOL, 1] == 6))


def test_the_calibration_is_the_optimum_that_a_plain_search_finds():
    p = LogisticRegression(C=0.01).fit(X[TRAIN], CODES[TRAIN]).predict_proba(X[AUDIT])
    fit, _ = Calibration.fit(p, np.eye(3)[CODES[AUDIT]])
    precision = np.array([0.25, 0.25, 0.1, 1, 1, 1])

    def loss(weights):
        q = Calibration(fit.centers, fit.scales, weights)(p)
        return precision @ weights**2 / 2 - np.log(q[np.arange(300), CODES[AUDIT]]).sum()

    assert loss(fit.weights) == pytest.approx(minimize(loss, np.zeros(6)).fun, abs=1e-4)


def test_the_mean_is_the_regression_estimator():
    x, y = make_regression(50_000, 3, noise=30, random_state=0)
    model = Ridge(alpha=100).fit(x[TRAIN], y[TRAIN])  # its predictions are far too flat
    line = linregress(model.predict(x[AUDIT]), y[AUDIT])
    residuals = y[AUDIT] - line.intercept - line.slope * model.predict(x[AUDIT])
    mean = estimate_mean(model, x[POOL], x[AUDIT], y[AUDIT])
    assert mean.value == pytest.approx(line.intercept + line.slope * model.predict(x[POOL]).mean())
    students = 2 * t.ppf(0.975, 298) * residuals.std(ddof=2) / np.sqrt(300)
    assert width(mean) == pytest.approx(students, rel=0.04)


@pytest.mark.parametrize("model", [Ridge(), DummyRegressor()], ids=repr)
@pytest.mark.parametrize("target", ["skewed", "rare"])
def test_coverage_of_means(model, target):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 1))
    y = np.exp(0.8 * x[:, 0] + rng.normal(size=1500) / 2)
    y = y if target == "skewed" else (y > 9).astype(float)
    model.fit(x, y)
    repeats = 200 if target == "skewed" else 50
    found = [estimate_mean(model, x, x[rows], y[rows]) for rows in audits(1500, 80, repeats)]
    assert np.mean([covers(mean, y.mean()) for mean in found]) >= 0.91
    assert np.isfinite([width(mean) for mean in found]).all()


def test_the_mean_of_numbered_classes():
    model = LogisticRegression().fit(X[TRAIN], 10 * CODES[TRAIN])
    mean = estimate_mean(model, X[POOL], X[AUDIT], 10 * CODES[AUDIT])
    assert covers(mean, 10 * CODES[POOL].mean())
    assert width(mean) < 0.8 * 2 * 1.96 * np.std(10 * CODES) / np.sqrt(300)


def test_an_audit_with_no_spread_or_no_error_gives_no_exact_mean():
    model = Ridge().fit(X, 100 + X[:, 0])
    mean = estimate_mean(model, X[POOL], X[AUDIT], np.full(300, 100))
    assert (mean.low, mean.value, mean.high) == (-np.inf, 100, np.inf)
    assert "inf" in str(mean)
    assert width(estimate_mean(model, X[POOL], X[AUDIT], model.predict(X[AUDIT]))) > 0.05


def test_one_wild_prediction_does_not_move_the_mean():
    model, wild = Ridge().fit(X, X[:, 0]), np.concatenate([X[POOL], [[1e9, 0]]])
    y = X[AUDIT, 0] + np.random.default_rng(0).normal(size=300)
    assert covers(estimate_mean(model, wild, X[AUDIT], y), X[POOL, 0].mean())


@pytest.mark.parametrize("answer", [estimate_shares, accept_predictions])
def test_bad_input_names_its_cause(answer):
    model = LogisticRegression().fit(X[TRAIN], Y[TRAIN])
    holed = np.where(np.arange(len(X))[:, None] == 700, np.nan, X)
    for arguments, options, message in [
        ((model, X, X[AUDIT], CODES[AUDIT]), {}, "strings for both"),
        ((model, X, X[AUDIT], np.char.title(Y[AUDIT])), {}, "'Billing', and the model the class"),
        ((model, X, X[AUDIT], Y[:7]), {}, "one label for each"),
        ((model, X, X[:3], ["bug", None, "bug"]), {}, "Label every row"),
        ((model, X[:0], X[AUDIT], Y[AUDIT]), {}, "no rows"),
        ((model, holed, X[AUDIT], Y[AUDIT]), {}, "700 of X_pool"),
        ((model, X, X[AUDIT], Y[AUDIT]), {"confidence": 95}, "confidence"),
        ((Ridge().fit(X, CODES), X, X[AUDIT], CODES[AUDIT]), {}, "a classifier"),
        ((ActiveLearner(model).fit(X[:400], Y[:400]), X, X[AUDIT], Y[AUDIT]), {}, "was taught"),
    ]:
        with pytest.raises(ValueError, match=message):
            answer(*arguments, **options)
    for unfitted in (LogisticRegression(), ActiveLearner(model)):
        with pytest.raises(NotFittedError):
            answer(unfitted, X, X[AUDIT], Y[AUDIT])
    with pytest.raises(TypeError, match="fitted estimator"):
        answer(model.predict(X), X, X[AUDIT], Y[AUDIT])
    frozen = ActiveLearner(FrozenEstimator(model)).teach(X[AUDIT], Y[AUDIT])
    assert len(answer(frozen, X, X[AUDIT], Y[AUDIT]))


def test_a_mean_needs_one_number_for_each_row():
    with pytest.raises(ValueError, match="estimate_shares"):
        estimate_mean(LogisticRegression().fit(X, Y), X, X[AUDIT], Y[AUDIT])
    with pytest.raises(ValueError, match="one number for each row"):
        estimate_mean(Ridge().fit(X, X), X, X[AUDIT], X[AUDIT])
    with pytest.raises(ValueError, match="position 1 is infinite"):
        estimate_mean(Ridge().fit(X, CODES), X, X[:3], [0, np.inf, 2])


def test_a_category_that_only_one_taught_row_has():
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": np.arange(len(X)) == 0})
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    learner = ActiveLearner(make_pipeline(steps, LogisticRegression())).fit(frame[TRAIN], Y[TRAIN])
    assert covers(estimate_shares(learner, frame, frame[AUDIT], Y[AUDIT])["café"], 0.125)
