"""What every stopping rule shares, and how it reads a learner."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from skactive._models import Model
from skactive._models.inputs import arranged
from skactive._pool import Pool, as_pool, reordered
from skactive._pool.rejected import rejected_inputs_named
from skactive._typing import Rows


class Rule(BaseEstimator):
    """A rule about the model, which never fires during a cold start."""

    def should_stop(self, learner: Any, X_pool: Rows, *, labeled: Any = None) -> str | None:
        """Why labelling can stop, or None. Call it after each `teach`.

        Parameters
        ----------
        learner : ActiveLearner, or a Pipeline that ends in one
        X_pool : rows
        labeled : positions in `X_pool`, or a boolean mask, optional
            The rows that have been taught.
        """
        last = final_learner(learner)
        self._check(Model(last.estimator, is_fitted=False))
        if last.cold_start:
            return None
        model, X_pool = self._subject(learner), rows_for(learner, as_pool(X_pool))
        pool = Pool(X_pool, last.chunk_size, last.n_jobs)
        with rejected_inputs_named(model.predict, X_pool, "X_pool"):
            return self._reason(model, pool, n_labels(learner), labeled)

    def _check(self, model: Model) -> None:
        """Raise if a parameter is invalid, or if the unfitted `model` will not do."""

    def _subject(self, learner: Any) -> Any:
        """The `estimator` that :meth:`_reason` gets."""
        return fitted_model(learner)

    def _reason(self, estimator: Any, pool: Pool, n_labels: int, labeled: Any) -> str | None:
        raise NotImplementedError


def check_rule(rule: Any, name: str) -> None:
    if isinstance(rule, type) or not hasattr(rule, "should_stop"):
        raise TypeError(
            f"{name} must be a rule such as skactive.stopping.StablePredictions(), got {rule!r}. "
            "Join several with AnyOf([...])."
        )


def final_learner(learner: Any) -> Any:
    """The ActiveLearner that `learner` is, or that its pipeline ends in."""
    last = _last_step(learner)
    if not _is_learner(last):
        raise TypeError(
            f"Expected an ActiveLearner, or a Pipeline that ends in one, got "
            f"{type(last).__name__}. Wrap the model: ActiveLearner(model)."
        )
    return last


def fitted_model(estimator: Any) -> Any:
    """`estimator`, with the fitted model in the place of any ActiveLearner."""
    if not _is_learner(_last_step(estimator)):
        return estimator
    if not isinstance(estimator, Pipeline):
        return estimator.estimator_
    name, last = estimator.steps[-1]
    return Pipeline([*estimator.steps[:-1], (name, fitted_model(last))])


def rows_for(estimator: Any, X: Rows) -> Rows:
    """X as :func:`fitted_model` of `estimator` expects it."""
    taught = getattr(estimator, "X_", None) if _is_learner(estimator) else None
    return arranged(fitted_model(estimator), X, taught)


def targets_for(estimator: Any, y: Any) -> Any:
    """y with its columns in the order in which a learner was taught them."""
    return reordered(y, getattr(_last_step(estimator), "_output_names", None))


def n_labels(learner: Any) -> int:
    return len(getattr(final_learner(learner), "y_", np.empty(0)))


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def _is_learner(estimator: Any) -> bool:
    return hasattr(type(estimator), "cold_start")  # the learner imports this package
