"""Whether predictions on a fixed sample have settled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import cohen_kappa_score, r2_score

from skactive._checks import check_count
from skactive._models import Model
from skactive._pool import Offer, Pool, concat
from skactive.stopping._base import Rule
from skactive.stopping._intervals import check_share
from skactive.stopping._scoring import as_array, has_several_outputs

_ROUNDING = 1e-12


class StablePredictions(Rule):
    """Stop when new labels no longer change the predictions. This is the rule to try first.

    It needs no test labels. It keeps a uniform sample of the first pool that it sees, and compares
    each round's predictions on it with the last round's: by Cohen's kappa, or for a regressor by
    R². A model that predicts a constant is never stable. Use a new rule for each project.

    With several labels for each row, each combination of them counts as one class. With several
    numbers, R² is the mean over the outputs that are not constant.

    Parameters
    ----------
    threshold : float, default=0.99
        The least agreement that counts as stable.
    n_rounds : int, default=3
        The stable rounds in a row that it takes to stop.
    step : int, default=10
        A round ends when at least this many labels are new. Fewer would change little, however
        poor the model.
    sample_size : int, default=2000
        The rows on which predictions are compared.

    Attributes
    ----------
    agreements_ : list of float
        The agreement after each round.

    References
    ----------
    Bloodgood and Vijay-Shanker, "A method for stopping active learning based on stabilizing
    predictions and the need for user-adjustable stopping", 2009.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner
    >>> from skactive.stopping import StablePredictions
    >>> model = LogisticRegression(max_iter=500)
    >>> learner = ActiveLearner(model, "margin", stopping=StablePredictions(), random_state=0)
    >>> learner.fit(*load_iris(return_X_y=True)).stop_reason_
    'predictions are stable (agreement of at least 0.99 for 3 rounds)'
    """

    _before: Any
    _n_labels: int

    def __init__(
        self, threshold: float = 0.99, *, n_rounds: int = 3, step: int = 10, sample_size: int = 2000
    ) -> None:
        self.threshold = threshold
        self.n_rounds = n_rounds
        self.step = step
        self.sample_size = sample_size

    def _check(self, model: Model) -> None:
        check_share(self.threshold, "threshold", one=True)
        check_count(self.n_rounds, "n_rounds")
        check_count(self.step, "step")
        check_count(self.sample_size, "sample_size", minimum=2)

    def _reason(self, estimator: Any, pool: Pool, n_labels: int, labeled: Any) -> str | None:
        if not hasattr(self, "agreements_") or n_labels < self._n_labels:
            self._start(estimator, pool, n_labels)
        elif n_labels >= self._n_labels + self.step:
            now = estimator.predict(self._rows)
            self.agreements_.append(agreement(self._before, now, is_classifier(estimator)))
            self._before, self._n_labels = now, n_labels
        return self._verdict(self.agreements_)

    def _start(self, estimator: Any, pool: Pool, n_labels: int) -> None:
        self._rows = concat([pool.take(Offer(len(pool)).sample(self.sample_size, seed=0))])
        self._before = estimator.predict(self._rows)
        self._n_labels = n_labels
        self.agreements_: list[float] = []

    def _verdict(self, agreements: Sequence[float]) -> str | None:
        last = agreements[-self.n_rounds :]
        if sum(value >= self.threshold for value in last) < self.n_rounds:
            return None
        return (
            f"predictions are stable (agreement of at least {self.threshold} for "
            f"{self.n_rounds} round{'s' * (self.n_rounds > 1)})"
        )


def agreement(before: Any, now: Any, classify: bool) -> float:
    """Cohen's kappa, or the share of variance that did not change. A constant scores 0."""
    before, now = as_array(before), as_array(now)
    if (now == now[0]).all():
        return 0.0
    if classify:
        return float(cohen_kappa_score(*_as_one_label(before, now)))
    if has_several_outputs(now):
        varies = np.ptp(now, axis=0) > _ROUNDING * np.abs(now).max(axis=0)
        return float(r2_score(now[:, varies], before[:, varies])) if varies.any() else 0.0
    return float(1 - np.mean((before - now) ** 2) / now.var(axis=0).mean())


def _as_one_label(before: np.ndarray, now: np.ndarray) -> list[np.ndarray]:
    """Both, with a number for each combination of labels if a row has several."""
    if now.ndim == 1:
        return [before, now]
    both = np.concatenate([before, now])
    codes = np.unique(both, return_inverse=True)[1].reshape(both.shape)  # objects have no axis=0
    return np.split(np.unique(codes, axis=0, return_inverse=True)[1].ravel(), 2)
