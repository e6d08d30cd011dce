"""Training an agent: pretraining of the classifier, then joint training with the policy."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from torch import Tensor
from torch.nn import functional

from skactive._checks import check_memory
from skactive._typing import BoolArray, FloatArray, IntArray, Seed
from skactive._utils import progress
from skactive.afa._agent import ActionValues, Agent, Settings
from skactive.afa._columns import fit_basis
from skactive.afa._experience import (
    N_PARALLEL,
    N_STEPS,
    Checkpoints,
    Explorer,
    LabeledRows,
    Rollout,
    Validation,
    hold_out,
    information_gain,
    log_probabilities,
    n_step_returns,
)
from skactive.afa._prices import Prices, read_budget, read_cost_weight

# Of two equally good orders, a slight discount prefers the one that learns sooner.
DISCOUNT = 0.8
WIDE_FROM = 32_000  # bits in the labels, above which the network is twice as wide

STEPS_PER_UPDATE = N_PARALLEL * N_STEPS
LEARNING_RATE = 3e-3
JOINT_CLASSIFIER_RATE = 1e-3
TARGET_UPDATE_RATE = 0.02  # the share of the gap to the online network closed in an update
EPSILON = 0.15
# The soft share of the labels, and the factor on the penalties, after pretraining that...
CONVERGED = 0.8, 0.5  # ... had stopped improving
UNCONVERGED = 0.2, 0.1  # ... was still improving, and so is a poor teacher
PRETRAINING_BATCH = 256
PRETRAINING_CHECK = 100
PRETRAINING_PATIENCE = 5
N_CHECKS = 12

# The penalties are priors: each is divided by the number of rows.
RIDGE = 5.0
ADDITIVE_RIDGE = 1.0
GROUP_LASSO = 6.0  # on all the first-layer weights of one feature, which silences noise
Q_DECAY = 0.05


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
        self.optimizer = Optimizer(self.online, self.target, len(train))
        self.labels = self.online.tensor(np.eye(len(agent.prior))[train.y])
        self.validation = None
        if held_out.weights.sum() > 0:
            self.validation = Validation(held_out, options.cost_weight, options.budget, rng)
        self.n_steps = 0
        self.history: list[float] = []

    @torch.enable_grad()
    def run(self) -> None:
        soft_share, penalty_factor = CONVERGED if self._pretrain() else UNCONVERGED
        self._soften_labels(soft_share)
        self.optimizer.strength *= penalty_factor
        if not self.options.joint:
            self.optimizer.freeze_classifier()
        self._train_policy()
        self.agent.load(self.target.network.state_dict())
        if self.validation is not None:
            self.agent.sharpness = self.validation.sharpness(self.agent)

    def _pretrain(self) -> bool:
        """Train the classifier on randomly masked rows. Return whether it has converged."""
        n_updates = PRETRAINING_CHECK * max(self.options.max_steps // 25_000, 1)
        checkpoints = Checkpoints(PRETRAINING_PATIENCE)
        for update in self._progress(n_updates, "Pretraining"):
            self.optimizer.step(
                self._masked_loss(PRETRAINING_BATCH),
                classifier_rate=LEARNING_RATE,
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
            decay = min(1, 2 * (1 - update / n_updates) + 0.05)
            self.optimizer.step(
                self._joint_loss(rollout),
                classifier_rate=JOINT_CLASSIFIER_RATE * decay,
                q_rate=LEARNING_RATE * decay,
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

    def _masked_loss(self, size: int) -> Tensor:
        rows = self.train.draw(size, self.rng)
        known = self.train.random_masks(rows, self.rng)
        log_proba = self.online.classify(self.train.scores[rows], known)
        return -(self.labels[self.online.tensor(rows)] * log_proba).sum(dim=1).mean()

    def _joint_loss(self, rollout: Rollout) -> Tensor:
        values = self.online.action_values(rollout.before)
        log_loss = -(self.labels[rollout.rows.flatten()] * values.output.log_proba).sum(dim=1)
        loss = self._q_loss(rollout, values, log_loss.detach())
        if not self.options.joint:
            return loss
        # Random masks keep the classifier right on states that the policy does not visit.
        return loss + (log_loss.mean() + self._masked_loss(N_PARALLEL)) / 2

    def _q_loss(self, rollout: Rollout, values: ActionValues, log_loss: Tensor) -> Tensor:
        action, alive = rollout.action.view(-1, 1), rollout.alive.view(-1, 1)

        def deviance(logits: Tensor, wanted: Tensor) -> Tensor:
            # Its gradient is the error in nats, so it finds the mean of these skewed rewards.
            logit = logits.gather(1, action)
            terms = values.max_gain * functional.softplus(logit) - wanted.view(-1, 1) * logit
            return (alive * terms).mean() / self.agent.prior_entropy

        gain = information_gain(rollout)
        loss = deviance(values.output.gain, gain)
        if self.agent.settings.policy == "greedy":
            return loss
        if self.agent.settings.reward == "step":
            return loss + deviance(values.output.future, n_step_returns(rollout, self.target, gain))
        future = n_step_returns(rollout, self.target, torch.zeros_like(gain)).view(-1, 1)
        value = (values.buy + rollout.before.weighted_cost).gather(1, action)
        buying = (alive * functional.huber_loss(value, future, reduction="none")).mean()
        return loss + buying + functional.mse_loss(values.stop[:, 0], -log_loss) / 2


class Optimizer:
    """Adam for `online`, with `target` following as a moving average of its weights."""

    def __init__(self, online: Agent, target: Agent, n_rows: int) -> None:
        self.online = dict(online.network.named_parameters())
        self.target = list(target.network.parameters())
        self.owner = online.tensor(online.basis.input_owner)
        self.n_features = online.network.n_features
        # The set encoder is narrow and deep, and the full penalties would shrink it to nothing.
        self.strength = (0.1 if online.settings.encoder == "set" else 1) / n_rows
        self.classifier = {k: part for k, part in self.online.items() if not k.startswith("q_")}
        q = [part for name, part in self.online.items() if name not in self.classifier]
        groups: list[dict[str, Any]] = [
            {"params": self.classifier.values(), "weight_decay": 0},
            {"params": q, "weight_decay": Q_DECAY},
        ]
        self.adam = torch.optim.AdamW(groups, fused=self.owner.device.type in ("cpu", "cuda"))

    def freeze_classifier(self) -> None:
        for part in self.classifier.values():
            part.requires_grad_(False)

    def step(self, loss: Tensor, *, classifier_rate: float, q_rate: float, tau: float) -> None:
        for group, rate in zip(self.adam.param_groups, (classifier_rate, q_rate), strict=True):
            group["lr"] = rate
        self.adam.zero_grad()
        loss.backward()
        with torch.no_grad():
            self._penalize()
            self.adam.step()
            for average, part in zip(self.target, self.online.values(), strict=True):
                average.lerp_(part, tau)

    def _penalize(self) -> None:
        """Add the penalties' gradients, which is much faster than differentiating them."""
        for name, part in self.classifier.items():
            if part.ndim < 2 or part.grad is None:
                continue
            ridge = ADDITIVE_RIDGE if name == "additive.weight" else RIDGE
            part.grad.add_(part, alpha=ridge * self.strength)
            if name in ("additive.weight", "encoder.0.weight", "encoder.embed.weight"):
                squares = part.new_zeros(self.n_features)
                squares.index_add_(0, self.owner, part.square().sum(dim=0))
                inverse_norms = (squares + 1e-6).rsqrt()[self.owner]
                part.grad.addcmul_(part, inverse_norms, value=GROUP_LASSO * self.strength)


def fit_agent(
    estimator: Any,
    X: FloatArray,
    categorical: BoolArray,
    classes: np.ndarray,
    y: IntArray,
    prices: Prices,
) -> AgentTrainer:
    """Train an agent as the `estimator`'s parameters say, and return its trainer."""
    label_bits = len(X) * np.log2(len(classes))  # a measure of how much there is to learn
    options, settings = _options(estimator, label_bits, prices), _settings(estimator, label_bits)
    weights = _class_weights(estimator.class_weight, classes, y)[y]
    prior = np.maximum(np.bincount(y, weights) / weights.sum(), 1e-12)
    rng = _generator(estimator.random_state)
    held = hold_out(y, estimator.validation_fraction, rng)
    basis = fit_basis(X[~held], y[~held], categorical, curves=settings.encoder == "sum")
    # Copies of X, and for each input its share of a batch, of the weights and of Adam's state.
    check_memory(
        3 * X.size + 2000 * len(basis.input_owner),
        job=f"Training on {X.shape[0]:,} rows of {X.shape[1]:,} features",
        remedy="Fit on a sample of the rows, or on fewer features.",
    )
    scores, available = basis.standardize(X).astype(np.float32), ~np.isnan(X)
    train, held_out = (
        LabeledRows(prices, scores[rows], available[rows], y[rows], weights[rows])
        for rows in (~held, held)
    )
    trainer = AgentTrainer(Agent(settings, basis, prices, prior), train, held_out, options, rng)
    trainer.run()
    return trainer


def _options(estimator: Any, label_bits: float, prices: Prices) -> TrainingOptions:
    auto_steps = min(1300 * np.sqrt(label_bits * prices.n_groups), 1_500_000)
    return TrainingOptions(
        max_steps=int(auto_steps if estimator.max_steps == "auto" else estimator.max_steps),
        joint=bool(estimator.joint),
        cost_weight=read_cost_weight(estimator.cost_weight, prices),
        budget=read_budget(estimator.budget),
        patience=estimator.n_iter_no_change,
        device=_read_device(estimator.device),
        verbose=bool(estimator.verbose),
    )


def _settings(estimator: Any, label_bits: float) -> Settings:
    return Settings(
        policy=estimator.policy,
        encoder="sum" if estimator.encoder == "auto" else estimator.encoder,
        reward=estimator.reward,
        width=128 if label_bits > WIDE_FROM else 64,
        discount=DISCOUNT if estimator.reward == "step" else 1.0,
    )


def _class_weights(class_weight: Any, classes: np.ndarray, y: IntArray) -> FloatArray:
    weights = compute_class_weight(class_weight, classes=classes, y=classes[y])
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero, got {class_weight}."
        )
    return weights


def _generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def _read_device(device: Any) -> torch.device:
    try:
        return torch.empty(0, device=torch.device(device)).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"device={device!r} cannot be used ({reason}). Try 'cpu'.") from error
