"""Strategies that try out each label that a row might have: expected error and disagreement."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np

from skactive._checks import check_count, check_number, check_option
from skactive._data import n_rows, take
from skactive._numerics.information import entropies
from skactive._numerics.matrices import blocks, dense
from skactive._query import BatchStrategy, Context, Model
from skactive._typing import FloatArray, IntArray, Rows
from skactive._utils import with_parameters
from skactive.strategies._committees.members import Members, check_members, draw_members
from skactive.strategies._committees.posterior import (
    Posterior,
    PosteriorSamples,
    design_matrix,
    fit_posterior,
    has_small_posterior,
    logit_basis,
    mcmc_members,
    shifted_softmax,
    shifts,
)
from skactive.strategies._design.woodbury import inverse_factor

#: Maps probabilities, with the classes on axis 0, to the loss that the model expects of itself.
Risk = Callable[[FloatArray], FloatArray]

_FEW_REFITS = 200
_TEMPERATURE = 0.25
_NEGLIGIBLE = 1e-4  # a label less likely than this is taken to leave the model as it is

_STEPS = 4
_MAX_LOGIT_MOVE = 4.0  # in one step, beyond which the local curvature is not trusted

#: Evaluates a refitted model, given the added row and its label.
Evaluator = Callable[[Rows, Model, Rows, Any], float]


def _zero_one(p: FloatArray) -> FloatArray:
    return 1 - p.max(axis=0)


_RISKS: dict[str, Risk] = {"log": partial(entropies, axis=0), "zero_one": _zero_one}


@with_parameters
class ExpectedError(BatchStrategy):
    """Ask for the label that would leave the model most sure of the whole pool.

    A row's expected risk is `sum_y p(y | x) * risk after learning (x, y)`. Its score is the risk
    of a uniform guess minus that, so it is never negative. A batch is the top of the ranking, and
    can be redundant.

    Parameters
    ----------
    loss : {"log", "zero_one"}, default="log"
        The risk is the pool's mean entropy, or its mean `1 - max p`.
    method : {"auto", "refit", "newton", "importance"}, default="auto"
        - `"refit"`: the definition, for any model, on the learner's workers.
        - `"newton"`: a few Newton steps for a logistic model or a net's last layer.
        - `"importance"`: re-weight `members` by how well they predict the label. It is noisy when
          few members do, so it wants many.
        - `"auto"`: refits if 200 are enough; else Newton up to 1,024 coefficients; else importance.
    members : str or list of estimators, default="auto"
        For `"importance"`, as for :class:`Committee`, except that `"auto"` prefers `"mcmc"` to
        `"laplace"`. That samples the fourth power of the posterior, to stay near its mode, and
        predicts with the re-weighted mean of the coefficients.
    n_members : int, optional
        By default 4,000 MCMC samples, or 32 members of another kind.
    n_targets : int or None, default=500
        Measure the risk on a uniform sample of this many pool rows.
    max_rows : int or None, default=300
        Choose within a uniform sample of this many candidates.
    max_refits : int or None, default=5000
        Refuse a query that would need more refits than this.

    References
    ----------
    Roy and McCallum, "Toward optimal active learning through sampling estimation of error
    reduction", 2001.
    """

    requires = ("confidence", "single_output")
    needs_labels = True

    _: KW_ONLY
    loss: str = "log"
    method: str = "auto"
    members: Any = "auto"
    n_members: int | None = None
    n_targets: int | None = 500
    max_rows: int | None = 300
    max_refits: int | None = 5_000

    def check(self, model: Model) -> None:
        super().check(model)
        check_option(self.loss, "loss", _RISKS)
        check_option(self.method, "method", ("auto", "refit", "newton", "importance"))
        check_members(self.members, 2 if self.n_members is None else self.n_members, model)
        check_count(self.n_targets, "n_targets", optional=True)
        check_count(self.max_refits, "max_refits", optional=True)
        if capability := {"refit": "refit", "newton": "posterior"}.get(self.method):
            model.require(capability, f"ExpectedError(method={self.method!r})")

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        risk, targets = _RISKS[self.loss], context.pool.take(context.sample(self.n_targets))
        method = self._method(context, len(positions))
        if method == "refit":
            evaluate = partial(_refitted_risk, risk)
            risks = _evaluate_refits(
                evaluate, context, positions, targets, self.max_refits, "ExpectedError"
            )
            p = context.pool.values(context.model.probabilities, positions)
            expected = (p * risks).sum(axis=1)
        else:
            scorer = self._approximation(method, context, risk, targets)
            expected = np.concatenate(list(context.pool.map(scorer, positions)))
        n_classes = len(context.model.classes)
        return np.maximum(risk(np.full(n_classes, 1 / n_classes)) - expected, 0)

    def _method(self, context: Context, n_candidates: int) -> str:
        if self.method != "auto":
            return self.method
        is_small = n_candidates * len(context.model.classes) <= _FEW_REFITS
        if is_small and context.model.supports("refit"):
            return "refit"
        return "newton" if has_small_posterior(context) else "importance"

    def _approximation(
        self, method: str, context: Context, risk: Risk, targets: Rows
    ) -> Callable[[Rows], FloatArray]:
        model = context.model
        if method == "newton":
            update = NewtonUpdate(fit_posterior(context), model.probabilities(context.X_labeled))
            Z = design_matrix(model, targets, len(update.prior))
            return partial(_newton_risk, risk, model, update, Z, model.probabilities(targets))
        if self.members == "mcmc" or (self.members == "auto" and has_small_posterior(context)):
            # A refit finds the mode, which a tempered posterior's mean is nearer to.
            tempered = mcmc_members(context, self.n_members or 4000, _TEMPERATURE)
            Z = design_matrix(model, targets, tempered.changes.shape[1])
            return partial(_posterior_mean_risk, risk, tempered, Z, model.probabilities(targets))
        members = draw_members(self.members, self.n_members or 32, context)
        return partial(_reweighted_risk, risk, members, members(targets))


class NewtonUpdate:
    """Conjugate gradients on the true objective, preconditioned by the Laplace covariance.

    Each direction gets a Newton step along its line. All (row, label) pairs run at once.
    """

    def __init__(self, posterior: Posterior, p_labeled: FloatArray) -> None:
        self.Z, self.weights, self.prior = dense(posterior.Z), posterior.weights, posterior.prior
        self.p = p_labeled
        self.basis = logit_basis(p_labeled.shape[1])
        root = inverse_factor(posterior.R)
        self.covariance = root @ root.T

    def changes(self, Z: FloatArray, p: FloatArray, labels: IntArray) -> FloatArray:
        """The change in the coefficients, (r, d, m), for each row of Z with the label beside it."""
        basis, z = self.basis, Z.T
        change = np.zeros((basis.shape[1], *z.shape))
        moved, own = self.p.T[:, :, None], p.T  # the probabilities after `change`
        direction, previous = np.zeros_like(change), np.ones(len(Z))
        shift = np.zeros((basis.shape[1], len(self.Z), len(Z)))
        for step in range(_STEPS):
            gradient = (basis.T @ own - basis[labels].T)[:, None] * z
            if step:
                moved = shifted_softmax(self.p, shift)[0]
                slopes = np.tensordot(basis.T, moved - self.p.T[:, :, None], axes=1)
                gradient += shifts(self.Z.T * self.weights, slopes) + self.prior[:, None] * change
            descent = -(self.covariance @ gradient.reshape(-1, len(Z))).reshape(change.shape)
            size = -_dot(gradient, descent)
            direction = descent + direction * np.minimum(size / previous, 1)
            previous = np.maximum(size, 1e-300)

            along = shifts(self.Z, direction)
            own_along = basis @ np.einsum("rdm,dm->rm", direction, z)
            curvature = self.weights @ _variance(np.tensordot(basis, along, axes=1), moved)
            of_prior = _dot(self.prior[:, None] * direction, direction)
            curvature += _variance(own_along, own) + of_prior
            limit = _MAX_LOGIT_MOVE / np.maximum(np.ptp(own_along, axis=0), 1e-300)
            newton_step = -_dot(gradient, direction) / np.maximum(curvature, 1e-300)
            length = np.clip(newton_step, -limit, limit)
            change += length * direction
            shift += length * along
            own = own * np.exp(length * (own_along - own_along.mean(axis=0)))
            own /= own.sum(axis=0)
        return change


def _refitted_risk(risk: Risk, targets: Rows, refit: Model, row: Rows, label: Any) -> float:
    return float(risk(refit.probabilities(targets).T).mean())


def _newton_risk(
    risk: Risk, model: Model, update: NewtonUpdate, Z_target: Any, p_target: FloatArray, X: Rows
) -> FloatArray:
    Z, p = dense(design_matrix(model, X, len(update.prior))), model.probabilities(X)
    risks = np.full(p.shape, risk(p_target.T).mean())
    pairs = np.argwhere(p > _NEGLIGIBLE)
    for block in blocks(len(pairs), p_target.size + update.p.size, cells=2**17):
        rows, labels = pairs[block].T
        shift = shifts(Z_target, update.changes(Z[rows], p[rows], labels))
        risks[rows, labels] = risk(shifted_softmax(p_target, shift)[0]).mean(axis=0)
    return (p * risks).sum(axis=1)


def _posterior_mean_risk(
    risk: Risk, tempered: PosteriorSamples, Z_target: Any, p_target: FloatArray, X: Rows
) -> FloatArray:
    """The samples' mean, re-weighted by a label's likelihood, stands for the refitted model."""
    n_members, p = tempered.changes.shape[-1], tempered.model.probabilities(X)
    risks = np.empty(p.shape)
    for block in blocks(len(p), p.shape[1] * max(p_target.size, n_members), cells=2**20):
        weights = tempered(take(X, block)).reshape(n_members, -1) ** (1 / _TEMPERATURE) + 1e-300
        weights /= weights.sum(axis=0)
        change = tempered.changes @ (weights - 1 / n_members)  # the plain mean is sampling noise
        after = shifted_softmax(p_target, shifts(Z_target, change))[0]
        risks[block] = risk(after).mean(axis=0).reshape(-1, p.shape[1])
    return (p * risks).sum(axis=1)


def _reweighted_risk(risk: Risk, members: Members, P_target: FloatArray, X: Rows) -> FloatArray:
    """The members' mixture, re-weighted by a label's likelihood, stands for the refitted model."""
    n_members, n_targets, n_classes = P_target.shape
    flat = P_target.T.reshape(-1, n_members)
    expected = np.empty(n_rows(X))
    for block in blocks(len(expected), n_classes * max(len(flat), n_members), cells=2**20):
        P = members(take(X, block))
        chances, weights = P.mean(axis=0), P.reshape(n_members, -1).copy()
        weights /= np.maximum(weights.sum(axis=0), 1e-300)
        risks = risk((flat @ weights).reshape(n_classes, n_targets, -1)).mean(axis=0)
        expected[block] = (chances * risks.reshape(chances.shape)).sum(axis=1)
    return expected


def _dot(left: FloatArray, right: FloatArray) -> FloatArray:
    return np.einsum("rdm,rdm->m", left, right)


def _variance(logit_moves: FloatArray, p: FloatArray) -> FloatArray:
    """The variance over the classes (axis 0), which is log loss's curvature along the move."""
    weighted = p * logit_moves
    return np.einsum("k...,k...->...", weighted, logit_moves) - weighted.sum(axis=0) ** 2


@with_parameters
class Disagreement(BatchStrategy):
    """Ask about a row only if more than one label for it is consistent with the labels so far.

    The model is refitted with the row under each label. A label is consistent if the refit
    predicts it for the row, and errs on the labelled rows no more than before, within `tolerance`.
    The score is 1 if two labels are consistent, else 0, and ties are broken at random.

    It helps with a simple, barely regularised model on nearly noise-free data. A flexible model
    can fit any label and a heavily regularised one none, and then it is random sampling.

    Parameters
    ----------
    tolerance : float, default=0.0
        The extra error allowed on the labelled rows, as a share of them.
    max_rows : int or None, default=100
        Choose within a uniform sample of this many candidates.
    max_refits : int or None, default=5000
        Refuse a query that would need more refits than this.

    References
    ----------
    Cohn, Atlas and Ladner, "Improving generalization with active learning", 1994.
    """

    requires = ("classifier", "refit", "single_output")
    needs_labels = True

    _: KW_ONLY
    tolerance: float = 0.0
    max_rows: int | None = 100
    max_refits: int | None = 5_000

    def check(self, model: Model) -> None:
        super().check(model)
        check_number(self.tolerance, "tolerance", zero=True)
        check_count(self.max_refits, "max_refits", optional=True)

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        X, y = context.X_labeled, context.y_labeled
        allowed = np.sum(context.model.predictions(X) != y) + self.tolerance * len(y)

        def is_consistent(labeled: Rows, refit: Model, row: Rows, label: Any) -> bool:
            predict = refit.estimator.predict
            return bool(predict(row)[0] == label and np.sum(predict(labeled) != y) <= allowed)

        consistent = _evaluate_refits(
            is_consistent, context, positions, X, self.max_refits, "Disagreement", enough=2
        )
        return (consistent.sum(axis=1) > 1).astype(float)


def _evaluate_refits(
    evaluate: Evaluator,
    context: Context,
    positions: IntArray,
    X: Rows,
    max_refits: int | None,
    user: str,
    enough: float = np.inf,
) -> FloatArray:
    """`evaluate(X, refit, row, label)` for each of `positions` and each class, (n, K).

    The likeliest classes go first. Once a row's values add up to `enough`, the rest are left at 0.
    """
    model, classes = context.model, context.model.classes
    if max_refits is not None and (needed := len(positions) * len(classes)) > max_refits:
        raise ValueError(
            f"{user} would refit the model {needed:,} times ({len(positions):,} rows x "
            f"{len(classes)} classes), and max_refits is {max_refits:,}. Lower max_rows to "
            f"{max_refits // len(classes):,} and use query, or raise max_refits."
        )

    fixed_steps, trainer = context.trainer.after_fixed_steps()
    X, candidates = fixed_steps(X), context.pool.take(positions)

    def try_labels(task: tuple[Rows, FloatArray]) -> FloatArray:
        (row, chances), values = task, np.zeros(len(classes))
        for index in np.argsort(-chances, kind="stable"):
            label = classes[index]
            values[index] = evaluate(X, trainer.refit(extra=(row, [label])), row, label)
            if values.sum() >= enough:
                break
        return values

    p, inputs = model.probabilities(candidates), fixed_steps(candidates)
    tasks = ((take(inputs, slice(index, index + 1)), p[index]) for index in range(len(positions)))
    return np.array(list(context.pool.run(try_labels, tasks, len(positions), description="refits")))
