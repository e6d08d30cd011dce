"""StreamLearner: deciding, row by row, whether to ask for a label."""

from collections import OrderedDict
from copy import deepcopy
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from skactive._checks import check_count, check_number, check_option
from skactive._data import as_rows, column_names, n_rows, take
from skactive._data.rejected import naming_rejected_rows
from skactive._learner.base import BaseLearner, trainer_of, with_trainer
from skactive._learner.diagnosis import numbering_rows_by, trained
from skactive._learner.learner import ActiveLearner
from skactive._learner.settings import check_settings, query_context
from skactive._trainer import Trainer
from skactive._typing import BoolArray, FloatArray, Rows, Seed
from skactive._utils import locked, with_parameters
from skactive.adapters._fitting import route_params
from skactive.strategies._auto import as_row_wise

_MAX_AWAITED = 100_000  # rows asked for whose weights are remembered

_HISTORY = 200  # scores that a new one is compared with
_RESERVE = 3.0  # unspent labels at which rows are asked for at exactly the rate
_ARREARS, _MAX_CREDIT = 0.06, 30.0  # the most left unspent: of what is due, and in all


@with_parameters
class StreamLearner(BaseLearner):
    """Decide for each arriving row whether to ask for its label, and hold a label rate.

    It starts with no labels. `query` and `teach` are independent, so labels may come late, in any
    order, or never. See :doc:`/guide/streams`.

    Parameters
    ----------
    estimator : estimator
        As for :class:`ActiveLearner`.
    strategy : str, function or object, default="auto"
        Any strategy that scores rows, `"disagreement"` among them. `"auto"` is the model's
        uncertainty: margin for most classifiers.
    rate : float, default=0.1
        The share of the rows to ask about. It is never exceeded by more than one label.
    sampling : {"threshold", "importance"}, default="threshold"
        Ask about the rows that score highest among the last 200; or ask with a probability p in
        proportion to the score, and train on each label with the weight `rate / p`, which undoes
        the bias of the choice.
    exploration : float, default=0.1
        The share of the labels asked for at random, so that a drift shows even where the model is
        sure. With importance sampling, no weight is much above its inverse.
    window : int, optional
        Keep only this many of the latest labels, to follow a drift in bounded memory.
    classes, min_labels, refit, random_state
        As for :class:`ActiveLearner`. Once a `window` is full, refits start from scratch.

    Attributes
    ----------
    estimator_, X_, y_, classes_
        As for :class:`ActiveLearner`.
    n_seen_, n_asked_ : int
        The rows that `query` has seen, and those that it asked about.

    References
    ----------
    Žliobaitė, Bifet, Pfahringer and Holmes, "Active learning with drifting streaming data", 2014.
    Beygelzimer, Dasgupta and Langford, "Importance weighted active learning", 2009.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from skactive import StreamLearner
    >>> X, y = load_digits(return_X_y=True)
    >>> stream = StreamLearner(RidgeClassifier(1000), rate=0.1, random_state=0)
    >>> for rows in np.array_split(np.arange(len(X)), 60):
    ...     asked = rows[stream.query(X[rows])]
    ...     stream = stream.teach(X[asked], y[asked])
    >>> round(stream.n_asked_ / stream.n_seen_, 2), stream.score(X, y) > 0.85
    (0.1, True)
    """

    estimator: Any
    strategy: Any = "auto"
    _: KW_ONLY
    rate: float = 0.1
    sampling: str = "threshold"
    exploration: float = 0.1
    window: int | None = None
    classes: Any = None
    min_labels: int | None = None
    refit: str = "scratch"
    random_state: Seed = None

    @locked
    def fit(self, X: Rows, y: Any, **params: Any) -> Self:
        """Start afresh from these labelled rows. They do not count against the rate."""
        X = as_rows(X)
        learner = self._as_pool_learner().fit(X, y, **params)
        self._state = self._within_window(learner, n_rows(X))
        for name in ("_allowance", "_awaited"):
            self.__dict__.pop(name, None)
        return self

    @locked
    def query(self, X: Rows, *, return_probabilities: bool = False) -> Any:
        """Decide, in order, whether to ask about each row. This spends the label budget.

        Returns
        -------
        ask : bool array of shape (len(X),)
        probabilities : float array of shape (len(X),)
            The chance that each row had, if `return_probabilities` is true.
        """
        check_settings(learner := self._as_pool_learner())
        context = query_context(learner, trainer := learner._trained(), X)
        allowance = deepcopy(vars(self).get("_allowance")) or LabelBudget(context.seed)
        # Each arrival gets its own ties and samples, though the labels have not changed.
        context = replace(context, seed=context.seed + allowance.n_seen)
        strategy, by_importance = as_row_wise(self.strategy, context.model), self._is_weighted
        if context.must_wait(strategy):
            scores = np.full(len(context.pool), np.nan)
        else:
            with naming_rejected_rows(context.estimator.predict, context.pool.X):
                scores = context.scores(strategy, non_negative=by_importance)
        ask, chances = allowance.decide(scores, self.rate, self.exploration, by_importance)
        if by_importance:
            self._await(_row_keys(context.pool.take(np.flatnonzero(ask))), self.rate / chances[ask])
        self._allowance, self._state = allowance, trainer
        return (ask, chances) if return_probabilities else ask

    @locked
    def teach(self, X: Rows, y: Any, **params: Any) -> Self:
        """Add labelled rows, and update the model. If this raises, the stream is as it was.

        With importance sampling, a row is known by its values, and gets the weight that it had
        when it was asked for. Any other row gets 1.
        """
        learner, X = self._as_pool_learner(), as_rows(X)
        check_settings(learner)
        if self._is_weighted:
            keys, awaited = _row_keys(X), vars(self).get("_awaited", {})
            own = params.get("sample_weight")
            given = np.array([awaited.get(key, 1.0) for key in keys])
            params["sample_weight"] = given if own is None else given * np.asarray(own)
        learner.refit = "lazy"  # until the window has been cut
        learner.teach(X, y, **params)
        self._state = self._within_window(learner, n_rows(X))
        return self

    @property
    def n_seen_(self) -> int:
        return self._allowance.n_seen

    @property
    def n_asked_(self) -> int:
        return self._allowance.n_asked

    @property
    def _is_weighted(self) -> bool:
        return self.sampling == "importance"

    def _as_pool_learner(self) -> ActiveLearner:
        """A learner with the stream's labels and model. Changing it leaves the stream alone."""
        self._check_settings()
        settings = {name: getattr(self, name) for name in ("classes", "min_labels", "random_state")}
        learner = ActiveLearner(self.estimator, self.strategy, refit=self.refit, **settings)
        return with_trainer(learner, trainer_of(self))

    def _check_settings(self) -> None:
        check_number(self.rate, "rate")
        check_number(self.exploration, "exploration", zero=not self._is_weighted)
        if max(self.rate, self.exploration) > 1:
            raise ValueError(
                f"rate and exploration are shares, so at most 1, got {self.rate} and "
                f"{self.exploration}."
            )
        check_option(self.sampling, "sampling", ("threshold", "importance"))
        check_count(self.window, "window", minimum=max(2, self.min_labels or 0), optional=True)
        if self._is_weighted:
            route_params(self.estimator, {"sample_weight": None})

    def _within_window(self, learner: ActiveLearner, n_new: int) -> Trainer:
        trainer = replace(trainer_of(learner), incremental=self.refit == "incremental")
        y = trainer.data.y
        if self.window is not None and len(y) > self.window:
            kept = np.arange(len(y) - self.window, len(y))
            others = np.flatnonzero((y != y[-1]).reshape(len(y), -1).any(axis=1))
            if is_classifier(self.estimator) and len(others):
                kept[0] = min(kept[0], others[-1])  # a run of one class must not end the model
            trainer = trainer.restarted(trainer.data.take(kept))
        n_before = max(len(trainer.data) - n_new, 0)
        with numbering_rows_by(np.arange(n_new)[n_before - len(trainer.data) :], n_before):
            return trainer if self.refit == "lazy" else trained(trainer)

    def _await(self, keys: list[str], row_weights: np.ndarray) -> None:
        awaited = self.__dict__.setdefault("_awaited", OrderedDict())
        for key, weight in zip(keys, row_weights, strict=True):
            awaited[key] = weight
            awaited.move_to_end(key)
        while len(awaited) > _MAX_AWAITED:
            awaited.popitem(last=False)


def _row_keys(X: Rows) -> list[str]:
    """A hash of each row's values, the same in any container and under any index."""
    return [joblib.hash(repr(_values(take(X, slice(i, i + 1))))) for i in range(n_rows(X))]


def _values(row: Rows) -> Any:
    if sparse.issparse(row):
        row = row.sorted_indices()
        return row.indices.tolist(), row.data.tolist()
    if isinstance(row, dict):
        return {name: _values(row[name]) for name in sorted(row)}
    if names := column_names(row):
        return [_values(row[name]) for name in sorted(names, key=str)]
    return np.asarray(row, dtype=object).ravel().tolist()


class LabelBudget:
    """Each row adds `rate` to a credit, and each label asked for takes 1 from it.

    The share of rows asked for rises with the credit. That keeps the rate whatever the scores do.
    """

    def __init__(self, seed: int) -> None:
        self.n_seen = self.n_asked = 0
        self._credit = 1.0
        self._recent = np.empty(0)
        self._rng = np.random.default_rng(seed)

    def decide(
        self, scores: FloatArray, rate: float, exploration: float, by_importance: bool
    ) -> tuple[BoolArray, FloatArray]:
        """Whether to ask about each row, and the chance that it had. A NaN is no score."""
        ask, chances = np.zeros(len(scores), dtype=bool), np.zeros(len(scores))
        rule = _in_proportion if by_importance else _in_top_share
        for index, score in enumerate(scores):
            self._credit += rate
            share = self._share(rate, due=rate * (self.n_seen + index))
            chance = share
            if not np.isnan(score):
                self._recent = np.append(self._recent[1 - _HISTORY :], score)
                chance = exploration * share + (1 - exploration) * rule(self._recent, share)
            chances[index], ask[index] = chance, self._rng.random() < chance
            self._credit -= ask[index]
        self.n_seen += len(scores)
        self.n_asked += int(ask.sum())
        return ask, chances

    def _share(self, rate: float, due: float) -> float:
        """0 with no credit, `rate` at the reserve, and 1 at the limit."""
        limit = min(2 + _ARREARS * due, _MAX_CREDIT)
        if not 1 <= self._credit < limit:
            return float(self._credit >= limit)
        reserve = min(_RESERVE, 1 + (limit - 1) / 3)
        odds = rate * (self._credit / reserve) ** 2 * (limit - reserve) / (limit - self._credit)
        return odds / (odds + 1 - rate)


def _in_top_share(recent: FloatArray, share: float) -> float:
    """The chance that the last score is in the top `share`, if ties are broken at random."""
    above, equal = np.sum(recent > recent[-1]), np.sum(recent == recent[-1])
    return float(np.clip((share * len(recent) - above) / equal, 0, 1))


def _in_proportion(recent: FloatArray, share: float) -> float:
    mean = recent.mean()
    return share if mean == 0 or share == 1 else min(1.0, float(share * recent[-1] / mean))
