"""The kernels of the smooth designs, and the objective of the robust one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from skactive._numerics.distances import Points
from skactive._numerics.matrices import blocks
from skactive._typing import FloatArray, IntArray, Matrix

_FAR = 1e3  # length scales. Much further out, rounding would make a kernel matrix indefinite


@dataclass(frozen=True)
class KernelRows:
    """Rows in two spaces: one where distances count, and perhaps one where inner products do."""

    near: Points
    linear: Points | None = None
    #: For sparse rows a, which cannot be centred on their mean m: `a'm - m'm / 2`.
    shifts: FloatArray | None = None

    @property
    def shape(self) -> tuple[int]:
        return (len(self.near),)

    def __getitem__(self, rows: IntArray | slice) -> "KernelRows":
        linear = None if self.linear is None else self.linear[rows]
        return KernelRows(
            self.near[rows], linear, None if self.shifts is None else self.shifts[rows]
        )

    def centred(self, n_rows: int) -> "KernelRows":
        """With inner products about the mean of the first rows, as those of dense rows are."""
        if self.linear is None or not sparse.issparse(Z := self.linear.Z):
            return self
        mean = Z[:n_rows].mean(axis=0)
        return KernelRows(self.near, self.linear, Z @ mean - mean @ mean / 2)


def covariance(
    A: KernelRows, B: KernelRows, *, offset: float = 1.0, rough: bool = False
) -> FloatArray:
    """`offset + a'b + exp(-d^2)` for each pair of rows, or with `exp(-d)` if `rough` is true."""
    if A.shape > B.shape:  # products are faster with the smaller set first
        return covariance(B, A, offset=offset, rough=rough).T
    K = np.empty(A.shape + B.shape)
    for span in blocks(len(K), K.shape[1], cells=2**17):  # each pass finds its block in cache
        some, block = A[span], K[span]
        np.subtract(some.near.products(B.near, 2.0), B.near.norms, out=block)
        block -= some.near.norms[:, None]
        np.minimum(block, 0, out=block)
        np.exp(-np.sqrt(-block) if rough else block, out=block)
        block += offset
        if some.linear is not None and B.linear is not None:
            block += some.linear.products(B.linear)
        if some.shifts is not None and B.shifts is not None:
            block -= np.add.outer(some.shifts, B.shifts)
    return K


def column_variances(Z: Matrix) -> FloatArray:
    if not sparse.issparse(Z):
        return (Z - Z[0]).var(axis=0, dtype=float)  # so that a constant column gives exactly 0
    squares = Z.multiply(Z).mean(axis=0)
    variances = squares - Z.mean(axis=0) ** 2
    return np.where(variances > 1e-12 * squares, variances, 0)


def centred(Z: Matrix, n_rows: int) -> Matrix:
    """Z about the mean of its first rows. If it is sparse, only in columns that are mostly full."""
    mean = Z[:n_rows].mean(axis=0, dtype=float)
    if not sparse.issparse(Z):
        return Z - mean
    is_full = np.bincount(Z.indices, minlength=Z.shape[1]) > Z.shape[0] / 2
    return Z - sparse.csr_array(np.ones((Z.shape[0], 1))) @ sparse.csr_array([mean * is_full])


def is_lopsided(variances: FloatArray) -> bool:
    """Whether distances would reflect little but the units of the widest column."""
    widest, varied = variances.max(), variances[variances > 0]
    return bool(widest > variances.sum() / 3 and widest > 100 * np.median(varied))


def with_variance(Z: Matrix, scales: FloatArray, variances: FloatArray, total: float) -> Points:
    """Z with its columns scaled in proportion to `scales`, so that `variances` sum to `total`."""
    scales = scales * np.sqrt(total / (variances @ scales**2 or 1.0))
    Z = Z @ sparse.diags_array(scales) if sparse.issparse(Z) else Z * scales
    values = Z.data if sparse.issparse(Z) else Z
    np.clip(values, -_FAR, _FAR, out=values)
    return Points(Z)


class Moments:
    """The mean products of the labels of `rows`, given the labels `y` of the first few.

    The unit is the amplitude of the process that makes `y` likeliest.
    """

    def __init__(self, rows: KernelRows, y: FloatArray, noise: float) -> None:
        self.rows, self.noise = rows, noise
        self._seen = rows[: len(y)]
        prior = covariance(self._seen, rows, rough=True)
        prior[:, : len(y)] += noise * np.eye(len(y))
        self._root = cholesky(prior[:, : len(y)], lower=True) if len(y) else prior[:, :0]
        self._explained, white = self._whiten(prior), self._whiten(y)
        self._white = white / np.sqrt(np.mean(white**2)) if len(y) else white
        self._mean = self._white @ self._explained

    def squares(self) -> FloatArray:
        """The mean square of each label."""
        linear = 0 if self.rows.linear is None else self.rows.linear.norms
        return 2 + linear + self.noise - (self._explained**2).sum(axis=0) + self._mean**2

    def of_labels(self, index: IntArray, weights: FloatArray) -> FloatArray:
        """The mean products of `weights @ labels[index]` with each label."""
        prior = weights @ covariance(self.rows[index], self.rows, rough=True)
        prior[:, index] += self.noise * weights
        return self._updated(prior, weights @ self._explained[:, index].T)

    def of_function(self, others: KernelRows, weights: FloatArray) -> FloatArray:
        """The mean products of `weights @ f(others)`, which has no noise, with each label."""
        spans = blocks(*self.rows.shape, *others.shape, cells=2**16)
        parts = [covariance(self.rows[span], others, rough=True) @ weights.T for span in spans]
        prior = np.vstack(parts)
        return self._updated(prior.T, self._whiten(prior[: len(self._root)]).T)

    def _updated(self, prior: FloatArray, explained: FloatArray) -> FloatArray:
        return prior - explained @ self._explained + np.outer(explained @ self._white, self._mean)

    def _whiten(self, values: FloatArray) -> FloatArray:
        return solve_triangular(self._root, values, lower=True) if len(values) else values


class RidgeGap:
    """The expected squared gap, over the targets, between a ridge fit and the best linear fit.

    Z holds the features of the rows of `moments`: `n_chosen` chosen ones, then the candidates.
    `prior` is the penalty of each weight.
    """

    def __init__(
        self,
        moments: Moments,
        Z: FloatArray,
        n_chosen: int,
        targets: KernelRows,
        Z_target: FloatArray,
        prior: FloatArray,
    ) -> None:
        self.moments, self.Z, self.start, self.prior = moments, Z, n_chosen, np.diag(prior)
        self.chosen = list(range(n_chosen))
        self._metric = Z_target.T @ Z_target / len(Z_target)
        best_fit = np.linalg.solve(Z_target.T @ Z_target + self.prior, Z_target.T)
        self._best = moments.of_function(targets, best_fit)  # E[best weights * label], (d, n)
        self._sums = moments.of_labels(np.arange(n_chosen), Z[:n_chosen].T)  # E[Z'y * label]
        self._squares = moments.squares()

    def gains(self, candidates: IntArray) -> FloatArray:
        """A new label moves the weights by `step` times its residual. Expand the square."""
        Z, chosen = self.Z.T, self.chosen
        inverse = np.linalg.inv(Z[:, chosen] @ self.Z[chosen] + self.prior)
        smoother, fit = inverse @ Z, inverse @ self._sums
        step = smoother / (1 + (smoother * Z).sum(axis=0))
        error = fit - self._best
        cross = error - error[:, chosen] @ smoother[:, chosen].T @ Z  # E[error * residual]
        predicted = fit[:, chosen] @ smoother[:, chosen].T @ Z
        square = self._squares + ((predicted - 2 * fit) * Z).sum(axis=0)  # E[residual^2]
        change = (self._metric @ step * (2 * cross + step * square)).sum(axis=0)
        return np.maximum(-change[self.start + candidates], 0)

    def add(self, candidate: int) -> None:
        row = np.array([self.start + candidate])
        self.chosen.append(int(row[0]))
        self._sums += self.moments.of_labels(row, self.Z[row].T)
