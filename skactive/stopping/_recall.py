"""Stopping a search for one class once nearly all its rows have been found."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import KW_ONLY
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import hypergeom
from sklearn.base import BaseEstimator

from skactive._checks import check_option, check_share, is_na
from skactive._data import CandidateSet, Pool, as_pool, check_positions, n_rows
from skactive._data.labels import check_classes
from skactive._data.matching import positions_of_all, row_keys
from skactive._data.rejected import naming_rejected_rows
from skactive._learner.simulation import NO_ROWS_LEFT
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive._utils import counted, with_parameters
from skactive.adapters._model import Model
from skactive.evaluation._scoring import final_learner, fitted_model, n_labels, rows_for
from skactive.semi_supervised._labels import check_wanted

_LUCK = 1e-3  # how rarely a random order may pass for a good ranking
_BRANCHES = 16


class RecallTest(NamedTuple):
    """Where a screening stands. `reason` says why it can stop, or is None."""

    p_value: float
    recall_bound: float
    n_found: int
    reason: str | None


@with_parameters
class TargetRecall(BaseEstimator):
    """Stop when a share `recall` of the pool's rows of one class has been found.

    After each batch it tests the hypothesis that too many relevant rows are unread. If so, the
    latest rows read would have held more of them. **This assumes that a relevant row is at least
    as likely to be read next as any other**, so read the likeliest first. The labels must be
    right, and taught in the order read. See :doc:`/guide/screening`.

    It never stops before a relevant row is found, nor while the learner's model takes more
    unread rows for relevant than may be missed.

    Parameters
    ----------
    label : class
        The relevant class.
    recall : float, default=0.95
    confidence : float, default=0.95

    Attributes
    ----------
    p_value_ : float
        Of the hypothesis that the recall is below the target. The rule can stop once it is at
        most `1 - confidence`.
    recall_bound_ : float
        The recall that can be claimed now, with that confidence.
    n_found_ : int
        The relevant rows found.

    Notes
    -----
    Each window of the last rows read is taken as a random sample of the rows that were unread
    before it, and the p-value is the least hypergeometric chance of so few relevant rows in one.
    A good ranking makes that cautious, which pays for trying many windows after every batch. A
    useless one does not, so unless the relevant rows came clearly earlier than by chance, the
    p-value is multiplied by the number of windows.

    References
    ----------
    Callaghan and Müller-Hansen, "Statistical stopping criteria for automated screening in
    systematic reviews", 2020.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.stopping import TargetRecall
    >>> from skactive.strategies import RareClass
    >>> X, y = make_blobs([900, 100], centers=[[0, 0], [3, 3]], random_state=0)
    >>> learner = ActiveLearner(LogisticRegression(), RareClass(1), stopping=TargetRecall(1))
    >>> learner.set_params(random_state=0).fit(X, y).stop_reason_
    'the recall is at least 95.2%, with 95% confidence (100 found, ... rows unread)'
    """

    label: Any
    recall: float = 0.95
    _: KW_ONLY
    confidence: float = 0.95

    def should_stop(self, learner: Any, X_pool: Rows, *, labeled: Any = None) -> str | None:
        """Why labelling can stop, or None. Call it after each `teach`.

        Parameters
        ----------
        learner : ActiveLearner, or a Pipeline that ends in one
        X_pool : rows
        labeled : positions in `X_pool`, or a boolean mask, optional
            The rows that have been taught. If the learner has more labels, the first are taken to
            be from outside the pool, and do not count. If it is left out, they are looked for by
            their values, and unless all are found, `X_pool` is taken to hold just the unread rows.
        """
        last = final_learner(learner)
        y = last.y_ if n_labels(learner) else np.empty(0)
        self._check(last, y)
        self._note_start(last, len(y))
        X_pool = as_pool(X_pool)
        if labeled is None and len(y) and last is learner:
            labeled = positions_of_all(row_keys(Pool(last.X_)), row_keys(Pool(X_pool)))
        labeled = np.unique(check_positions(labeled, "labeled", X_pool))
        n_outside = max(len(y) - len(labeled), 0) if len(labeled) else 0
        first = max(n_outside, self._n_initial or 0)
        found = np.asarray(y == self.label)

        def n_predicted() -> int:
            unread = CandidateSet(n_rows(X_pool)).without(labeled).positions()
            return count_likely(learner, self.label, X_pool, unread)

        n_unread = n_rows(X_pool) - min(len(labeled), len(y))
        test = self._test(found[first:], n_unread, int(found[n_outside:first].sum()), n_predicted)
        self.p_value_, self.recall_bound_, self.n_found_, reason = test
        return reason

    def _test(
        self,
        found: BoolArray,
        n_unread: int,
        n_known: int = 0,
        n_predicted: Callable[[], int] | None = None,
    ) -> RecallTest:
        """The test on whether each row read was relevant, in order.

        `n_known` more relevant rows count as found, but lie in no window. `n_predicted` gives
        :func:`count_likely` of the unread rows, and is called only if the test passes.
        """
        self._check_settings()
        found = np.asarray(found, dtype=bool)
        n_found = int(found.sum()) + n_known
        if not n_found:
            return RecallTest(1.0, 0.0, 0, None if n_unread else NO_ROWS_LEFT)
        p_value, level = partial(_p_value, found, n_unread), 1 - self.confidence
        # In floating point 33 / 0.55 is below 60.
        allowed = math.floor(n_found / Fraction(str(self.recall))) - n_found
        p = p_value(allowed + 1)
        low, high = (0, allowed) if p <= level else (allowed + 1, n_unread)
        most = bisect_left(range(high), True, low, key=lambda n: p_value(n + 1, level) <= level)
        if most <= allowed and n_predicted is not None:
            most = max(most, n_predicted())
        bound = n_found / (n_found + most)
        reason = (
            f"the recall is at least {math.floor(1000 * n_found / (n_found + most)) / 10:g}%, "
            f"with {100 * self.confidence:g}% confidence ({n_found:,} found, "
            f"{counted(n_unread, 'row')} unread)"
        )
        return RecallTest(p, bound, n_found, reason if most <= allowed else None)

    def _check_settings(self) -> None:
        check_share(self.recall, "recall", one=True)
        check_share(self.confidence, "confidence")
        if not isinstance(self.label, str | Real | np.bool_) or is_na(self.label):
            raise ValueError(f"label must be one class, as it is taught, got {self.label!r}.")
        if not isinstance(self.label, str) and self.label % 1:
            raise ValueError(
                f"label must be a class, got {self.label!r}. The recall comes second, as in "
                f"TargetRecall(1, recall={self.label!r})."
            )

    def _check(self, learner: Any, y: np.ndarray) -> None:
        self._check_settings()
        model = Model(learner.estimator, is_fitted=False)
        if not model.is_classifier or y.ndim > 1:
            found = f"y has shape {y.shape}" if y.ndim > 1 else f"{model.name} is not a classifier"
            raise ValueError(
                f"TargetRecall needs a classifier and one label for each row, but {found}. Teach "
                "a classifier whether each row is relevant, or try StablePredictions()."
            )
        classes = None if learner.classes is None else check_classes(learner.classes).tolist()
        self._check_label(classes, y)

    def _check_label(self, classes: list[Any] | None, y: np.ndarray) -> None:
        """Raise unless `label` fits the labels so far, and is one of any fixed `classes`."""
        if classes is not None:
            check_option(self.label, "label for TargetRecall,", classes)
        check_wanted(self.label, y, "TargetRecall")

    def _note_start(self, learner: Any, n: int) -> None:
        """Keep how many labels a simulation started from, as those were read in no known order.

        A running simulation asks before any label, and then after its start or its first batch.
        """
        is_simulation = getattr(learner, "stopping", None) is not None
        if not n:
            self._n_initial: int | None = None
            self._is_running = is_simulation
        elif is_simulation and getattr(self, "_is_running", False):
            self._n_initial = self._n_initial or n
        else:
            self._n_initial = getattr(learner, "n_initial_", 0)


def count_likely(learner: Any, label: Any, X_pool: Rows, positions: IntArray) -> int:
    """How many of these rows the learner's model takes for relevant.

    A model with class weights may predict that of every row. So a row must also score above the
    level that only as many labelled rows pass as are relevant.
    """
    last = final_learner(learner)
    if last.cold_start or not len(positions) or label not in last.estimator_.classes_:
        return 0
    column = list(last.estimator_.classes_).index(label)
    own, model = Model(last.estimator_), Model(fitted_model(learner))
    read = Pool(last.X_, last.chunk_size).map(own.probabilities)
    scores = np.append(-np.inf, np.sort(np.concatenate(list(read))[:, column]))
    level = scores[-1 - np.sum(last.y_ == label)]
    pool = Pool(rows_for(learner, as_pool(X_pool)), last.chunk_size, last.n_jobs)
    with naming_rejected_rows(model.predictions, pool.X, "X_pool"):
        predicted = positions[pool.values(model.predictions, positions) == label]
    if not len(predicted):
        return 0
    return int(np.sum(pool.values(model.probabilities, predicted)[:, column] > level))


def _p_value(found: BoolArray, n_unread: int, n_missed: int, level: float | None = None) -> float:
    """Of the hypothesis that `n_missed` of the unread rows are relevant, or more.

    With `level`, it is quicker, and only on the right side of that.
    """
    if n_missed > n_unread:
        return 0.0
    # For each count of relevant rows, only the longest window that holds so many can be the least.
    lengths = np.append(np.flatnonzero(found[::-1]), len(found))
    factor = 1 if _is_well_ranked(found) else len(lengths)
    enough = None if level is None else level / factor
    return min(factor * _least_chance(lengths, n_unread, n_missed, enough), 1.0)


def _least_chance(lengths: IntArray, n_unread: int, n_missed: int, enough: float | None) -> float:
    """The least chance, over k, of at most k relevant rows among the last `lengths[k]`.

    The chance rises with k and falls with the length, so a run of windows is skipped if its first
    count in its last length is no lower than the least so far, or than `enough`.
    """

    def chance(k: IntArray, length: IntArray) -> FloatArray:
        chances = hypergeom.cdf(k, n_unread + length, k + n_missed, length)
        return np.where(length > 0, chances, 1.0)

    least, starts, width = 1.0, np.zeros(1, dtype=int), len(lengths)
    while len(starts):
        step = math.ceil(width / _BRANCHES)
        starts = (starts[:, None] + np.arange(0, width, step)).ravel()
        starts, width = starts[starts < len(lengths)], step
        least = min(least, float(chance(starts, lengths[starts]).min()))
        if width == 1 or least <= (enough or 0):
            break
        ends = np.minimum(starts + width, len(lengths)) - 1
        starts = starts[chance(starts, lengths[ends]) <= (enough or least * (1 - 1e-12))]
    return least


def _is_well_ranked(found: BoolArray) -> bool:
    """Whether the relevant rows came much earlier among those read than they would by chance.

    The chance that r uniform positions sum to at most s is at most s**r / r!. However large r is,
    that is small only if their mean is below 1 / e, so a barely useful ranking does not pass.
    """
    positions = (np.flatnonzero(found) + 0.5) / max(len(found), 1)
    r = len(positions)
    return r > 0 and r * math.log(positions.sum()) - math.lgamma(r + 1) <= math.log(_LUCK)
