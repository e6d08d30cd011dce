"""Query by committee, and the Bayesian strategies that use the same members."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np

from skactive._checks import check_count, check_memory, check_option
from skactive._data import n_rows, take
from skactive._numerics import information
from skactive._numerics.greedy import Objective, sample
from skactive._numerics.information import Measure
from skactive._query import BatchStrategy, Context, Model, Picks, Strategy, target_rows
from skactive._typing import FloatArray, IntArray, Rows
from skactive._utils import with_parameters
from skactive.strategies._committees.members import (
    Members,
    check_members,
    draw_members,
    measured,
)
from skactive.strategies._committees.posterior import noise_variance
from skactive.strategies._design.fisher import FisherRows
from skactive.strategies._design.woodbury import PrimalDesign

_MEASURES: dict[str, Measure] = {
    "vote_entropy": information.vote_entropy,
    "soft_vote_entropy": information.soft_vote_entropy,
    "kl": information.mutual_information,
    "variance": information.variance,
}


@with_parameters
class _FromMembers(Strategy):
    """A row's score is a measure of the members' predictions for it."""

    needs_labels = True

    members: Any = "auto"
    _: KW_ONLY
    n_members: int = 32

    def check(self, model: Model) -> None:
        super().check(model)
        check_members(self.members, self.n_members, model)

    def prepare(self, context: Context) -> Callable[[Rows], FloatArray]:
        members = draw_members(self.members, self.n_members, context)
        measure = self._measure(context, members)
        return partial(measured, measure, members, self.n_members, context.model)

    def _measure(self, context: Context, members: Members) -> Measure:
        if context.model.is_classifier:
            return information.mutual_information
        return partial(information.gaussian_information, noise=noise_variance(context))


@with_parameters
class Committee(_FromMembers):
    """Ask about the rows on which a committee of models disagrees.

    Parameters
    ----------
    members : str or list of estimators, default="auto"
        - `"bootstrap"`: the model's last step, refitted on resamples within each class.
        - `"ensemble"`: the model's own members, for forests, bagging, voting and AdaBoost. A net
          is trained again from other initial weights.
        - `"dropout"`: a net with its dropout on, under one fixed mask for each member.
        - `"laplace"`: Gaussian samples of a linear model's coefficients, or a net's last layer's.
        - `"mcmc"`: Hamiltonian Monte Carlo samples of the same coefficients.
        - A list: each is fitted on the labels. A Pipeline gets the raw rows, and any other
          estimator takes the place of the model's last step.
        - `"auto"`: the model's own members or dropout if it has them, else Laplace up to 1,024
          weights, else bootstrap.
    measure : {"auto", "vote_entropy", "soft_vote_entropy", "kl", "variance"}, default="auto"
        The entropy of the hard votes; the entropy of the mean probabilities; the mean KL
        divergence from that mean; or, for regressors, the variance. `"auto"` is vote entropy for
        classifiers.
    n_members : int, default=10
        How many to draw. A forest or a list has its own number.

    References
    ----------
    Seung, Opper and Sompolinsky, "Query by committee", 1992. McCallum and Nigam, "Employing EM
    and pool-based active learning for text classification", 1998.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skactive.strategies import Committee
    >>> strategy = Committee([GaussianNB(), DecisionTreeClassifier()], measure="kl")
    """

    _: KW_ONLY
    measure: str = "auto"
    n_members: int = 10

    def check(self, model: Model) -> None:
        super().check(model)
        check_option(self.measure, "measure", ["auto", *_MEASURES])
        is_known = self.measure != "auto" and not model.may_be_classifier
        if is_known and (self.measure == "variance") == model.is_classifier:
            raise ValueError(
                f"measure={self.measure!r} does not suit {model.name}: 'variance' is for "
                "regressors, and the others are for classifiers. Try measure='auto'."
            )

    def _measure(self, context: Context, members: Members) -> Measure:
        default = "vote_entropy" if context.model.is_classifier else "variance"
        return _MEASURES[default if self.measure == "auto" else self.measure]


class BALD(_FromMembers):
    """Ask for the labels that would tell most about the model's coefficients.

    The score is the mutual information between a row's label and the member. For a regressor the
    label is taken as Gaussian, with noise estimated from the residuals.

    Parameters
    ----------
    members : str or list of estimators, default="auto"
    n_members : int, default=32
        As for :class:`Committee`.

    References
    ----------
    Houlsby, Huszár, Ghahramani and Lengyel, "Bayesian active learning for classification and
    preference learning", 2011.
    """


@with_parameters
class BatchBALD(_FromMembers, BatchStrategy):
    """Pick the batch whose labels together would tell most about the model's coefficients.

    Greedy on the joint mutual information. For a classifier that cannot exceed
    `log(n_members)`, so the picks of a large batch become arbitrary once it is reached: raise
    `n_members`, or use `Stochastic("bald")`.

    Parameters
    ----------
    members : str or list of estimators, default="auto"
    n_members : int, default=32
        As for :class:`Committee`.
    n_outcomes : int, default=100
        The joint outcomes of the batch's labels are enumerated up to this number, then sampled.
    max_rows : int or None, default=5000
        Choose within a uniform sample of this many candidates.

    References
    ----------
    Kirsch, van Amersfoort and Gal, "BatchBALD", 2019.
    """

    requires = ("single_output",)

    _: KW_ONLY
    n_outcomes: int = 100
    max_rows: int | None = 5_000

    def check(self, model: Model) -> None:
        super().check(model)
        check_count(self.n_outcomes, "n_outcomes")

    def pick(self, context: Context, candidates: IntArray, n: int) -> Picks:
        members = draw_members(self.members, self.n_members, context)
        rows = np.concatenate([candidates, context.pending])
        check_memory(
            3 * len(rows) * members(context.pool.take(rows[:1])).size,
            job=f"BatchBALD on {len(rows):,} rows",
            remedy="Lower max_rows or n_members.",
        )
        outputs = np.concatenate(list(context.pool.map(members, rows)), axis=1)

        def make_objective() -> Objective:
            objective = self._objective(context, outputs)
            for pending in range(len(candidates), len(rows)):
                objective.add(pending)
            return objective

        picks, gains = context.maximize(make_objective, candidates, n, "plain")
        return picks, gains if context.model.is_classifier else gains / 2

    def _objective(self, context: Context, outputs: FloatArray) -> Objective:
        if context.model.is_classifier:
            return information.JointInformation(outputs, self.n_outcomes, context.rng)
        # For Gaussian labels, twice the information is a log-determinant.
        D = information.deviations(outputs, noise_variance(context))
        design = PrimalDesign(np.eye(len(outputs)), None)
        return design.objective(FisherRows(D, np.ones((len(D), 1, 1))))


@with_parameters
class EPIG(_FromMembers, BatchStrategy):
    """Ask for the labels that would tell most about the predictions for other rows.

    The score is the mutual information between a row's label and a random target row's. Unlike
    BALD, it is not drawn to odd rows that matter to no prediction.

    Parameters
    ----------
    members : str or list of estimators, default="auto"
    n_members : int, default=32
        As for :class:`Committee`.
    X_target : rows, optional
        The rows whose predictions matter, if they are not the pool.
    n_targets : int or None, default=100
        Average over a uniform sample of this many target rows.
    max_rows : int or None, default=5000
        Choose within a uniform sample of this many candidates.

    References
    ----------
    Bickford Smith, Kirsch, Farquhar, Gal, Foster and Rainforth, "Prediction-oriented Bayesian
    active learning", 2023.
    """

    requires = ("single_output",)

    _: KW_ONLY
    X_target: Any = None
    n_targets: int | None = 100
    max_rows: int | None = 5_000

    def check(self, model: Model) -> None:
        super().check(model)
        check_count(self.n_targets, "n_targets", optional=True)

    def _measure(self, context: Context, members: Members) -> Measure:
        X = target_rows(self.X_target, context)
        targets = members(take(X, sample(np.arange(n_rows(X)), self.n_targets, context.seed + 1)))
        if context.model.is_classifier:
            return partial(information.predictive_information, targets=targets)
        noise = noise_variance(context)
        return partial(information.gaussian_predictive_information, targets=targets, noise=noise)
