"""What can be bought and what it costs, and the checks of the parameters that say so."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import compress
from numbers import Integral, Real
from typing import Any

import numpy as np

from skactive._checks import check_number
from skactive._typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Prices:
    """The price list. A feature that the user put in no group is a group of its own."""

    costs: FloatArray  # (features,) the price of each feature on its own
    group_of: IntArray  # (features,)
    shares: BoolArray  # (features, fees) which features include each shared fee
    fees: FloatArray  # (fees,)

    @cached_property
    def n_groups(self) -> int:
        return int(self.group_of.max()) + 1

    @cached_property
    def groups(self) -> list[IntArray]:
        return [np.flatnonzero(self.group_of == group) for group in range(self.n_groups)]

    @cached_property
    def mean_cost(self) -> float:
        return float(self.costs.mean()) or 1.0

    @cached_property
    def list_prices(self) -> FloatArray:
        """The price of each group as a first purchase."""
        return self.marginal_costs(np.zeros((1, len(self.costs)), dtype=bool))[0]

    @cached_property
    def cheapest(self) -> float:
        """The lowest list price above zero."""
        paid = self.list_prices[self.list_prices > 0]
        return float(paid.min()) if len(paid) else 1.0

    @cached_property
    def least(self) -> float:
        """The lowest price that a group with a list price can fall to, once its fees are paid."""
        own = self.by_group(np.add, self._own_costs[None])[0]
        return float(own[self.list_prices > 0].min(initial=self.cheapest))

    @cached_property
    def total(self) -> float:
        """The cost of a whole row."""
        return float(self.cost_of(np.ones((1, len(self.costs)), dtype=bool))[0])

    def equals(self, other: "Prices") -> bool:
        return all(map(np.array_equal, astuple(self), astuple(other)))

    def cost_of(self, cells: BoolArray) -> FloatArray:
        """What each row's `cells` cost together."""
        return cells @ self._own_costs + (cells @ self.shares) @ self.fees

    def marginal_costs(self, known: BoolArray) -> FloatArray:
        """What it would cost to complete each group, as (rows, groups)."""
        own = self.by_group(np.add, ~known * self._own_costs)
        if not len(self.fees):
            return own
        return own + (~(known @ self.shares) * self.fees) @ self._fees_of_groups

    def by_group(self, reduce: np.ufunc, cells: np.ndarray) -> np.ndarray:
        """Reduce (rows, features) to (rows, groups)."""
        order, starts = self._segments
        if self.n_groups == len(order):  # reduceat is slow on segments of one
            return cells[:, order]
        return reduce.reduceat(cells[:, order], starts, axis=1)

    @cached_property
    def _segments(self) -> tuple[IntArray, IntArray]:
        order = np.argsort(self.group_of, kind="stable")
        return order, np.searchsorted(self.group_of[order], np.arange(self.n_groups))

    @cached_property
    def _own_costs(self) -> FloatArray:
        return self.costs - self.shares @ self.fees

    @cached_property
    def _fees_of_groups(self) -> FloatArray:
        return self.by_group(np.logical_or, self.shares.T).astype(float)


def read_prices(costs: Any, groups: Any, shared_costs: Any, names: Sequence[str]) -> Prices:
    """Check the estimator's price parameters against the columns `names`."""
    each = _read_costs(costs, names)
    return Prices(each, _read_groups(groups, names), *_read_fees(shared_costs, each, names))


def name_groups(prices: Prices, groups: Any, names: Sequence[str]) -> list[str]:
    """The user's name for each group, or else the names of its columns."""
    given = [str(name) for name in groups] if isinstance(groups, Mapping) else []
    for name, group in zip(given, prices.groups, strict=False):
        if name in names and names.index(name) not in group:
            raise ValueError(f"The group {name!r} has the name of a column outside it. Rename it.")
    return given + [" + ".join(names[j] for j in group) for group in prices.groups[len(given) :]]


def find_columns(
    columns: Any, names: Sequence[str], *, source: str, groups: Mapping[str, IntArray] | None = None
) -> IntArray:
    """The positions of `columns`, which are names, positions or the names of `groups`."""
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        raise ValueError(
            f"{source} needs a list of columns, but got {columns!r}. Write [{columns!r}] for "
            "a single column."
        )
    named = {**(groups or {}), **{name: [j] for j, name in enumerate(names)}}
    found = [_find_column(column, named, len(names), source) for column in columns]
    # Flags of 0 and 1 would otherwise pass for the first two positions.
    counts = Counter(part[0] for part in found if len(part) == 1)
    if repeated := [names[j] for j, count in counts.items() if count > 1]:
        raise ValueError(
            f"{source} lists {repeated} more than once. List each column once: integers are "
            "read as positions, not as flags."
        )
    return np.array([j for part in found for j in part], dtype=np.intp)


def _find_column(column: Any, named: Mapping[str, Any], n_columns: int, source: str) -> list[int]:
    if isinstance(column, str) and column in named:
        return list(named[column])
    if isinstance(column, Integral) and not isinstance(column, bool):
        if list(named.get(str(column), [column])) != [column]:
            raise ValueError(
                f"{source} has the position {column}, which is also the name of another column. "
                f"Write '{column}' for the column of that name."
            )
        if 0 <= int(column) < n_columns:
            return [int(column)]
    shown = ", ".join(list(named)[:20]) + (", ..." if len(named) > 20 else "")
    raise ValueError(
        f"{source} has the unknown column {column!r}. Use a position from 0 to "
        f"{n_columns - 1}, or one of the names {shown}. In a Pipeline, names survive only "
        "with set_output(transform='pandas')."
    )


def _read_costs(costs: Any, names: Sequence[str]) -> FloatArray:
    if costs is None:
        return np.ones(len(names))
    if hasattr(costs, "items"):  # a dict or a pandas Series
        costs = _costs_in_column_order(dict(costs.items()), names)
    try:
        each = np.array(costs, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"costs must be numbers, one for each feature: {error}.") from error
    if each.shape != (len(names),):
        raise ValueError(
            f"costs has shape {each.shape}, but X has {len(names)} features. Give one cost for "
            "each feature; a group costs the sum of its features."
        )
    for name, cost in zip(names, each, strict=True):
        _check_amount(cost, f"The cost of {name!r}")
    return each


def _costs_in_column_order(costs: Mapping[Any, Any], names: Sequence[str]) -> list[Any]:
    positions = find_columns(costs, names, source="costs").tolist()
    by_position = dict(zip(positions, costs.values(), strict=True))
    if missing := [name for j, name in enumerate(names) if j not in by_position]:
        raise ValueError(f"costs has no price for {missing}. Give 0 for a feature that is free.")
    return [by_position[j] for j in range(len(names))]


def _check_amount(amount: float, subject: str) -> None:
    if not 0 <= amount < np.inf:
        raise ValueError(
            f"{subject} is {amount}, but costs must be finite and not negative. Use 0 for what "
            "is free, and NaN in X for what cannot be had."
        )


def _membership(sets: Iterable[Any], names: Sequence[str], source: str) -> BoolArray:
    """Disjoint, non-empty `sets` of columns as a (features, sets) matrix."""
    positions = [find_columns(columns, names, source=f"Each entry of {source}") for columns in sets]
    members = np.zeros((len(names), len(positions)), dtype=bool)
    for index, columns in enumerate(positions):
        if not len(columns):
            raise ValueError(f"Entry {index} of {source} is empty. Remove it.")
        members[columns, index] = True
    if repeated := list(compress(names, members.sum(axis=1) > 1)):
        raise ValueError(f"{source} overlap in {repeated}. Put each column in one entry at most.")
    return members


def _read_groups(groups: Any, names: Sequence[str]) -> IntArray:
    if groups is None:
        return np.arange(len(names))
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise ValueError(f"groups must be a list or a dict of column lists, got {groups!r}.")
    sets = groups.values() if isinstance(groups, Mapping) else groups
    members = _membership(sets, names, "groups")
    alone = ~members.any(axis=1)
    n_listed = members.shape[1]
    return np.where(alone, n_listed + alone.cumsum() - 1, members @ np.arange(n_listed))


def _read_fees(
    shared_costs: Any, costs: FloatArray, names: Sequence[str]
) -> tuple[BoolArray, FloatArray]:
    if isinstance(shared_costs, Mapping):
        shared_costs = shared_costs.items()
    try:
        pairs = [] if shared_costs is None else [(tests, float(fee)) for tests, fee in shared_costs]
    except (TypeError, ValueError) as error:
        raise ValueError(
            "shared_costs must be a list of (columns, amount) pairs, such as "
            f"[(['glucose', 'sodium'], 2.1)], got {shared_costs!r}."
        ) from error
    shares = _membership([columns for columns, _ in pairs], names, "shared_costs")
    fees = np.array([fee for _, fee in pairs])
    for fee in fees:
        _check_amount(fee, "A shared cost")
    if too_cheap := list(compress(names, shares @ fees > costs)):
        raise ValueError(
            f"The shared cost of {too_cheap} is more than their cost. Give in costs the price of "
            "each test on its own, with the shared part included."
        )
    return shares, fees


def read_cost_weight(cost_weight: Any, auto: float) -> float:
    check_number(cost_weight, "cost_weight", zero=True, auto=True)
    return auto if cost_weight == "auto" else float(cost_weight)


def read_budget(budget: Any) -> float:
    if not (isinstance(budget, Real) and budget == np.inf):
        check_number(budget, "budget", zero=True, optional=True)
    return np.inf if budget is None else float(budget)


def cell_mask(
    cells: Any, n_rows: int, names: Sequence[str], groups: Mapping[str, IntArray], source: str
) -> BoolArray:
    """None, a list of columns and groups, or a Boolean mask, as (n_rows, features)."""
    mask = np.zeros((n_rows, len(names)), dtype=bool)
    if cells is None:
        return mask
    given = np.asarray(list(cells.values()) if isinstance(cells, Mapping) else cells)
    if given.dtype != bool and given.ndim < 2 and not isinstance(cells, Mapping):
        mask[:, find_columns(cells, names, source=source, groups=groups)] = True
        return mask
    shapes = (), mask.shape[1:], mask[:1].shape, mask.shape
    if given.dtype != bool or given.shape not in shapes:
        raise ValueError(
            f"{source} has type {given.dtype} and shape {given.shape}, but must be a list of "
            f"columns, or a Boolean mask of shape {mask.shape[1:]} or {mask.shape}."
        )
    labels = list(cells.keys() if hasattr(cells, "keys") else getattr(cells, "columns", []))
    if labels and labels != list(range(len(names))):
        given = given[..., find_columns(map(str, labels), names, source=source).argsort()]
    return mask | given
