"""Expected improvement, the upper confidence bound and Thompson sampling."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain
from typing import ClassVar

import numpy as np

from skactive._checks import check_memory, check_number, check_option
from skactive._data.fingerprints import fingerprints
from skactive._numerics.gaussian import JointNormal, RandomFunction, log_expected_improvement
from skactive._query import BatchStrategy, Context, Model, Picks
from skactive._query.preselection import preselect
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive._utils import with_parameters
from skactive.strategies._optimization.beliefs import Beliefs, beliefs, has_beliefs

_N_BEST, _N_OTHERS = 5_000, 1_000  # the candidates that are kept of a larger pool
_N_ANCHORS = 512  # rows of the pool at which a random function is drawn exactly
_LOG_TINY = math.log(1e-200)

#: From the rows' means and standard deviations, and the best result so far, to their scores.
Formula = Callable[[FloatArray, FloatArray, float], FloatArray]


@dataclass
class _Believing:
    """A planned run is believed to give its mean, which removes the doubt around it."""

    formula: Formula
    rows: JointNormal
    best: float

    def values(self) -> FloatArray:
        return self.formula(self.rows.mean, self.rows.std, self.best)

    def add(self, row: int) -> None:
        self.best = max(self.best, self.rows.mean[row])
        self.rows = self.rows.given(self.rows[row : row + 1])


@dataclass
class _Drawing:
    """Each run gets a draw of its own, which is seeded by the number of runs before it."""

    mean: FloatArray
    loadings: FloatArray
    seed: list[int]
    n_planned: int = 0

    def values(self) -> FloatArray:
        rng = np.random.default_rng([*self.seed, self.n_planned])
        return self.mean + self.loadings @ rng.standard_normal(self.loadings.shape[1])

    def add(self, row: int) -> None:
        self.n_planned += 1


#: From rows to their scores as the next run, which change as some of them are planned.
Scorer = Callable[[Rows], _Believing | _Drawing]


class _Batch:
    """The objective of a batch. Copies of a pending or picked row wait until no other is left."""

    def __init__(self, score: Scorer, context: Context, candidates: IntArray) -> None:
        self.scores = score(context.pool.take(candidates))
        chunks = context.pool.map(fingerprints, np.concatenate([candidates, context.pending]))
        keys = np.frombuffer(b"".join(chain.from_iterable(chunks)), np.uint64)
        self.kinds, pending = np.split(np.unique(keys, return_inverse=True)[1], [len(candidates)])
        self.is_new = ~np.isin(self.kinds, pending)

    def gains(self, candidates: IntArray) -> FloatArray:
        return self.scores.values()[candidates]

    def gaining_candidates(self, is_open: BoolArray) -> IntArray:
        return np.flatnonzero(is_open & self.is_new if (is_open & self.is_new).any() else is_open)

    def add(self, candidate: int) -> None:
        self.is_new &= self.kinds != self.kinds[candidate]
        self.scores.add(candidate)


@with_parameters
class Acquisition(BatchStrategy, ABC):
    """A strategy that seeks the row with the best result, from a regressor's mean and spread."""

    #: Whether a score is a gain, which can be divided by a cost. Else costs only limit a batch.
    _is_gain: ClassVar[bool] = False

    _: KW_ONLY
    maximize: bool = True

    def check(self, model: Model) -> None:
        check_option(self.maximize, "maximize", (True, False))
        name = type(self).__name__
        if model.is_classifier:
            raise ValueError(
                f"{name} needs a regressor, but {model.name} is a classifier. To find rows of one "
                "class, use RareClass."
            )
        if not has_beliefs(model):
            raise ValueError(
                f"{name} needs a regressor with a spread, but {model.name} has none. Use "
                "GaussianProcessRegressor, BayesianRidge, a forest or boosted trees, or wrap it in "
                "BaggingRegressor."
            )
        if model.is_multi_output:
            raise ValueError(
                f"{name} needs one label or number for each row, but these targets have several. "
                "Combine them into the one result to optimise."
            )

    def prepare(self, context: Context) -> Callable[[Rows], FloatArray]:
        return partial(_first_scores, self._scorer(context))

    def choose_candidates(self, context: Context, n: int) -> IntArray:
        n_best = max(_N_BEST, 2 * n)
        if context.n_candidates <= n_best + _N_OTHERS:
            return context.candidates()
        return preselect(context, self._shortlister(context), n_best, _N_OTHERS).positions

    def pick(self, context: Context, candidates: IntArray, n: int) -> Picks:
        check_memory(
            3 * len(candidates) * (len(context.y_labeled) + len(context.pending) + n),
            job=f"{type(self).__name__} for a batch of {n:,}",
            remedy="Ask for a smaller batch.",
        )
        batch = partial(_Batch, self._scorer(context), context, candidates)
        return context.maximize(batch, candidates, n, "plain", by_cost=self._is_gain)

    @property
    def _sign(self) -> float:
        """What turns a result into something to maximise."""
        return 1.0 if self.maximize else -1.0

    def _shortlister(self, context: Context) -> Callable[[Rows], FloatArray]:
        return self.prepare(context)

    @abstractmethod
    def _scorer(self, context: Context) -> Scorer:
        """The criterion, given the labelled and the pending runs."""


def _first_scores(score: Scorer, X: Rows) -> FloatArray:
    return score(X).values()


def _believer(formula: Formula, believe: Beliefs, context: Context, best: float) -> Scorer:
    """The scorer for a formula, once the pending runs are believed."""
    pending = believe(context.pool.take(context.pending)) if len(context.pending) else None
    best = best if pending is None else max(best, pending.mean.max())
    return partial(_believing, formula, believe, pending, best)


def _believing(
    formula: Formula, believe: Beliefs, pending: JointNormal | None, best: float, X: Rows
) -> _Believing:
    return _Believing(formula, believe(X) if pending is None else believe(X).given(pending), best)


@with_parameters
class ExpectedImprovement(Acquisition):
    """Pick the run that is expected to beat the best result so far by the most.

    With `z = (mean - best - xi) / std`, the score is `std (z Phi(z) + phi(z))`. `best` is the
    highest mean that the model gives a labelled row, so one lucky result does not stall the search.
    Scores below 1e-200 are not exact, but keep the order of the true values, however small those
    are. With costs, it goes by improvement for each unit of cost. See :doc:`/guide/experiments`.

    Parameters
    ----------
    maximize : bool, default=True
        False seeks the lowest result.
    xi : float, default=0.0
        The least improvement that counts, in the units of the result. More explores more.

    References
    ----------
    Jones, Schonlau and Welch, "Efficient global optimization of expensive black-box functions",
    1998.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.gaussian_process import GaussianProcessRegressor
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import ExpectedImprovement
    >>> X = np.linspace(0, 6, 61).reshape(-1, 1)
    >>> learner = ActiveLearner(GaussianProcessRegressor(), ExpectedImprovement(), random_state=0)
    >>> learner = learner.fit(X[::10], np.sin(X[::10, 0]))
    >>> X[learner.query(X, n=1)]
    array([[1.6]])
    """

    needs_labels = True
    _is_gain = True

    _: KW_ONLY
    xi: float = 0.0

    def check(self, model: Model) -> None:
        super().check(model)
        check_number(self.xi, "xi", zero=True)

    def _scorer(self, context: Context) -> Scorer:
        if not len(context.y_labeled):
            raise ValueError(
                "ExpectedImprovement needs results to improve on, and the learner has none. Teach "
                "it those that its frozen model was trained on, or try UpperConfidenceBound."
            )
        believe = beliefs(context, self._sign)
        return _believer(self._formula, believe, context, believe(context.X_labeled).mean.max())

    def _formula(self, mean: FloatArray, std: FloatArray, best: float) -> FloatArray:
        logs = log_expected_improvement(mean - best - self.xi, std)
        # Where exp would underflow, the score falls with the logarithm instead.
        return np.exp(np.maximum(logs, _LOG_TINY)) * _LOG_TINY / np.minimum(logs, _LOG_TINY)


@with_parameters
class UpperConfidenceBound(Acquisition):
    """Pick the run with the best optimistic result: `mean + kappa * std`.

    When minimising, the score is `-mean + kappa * std`. Respects max_cost; the order ignores
    costs. See :doc:`/guide/experiments`.

    Parameters
    ----------
    maximize : bool, default=True
        False seeks the lowest result.
    kappa : float, default=2.0
        How many standard deviations to hope for. 0 gives the best predicted run.

    References
    ----------
    Srinivas, Krause, Kakade and Seeger, "Gaussian process optimization in the bandit setting",
    2010.
    """

    _: KW_ONLY
    kappa: float = 2.0

    def check(self, model: Model) -> None:
        super().check(model)
        check_number(self.kappa, "kappa", zero=True)

    def _scorer(self, context: Context) -> Scorer:
        return _believer(self._formula, beliefs(context, self._sign), context, -math.inf)

    def _formula(self, mean: FloatArray, std: FloatArray, best: float) -> FloatArray:
        return mean + self.kappa * std


class ThompsonSampling(Acquisition):
    """Draw a function from the model's posterior, and pick the run where that is best.

    So a row is picked with the probability that it is the best. Each run of a batch has a draw of
    its own. A draw is exact at up to 512 rows of the pool, and is interpolated between those.
    Respects max_cost; the order ignores costs. See :doc:`/guide/experiments`.

    Parameters
    ----------
    maximize : bool, default=True
        False seeks the lowest result. Scores are then the draw's negative.

    References
    ----------
    Kandasamy, Krishnamurthy, Schneider and Poczos, "Parallelised Bayesian optimisation via
    Thompson sampling", 2018.
    """

    def _shortlister(self, context: Context) -> Callable[[Rows], FloatArray]:
        """The rows that any draw could favour, and not those that the first one does."""
        return UpperConfidenceBound(maximize=self.maximize, kappa=3).prepare(context)

    def _scorer(self, context: Context) -> Scorer:
        believe = beliefs(context, self._sign)
        function = RandomFunction(believe(context.pool.take(context.sample(_N_ANCHORS))))
        return partial(_drawing, believe, function, [context.seed, *context.pending.tolist()])


def _drawing(believe: Beliefs, function: RandomFunction, seed: list[int], X: Rows) -> _Drawing:
    rows = believe(X)
    return _Drawing(rows.mean, function.loadings(rows), seed)
