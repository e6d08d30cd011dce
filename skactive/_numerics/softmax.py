"""Logistic regression on soft labels, which scikit-learn's cannot take."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from skactive._numerics.matrices import inner, serial_lapack
from skactive._typing import FloatArray, Matrix


def fit_softmax(
    Z: Matrix,
    counts: FloatArray,
    *,
    offsets: FloatArray | float = 0.0,
    terms: Matrix | None = None,
    max_iter: int = 200,
) -> tuple[FloatArray, FloatArray]:
    """The likeliest W and v for the logits `offsets + Z @ W + terms @ v`.

    `counts` (n, K) is the weight with which each row has each class, and `terms` (n * K, m) has a
    row for each logit. Each coefficient has a standard normal prior, so scale the columns to set
    theirs. The sums are in the precision of Z.
    """
    (n, width), n_classes = Z.shape, counts.shape[1]
    terms = np.zeros((counts.size, 0)) if terms is None else terms
    if 0 < 2 * n < width:  # W lies in the span of the rows
        values, vectors = np.linalg.eigh(inner(Z, Z).astype(float))
        is_used = values > 1e-7 * values.max()
        vectors, lengths = vectors[:, is_used], np.sqrt(values[is_used])
        W, v = fit_softmax(
            vectors * lengths, counts, offsets=offsets, terms=terms, max_iter=max_iter
        )
        return Z.T @ (vectors / lengths @ W), v
    counts, size = counts.astype(Z.dtype), width * n_classes
    totals = counts.sum(axis=1, keepdims=True)

    def loss(theta: FloatArray) -> tuple[float, FloatArray]:
        logits = Z @ theta[:size].reshape(width, n_classes).astype(Z.dtype)
        logits += offsets
        if terms.shape[1]:
            logits += (terms @ theta[size:]).reshape(counts.shape)
        log_p = log_softmax(logits, axis=1)
        slopes = totals * np.exp(log_p) - counts
        gradient = np.append(Z.T @ slopes, terms.T @ slopes.ravel())
        return theta @ theta / 2 - (counts * log_p).sum(dtype=float), gradient + theta

    theta = np.zeros(size + terms.shape[1])
    if n:
        with serial_lapack():
            options = {"maxiter": max_iter, "ftol": 100 * np.finfo(Z.dtype).eps ** 0.9}
            theta = minimize(loss, theta, jac=True, method="L-BFGS-B", options=options).x
    return theta[:size].reshape(width, n_classes), theta[size:]
