"""Greedy design by square-root Woodbury updates, in weight space and in function space."""

from collections.abc import Callable
from copy import copy

import numpy as np
from scipy.linalg import blas, cho_factor, lstsq, solve_triangular

from skactive._numerics.greedy import Objective
from skactive._numerics.matrices import blocks, dense, gram, outer_sum, psd_root, stack, transposed
from skactive._typing import FloatArray, IntArray, Kernel, Matrix
from skactive.strategies._design.fisher import FisherRows, add_rows, design_gains, information_root

# Down-dating subtracts, so it loses digits as M grows: A in proportion, and B with the square. The
# candidates' blocks are computed afresh before they can be off by this share.
_TOLERANCE, _MAX_GROWTH = 3e-8, 2e3
_MAX_DEFERRED = 100  # columns of down-dates that are put off
_FORECAST_FROM = 2048  # rows
_MAX_FORECAST, _ROWS_A_FORECAST_PICK, _FORECAST_CELLS = 32, 16, 2**22


def inverse_factor(R: FloatArray) -> FloatArray:
    """T with `T T' = (R'R)^-1`. Solving `R T = I` keeps digits in `z' T` that `trtri` loses."""
    return solve_triangular(R, np.eye(len(R)), check_finite=False)


def inverse_root(A: FloatArray) -> FloatArray:
    """`(I + A)^(-1/2)` for one symmetric matrix that is positive semi-definite up to rounding."""
    values, vectors = np.linalg.eigh(A)
    return vectors / np.sqrt(1 + np.maximum(values, 0)) @ vectors.T


def precision_root(prior: FloatArray, rows: FisherRows) -> FloatArray:
    """The triangular R with `R'R = prior + sum of the rows' Fisher matrices`."""
    return add_rows(np.diag(np.sqrt(np.tile(prior, rows.rank))), information_root(rows))


class PrimalDesign:
    """A posterior precision M, and a criterion `tr(F M^-1)` or `-log det M`.

    Parameters
    ----------
    R : (D, D) triangular root of M. M itself, with its squared condition number, is never formed.
    target : (k, D) root of F, or None for the determinant.
    """

    def __init__(self, R: FloatArray, target: FloatArray | None) -> None:
        self.R, self.target = R, target

    def first_gains(self, rows: FisherRows) -> FloatArray:
        """The gain of each row as the next pick."""
        return design_gains(*self.forms(rows))

    def objective(self, rows: FisherRows) -> Objective:
        """The criterion as a set function of `rows`."""
        return (_Deferred if self.target is None else _downdating)(copy(self), rows)

    def forms(self, rows: FisherRows) -> tuple[FloatArray, FloatArray | None]:
        """`V' M^-1 V` and `V' M^-1 F M^-1 V` for each row."""
        T = inverse_factor(self.R)
        B = None if self.target is None else _squares(rows, T @ (self.target @ T).T)
        return _squares(rows, T), B

    def scorer(self, has_intercept: bool) -> Callable[[Matrix, FloatArray], FloatArray]:
        """:meth:`first_gains` for rows of rank 1, in a form that is quick and small to send.

        In a basis where M is the identity and F is diagonal, one product gives both forms.
        """
        basis, spectrum = inverse_factor(self.R), None
        if self.target is not None:
            _, values, Vt = np.linalg.svd(self.target @ basis)
            basis, spectrum = basis @ Vt.T, np.pad(values**2, (0, len(basis) - len(values)))

        def gains(Z: Matrix, weights: FloatArray) -> FloatArray:
            squares = dense(Z) @ basis[: Z.shape[1]]
            if has_intercept:
                squares += basis[-1]
            np.square(squares, out=squares)
            A = (squares @ np.ones(len(basis)) * weights)[:, None, None]
            B = None if spectrum is None else (squares @ spectrum * weights)[:, None, None]
            return design_gains(A, B)

        return gains

    def solve(self, right: FloatArray) -> FloatArray:
        """`M^-1 right`."""
        half = solve_triangular(self.R, right, trans="T", check_finite=False)
        return solve_triangular(self.R, half, check_finite=False)


class _Woodbury:
    """Keeps each candidate's r x r blocks, and down-dates them by `M^-1 <- M^-1 - W W'`."""

    def __init__(self, design: PrimalDesign, rows: FisherRows) -> None:
        self.design, self.rows = design, FisherRows(dense(rows.Z), rows.S)
        self._recompute()

    def posterior(self) -> PrimalDesign:
        """The design after the picks so far."""
        return self.design

    def gains(self, candidates: IntArray) -> FloatArray:
        return design_gains(self.A, self.B)[candidates]

    def add(self, candidate: int) -> None:
        V = _factor(self.rows, candidate)
        self._growth += self._leverage[candidate]
        if self._growth <= self._limit:
            W = self.design.solve(V)
            self._downdate(W @ inverse_root(V.T @ W))
        self.design.R = add_rows(self.design.R, V.T)
        if self._growth > self._limit:
            self._recompute()

    def _recompute(self) -> None:
        self.A, self.B = self.design.forms(self.rows)
        self._leverage = np.trace(self.A, axis1=1, axis2=2)
        R, self._growth = self.design.R, 1.0
        condition = np.linalg.norm(np.linalg.norm(R, axis=0)[:, None] * inverse_factor(R))
        room = _TOLERANCE / (np.finfo(float).eps * condition)
        self._limit = np.clip(room if self.B is None else room**0.5, 2, _MAX_GROWTH)

    def _downdate(self, W: FloatArray) -> None:
        target, r = self.design.target, self.rows.rank
        if target is not None:
            seen = target @ W
            Y = _by_feature(self.design.solve(target.T @ seen) - W @ (seen.T @ seen) / 2, r)
        W = _by_feature(W, r)
        for block in blocks(len(self.rows), r * r, cells=2**15):
            U = _project(self.rows[block], W)
            self.A[block] -= gram(U)
            if self.B is not None:
                change = outer_sum(U, _project(self.rows[block], Y))
                self.B[block] -= change + transposed(change)


class _Forecasting(_Woodbury):
    """For many rows of rank 1: one matrix product prepares the down-dates of several picks.

    Greedy among the best few rows forecasts those picks. A wrong forecast only costs time.
    """

    def __init__(self, design: PrimalDesign, rows: FisherRows) -> None:
        self._is_picked = np.zeros(len(rows), dtype=bool)
        self._unmerged: list[FloatArray] = []  # the picks' factors that R does not hold yet
        self._ahead: list[tuple[FloatArray, FloatArray]] = []  # factors, and changes for all rows
        self._depth = 2
        super().__init__(design, rows)

    def posterior(self) -> PrimalDesign:
        self.design.R, self._unmerged = add_rows(self.design.R, np.array(self._unmerged)), []
        return self.design

    def add(self, candidate: int) -> None:
        v = self.rows.S[candidate, 0] * self.rows.Z[candidate]
        self._is_picked[candidate] = True
        self._growth += self._leverage[candidate]
        if self._growth > self._limit:
            self._unmerged.append(v)
            self.posterior()
            self._ahead = []
            self._recompute()
            return
        if not (self._ahead and np.array_equal(self._ahead[0][0], v)):  # a copy of the row will do
            self._forecast(v)
        _downdate_rank_one(self.A, self.B, self._ahead.pop(0)[1])
        self._unmerged.append(v)

    def _forecast(self, v: FloatArray) -> None:
        """Prepare the pick whose factor is `v`, and those likely to follow it."""
        n_right = self._depth - len(self._ahead)
        most = np.clip(_FORECAST_CELLS // (2 * len(self.rows)), 1, _MAX_FORECAST)
        self._depth, self._ahead = min(n_right if self._ahead else 2 * n_right, most), []
        design, size = self.posterior(), _ROWS_A_FORECAST_PICK * self._depth
        gains = design_gains(self.A, self.B) - np.where(self._is_picked, np.inf, 0)
        best = np.argpartition(gains, -size)[-size:]
        V, is_open = self.rows.S[best, 0] * self.rows.Z[best], ~self._is_picked[best]
        A, B = self.A[best], None if self.B is None else self.B[best]
        factors, steps = [], np.empty((self._depth, 1 if B is None else 2, len(v)))
        for k, step in enumerate(steps):
            factors.append(v)
            step[:] = _directions(design, steps[:k, 0], v)
            _downdate_rank_one(A, B, step @ V.T)
            winner = np.argmax(design_gains(A, B) * is_open)
            v, is_open[winner] = V[winner], False
        changes = steps.reshape(-1, len(v)) @ self.rows.Z.T
        changes *= self.rows.S[:, 0, 0]
        self._ahead = list(zip(factors, changes.reshape(*steps.shape[:2], -1), strict=True))


def _directions(design: PrimalDesign, W: FloatArray, v: FloatArray) -> list[FloatArray]:
    """What to multiply rows by for :func:`_downdate_rank_one`, if `M^-1` has lost `W'W` so far."""

    def solve(right: FloatArray) -> FloatArray:
        return design.solve(right) - (W @ right) @ W

    w = solve(v)
    w /= np.sqrt(1 + max(float(v @ w), 0))
    if design.target is None:
        return [w]
    seen = design.target @ w
    return [w, 2 * solve(seen @ design.target) - w * (seen @ seen)]


def _downdate_rank_one(A: FloatArray, B: FloatArray | None, products: FloatArray) -> None:
    A[:, 0, 0] -= products[0] ** 2
    if B is not None:
        B[:, 0, 0] -= products[0] * products[1]


def _downdating(design: PrimalDesign, rows: FisherRows) -> _Woodbury:
    """The objective that keeps every row's gain up to date."""
    is_long = rows.rank == 1 and len(rows) >= _FORECAST_FROM
    return (_Forecasting if is_long else _Woodbury)(design, rows)


class _Deferred(_Woodbury):
    """For the determinant and lazy greedy: down-dates pile up, and reach the rows asked about."""

    front_size = 256
    _deferred: FloatArray

    def gains(self, candidates: IntArray) -> FloatArray:
        if 8 * len(candidates) > len(self.rows) or self._deferred.shape[1] > _MAX_DEFERRED:
            self.A -= _squares(self.rows, self._deferred)
            self._deferred = self._deferred[:, :0]
        A = self.A[candidates]
        if self._deferred.size:
            A = A - _squares(self.rows[candidates], self._deferred)
        return design_gains(A, None)

    def _recompute(self) -> None:
        super()._recompute()
        self._deferred = np.empty((len(self.design.R), 0))

    def _downdate(self, W: FloatArray) -> None:
        self._deferred = np.hstack([self._deferred, W])


class ShortlistedDesign:
    """A design's criterion on a shortlist that is drawn up afresh every `period` picks.

    `shortlist(gains)` gives the indices to keep. Rows that are off it gain 0 for the time being.
    """

    def __init__(
        self,
        design: PrimalDesign,
        rows: FisherRows,
        shortlist: Callable[[FloatArray], IntArray],
        period: int,
    ) -> None:
        self.rows, self.shortlist, self.period = rows, shortlist, period
        self.picks: list[int] = []
        self._new_shortlist(design)

    def gains(self, candidates: IntArray) -> FloatArray:
        gains = np.zeros(len(self.rows))
        gains[self._kept] = self._inner.gains(np.arange(len(self._kept)))
        return gains[candidates]

    def add(self, candidate: int) -> None:
        self.picks.append(candidate)
        place = np.flatnonzero(self._kept == candidate)
        if len(place) and len(self.picks) % self.period:
            self._inner.add(int(place[0]))
        else:
            design = self._inner.posterior()
            R = add_rows(design.R, _factor(self.rows, candidate).T)
            self._new_shortlist(PrimalDesign(R, design.target))

    def _new_shortlist(self, design: PrimalDesign) -> None:
        gains = design.first_gains(self.rows)
        gains[self.picks] = 0
        self._kept = self.shortlist(gains)
        self._inner = _downdating(copy(design), self.rows[self._kept])


def _factor(rows: FisherRows, row: int) -> FloatArray:
    """V for one row, (D, r)."""
    return rows[row : row + 1].factors()[0].T


def _by_feature(W: FloatArray, r: int) -> FloatArray:
    """Rearrange (r d, k) as (d, r k), so that one product with Z serves all r outputs."""
    d = len(W) // r
    return W.reshape(r, d, -1).transpose(1, 0, 2).reshape(d, -1)


def _project(rows: FisherRows, W: FloatArray) -> FloatArray:
    """`V' W` for each row, (n, r, k), from W arranged by feature. V is never formed."""
    products = (dense(rows.Z) @ W).reshape(len(rows), rows.rank, -1)
    return rows.S * products if rows.rank == 1 else transposed(rows.S) @ products


def _squares(rows: FisherRows, W: FloatArray) -> FloatArray:
    """`V' W W' V` for each row: a sum of squares, which cannot cancel."""
    squares = np.zeros_like(rows.S)
    if W.size:
        W = _by_feature(W, rows.rank)
        for block in blocks(len(rows), W.shape[1], cells=max(2**17, 128 * W.shape[1])):
            squares[block] = gram(_project(rows[block], W))
    return squares


class DualDesign:
    """A Gaussian prior conditioned on `chosen`, and a criterion.

    Parameters
    ----------
    kernel : the prior covariance `z' P^-1 z` between two sets of feature rows.
    chosen : the rows already observed.
    target : what the criterion `tr(F M^-1)` weighs. Rows, whose Fisher matrices sum to F; or
        for `F = I`, kernels that sum to `z' P^-2 z`, apart where their scales differ; or None,
        for the determinant.
    """

    def __init__(
        self, kernel: Kernel, chosen: FisherRows, target: FisherRows | list[Kernel] | None
    ) -> None:
        self.kernel, self.chosen, self.target = kernel, chosen, target
        self._root = _noisy_root(_covariance(kernel, chosen, chosen))
        if isinstance(target, FisherRows):
            self._explained_target = self._explained(target)

    def first_gains(self, rows: FisherRows) -> FloatArray:
        """The gain of each row as the next pick."""
        parts = (rows[block] for block in blocks(len(rows), rows.rank, cells=1024))
        return np.concatenate([self.objective(part).gains(np.arange(len(part))) for part in parts])

    def objective(self, rows: FisherRows) -> Objective:
        """The criterion as a set function of `rows`."""
        explained = self._explained(rows)
        return _DualObjective(self.kernel, rows, explained, self._cross(rows, explained))

    def in_weight_space(self, rows: FisherRows) -> tuple[PrimalDesign, FloatArray]:
        """The same problem among `rows` alone, and their factors V', (n, r, D)."""
        explained = self._explained(rows)
        V = psd_root(_covariance(self.kernel, rows, rows) - explained.T @ explained).T
        V = V if V.size else np.zeros((len(V), 1))
        cross = self._cross(rows, explained)
        target = None if cross is None else lstsq(V, cross, lapack_driver="gelsy")[0].T
        return PrimalDesign(np.eye(V.shape[1]), target), V.reshape(len(rows), rows.rank, -1)

    def _explained(self, rows: FisherRows) -> FloatArray:
        """G, such that observing the chosen rows lowers the covariance of `rows` by `G'G`."""
        return self._whiten(_covariance(self.kernel, self.chosen, rows))

    def _whiten(self, values: FloatArray) -> FloatArray:
        if not len(values):
            return values
        return solve_triangular(self._root, values, lower=True, check_finite=False)

    def _cross(self, rows: FisherRows, explained: FloatArray) -> FloatArray | None:
        """C, one row for each quantity of `rows`, with `C C' = V' M^-1 F M^-1 V`."""
        if self.target is None:
            return None
        if isinstance(self.target, FisherRows):
            prior = _covariance(self.kernel, rows, self.target)
            prior -= explained.T @ self._explained_target
            return prior
        # The coefficients matter only within the span of these rows, so a basis of it will do.
        both = FisherRows(stack([self.chosen.Z, rows.Z]), np.concatenate([self.chosen.S, rows.S]))
        prior = np.vstack([psd_root(_covariance(part, both, both)) for part in self.target]).T
        return prior[len(explained) :] - explained.T @ self._whiten(prior[: len(explained)])


class _DualObjective:
    def __init__(
        self, kernel: Kernel, rows: FisherRows, explained: FloatArray, cross: FloatArray | None
    ) -> None:
        self.kernel, self.rows = kernel, rows
        self.cross = None if cross is None else np.ascontiguousarray(cross)
        self._explained, self._size = explained, len(explained)
        variances = _diagonal(kernel, rows.Z)[:, None, None]
        self.A = variances * gram(transposed(rows.S)) - self._own_blocks(explained.T)

    def gains(self, candidates: IntArray) -> FloatArray:
        B = None if self.cross is None else self._own_blocks(self.cross)
        return design_gains(self.A, B)[candidates]

    def add(self, candidate: int) -> None:
        r = self.rows.rank
        own = slice(candidate * r, (candidate + 1) * r)
        explained = self._explained[: self._size]
        column = _covariance(self.kernel, self.rows, self.rows[candidate : candidate + 1])
        column -= explained.T @ explained[:, own]
        scale = inverse_root(column[own])
        W = column @ scale
        self.A -= self._own_blocks(W)
        if self.cross is not None and self.cross.size:
            seen = scale @ self.cross[own]
            # In place: cross -= W seen
            self.cross = blas.dgemm(-1, seen.T, W.T, 1, self.cross.T, overwrite_c=True).T
        self._remember(W.T)

    def _own_blocks(self, factor: FloatArray) -> FloatArray:
        """The r x r diagonal blocks of `factor factor'`."""
        return gram(factor.reshape(len(self.rows), self.rows.rank, factor.shape[1]))

    def _remember(self, new: FloatArray) -> None:
        end = self._size + len(new)
        if end > len(self._explained):
            room = np.empty((max(32 * len(new), end // 4), new.shape[1]))
            self._explained = np.vstack([self._explained[: self._size], room])
        self._explained[self._size : end] = new
        self._size = end


def _covariance(kernel: Kernel, left: FisherRows, right: FisherRows) -> FloatArray:
    """The prior covariance of the rows' quantities, (len(left) r, len(right) r)."""
    r = left.rank
    if not len(left) or not len(right):
        return np.empty((len(left) * r, len(right) * r))
    K = kernel(left.Z, right.Z)
    if r == 1:
        K *= left.S[:, 0]
        K *= right.S[:, 0].T
        return K
    couplings = transposed(left.S).reshape(-1, r) @ transposed(right.S).reshape(-1, r).T
    couplings.reshape(len(left), r, len(right), r)[:] *= K[:, None, :, None]
    return couplings


def _diagonal(kernel: Kernel, Z: Matrix) -> FloatArray:
    spans = blocks(Z.shape[0], 1, cells=128)
    return np.concatenate([np.diagonal(kernel(Z[span], Z[span])) for span in spans])


def _noisy_root(K: FloatArray) -> FloatArray:
    """The lower Cholesky factor of `I + K`, with room for the rounding errors in K."""
    noise = 1 + np.finfo(float).eps * np.trace(K)
    return cho_factor(K + noise * np.eye(len(K)), lower=True)[0] if len(K) else K
