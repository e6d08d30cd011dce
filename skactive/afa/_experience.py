"""Running the agent on labelled rows: rollouts and n-step returns, and held-out validation."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from skactive._typing import BoolArray, FloatArray, IntArray
from skactive.afa._agent import STOP, ActionValues, Agent, Episodes, Observation
from skactive.afa._prices import Prices

N_PARALLEL = 128
N_STEPS = 4
# Kinds of episode: the estimator's own cost weight and budget; any weight and no budget; any of
# both; and any budget, half of the time at the estimator's own weight.
OWN, UNCAPPED, CAPPED, MIXED = range(N_KINDS := 4)

MIN_HELD_OUT = 30
MAX_HELD_OUT = 2000
SHARPNESS_SPREAD = 0.2  # the prior deviation of log sharpness, which steadies small samples


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """Standardized rows with their classes and class weights."""

    prices: Prices
    scores: FloatArray
    available: BoolArray
    y: IntArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def _cumulative_weights(self) -> FloatArray:
        return self.weights.cumsum()

    def draw(self, size: int, rng: np.random.Generator) -> IntArray:
        """Rows in proportion to their weights, so that rewards and losses are weighted alike."""
        totals = self._cumulative_weights
        return totals[:-1].searchsorted(rng.random(size) * totals[-1], side="right")

    def random_masks(self, rows: IntArray, rng: np.random.Generator) -> BoolArray:
        """Masks that keep groups at a rate drawn for each row. About one in ten keeps all."""
        keep_rate = rng.uniform(0, 1.1, size=(len(rows), 1))
        kept = rng.random((len(rows), self.prices.n_groups), dtype=np.float32) < keep_rate
        return self.available[rows] & kept[:, self.prices.group_of]

    def start(self, rows: IntArray, cost_weight: FloatArray, budget: FloatArray) -> Episodes:
        """Episodes in which only the free features are known."""
        available = self.available[rows]
        known = available & (self.prices.list_prices == 0)[self.prices.group_of]
        return Episodes(self.prices, self.scores[rows], available, known, cost_weight, budget)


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
        self.obs = self.agent.observe(self.episodes)

    @torch.no_grad()
    def collect(self, epsilon: float) -> Rollout:
        """Advance every episode by `N_STEPS` steps."""
        observations, decisions, transitions = [], [], []
        for step in range(N_STEPS + 1):
            values = self.agent.action_values(self.obs)
            best, buys = self.agent.best_purchase(self.obs, values)
            observations.append(self.obs)
            decisions.append((values.output.log_proba, best, buys))
            if step < N_STEPS:
                transitions.append(self._step(values, best, buys, epsilon))
        return Rollout(
            Observation(*map(torch.cat, zip(*observations, strict=True))),
            *map(torch.stack, zip(*decisions, strict=True)),
            *(self.agent.tensor(np.stack(part)) for part in zip(*transitions, strict=True)),
        )

    def _step(
        self, values: ActionValues, best: Tensor, buys: Tensor, epsilon: float
    ) -> tuple[np.ndarray, ...]:
        explore = self.rng.random(N_PARALLEL) < epsilon
        action = np.where(explore, self._random_purchase(values), best.cpu().numpy())
        # Only a purchase can show that stopping was a mistake, so half of the stops are put off.
        continues = buys.cpu().numpy() | (self.rng.random(N_PARALLEL) < 0.5)
        alive = continues & self.obs.allowed.any(dim=1).cpu().numpy()
        transition = action, alive, self.rows.copy()
        self.episodes.known |= self.episodes.cells(np.where(alive, action, STOP))
        ended = np.flatnonzero(~alive)
        self.episodes[ended] = self._restart(ended)
        self.obs = self.agent.observe(self.episodes)
        return transition

    def _random_purchase(self, values: ActionValues) -> IntArray:
        """An allowed group: uniform for half of the rows, by gain per cost for the others."""
        gain_per_cost = (values.gain / self.obs.price.clamp(min=1e-9)).cpu().numpy()
        odds = np.where(self.rng.random((N_PARALLEL, 1)) < 0.5, gain_per_cost, 1)
        arrival = self.rng.standard_exponential(odds.shape) / (odds + 1e-12)
        return np.where(self.obs.allowed.cpu().numpy(), arrival, np.inf).argmin(axis=1)

    def _restart(self, slots: IntArray) -> Episodes:
        """New episodes. Each slot keeps to one kind, or long episodes would fill all."""
        self.rows[slots] = self.sample.draw(len(slots), self.rng)
        kind = slots % N_KINDS
        band = (slots // N_KINDS + self.rng.random(len(slots))) * N_KINDS / N_PARALLEL  # in [0, 1)
        low, high = self.agent.weight_range
        prices = self.agent.prices
        own_weight = self.cost_weight * self.rng.lognormal(0, 0.3, len(slots))
        # Under a cap the weight is mostly low, since otherwise the cap seldom binds.
        position = np.where(kind == UNCAPPED, band, self.rng.random(len(slots)) ** 3)
        is_own = (kind == OWN) | ((kind == MIXED) & (self.rng.random(len(slots)) < 0.5))
        weight = np.where(is_own, own_weight, low * (high / low) ** position)
        cap = prices.cheapest * (prices.total / prices.cheapest + 1) ** band
        budget = np.select([kind == OWN, kind == UNCAPPED], [self.budget, np.inf], cap)
        return self.sample.start(self.rows[slots], weight, budget)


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


def hold_out(y: IntArray, fraction: float, rng: np.random.Generator) -> BoolArray:
    """A stratified mask that leaves every class in training. It is empty if rows are too few."""
    fraction = min(fraction, MAX_HELD_OUT / len(y))
    held = np.zeros(len(y), dtype=bool)
    for label in np.unique(y):
        members = rng.permutation(np.flatnonzero(y == label))
        held[members[: int(fraction * len(members))]] = True
    return held & (held.sum() >= MIN_HELD_OUT)


class Checkpoints:
    """Keeps the latest weights that are within one standard error of the best so far."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.history: list[float] = []
        self.weights: dict[str, Tensor] = {}

    def record(self, network: torch.nn.Module, losses: FloatArray) -> None:
        self.history.append(float(losses.mean()))
        if self.history[-1] <= min(self.history):
            self._best = losses
        excess = losses - self._best
        if excess.mean() <= excess.std() / np.sqrt(len(excess)):
            self.weights = {name: part.clone() for name, part in network.state_dict().items()}

    @property
    def improving(self) -> bool:
        """Whether the best loss fell by over 3% in the second half of the checks."""
        earlier = self.history[: len(self.history) // 2]
        return not earlier or min(self.history) < 0.97 * min(earlier)

    @property
    def stalled(self) -> bool:
        return len(self.history) - 1 - int(np.argmin(self.history)) >= self.patience


class Validation:
    """Losses of held-out rows, one a row, each times the weight of its class."""

    def __init__(
        self, sample: LabeledRows, cost_weight: float, budget: float, rng: np.random.Generator
    ) -> None:
        self.sample = sample
        self.rows = np.arange(len(sample))
        self.weights = sample.weights / sample.weights.mean()
        self.masks = [sample.available, *(sample.random_masks(self.rows, rng) for _ in range(2))]
        # Cost weight and budget can change after fitting, so a more generous pair counts too.
        self.conditions = [(cost_weight, budget), (cost_weight / 5, np.inf)]

    def classifier_losses(self, agent: Agent) -> FloatArray:
        """Log loss on whole and on randomly masked rows."""
        log_probas = [log_probabilities(agent, self.sample.scores, mask) for mask in self.masks]
        return -np.mean(log_probas, axis=0)[self.rows, self.sample.y] * self.weights

    def policy_losses(self, agent: Agent) -> FloatArray:
        """Log loss where the policy stops, plus the cost weight times what it spent."""
        log_proba, weighted_costs = self._run_policy(agent)
        return (weighted_costs - log_proba[:, self.rows, self.sample.y]).mean(axis=0) * self.weights

    def sharpness(self, agent: Agent) -> float:
        """The inverse temperature that best calibrates the predictions where the policy stops."""
        log_probas, _ = self._run_policy(agent)

        def loss(log_sharpness: float) -> float:
            probas = [agent.calibrated(part, np.exp(log_sharpness)) for part in log_probas]
            hits = np.array(probas)[:, self.rows, self.sample.y].clip(min=1e-12)
            penalty = (log_sharpness / SHARPNESS_SPREAD) ** 2 / 2
            return penalty - np.log(hits).mean(axis=0) @ self.weights

        return float(np.exp(minimize_scalar(loss, bounds=(-1.5, 1.5), method="bounded").x))

    def _run_policy(self, agent: Agent) -> tuple[FloatArray, FloatArray]:
        log_probas, weighted_costs = [], []
        for cost_weight, budget in self.conditions:
            ones = np.ones(len(self.rows))
            episodes = self.sample.start(self.rows, cost_weight * ones, budget * ones)
            log_probas.append(agent.run_episodes(episodes)[1])
            weighted_costs.append(cost_weight * agent.prices.cost_of(episodes.known))
        return np.array(log_probas), np.array(weighted_costs)


@torch.no_grad()
def log_probabilities(agent: Agent, scores: FloatArray, known: BoolArray) -> FloatArray:
    """The classifier's output for any number of rows."""
    parts = [agent.classify(scores[rows], known[rows]) for rows in agent.chunks(len(scores))]
    return torch.cat(parts).cpu().numpy()
