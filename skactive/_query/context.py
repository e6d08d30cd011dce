"""The record that a strategy object receives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skactive._checks import check_memory
from skactive._data import CandidateSet, Pool, concat, take
from skactive._numerics.greedy import fits
from skactive._numerics.matrices import row_cells, stack
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix, Rows
from skactive.adapters import FeatureMap, Model

_STEP_SAMPLE = 10_000  # rows on which a cold start fits a pipeline's unsupervised steps
_FILL_SAMPLE = 1_000  # rows that give the means for missing values


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    """All that a strategy may know during one query. Read it, and change nothing in it.

    Attributes
    ----------
    model : Model
        The adapter of the user's estimator.
    X_labeled : rows or None
        The rows taught so far.
    y_labeled : array
        Their labels.
    sample_weight : array or None
        Their weights.
    pool : Pool
        The pool, with its chunking and workers.
    offer : sized
        The rows that may be picked, in compact form: see :meth:`candidates` and :attr:`eligible`.
        The others still belong to the pool's distribution.
    labeled : int array
        Where the taught rows lie in the pool, if the user said.
    pending : int array
        The positions of the rows that are out for labelling.
    costs : array of shape (len(pool),) or None
        The price of each row's label.
    max_cost : float or None
        The most that the batch may cost.
    rng : numpy.random.Generator
        The one source of randomness. Draw from it in `prepare` or `select`, never in a scorer.
    seed : int
        The seed of this query's ties and samples.
    """

    model: Model
    X_labeled: Rows
    y_labeled: np.ndarray
    sample_weight: FloatArray | None
    pool: Pool
    offer: CandidateSet
    labeled: IntArray
    pending: IntArray
    costs: FloatArray | None
    max_cost: float | None
    rng: np.random.Generator
    seed: int
    _cache: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def estimator(self) -> Any:
        """The user's estimator: fitted, except during a cold start."""
        return self.model.estimator

    @property
    def eligible(self) -> BoolArray:
        """Whether each row of the pool may be picked."""
        return self.offer.mask()

    def candidates(self, at_most: int | None = None) -> IntArray:
        """The eligible positions in order, or a uniform sample of `at_most` of them."""
        return self.offer.sample(at_most, self.seed)

    def sample(self, at_most: int | None = None) -> IntArray:
        """Positions that stand for the whole pool: all, or a uniform sample of `at_most`."""
        return CandidateSet(len(self.pool)).sample(at_most, self.seed)

    def restrict(self, positions: IntArray) -> "Context":
        """The same query with only these of the eligible rows on offer."""
        return replace(self, offer=self.offer.only(positions))

    def after(self, picks: IntArray) -> "Context":
        """The query for the rest of a batch: `picks` are pending and paid for, and samples new."""
        offer, left = self.offer.without(picks), self.max_cost
        if left is not None and self.costs is not None:
            left = max(left - math.fsum(self.costs[picks]), 0)
            offer = offer.without(np.flatnonzero(~fits(self.costs, left)))
        pending = np.union1d(self.pending, picks)
        return replace(self, offer=offer, pending=pending, max_cost=left, seed=self.seed + 2)

    def features(self, positions: IntArray | None = None) -> Matrix:
        """The model's features of the pool, or of some positions: a float array or CSR matrix.

        They are a net's last hidden layer, or else the input of a pipeline's last step.
        """
        mapping = self._required_feature_map()
        if (positions is None or self.pool.is_whole(positions)) and self._features_are_the_pool():
            return mapping(self.pool.X)
        n = len(self.pool) if positions is None else len(positions)
        first = mapping(take(self.pool.X, slice(16)))
        check_memory(
            2 * n * row_cells(first),
            job=f"Holding the features of {n:,} rows",
            remedy="Wrap the strategy in Subsample(strategy, size=...).",
        )
        return stack(list(self.pool.map(mapping, positions))) if n else first[:0]

    def chosen_features(self) -> Matrix:
        """The features of the rows that a batch should keep away from: labelled, then pending."""
        mapping, chosen = self._required_feature_map(), self._chosen()
        if not chosen:
            return mapping(take(self.pool.X, slice(1)))[:0]
        return stack([mapping(rows) for rows in chosen])

    def _chosen(self) -> list[Rows]:
        """The labelled rows and the pending ones, as up to two batches."""
        # A frozen model, or a design that needs no labels, may never have been taught its rows.
        if len(self.y_labeled):
            labeled = [self.X_labeled]
        else:
            labeled = [self.pool.take(self.labeled)] if len(self.labeled) else []
        return labeled + ([self.pool.take(self.pending)] if len(self.pending) else [])

    def _cached(self, key: str, compute: Callable[[], Any]) -> Any:
        """Compute something once for all the strategies that take part in this query."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def _feature_model(self) -> Model:
        """The model; in a cold start, with its unsupervised steps fitted on the pool."""
        if self.model.is_fitted or not self.model.steps:
            return self.model

        def fit_steps() -> Model:
            positions = np.union1d(self.sample(_STEP_SAMPLE), self.candidates(_STEP_SAMPLE))
            rows = [self.pool.take(positions)]
            if len(self.y_labeled) > len(self.labeled):  # some of them lie outside the pool
                rows.insert(0, self.X_labeled)
            return self.model.with_unsupervised_steps(concat(rows))

        return self._cached("model", fit_steps)

    def _feature_map(self) -> FeatureMap | None:
        def fit_map() -> FeatureMap | None:
            rows = self.pool.take(self.sample(_FILL_SAMPLE))
            return FeatureMap.fit(self._feature_model().embed, rows)

        return self._cached("features", fit_map)

    def _required_feature_map(self) -> FeatureMap:
        mapping = self._feature_map()
        if mapping is None:
            raise ValueError(
                f"This strategy needs numeric features, but {self.model.name} is given rows that "
                "are not numbers. Put a vectoriser before it in a Pipeline, or try 'auto'."
            )
        return mapping

    def _features_are_the_pool(self) -> bool:
        X = self.pool.X
        is_matrix = isinstance(X, np.ndarray) and X.dtype.kind == "f"
        probe = take(X, slice(1))
        return is_matrix and self._feature_model().embed(probe) is probe
