"""Information density: prefer uncertain rows that resemble many others."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from skactive._checks import check_count, check_number, check_option
from skactive._numerics.distances import Points, Reference, as_points
from skactive._numerics.matrices import blocks
from skactive._query import Context, Model, Picks, Strategy
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix
from skactive._utils import with_parameters
from skactive.strategies._diversity.coverage import gaussian, squared_bandwidth
from skactive.strategies._uncertainty import or_default_uncertainty

#: Turns squared distances into similarities, in place.
Similarity = Callable[[FloatArray], FloatArray]


@with_parameters
class InformationDensity(Strategy):
    """Multiply any utility by `(mean similarity to the pool) ** beta`, to avoid outliers.

    Parameters
    ----------
    strategy : strategy, optional
        The utility. By default, the uncertainty that :class:`UncertaintyHerding` would use.
    beta : float, default=1.0
        How much density matters. 0 leaves the utility as it is.
    similarity : {"gaussian", "euclidean", "cosine"}, default="gaussian"
        A Gaussian kernel of half the median distance, `1 / (1 + distance)`, or `(1 + cosine) / 2`.
    max_rows : int or None, default=2000
        Above this size, similarity is averaged over one uniform sample of the pool.

    References
    ----------
    Settles and Craven, "An analysis of active learning strategies for sequence labeling", 2008.
    """

    needs_model = False

    strategy: Any = None
    _: KW_ONLY
    beta: float = 1.0
    similarity: str = "gaussian"
    max_rows: int | None = 2_000

    def check(self, model: Model) -> None:
        check_number(self.beta, "beta", zero=True)
        check_option(self.similarity, "similarity", ("gaussian", "euclidean", "cosine"))
        check_count(self.max_rows, "max_rows", optional=True)

    def sub_strategies(self, model: Model) -> list[Any]:
        return [or_default_uncertainty(self.strategy, model)]

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        return self._utility(context, positions) * self._density(context, positions) ** self.beta

    def select(self, context: Context, n: int) -> Picks:
        candidates = context.candidates()
        utility = self._utility(context, candidates)
        if self.similarity == "gaussian" and context.costs is None and len(candidates) > 50 * n:
            kept = self._contenders(context, candidates, utility, n)
            candidates, utility = candidates[kept], utility[kept]
        scores = utility * self._density(context, candidates) ** self.beta
        return context.top(scores, candidates, n)

    def _utility(self, context: Context, positions: IntArray) -> FloatArray:
        strategy = or_default_uncertainty(self.strategy, context.model)
        return context.scores(strategy, positions, non_negative=True)

    def _contenders(
        self, context: Context, candidates: IntArray, utility: FloatArray, n: int
    ) -> BoolArray:
        """Which could be among the best `n`, by bounds in float32, which is four times as fast."""
        reference = context.features(context.sample(self.max_rows))
        width = squared_bandwidth(None, *as_points(reference))
        bounds = _map_features(context, partial(_gaussian_bounds, width, reference), candidates)
        low, high = utility * bounds.T**self.beta
        return high >= np.partition(low, -n)[-n]

    def _density(self, context: Context, positions: IntArray) -> FloatArray:
        reference = context.features(context.sample(self.max_rows))
        if self.similarity == "cosine":
            direction = np.asarray(normalize(reference).mean(axis=0)).ravel()
            return _map_features(context, partial(_mean_cosine, direction), positions)
        (points,) = as_points(reference)
        similarity: Similarity = _inverse_distance
        if self.similarity == "gaussian":
            similarity = partial(gaussian, squared_bandwidth(None, points))
        if len(points) == len(context.pool) < 2 * len(positions):
            return _mutual_similarity(similarity, points)[positions]
        return _map_features(context, partial(_mean_similarity, similarity, reference), positions)


def _map_features(context: Context, function: Callable[..., Any], rows: IntArray) -> FloatArray:
    """A function of the features of these pool rows, chunk by chunk."""
    features = context.feature_map
    return context.pool.values(lambda X: function(features(X)), rows)


def _mean_cosine(mean_direction: FloatArray, Z: Matrix) -> FloatArray:
    return np.maximum(1 + normalize(Z) @ mean_direction, 0) / 2


def _mean_similarity(similarity: Similarity, reference: Matrix, Z: Matrix) -> FloatArray:
    others, rows = as_points(reference, Z)
    target, shares = Reference(others), np.full(len(others), 1 / len(others))
    spans = blocks(len(rows), len(others))
    return np.concatenate([similarity(target.distances(rows[span])) @ shares for span in spans])


def _gaussian_bounds(width: float, reference: Matrix, Z: Matrix) -> FloatArray:
    """A lower and an upper bound on each row's mean Gaussian similarity, (n, 2)."""
    others, rows = as_points(reference, Z)
    target = Reference(others, np.float32, unit=2 * width)
    shares, means = np.full(len(others), 1 / len(others), np.float32), np.empty(len(rows))
    for span in blocks(len(rows), len(others)):
        exponents = target.distances(rows[span])
        np.negative(exponents.clip(0, 60, out=exponents), out=exponents)  # subnormals are slow
        means[span] = np.exp(exponents, out=exponents) @ shares
    sizes = (Z.shape[1] + 4) * (rows.norms + others.norms.max()) / width + len(others)
    factor = np.exp(np.minimum(np.finfo(np.float32).eps * sizes, 100))
    return np.column_stack([np.maximum(means / factor - np.exp(-59), 0), means * factor])


def _mutual_similarity(similarity: Similarity, points: Points) -> FloatArray:
    """The mean similarity of a set to itself, from one triangle of the pairs."""
    target, totals, ones = Reference(points), np.zeros(len(points)), np.ones(len(points))
    for span in blocks(len(points), len(points), cells=2**20):
        values = similarity(target.distances(points[span], start=span.start))
        totals[span] += values @ ones[span.start :]
        totals[span.stop :] += ones[: len(values)] @ values[:, len(values) :]
    return totals / len(points)


def _inverse_distance(squared: FloatArray) -> FloatArray:
    distances = np.sqrt(np.abs(squared, out=squared), out=squared)
    distances += 1
    return np.reciprocal(distances, out=distances)
