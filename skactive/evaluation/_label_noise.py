"""The odds that a label is wrong, given opinions of its row that were formed without it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from skactive._numerics.matrices import blocks
from skactive._typing import BoolArray, FloatArray, IntArray

_PRIOR_LABELS = 100  # what the expected error rate is worth
_PRIOR_ANY, _PRIOR_SIMILAR = 8, 4  # mistakes for each true class: to any other, and to a like one
_FLOOR = 0.1  # of 1 / classes, added to a model's probabilities, as it may be sure and wrong
_VOTE_SCALE = 5  # the logit of a unanimous vote, before the labels correct it
_ROUNDS = 4
_FITTED_CELLS = 2**18
_WRONG_SPREAD = 5  # how much further from the prediction a wrong number lies than a right one


@dataclass(frozen=True)
class _NoiseModel:
    """The true class is a softmax of weighted evidence, and the label is drawn given that class."""

    weights: FloatArray
    transitions: FloatArray  # (true class, label)

    def joint(self, evidence: FloatArray, codes: IntArray) -> tuple[FloatArray, FloatArray]:
        """The probability of each true class: alone, and together with the row's label."""
        p = softmax(np.tensordot(self.weights, evidence, 1), axis=1)
        return p, p * self.transitions.T[codes]


def class_log_odds(
    codes: IntArray,
    probabilities: FloatArray,
    votes: FloatArray,
    is_new: BoolArray,
    expected_rate: float,
) -> tuple[FloatArray, IntArray]:
    """The log-odds that each row's class is not the one in `codes`, and the likeliest other class.

    `probabilities` are the model's and `votes` the neighbours', both (n, classes). Where `is_new`,
    the model did not know the row's class, so it has no evidence against it.
    """
    n, n_classes = probabilities.shape
    if n_classes == 1:
        return np.full(n, -np.inf), codes
    sizes = np.bincount(codes, minlength=n_classes)

    def evidence(rows: IntArray) -> FloatArray:  # (3, rows, classes)
        p, new = probabilities[rows].astype(float), is_new[rows]
        p[new, codes[rows[new]]] = 1 / n_classes
        terms = np.log(p + _FLOOR / n_classes), _VOTE_SCALE * votes[rows], np.log1p(sizes)
        return np.stack(np.broadcast_arrays(*terms))

    known = np.random.default_rng(0).permutation(np.flatnonzero(~is_new))
    known = known[: max(_FITTED_CELLS // n_classes, 10 * n_classes)]
    model = _fit_noise(evidence(known), codes[known], sizes / n, expected_rate)
    log_odds, others = np.empty(n), np.empty(n, dtype=int)
    for block in blocks(n, n_classes):
        joint = model.joint(evidence(np.arange(n)[block]), codes[block])[1] + 1e-300
        given = np.arange(len(joint)), codes[block]
        right, joint[given] = joint[given], 0
        log_odds[block], others[block] = np.log(joint.sum(axis=1) / right), joint.argmax(axis=1)
    return log_odds, others


def _fit_noise(
    evidence: FloatArray, codes: IntArray, shares: FloatArray, expected_rate: float
) -> _NoiseModel:
    """The likeliest model, by fitting its weights and its transitions in turn."""
    n_classes, prior = len(shares), np.array([1.0, 1.0, 0.0])
    is_other = 1 - np.eye(n_classes)
    model = _NoiseModel(prior, _transitions(is_other, expected_rate, shares))

    def loss(weights: FloatArray) -> tuple[float, FloatArray]:
        p, joint = replace(model, weights=weights).joint(evidence, codes)
        likelihoods, shift = joint.sum(axis=1, keepdims=True) + 1e-300, weights - prior
        gradient = np.tensordot(evidence, p - joint / likelihoods, 2)
        return shift @ shift / 2 - np.log(likelihoods).sum(), gradient + shift

    bounds = [(0, None), (0, None), (None, None)]
    for _ in range(_ROUNDS):
        fit = minimize(loss, model.weights, jac=True, bounds=bounds, options={"ftol": 1e-5})
        p = replace(model, weights=fit.x).joint(evidence, codes)[0]
        assumed = _PRIOR_ANY * _normalized(is_other)
        assumed += _PRIOR_SIMILAR * _normalized(p.T @ p * is_other)
        transitions = model.transitions
        for _ in range(_ROUNDS):  # expectation-maximisation
            counts = np.zeros((n_classes, n_classes))
            np.add.at(counts, codes, _normalized(p * transitions.T[codes]))
            mistakes = counts.T * is_other
            rate = (mistakes.sum() + _PRIOR_LABELS * expected_rate) / (len(codes) + _PRIOR_LABELS)
            transitions = _transitions(mistakes + assumed, rate, shares)
        model = _NoiseModel(fit.x, transitions)
    return model


def _transitions(mistakes: FloatArray, rate: float, shares: FloatArray) -> FloatArray:
    """The chance of each label for each true class, if `rate` of labels err as `mistakes` do."""
    wrong = rate * _normalized(mistakes)
    # A tiny class cannot have taken in more mistakes than it has labels.
    wrong *= np.minimum(1, shares / (shares @ wrong + 1e-300))
    return wrong + np.diag(1 - wrong.sum(axis=1))


def _normalized(rows: FloatArray) -> FloatArray:
    return rows / (rows.sum(axis=1, keepdims=True) + 1e-300)


def number_log_odds(
    y: FloatArray, first: FloatArray, second: FloatArray, expected_rate: float
) -> tuple[FloatArray, FloatArray]:
    """The log-odds that each number is wrong, and the best blend of two predictions of it.

    Residuals are taken to follow Laplace's distribution, and a wider one for wrong labels.
    """
    blends = (first + share * (second - first) for share in np.linspace(0, 1, 11))
    predictions = min(blends, key=lambda blend: np.abs(y - blend).mean())
    residuals = np.abs(y - predictions)
    # The median alone is zero where most rows are predicted exactly.
    scale = max(np.median(residuals) / np.log(2) or residuals.mean(), 1e-9 * np.ptp(y))
    prior = np.log(expected_rate / (1 - expected_rate) / _WRONG_SPREAD)
    return prior + (1 - 1 / _WRONG_SPREAD) * residuals / (scale or 1), predictions
