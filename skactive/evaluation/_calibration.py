"""Recalibrating a classifier's probabilities on an audit, with few parameters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skactive._typing import FloatArray

_FLOOR = 1e-3  # so that a probability of 0 is not infinitely sure
_N_SHARED = 3
_N_FOLDS = 5
_MOST_CELLS = 2**19  # more labels would not improve so few parameters


@dataclass(frozen=True)
class Calibration:
    """A softmax of `a log p + b p + c typical + bias`, where only the bias varies by class.

    It can sharpen or flatten the probabilities, and ignore them if they are useless. `typical` is
    each class's mean log p, which lets it do so without help from the biases.
    """

    typical: FloatArray
    weights: FloatArray  # a, b, c, then the biases

    @classmethod
    def fit(cls, p: FloatArray, onehot: FloatArray) -> tuple[Self, FloatArray]:
        """The calibration, and each row's probabilities by one that has not seen its label."""
        blank = cls(np.log(p + _FLOOR).mean(axis=0), np.zeros(_N_SHARED + p.shape[1]))
        whole, held_out = blank._refitted(p, onehot), np.empty_like(p)
        folds = np.arange(len(p)) % _N_FOLDS
        for fold in np.unique(folds):
            rest = folds != fold
            held_out[~rest] = whole._refitted(p[rest], onehot[rest])(p[~rest])
        return whole, held_out

    def __call__(self, p: FloatArray) -> FloatArray:
        (a, b, c), biases = np.split(self.weights, [_N_SHARED])
        return softmax(a * np.log(p + _FLOOR) + b * p + (c * self.typical + biases), axis=1)

    def _refitted(self, p: FloatArray, onehot: FloatArray) -> Self:
        step = 1 + p.size // _MOST_CELLS
        p, onehot = p[::step], onehot[::step]
        terms = np.stack([np.log(p + _FLOOR), p, np.broadcast_to(self.typical, p.shape)], axis=-1)
        # A term may move the logits by about 2 for each standard deviation, and a bias by about 1.
        variances = np.maximum(terms[..., :2].var(axis=0).mean(axis=0), 1e-6)
        precision = np.concatenate([variances / 4, [0.1], np.ones(p.shape[1])])

        def log_probabilities(weights: FloatArray) -> FloatArray:
            return log_softmax(terms @ weights[:_N_SHARED] + weights[_N_SHARED:], axis=1)

        def loss(weights: FloatArray) -> tuple[float, FloatArray]:
            log_q = log_probabilities(weights)
            errors = np.exp(log_q) - onehot
            gradient = np.concatenate([np.tensordot(errors, terms), errors.sum(axis=0)])
            penalty = precision * weights
            return penalty @ weights / 2 - np.vdot(onehot, log_q), gradient + penalty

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
