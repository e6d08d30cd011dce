"""Keeping proposals away from other runs, with a model or without one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skactive._learner.synthesis.factors import Levels
from skactive._learner.synthesis.space import Space
from skactive._numerics.distances import Points
from skactive._typing import FloatArray


@dataclass(frozen=True)
class Runs:
    """The points that a proposal keeps away from. Within `same` of one, it would repeat it."""

    space: Space
    finished: FloatArray
    planned: FloatArray
    same: float
    apart: float = 0

    def nearness(self, points: FloatArray) -> FloatArray:
        """From 0, it rises as a point is near a planned run, repeats a run, or a planned one."""
        points, (finished, planned) = self.space.embedded(points), self._trees
        levels = 2.0 * np.isfinite(finished.query(points, distance_upper_bound=self.same)[0])
        if planned.n:
            distances = planned.query(points)[0]
            levels += (distances < self.apart) + 4 * (distances < self.same)
        return levels

    def finished_near(self, point: FloatArray) -> FloatArray:
        """The nearest finished run, if it is closer than a planned one may be."""
        distance, nearest = self._trees[0].query(self.space.embedded(point[None]))
        return self.finished[nearest[distance < self.apart]]

    @cached_property
    def _trees(self) -> list[Any]:
        from scipy.spatial import KDTree

        return [KDTree(self.space.embedded(points)) for points in (self.finished, self.planned)]


def spread(space: Space, base: FloatArray, known: FloatArray, n: int) -> FloatArray:
    """With no model: an even sequence, or else the points farthest from the others.

    Each factor's levels take turns, so that a model's encoder meets them all.
    """
    is_even = not (len(known) or space.constraints)
    if is_even and not any(factor.is_discrete for factor in space.factors):
        return base[:n]
    listed = [isinstance(factor, Levels) for factor in space.factors]
    uses = sum((np.isclose(base, row)[:, listed].sum(axis=1) for row in known), np.zeros(len(base)))
    points, picks = Points(space.embedded(base)), []
    nearest = points.nearest(Points(space.embedded(known)))
    repeats = (nearest == 0).astype(int)
    for _ in range(n):
        merit = np.zeros(len(base)) if is_even else nearest
        picks.append(pick := np.lexsort((-merit, uses, repeats))[0])
        nearest = np.minimum(nearest, points.nearest(points[picks[-1:]]))
        uses += (base == base[pick])[:, listed].sum(axis=1)
        repeats[pick] += 1
    return base[picks]
