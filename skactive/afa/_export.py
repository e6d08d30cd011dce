"""A policy as text: a tree of rules, and how far to trust it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skactive._checks import check_count
from skactive._typing import BoolArray, FloatArray, Rows
from skactive._utils import counted
from skactive.afa._agent import STOP
from skactive.afa._classifier import AFAClassifier, check_model
from skactive.afa._rules import Behavior, Node, Question, TreeBuilder, same_purchases
from skactive.afa._wording import Wording, amount

MAX_BUILDING_ROWS = 5000
MIN_ROWS_TO_HOLD_OUT = 150
MAX_LEAVES = 100
FAITHFUL = 0.8


def export_text(
    classifier: AFAClassifier,
    X: Rows,
    *,
    max_leaves: int = 12,
    units: Mapping[Any, str] | None = None,
) -> str:
    """The policy as a short tree of rules, with how faithful it is.

    The tree can be followed by hand: each rule reads only what is free or was bought above it. It
    follows the policy on a row if it buys the same features, in any order, and gives the same
    class. That is measured on all of `X`, and on a third of it that the tree was not made from.

    Parameters
    ----------
    classifier : AFAClassifier
        A fitted model. Its present settings are used.
    X : array-like or data frame of shape (n_samples, n_features)
        Typical rows, a few hundred or more. They need no labels.
    max_leaves : int, default=12
        The most leaves, up to 100. A leaf that would add very few rows is left out.
    units : mapping of column to str, default=None
        What to write after a column's values.

    Returns
    -------
    str
        The rules, and then their agreement with the policy.

    Examples
    --------
    >>> import pandas as pd
    >>> from skactive.afa import AFAClassifier, export_text
    >>> X = pd.DataFrame({"fever": [36.5, 37, 39, 40] * 20, "age": range(80)})
    >>> clf = AFAClassifier(random_state=0).fit(X, ["well", "well", "ill", "ill"] * 20)
    >>> print(export_text(clf, X, units={"fever": "°C"}))
    buy fever
    if fever <= 37 °C:
        predict well  (40 rows, cost 1, 100% followed)
    if fever > 37 °C:
        predict ill  (40 rows, cost 1, 100% followed)
    <BLANKLINE>
    With 2 leaves, the tree follows the policy on 100.0% of the 80 rows.
    ...
    """
    check_model(classifier)
    check_count(max_leaves, "max_leaves")
    if max_leaves > MAX_LEAVES:
        raise ValueError(f"max_leaves is {max_leaves}, but nobody can read over {MAX_LEAVES}.")
    wording, prices = Wording.of(classifier._columns, units), classifier._agent.prices
    values = classifier._encode(X)
    result = classifier._finish(classifier._start(values, None, None), values)
    is_paid = prices.list_prices > 0
    behavior = Behavior(
        values,
        available=prices.by_group(np.logical_or, ~np.isnan(values)) & is_paid,
        bought=prices.by_group(np.logical_or, result.mask) & is_paid,
        order=np.where(np.append(is_paid, False)[result.order], result.order, STOP),
        label=classifier.classes_.searchsorted(result.prediction),
    )
    rows = np.random.default_rng(0).permutation(len(values))
    n_used = len(rows) if len(rows) < MIN_ROWS_TO_HOLD_OUT else 2 * len(rows) // 3
    used, unused = np.split(rows, [min(n_used, MAX_BUILDING_ROWS)])
    free = np.flatnonzero(~is_paid[prices.group_of])
    builder = TreeBuilder(behavior.take(used), prices.groups, free, wording.columns.categorical)
    report = _Report(classifier, wording, behavior, builder.build(max_leaves))
    lines = [*report.rules(), "", *report.agreement(unused, result.cost.mean())]
    if not result.cost.any() and is_paid.any():
        lines.append(classifier._why_nothing())
    return "\n".join(lines)


@dataclass(eq=False)
class _Report:
    """A tree, run on all the rows."""

    classifier: AFAClassifier
    wording: Wording
    behavior: Behavior
    tree: Node

    def __post_init__(self) -> None:
        values, prices = self.behavior.values, self.classifier._agent.prices
        self.leaves = dict(self.tree.leaves(values, np.arange(len(values))))
        self.label = np.empty(len(values), dtype=int)
        self.cost: FloatArray = np.empty(len(values))
        self.same_purchases: BoolArray = np.empty(len(values), dtype=bool)
        for leaf, rows in self.leaves.items():
            cells = np.isin(prices.group_of, leaf.bought) & ~np.isnan(values[rows])
            self.label[rows], self.cost[rows] = leaf.label, prices.cost_of(cells)
            self.same_purchases[rows] = same_purchases(self.behavior.take(rows), [leaf.bought])[
                :, 0
            ]
        self.followed = self.same_purchases & (self.label == self.behavior.label)

    def rules(self, node: Node | None = None, n_bought: int = 0, indent: str = "") -> Iterator[str]:
        node = node or self.tree
        if new := node.bought[n_bought:]:
            yield f"{indent}buy {', '.join(self.classifier.group_names_[group] for group in new)}"
        if node.question is None:
            rows = self.leaves[node]
            yield (
                f"{indent}predict {self.classifier.classes_[node.label]}  "
                f"({counted(len(rows), 'row')}, cost {amount(self.cost[rows].mean())}, "
                f"{_percent(self.followed[rows], 0)} followed)"
            )
            return
        for branch, answer in zip(node.branches, (True, False), strict=True):
            yield f"{indent}if {self._condition(node.question, answer)}:"
            yield from self.rules(branch, len(node.bought), indent + "    ")

    def _condition(self, question: Question, answer: bool) -> str:
        column, value = question.column, question.value
        name, cells = self.wording.columns.names[column], self.behavior.values[:, column]
        if value == np.inf:
            return f"{name} is {'known' if answer else 'missing'}"
        others = np.setdiff1d(cells[~np.isnan(cells)], value)
        if question.is_category and not answer and len(others) != 1:
            test = f"is not {self.wording.value(column, value)}"
        elif question.is_category:
            test = f"is {self.wording.value(column, value if answer else others[0])}"
        elif value == 0 and np.all(others == 1):
            test = f"= {int(not answer)}"
        else:
            test = f"{'<=' if answer else '>'} {self.wording.value(column, value)}"
        takes_missing = answer == question.if_missing and np.isnan(cells).any()
        return f"{name} {test}" + " or is missing" * bool(takes_missing)

    def agreement(self, unused: np.ndarray, policy_cost: float) -> Iterator[str]:
        n_leaves, theirs = len(self.leaves), self.behavior.label
        yield (
            f"With {n_leaves} {'leaf' if n_leaves == 1 else 'leaves'}, the tree follows the policy "
            f"on {_percent(self.followed)} of the {counted(len(theirs), 'row')}."
        )
        if len(unused):
            yield (
                f"On the {len(unused):,} of them that it was not made from, it follows it on "
                f"{_percent(self.followed[unused])}."
            )
        yield (
            f"It buys the same for {_percent(self.same_purchases)}, and predicts the same for "
            f"{_percent(self.label == theirs)}."
        )
        # The common class alone can make a tree look faithful.
        shares = (
            f"{np.sum(self.label[theirs == k] == k):,} of {np.sum(theirs == k):,} for "
            f"{self.classifier.classes_[k]}"
            for k in np.unique(theirs)
        )
        yield f"Of the policy's predictions it repeats {', '.join(shares)}."
        costs = amount(self.cost.mean()), amount(policy_cost)
        yield f"Its mean cost is {costs[0]}, and the policy's {costs[1]}."
        if self.followed.mean() < FAITHFUL:
            yield "So the tree is only a sketch. Raise max_leaves, or let the policy buy less."


def _percent(holds: BoolArray, digits: int = 1) -> str:
    """Rounded down, so that 100% means all."""
    return f"{holds.sum() * 100 * 10**digits // len(holds) / 10**digits:.{digits}f}%"
