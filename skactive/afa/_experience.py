"""Exploring on the training rows: rollouts, their rewards and their n-step returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skactive._typing import FloatArray, IntArray
from skactive.afa._agent import HORIZON, STOP, Agent, Episodes, Observation
from skactive.afa._rows import LabeledRows

N_PARALLEL = 256
N_STEPS = 2
# Kinds of episode: the estimator's own cost weight and budget; any weight and no budget; any of
# both; and any budget, half of the time at the estimator's own weight.
OWN, UNCAPPED, CAPPED, MIXED = range(N_KINDS := 4)


class Rollout(NamedTuple):
    """`N_STEPS` steps of every episode. The state after them is there too, to bootstrap from."""

    obs: Observation  # ((steps + 1) * parallel, ...)
    log_proba: Tensor  # (steps + 1, parallel, classes)
    best: Tensor  # (steps + 1, parallel) the online network's choice
    buys: Tensor  # (steps + 1, parallel) whether it would buy that or stop
    action: Tensor  # (steps, parallel)
    alive: Tensor  # (steps, parallel) false where the episode ended and a new one follows
    rows: Tensor  # (steps, parallel)

    @property
    def before(self) -> Observation:
        return Observation(*(part[:-N_PARALLEL] for part in self.obs))

    @property
    def after(self) -> Observation:
        return Observation(*(part[N_PARALLEL:] for part in self.obs))


@dataclass(eq=False)
class Explorer:
    """Runs episodes on training rows epsilon-greedily, under many cost weights and budgets."""

    agent: Agent
    sample: LabeledRows
    cost_weight: float
    budget: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.rows = np.zeros(N_PARALLEL, dtype=np.int64)
        self.episodes = self._restart(np.arange(N_PARALLEL))
        self._look()

    @torch.no_grad()
    def _look(self) -> None:
        self.obs = self.agent.observe(self.episodes)
        self.values = self.agent.action_values(self.obs)
        self.best, self.buys = self.agent.best_purchase(self.obs, self.values)

    def collect(self, epsilon: float) -> Rollout:
        """Advance every episode by `N_STEPS` steps."""
        observations, decisions, transitions = [], [], []
        for step in range(N_STEPS + 1):
            observations.append(self.obs)
            decisions.append((self.values.output.log_proba, self.best, self.buys))
            if step < N_STEPS:
                transitions.append(self._step(epsilon))
        return Rollout(
            Observation(*map(torch.cat, zip(*observations, strict=True))),
            *map(torch.stack, zip(*decisions, strict=True)),
            *(self.agent.tensor(np.stack(part)) for part in zip(*transitions, strict=True)),
        )

    def _step(self, epsilon: float) -> tuple[np.ndarray, ...]:
        explorers = np.flatnonzero(self.rng.random(N_PARALLEL) < epsilon)
        action = self.best.cpu().numpy().copy()
        action[explorers] = self._random_purchase(explorers)
        # Only a purchase can show that stopping was a mistake, so half of the stops are put off.
        continues = self.buys.cpu().numpy() | (self.rng.random(N_PARALLEL) < 0.5)
        alive = continues & self.obs.allowed.any(dim=1).cpu().numpy()
        transition = action, alive, self.rows.copy()
        self.episodes.known |= self.episodes.cells(np.where(alive, action, STOP))
        ended = np.flatnonzero(~alive)
        self.episodes[ended] = self._restart(ended)
        self._look()
        return transition

    def _random_purchase(self, slots: IntArray) -> IntArray:
        """An allowed group: uniform for half of the rows, by gain per cost for the others."""
        parts = self.values.gain, self.obs.price, self.obs.allowed
        gain, price, allowed = (part.cpu().numpy()[slots] for part in parts)
        odds = np.where(self.rng.random((len(slots), 1)) < 0.5, gain / price.clip(min=1e-9), 1)
        arrival = self.rng.standard_exponential(odds.shape) / (odds + 1e-12)
        return np.where(allowed, arrival, np.inf).argmin(axis=1)

    def _restart(self, slots: IntArray) -> Episodes:
        self.rows[slots] = self.sample.draw(len(slots), self.rng)
        terms = draw_terms(self.agent, slots, N_PARALLEL, self.cost_weight, self.budget, self.rng)
        return self.sample.start(self.rows[slots], *terms)


def draw_terms(
    agent: Agent,
    slots: IntArray,
    n_slots: int,
    cost_weight: float,
    budget: float,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """A cost weight and a budget for each of `slots`, around the given ones and far from them.

    Each slot keeps to one kind of episode, or long episodes would come to fill them all.
    """
    kind = slots % N_KINDS
    band = (slots // N_KINDS + rng.random(len(slots))) * N_KINDS / n_slots  # in [0, 1)
    low, high = agent.weight_range
    prices = agent.prices
    own_weight = cost_weight * rng.lognormal(0, 0.3, len(slots))
    # Under a cap the weight is mostly low, since otherwise the cap seldom binds.
    position = np.where(kind == UNCAPPED, band, rng.random(len(slots)) ** 3)
    is_own = (kind == OWN) | ((kind == MIXED) & (rng.random(len(slots)) < 0.5))
    weights = np.where(is_own, own_weight, low * (high / low) ** position)
    most = min(prices.total, HORIZON * prices.list_prices.max())
    cap = prices.cheapest * (most / prices.cheapest + 1) ** band
    return weights, np.select([kind == OWN, kind == UNCAPPED], [budget, np.inf], cap)


def information_gain(rollout: Rollout) -> Tensor:
    """KL(new prediction, old) for each step. Its mean is the information that a purchase gives."""
    old, new = rollout.log_proba[:-1], rollout.log_proba[1:]
    return (new.exp() * (new - old)).sum(dim=2)


@torch.no_grad()
def n_step_returns(rollout: Rollout, target: Agent, reward: Tensor) -> Tensor:
    """The n-step return from the state after each step, given each step's `reward` before cost.

    This is double DQN: the online network chose, and the `target` network values the choice. A
    return is cut where the next action was not that choice, so exploring does not lower it.
    """
    after = rollout.after
    values = target.action_values(after)
    best = rollout.best[1:].reshape(-1, 1)
    cost = after.weighted_cost.gather(1, best).view_as(reward)
    buy, stop = values.buy.gather(1, best).view_as(reward), values.stop.view_as(reward)
    future = torch.where(rollout.buys[1:], buy, stop)
    followed = rollout.buys[1:-1] & (rollout.action[1:] == rollout.best[1:-1])
    for step in reversed(range(len(reward) - 1)):
        observed = reward[step + 1] - cost[step] + target.settings.discount * future[step + 1]
        future[step] = torch.where(followed[step], observed, future[step])
    return future
