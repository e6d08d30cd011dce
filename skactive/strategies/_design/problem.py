"""Sizing a Fisher design: which rows, which form of the Fisher matrix, and which space."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy import sparse

from skactive._checks import check_memory
from skactive._data import CandidateSet, Pool
from skactive._numerics.greedy import Objective, sample, top
from skactive._numerics.matrices import drop_empty_columns, inner, row_cells
from skactive._query.context import Context
from skactive._query.preselection import best_by_gain_or_cost, preselect
from skactive._typing import FloatArray, IntArray, Kernel, Matrix, Rows
from skactive.adapters._model import Model
from skactive.strategies._design.fisher import (
    FisherRows,
    FisherTerms,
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


@dataclass(frozen=True)
class FisherLimits:
    """The sizes at which a Fisher design takes shortcuts. Work is counted in multiplications."""

    coefficients: int = 1024  # in M; and, for a full softmax in function space, rows times rank
    target_rows: int = 10_000
    kernel_rows: int = 1_500  # in function space: the candidates, and as many target rows
    kernel_labels: int = 3_000
    feature_cells: int = 2**23  # 64 MB of candidates' features
    gain_work: float = 2e9  # rows times coefficients squared, for the first gains
    preselected_rows: int = 30_000
    narrow_width: int = 130  # up to which pre-selection goes by gain, whatever the pool's size
    pass_work: float = 5e10  # or up to this: the pool times the width squared
    greedy_work: float = 1e9  # rows times picks times an update's cost, without shortlists
    shortlist_rows: int = 800
    shortlist_rows_a_pick: int = 10
    n_shortlists: int = 2
    random_share: float = 0.2  # of pre-selected rows and shortlists, in case the best are alike


LIMITS = FisherLimits()


@dataclass(frozen=True)
class DesignPlan:
    """How one Fisher design is computed. A limit of None means all the rows."""

    rank: int  # of a row's Fisher matrix; 1 stands in for a softmax's full rank
    in_function_space: bool
    max_candidates: int | None
    preselected: int
    preselect_by_gain: bool  # or else by Fisher weight
    max_targets: int | None
    max_labels: int | None


def plan_design(
    limits: FisherLimits, *, pool: int, chosen: int, width: float, rank: int, n: int, exact: bool
) -> DesignPlan:
    """The plan for `n` picks from `pool` rows after `chosen` labels. A kernel's width is inf."""
    rows = pool + chosen
    rank = rank if exact or min(width, rows) * rank <= limits.coefficients else 1
    is_dual = width * rank > limits.coefficients and not (exact and width < rows)
    if is_dual:
        held = targets = limits.kernel_rows
    else:
        held = int(min(limits.feature_cells / width, limits.gain_work / (width * rank) ** 2))
        targets = max(int(limits.gain_work / width**2), limits.kernel_rows)
    held = max(held, 2 * n)
    is_cheap = width <= limits.narrow_width or pool * width**2 <= limits.pass_work
    return DesignPlan(
        rank=rank,
        in_function_space=is_dual,
        max_candidates=None if exact else held,
        preselected=min(held, max(limits.preselected_rows, 20 * n)),
        preselect_by_gain=is_cheap and not is_dual,
        max_targets=None if exact else min(targets, limits.target_rows),
        max_labels=limits.kernel_labels if is_dual and not exact else None,
    )


class FisherProblem:
    """One query's design problem, for a batch of `n`, cut down to size by its plan."""

    def __init__(
        self,
        context: Context,
        n: int,
        criterion: Criterion,
        prior_precision: float | None,
        exact: bool,
        target: Rows,
    ) -> None:
        self.context, self.n, self.criterion, self.exact = context, n, criterion, exact
        self.model = context.feature_model
        self.prior, self.intercept = model_prior(context, prior_precision)
        self.chosen = chosen_terms(context, self.model)
        self.probe = probe = self._terms(context.pool, context.sample(LIMITS.kernel_rows))
        self.row_cells, self.width = row_cells(probe.Z), self._width()
        sizes = {"pool": len(context.pool), "chosen": len(self.chosen), "rank": probe.rank, "n": n}
        self.plan = plan = plan_design(LIMITS, width=self.width, exact=exact, **sizes)
        self.target = self._target_terms(target) if criterion == "variance" else probe[:0]
        if plan.max_labels is not None and len(self.chosen) > plan.max_labels:
            information = fisher_traces(self.chosen.fisher_weights) * self.chosen.weights
            order = np.arange(len(self.chosen))
            self.chosen = self.chosen[top(information, order, plan.max_labels, context.seed)]

    def candidates(self) -> IntArray:
        """The positions to choose from."""
        plan = self.plan
        if plan.max_candidates is None or self.context.n_candidates <= plan.max_candidates:
            return self.context.candidates()
        n_random = int(plan.preselected * LIMITS.random_share)
        n_best = plan.preselected - n_random
        return preselect(self.context, self.rough_gains(), n_best, n_random).positions

    def objective(self, candidates: IntArray) -> tuple[Callable[[], Objective], str]:
        """A maker of the candidates' objective, and the greedy optimizer that suits it."""
        n = self.n
        self._check_memory(len(candidates), n)
        design, rows = self._design(self._terms(self.context.pool, candidates))
        work = len(candidates) * n * rows.Z.shape[1] * rows.rank**2
        size = max(LIMITS.shortlist_rows_a_pick * n, LIMITS.shortlist_rows)
        is_slow = not self.exact and work > LIMITS.greedy_work and len(candidates) > 2 * size
        if is_slow and isinstance(design, PrimalDesign):
            best = partial(self._best, candidates=candidates, size=size)
            n_picks = math.ceil(n / LIMITS.n_shortlists)
            return partial(Narrowed, design, rows, best, n_picks), "plain"
        # Lazy greedy would be wrong for the trace criteria, whose gains can rise.
        is_lazy = self.criterion == "determinant" and not self.plan.in_function_space
        return partial(design.objective, rows), "lazy" if is_lazy else "plain"

    def first_gains(self, positions: IntArray) -> Iterator[FloatArray]:
        """The gain of each of these pool rows as a first pick, block by block."""
        size = max(1000, int(LIMITS.feature_cells / (self.row_cells + 3 * self.plan.rank**2)))
        self._check_memory(min(len(positions), 1000), 1)
        for some in np.array_split(positions, math.ceil(len(positions) / size)):
            design, rows = self._design(self._terms(self.context.pool, some))
            yield design.first_gains(rows)

    def rough_gains(self) -> Callable[[Rows], FloatArray]:
        """A scorer for the whole pool: first gains at rank 1, or else the Fisher weight."""
        if sparse.issparse(self.probe.Z) or not self.plan.preselect_by_gain:
            return partial(_traces, self.model)
        design = self._design(self.probe[:1], full=False)[0]
        assert isinstance(design, PrimalDesign)
        return partial(_single_gains, self.model, design.scorer(self.prior.has_intercept))

    def _width(self) -> float:
        """The number of features that rows use, with any intercept."""
        if self.prior.kernel:
            return math.inf
        Z, width = self.probe.Z, self.probe.Z.shape[1]
        if sparse.issparse(Z) and width > LIMITS.coefficients:
            used = drop_empty_columns(Z, self.chosen.Z)[0].shape[1]
            if len(self.probe) == len(self.context.pool) or 2 * used < LIMITS.coefficients:
                width = used
        return width + self.prior.has_intercept

    def _target_terms(self, X: Rows) -> FisherTerms:
        pool = replace(self.context.pool, X=X)
        positions = CandidateSet(len(pool)).sample(self.plan.max_targets, self.context.seed)
        self._check_memory(0, 0, n_target=len(positions))
        is_probe = X is self.context.pool.X and len(positions) == len(self.probe)
        terms = self.probe if is_probe else self._terms(pool, positions)
        return replace(terms, weights=np.full(len(terms), 1 / len(terms)))

    def _best(self, scores: FloatArray, candidates: IntArray, size: int) -> IntArray:
        """Indices of about `size` candidates: the best, also for their cost, and some others."""
        context, n_random = self.context, int(size * LIMITS.random_share)
        best = best_by_gain_or_cost(context, scores, candidates, size - n_random)
        others = np.setdiff1d(np.arange(len(candidates)), best, assume_unique=True)
        return np.union1d(best, sample(others, n_random, context.seed + 1))

    def _terms(self, pool: Pool, positions: IntArray) -> FisherTerms:
        return FisherTerms.join(pool.map(self.model.fisher_terms, positions))

    def _design(self, candidates: FisherTerms, full: bool = True) -> tuple[Design, FisherRows]:
        parts = [candidates, self.chosen, self.target, self.probe]
        if not self.prior.kernel:
            features = drop_empty_columns(*(part.Z for part in parts))
            parts = [replace(part, Z=Z) for part, Z in zip(parts, features, strict=True)]
        intercept = self.prior.has_intercept
        full = full and self.plan.rank == self.probe.rank
        rows, chosen, target = (p.rows(full=full, intercept=intercept) for p in parts[:3])
        if self.prior.kernel:
            kernel, squared = (
                partial(_scaled, self.prior.kernel, self.prior.precision**-power)
                for power in (1, 2)
            )
            return DualDesign(kernel, chosen, self._aim(target, [squared])), rows
        prior = prior_diagonal(self.prior, self.intercept, parts[3].Z)
        if self.plan.in_function_space:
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
        r, n_chosen = self.plan.rank, len(self.chosen)
        n_target = len(self.target) if n_target is None else n_target
        n = n_candidates + n_chosen + n_target
        cells: float
        if self.plan.in_function_space:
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
    return fisher_traces(model.fisher_weights(X))


def _single_gains(model: Model, scorer: SingleGains, X: Rows) -> FloatArray:
    Z, fisher_weights = model.fisher_terms(X)
    return scorer(Z, fisher_traces(fisher_weights))


def _scaled(kernel: Kernel, scale: float, A: Matrix, B: Matrix) -> FloatArray:
    return kernel(A, B) * scale


def _linear(scales: FloatArray, A: Matrix, B: Matrix) -> FloatArray:
    return inner(A, B @ sparse.diags_array(scales) if sparse.issparse(B) else B * scales)
