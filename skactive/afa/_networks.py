"""The network: an encoder of the known values, with a classifier and a Q function on it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from skactive._typing import FloatArray, IntArray

Q_WIDTH = 128
# Q starts low: an overestimate buys too much, and bootstrapping corrects it slowly.
GAIN_BIAS, FUTURE_BIAS = -2.0, -3.0

N_LEVELS = 8
N_CONDITIONS = 2 * N_LEVELS + 1


def linear(n_in: int, n_out: int) -> nn.Linear:
    # On a real device the constructor would draw from torch's global generator.
    return nn.Linear(n_in, n_out, device="meta", dtype=torch.float32)


def mlp(*widths: int) -> nn.Sequential:
    layers = (layer for pair in pairwise(widths) for layer in (linear(*pair), nn.ReLU()))
    return nn.Sequential(*layers)


@torch.no_grad()
def draw_weights(network: nn.Module, seed: int) -> None:
    """Small random matrices and zero biases, from a generator of their own."""
    generator = torch.Generator().manual_seed(seed)
    for weights in network.parameters():
        bound = weights.shape[1] ** -0.5 if weights.ndim == 2 else 0.0
        weights.uniform_(-bound, bound, generator=generator)


class SetEncoder(nn.Module):
    """Shim, Hwang and Yang's encoder: a reading block, then an LSTM that attends to memories."""

    READER = 32
    MEMORY = 16
    ROUNDS = 5

    def __init__(self, n_features: int, owner: IntArray, width: int) -> None:
        super().__init__()
        self.n_features = n_features
        self.owner = owner
        self.embed = linear(len(owner), self.READER)
        self.read = nn.Sequential(
            nn.ReLU(), mlp(self.READER, self.READER), linear(self.READER, self.MEMORY)
        )
        self.process = nn.LSTMCell(self.MEMORY, self.MEMORY, device="meta", dtype=torch.float32)
        self.write = mlp(2 * self.MEMORY, width)

    def scale_initial_weights(self) -> None:
        """Enlarge freshly drawn weights, or the signal would die out over so many layers."""
        for weights in self.parameters():
            weights.mul_(6**0.5)
        self.embed.weight.mul_((len(self.owner) / 6) ** 0.5)  # a pair has only two nonzero inputs

    def forward(self, inputs: Tensor) -> Tensor:
        rows, memories = self.memories(inputs)
        zeros = inputs.new_zeros(len(inputs))
        query = cell = readout = empty = inputs.new_zeros(len(inputs), self.MEMORY)
        for _ in range(self.ROUNDS):
            query, cell = self.process(readout, (query, cell))
            # A softmax over the memories of each row, whose number differs from row to row.
            match = (memories * query.index_select(0, rows)).sum(dim=1)
            top = zeros.scatter_reduce(0, rows, match.detach(), "amax", include_self=False)
            odds = (match - top.index_select(0, rows)).exp()
            total = zeros.scatter_add(0, rows, odds).clamp(min=1)
            summed = empty.scatter_add(
                0, rows[:, None].expand_as(memories), odds[:, None] * memories
            )
            readout = summed / total[:, None]
        return self.write(torch.cat([query, readout], dim=1))

    def memories(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The row of each known (feature, value) pair, and what the reading block makes of it."""
        known = inputs[:, : self.n_features] > 0
        rows, columns = inputs.nonzero(as_tuple=True)
        features = torch.tensor(self.owner, device=inputs.device).index_select(0, columns)
        pair = (known.flatten().cumsum(0) - 1).index_select(0, rows * self.n_features + features)
        terms = inputs[rows, columns, None] * self.embed.weight.T.index_select(0, columns)
        holders = rows[columns < self.n_features]
        empty = inputs.new_zeros(len(holders), self.READER)
        embedded = empty.scatter_add(0, pair[:, None].expand_as(terms), terms)
        return holders, self.read(embedded + self.embed.bias)


class Settings(NamedTuple):
    """The plain values that, with the arrays, define an agent."""

    policy: str
    encoder: str
    reward: str
    width: int
    discount: float
    sees_the_end: bool = False  # whether a purchase that empties the budget has no future


class NetworkOutput(NamedTuple):
    """A network's outputs for a batch of states. The last three are unscaled."""

    log_proba: Tensor  # (n, classes)
    entropy: Tensor  # (n, 1)
    gain: Tensor  # (n, groups) the immediate information from a purchase
    future: Tensor  # (n, groups) the value of the state that it leads to
    stop: Tensor  # (n, 1) the value of stopping


class Network(nn.Module):
    """A classifier and a dueling Q function on one encoder.

    The inputs are the mask, then columns that are zero for unknown features; `owner` says which
    feature each input belongs to. A linear layer on them sums one embedding for each known
    (feature, value) pair, which is all the pooling that the "sum" encoder needs.
    """

    log_prior: Tensor

    def __init__(
        self, settings: Settings, owner: IntArray, n_groups: int, prior: FloatArray
    ) -> None:
        super().__init__()
        encoder, width = settings.encoder, settings.width
        self.n_features, self.n_groups = int(owner.max()) + 1, n_groups
        self.encoder: nn.Module = (
            SetEncoder(self.n_features, owner, width)
            if encoder == "set"
            else mlp(len(owner), width, width)
        )
        self.classifier = linear(width, len(prior))
        # Evidence that adds up over features needs few rows, so it gets a path of its own.
        self.additive = linear(len(owner), len(prior)) if encoder == "sum" else None
        n_state = width + self.n_features + 2 * len(prior) + 1 + N_CONDITIONS
        self.q_body = mlp(n_state, Q_WIDTH, Q_WIDTH)
        self.q_head = linear(Q_WIDTH, 2 * n_groups + 3)
        self.to_empty(device="cpu")
        self.register_buffer("log_prior", torch.from_numpy(np.log(prior)), persistent=False)

    @torch.no_grad()
    def initialize(self, seed: int) -> None:
        draw_weights(self, seed)
        if isinstance(self.encoder, SetEncoder):
            self.encoder.scale_initial_weights()
        if self.additive is not None:
            self.additive.weight.zero_()
        self.q_head.weight.zero_()
        self.q_head.bias[-3], self.q_head.bias[-2] = GAIN_BIAS, FUTURE_BIAS

    def classify(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Log probabilities, which are the prior's when nothing is known, and the encoding."""
        code = self.encoder(inputs)
        evidence = self.classifier(code)
        if self.additive is not None:
            evidence = evidence + self.additive(inputs)
        informed = inputs[:, : self.n_features].amax(dim=1, keepdim=True)
        return (self.log_prior + informed * evidence).log_softmax(dim=1), code

    def forward(self, inputs: Tensor, conditions: Tensor) -> NetworkOutput:
        return self.evaluate(inputs, conditions, *self.classify(inputs))

    def evaluate(
        self, inputs: Tensor, conditions: Tensor, log_proba: Tensor, code: Tensor
    ) -> NetworkOutput:
        """The Q function, given what `classify` made of the inputs."""
        belief = log_proba.detach()
        proba = belief.exp()
        entropy = -(proba * belief).sum(dim=1, keepdim=True)
        known = inputs[:, : self.n_features]
        state = [code, known, 3 * proba, belief.clamp(min=-8) / 4, entropy, conditions]
        hidden = self.q_body(torch.cat(state, dim=1))
        outputs = self.q_head(hidden).split([self.n_groups] * 2 + [1] * 3, dim=1)
        gain, future, any_gain, any_future, stop = outputs
        return NetworkOutput(log_proba, entropy, gain + any_gain, future + any_future, stop)
