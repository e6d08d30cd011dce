"""The agent: the episodes that it acts in, its network, and the policy that buys features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from scipy.special import entr, softmax
from torch import Tensor, nn

from skactive._typing import BoolArray, FloatArray, IntArray
from skactive.afa._columns import Basis
from skactive.afa._prices import Prices

STOP = -1
ROUNDING = 1e-12  # so that three tests at 0.1 fit a budget of 0.3

Q_WIDTH = 128
# Q starts low: an overestimate buys too much, and bootstrapping corrects it slowly.
GAIN_BIAS, FUTURE_BIAS = -2.0, -3.0

N_LEVELS = 8
N_CONDITIONS = 2 * N_LEVELS + 1
CHUNK_CELLS = 2**20

#: Given rows and the group that each wants, writes values or their absence into the episodes.
Fetcher: TypeAlias = Callable[[IntArray, IntArray], None]


@dataclass(eq=False)
class Episodes:
    """The state of many rows that buy features in parallel, one episode a row."""

    prices: Prices
    scores: FloatArray  # (n, features) standardized values, which count only where `known`
    available: BoolArray  # (n, features)
    known: BoolArray  # (n, features)
    cost_weight: FloatArray  # (n,)
    budget: FloatArray  # (n,) the most that the known cells may cost

    def __len__(self) -> int:
        return len(self.known)

    def __getitem__(self, rows: IntArray) -> "Episodes":
        return Episodes(self.prices, *(array[rows] for array in self._arrays()))

    def __setitem__(self, rows: IntArray, other: "Episodes") -> None:
        for array, new in zip(self._arrays(), other._arrays(), strict=True):
            array[rows] = new

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.scores, self.available, self.known, self.cost_weight, self.budget

    def budget_left(self) -> FloatArray:
        """What each row may still spend."""
        return np.maximum(self.budget * (1 + ROUNDING) - self.prices.cost_of(self.known), 0)

    def valid_actions(self) -> tuple[FloatArray, BoolArray]:
        """Each group's price, and whether it is unbought, available and affordable.

        The price ignores availability, so that a cell which is never bought has no influence.
        """
        price = self.prices.marginal_costs(self.known)
        wanted = self.prices.by_group(np.logical_or, self.available & ~self.known)
        return price, wanted & (price <= self.budget_left()[:, None])

    def cells(self, groups: IntArray) -> BoolArray:
        """The cells that one group a row would add. `STOP` adds none."""
        return (self.prices.group_of == groups[:, None]) & self.available & ~self.known


def _linear(n_in: int, n_out: int) -> nn.Linear:
    # On a real device the constructor would draw from torch's global generator.
    return nn.Linear(n_in, n_out, device="meta", dtype=torch.float32)


def _mlp(*widths: int) -> nn.Sequential:
    layers = (layer for pair in pairwise(widths) for layer in (_linear(*pair), nn.ReLU()))
    return nn.Sequential(*layers)


class SetEncoder(nn.Module):
    """Shim, Hwang and Yang's encoder: a reading block, then an LSTM that attends to memories."""

    READER = 32
    MEMORY = 16
    ROUNDS = 5

    def __init__(self, n_features: int, owner: IntArray, width: int) -> None:
        super().__init__()
        self.n_features = n_features
        self.owner = owner
        self.embed = _linear(len(owner), self.READER)
        self.read = nn.Sequential(
            nn.ReLU(), _mlp(self.READER, self.READER), _linear(self.READER, self.MEMORY)
        )
        self.process = nn.LSTMCell(self.MEMORY, self.MEMORY, device="meta", dtype=torch.float32)
        self.write = _mlp(2 * self.MEMORY, width)

    def scale_initial_weights(self) -> None:
        """Enlarge freshly drawn weights, or the signal would die out over so many layers."""
        for weights in self.parameters():
            weights.mul_(6**0.5)
        self.embed.weight.mul_((len(self.owner) / 6) ** 0.5)  # a pair has only two nonzero inputs

    def forward(self, inputs: Tensor) -> Tensor:
        known = inputs[:, : self.n_features] > 0
        memories = self.memories(inputs, known)
        query = cell = readout = inputs.new_zeros(len(inputs), self.MEMORY)
        for _ in range(self.ROUNDS):
            query, cell = self.process(readout, (query, cell))
            match = (memories * query[:, None]).sum(dim=2).masked_fill(~known, -1e9)
            readout = (match.softmax(dim=1)[:, :, None] * memories).sum(dim=1)
        return self.write(torch.cat([query, readout], dim=1))

    def memories(self, inputs: Tensor, known: Tensor) -> Tensor:
        """Read each known (feature, value) pair, as (n, features, MEMORY) with zeros elsewhere."""
        rows, columns = inputs.nonzero(as_tuple=True)
        features = torch.tensor(self.owner, device=inputs.device)[columns]
        pair = (known.flatten().cumsum(0) - 1)[rows * self.n_features + features]
        terms = inputs[rows, columns, None] * self.embed.weight.T.index_select(0, columns)
        embedded = inputs.new_zeros(int(known.sum()), self.READER).index_add(0, pair, terms)
        empty = inputs.new_zeros(*known.shape, self.MEMORY)
        return empty.index_put((known,), self.read(embedded + self.embed.bias))


class Settings(NamedTuple):
    """The plain values that, with the arrays, define an agent."""

    policy: str
    encoder: str
    reward: str
    width: int
    discount: float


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
            else _mlp(len(owner), width, width)
        )
        self.classifier = _linear(width, len(prior))
        # Evidence that adds up over features needs few rows, so it gets a path of its own.
        self.additive = _linear(len(owner), len(prior)) if encoder == "sum" else None
        n_state = width + self.n_features + 2 * len(prior) + 1 + N_CONDITIONS
        self.q_body = _mlp(n_state, Q_WIDTH, Q_WIDTH)
        self.q_head = _linear(Q_WIDTH, 2 * n_groups + 3)
        self.to_empty(device="cpu")
        self.register_buffer("log_prior", torch.from_numpy(np.log(prior)), persistent=False)

    @torch.no_grad()
    def initialize(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for weights in self.parameters():
            bound = weights.shape[1] ** -0.5 if weights.ndim == 2 else 0.0
            weights.uniform_(-bound, bound, generator=generator)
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
        log_proba, code = self.classify(inputs)
        belief = log_proba.detach()
        proba = belief.exp()
        entropy = -(proba * belief).sum(dim=1, keepdim=True)
        known = inputs[:, : self.n_features]
        state = [code, known, 3 * proba, belief.clamp(min=-8) / 4, entropy, conditions]
        hidden = self.q_body(torch.cat(state, dim=1))
        outputs = self.q_head(hidden).split([self.n_groups] * 2 + [1] * 3, dim=1)
        gain, future, any_gain, any_future, stop = outputs
        return NetworkOutput(log_proba, entropy, gain + any_gain, future + any_future, stop)


class Observation(NamedTuple):
    """All that the policy may see of a batch of episodes."""

    inputs: Tensor  # (n, inputs) the known values
    conditions: Tensor  # (n, N_CONDITIONS) the cost weight and the budget left
    weighted_cost: Tensor  # (n, groups) each price, in nats
    price: Tensor  # (n, groups) each price, as a multiple of the cheapest
    allowed: Tensor  # (n, groups)


class ActionValues(NamedTuple):
    """The Q-values of an observation, and the terms behind them, in nats."""

    output: NetworkOutput
    max_gain: Tensor  # (n, 1) a bound on the information still to be had
    gain: Tensor  # (n, groups) the information expected from each purchase alone
    buy: Tensor  # (n, groups) Q of each purchase
    stop: Tensor  # (n, 1) Q of stopping


@dataclass(eq=False)
class Agent:
    """Everything that a fitted model needs to buy features and to predict."""

    settings: Settings
    basis: Basis
    prices: Prices
    prior: FloatArray
    sharpness: float = 1.0  # the inverse temperature of the reported probabilities

    def __post_init__(self) -> None:
        self.network = Network(
            self.settings, self.basis.input_owner, self.prices.n_groups, self.prior
        )

    def load(self, weights: dict[str, Tensor]) -> None:
        """Take trained weights. In float64, a row's result does not depend on its batch."""
        # Copying and widening in one step fails on Apple's MPS, which has no float64.
        on_cpu = {name: part.cpu() for name, part in weights.items()}
        self.network.double().requires_grad_(False).load_state_dict(on_cpu)

    @cached_property
    def prior_entropy(self) -> float:
        return max(float(entr(self.prior).sum()), 1e-3)

    @cached_property
    def weight_range(self) -> tuple[float, float]:
        """Cost weights from where nearly all is worth buying to where nearly nothing is."""
        prices = self.prices.list_prices.clip(min=self.prices.cheapest)
        low, high = self.prior_entropy * np.array([0.002 / prices.max(), 0.3 / np.median(prices)])
        return low, high

    def chunks(self, n_rows: int) -> list[IntArray]:
        """Positions of rows, in pieces small enough to pass through the network at once."""
        size = max(CHUNK_CELLS // max(len(self.basis.input_owner), 256), 1)
        return np.array_split(np.arange(n_rows), -(-n_rows // size))

    def tensor(self, array: np.ndarray) -> Tensor:
        """`array` on the network's device, and in its precision if it holds floats."""
        like = self.network.log_prior
        dtype = like.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=like.device)

    def classify(self, scores: FloatArray, known: np.ndarray) -> Tensor:
        """Log probabilities from the `known` cells."""
        return self.network.classify(self.tensor(self.basis.expand(scores, known)))[0]

    def observe(self, episodes: Episodes) -> Observation:
        price, allowed = episodes.valid_actions()
        inputs = self.basis.expand(episodes.scores, episodes.known)
        weighted, relative = episodes.cost_weight[:, None] * price, price / self.prices.cheapest
        arrays = inputs, self._conditions(episodes), weighted, relative, allowed
        return Observation(*map(self.tensor, arrays))

    def _conditions(self, episodes: Episodes) -> FloatArray:
        """The cost weight and the budget left, as thermometer codes on log scales."""
        low, high = self.weight_range
        weight = np.log(episodes.cost_weight.clip(low, high) / low) / np.log(high / low)
        # Rounding down makes budgets that buy the same look the same.
        purchases = np.floor(episodes.budget_left() / self.prices.cheapest).clip(min=1)
        room = np.log(purchases) / np.log(max(self.prices.total / self.prices.cheapest, 2))
        levels = np.arange(N_LEVELS)
        codes = [(N_LEVELS * share[:, None] - levels).clip(0, 1) for share in (weight, room)]
        return 2 * np.column_stack([*codes, purchases == 1]) - 1

    def action_values(self, obs: Observation) -> ActionValues:
        output = self.network(obs.inputs, obs.conditions)
        # Information is at most the entropy. The margin is for an overconfident classifier.
        max_gain = 1.25 * output.entropy + 1e-3
        gain = max_gain * output.gain.sigmoid()
        stop = torch.zeros_like(output.stop)
        if self.settings.policy == "greedy":
            value = gain
        elif self.settings.reward == "step":
            value = gain + self.settings.discount * max_gain * output.future.sigmoid()
        else:
            # Both start at the log loss expected now.
            value = output.future - FUTURE_BIAS - output.entropy
            stop = output.stop - output.entropy
        return ActionValues(output, max_gain, gain, value - obs.weighted_cost, stop)

    def best_purchase(self, obs: Observation, values: ActionValues) -> tuple[Tensor, Tensor]:
        """The best allowed group of each row, and whether buying it beats stopping."""
        free = obs.price == 0
        rank = values.gain / obs.price if self.settings.policy == "greedy" else values.buy
        rank = rank.masked_fill(free, torch.inf).masked_fill(~obs.allowed, -torch.inf)
        best = rank.argmax(dim=1, keepdim=True)
        buys = obs.allowed & (free | (values.buy > values.stop))
        return best[:, 0], buys.gather(1, best)[:, 0]

    @torch.no_grad()
    def decide(self, episodes: Episodes, rows: IntArray) -> tuple[IntArray, FloatArray]:
        """The next group, or `STOP`, for each of `rows`, and their log probabilities now."""
        groups, log_proba = [], []
        for chunk in self.chunks(len(rows)):
            obs = self.observe(episodes[rows[chunk]])
            values = self.action_values(obs)
            best, buys = self.best_purchase(obs, values)
            groups.append(best.where(buys, STOP).cpu().numpy())
            log_proba.append(values.output.log_proba.cpu().numpy())
        return np.concatenate(groups), np.concatenate(log_proba)

    def run_episodes(
        self, episodes: Episodes, fetcher: Fetcher | None = None
    ) -> tuple[IntArray, FloatArray]:
        """Run `episodes` to their end, in place. Return the order and the log probabilities."""
        order = np.full((len(episodes), self.prices.n_groups), STOP)
        n_bought = np.zeros(len(episodes), dtype=int)
        log_proba = np.empty((len(episodes), len(self.prior)))
        rows: IntArray = np.arange(len(episodes))
        while len(rows):
            groups, log_proba[rows] = self.decide(episodes, rows)
            rows, groups = rows[groups != STOP], groups[groups != STOP]
            if fetcher is not None:
                fetcher(rows, groups)
            cells = episodes[rows].cells(groups)
            episodes.known[rows] |= cells
            arrived = cells.any(axis=1)
            order[rows[arrived], n_bought[rows[arrived]]] = groups[arrived]
            n_bought[rows] += arrived
        return order, log_proba

    def calibrated(self, log_proba: FloatArray, sharpness: float | None = None) -> FloatArray:
        """Probabilities with the evidence, but not the prior, scaled by `sharpness`."""
        sharpness = self.sharpness if sharpness is None else sharpness
        return softmax(sharpness * log_proba + (1 - sharpness) * np.log(self.prior), axis=1)
