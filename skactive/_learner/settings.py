"""Checking the arguments of a learner's constructor, and making its seed."""

from copy import deepcopy
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state, get_tags

from skactive._checks import check_count, check_option
from skactive._query.running import check_compatible
from skactive._training import fitting
from skactive._typing import Seed
from skactive.strategies._random import check_draws

if TYPE_CHECKING:
    from skactive._learner.learner import ActiveLearner


def check_settings(learner: "ActiveLearner") -> None:
    """Raise if an argument is invalid, or does not go with the others."""
    _check_estimator(learner)
    check_count(learner.batch_size, "batch_size")
    for name in ("budget", "min_labels", "chunk_size"):
        check_count(getattr(learner, name), name, optional=True)
    n_jobs = learner.n_jobs
    if n_jobs is not None and (n_jobs == 0 or not isinstance(n_jobs, Integral)):
        raise ValueError(f"n_jobs must be a non-zero integer or None, got {n_jobs!r}.")
    check_option(learner.refit, "refit", ("scratch", "lazy", "incremental"))
    if learner.refit == "incremental":
        fitting.check_incremental(learner.estimator)
    check_compatible(learner.strategy, learner._model(learner.estimator, is_fitted=False))
    if learner.stopping is not None:
        check_rule(learner.stopping, "stopping")
    if learner.weighting is not None:
        _check_weighting(learner)


def draw_seed(source: Seed) -> int:
    """An integer seed from `random_state`, which is left as it was."""
    if isinstance(source, Integral) and 0 <= source < 2**32:
        return int(source)
    if isinstance(source, np.random.Generator):
        return int(deepcopy(source).integers(2**32))
    return int(check_random_state(deepcopy(source)).randint(2**32, dtype=np.int64))


def _check_estimator(learner: "ActiveLearner") -> None:
    estimator = learner.estimator
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise TypeError(
            "estimator must be an instance of a scikit-learn classifier or regressor, such as "
            f"LogisticRegression(), got {estimator!r}."
        )
    tags = get_tags(estimator)
    if tags.estimator_type not in ("classifier", "regressor") and not learner._is_structured:
        raise TypeError(f"estimator must be a classifier or a regressor, got {estimator!r}.")
    if tags.input_tags.pairwise:
        raise ValueError(
            "A precomputed kernel or metric cannot grow with the labels. Give the estimator "
            "the kernel's name or a function, and pass the features."
        )
    if learner.classes is not None and tags.estimator_type != "classifier":
        raise ValueError("classes is for classifiers, but this is a regressor. Leave it out.")


def _check_weighting(learner: "ActiveLearner") -> None:
    check_option(learner.weighting, "weighting", (None, "lure"))
    check_draws(learner.strategy, "weighting='lure'")
    fitting.route(learner.estimator, {"sample_weight": None})  # raises if it takes no weights
    if learner.refit == "incremental":
        raise ValueError(
            "weighting='lure' changes the weights of old rows with each batch, which "
            "refit='incremental' cannot follow. Use refit='scratch' or 'lazy'."
        )


def check_rule(rule: Any, name: str) -> None:
    if isinstance(rule, type) or not hasattr(rule, "should_stop"):
        raise TypeError(
            f"{name} must be a rule such as skactive.stopping.StablePredictions(), got {rule!r}. "
            "Join several with AnyOf([...])."
        )
