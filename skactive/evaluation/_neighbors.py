"""What the other rows say about each row's target: kernel ridge regression, leaving one out."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import KernelCenterer, StandardScaler
from sklearn.utils.sparsefuncs import mean_variance_axis

from skactive._numerics.distances import Points
from skactive._numerics.matrices import dense, drop_empty_columns, inner, serial_lapack
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix

_RIDGE = 0.3  # beside a kernel whose diagonal is 1
_LEAST_WEIGHT = 0.3  # of a feature, where the mean relevance is 1
_MAX_DEVIATIONS = 4


def neighbor_predictions(Z: Matrix, Y: Matrix, block_size: int, seed: int) -> FloatArray:
    """Each row of Y, predicted from the features Z and from the other rows of Y.

    The kernel is exponential in the distance, and features count by their relevance to Y. One half
    of the rows sets those weights for the other, so that no row has a say in its own prediction.
    Only a block of up to `block_size` nearby rows is solved at once, so the cost is linear.
    """
    Z, predictions = _scaled(Z), np.empty(Y.shape, np.float32)
    in_first = np.random.default_rng(seed).permutation(Y.shape[0]) % 2 == 0
    with serial_lapack():
        for block in _nearby_rows(Z, np.arange(Y.shape[0]), block_size):
            # With few columns in use, a block of sparse rows costs little.
            Z_block, Y_block = drop_empty_columns(Z[block])[0], dense(Y[block])
            for asked in (in_first[block], ~in_first[block]):
                weights = _relevance(Z_block[~asked], Y_block[~asked])
                kernel = _kernel(Z_block * np.sqrt(weights))
                predictions[block[asked]] = left_out_predictions(kernel, Y_block, asked)
    return predictions


def left_out_predictions(kernel: FloatArray, Y: FloatArray, asked: BoolArray) -> FloatArray:
    """What ridge regression on all the other rows predicts for each of the `asked` ones."""
    order, start = np.argsort(asked, kind="stable"), np.count_nonzero(~asked)
    system = kernel[order][:, order] + _RIDGE * np.eye(len(order))
    factor = linalg.cholesky(system, lower=True, check_finite=False)
    coefficients = linalg.cho_solve((factor, True), Y[order], check_finite=False)
    # As those rows come last, their part of the inverse's diagonal needs only this corner.
    corner = linalg.lapack.dtrtri(factor[start:, start:], lower=True)[0]
    return Y[asked] - coefficients[start:] / np.sum(corner**2, axis=0)[:, None]


def _scaled(Z: Matrix) -> Matrix:
    """Features of like size. Those of texts, which are sparse and weighted, stay as they are."""
    if sparse.issparse(Z):
        return sparse.csr_array(Z * (1 / np.maximum(dense(abs(Z).max(axis=0)).ravel(), 1)))
    Z = StandardScaler().fit_transform(Z)
    return np.clip(Z, -_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=Z)


def _relevance(Z: Matrix, Y: FloatArray) -> FloatArray:
    """Each feature's weight, from the share of its variance that Y explains beyond chance."""
    if sparse.issparse(Z):
        means, variances = mean_variance_axis(Z := sparse.csr_array(Z), axis=0)
    else:
        means, variances = Z.mean(axis=0), Z.var(axis=0)
    n, norms = len(Y), np.linalg.norm(Y, axis=0)
    Y = Y[:, norms > 0] / norms[norms > 0]
    explained = np.sum((Y.T @ Z - np.outer(Y.sum(axis=0), means)) ** 2, axis=0) / n
    excess = np.maximum(explained - variances * Y.var(axis=0).sum(), 0)
    if not excess.any():
        return np.ones(Z.shape[1])
    shares = np.divide(excess, variances, out=np.zeros_like(excess), where=variances > 1e-12)
    return shares * variances.sum() / excess.sum() + _LEAST_WEIGHT


def _kernel(Z: Matrix) -> FloatArray:
    points = Points(sparse.csr_array(Z) if sparse.issparse(Z) else Z)
    distances = np.sqrt(points.clipped(points.squared_distances(points)))
    some = distances[:: 1 + len(distances) // 32]
    return np.exp(distances / -(np.median(some[some > 0]) if some.any() else 1))


def _nearby_rows(Z: Matrix, rows: IntArray, size: int) -> Iterator[IntArray]:
    """Blocks of the rows, made by halving them across their longest axis again and again."""
    if len(rows) <= size:
        yield rows
        return
    sample = Z[rows[:: 1 + len(rows) // 128]]
    vectors = np.linalg.eigh(KernelCenterer().fit_transform(inner(sample, sample)))[1]
    axis = (sample.T @ vectors[:, -1]).astype(Z.dtype)
    for half in np.array_split(np.argsort(Z[rows] @ axis, kind="stable"), 2):
        yield from _nearby_rows(Z, np.sort(rows[half]), size)
