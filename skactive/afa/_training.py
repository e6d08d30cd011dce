"""Training an agent: pretraining of the classifier, then joint training with the policy."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.utils.class_weight import compute_class_weight
from torch import Tensor
from torch.nn import functional

from skactive._checks import check_memory
from skactive._typing import BoolArray, FloatArray, IntArray
from skactive._utils import progress
from skactive.afa._agent import ActionValues, Agent
from skactive.afa._base import TrainingData, read_device
from skactive.afa._columns import fit_basis
from skactive.afa._experience import (
    N_PARALLEL,
    N_STEPS,
    Explorer,
    Rollout,
    information_gain,
    n_step_returns,
)
from skactive.afa._networks import Settings
from skactive.afa._optimizer import Optimizer
from skactive.afa._prices import Prices, read_budget, read_cost_weight
from skactive.afa._rows import LabeledRows
from skactive.afa._validation import Checkpoints, Validation, log_probabilities

# Of two equally good orders, a slight discount prefers the one that learns sooner.
DISCOUNT = 0.8
WIDE_FROM = 32_000  # bits in the labels, above which the network is twice as wide

STEPS_PER_UPDATE = N_PARALLEL * N_STEPS
# Q needs steps for each group. The limits keep large tables quick, where more steps gain little.
STEP_FACTOR, STEPS_FOR_ONE_GROUP, MAX_AUTO_STEPS = 1300, 78_000, 600_000
Q_RATE = 3e-3
TARGET_UPDATE_RATE = 0.02  # the share of the gap to the online network closed in an update
EPSILON = 0.15
N_CHECKS = 8

# The classifier's learning rates are for labels that hold `PLENTY` nats. With fewer it learns at
# a slower pace and keeps more of its penalties, or it would fit their noise before the first check.
PRETRAINING_RATE, JOINT_RATE = 1e-2, 3e-3
PLENTY, SLOWEST_PACE = 20_000, 0.3
# The soft share of the labels, and the factor on the penalties, after pretraining that...
CONVERGED = 0.9, 0.15  # ... had stopped improving
UNCONVERGED = 0.2, 0.1  # ... was still improving, and so is a poor teacher
SLOW_SOFT_SHARE = 0.8  # the most at a slow pace, which leaves the teacher too unsure
PRETRAINING_BATCH, JOINT_BATCH = 256, 128  # randomly masked rows in an update
PRETRAINING_CHECK = 100
PRETRAINING_PATIENCE = 5
MIN_PRETRAINING = 4  # checks, unless there are very few steps
STEPS_PER_CHECK = {"sum": 30_000, "naive": 30_000, "set": 16_000}  # one of pretraining's for these


@dataclass(frozen=True)
class TrainingOptions:
    """How to train."""

    max_steps: int
    joint: bool
    cost_weight: float
    budget: float
    patience: int
    device: torch.device
    verbose: bool


class AgentTrainer:
    """Trains copies of an agent in float32 on the chosen device, then loads their weights."""

    def __init__(
        self,
        agent: Agent,
        train: LabeledRows,
        held_out: LabeledRows,
        options: TrainingOptions,
        rng: np.random.Generator,
    ) -> None:
        self.agent, self.train, self.options, self.rng = agent, train, options, rng
        self.online = replace(agent)
        self.online.network.initialize(int(rng.integers(2**63)))
        self.online.network.to(options.device, torch.float32)
        self.target = copy.copy(self.online)
        self.target.network = copy.deepcopy(self.online.network).requires_grad_(False)
        self.pace = np.clip(np.sqrt(len(train) * agent.prior_entropy / PLENTY), SLOWEST_PACE, 1)
        self.has_plenty = self.pace > 0.5
        # Adam's slowness guards a shallow encoder against few labels. The deep one needs Muon.
        is_bold = self.has_plenty or agent.settings.encoder == "set"
        self.optimizer = Optimizer(self.online, self.target, len(train), muon_for_encoder=is_bold)
        self.labels = self.online.tensor(np.eye(len(agent.prior))[train.y])
        self.importance = self.online.tensor(train.importance)
        self.validation = None
        if held_out.weights.sum() > 0:
            self.validation = Validation(held_out, options.cost_weight, options.budget, rng)
        self.n_steps = 0
        self.history: list[float] = []

    @torch.enable_grad()
    def run(self) -> None:
        soft_share, penalty_factor = CONVERGED if self._pretrain() else UNCONVERGED
        self._soften_labels(soft_share if self.has_plenty else min(soft_share, SLOW_SOFT_SHARE))
        self.optimizer.strength *= penalty_factor / self.pace
        if not self.options.joint:
            self.optimizer.freeze_classifier()
        self._train_policy()
        self.agent.load(self.target.network.state_dict())
        if self.validation is not None:
            self.agent.sharpness = self.validation.sharpness(self.agent)

    def _pretrain(self) -> bool:
        """Train the classifier on randomly masked rows. Return whether it has converged."""
        steps, encoder = self.options.max_steps, self.agent.settings.encoder
        n_checks = max(steps // STEPS_PER_CHECK[encoder], min(steps // 8000, MIN_PRETRAINING), 1)
        n_updates = PRETRAINING_CHECK * n_checks
        checkpoints = Checkpoints(PRETRAINING_PATIENCE)
        for update in self._progress(n_updates, "Pretraining"):
            rows, inputs = self._masked_rows(PRETRAINING_BATCH)
            self.optimizer.step(
                self._mean(self._log_loss(self.online.network.classify(inputs)[0], rows), rows),
                classifier_rate=PRETRAINING_RATE * self.pace * _decay(update, n_updates),
                q_rate=0.0,
                tau=max(TARGET_UPDATE_RATE, 5 / (update + 5)),
            )
            if self.validation and (update + 1) % PRETRAINING_CHECK == 0:
                losses = self.validation.classifier_losses(self.target)
                checkpoints.record(self.target.network, losses)
                if checkpoints.stalled:
                    break
        self._restore(checkpoints)
        return self.validation is None or not checkpoints.improving

    def _soften_labels(self, share: float) -> None:
        """Mix the labels with the pretrained classifier's predictions from whole rows.

        Averaged over what is unknown, both give the same probabilities. But the policy visits
        each row hundreds of times, and from labels alone the classifier would learn their noise.
        """
        log_proba = log_probabilities(self.target, self.train.scores, self.train.available)
        self.labels.lerp_(self.target.tensor(log_proba).exp(), share)

    def _train_policy(self) -> None:
        options = self.options
        n_updates = -(-options.max_steps // STEPS_PER_UPDATE)
        check_every = int(np.clip(n_updates // N_CHECKS, 25, 250))
        explorer = Explorer(self.online, self.train, options.cost_weight, options.budget, self.rng)
        checkpoints = Checkpoints(options.patience)
        for update in self._progress(n_updates, "Learning to buy"):
            rollout = explorer.collect(max(EPSILON, 1 - update / min(n_updates / 8, 250)))
            decay = _decay(update, n_updates)
            self.optimizer.step(
                self._joint_loss(rollout),
                classifier_rate=JOINT_RATE * self.pace * decay,
                q_rate=Q_RATE * decay,
                tau=max(TARGET_UPDATE_RATE, min(5 / n_updates, 1)),
            )
            self.n_steps += STEPS_PER_UPDATE
            remaining = n_updates - 1 - update
            is_due = remaining % check_every == 0 and (update >= check_every / 2 or not remaining)
            if self.validation and is_due:
                checkpoints.record(self.target.network, self.validation.policy_losses(self.target))
                self.history = checkpoints.history
                if checkpoints.stalled:
                    break
        self._restore(checkpoints)

    def _progress(self, n_updates: int, description: str) -> Iterable[int]:
        return progress(range(n_updates), show=self.options.verbose, description=description)

    def _restore(self, checkpoints: Checkpoints) -> None:
        weights = checkpoints.weights if self.validation else self.target.network.state_dict()
        for agent in (self.online, self.target):
            agent.network.load_state_dict(weights)

    def _masked_rows(self, size: int) -> tuple[Tensor, Tensor]:
        """Random rows, and their inputs under random masks."""
        rows = self.train.draw(size, self.rng)
        inputs = self.agent.basis.expand(
            self.train.scores[rows], self.train.random_masks(rows, self.rng)
        )
        return self.online.tensor(rows), self.online.tensor(inputs)

    def _log_loss(self, log_proba: Tensor, rows: Tensor) -> Tensor:
        return -(self.labels[rows] * log_proba).sum(dim=1)

    def _mean(self, losses: Tensor, rows: Tensor) -> Tensor:
        return losses.flatten() @ self.importance[rows] / len(rows)

    def _joint_loss(self, rollout: Rollout) -> Tensor:
        obs, visited, network = rollout.before, rollout.rows.flatten(), self.online.network
        n = len(visited)
        # Random masks keep the classifier right on states that the policy does not visit.
        masked, inputs = self._masked_rows(JOINT_BATCH if self.options.joint else 0)
        log_proba, code = network.classify(torch.cat([obs.inputs, inputs]))
        log_loss = self._log_loss(log_proba, torch.cat([visited, masked]))
        output = network.evaluate(obs.inputs, obs.conditions, log_proba[:n], code[:n])
        values = self.online.action_values(obs, output)
        loss = self._mean(self._q_losses(rollout, values, log_loss[:n].detach()), visited)
        if not self.options.joint:
            return loss
        return loss + (self._mean(log_loss[:n], visited) + self._mean(log_loss[n:], masked)) / 2

    def _q_losses(self, rollout: Rollout, values: ActionValues, log_loss: Tensor) -> Tensor:
        action, alive = rollout.action.view(-1, 1), rollout.alive.view(-1, 1)

        def deviance(logits: Tensor, wanted: Tensor) -> Tensor:
            # Its gradient is the error in nats, so it finds the mean of these skewed rewards.
            logit = logits.gather(1, action)
            terms = values.max_gain * functional.softplus(logit) - wanted.view(-1, 1) * logit
            return alive * terms / self.agent.prior_entropy

        gain = information_gain(rollout)
        loss = deviance(values.output.gain, gain)
        if self.agent.settings.policy == "greedy":
            return loss
        if self.agent.settings.reward == "step":
            return loss + rollout.before.goes_on.gather(1, action) * deviance(
                values.output.future, n_step_returns(rollout, self.target, gain)
            )
        future = n_step_returns(rollout, self.target, torch.zeros_like(gain)).view(-1, 1)
        value = (values.buy + rollout.before.weighted_cost).gather(1, action)
        buying = alive * functional.huber_loss(value, future, reduction="none")
        return loss + buying + (values.stop + log_loss[:, None]).square() / 2


def _decay(update: int, n_updates: int) -> float:
    """The factor on a learning rate, which falls through the second half of the updates."""
    return min(1, 2 * (1 - update / n_updates) + 0.05)


def make_agent(
    estimator: Any, data: TrainingData, prices: Prices, weights: FloatArray, held: BoolArray
) -> Agent:
    """An untrained agent as the `estimator`'s parameters say, for rows of these `weights`."""
    X, y, settings = data.values, data.y, _settings(estimator, _label_bits(data))
    prior = np.maximum(np.bincount(y, weights) / weights.sum(), 1e-12)
    basis = fit_basis(
        X[~held], y[~held], data.columns.categorical, curves=settings.encoder == "sum"
    )
    # Copies of X, and for each input its share of a batch, of the weights and of their momenta.
    check_memory(
        5 * X.size + 2000 * len(basis.input_owner),
        job=f"Training on {X.shape[0]:,} rows of {X.shape[1]:,} features",
        remedy="Fit on a sample of the rows, or on fewer features.",
    )
    return Agent(settings, basis, prices, prior)


def read_options(estimator: Any, data: TrainingData, agent: Agent) -> TrainingOptions:
    one_group = min(STEP_FACTOR * np.sqrt(_label_bits(data)), STEPS_FOR_ONE_GROUP)
    auto_steps = min(one_group * np.sqrt(agent.prices.n_groups), MAX_AUTO_STEPS)
    return TrainingOptions(
        max_steps=int(auto_steps if estimator.max_steps == "auto" else estimator.max_steps),
        joint=bool(estimator.joint),
        cost_weight=read_cost_weight(estimator.cost_weight, auto=agent.first_weight),
        budget=read_budget(estimator.budget),
        patience=estimator.n_iter_no_change,
        device=read_device(estimator.device),
        verbose=bool(estimator.verbose),
    )


def _label_bits(data: TrainingData) -> float:
    """A measure of how much there is to learn."""
    return len(data.y) * np.log2(len(data.classes))


def _settings(estimator: Any, label_bits: float) -> Settings:
    return Settings(
        policy=estimator.policy,
        encoder="sum" if estimator.encoder == "auto" else estimator.encoder,
        reward=estimator.reward,
        width=128 if label_bits > WIDE_FROM else 64,
        discount=DISCOUNT if estimator.reward == "step" else 1.0,
        sees_the_end=True,
    )


def class_weights(class_weight: Any, classes: np.ndarray, y: IntArray) -> FloatArray:
    weights = compute_class_weight(class_weight, classes=classes, y=classes[y])
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero, got {class_weight}."
        )
    return weights
