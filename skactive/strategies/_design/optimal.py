"""Fisher-information design: the three criteria, and the plan that sizes their problem."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from skactive._checks import check_count, check_memory, check_number, check_option
from skactive._data import CandidateSet, Pool
from skactive._numerics.greedy import Objective, sample, top
from skactive._numerics.matrices import drop_empty_columns, inner, row_cells, serial_lapack
from skactive._query import Context, Model, Picks, Strategy, compatible_strategy, target_rows
from skactive._query.preselection import best_by_gain_or_cost, check_exact, is_exact, preselect
from skactive._query.scores import Scored
from skactive._typing import FloatArray, IntArray, Kernel, Matrix, Rows
from skactive._utils import with_parameters
from skactive.adapters import Prior
from skactive.strategies._design.exchange import Exchange
from skactive.strategies._design.fisher import (
    WEAK,
    FisherRows,
    FisherTerms,
    add_rows,
    chosen_terms,
    fisher_traces,
    information_root,
    is_nearly_spanned,
    model_prior,
    prior_diagonal,
    span_basis,
)
from skactive.strategies._design.woodbury import (
    DualDesign,
    PrimalDesign,
    ShortlistedDesign,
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
        self.prior, self.intercept = model_prior(context), WEAK
        if prior_precision is not None:
            self.prior = Prior(prior_precision, self.prior.has_intercept, self.prior.kernel)
            self.intercept = prior_precision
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
        return preselect(self.context, self.preselection_scorer(), n_best, n_random).positions

    def greedy(self, candidates: IntArray) -> Scored:
        """The greedy batch among these positions, and each pick's gain."""
        objective, optimizer = self.objective(candidates)
        return self.context.maximize(objective, candidates, self.n, optimizer)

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
            return partial(ShortlistedDesign, design, rows, best, n_picks), "plain"
        # Lazy greedy would be wrong for the trace criteria, whose gains can rise.
        is_lazy = self.criterion == "determinant" and not self.plan.in_function_space
        return partial(design.objective, rows), "lazy" if is_lazy else "plain"

    def exchange(self, pool: Pool, positions: IntArray, *, replicates: bool = False) -> Exchange:
        """The swaps among these rows of a pool, which need not be the query's."""
        n, rank = len(positions), self.plan.rank
        size = rank * (n if self.plan.in_function_space else self.width)
        check_memory(
            4 * size * (n * rank + size),
            job=f"exchange=True among {n:,} rows, with {size:,.0f} coefficients,",
            remedy="Leave it out, or wrap the strategy in Subsample(strategy, size=...).",
        )
        design, rows = self._design(terms := self._terms(pool, positions))
        if isinstance(design, DualDesign):
            return Exchange(*design.in_weight_space(rows), replicates)
        if self.prior.precision:
            return Exchange(design, rows.factors(), replicates)
        # With no penalty, the prior must only keep M invertible. One that is weak for each feature
        # is not weak for them all, if they are as alike as T and T^2 from 1000 to 1010 degrees.
        _, made, _, probed = self._parts(terms)
        chosen, probe = information_root(self._rows(made)), information_root(self._rows(probed))
        root = np.vstack([information_root(rows), probe]) / (n + len(self.probe)) ** 0.5
        if not is_nearly_spanned(chosen, root, basis := span_basis(root, terms.Z.dtype)):
            basis = span_basis(np.vstack([root, chosen / len(self.chosen) ** 0.5]), terms.Z.dtype)
        R = add_rows(np.eye(basis.shape[1]) * WEAK**0.5, chosen @ basis)
        target = None if design.target is None else design.target @ basis
        V = rows.factors().reshape(-1, len(basis)) @ basis
        return Exchange(PrimalDesign(R, target), V.reshape(n, rank, -1), replicates)

    def first_gains(self, positions: IntArray) -> Iterator[FloatArray]:
        """The gain of each of these pool rows as a first pick, block by block."""
        size = max(1000, int(LIMITS.feature_cells / (self.row_cells + 3 * self.plan.rank**2)))
        self._check_memory(min(len(positions), 1000), 1)
        for some in np.array_split(positions, math.ceil(len(positions) / size)):
            design, rows = self._design(self._terms(self.context.pool, some))
            yield design.first_gains(rows)

    def preselection_scorer(self) -> Callable[[Rows], FloatArray]:
        """A scorer for the whole pool: first gains at rank 1, or else the Fisher weight."""
        model = self.model  # so that workers are sent the model, and not the whole problem
        if sparse.issparse(self.probe.Z) or not self.plan.preselect_by_gain:
            return lambda X: fisher_traces(model.fisher_weights(X))
        design = self._design(self.probe[:1], full=False)[0]
        assert isinstance(design, PrimalDesign)
        gains = design.scorer(self.prior.has_intercept)

        def score(X: Rows) -> FloatArray:
            Z, fisher_weights = model.fisher_terms(X)
            return gains(Z, fisher_traces(fisher_weights))

        return score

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

    def _parts(self, candidates: FisherTerms) -> list[FisherTerms]:
        """The candidates, and the chosen, target and probe rows, in the columns that any uses."""
        parts = [candidates, self.chosen, self.target, self.probe]
        if self.prior.kernel:
            return parts
        features = drop_empty_columns(*(part.Z for part in parts))
        return [replace(part, Z=Z) for part, Z in zip(parts, features, strict=True)]

    def _rows(self, terms: FisherTerms, full: bool = True) -> FisherRows:
        full = full and self.plan.rank == self.probe.rank
        return terms.rows(full=full, intercept=self.prior.has_intercept)

    def _design(self, candidates: FisherTerms, full: bool = True) -> tuple[Design, FisherRows]:
        *parts, probe = self._parts(candidates)
        rows, chosen, target = (self._rows(part, full) for part in parts)
        if self.prior.kernel:
            kernel = partial(_scaled, self.prior.kernel, self.prior.precision**-1)
            squared = partial(_scaled, self.prior.kernel, self.prior.precision**-2)
            return DualDesign(kernel, chosen, self._dual_target(target, [squared])), rows
        prior = prior_diagonal(self.prior, self.intercept, probe.Z)
        if self.plan.in_function_space:
            is_intercept = np.arange(len(prior)) == len(prior) - self.prior.has_intercept
            squares: list[Kernel] = [
                partial(_linear, part / prior**2) for part in (is_intercept, ~is_intercept)
            ]
            kernel = partial(_linear, 1 / prior)
            return DualDesign(kernel, chosen, self._dual_target(target, squares)), rows
        R = precision_root(prior, chosen)
        if self.criterion == "variance":
            return PrimalDesign(R, information_root(target)), rows
        return PrimalDesign(R, np.eye(len(R)) if self.criterion == "trace" else None), rows

    def _dual_target(self, target: FisherRows, squares: list[Kernel]) -> Any:
        """The `target` of a :class:`DualDesign` for this criterion."""
        return {"variance": target, "trace": squares, "determinant": None}[self.criterion]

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


def _scaled(kernel: Kernel, scale: float, A: Matrix, B: Matrix) -> FloatArray:
    return kernel(A, B) * scale


def _linear(scales: FloatArray, A: Matrix, B: Matrix) -> FloatArray:
    return inner(A, B @ sparse.diags_array(scales) if sparse.issparse(B) else B * scales)


@with_parameters
class FisherDesign(Strategy):
    requires = ("fisher",)
    _criterion: ClassVar[Criterion]
    X_target = None

    _: KW_ONLY
    prior_precision: float | None = None
    exact: bool | str = "auto"
    exchange: bool = False
    n_starts: int | str = "auto"

    def check(self, model: Model) -> None:
        check_number(self.prior_precision, "prior_precision", optional=True)
        check_exact(self.exact)
        check_option(self.exchange, "exchange", (True, False))
        check_count(self.n_starts, "n_starts", auto=True)

    def needs_fit(self, model: Model) -> bool:
        return model.fisher_needs_fit

    def select(self, context: Context, n: int) -> Picks:
        with serial_lapack():
            problem = self._problem(context, n)
            candidates = problem.candidates()
            picks, gains = problem.greedy(candidates)
            if not self.exchange:
                return picks, gains
            swaps = problem.exchange(context.pool, candidates)
            if context.costs is not None:
                limit = context.costs[picks].sum() if context.max_cost is None else context.max_cost
                swaps = replace(swaps, costs=context.costs[candidates], max_cost=limit)
            best = swaps.best(np.searchsorted(candidates, picks), self.n_starts, context.seed)
            return problem.greedy(candidates[np.sort(best)])  # for their order and gains

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        return np.concatenate(list(self._problem(context, 1).first_gains(positions)))

    def plan(self, context: Context, n: int = 10) -> DesignPlan:
        """The shortcuts that a query of `n` rows would take, as a record to print.

        Its fields may change between releases. See :doc:`/guide/fisher`.
        """
        compatible_strategy(self, context.model)
        return self._problem(context, n).plan

    def _problem(self, context: Context, n: int) -> FisherProblem:
        exact, target = is_exact(self.exact), target_rows(self.X_target, context)
        return FisherProblem(context, n, self._criterion, self.prior_precision, exact, target)


@with_parameters
class VarianceReduction(FisherDesign):
    """Pick the batch that most lowers the variance of the predictions over the pool.

    Greedily minimises `tr(F M^-1)`. M is the prior precision plus the Fisher matrices of the
    labelled, pending and picked rows, and F is the mean Fisher matrix of the pool. It is also
    known as the Fisher information ratio, I-optimal design and BAIT. See :doc:`/guide/fisher`.

    Parameters
    ----------
    prior_precision : float, optional
        The prior precision of every coefficient and of the intercept. By default the former take
        theirs from the model's penalty, and the intercept gets a weak one.
    exact : "auto" or bool, default="auto"
        True is plain greedy on the full Fisher matrix of every candidate, in float64. `"auto"`,
        and False, do the same on small problems, and take documented shortcuts on large ones.
    exchange : bool, default=False
        Improve the greedy batch by swapping its rows for other candidates until no swap helps.
        That matters most when runs are few. The batch keeps its size, and costs no more than
        `max_cost`, or without that no more than the greedy batch.
    n_starts : int or "auto", default="auto"
        How often the exchange starts: first from the greedy batch, and then from random changes to
        the best so far. `"auto"` is up to 1,000 on small problems, and falls to 2 on large ones.
    X_target : rows, optional
        The rows whose predictions matter, if they are not the pool. They need no labels.

    References
    ----------
    Zhang and Oles, "A probability analysis on the value of unlabeled data for classification
    problems", 2000. Ash, Goel, Krishnamurthy and Kakade, "Gone fishing", 2021.

    Examples
    --------
    A straight line is best measured at its two ends, and that takes no labels to know:

    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import VarianceReduction
    >>> X = np.linspace(0, 1, 11).repeat(5).reshape(-1, 1)
    >>> picks = ActiveLearner(LinearRegression(), VarianceReduction()).query(X, n=6)
    >>> np.sort(X[picks[2:], 0])
    array([0., 0., 1., 1.])
    """

    _criterion = "variance"

    _: KW_ONLY
    X_target: Any = None


class AOptimal(FisherDesign):
    """Pick the batch that most lowers the summed variance of the model's coefficients.

    Greedily minimises `tr(M^-1)`, so it depends on the scale of the features.
    See :doc:`/guide/fisher`.

    Parameters
    ----------
    prior_precision, exact, exchange, n_starts
        As for :class:`VarianceReduction`.
    """

    _criterion = "trace"


class DOptimal(FisherDesign):
    """Pick the batch that most shrinks the volume of the coefficients' confidence region.

    Greedily maximises `log det M`. That is submodular, so the batch has at least `1 - 1/e` of the
    best batch's gain among the same candidates. See :doc:`/guide/fisher`.

    Parameters
    ----------
    prior_precision, exact, exchange, n_starts
        As for :class:`VarianceReduction`.
    """

    _criterion = "determinant"
