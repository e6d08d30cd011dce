"""Batches built on the distance to the nearest chosen row: core-set, LCMD and BADGE."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial

import numpy as np

from skactive._data.columns import FeatureMap
from skactive._numerics.distances import Points, as_points
from skactive._numerics.greedy import Batch, Objective, random_keys
from skactive._numerics.matrices import squared_norms
from skactive._query import Context, GreedyStrategy, Model, Picks, Strategy
from skactive._query.preselection import (
    Preselection,
    check_exact,
    distance_scorer,
    preselect,
    shortlist_size,
)
from skactive._typing import FloatArray, IntArray, Rows
from skactive._utils import with_parameters

_PASSES = 4
_FLOOR_SAMPLE = 2_000

_PROPOSALS = 128  # drawn at once by rejection sampling


@with_parameters
class _Traversal(GreedyStrategy):
    """What core-set and LCMD share: on a large pool, greedy on shortlists of far rows."""

    needs_model = False

    _: KW_ONLY
    exact: bool | str = "auto"

    def check(self, model: Model) -> None:
        check_exact(self.exact)

    def select(self, context: Context, n: int) -> Picks:
        size = shortlist_size(context, n, self._n_held(context), self.exact)
        if size is None:
            return super().select(context, n)
        rounds, sample = [], context.features(context.sample(_FLOOR_SAMPLE))
        for passes_left in range(_PASSES, 0, -1):
            if n == 0 or not context.n_candidates:
                break
            preselection = preselect(context, distance_scorer(context, sample, size), size, size)
            objective = partial(self._shortlisted, context, preselection)
            picks, gains = context.maximize(objective, preselection.positions, n, self.optimizer)
            # No row off the shortlist can beat a pick that is farther away than the cutoff.
            is_sure = gains**2 >= preselection.cutoff
            n_sure = np.cumprod(is_sure).sum() if context.chosen_rows() else 0
            kept = slice(max(n_sure, math.ceil(n / passes_left)))
            rounds.append((picks[kept], gains[kept]))
            context, n = context.after(picks[kept]), n - len(picks[kept])
        picks, gains = map(np.concatenate, zip(*rounds, strict=True))
        return picks, gains

    def _n_held(self, context: Context) -> int:
        return context.n_candidates

    def _shortlisted(self, context: Context, preselection: Preselection) -> Objective:
        return self.make_objective(context, preselection.positions)


class CoreSet(_Traversal):
    """Repeatedly pick the row farthest from all labelled and picked rows.

    The largest distance from a row to a chosen one ends within twice the best possible. Distances
    are Euclidean, between the model's features. It needs no labels, and it favours outliers.

    Parameters
    ----------
    exact : "auto" or bool, default="auto"
        `"auto"`, and False, choose from shortlists once the features of the pool pass 256 MB: see
        :doc:`/guide/scale`. True never does.

    References
    ----------
    Sener and Savarese, "Active learning for convolutional neural networks", 2018.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skactive import ActiveLearner
    >>> learner = ActiveLearner(Ridge(), "core_set").teach([[0]], [1.5])
    >>> learner.query([[1], [4], [9], [10]], n=2, return_scores=True)
    (array([3, 1]), array([10.,  4.]))
    """

    def make_objective(self, context: Context, candidates: IntArray) -> Objective:
        held, index = _rows_to_hold(context, candidates)
        points, chosen = as_points(context.features(held), context.chosen_features())
        return Farthest(points, index, chosen)


class LCMD(_Traversal):
    """Pick the farthest row of the largest cluster, and repeat.

    Each pool row belongs to its nearest labelled or picked row, and a cluster's size is the sum
    of its squared distances. So the picks are diverse, yet stay where the pool is. It needs no
    labels, and is a strong choice for regression.

    Parameters
    ----------
    exact : "auto" or bool, default="auto"
        As for :class:`CoreSet`.

    References
    ----------
    Holzmüller, Zaverkin, Kästner and Steinwart, "A framework and benchmark for deep batch active
    learning for regression", 2023.
    """

    optimizer = "plain"

    def make_objective(self, context: Context, candidates: IntArray) -> Objective:
        points, chosen = as_points(context.features(), context.chosen_features())
        return LargestCluster(points, candidates, chosen)

    def _n_held(self, context: Context) -> int:
        return len(context.pool)

    def _shortlisted(self, context: Context, preselection: Preselection) -> Objective:
        candidates = preselection.positions
        sample = np.union1d(preselection.best, context.sample(len(candidates)))
        held = np.union1d(sample, candidates)
        weights = np.zeros(len(held))
        weights[np.searchsorted(held, sample)] = preselection.weights(sample, len(context.pool))
        points, chosen = as_points(context.features(held), context.chosen_features())
        return LargestCluster(points, np.searchsorted(held, candidates), chosen, weights)


@with_parameters
class BADGE(Strategy):
    """Pick rows whose loss gradients are large and unlike each other.

    Runs k-means++ on the last layer's gradients `(p - onehot) kron z`, for the predicted class.
    The first pick is the longest gradient, unless there are pending rows to keep away from.
    Scores are squared distances; a row's own is its gradient's squared length.

    Parameters
    ----------
    exact : "auto" or bool, default="auto"
        As for :class:`CoreSet`.

    References
    ----------
    Ash, Zhang, Krishnamurthy, Langford and Agarwal, "Deep batch active learning by diverse,
    uncertain gradient lower bounds", 2020.
    """

    requires = ("confidence", "single_output")

    _: KW_ONLY
    exact: bool | str = "auto"

    def check(self, model: Model) -> None:
        check_exact(self.exact)

    def prepare(self, context: Context) -> Callable[[Rows], FloatArray]:
        return partial(_gradient_norms, context.model, context.feature_map)

    def select(self, context: Context, n: int) -> Picks:
        if size := shortlist_size(context, n, context.n_candidates, self.exact):
            preselection = preselect(context, self.prepare(context), size, size)
            candidates = preselection.positions
            weights = preselection.weights(candidates, context.n_candidates)
        else:
            candidates, weights = context.candidates(), np.ones(1)
        held, index = _rows_to_hold(context, np.concatenate([candidates, context.pending]))
        residuals = context.pool.values(partial(_residuals, context.model), held)
        gradients = OuterProducts(Points(residuals), Points(context.features(held)))
        batch = Batch(candidates, n, context.seed, context.costs, context.max_cost)
        eligible, centres = index[: len(candidates)], index[len(candidates) :]
        if not len(centres):
            first = batch.best(gradients.norms[eligible])
            centres = eligible[[first]]
            batch.add(first, gradients.norms[centres[0]])
        distances = Farthest(gradients, eligible, gradients[centres])
        kmeans_plus_plus(distances, batch, context.rng, weights)
        return candidates[batch.picks], np.array(batch.gains)


class OuterProducts(Points):
    """The rows `g kron z`, never formed: their inner products are `(g . g') (z . z')`."""

    def __init__(self, left: Points, right: Points) -> None:
        self.left, self.right, self.norms = left, right, left.norms * right.norms

    def __getitem__(self, rows: IntArray | slice | list[int]) -> "OuterProducts":
        return OuterProducts(self.left[rows], self.right[rows])

    def products(self, other: Points, scale: float = 1.0) -> FloatArray:
        assert isinstance(other, OuterProducts)
        products = self.left.products(other.left, scale)
        products *= self.right.products(other.right)
        return products


def _rows_to_hold(context: Context, positions: IntArray) -> tuple[IntArray, IntArray]:
    """The whole pool, which need not be copied, if `positions` are most of it; and their index."""
    if 2 * len(positions) > len(context.pool):
        return context.sample(), positions
    return positions, np.arange(len(positions))


def _residuals(model: Model, X: Rows) -> FloatArray:
    residuals = np.array(model.probabilities(X), dtype=float)
    residuals[np.arange(len(residuals)), residuals.argmax(axis=1)] -= 1
    return residuals


def _gradient_norms(model: Model, features: FeatureMap, X: Rows) -> FloatArray:
    return squared_norms(_residuals(model, X)) * squared_norms(features(X))


class Farthest:
    """Each row's distance to the nearest chosen row, brought up to date only when asked for.

    `index` says which of `points` the candidates are.
    """

    def __init__(self, points: Points, index: IntArray, chosen: Points) -> None:
        self.points, self.index = points, index
        self.picks: list[int] = []
        # With nothing chosen, all rows tie at a bound on the distances.
        self.squared = np.minimum(points.nearest(chosen), _diameter_bound(points, chosen))[index]
        self._n_seen = np.zeros(len(index), dtype=int)  # the picks that `squared` accounts for

    def gains(self, candidates: IntArray) -> FloatArray:
        return np.sqrt(self.refreshed(candidates))

    def add(self, candidate: int) -> None:
        self.picks.append(self.index[candidate])

    def refreshed(self, candidates: IntArray) -> FloatArray:
        """The current squared distances of `candidates`."""
        if unseen := self.picks[self._n_seen[candidates].min() :]:
            rows, centres = self.index[candidates], self.points[unseen]
            if 2 * len(rows) > len(self.points):
                nearest = self.points.nearest(centres)[rows]
            else:
                nearest = self.points[rows].nearest(centres)
            self.squared[candidates] = np.minimum(self.squared[candidates], nearest)
            self._n_seen[candidates] = len(self.picks)
        return self.squared[candidates]


class LargestCluster:
    """LCMD's rule as gains: distance within the largest cluster, and 0 in every other.

    `weights` says how many rows each of `points` stands for.
    """

    def __init__(
        self, points: Points, index: IntArray, chosen: Points, weights: FloatArray | None = None
    ) -> None:
        self.points, self.index, self.weights = points, index, weights
        self.cluster, squared = points.assign(chosen)
        self.squared = np.minimum(squared, _diameter_bound(points, chosen))
        self.n_clusters = max(len(chosen), 1)

    def gains(self, candidates: IntArray) -> FloatArray:
        rows = self.index[candidates]
        cluster, squared = self.cluster[rows], self.squared[rows]
        masses = self.squared if self.weights is None else self.squared * self.weights
        sizes = np.bincount(self.cluster, masses, self.n_clusters)
        gains = np.zeros(len(rows))
        for largest in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
            members = np.flatnonzero(cluster == largest)
            gains[members] = np.sqrt(squared[members])
            if gains[members].any():  # else it has no candidate left
                break
        return gains

    def add(self, candidate: int) -> None:
        squared = self.points[[self.index[candidate]]].squared_distances(self.points)[0]
        closer = np.flatnonzero(squared < self.squared)
        is_real = squared[closer] > 1e-13 * self.points.norms[closer]  # not a rounding error
        self.squared[closer] = squared[closer] * is_real
        self.cluster[closer] = self.n_clusters
        self.n_clusters += 1


def kmeans_plus_plus(
    distances: Farthest, batch: Batch, rng: np.random.Generator, weights: FloatArray | float = 1.0
) -> None:
    """Fill `batch`, drawing each pick in proportion to its squared distance from the others.

    Stale distances are upper bounds, so proposing by them and accepting with probability
    `fresh / stale` draws from the right law without a pass over the pool for each pick.
    """
    everyone = np.arange(len(batch.open))
    while not batch.is_full:
        stale = distances.refreshed(everyone) * batch.open
        if not stale.any():  # only copies of the picks are left
            pick = batch.best(random_keys(batch.seed, batch.positions) + batch.open)
            batch.add(pick, 0.0)
            continue
        cumulative = np.cumsum(stale * weights)
        while not batch.is_full:
            drawn = np.searchsorted(cumulative, rng.random(_PROPOSALS) * cumulative[-1], "right")
            fresh = distances.refreshed(drawn) * batch.open[drawn]
            accepted = np.flatnonzero(rng.random(_PROPOSALS) * stale[drawn] < fresh)
            if not len(accepted):
                break
            batch.add(int(drawn[accepted[0]]), fresh[accepted[0]])
            distances.add(batch.picks[-1])


def _diameter_bound(points: Points, chosen: Points) -> float:
    return 4 * max(points.norms.max(), chosen.norms.max(initial=0))
