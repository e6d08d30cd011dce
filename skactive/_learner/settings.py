"""A learner's settings: checking them, and running a query under them."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeVar

from sklearn.utils import get_tags

from skactive._checks import check_count, check_option
from skactive._data import DaskRows, Pool, as_pool
from skactive._data.labels import check_classes
from skactive._data.memo import StepMemo
from skactive._learner.diagnosis import ask_avoiding_rejected, noting_few_labels, warn_if_constant
from skactive._query import (
    Context,
    as_strategy,
    compatible_strategy,
    make_context,
    with_outputs_counted,
)
from skactive._trainer import Trainer
from skactive._trainer.data import takes_any_targets, takes_label_maps
from skactive._typing import Rows
from skactive.adapters._fitting import check_incremental, route_params
from skactive.adapters._model import POOLINGS, Model
from skactive.adapters._pipelines import as_expected_by, is_a, is_quick
from skactive.adapters._registry import unfold
from skactive.strategies._auto import ColdStart
from skactive.strategies._random import check_draws

T = TypeVar("T")


def ask(
    question: Callable[[Context], T], learner: Any, trainer: Trainer, X_pool: Rows, **arguments: Any
) -> T:
    """Put a question to the context of a query. If the model fails, say on which rows, or why."""
    context = _bare_context(learner, trainer, X_pool, **arguments)

    def retry(more: Trainer) -> None:
        question(query_context(learner, more, context.pool.X).restrict(context.candidates()))

    with noting_few_labels(trainer, retry):
        return ask_avoiding_rejected(lambda each: question(with_outputs_counted(each)), context)


def query_context(learner: Any, trainer: Trainer, X_pool: Rows, **arguments: Any) -> Context:
    return with_outputs_counted(_bare_context(learner, trainer, X_pool, **arguments))


def _bare_context(learner: Any, trainer: Trainer, X_pool: Rows, **arguments: Any) -> Context:
    """A context whose model has not been shown a row."""
    X_pool = as_expected_by(trainer.estimator, as_pool(X_pool, like=trainer.data.X), "X_pool")
    trainer = replace(trainer, memo=_memo(learner, trainer, X_pool))
    model = trainer.model(embedding_layer=learner.embedding_layer, pooling=learner.pooling)
    warn_if_constant(model)
    settings = learner.chunk_size, learner.n_jobs, learner.verbose
    pool = Pool(X_pool, *settings, model.frees_gil, trainer.memo)
    return make_context(trainer, model, pool, ColdStart(), **arguments)


def _memo(learner: Any, trainer: Trainer, X_pool: Rows) -> StepMemo | None:
    """A memo, if the query could otherwise send a row through a costly step twice."""
    if isinstance(X_pool, DaskRows):  # whose rows stay on the cluster
        return None
    is_function = callable(getattr(as_strategy(learner.strategy), "original", None))
    if is_function and len(trainer.data) and not trainer.cold_start:  # it gets each chunk once
        return None
    estimator = trainer.estimator if trainer.cold_start else trainer.fitted
    steps = unfold(estimator, is_fitted=not trainer.cold_start)[0]
    return None if all(map(is_quick, steps)) else StepMemo()


def check_settings(learner: Any) -> None:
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
        check_incremental(learner.estimator)
    if not callable(learner.pooling):
        check_option(learner.pooling, "pooling", POOLINGS)
    classes = None if learner.classes is None else check_classes(learner.classes).tolist()
    model = Model(
        learner.estimator,
        is_fitted=False,
        embedding_layer=learner.embedding_layer,
        all_classes=classes,
    )
    compatible_strategy(learner.strategy, model)
    if learner.stopping is not None:
        check_rule(learner.stopping, "stopping")
    if learner.weighting is not None:
        _check_weighting(learner)


def _check_estimator(learner: Any) -> None:
    estimator = learner.estimator
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise TypeError(
            "estimator must be an instance of a scikit-learn classifier or regressor, such as "
            f"LogisticRegression(), got {estimator!r}."
        )
    if is_a(estimator, "SkrubLearner", package="skrub"):
        raise TypeError(
            "A SkrubLearner is fitted on an environment, not on X and y. Put skrub's transformers "
            "in a Pipeline, or use skrub.tabular_pipeline."
        )
    tags = get_tags(estimator)
    if tags.estimator_type not in ("classifier", "regressor") and not takes_any_targets(estimator):
        raise TypeError(f"estimator must be a classifier or a regressor, got {estimator!r}.")
    if tags.input_tags.pairwise:
        raise ValueError(
            "A precomputed kernel or metric cannot grow with the labels. Give the estimator "
            "the kernel's name or a function, and pass the features."
        )
    has_classes = tags.estimator_type == "classifier" or takes_label_maps(estimator)
    if learner.classes is not None and not has_classes:
        raise ValueError("classes is for classifiers, but this is a regressor. Leave it out.")


def _check_weighting(learner: Any) -> None:
    check_option(learner.weighting, "weighting", (None, "lure"))
    check_draws(learner.strategy, "weighting='lure'")
    route_params(learner.estimator, {"sample_weight": None})  # raises if it takes no weights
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
