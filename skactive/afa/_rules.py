"""A short tree of rules that imitates a policy.

An ordinary decision tree would not do: a rule may read only what the rules above it have bought.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from skactive._typing import BoolArray, FloatArray, IntArray

N_PLANS = 48  # the commonest, among which a leaf chooses
OVERGROWTH = 3  # a split may pay only after further ones, so the tree grows larger, and is pruned
MIN_LEAF_GAIN = 0.002  # the share of the rows that a further leaf must add to those followed


class Behavior(NamedTuple):
    """What a policy did with some rows. Free features are left out of the purchases."""

    values: FloatArray  # (n, features)
    available: BoolArray  # (n, groups)
    bought: BoolArray  # (n, groups)
    order: IntArray  # (n, groups) padded with -1
    label: IntArray  # (n,)

    def take(self, rows: IntArray) -> "Behavior":
        return Behavior._make(part[rows] for part in self)


class Question(NamedTuple):
    """Whether a number is at most `value`, or a category is `value`."""

    column: int
    value: float
    is_category: bool
    if_missing: bool

    def answers(self, values: FloatArray) -> BoolArray:
        cells = values[:, self.column]
        holds = cells == self.value if self.is_category else cells <= self.value
        return np.where(np.isnan(cells), self.if_missing, holds)


@dataclass(eq=False)
class Node:
    """Buys until it has all of `bought`, then predicts `label` or asks a question."""

    bought: tuple[int, ...]  # groups, from the root on
    label: int = -1
    question: Question | None = None
    branches: tuple["Node", ...] = ()  # for yes and for no

    def leaves(self, values: FloatArray, rows: IntArray) -> Iterator[tuple["Node", IntArray]]:
        """Each leaf with those of `rows` that reach it."""
        if self.question is None:
            yield self, rows
            return
        yes = self.question.answers(values[rows])
        for branch, side in zip(self.branches, (yes, ~yes), strict=True):
            yield from branch.leaves(values, rows[side])


def same_purchases(behavior: Behavior, plans: list[tuple[int, ...]]) -> BoolArray:
    """Whether buying what it can of each plan gives a row what the policy bought: (n, plans)."""
    planned = np.zeros((behavior.bought.shape[1], len(plans)), dtype=np.float32)
    for index, plan in enumerate(plans):
        planned[list(plan), index] = 1
    passed_over = behavior.available & ~behavior.bought
    return behavior.bought @ (1 - planned) + passed_over @ planned == 0


class _Split(NamedTuple):
    gain: float
    bought: tuple[int, ...]
    question: Question


@dataclass(eq=False)
class _Shoot:
    """A node of the overgrown tree: its rows, its best form as a leaf, and its best split."""

    rows: IntArray
    leaf: Node
    merit: float
    split: _Split | None
    branches: list["_Shoot"] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class TreeBuilder:
    """Finds the tree that gives the most rows the policy's own purchases and class."""

    behavior: Behavior
    groups: list[IntArray]  # the columns of each
    free: IntArray  # the columns that are known from the start
    categorical: BoolArray

    def build(self, max_leaves: int) -> Node:
        root = self._shoot(np.arange(len(self.behavior.label)), ())
        ticket = count()
        queue = [(0.0, next(ticket), root)]
        for _ in range(OVERGROWTH * max_leaves):
            if not queue or (split := (shoot := heapq.heappop(queue)[2]).split) is None:
                break
            yes = split.question.answers(self.behavior.values[shoot.rows])
            shoot.branches = [self._shoot(shoot.rows[side], split.bought) for side in (yes, ~yes)]
            for branch in shoot.branches:
                if branch.split is not None:
                    heapq.heappush(queue, (-branch.split.gain, next(ticket), branch))
        rarest = min(Counter(self.behavior.label).values())
        price = max(min(MIN_LEAF_GAIN * len(root.rows), rarest / 2), 0.5)
        trees = _prunings(root, max_leaves)
        return trees[max(trees, key=lambda size: trees[size][0] - price * size)][1]

    def _shoot(self, rows: IntArray, bought: tuple[int, ...]) -> _Shoot:
        here = self.behavior.take(rows)
        plans, labels = _common_plans(here)

        classes, class_of_plan = np.unique(labels, return_inverse=True)
        in_class = here.label[:, None] == classes

        def matches(prefix: tuple[int, ...]) -> BoolArray:
            """Whether each row follows each plan, and then whether it has each class."""
            same = same_purchases(here, [prefix + plan for plan in plans])
            return np.column_stack([same & in_class[:, class_of_plan], in_class])

        totals = matches(bought).sum(axis=0)
        # A row that gets only the policy's class counts for half.
        merits = (totals[: len(plans)] + totals[len(plans) :][class_of_plan]) / 2
        best = int(merits.argmax())
        route = tuple(dict.fromkeys(bought + plans[best]))
        splits = []
        for length in range(len(bought), len(route) + 1):
            followed = matches(route[:length])
            # A column is best asked about as soon as it is known.
            groups = bought if length == len(bought) else route[length - 1 : length]
            columns = [j for group in groups for j in self.groups[group]]
            for j in [*columns, *(self.free if length == len(bought) else [])]:
                for purity, question in self._questions(j, here.values[:, j], followed):
                    splits.append(
                        _Split(purity - totals @ totals / len(rows), route[:length], question)
                    )
        split = max(splits, key=lambda each: each.gain, default=None)
        pays = split is not None and split.gain > 1e-9 and merits[best] < len(rows)
        return _Shoot(rows, Node(route, int(labels[best])), merits[best], split if pays else None)

    def _questions(
        self, column: int, cells: FloatArray, followed: BoolArray
    ) -> Iterator[tuple[float, Question]]:
        """The best question on a column, by Gini's purity, for each way to take missing cells."""
        is_missing, is_category = np.isnan(cells), bool(self.categorical[column])
        levels, positions = np.unique(cells[~is_missing], return_inverse=True)
        if not len(levels):
            return
        # The last column counts the rows.
        tallies = np.column_stack([followed, np.ones(len(cells))])
        yes = np.zeros((len(levels), tallies.shape[1]))
        np.add.at(yes, positions, tallies[~is_missing])
        yes = yes if is_category else yes.cumsum(axis=0)
        for if_missing in (False, True) if is_missing.any() else (False,):
            first = yes + if_missing * tallies[is_missing].sum(axis=0)
            sides = np.array([first, tallies.sum(axis=0) - first])
            sizes = sides[:, :, -1]
            purity = (np.square(sides[:, :, :-1]).sum(axis=2) / sizes.clip(min=1)).sum(axis=0)
            best = int(np.where(sizes.all(axis=0), purity, -1).argmax())
            if sizes[:, best].all():
                value = (
                    levels[best]
                    if is_category
                    else _cut(*np.append(levels, np.inf)[best : best + 2])
                )
                yield purity[best], Question(int(column), float(value), is_category, if_missing)


def _common_plans(behavior: Behavior) -> tuple[list[tuple[int, ...]], IntArray]:
    """The commonest sets of purchases with a class, each set in its commonest order."""
    routes = Counter(
        (tuple(order[order >= 0].tolist()), label)
        for order, label in zip(behavior.order, behavior.label, strict=True)
    )
    totals: Counter[tuple[frozenset[int], int]] = Counter()
    usual: dict[tuple[frozenset[int], int], tuple[int, ...]] = {}
    for (route, label), n_rows in routes.most_common():
        totals[frozenset(route), label] += n_rows
        usual.setdefault((frozenset(route), label), route)
    common = [plan for plan, _ in totals.most_common(N_PLANS)]
    return [usual[plan] for plan in common], np.array([label for _, label in common])


def _cut(low: float, high: float) -> float:
    """A number with few digits that is at least `low` and below `high`."""
    if high == np.inf:
        return high
    rounded = (float(f"{x:.{n}g}") for n in range(1, 13) for x in (low, (low + high) / 2))
    return next((x for x in rounded if low <= x < high), low)


def _prunings(shoot: _Shoot, max_leaves: int) -> dict[int, tuple[float, Node]]:
    """For each number of leaves, the subtree that follows the policy best, with its merit."""
    best = {1: (shoot.merit, shoot.leaf)}
    if not shoot.branches or shoot.split is None:
        return best
    yes, no = (_prunings(branch, max_leaves - 1) for branch in shoot.branches)
    for size_yes, (n_yes, node_yes) in yes.items():
        for size_no, (n_no, node_no) in no.items():
            size = size_yes + size_no
            if size <= max_leaves and n_yes + n_no > best.get(size, (-1,))[0]:
                node = Node(shoot.split.bought, -1, shoot.split.question, (node_yes, node_no))
                best[size] = n_yes + n_no, node
    return best
