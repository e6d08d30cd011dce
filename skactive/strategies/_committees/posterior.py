"""The posterior of a fitted model's last linear layer, and members drawn from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from skactive._checks import check_memory
from skactive._data import take
from skactive._numerics.information import Measure, of_logits
from skactive._numerics.matrices import softmax_in_place, with_ones
from skactive._query import Context, Model
from skactive._typing import FloatArray, Matrix, Rows
from skactive.adapters import Likelihood
from skactive.strategies._design.fisher import FisherTerms, contrasts, model_prior, prior_diagonal
from skactive.strategies._design.woodbury import precision_root

#: Maps shifts to each row's loss above its tangent (n, m), and to the gradient (r, n, m).
Excess = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

_CHAINS, _ADAPTING_ROUNDS, _BURN_IN_ROUNDS, _LEAPFROG_STEPS = 64, 25, 35, 8

_MAX_DEFAULT_COEFFICIENTS = 1024
_INTERCEPT_PRECISION = 1e-2  # weak, yet a sampled intercept stays within reason


def logit_basis(n_classes: int) -> FloatArray:
    """(K, r): how the model's r linear outputs move the K logits."""
    return np.array([[0.0], [1.0]]) if n_classes == 2 else contrasts(n_classes).T


def shifts(Z: Matrix, changes: FloatArray) -> FloatArray:
    return np.stack([Z @ change for change in changes])


def shifted_softmax(p: FloatArray, shift: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Probabilities (n, K) after a shift, as (K, n, m), and the log of their normaliser (n, m)."""
    logits = np.tensordot(logit_basis(p.shape[1]), shift, axes=1)
    logits += np.log(np.maximum(p.T, 1e-300))[:, :, None]
    largest, total = softmax_in_place(logits)
    return logits, largest + np.log(total)


def member_logits(p: FloatArray, Z: Matrix, changes: FloatArray) -> FloatArray:
    """The logits after each member's :func:`shifts`, (m, K, n), in one product."""
    by_class = np.einsum("kr,rdm->mkd", logit_basis(p.shape[1]), changes)
    logits = np.asarray(by_class.reshape(-1, Z.shape[1]) @ Z.T, order="C")
    logits = logits.reshape(*by_class.shape[:2], -1)
    logits += np.log(np.maximum(p.T, 1e-300))
    return logits


def softmax_excess(p: FloatArray, shift: FloatArray) -> tuple[FloatArray, FloatArray]:
    basis = logit_basis(p.shape[1])
    moved, normaliser = shifted_softmax(p, shift)
    slope = (p @ basis).T
    gradient = np.tensordot(basis.T, moved, axes=1) - slope[:, :, None]
    return normaliser - np.einsum("rn,rnm->nm", slope, shift), gradient


def tweedie_excess(
    mean: FloatArray, y: FloatArray, power: float, shift: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """For a log link. The loss is `mean^(2 - power) / (2 - power) - y mean^(1 - power) / ...`."""
    loss, gradient = np.zeros_like(shift), np.zeros_like(shift)
    for rate, scale in ((2 - power, mean ** (2 - power)), (1 - power, -y * mean ** (1 - power))):
        if rate:
            growth = np.expm1(np.minimum(rate * shift, 200))
            loss += scale[:, None] * (growth / rate - shift)
            gradient += scale[:, None] * growth
    return loss[0], gradient


@dataclass(frozen=True)
class Posterior:
    """The labelled rows' features and weights, the prior's diagonal, and the root of M."""

    Z: Matrix
    weights: FloatArray
    prior: FloatArray
    R: FloatArray

    def tempered(self, temperature: float) -> "Posterior":
        """This density to the power `1 / temperature`, which has the same mode."""
        t = temperature
        return Posterior(self.Z, self.weights / t, self.prior / t, self.R / np.sqrt(t))

    def laplace(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        """Draws from the Gaussian with precision M, in mirrored pairs so that they average 0."""
        half = rng.standard_normal((len(self.R), -(-n_samples // 2)))
        return self._unwhitened(np.hstack([half, -half])[:, :n_samples])

    def hamiltonian(self, excess: Excess, n_samples: int, rng: np.random.Generator) -> FloatArray:
        """Draws from the true posterior, by parallel Hamiltonian chains that M preconditions."""
        n_chains = min(n_samples, _CHAINS)
        position = np.zeros((len(self.R), n_chains))
        energy, force = self._energy(excess, position)
        step, draws = 0.5 * len(self.R) ** -0.25, []
        for round_ in range(_BURN_IN_ROUNDS + -(-n_samples // n_chains)):
            momentum = rng.standard_normal(position.shape)
            before = energy + (momentum**2).sum(axis=0) / 2
            size, moved, pushed = step * rng.uniform(0.5, 1.5, n_chains), position, force
            for _ in range(_LEAPFROG_STEPS):
                momentum = momentum - size / 2 * pushed
                moved = moved + size * momentum
                reached, pushed = self._energy(excess, moved)
                momentum = momentum - size / 2 * pushed
            after = reached + (momentum**2).sum(axis=0) / 2
            accept = -rng.standard_exponential(n_chains) < before - after
            position = np.where(accept, moved, position)
            energy, force = np.where(accept, reached, energy), np.where(accept, pushed, force)
            if round_ < _ADAPTING_ROUNDS:
                step *= np.exp(accept.mean() - 0.8)
            elif round_ >= _BURN_IN_ROUNDS:
                draws.append(position)
        return self._unwhitened(np.hstack(draws)[:, :n_samples])

    def _energy(self, excess: Excess, white: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The negative log posterior of each whitened change (m,), and its gradient."""
        changes = self._unwhitened(white)
        loss, slopes = excess(shifts(self.Z, changes))
        pull = self.prior[:, None] * changes
        energy = self.weights @ loss + (pull * changes).sum(axis=(0, 1)) / 2
        gradient = (shifts(self.Z.T, slopes * self.weights[:, None]) + pull).reshape(white.shape)
        return energy, solve_triangular(self.R, gradient, trans="T", check_finite=False)

    def _unwhitened(self, white: FloatArray) -> FloatArray:
        changes = solve_triangular(self.R, white, check_finite=False)
        return changes.reshape(-1, len(self.prior), white.shape[1])


def has_small_posterior(context: Context) -> bool:
    """Whether the Laplace approximation exists, and is quick enough to be a default."""
    has_one = context.model.supports("posterior") and len(context.y_labeled) > 0
    return has_one and _n_coefficients(context) <= _MAX_DEFAULT_COEFFICIENTS


def labeled_rows(context: Context, user: str) -> Rows:
    if not len(context.y_labeled):
        raise ValueError(
            f"{user} needs labelled rows, and the learner has none. Teach it some, which for a "
            "frozen model are those that it was trained on, or try 'margin' or 'auto'."
        )
    return context.X_labeled


def fit_posterior(context: Context) -> Posterior:
    """The prior and the labelled rows' Fisher information."""
    size = _n_coefficients(context)
    check_memory(
        5 * size**2,
        job=f"A posterior over {size:,} coefficients",
        remedy="Use members='bootstrap', or fewer features.",
    )
    Z, fisher_weights = context.model.fisher_terms(labeled_rows(context, "A posterior"))
    weights = np.ones(Z.shape[0]) if context.sample_weight is None else context.sample_weight
    prior = model_prior(context)
    rows = FisherTerms(Z, fisher_weights, weights).rows(full=True, intercept=prior.has_intercept)
    diagonal = prior_diagonal(prior, _INTERCEPT_PRECISION, Z)
    return Posterior(rows.Z, weights, diagonal, precision_root(diagonal, rows))


def design_matrix(model: Model, X: Rows, width: int) -> Matrix:
    """The rows' Fisher features, with a column of ones if the posterior has one."""
    Z = model.fisher_features(X)
    return with_ones(Z) if Z.shape[1] < width else Z


def noise_variance(context: Context) -> Any:
    """A regressor's mean squared residual, with one more of the labels' variance to keep it up.

    It is a number, or an array with one for each output.
    """
    y = context.y_labeled.astype(float)
    residuals = y - context.model.outputs(labeled_rows(context, "An estimate of the noise"))
    variance = y.var(axis=0)
    return ((residuals**2).sum(axis=0) + np.where(variance > 0, variance, 1)) / (len(y) + 1)


@dataclass(frozen=True)
class PosteriorSamples:
    """Members that differ from the model in the coefficients of its last linear layer."""

    model: Model
    changes: FloatArray  # (r, d, members)

    def __call__(self, X: Rows, measure: Measure = np.asarray) -> FloatArray:
        outputs = self.model.outputs(X)
        Z = design_matrix(self.model, X, self.changes.shape[1])
        if self.model.is_classifier:
            return of_logits(measure, member_logits(outputs, Z, self.changes))
        shift = shifts(Z, self.changes)
        if self.model.likelihood.log_link:
            return measure(outputs * np.exp(np.minimum(shift[0].T, 100)))
        return measure(outputs + shift[0].T)


def laplace_members(context: Context, n_members: int) -> PosteriorSamples:
    changes = fit_posterior(context).laplace(n_members, context.rng)
    if _is_gaussian(context.model):
        changes *= np.sqrt(noise_variance(context))
    return PosteriorSamples(context.model, changes)


def mcmc_members(context: Context, n_members: int, temperature: float = 1.0) -> PosteriorSamples:
    model = context.model
    if _is_gaussian(model):
        return laplace_members(context, n_members)  # for least squares it is exact
    posterior = fit_posterior(context).tempered(temperature)
    outputs = model.outputs(context.X_labeled)
    if model.is_classifier:
        excess = partial(softmax_excess, outputs)
    else:
        power = model.likelihood.variance_power
        excess = partial(tweedie_excess, outputs, context.y_labeled, power)
    return PosteriorSamples(model, posterior.hamiltonian(excess, n_members, context.rng))


def _is_gaussian(model: Model) -> bool:
    return not model.is_classifier and model.likelihood == Likelihood()


def _n_coefficients(context: Context) -> int:
    terms = FisherTerms.join([context.model.fisher_terms(take(context.pool.X, slice(1)))])
    return (terms.Z.shape[1] + 1) * terms.rank
