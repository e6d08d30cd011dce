"""The search of a space for the rows that a strategy wants most."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from skactive._data import as_rows, concat, n_rows
from skactive._data.rejected import trial_of
from skactive._learner.synthesis.factors import Levels
from skactive._learner.synthesis.space import Space
from skactive._learner.synthesis.spacing import Runs, spread
from skactive._numerics.distances import Points
from skactive._numerics.matrices import serial_lapack
from skactive._query import Context, as_strategy, compatible_strategy, describe
from skactive._query.arguments import with_fits_of
from skactive._query.scores import chunk_scorer, finite
from skactive._typing import FloatArray, IntArray, Rows
from skactive.strategies._auto import as_row_wise
from skactive.strategies._combinators import switched
from skactive.strategies._design.optimal import FisherDesign
from skactive.strategies._optimization.criteria import Acquisition

_BASE_POINTS = 2048  # spread over the space. They stand for the pool, and the search starts there.
_CLOUD = 48  # the points that are tried about a point at once
# How often the clouds shrink, and by what factor. A run's best place moves with every result.
_FOR_ROWS, _FOR_RUNS = (16, 0.55), (8, 0.45)
# For an optimum, which may be a narrow peak: the best runs and base points that are searched about.
_BEST_RUNS, _STARTS = 4, 2
# In units: how far a proposal for an optimum keeps from a planned run, and from a finished one.
_FROM_PLANNED, _FROM_FINISHED = 0.05, 1e-4
_RADII = np.concatenate([[1, 1, 0.5, 0.5], np.geomspace(0.3, 1e-4, 24)])  # of a design's swaps

#: Makes the context of a query from a pool and the `pending` positions in it.
ContextMaker = Callable[..., Context]
Score = Callable[[FloatArray], FloatArray]


def synthesize(
    strategy: Any, make_context: ContextMaker, space: Space, n: int, pending: Rows = None
) -> Rows:
    """`n` rows of the space, given the `pending` ones."""
    is_pending = pending is not None and n_rows(as_rows(pending, "pending")) > 0
    planned = space.planned(pending) if is_pending else np.empty((0, len(space)))
    context = make_context(space.rows(np.zeros((1, len(space)))))
    strategy = switched(as_row_wise(strategy, context.model), context)
    resolved = as_strategy(strategy)
    base = space.sample(_BASE_POINTS * 2 ** (n // _BASE_POINTS), context.rng)
    search = _Search(strategy, context, make_context, space, base, pending if is_pending else None)
    if not n or context.must_wait(strategy):
        return space.rows(spread(space, base, np.vstack([search.finished, planned]), n))
    _check_levels(space, context, search.finished)
    if isinstance(resolved, FisherDesign) and resolved.exchange:
        return space.rows(search.exact_design(resolved, n))
    next_pick = search.next_run if isinstance(resolved, Acquisition) else search.next_row
    picks = base[:0]
    for _ in range(n):
        picks = np.vstack([picks, next_pick(picks, np.vstack([planned, picks]), n)])
    return space.rows(picks)


@dataclass
class _Search:
    strategy: Any
    first_context: Context
    make_context: ContextMaker
    space: Space
    base: FloatArray
    pending: Rows

    def __post_init__(self) -> None:
        self.rng = self.first_context.rng

    @cached_property
    def finished(self) -> FloatArray:
        X = self.first_context.X_labeled
        return self.base[:0] if X is None else self.space.points(X, "the labelled rows")

    def next_row(self, picks: FloatArray, planned: FloatArray, n: int) -> FloatArray:
        """The most informative point, given those that are planned."""
        score, embed = self._scorer(picks), self.space.embedded
        values = score(self.base)
        if not len(planned):
            self._alone = values  # which spares preparing the strategy again
        # A batch strategy keeps away from planned rows by itself. A ranking must be pushed.
        is_pushed = len(planned) > 0 and np.array_equal(values, self._alone)
        floor = values.min() - 1e-9 * (np.ptp(values) or 1)
        reach = self._reach(n + len(planned) - len(picks))
        is_once_only = self.space.is_finite and self._is_row_wise
        runs = Runs(self.space, self.finished, planned, 1e-12) if is_once_only else None

        def ranks(points: FloatArray, values: FloatArray) -> IntArray:
            if is_pushed:
                squares = Points(embed(points)).nearest(Points(embed(planned)))
                values = (values - floor) * -np.expm1(-squares / (2 * reach**2))
            return _ranks(values, np.zeros(len(points)) if runs is None else runs.nearness(points))

        start = self.base[[ranks(self.base, values).argmin()]]
        return self._zoomed(start, lambda points: ranks(points, score(points)), _FOR_ROWS)

    def next_run(self, picks: FloatArray, planned: FloatArray, n: int) -> FloatArray:
        """The most promising point that is not close to another run."""
        score, y = self._scorer(picks), self.first_context.y_labeled.astype(float)
        values = score(self.base)
        # A Gaussian process whose length scale has collapsed gives every place the same score. One
        # run right beside another shows it that results are smooth, and it recovers.
        is_flat = math.isclose(*np.quantile(values, [0.5, 0.99]))
        same = _FROM_FINISHED / (100 if is_flat else 1)
        apart = min(_FROM_PLANNED, self._reach(n + len(planned)))
        best = np.argsort(-y if as_strategy(self.strategy).maximize else y)[:_BEST_RUNS]
        radii = np.geomspace(3 * same, 0.3, _CLOUD)[:, None]
        about = self.space.near(self.space.feasible(self.finished[best]), radii, _CLOUD, self.rng)
        points = np.vstack([self.base, *about])
        if len(about):
            values = np.append(values, score(points[len(self.base) :]))

        def search(runs: Runs) -> FloatArray:
            order = np.argsort(_ranks(values, runs.nearness(points)))
            starts = points[np.union1d(order[:1], order[order < len(self.base)][:_STARTS])]
            return self._zoomed(
                starts, lambda near: _ranks(score(near), runs.nearness(near)), _FOR_RUNS
            )

        found = search(runs := Runs(self.space, self.finished, planned, same, apart))
        # If it is a finished run that the criterion wants, a hair's breadth from it is no new run.
        beside = self.base[:0] if is_flat or self.space.is_finite else runs.finished_near(found)
        if len(beside) and np.diff(score(np.vstack([found, beside]))) >= 0:
            found = search(replace(runs, planned=np.vstack([planned, self.finished])))
        if runs.nearness(found[None]) > 1:
            warnings.warn(
                "Every feasible run has been made or is planned, so some proposals repeat one.",
                stacklevel=5,
            )
        return found

    def exact_design(self, strategy: FisherDesign, n: int) -> FloatArray:
        """An exchange among likely points, and then among ever nearer ones."""
        context = self._context(self.base[:0], self.base[:0])
        problem = strategy._problem(context, n)
        most = min(problem.plan.max_candidates or 2 * _BASE_POINTS, 2 * _BASE_POINTS)

        def exchange(points: FloatArray) -> Any:
            pool = replace(context.pool, X=self.space.rows(points))
            return problem.exchange(pool, np.arange(len(points)), replicates=True)

        points = self.space.landmarks(self.base, most, self.rng)
        start, size = self.rng.integers(len(points), size=n), np.clip(most // n, 4, _CLOUD)
        with serial_lapack():
            design = points[exchange(points).best(start, strategy.n_starts, context.seed)]
            for radius in _RADII:
                clouds = self.space.near(design, radius, size, self.rng)
                points = np.vstack([design, *clouds])
                design = points[exchange(points).improved(np.arange(n)[None])]
        return design

    def _zoomed(
        self, starts: FloatArray, ranks: Callable[[FloatArray], IntArray], zooms: tuple[int, float]
    ) -> FloatArray:
        """The best point that ever smaller clouds find, each about the best so far of a start."""
        radius, every = min(0.5, 2 * _BASE_POINTS ** (-1 / len(self.space))), np.arange(len(starts))
        for _ in range(zooms[0]):
            clouds = np.hstack([starts[:, None], self.space.near(starts, radius, _CLOUD, self.rng)])
            found = ranks(clouds.reshape(-1, len(self.space))).reshape(len(starts), -1)
            starts, radius = clouds[every, found.argmin(axis=1)], radius * zooms[1]
        return starts[found.min(axis=1).argmin()]

    @property
    def _is_row_wise(self) -> bool:
        strategy = as_strategy(self.strategy)
        return hasattr(strategy, "prepare") and not hasattr(strategy, "score_rows")

    @cached_property
    def _alone(self) -> FloatArray:
        """The scores of the base points if no row were planned."""
        return replace(self, pending=None)._scorer(self.base[:0])(self.base)

    def _scorer(self, picks: FloatArray) -> Score:
        if not self._is_row_wise:
            return partial(self._pool_scores, picks)
        context, name = self._context(self.base[:0], picks), describe(self.strategy)
        prepared = compatible_strategy(self.strategy, context.model).prepare(context)
        score = chunk_scorer(prepared, context.model, name)
        return lambda points: finite(score(self.space.rows(points)), np.arange(len(points)), name)

    def _pool_scores(self, picks: FloatArray, points: FloatArray) -> FloatArray:
        """For a strategy that scores only the rows of its pool."""
        cloud = points[:0] if points is self.base else points
        end = len(self.base) + len(cloud)
        return self._context(cloud, picks).scores(self.strategy, np.arange(end - len(points), end))

    def _context(self, cloud: FloatArray, picks: FloatArray) -> Context:
        """A query whose pool is the base points, a cloud, and the planned rows as pending."""
        rows = self.space.rows(np.vstack([self.base, cloud, picks]))
        rows = rows if self.pending is None else concat([rows, self.pending])
        pending = np.arange(len(self.base) + len(cloud), n_rows(rows))
        return with_fits_of(self.make_context(rows, pending=pending), self.first_context)

    def _reach(self, n: int) -> float:
        """A quarter of the spacing of `n` even points."""
        return 0.25 * max(n, 1) ** (-1 / len(self.space))


def _ranks(values: FloatArray, nearness: FloatArray) -> IntArray:
    """Each point's place, by least nearness and then by highest value. The first of a tie leads."""
    return np.argsort(np.lexsort((-values, nearness)))


def _check_levels(space: Space, context: Context, finished: FloatArray) -> None:
    """Raise if the model refuses a level, as an encoder does with one that it has not met."""
    for column, factor in enumerate(space.factors):
        if isinstance(factor, Levels) and context.model.is_fitted and len(context.y_labeled):
            points = np.tile(finished[-1], (len(factor.levels), 1))
            points[:, column] = (np.arange(len(points)) + 0.5) / len(points)
            trial = trial_of(context.model.predictions, space.rows(points))
            if trial(np.arange(len(points))) is None:
                continue
            errors = {level: trial(np.array([i])) for i, level in enumerate(factor.levels.tolist())}
            if len(refused := [level for level in errors if errors[level]]) < len(errors):
                raise ValueError(
                    f"The model cannot take the levels {refused} of {space.labels[column]}. An "
                    "encoder refuses those that no labelled row has. List them in its "
                    "`categories`, or set its `handle_unknown`, or first teach a run at each."
                ) from errors[refused[0]]
