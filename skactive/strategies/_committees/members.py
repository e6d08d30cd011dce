"""A committee's members: bootstraps, a list, an ensemble, dropout or a posterior."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._checks import check_count, check_option
from skactive._data import n_rows, take
from skactive._numerics.information import Measure, of_logits
from skactive._numerics.matrices import blocks
from skactive._query import Context, Model
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._linear import linear_logits
from skactive.adapters._pipelines import is_frozen, is_pipeline
from skactive.strategies._committees.posterior import (
    PosteriorSamples,
    has_small_posterior,
    labeled_rows,
    laplace_members,
    mcmc_members,
)

#: Maps rows to probabilities (members, n, K), or to a regressor's predictions (members, n).
Members = Callable[[Rows], FloatArray]


def check_members(members: Any, n_members: Any, model: Model) -> None:
    check_count(n_members, "n_members", minimum=2)
    if isinstance(members, str):
        check_option(members, "members", ["auto", *_SOURCES])
        if members != "auto":
            _check_source(members, model)
        return
    if not isinstance(members, Sequence) or len(members) < 2:
        raise ValueError(
            f"members must be a name, or a list of two or more estimators: {members!r}."
        )
    for member in members:
        if not hasattr(member, "fit") or not _is_same_kind(member, model):
            kind = "classifier" if model.is_classifier else "regressor"
            raise ValueError(f"Each member must be a {kind}, as the model is, got {member!r}.")


def _is_same_kind(member: Any, model: Model) -> bool:
    if is_classifier(member):
        return model.is_classifier or model.may_be_classifier
    return not model.is_classifier or Model(member, is_fitted=False).may_be_classifier


def _check_source(source: str, model: Model) -> None:
    is_retrained = source == "ensemble" and model.supports("layers")
    model.require("refit" if is_retrained else _SOURCES[source][1], f"members={source!r}")
    likelihood = model.likelihood
    if source == "mcmc" and likelihood and likelihood.variance_power and not likelihood.log_link:
        raise ValueError(
            f"members='mcmc' needs a log link, but this {model.name} has the identity. Try "
            "members='laplace'."
        )


def source_of(members: Any, context: Context) -> Any:
    """`members`, with "auto" replaced by the cheapest source that the model has."""
    if not isinstance(members, str) or members != "auto":
        return members
    if context.model.supports("members") and not context.model.prefers_refits:
        return "ensemble"
    if context.model.has_dropout(_some_rows(context)):
        return "dropout"
    if has_small_posterior(context):
        return "laplace"
    _check_source("bootstrap", context.model)
    return "bootstrap"


def draw_members(members: Any, n_members: int, context: Context) -> Members:
    y, model = context.y_labeled, context.model
    is_map = y.ndim > 2 and not model.is_classifier
    if y.dtype == object or (
        is_map and model.outputs(_some_rows(context)).shape[1:] != y.shape[1:]
    ):
        raise ValueError(
            "A committee needs classes, or targets in the shape of the predictions, but these "
            "targets are neither. Try 'learning_loss' or 'auto'."
        )
    source = source_of(members, context)
    if isinstance(source, str):
        return _SOURCES[source][0](context, n_members)
    return fit_others(context, source)


def measured(
    measure: Measure,
    members: Members,
    n_members: int,
    model: Model,
    X: Rows,
) -> FloatArray:
    """`measure(members(X))`, in blocks that bound the memory of many members and classes."""
    score = partial(_measure_of, measure, members)
    if model.is_multi_output and model.supports("layers"):
        return model.pooled_scores(score, X, n_members)
    if n_rows(X) <= 256:
        return model.pooled(score(X))
    spans = blocks(n_rows(X), members(take(X, slice(2))).size // 2, cells=2**20)
    return model.pooled(np.concatenate([score(take(X, span)) for span in spans]))


def _measure_of(measure: Measure, members: Members, X: Rows) -> FloatArray:
    """Members that may have logits take the measure, since some measures need no softmax."""
    if isinstance(members, FittedMembers | PosteriorSamples):
        return members(X, measure)
    return measure(members(X))


@dataclass(frozen=True)
class FittedMembers:
    """Members that were fitted apart. They share the model's leading steps, or have their own."""

    model: Model
    shared_steps: Callable[[Rows], Rows]
    members: list[Model]
    has_own_steps: Sequence[bool]

    def __call__(self, X: Rows, measure: Measure = np.asarray) -> FloatArray:
        inputs = self.shared_steps(X)
        if (logits := self._logits(inputs)) is not None:
            return of_logits(measure, logits)
        pairs = zip(self.members, self.has_own_steps, strict=True)
        outputs = [self._output(member, X if is_whole else inputs) for member, is_whole in pairs]
        # Stacked with the rows innermost, so that sums over classes run along memory.
        stacked = np.stack([np.moveaxis(output, 0, -1) for output in outputs])
        return measure(np.moveaxis(stacked, -1, 1))

    def _logits(self, inputs: Rows) -> FloatArray | None:
        """All in one product, if every member is a softmax of the inputs over the same classes."""
        stacked = []
        for member, is_whole in zip(self.members, self.has_own_steps, strict=True):
            own = None if is_whole else member.softmax_coefficients(inputs)
            if own is None or not np.array_equal(member.classes, self.model.classes):
                return None
            stacked.append(own)
        logits = linear_logits(np.vstack(stacked), inputs)
        return None if logits is None else logits.reshape(len(stacked), len(stacked[0]), -1)

    def _output(self, member: Model, X: Rows) -> FloatArray:
        output = member.outputs(X)
        has_columns = self.model.is_classifier and not self.model.is_multi_output
        if not has_columns or np.array_equal(member.classes, self.model.classes):
            return output
        return output @ (member.classes[:, None] == self.model.classes)


def fit_resamples(context: Context, samples: list[IntArray], *, reseed: bool) -> FittedMembers:
    """A copy of the model for each sample of the labelled rows."""
    labeled_rows(context, "Fitting a committee")
    shared, rest = context.trainer.after_shared_steps()
    seeds = context.rng.integers(2**31, size=len(samples)).tolist()
    fits = [
        partial(rest.refit, rows, seed=seed if reseed else None)
        for rows, seed in zip(samples, seeds, strict=True)
    ]
    return FittedMembers(context.model, shared, _run(context, fits), [False] * len(fits))


def fit_others(context: Context, estimators: Sequence[Any]) -> FittedMembers:
    """Each estimator, fitted on the labelled rows. All but a pipeline replace the last step."""
    if not all(map(is_frozen, estimators)):
        labeled_rows(context, "Fitting a committee")
    shared, rest = context.trainer.after_shared_steps()
    seeds = context.rng.integers(2**31, size=len(estimators)).tolist()
    are_whole = [
        is_pipeline(each) or bool(Model(each, is_fitted=False).steps) for each in estimators
    ]
    fits = [
        (context.trainer if is_whole else rest).with_estimator(estimator, seed).refit
        for estimator, is_whole, seed in zip(estimators, are_whole, seeds, strict=True)
    ]
    return FittedMembers(context.model, shared, _run(context, fits), are_whole)


def _run(context: Context, fits: Sequence[Callable[[], Model]]) -> list[Model]:
    return list(context.pool.run(operator.call, fits, len(fits), description="members"))


def strata(context: Context) -> list[IntArray]:
    """The labelled rows of each class, or all of them together for a regressor."""
    y = context.y_labeled
    if not context.model.is_classifier:
        return [np.arange(len(y))]
    return [np.flatnonzero(y == label) for label in np.unique(y)]


def _bootstrap(context: Context, n_members: int) -> Members:
    return fit_resamples(context, [_resample(context) for _ in range(n_members)], reseed=True)


def _resample(context: Context) -> IntArray:
    """A bootstrap sample of the labelled rows that misses no class."""
    y, rng, model = context.y_labeled, context.rng, context.model
    if not (model.is_classifier and model.is_multi_output):
        return np.concatenate([rng.choice(group, len(group)) for group in strata(context)])
    rows = rng.choice(len(y), len(y))  # most sets of labels occur once, so they make no strata
    # Each output has its own classes, but all of a net's pixels or tokens share theirs.
    for labels in [y.reshape(len(y), -1)] if model.supports("layers") else y.T[:, :, None]:
        missed = np.setdiff1d(labels, labels[rows])
        added = [rng.choice(np.flatnonzero((labels == label).any(axis=1))) for label in missed]
        rows = np.append(rows, np.array(added, dtype=int))
    return rows


def _ensemble(context: Context, n_members: int) -> Members:
    """The model's own members, or a net trained again from other initial weights."""
    model = context.model
    if model.supports("members"):
        return model.member_predictions
    rows, seeds = _some_rows(context), context.rng.integers(2**31, size=n_members).tolist()
    return fit_others(context, [model.reinitialized(rows, seed) for seed in seeds])


def _dropout(context: Context, n_members: int) -> Members:
    if not context.model.has_dropout(_some_rows(context)):
        raise ValueError(
            f"members='dropout' needs dropout, but the module of this {context.model.name} uses "
            "none. Add a torch.nn.Dropout to it, or try members='laplace'."
        )
    return partial(context.model.dropout_predictions, context.rng.integers(2**31, size=n_members))


def _some_rows(context: Context) -> Rows:
    return take(context.pool.X, slice(2))


#: For each source, how to draw `n_members` from it, and what the model must support.
_SOURCES: dict[str, tuple[Callable[[Context, int], Members], str]] = {
    "bootstrap": (_bootstrap, "refit"),
    "dropout": (_dropout, "layers"),
    "ensemble": (_ensemble, "members"),
    "laplace": (laplace_members, "posterior"),
    "mcmc": (mcmc_members, "posterior"),
}
