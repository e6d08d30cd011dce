"""Hierarchical sampling: label within clusters until each is known to be pure."""

from functools import partial

import numpy as np

from skactive._checks import check_count
from skactive._linalg.distances import as_points
from skactive._linalg.hierarchy import Pruning, prune, ward_tree
from skactive._memory import check_memory
from skactive._models import FeatureMap, Model
from skactive._pool.offer import Offer, distinct
from skactive._typing import IntArray, Matrix, Rows
from skactive.strategies import _needs
from skactive.strategies._base import Picks, Strategy
from skactive.strategies._context import Context
from skactive.strategies._maximize import drawn_rows


class Hierarchical(Strategy):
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

    _needs = (_needs.classifier, _needs.one_output)

    def __init__(self, *, max_rows: int = 1_000) -> None:
        self.max_rows = max_rows

    def check(self, model: Model) -> None:
        check_count(self.max_rows, "max_rows", minimum=2)

    def needs_fit(self, model: Model) -> bool:
        return False

    def select(self, context: Context, n: int) -> Picks:
        candidates = context.candidates(max(Offer.LONG, n))
        pruning, nodes = self._prune(context, candidates)
        # Drawing a node and then a row is an exponential race, in which each node hands out its
        # rows in random order, at a rate of its priority.
        order = np.lexsort((context.rng.random(len(nodes)), nodes))
        waits = np.cumsum(context.rng.standard_exponential(len(nodes)))
        starts = np.searchsorted(nodes[order], nodes[order])
        times = np.empty(len(nodes))
        times[order] = waits - np.concatenate([[0], waits])[starts]
        priority = pruning.priority[nodes]
        drawn = drawn_rows(-times / np.maximum(priority, 1e-30), candidates, context, n)
        return candidates[drawn], priority[drawn]

    def implied_labels(self, context: Context) -> np.ndarray:
        """A label for every pool row: the commonest in its cluster. They are guesses."""
        if not len(context.y_labeled):
            raise ValueError("No labels are implied before any is known. Teach the learner first.")
        pruning, nodes = self._prune(context, context.sample())
        return np.unique(context.y_labeled)[pruning.label[nodes]]

    def _prune(self, context: Context, positions: IntArray) -> tuple[Pruning, IntArray]:
        """The best pruning, and the node in it of each of `positions`."""
        everyone = Offer(len(context.pool))  # sampled with a fixed seed, as in every round
        Z = context.features(everyone.sample(self.max_rows, seed=0))
        check_memory(2 * Z.shape[0] ** 2, job="The cluster tree", remedy="Lower max_rows.")
        leaves, chosen = as_points(Z, context.chosen_features())
        classes, labels = np.unique(context.y_labeled, return_inverse=True)
        counts = np.zeros((len(leaves), max(len(classes), 2)))
        np.add.at(counts, (chosen[: len(labels)].assign(leaves)[0], labels), 1)
        counted = everyone.sample(Offer.LONG, seed=0)
        rows = distinct(np.concatenate([counted, positions]))
        leaf = context.pool.values(partial(_leaf, context._required_feature_map(), Z), rows)
        sizes = np.bincount(leaf[np.searchsorted(rows, counted)], minlength=len(leaves))
        pruning = prune(ward_tree(leaves), sizes, counts)
        return pruning, pruning.node_of_leaf[leaf[np.searchsorted(rows, positions)]]


def _leaf(features: FeatureMap, leaves: Matrix, X: Rows) -> IntArray:
    centres, points = as_points(leaves, features(X))
    return points.assign(centres)[0]
