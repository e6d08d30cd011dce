"""The agent: the episodes that it acts in, and the policy that buys features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from scipy.special import entr, softmax
from torch import Tensor

from skactive._typing import BoolArray, FloatArray, IntArray
from skactive.afa._columns import Basis
from skactive.afa._networks import FUTURE_BIAS, N_LEVELS, Network, NetworkOutput, Settings
from skactive.afa._prices import Prices

STOP = -1
ROUNDING = 1e-12  # so that three tests at 0.1 fit a budget of 0.3
FIRST_SHARE = 0.024  # of the entropy, for a feature of mean cost
HORIZON = 40  # purchases that training looks at; on wide data a raw policy would make hundreds
CHUNK_CELLS = 2**20

#: Given rows and the group that each wants, writes values or their absence into the episodes.
Fetcher: TypeAlias = Callable[[IntArray, IntArray], None]


@dataclass(eq=False)
class Episodes:
    """The state of many rows that buy features in parallel, one episode a row."""

    ARRAYS = "scores", "available", "known", "cost_weight", "budget"

    prices: Prices
    scores: FloatArray  # (n, features) standardized values, which count only where `known`
    available: BoolArray  # (n, features)
    known: BoolArray  # (n, features)
    cost_weight: FloatArray  # (n,)
    budget: FloatArray  # (n,) the most that the known cells may cost
    upfront: float = 0.0  # what each row spends before the cost weight counts

    def __len__(self) -> int:
        return len(self.known)

    def __getitem__(self, rows: IntArray) -> "Episodes":
        return replace(self, **{name: getattr(self, name)[rows] for name in self.ARRAYS})

    def __setitem__(self, rows: IntArray, other: "Episodes") -> None:
        for name in self.ARRAYS:
            getattr(self, name)[rows] = getattr(other, name)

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

    def current_terms(self) -> "Episodes":
        """The episodes, but those that can still spend `upfront` have that budget and no weight."""
        if not self.upfront:
            return self
        early = replace(self, budget=np.minimum(self.budget, self.upfront))
        is_early = early.valid_actions()[1].any(axis=1)
        budget = np.where(is_early, early.budget, self.budget)
        return replace(self, cost_weight=np.where(is_early, 0, self.cost_weight), budget=budget)

    def cells(self, groups: IntArray, rows: IntArray | slice = slice(None)) -> BoolArray:
        """The cells that one group would add to each of `rows`. `STOP` adds none."""
        return (self.prices.group_of == groups[:, None]) & self.available[rows] & ~self.known[rows]


class Observation(NamedTuple):
    """All that the policy may see of a batch of episodes."""

    inputs: Tensor  # (n, inputs) the known values
    conditions: Tensor  # (n, N_CONDITIONS) the cost weight and the budget left
    weighted_cost: Tensor  # (n, groups) each price, in nats
    price: Tensor  # (n, groups) each price, as a multiple of the cheapest
    allowed: Tensor  # (n, groups)
    goes_on: Tensor  # (n, groups) false if nothing could be afforded after the purchase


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

    @property
    def counted_classes(self) -> BoolArray:
        """Which classes have a weight above 0."""
        return self.prior > 1e-9

    @cached_property
    def prior_entropy(self) -> float:
        return max(float(entr(self.prior).sum()), 1e-3)

    @cached_property
    def first_weight(self) -> float:
        """The cost weight that training dwells on, and a search starts from, if none is given."""
        return FIRST_SHARE * self.prior_entropy / self.prices.mean_cost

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
        least = self.prices.least if self.settings.sees_the_end else -np.inf
        goes_on = price <= episodes.budget_left()[:, None] - least
        arrays = inputs, self._conditions(episodes), weighted, relative, allowed, goes_on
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

    def action_values(self, obs: Observation, output: NetworkOutput | None = None) -> ActionValues:
        """The values of `obs`, from the network's `output` if that is at hand."""
        output = output or self.network(obs.inputs, obs.conditions)
        # Information is at most the entropy. The margin is for an overconfident classifier.
        max_gain = 1.25 * output.entropy + 1e-3
        gain = max_gain * output.gain.sigmoid()
        stop = torch.zeros_like(output.stop)
        if self.settings.policy == "greedy":
            value = gain
        elif self.settings.reward == "step":
            value = gain + self.settings.discount * max_gain * output.future.sigmoid() * obs.goes_on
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
            obs = self.observe(episodes[rows[chunk]].current_terms())
            values = self.action_values(obs)
            best, buys = self.best_purchase(obs, values)
            groups.append(best.where(buys, STOP).cpu().numpy())
            log_proba.append(values.output.log_proba.cpu().numpy())
        return np.concatenate(groups), np.concatenate(log_proba)

    def run_episodes(
        self, episodes: Episodes, fetcher: Fetcher | None = None, horizon: float = np.inf
    ) -> tuple[IntArray, FloatArray]:
        """Run `episodes` in place, to their end or to `horizon` purchases.

        Return the order of the purchases and the log probabilities.
        """
        order = np.full((len(episodes), self.prices.n_groups), STOP)
        n_bought = np.zeros(len(episodes), dtype=int)
        log_proba = np.empty((len(episodes), len(self.prior)))
        rows: IntArray = np.arange(len(episodes))
        while len(rows):
            groups, log_proba[rows] = self.decide(episodes, rows)
            buys = (groups != STOP) & (n_bought[rows] < horizon)
            rows, groups = rows[buys], groups[buys]
            if fetcher is not None:
                fetcher(rows, groups)
            cells = episodes.cells(groups, rows)
            episodes.known[rows] |= cells
            arrived = cells.any(axis=1)
            order[rows[arrived], n_bought[rows[arrived]]] = groups[arrived]
            n_bought[rows] += arrived
        return order, log_proba

    def calibrated(self, log_proba: FloatArray) -> FloatArray:
        return tempered(log_proba, self.prior, self.sharpness)


def tempered(log_proba: FloatArray, prior: FloatArray, sharpness: float) -> FloatArray:
    """Probabilities with the evidence, but not the prior, scaled by `sharpness`."""
    return softmax(sharpness * log_proba + (1 - sharpness) * np.log(prior), axis=-1)
