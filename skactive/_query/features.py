"""The feature space of a query, in which distances between rows are measured."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from skactive._checks import check_memory
from skactive._data import CandidateSet, Pool, subset, take
from skactive._data.columns import FeatureMap
from skactive._data.rows import cells_of_a_row
from skactive._numerics.matrices import row_cells, stack
from skactive._typing import IntArray, Matrix, Rows
from skactive.adapters._model import Model

_SAMPLE_ROWS, _SAMPLE_CELLS = 1_000, 2**24


class FeatureSpace:
    """The model's features of any rows, worked out once for a query.

    In a cold start, a pipeline's unsupervised steps are fitted on `rows_for_steps()`. The rows of
    a sample decide which columns are categories, and what takes the place of a missing value.
    """

    def __init__(
        self,
        model: Model,
        pool: Pool,
        rows_for_steps: Callable[[], Rows],
        seed: int,
    ) -> None:
        is_ready = model.is_fitted or not model.steps
        self.model = model if is_ready else model.with_unsupervised_steps(rows_for_steps())
        self._pool, self._seed = pool, seed

    @cached_property
    def optional_map(self) -> FeatureMap | None:
        size = np.clip(_SAMPLE_CELLS // cells_of_a_row(self._pool.X), 16, _SAMPLE_ROWS)
        sample = CandidateSet(len(self._pool)).sample(int(size), self._seed)
        return FeatureMap.fit(self.model.embed, subset(self._pool.X, sample))

    @property
    def map(self) -> FeatureMap:
        if self.optional_map is None:
            raise ValueError(
                f"This strategy needs numeric features, but {self.model.name} is given rows that "
                "are not numbers. Put a vectoriser before it in a Pipeline, or try 'auto'."
            )
        return self.optional_map

    def of_pool(self, positions: IntArray | None) -> Matrix:
        pool, mapping = self._pool, self.map
        if (positions is None or pool.is_whole(positions)) and self._is_the_pool_itself():
            return mapping(pool.X)
        n = len(pool) if positions is None else len(positions)
        first = mapping(take(pool.X, slice(16)))
        check_memory(
            2 * n * row_cells(first),
            job=f"Holding the features of {n:,} rows",
            remedy="Wrap the strategy in Subsample(strategy, size=...).",
        )
        return stack(list(pool.map(mapping, positions))) if n else first[:0]

    def of_batches(self, batches: list[Rows]) -> Matrix:
        if not batches:
            return self.map(take(self._pool.X, slice(1)))[:0]
        return stack([self.map(rows) for rows in batches])

    def _is_the_pool_itself(self) -> bool:
        X = self._pool.X
        if not (isinstance(X, np.ndarray) and X.dtype.kind == "f"):
            return False
        probe = take(X, slice(1))
        return self.model.embed(probe) is probe
