"""Rows' Fisher matrices in factored form, and the gains of the design criteria.

A row with features z has the Fisher matrix `V V'`, where `V = S kron z`. S is r x r: r is 1 for
regression and for two classes, and one less than the number of classes for softmax.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import helmert, lapack, qr

from skactive._data import n_rows, take
from skactive._numerics.matrices import blocks, dense, gram, psd_root, stack, with_ones
from skactive._query import Context, Model
from skactive._typing import FloatArray, IntArray, Matrix
from skactive.adapters import Prior

WEAK = 1e-6  # the precision of a prior that only keeps M invertible


@dataclass(frozen=True)
class FisherRows:
    """The factors of some rows' Fisher matrices."""

    Z: Matrix  # (n, d)
    S: FloatArray  # (n, r, r)

    def __len__(self) -> int:
        return len(self.S)

    def __getitem__(self, rows: IntArray | slice) -> "FisherRows":
        return FisherRows(self.Z[rows], self.S[rows])

    @property
    def rank(self) -> int:
        return self.S.shape[1]

    def factors(self) -> FloatArray:
        """Each row's V' in full, of shape (n, r, D)."""
        V = np.einsum("nab,nd->nbad", self.S, dense(self.Z))
        return V.reshape(len(self), self.rank, self.rank * self.Z.shape[1])


def contrasts(n_classes: int) -> FloatArray:
    """An orthonormal basis, (K - 1, K), of the changes in K logits that softmax can see."""
    return helmert(n_classes)


def fisher_traces(fisher_weights: FloatArray) -> FloatArray:
    """One weight a row: as it is, or `1 - sum p^2` for softmax probabilities."""
    if fisher_weights.ndim == 1:
        return fisher_weights
    return (fisher_weights * (1 - fisher_weights)).sum(axis=1)


def fisher_factors(fisher_weights: FloatArray, *, full: bool) -> FloatArray:
    """S for each row, from its weight or from its softmax probabilities."""
    if fisher_weights.ndim == 1 or not full:
        return np.sqrt(np.maximum(fisher_traces(fisher_weights), 0))[:, None, None]
    # diag(p) - p p' = diag(s) (I - s s') diag(s) with s = sqrt(p). A Householder reflection gives
    # a basis of the space orthogonal to s, and never divides by a small probability.
    s = np.sqrt(fisher_weights)
    n_classes = s.shape[1]
    u = s + np.eye(n_classes)[-1]
    basis = np.eye(n_classes, n_classes - 1) - u[:, :, None] * (s[:, :-1] / u[:, -1:])[:, None, :]
    return contrasts(n_classes) @ (s[:, :, None] * basis)


def add_rows(R: FloatArray, rows: FloatArray) -> FloatArray:
    """The triangular root of `R'R + rows' rows`."""
    if not len(rows):
        return R
    return lapack.dtpqrt(0, min(len(R), 16), R, rows)[0]


def information_root(rows: FisherRows) -> FloatArray:
    """R with `R'R` the sum of the rows' Fisher matrices, without squaring Z's condition number."""
    r, d = rows.rank, rows.Z.shape[1]
    if r == 1:
        first = slice(max(d, 512))
        R = (
            qr(rows.S[first, 0] * dense(rows.Z[first]), mode="r")[0][:d]
            if len(rows)
            else np.empty((0, d))
        )
        for start in range(first.stop, len(rows), 512):
            block = slice(start, start + 512)
            R = add_rows(R, rows.S[block, 0] * dense(rows.Z[block]))
        return R
    if not len(rows):
        return np.empty((0, r * d))
    Q, R = qr(dense(rows.Z), mode="economic")
    k = Q.shape[1]
    H = gram(rows.S)
    total = np.zeros((r, k, r, k))
    for a, b in zip(*np.triu_indices(r), strict=True):
        total[a, :, b] = total[b, :, a] = (Q * H[:, a, b, None]).T @ Q
    root = psd_root(total.reshape(r * k, r * k))
    return (root.reshape(-1, k) @ R).reshape(-1, r * d)


def span_basis(root: FloatArray, dtype: Any) -> FloatArray:
    """B, (D, rank), such that `root B` has orthonormal columns.

    It leaves out the directions that are only rounding in features of this type, such as the
    intercept less the sum of a mixture's shares.
    """
    norms = column_norms(root)
    _, values, Vt = np.linalg.svd(root / norms, full_matrices=False)
    is_kept = values > values[0] * (2e-6 if dtype == np.float32 else 1e-10)
    return Vt[is_kept].T / values[is_kept] / norms[:, None]


def is_nearly_spanned(rows: FloatArray, root: FloatArray, basis: FloatArray) -> bool:
    """Whether `rows` leave the span of `root` by no more than rounding, as with shares of 0.33."""
    norms = column_norms(root)
    directions, scaled = np.linalg.qr(basis * norms[:, None])[0], rows / norms
    outside = scaled - scaled @ directions @ directions.T
    return bool(np.linalg.norm(outside) <= 0.01 * np.linalg.norm(scaled))


def column_norms(root: FloatArray) -> FloatArray:
    norms = np.linalg.norm(root, axis=0)
    return np.where(norms > 0, norms, 1)


def design_gains(A: FloatArray, B: FloatArray | None) -> FloatArray:
    """Each row's gain, from `A = V' M^-1 V` and `B = V' M^-1 F M^-1 V`, both (n, r, r).

    It is the fall in `tr(F M^-1)`, or the rise in `log det M` when there is no B.
    """
    if A.shape[1] == 1:
        a = np.maximum(A[:, 0, 0], 0)
        return np.log1p(a) if B is None else np.maximum(B[:, 0, 0], 0) / (1 + a)
    spans = blocks(len(A), A.shape[1] ** 2, cells=2**16)
    gains = [_eliminate(A[span], None if B is None else B[span]) for span in spans]
    return np.maximum(np.concatenate(gains), 0)


def _eliminate(A: FloatArray, B: FloatArray | None) -> FloatArray:
    """`log det(I + A)` or `tr((I + A)^-1 B)` by symmetric elimination, for all rows at once.

    LAPACK would take the small matrices one by one, several times slower.
    """
    A = A.transpose(1, 2, 0).copy()  # (r, r, n)
    B = None if B is None else B.transpose(1, 2, 0).copy()
    total = np.zeros(A.shape[2])
    for k in range(len(A)):
        a = np.maximum(A[k, k], 0)
        rest = slice(k + 1, None)
        ratios = A[k, rest] / (1 + a)
        A[rest, rest] -= ratios[:, None] * A[k, rest]
        if B is None:
            total += np.log1p(a)
        else:
            total += B[k, k] / (1 + a)
            change = ratios[:, None] * (B[k, rest] - ratios * (B[k, k] / 2))
            B[rest, rest] -= change
            B[rest, rest] -= change.swapaxes(0, 1)
    return total


@dataclass(frozen=True)
class FisherTerms:
    """Rows' Fisher features, Fisher weights and sample weights."""

    Z: Matrix
    fisher_weights: FloatArray
    weights: FloatArray

    @classmethod
    def join(cls, parts: Iterable[tuple[Matrix, FloatArray]]) -> "FisherTerms":
        Z, fisher_weights = zip(*parts, strict=True)
        joined = np.concatenate(fisher_weights)
        return cls(stack(Z), joined, np.ones(len(joined)))

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: IntArray | slice) -> "FisherTerms":
        return FisherTerms(self.Z[rows], self.fisher_weights[rows], self.weights[rows])

    @property
    def rank(self) -> int:
        """The rank of one row's full Fisher matrix."""
        return 1 if self.fisher_weights.ndim == 1 else self.fisher_weights.shape[1] - 1

    def rows(self, *, full: bool, intercept: bool) -> FisherRows:
        Z = with_ones(self.Z) if intercept else self.Z.astype(float, copy=False)
        S = fisher_factors(self.fisher_weights, full=full)
        return FisherRows(Z, S * np.sqrt(self.weights)[:, None, None])


def chosen_terms(context: Context, model: Model) -> FisherTerms:
    """The terms of the labelled rows, with their weights, and then of the pending rows."""
    batches = context.chosen_rows()
    terms = FisherTerms.join(map(model.fisher_terms, batches or [take(context.pool.X, slice(1))]))
    if context.sample_weight is not None:
        terms.weights[: len(context.sample_weight)] = context.sample_weight
    return terms[: sum(map(n_rows, batches))]


def model_prior(context: Context) -> Prior:
    """The prior of the coefficients, after the labels so far."""
    weights = context.sample_weight
    return context.model.prior(len(context.y_labeled) if weights is None else weights.sum())


def prior_diagonal(prior: Prior, intercept: float, reference: Matrix) -> FloatArray:
    """The precision of each column of `reference`, then that of the intercept if there is one."""
    diagonal = np.full(reference.shape[1], prior.precision)
    if prior.precision == 0:  # scaled, since a model with no penalty ignores the features' units
        squares = reference.multiply(reference) if sparse.issparse(reference) else reference**2.0
        scale = np.asarray(squares.mean(axis=0), dtype=float).ravel()
        diagonal = WEAK * np.where(scale > 0, scale, 1)
    return np.append(diagonal, intercept) if prior.has_intercept else diagonal
