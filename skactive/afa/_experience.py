"""Running the agent on labelled rows: rollouts and n-step returns, and held-out validation."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from skactive._typing import BoolArray, FloatArray, IntArray
from skactive.afa._agent import STOP, Agent, Episodes, Observation, tempered
from skactive.afa._prices import Prices

N_PARALLEL = 256
N_STEPS = 2
# Kinds of episode: the estimator's own cost weight and budget; any weight and no budget; any of
# both; and any budget, half of the time at the estimator's own weight.
OWN, UNCAPPED, CAPPED, MIXED = range(N_KINDS := 4)

RARITY_POWER = 0.5  # a class is drawn in proportion to the square root of its weight
HORIZON = 40  # purchases; on wide data an untrained policy would make hundreds
MIN_HELD_OUT = 30
MAX_HELD_OUT = 2000
SHARPNESS_SPREAD = 0.2  # the prior deviation of log sharpness, which steadies small samples


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """Rows with their classes and class weights."""

    prices: Prices
    values: FloatArray  # as the user gave them, with codes for categories
    scores: FloatArray
    available: BoolArray
    y: IntArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray | slice) -> "LabeledRows":
        arrays: tuple[np.ndarray, ...] = (
            self.values,
            self.scores,
            self.available,
            self.y,
            self.weights,
        )
        return LabeledRows(self.prices, *(array[rows] for array in arrays))

    @cached_property
    def _boost(self) -> FloatArray:
        """How much more often than its weight says each row is drawn."""
        return np.bincount(self.y, self.weights).clip(min=1e-12)[self.y] ** -RARITY_POWER

    @cached_property
    def _cumulative_odds(self) -> FloatArray:
        return (self.weights * self._boost).cumsum()

    @cached_property
    def importance(self) -> FloatArray:
        """The factors that make a mean over drawn rows estimate the weighted mean over all."""
        return self._cumulative_odds[-1] / self.weights.sum() / self._boost

    def draw(self, size: int, rng: np.random.Generator) -> IntArray:
        """Rows by their weights, but more of a rare class, or most batches would have none."""
        return _rows_at(self._cumulative_odds, rng.random(size))

    def spread(self, size: int) -> IntArray:
        """Rows as often as `draw` gives them, but evenly spaced."""
        return _rows_at(self._cumulative_odds, (np.arange(size) + 0.5) / size)

    def by_weight(self, size: int) -> IntArray:
        """Evenly spaced rows, each repeated in proportion to its weight."""
        return _rows_at(self.weights.cumsum(), (np.arange(size) + 0.5) / size)

    def random_masks(self, rows: IntArray, rng: np.random.Generator) -> BoolArray:
        """Masks that keep groups at a rate drawn for each row.

        Half of the rates are on a log scale, since a policy knows few of many features. About one
        mask in twenty keeps all.
        """
        keep_rate = rng.uniform(0, 1.1, size=(len(rows), 1))
        is_few = rng.random((len(rows), 1)) < 0.5
        keep_rate = np.where(is_few, self.prices.n_groups**-keep_rate, keep_rate)
        kept = rng.random((len(rows), self.prices.n_groups), dtype=np.float32) < keep_rate
        return self.available[rows] & kept[:, self.prices.group_of]

    def start(self, rows: IntArray, cost_weight: FloatArray, budget: FloatArray) -> Episodes:
        """Episodes in which only the free features are known."""
        available = self.available[rows]
        known = available & (self.prices.list_prices == 0)[self.prices.group_of]
        return Episodes(self.prices, self.scores[rows], available, known, cost_weight, budget)

    def start_all(self, cost_weight: float, budget: float) -> Episodes:
        ones = np.ones(len(self))
        return self.start(np.arange(len(self)), cost_weight * ones, budget * ones)


def label_rows(agent: Agent, values: FloatArray, y: IntArray, weights: FloatArray) -> LabeledRows:
    scores = agent.basis.standardize(values).astype(np.float32)
    return LabeledRows(agent.prices, values, scores, ~np.isnan(values), y, weights)


def _rows_at(totals: FloatArray, shares: FloatArray) -> IntArray:
    return totals[:-1].searchsorted(shares * totals[-1], side="right")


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
        return fit_sharpness(self._run_policy(agent)[0], self.sample, agent.prior)

    def _run_policy(self, agent: Agent) -> tuple[FloatArray, FloatArray]:
        log_probas, weighted_costs = [], []
        for cost_weight, budget in self.conditions:
            episodes = self.sample.start_all(cost_weight, budget)
            log_probas.append(agent.run_episodes(episodes, horizon=HORIZON)[1])
            weighted_costs.append(cost_weight * agent.prices.cost_of(episodes.known))
        return np.array(log_probas), np.array(weighted_costs)


def fit_sharpness(log_probas: FloatArray, sample: LabeledRows, prior: FloatArray) -> float:
    """The inverse temperature for some sets of predictions, as (sets, rows, classes)."""
    weights = sample.weights / sample.weights.mean()

    def loss(log_sharpness: float) -> float:
        probas = tempered(log_probas, prior, np.exp(log_sharpness))
        hits = probas[:, np.arange(len(sample)), sample.y].clip(min=1e-12)
        return (log_sharpness / SHARPNESS_SPREAD) ** 2 / 2 - np.log(hits).mean(axis=0) @ weights

    return float(np.exp(minimize_scalar(loss, bounds=(-1.5, 1.5), method="bounded").x))


@torch.no_grad()
def log_probabilities(agent: Agent, scores: FloatArray, known: BoolArray) -> FloatArray:
    """The classifier's output for any number of rows."""
    parts = [agent.classify(scores[rows], known[rows]) for rows in agent.chunks(len(scores))]
    return torch.cat(parts).cpu().numpy()
