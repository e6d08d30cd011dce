"""Each vectorized path beside a slow, obvious one."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skactive.afa import _optimizer, _storage
from skactive.afa._agent import Agent
from skactive.afa._columns import fit_basis
from skactive.afa._experience import N_PARALLEL, N_STEPS, Explorer, information_gain, n_step_returns
from skactive.afa._networks import Settings
from skactive.afa._prices import read_prices
from skactive.afa._rows import LabeledRows
from skactive.afa._validation import Checkpoints, Validation, hold_out
from skactive.campaign._exchange import FORMATS

NAMES = list("abcdef")
labels = st.lists(st.integers(0, 3), min_size=6, max_size=6).map(np.array)


def sets_of(label_of):
    """Disjoint sets of columns; label 0 is in none."""
    return [np.flatnonzero(label_of == k).tolist() for k in set(label_of) - {0}]


@given(labels, labels, labels, labels)
def test_prices_equal_a_till_that_rings_up_one_test_at_a_time(extra, group, draw, seen):
    costs, fees = extra + 2.0, [(tests, 1.5) for tests in sets_of(draw)]
    prices = read_prices(costs, sets_of(group), fees, NAMES)

    def till(tests):
        drawn = [draw[j] for j in tests]
        return sum(costs[j] - 1.5 * (0 < draw[j] in drawn[:i]) for i, j in enumerate(tests))

    known = np.flatnonzero(seen > 1).tolist()
    assert_allclose(prices.cost_of(seen[None] > 1), till(known))
    quotes = [till(sorted({*known, *columns})) - till(known) for columns in prices.groups]
    assert_allclose(prices.marginal_costs(seen[None] > 1)[0], quotes)


def make_agent(encoder="sum", reward="step", budget=np.inf):
    """An untrained agent with a lively Q function, and its rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6))
    X[:, 5] = rng.integers(3, size=300)
    y = (X[:, 0] > 0).astype(int)
    X[rng.random(X.shape) < 0.2] = np.nan
    basis = fit_basis(X, y, np.arange(6) == 5, curves=encoder == "sum")
    prices = read_prices([1, 2, 3, 1, 2, 0], [[1, 2]], None, NAMES)
    agent = Agent(Settings("dqn", encoder, reward, 16, 0.9), basis, prices, np.array([0.5, 0.5]))
    agent.network.double().initialize(0)
    agent.network.q_head.weight.data = torch.tensor(rng.normal(size=(13, 128)))
    sample = LabeledRows(prices, X, basis.standardize(X), ~np.isnan(X), y, np.ones(300))
    return agent, sample, Explorer(agent, sample, 0.05, budget, rng)


def test_the_basis_equals_interpolation_and_indicators():
    agent, sample, _ = make_agent()
    basis, known = agent.basis, sample.available
    inputs = basis.expand(sample.scores, known)
    assert_array_equal(inputs[:, :6], known)
    for column, j, (low, slope, _, _, scale) in zip(
        inputs.T[6:], basis.owner, basis.shape.T, strict=True
    ):
        values = sample.scores[known[:, j], j]
        height = values == low + 1 if j == 5 else np.interp(values, [low, low + 1 / slope], [0, 1])
        assert_allclose(column[known[:, j]], scale * (height - height.mean()), atol=1e-9)
        assert not column[~known[:, j]].any()


def test_the_basis_is_the_same_where_it_skips_features_that_no_row_knows():
    agent, sample, _ = make_agent()
    known = sample.available & (np.arange(6) == 3)
    known[0] = True
    whole = agent.basis.expand(sample.scores, known)
    assert_array_equal(agent.basis.expand(sample.scores[1:], known[1:]), whole[1:])


def test_on_wide_data_the_features_that_tell_get_the_curves():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 100))
    y = (np.abs(X[:, 99]) > 1).astype(int)  # no straight line sees this
    X[:, 0] = np.nan
    n_columns = np.bincount(fit_basis(X, y, np.zeros(100, dtype=bool), curves=True).owner)
    assert n_columns[99] > 1
    assert np.sum(n_columns > 1) == 64


def test_rare_classes_are_drawn_more_often_and_weighted_back():
    _, sample, _ = make_agent()
    y = (np.arange(300) < 3).astype(int)
    sample = replace(sample, y=y, weights=1.0 + y)
    for rows in (sample.draw(100_000, np.random.default_rng(0)), sample.spread(10_000)):
        assert y[rows].mean() > 0.1
        assert np.mean(sample.importance[rows] * y[rows]) == pytest.approx(6 / 303, rel=0.03)
    assert_array_equal(np.bincount(sample.by_weight(303)), 1 + y)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrix = np.random.default_rng(0).normal(size=shape) * np.geomspace(1, 10, shape[1])
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    core = left.T @ _optimizer.orthogonalized(torch.tensor(matrix)).numpy() @ right.T
    assert_allclose(core, np.diag(core.diagonal()), atol=1e-9)
    assert_allclose(core.diagonal(), 1, atol=0.35)


@torch.no_grad()
def test_the_set_encoder_equals_a_loop_over_each_row_in_any_order():
    agent, sample, _ = make_agent("set")
    encoder, owner = agent.network.encoder, torch.tensor(agent.basis.input_owner)
    inputs = torch.tensor(agent.basis.expand(sample.scores[:10], sample.available[:10]))
    for row, known, code in zip(inputs, sample.available, encoder(inputs), strict=False):
        pairs = torch.stack([row * (owner == j) for j in np.flatnonzero(known)[::-1]])
        memories = encoder.read(encoder.embed(pairs))
        query = cell = readout = row.new_zeros(encoder.MEMORY)
        for _ in range(encoder.ROUNDS):
            query, cell = encoder.process(readout, (query, cell))
            readout = (memories @ query).softmax(dim=0) @ memories
        assert_allclose(code, encoder.write(torch.cat([query, readout])), atol=1e-10)


@pytest.mark.parametrize("reward", ["step", "final"])
@torch.no_grad()
def test_n_step_returns_equal_the_recursion(reward):
    agent, _, explorer = make_agent(reward=reward)
    target = copy.deepcopy(agent)
    target.network.q_head.weight.neg_()
    rollout = explorer.collect(0.3)
    gain, values = information_gain(rollout), target.action_values(rollout.obs)

    def value(step, slot):
        state, best = step * N_PARALLEL + slot, rollout.best[step, slot]
        if not rollout.buys[step, slot]:
            return values.stop[state, 0]
        if step == N_STEPS or rollout.action[step, slot] != best:
            return values.buy[state, best]
        return (
            gain[step, slot] - rollout.obs.weighted_cost[state, best] + 0.9 * value(step + 1, slot)
        )

    expected = [[value(step + 1, slot) for slot in range(N_PARALLEL)] for step in range(N_STEPS)]
    assert_allclose(n_step_returns(rollout, target, gain), expected, atol=1e-12)


@pytest.mark.parametrize("epsilon", [0, 1])
def test_exploring_and_bootstrapping_keep_to_what_is_allowed(epsilon):
    _, sample, explorer = make_agent(budget=3)
    for _ in range(3):
        rollout = explorer.collect(epsilon)
        assert rollout.before.allowed.gather(1, rollout.action.view(-1, 1))[
            rollout.alive.ravel()
        ].all()
        assert rollout.obs.allowed.gather(1, rollout.best.view(-1, 1))[rollout.buys.ravel()].all()
        episodes = explorer.episodes
        assert np.all(sample.prices.cost_of(episodes.known) <= episodes.budget)
        assert not np.any(episodes.known & ~sample.available[explorer.rows])


def test_penalty_gradients_equal_autograd():
    agent, _, _ = make_agent()
    weights, owner = agent.network.encoder[0].weight, agent.basis.input_owner
    norms = [(weights[:, owner == j].square().sum() + 1e-6).sqrt() for j in range(6)]
    penalty = _optimizer.RIDGE * weights.square().sum() / 2 + _optimizer.GROUP_LASSO * sum(norms)
    (expected,) = torch.autograd.grad(penalty / 3000, weights)
    optimizer = _optimizer.Optimizer(agent, copy.deepcopy(agent), 3000, muon_for_encoder=True)
    optimizer.step(0 * weights.sum(), classifier_rate=0, q_rate=0, tau=0)
    assert_allclose(weights.grad, expected)


def test_checkpoints_keep_the_latest_that_is_not_clearly_worse():
    kept, network = Checkpoints(patience=2), torch.nn.BatchNorm1d(1)
    for index, losses in enumerate([[2, 2, 2, 2], [1, 1, 1, 1], [0, 2, 0, 2.4], [2, 2, 2, 2.1]]):
        network.running_mean.fill_(index)
        kept.record(network, np.array(losses))
        assert kept.stalled == (index == 3)
    assert kept.weights["running_mean"] == 2


def test_calibration_softens_a_classifier_that_is_too_sure():
    agent, sample, _ = make_agent()
    agent.network.classifier.weight.data *= 100
    assert Validation(sample, 0, np.inf, np.random.default_rng(0)).sharpness(agent) < 0.7


def test_held_out_rows_are_stratified_and_spare_rare_classes():
    y, rng = np.repeat([0, 1, 2], [300, 100, 1]), np.random.default_rng(0)
    assert_array_equal(np.bincount(y[hold_out(y, 0.1, rng)], minlength=3), [30, 10, 0])
    assert not hold_out(y[::2], 0.1, rng).any()


def test_saving_guards_every_format_that_a_campaign_writes():
    assert set(FORMATS) == _storage.SHEET_SUFFIXES


class SinglePrecisionOnly(torch.Tensor):
    """Acts as a tensor on Apple's MPS: it must reach the CPU before it can become float64."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if getattr(result, "dtype", None) == torch.float64:
            raise TypeError("This device has no float64.")
        return result.as_subclass(torch.Tensor) if function is torch.Tensor.cpu else result


def test_weights_come_back_from_a_device_without_float64(quick, blobs, monkeypatch):
    expected = quick().fit(*blobs).predict_proba(blobs[0])
    load = Agent.load

    def load_from_device(agent, weights):
        load(agent, {name: part.as_subclass(SinglePrecisionOnly) for name, part in weights.items()})

    monkeypatch.setattr(Agent, "load", load_from_device)
    assert_array_equal(quick().fit(*blobs).predict_proba(blobs[0]), expected)
