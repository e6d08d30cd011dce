"""Recalibrating a classifier's probabilities on an audit, with few parameters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skactive._typing import FloatArray

_FLOOR = 1e-3  # so that a probability of 0 is not infinitely sure
_ROUNDING = 1e-6
_SHARED_PRECISION = (0.25, 0.25, 0.1)  # of the prior on a, b and c; that of each bias is 1
_N_SHARED = len(_SHARED_PRECISION)
_N_FOLDS = 5
_MOST_CELLS = 2**19  # more labels would not improve so few parameters


@dataclass(frozen=True)
class Calibration:
    """A softmax of `a log p + b p + c typical + bias`, where only the bias varies by class.

    It can sharpen or flatten the probabilities, and ignore them if they are useless. The first two
    terms are centred in each class and scaled, and `typical` is the class's mean log p.
    """

    centers: FloatArray  # (classes, 2)
    scales: FloatArray  # (2,)
    weights: FloatArray  # a, b, c, then the biases

    @classmethod
    def fit(cls, p: FloatArray, onehot: FloatArray) -> tuple[Self, FloatArray]:
        """The calibration, and each row's probabilities by one that has not seen its label."""
        raw = np.stack([np.log(p + _FLOOR), p], axis=-1)
        scales = np.sqrt(raw.var(axis=0).mean(axis=0))
        scales[scales < _ROUNDING] = np.inf
        blank = cls(raw.mean(axis=0), scales, np.zeros(_N_SHARED + p.shape[1]))
        whole, held_out = blank._refitted(p, onehot), np.empty_like(p)
        folds = np.arange(len(p)) % _N_FOLDS
        for fold in np.unique(folds):
            rest = folds != fold
            held_out[~rest] = whole._refitted(p[rest], onehot[rest])(p[~rest])
        return whole, held_out

    def __call__(self, p: FloatArray) -> FloatArray:
        slopes, c, biases = self.weights[:2] / self.scales, self.weights[2], self.weights[3:]
        offsets = c * self.centers[:, 0] + biases - self.centers @ slopes
        return softmax(slopes[0] * np.log(p + _FLOOR) + slopes[1] * p + offsets, axis=1)

    def _refitted(self, p: FloatArray, onehot: FloatArray) -> Self:
        step = 1 + p.size // _MOST_CELLS
        p, onehot = p[::step], onehot[::step]
        scaled = (np.stack([np.log(p + _FLOOR), p], axis=-1) - self.centers) / self.scales
        terms = np.dstack([scaled, np.broadcast_to(self.centers[:, 0], p.shape)])
        precision = np.concatenate([_SHARED_PRECISION, np.ones(p.shape[1])])

        def log_probabilities(weights: FloatArray) -> FloatArray:
            return log_softmax(terms @ weights[:_N_SHARED] + weights[_N_SHARED:], axis=1)

        def loss(weights: FloatArray) -> tuple[float, FloatArray]:
            log_q = log_probabilities(weights)
            errors = np.exp(log_q) - onehot
            gradient = np.concatenate([np.tensordot(errors, terms), errors.sum(axis=0)])
            penalty = precision * weights
            return float(penalty @ weights / 2 - np.vdot(onehot, log_q)), gradient + penalty

        def hessian(weights: FloatArray) -> FloatArray:
            q = np.exp(log_probabilities(weights))
            centered = terms - np.einsum("nk,nkd->nd", q, terms)[:, None]
            weighted = centered * q[..., None]
            shared, mixed = np.tensordot(weighted, centered, ([0, 1], [0, 1])), weighted.sum(axis=0)
            biases = np.diag(q.sum(axis=0)) - q.T @ q
            return np.block([[shared, mixed.T], [mixed, biases]]) + np.diag(precision)

        options = {"gtol": 1e-3, "initial_trust_radius": 10.0}
        found = minimize(
            loss, self.weights, jac=True, hess=hessian, method="trust-exact", options=options
        )
        return replace(self, weights=found.x)
