"""A network, with the rules that turn its outputs into purchases."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from scipy.special import entr, softmax
from torch import Tensor

from skactive._typing import FloatArray, IntArray
from skactive.afa._basis import Basis
from skactive.afa._environment import STOP, Episodes
from skactive.afa._networks import FUTURE_BIAS, Heads, Network
from skactive.afa._prices import Prices

N_LEVELS = 8
CHUNK_CELLS = 2**20

#: Given rows and the group that each wants, writes values or their absence into the episodes.
Courier: TypeAlias = Callable[[IntArray, IntArray], None]


class Observation(NamedTuple):
    """All that the policy may see of a batch of episodes."""

    inputs: Tensor  # (n, inputs) the known values
    terms: Tensor  # (n, 2 * N_LEVELS + 1) the cost weight and the budget left
    charge: Tensor  # (n, groups) each price, in nats
    price: Tensor  # (n, groups) each price, as a multiple of the cheapest
    allowed: Tensor  # (n, groups)


class Appraisal(NamedTuple):
    """What the network makes of an observation, in nats."""

    heads: Heads
    ceiling: Tensor  # (n, 1) a bound on the information still to be had
    gain: Tensor  # (n, groups) the information expected from each purchase alone
    buy: Tensor  # (n, groups) Q of each purchase
    stop: Tensor  # (n, 1) Q of stopping


class Settings(NamedTuple):
    """The plain values that, with the arrays, define an agent."""

    policy: str
    encoder: str
    reward: str
    width: int
    discount: float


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
            self.settings.encoder,
            owner=self.basis.input_owner,
            n_groups=self.prices.n_groups,
            n_terms=2 * N_LEVELS + 1,
            prior=self.prior,
            width=self.settings.width,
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
        price, allowed = episodes.offers()
        inputs = self.basis.expand(episodes.scores, episodes.known)
        charge = episodes.cost_weight[:, None] * price
        arrays = inputs, self._terms(episodes), charge, price / self.prices.cheapest, allowed
        return Observation(*map(self.tensor, arrays))

    def _terms(self, episodes: Episodes) -> FloatArray:
        """The cost weight and the budget left, as thermometer codes on log scales."""
        low, high = self.weight_range
        weight = np.log(episodes.cost_weight.clip(low, high) / low) / np.log(high / low)
        # Rounding down makes budgets that buy the same look the same.
        purchases = np.floor(episodes.left() / self.prices.cheapest).clip(min=1)
        room = np.log(purchases) / np.log(max(self.prices.total / self.prices.cheapest, 2))
        levels = np.arange(N_LEVELS)
        codes = [(N_LEVELS * share[:, None] - levels).clip(0, 1) for share in (weight, room)]
        return 2 * np.column_stack([*codes, purchases == 1]) - 1

    def appraise(self, seen: Observation) -> Appraisal:
        heads = self.network(seen.inputs, seen.terms)
        # Information is at most the entropy. The margin is for a classifier that is too sure.
        ceiling = 1.25 * heads.entropy + 1e-3
        gain = ceiling * heads.gain.sigmoid()
        stop = torch.zeros_like(heads.stop)
        if self.settings.policy == "greedy":
            worth = gain
        elif self.settings.reward == "step":
            worth = gain + self.settings.discount * ceiling * heads.future.sigmoid()
        else:
            # Both start at the log loss expected now.
            worth = heads.future - FUTURE_BIAS - heads.entropy
            stop = heads.stop - heads.entropy
        return Appraisal(heads, ceiling, gain, worth - seen.charge, stop)

    def best_purchase(self, seen: Observation, values: Appraisal) -> tuple[Tensor, Tensor]:
        """The best allowed group of each row, and whether buying it beats stopping."""
        free = seen.price == 0
        rank = values.gain / seen.price if self.settings.policy == "greedy" else values.buy
        rank = rank.masked_fill(free, torch.inf).masked_fill(~seen.allowed, -torch.inf)
        best = rank.argmax(dim=1, keepdim=True)
        pays = seen.allowed & (free | (values.buy > values.stop))
        return best[:, 0], pays.gather(1, best)[:, 0]

    @torch.no_grad()
    def decide(self, episodes: Episodes, rows: IntArray) -> tuple[IntArray, FloatArray]:
        """The next group, or `STOP`, for each of `rows`, and their log probabilities now."""
        groups, log_proba = [], []
        for chunk in self.chunks(len(rows)):
            seen = self.observe(episodes[rows[chunk]])
            values = self.appraise(seen)
            best, pays = self.best_purchase(seen, values)
            groups.append(best.where(pays, STOP).cpu().numpy())
            log_proba.append(values.heads.log_proba.cpu().numpy())
        return np.concatenate(groups), np.concatenate(log_proba)

    def play(
        self, episodes: Episodes, courier: Courier | None = None
    ) -> tuple[IntArray, FloatArray]:
        """Run `episodes` to their end, in place. Return the order and the log probabilities."""
        order = np.full((len(episodes), self.prices.n_groups), STOP)
        n_bought = np.zeros(len(episodes), dtype=int)
        log_proba = np.empty((len(episodes), len(self.prior)))
        rows: IntArray = np.arange(len(episodes))
        while len(rows):
            groups, log_proba[rows] = self.decide(episodes, rows)
            rows, groups = rows[groups != STOP], groups[groups != STOP]
            if courier is not None:
                courier(rows, groups)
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
