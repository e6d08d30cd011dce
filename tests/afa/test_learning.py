import numpy as np
import pytest

from skactive.afa import AFAClassifier, RAMClassifier
from skactive.datasets import make_cube


def make_gate(n, seed):
    """Feature 0 tells nothing alone, but says whose sign is the class."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6))
    X[:, 0] = door = rng.integers(3, size=n)
    return X, X[np.arange(n), 1 + door] > 0


@pytest.mark.parametrize(
    ("params", "low", "high"),
    [
        ({}, 0.93, 1),
        ({"reward": "final"}, 0.93, 1),
        ({"policy": "greedy", "max_steps": 25_000}, 0.6, 0.8),
    ],
)
def test_only_look_ahead_finds_the_gate(params, low, high):
    model = AFAClassifier(budget=2, random_state=0, **params)
    assert low < model.fit(*make_gate(2000, 0)).score(*make_gate(2000, 1)) <= high


def test_cube_is_learned_without_a_leak():
    model = AFAClassifier(max_steps=100_000, random_state=0).fit(*make_cube(5000, random_state=0))
    X, y = make_cube(10_000, random_state=1)
    result = model.acquire(X)
    assert 0.85 < np.mean(result.proba.argmax(axis=1) == y) < 0.9
    assert result.cost.mean() < 6.5
    assert result.mask[:, 10:].sum(axis=1).mean() < 0.2


def test_ram_learns_where_to_look_next():
    X, y = make_gate(4000, 0)
    y = y + 2 * X[:, 0].astype(int)  # so that the gate is worth a look by itself
    model = RAMClassifier(n_looks=2, max_iter=250, random_state=0).fit(X[2000:], y[2000:])
    X, y = X[:2000], y[:2000]
    result = model.acquire(X)
    assert np.mean(result.prediction == y) > 0.93
    assert np.mean(result.order[:, 1] == 1 + X[:, 0]) > 0.95
    unseen_changed = np.where(result.mask, X, -X)
    assert np.array_equal(model.predict_proba(unseen_changed), result.proba)


def test_ram_looks_at_each_available_feature_once(clinic):
    result = RAMClassifier(n_looks=9, max_iter=2).fit(clinic.X, clinic.y).acquire(clinic.X)
    assert np.array_equal(result.mask, clinic.X.notna())
    assert np.array_equal(result.cost, (result.order >= 0).sum(axis=1))


@pytest.mark.parametrize("encoder", ["set", "naive"])
def test_the_other_encoders_learn(quick, blobs, encoder):
    model = quick(encoder=encoder, budget=1, max_steps=10_000).fit(*blobs)
    assert model.score(*blobs) > 0.95


def test_a_frozen_classifier_does_not_learn_from_the_policy(quick, blobs):
    def whole_rows(**params):
        return quick(**params).fit(*blobs).acquire(blobs[0], known=True).proba

    frozen = whole_rows(joint=False)
    assert np.array_equal(whole_rows(joint=False, max_steps=3000), frozen)
    assert not np.allclose(whole_rows(joint=True), frozen)


def test_training_stops_early_when_there_is_nothing_to_learn():
    rng = np.random.default_rng(0)
    X, y = rng.random((400, 3)), rng.integers(2, size=400)
    model = AFAClassifier(max_steps=150_000, n_iter_no_change=1, random_state=0).fit(X, y)
    assert model.n_steps_ < 100_000
    assert model.validation_loss_[-1] >= model.validation_loss_[-2]


def test_the_validation_loss_counts_cost(quick):
    X = np.random.default_rng(0).normal(size=(400, 1))
    cheap, dear = (quick(cost_weight=w, max_steps=20_000).fit(X, X[:, 0] > 0) for w in (0, 0.2))
    # Both buy the one feature, and the loss is the mean at the cost weight and at a fifth of it.
    assert dear.validation_loss_[-1] - cheap.validation_loss_[-1] == pytest.approx(0.12, abs=0.02)
