"""Hierarchical sampling: label within clusters until each is known to be pure."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import squareform

from skactive._checks import check_count, check_memory
from skactive._data import CandidateSet
from skactive._data.columns import FeatureMap
from skactive._data.pool import distinct
from skactive._numerics.distances import Points, as_points
from skactive._query import BatchStrategy, Context, Model, Picks
from skactive._typing import FloatArray, IntArray, Matrix, Rows
from skactive._utils import with_parameters


@dataclass(frozen=True)
class Pruning:
    """A cut through the tree. Arrays by node hold values for every node, cut or not."""

    node_of_leaf: IntArray
    label: IntArray  # by node: the commonest class, or its parent's where it has no labels
    priority: FloatArray  # by node: its share of the pool, times how impure it may be


@with_parameters
class Hierarchical(BatchStrategy):
    """Draw rows from the clusters of the pool that may still hold more than one class.

    A Ward tree is pruned where the labels so far show that splitting pays. A cluster of the pruning
    is drawn in proportion to its size times its possible impurity, and then a row uniformly within
    it. It uses the model's features and not its predictions, so it starts with no labels.

    Parameters
    ----------
    max_rows : int, default=1000
        The leaves of the tree. In a larger pool they are a fixed sample, and every other row
        belongs to its nearest leaf. Above 262,144 rows, a sample of that many stands for the pool.

    References
    ----------
    Dasgupta and Hsu, "Hierarchical sampling for active learning", 2008.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import Hierarchical
    >>> X, y = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    >>> learner = ActiveLearner(LogisticRegression(), "hierarchical", budget=30, random_state=0)
    >>> labels = Hierarchical().implied_labels(learner.fit(X, y).make_context(X))
    >>> float((labels == y).mean())
    1.0
    """

    needs_model = False
    requires = ("classifier", "single_output")

    _: KW_ONLY
    max_rows: int = 1_000

    def check(self, model: Model) -> None:
        check_count(self.max_rows, "max_rows", minimum=2)

    def choose_candidates(self, context: Context, n: int) -> IntArray:
        return context.candidates(max(CandidateSet.LARGE, n))

    def pick(self, context: Context, candidates: IntArray, n: int) -> Picks:
        pruning, nodes = self._prune(context, candidates)
        # Drawing a node and then a row is an exponential race, in which each node hands out its
        # rows in random order, at a rate of its priority.
        order = np.lexsort((context.rng.random(len(nodes)), nodes))
        waits = np.cumsum(context.rng.standard_exponential(len(nodes)))
        starts = np.searchsorted(nodes[order], nodes[order])
        times = np.empty(len(nodes))
        times[order] = waits - np.concatenate([[0], waits])[starts]
        priority = pruning.priority[nodes]
        picks, _ = context.top(-times / np.maximum(priority, 1e-30), candidates, n, by_cost=False)
        return picks, priority[np.searchsorted(candidates, picks)]

    def implied_labels(self, context: Context) -> np.ndarray:
        """A label for every pool row: the commonest in its cluster. They are guesses."""
        if not len(context.y_labeled):
            raise ValueError("No labels are implied before any is known. Teach the learner first.")
        pruning, nodes = self._prune(context, context.sample())
        return np.unique(context.y_labeled)[pruning.label[nodes]]

    def _prune(self, context: Context, positions: IntArray) -> tuple[Pruning, IntArray]:
        """The best pruning, and the node in it of each of `positions`."""
        everyone = CandidateSet(len(context.pool))  # sampled with a fixed seed, as in every round
        Z = context.features(everyone.sample(self.max_rows, seed=0))
        check_memory(2 * Z.shape[0] ** 2, job="The cluster tree", remedy="Lower max_rows.")
        leaves, chosen = as_points(Z, context.chosen_features())
        classes, labels = np.unique(context.y_labeled, return_inverse=True)
        counts = np.zeros((len(leaves), max(len(classes), 2)))
        np.add.at(counts, (chosen[: len(labels)].assign(leaves)[0], labels), 1)
        counted = everyone.sample(CandidateSet.LARGE, seed=0)
        rows = distinct(np.concatenate([counted, positions]))
        leaf = context.pool.values(partial(_leaf, context.feature_map, Z), rows)
        sizes = np.bincount(leaf[np.searchsorted(rows, counted)], minlength=len(leaves))
        pruning = prune(ward_tree(leaves), sizes, counts)
        return pruning, pruning.node_of_leaf[leaf[np.searchsorted(rows, positions)]]


def _leaf(features: FeatureMap, leaves: Matrix, X: Rows) -> IntArray:
    centres, points = as_points(leaves, features(X))
    return points.assign(centres)[0]


def ward_tree(leaves: Points) -> IntArray:
    """The two children of each inner node. Inner node i has the number `len(leaves) + i`."""
    from scipy.cluster.hierarchy import linkage  # slow to import

    if len(leaves) < 2:
        return np.empty((0, 2), dtype=int)
    distances = np.sqrt(np.maximum(squareform(leaves.squared_distances(leaves), checks=False), 0))
    return linkage(distances, "ward")[:, :2].astype(int)


def prune(children: IntArray, leaf_sizes: IntArray, leaf_counts: FloatArray) -> Pruning:
    """The pruning of least cost, given each leaf's rows and its labels of each class."""
    n_leaves = len(leaf_sizes)
    sizes, counts = (_subtree_sums(children, values) for values in (leaf_sizes, leaf_counts))
    lower, error = _node_errors(sizes, counts)
    cost = sizes * error
    is_split = np.zeros(len(sizes), dtype=bool)
    for node, pair in enumerate(children, n_leaves):
        is_split[node] = cost[pair].sum() < cost[node] * (1 - 1e-12)
        cost[node] = min(cost[node], cost[pair].sum())

    owner, label = np.arange(len(sizes)), counts.argmax(axis=1)
    for node in range(len(sizes) - 1, n_leaves - 1, -1):
        for child in children[node - n_leaves]:
            if owner[node] != node or not is_split[node]:
                owner[child] = owner[node]
            if not counts[child].any():
                label[child] = label[node]
    return Pruning(owner[:n_leaves], label, sizes / sizes[-1] * (1 - lower.max(axis=1)))


def _subtree_sums(children: IntArray, leaf_values: np.ndarray) -> FloatArray:
    values = np.concatenate([leaf_values, np.zeros_like(leaf_values[1:])]).astype(float)
    for node, (left, right) in enumerate(children, len(leaf_values)):
        values[node] = values[left] + values[right]
    return values


def _node_errors(sizes: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The lower bound on each class's share, and the error under an admissible label, else 1."""
    n = counts.sum(axis=1, keepdims=True)
    seen = np.maximum(n, 1)
    shares = counts / seen
    unseen = np.maximum(1 - n / np.maximum(sizes, 1)[:, None], 0)
    slack = unseen / seen + np.sqrt(unseen * shares * (1 - shares) / seen)
    lower, upper = np.maximum(shares - slack, 0), np.minimum(shares + slack, 1)
    second, first = np.sort(upper, axis=1)[:, -2:].T
    rival = np.where(upper == first[:, None], second[:, None], first[:, None])
    is_admissible = (1 - lower < 2 * (1 - rival)) & (n > 0)
    return lower, np.where(is_admissible, 1 - shares, 1).min(axis=1)
