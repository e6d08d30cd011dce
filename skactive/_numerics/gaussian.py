"""Jointly normal values at some rows: conditioning, sampling and expected improvement."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.special import erfcx, ndtr

from skactive._numerics.matrices import squared_norms
from skactive._typing import FloatArray, IntArray, Kernel, Matrix

_JITTER = 1e-9  # the share of its variance that a row keeps once its value is taken as known
_RANK_TOLERANCE, _TINY = 1e-8, 1e-150
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class JointNormal:
    """Values whose covariance is `scales kernel(Z, Z) scales - explained explained'`.

    That matrix is never formed, so it can stand for any number of rows.
    """

    mean: FloatArray
    variance: FloatArray
    kernel: Kernel
    Z: Matrix
    scales: FloatArray
    explained: FloatArray  # (n, k)

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, rows: IntArray | slice) -> "JointNormal":
        parts = ("mean", "variance", "Z", "scales", "explained")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    @property
    def std(self) -> FloatArray:
        return np.sqrt(self.variance)

    def covariance(self, other: "JointNormal") -> FloatArray:
        prior = self.scales[:, None] * self.kernel(self.Z, other.Z) * other.scales
        return prior - self.explained @ other.explained.T

    def given(self, known: "JointNormal") -> "JointNormal":
        """The distribution once the values of `known` have turned out to be their means."""
        among = known.covariance(known)
        np.fill_diagonal(among, known.variance * (1 + _JITTER) + 100 * len(known) * known._rounding)
        root = cholesky(among, lower=True, check_finite=False)
        W = solve_triangular(root, known.covariance(self), lower=True, check_finite=False).T
        # Rounding must not explain more than there is, or it would grow with every step.
        removed = np.maximum(squared_norms(W), _TINY)
        W *= np.sqrt(np.minimum(self.variance / removed, 1))[:, None]
        variance = np.maximum(self.variance - removed, self._rounding)
        return replace(self, variance=variance, explained=np.hstack([self.explained, W]))

    @property
    def _rounding(self) -> FloatArray:
        """The error of each variance, which goes with what was subtracted, and not what is left."""
        return np.maximum(
            np.finfo(float).eps * (self.variance + squared_norms(self.explained)), _TINY
        )


class RandomFunction:
    """Draws that are one function for all rows, so that they can be scored in any order.

    A draw is exact at the `anchors`. Elsewhere it is what those values imply, scaled up to the
    row's own variance.
    """

    def __init__(self, anchors: JointNormal) -> None:
        among = anchors.covariance(anchors)
        np.fill_diagonal(among, anchors.variance)
        factor, pivots, rank, _ = lapack.dpstrf(among, tol=_RANK_TOLERANCE * among.max())
        self.anchors, self.root = anchors[pivots[:rank] - 1], factor[:rank, :rank]

    def loadings(self, rows: JointNormal) -> FloatArray:
        """L, such that `rows.mean + L z` is the draw for a standard normal z."""
        cross = self.anchors.covariance(rows)
        L = solve_triangular(self.root, cross, trans="T", check_finite=False).T
        return L * (rows.std / np.maximum(np.sqrt(squared_norms(L)), _TINY))[:, None]


def log_expected_improvement(lead: FloatArray, std: FloatArray) -> FloatArray:
    """`log E max(lead + std z, 0)` for a standard normal z, however far in the tail.

    See Ament, Daulton, Eriksson, Balandat and Bakshy, "Unexpected improvements to expected
    improvement for Bayesian optimization", 2023.
    """
    z = lead / std
    near, tail = np.maximum(z, -1), np.clip(-z, 1, 1e3)
    plain = np.log(np.exp(-(near**2) / 2 - _LOG_ROOT_TWO_PI) + near * ndtr(near))
    # Relative to the density: 1 - t Mills(t), which is 1 / t^2 where the difference would cancel.
    share = np.log1p(-tail * math.sqrt(math.pi / 2) * erfcx(tail / math.sqrt(2)))
    share -= 2 * np.log(np.maximum(-z / tail, 1))
    return np.log(std) + np.where(z > -1, plain, share - z**2 / 2 - _LOG_ROOT_TWO_PI)
