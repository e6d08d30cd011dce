"""Sizing a Fisher design: which rows, which form of the Fisher matrix, and which space.

doc/guide/fisher.rst states the limits below.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from scipy import sparse

from skactive._checks import check_memory
from skactive._data import CandidateSet, Pool
from skactive._numerics.greedy import Objective, sample, top
from skactive._numerics.matrices import drop_empty_columns, inner, row_cells
from skactive._query.context import Context
from skactive._query.stages import gather, leading
from skactive._typing import FloatArray, IntArray, Kernel, Matrix, Rows
from skactive.adapters import Model
from skactive.strategies._design.fisher import (
    FisherRows,
    Terms,
    chosen_terms,
    fisher_traces,
    information_root,
    model_prior,
    prior_diagonal,
)
from skactive.strategies._design.woodbury import (
    DualDesign,
    Narrowed,
    PrimalDesign,
    SingleGains,
    precision_root,
)

Criterion = Literal["variance", "trace", "determinant"]
Design = PrimalDesign | DualDesign

_MAX_WEIGHTS = 1024  # in M; and, for the full softmax Fisher in function space, rows times rank
_TARGET_ROWS = 10_000
_DUAL_ROWS = 1_500  # candidates, and as many target rows
_DUAL_CHOSEN = 3_000
_HELD_CELLS = 2**23  # 64 MB of candidates' features
_GAIN_WORK = 2e9  # rows times weights squared, for the single gains
_GREEDY_WORK = 1e9  # rows times picks times a down-date's cost
_SHORTLISTS, _A_PICK, _LEAST = 2, 10, 800  # within the candidates: how many, and their length
_GATHERED_ROWS = 30_000
_NARROW, _PASS_WORK = 130, 5e10  # features, or rows times their square, for gains in a first stage
_RANDOM_SHARE = 0.2  # of a shortlist, in case the best rows are all alike


class FisherProblem:
    """One query's design problem, cut down to size unless `exact` is true."""

    def __init__(
        self,
        context: Context,
        criterion: Criterion,
        prior_precision: float | None,
        exact: bool,
        target: Rows,
    ) -> None:
        self.context, self.criterion, self.exact = context, criterion, exact
        self.model = context._feature_model()
        self.prior, self.intercept = model_prior(context, prior_precision)
        self.chosen = chosen_terms(context, self.model)
        self.target_pool = replace(context.pool, X=target)

        probe = self._terms(context.pool, context.sample(_DUAL_ROWS))
        self.row_cells, self.probe = row_cells(probe.Z), probe
        self._choose_form(probe)
        self.target = self._target_terms() if criterion == "variance" else probe[:0]
        if self.is_dual and not exact and len(self.chosen) > _DUAL_CHOSEN:
            information = fisher_traces(self.chosen.curvature) * self.chosen.weights
            order = np.arange(len(self.chosen))
            self.chosen = self.chosen[top(information, order, _DUAL_CHOSEN, context.seed)]

    def shortlist(self, n: int) -> tuple[IntArray, Callable[[], Objective], str]:
        """The positions to choose `n` from, a maker of their objective, and the greedy to use."""
        context, size = self.context, max(self._rows_held(), 2 * n)
        if self.exact or len(context.offer) <= size:
            candidates = context.candidates()
        else:
            size = min(size, max(_GATHERED_ROWS, 20 * n))
            n_random = int(size * _RANDOM_SHARE)
            candidates = gather(context, self._rough_gains(), size - n_random, n_random).positions
        self._check_memory(len(candidates), n)
        design, rows = self._design(self._terms(context.pool, candidates))
        work = len(candidates) * n * rows.Z.shape[1] * rows.rank**2
        size = max(_A_PICK * n, _LEAST)
        is_slow = not self.exact and work > _GREEDY_WORK and len(candidates) > 2 * size
        if is_slow and isinstance(design, PrimalDesign):
            best = partial(self._best, candidates=candidates, size=size)
            return (
                candidates,
                partial(Narrowed, design, rows, best, math.ceil(n / _SHORTLISTS)),
                "plain",
            )
        # Lazy greedy would be wrong for the trace criteria, whose gains can rise.
        is_lazy = self.criterion == "determinant" and not self.is_dual
        return candidates, partial(design.objective, rows), "lazy" if is_lazy else "plain"

    def first_gains(self, positions: IntArray) -> Iterator[FloatArray]:
        """The gain of each of these pool rows as a first pick, slab by slab."""
        slab = max(1000, int(_HELD_CELLS / (self.row_cells + 3 * self.rank**2)))
        self._check_memory(min(len(positions), 1000), 1)
        for some in np.array_split(positions, math.ceil(len(positions) / slab)):
            design, rows = self._design(self._terms(self.context.pool, some))
            yield design.first_gains(rows)

    def _rough_gains(self) -> Callable[[Rows], FloatArray]:
        """A scorer for the whole pool: first gains with one weight a row, or else that weight."""
        is_cheap = self.width <= _NARROW or len(self.context.pool) * self.width**2 <= _PASS_WORK
        if self.is_dual or sparse.issparse(self.probe.Z) or not is_cheap:
            return partial(_traces, self.model)
        design = self._design(self.probe[:1], full=False)[0]
        assert isinstance(design, PrimalDesign)
        return partial(_single_gains, self.model, design.scorer(self.prior.has_intercept))

    def _choose_form(self, probe: Terms) -> None:
        """Set the rank of a row's Fisher matrix, and whether to work in function space."""
        n = len(self.context.pool) + len(self.chosen)
        width: float = probe.Z.shape[1]
        if sparse.issparse(probe.Z) and width > _MAX_WEIGHTS:
            used = drop_empty_columns(probe.Z, self.chosen.Z)[0].shape[1]
            is_settled = len(probe) == len(self.context.pool) or 2 * used < _MAX_WEIGHTS
            width = used if is_settled else width
        self.width = math.inf if self.prior.kernel else width + self.prior.has_intercept
        self.full = self.exact or min(self.width, n) * probe.rank <= _MAX_WEIGHTS
        self.rank = probe.rank if self.full else 1
        self.is_dual = self.width * self.rank > _MAX_WEIGHTS and not (self.exact and self.width < n)

    def _target_terms(self) -> Terms:
        pool = self.target_pool
        affordable = 0 if self.is_dual else int(_GAIN_WORK / self.width**2)
        at_most = min(max(affordable, _DUAL_ROWS), _TARGET_ROWS)
        positions = CandidateSet(len(pool)).sample(
            None if self.exact else at_most, self.context.seed
        )
        self._check_memory(0, 0, n_target=len(positions))
        is_probe = pool.X is self.context.pool.X and len(positions) == len(self.probe)
        terms = self.probe if is_probe else self._terms(pool, positions)
        return replace(terms, weights=np.full(len(terms), 1 / len(terms)))

    def _rows_held(self) -> int:
        if self.is_dual:
            return _DUAL_ROWS
        return int(min(_HELD_CELLS / self.width, _GAIN_WORK / (self.width * self.rank) ** 2))

    def _best(self, scores: FloatArray, candidates: IntArray, size: int) -> IntArray:
        """Indices of about `size` candidates: the best, also for their cost, and some others."""
        context, n_random = self.context, int(size * _RANDOM_SHARE)
        best = leading(context, scores, candidates, size - n_random)
        others = np.setdiff1d(np.arange(len(candidates)), best, assume_unique=True)
        return np.union1d(best, sample(others, n_random, context.seed + 1))

    def _terms(self, pool: Pool, positions: IntArray) -> Terms:
        return Terms.join(pool.map(self.model.fisher_terms, positions))

    def _design(self, candidates: Terms, full: bool = True) -> tuple[Design, FisherRows]:
        parts = [candidates, self.chosen, self.target, self.probe]
        if not self.prior.kernel:
            features = drop_empty_columns(*(part.Z for part in parts))
            parts = [replace(part, Z=Z) for part, Z in zip(parts, features, strict=True)]
        intercept = self.prior.has_intercept
        full = full and self.full
        rows, chosen, target = (p.rows(full=full, intercept=intercept) for p in parts[:3])
        if self.prior.kernel:
            kernel, squared = (
                partial(_scaled, self.prior.kernel, self.prior.precision**-power)
                for power in (1, 2)
            )
            return DualDesign(kernel, chosen, self._aim(target, [squared])), rows
        prior = prior_diagonal(self.prior, self.intercept, parts[3].Z)
        if self.is_dual:
            is_intercept = np.arange(len(prior)) == len(prior) - intercept
            squares: list[Kernel] = [
                partial(_linear, part / prior**2) for part in (is_intercept, ~is_intercept)
            ]
            return DualDesign(partial(_linear, 1 / prior), chosen, self._aim(target, squares)), rows
        R = precision_root(prior, chosen)
        roots = {"variance": lambda: information_root(target), "trace": lambda: np.eye(len(R))}
        return PrimalDesign(R, roots.get(self.criterion, lambda: None)()), rows

    def _aim(self, target: FisherRows, squares: list[Kernel]) -> FisherRows | list[Kernel] | None:
        if self.criterion == "determinant":
            return None
        return target if self.criterion == "variance" else squares

    def _check_memory(self, n_candidates: int, n_picks: int, n_target: int | None = None) -> None:
        r, n_chosen = self.rank, len(self.chosen)
        n_target = len(self.target) if n_target is None else n_target
        n = n_candidates + n_chosen + n_target
        cells: float
        if self.is_dual:
            across = n_target if self.criterion != "trace" else 2 * (n_candidates + n_chosen)
            cells = 3 * r * r * (n_candidates + n_chosen) * (across + n_chosen + n_picks)
        else:
            cells = 6 * (self.width * r) ** 2 + n * self.width
        check_memory(
            cells + n * (2 * self.row_cells + 5 * r * r),
            job=f"Fisher design for {len(self.context.pool):,} rows, each of rank {r},",
            remedy="Use exact='auto'." if self.exact else "Ask for a smaller batch.",
        )


def _traces(model: Model, X: Rows) -> FloatArray:
    return fisher_traces(model.curvature(X))


def _single_gains(model: Model, scorer: SingleGains, X: Rows) -> FloatArray:
    Z, curvature = model.fisher_terms(X)
    return scorer(Z, fisher_traces(curvature))


def _scaled(kernel: Kernel, scale: float, A: Matrix, B: Matrix) -> FloatArray:
    return kernel(A, B) * scale


def _linear(scales: FloatArray, A: Matrix, B: Matrix) -> FloatArray:
    return inner(A, B @ sparse.diags_array(scales) if sparse.issparse(B) else B * scales)
