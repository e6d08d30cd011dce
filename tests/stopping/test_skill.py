import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skactive import ActiveLearner, Campaign
from skactive.stopping import LowUncertainty, StablePredictions, TargetScore
from skactive.stopping._skill import has_skill

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 20))
RARE = (X.sum(axis=1) > 8).astype(int)
# One relevant row, and then only others.
ORDER = np.r_[RARE.argmax(), np.flatnonzero(RARE == 0)[:119]]


def reasons(rule, learner, y, order):
    for end in range(10, len(order) + 1, 10):
        learner.teach(X[order[end - 10 : end]], y[order[end - 10 : end]])
        yield rule.should_stop(learner, X, labeled=order[:end])


@pytest.mark.parametrize(
    "model", [LogisticRegression(C=100), DecisionTreeClassifier(random_state=0)], ids=repr
)
@pytest.mark.parametrize(
    "rule",
    [StablePredictions(0.5), LowUncertainty(), TargetScore(0.9, X[500:], RARE[500:])],
    ids=lambda rule: type(rule).__name__,
)
def test_no_rule_stops_a_search_that_has_found_one_row(model, rule):
    rule = type(rule)(**rule.get_params())
    assert not any(reasons(rule, ActiveLearner(model), RARE, ORDER))


def test_a_campaign_does_not_advise_it_either(tmp_path):
    learner = ActiveLearner(KNeighborsClassifier(1), "random", random_state=0)
    x, y = np.r_[X[:400], X[:1] + 99], np.arange(401) == 400
    campaign = Campaign(tmp_path / "a.db", learner, x, audit_size=100)
    campaign.teach(audit := campaign.query(100, audit=True), y[audit])
    campaign.teach([400], [True])
    for _ in range(6):
        campaign.teach(ids := campaign.query(10), y[ids])
    status = campaign.status(target=0.9)
    assert status.quality.low > 0.9
    assert status.stop_reason is None


def test_a_model_that_is_sure_of_noise_does_not_stop():
    learner = ActiveLearner(DecisionTreeClassifier(random_state=0))
    noise, signal = RNG.integers(2, size=1000), (X[:, 0] > 0).astype(int)
    assert not any(reasons(LowUncertainty(), learner, noise, np.arange(100)))
    assert LowUncertainty().should_stop(learner.fit(X[:100], signal[:100]), X)


def test_a_search_that_has_found_every_row_has_learned():
    rows = np.r_[np.flatnonzero(RARE), ORDER[1:]]
    learner = ActiveLearner(LogisticRegression()).fit(X[rows], RARE[rows])
    assert has_skill(learner, X[RARE == 0])


def test_a_pipeline_around_the_learner_is_judged_on_what_that_sees():
    x, y = 1000 + X[:, :2], (X[:, 0] > 0).astype(int)
    model = make_pipeline(StandardScaler(), ActiveLearner(LogisticRegression(C=1e4)))
    assert LowUncertainty().should_stop(model.fit(x[:200], y[:200]), x)


def test_regressors_and_frozen_models():
    assert has_skill(ActiveLearner(Ridge()).fit(X[:100], X[:100, 0]), X)
    assert not has_skill(ActiveLearner(Ridge()).fit(X[:100], RNG.normal(size=100)), X)
    assert has_skill(ActiveLearner(FrozenEstimator(LogisticRegression().fit(X, RARE))), X)
    assert not has_skill(ActiveLearner(FrozenEstimator(DummyClassifier().fit(X, RARE))), X)


def test_a_model_that_half_the_labels_cannot_fit_may_still_stop():
    x, y = np.c_[X[:200, 0] > 0, np.arange(200) == 0], (X[:200, 0] > 0).astype(int)
    encoded = make_pipeline(OneHotEncoder(), LogisticRegression())  # one row has its own category
    assert has_skill(ActiveLearner(encoded).fit(x, y), x)
    assert not has_skill(ActiveLearner(encoded).fit(x, np.arange(200) % 40 == 0), x)
    y[:6] = 2
    assert has_skill(ActiveLearner(CalibratedClassifierCV(GaussianNB())).fit(X[:200], y), X)
