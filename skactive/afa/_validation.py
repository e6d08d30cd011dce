"""Held-out rows: when to stop training, and how to calibrate the probabilities."""

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from skactive._typing import BoolArray, FloatArray, IntArray
from skactive.afa._agent import HORIZON, Agent, tempered
from skactive.afa._rows import LabeledRows

MIN_HELD_OUT = 30
MAX_HELD_OUT = 2000
SHARPNESS_SPREAD = 0.2  # the prior deviation of log sharpness, which steadies small samples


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
