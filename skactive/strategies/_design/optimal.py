"""Fisher-information design: pick the rows that would pin the model's weights down most."""

from typing import Any, ClassVar

import numpy as np

from skactive._checks import check_number
from skactive._numerics.matrices import serial_lapack
from skactive._query.arguments import target_rows
from skactive._query.context import Context
from skactive._query.preselection import check_exact, is_exact
from skactive._query.strategy import Picks, Strategy, compatible_strategy
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._model import Model
from skactive.strategies._design.problem import Criterion, DesignPlan, FisherProblem


class _FisherDesign(Strategy):
    requires = ("fisher",)
    _criterion: ClassVar[Criterion]
    X_target: Rows = None

    def __init__(self, *, prior_precision: float | None = None, exact: bool | str = "auto") -> None:
        self.prior_precision = prior_precision
        self.exact = exact

    def check(self, model: Model) -> None:
        check_number(self.prior_precision, "prior_precision", optional=True)
        check_exact(self.exact)

    def needs_fit(self, model: Model) -> bool:
        return model.fisher_needs_fit

    def select(self, context: Context, n: int) -> Picks:
        with serial_lapack():
            problem = self._problem(context, n)
            candidates = problem.candidates()
            objective, optimizer = problem.objective(candidates)
            return context.maximize(objective, candidates, n, optimizer)

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        return np.concatenate(list(self._problem(context, 1).first_gains(positions)))

    def plan(self, context: Context, n: int = 10) -> DesignPlan:
        """The shortcuts that a query of `n` rows would take, as a record to print.

        Its fields may change between releases. See :doc:`/guide/fisher`.
        """
        compatible_strategy(self, context.model)
        return self._problem(context, n).plan

    def _problem(self, context: Context, n: int) -> FisherProblem:
        exact, target = is_exact(self.exact), target_rows(self.X_target, context)
        return FisherProblem(context, n, self._criterion, self.prior_precision, exact, target)


class VarianceReduction(_FisherDesign):
    """Pick the batch that most lowers the variance of the predictions over the pool.

    Greedily minimises `tr(F M^-1)`. M is the prior precision plus the Fisher matrices of the
    labelled, pending and picked rows, and F is the mean Fisher matrix of the pool. It is also
    known as the Fisher information ratio, I-optimal design and BAIT. See :doc:`/guide/fisher`.

    Parameters
    ----------
    prior_precision : float, optional
        The prior precision of every weight and of the intercept. By default the weights take
        theirs from the model's penalty, and the intercept gets a weak one.
    exact : "auto" or bool, default="auto"
        True is plain greedy on the full Fisher matrix of every candidate, in float64. `"auto"`,
        and False, do the same on small problems, and take documented shortcuts on large ones.
    X_target : rows, optional
        The rows whose predictions matter, if they are not the pool. They need no labels.

    References
    ----------
    Zhang and Oles, "A probability analysis on the value of unlabeled data for classification
    problems", 2000. Ash, Goel, Krishnamurthy and Kakade, "Gone fishing", 2021.

    Examples
    --------
    A straight line is best measured at its two ends, and that takes no labels to know:

    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import VarianceReduction
    >>> X = np.linspace(0, 1, 11).repeat(5).reshape(-1, 1)
    >>> picks = ActiveLearner(LinearRegression(), VarianceReduction()).query(X, n=6)
    >>> np.sort(X[picks[2:], 0])
    array([0., 0., 1., 1.])
    """

    _criterion = "variance"

    def __init__(
        self,
        *,
        prior_precision: float | None = None,
        exact: bool | str = "auto",
        X_target: Any = None,
    ) -> None:
        super().__init__(prior_precision=prior_precision, exact=exact)
        self.X_target = X_target


class AOptimal(_FisherDesign):
    """Pick the batch that most lowers the summed variance of the model's weights.

    Greedily minimises `tr(M^-1)`, so it depends on the scale of the features.
    See :doc:`/guide/fisher`.

    Parameters
    ----------
    prior_precision, exact
        As for :class:`VarianceReduction`.
    """

    _criterion = "trace"


class DOptimal(_FisherDesign):
    """Pick the batch that most shrinks the volume of the weights' confidence region.

    Greedily maximises `log det M`. That is submodular, so the batch has at least `1 - 1/e` of the
    best batch's gain among the same candidates. See :doc:`/guide/fisher`.

    Parameters
    ----------
    prior_precision, exact
        As for :class:`VarianceReduction`.
    """

    _criterion = "determinant"
