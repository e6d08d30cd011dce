"""A committee's members: bootstraps, a list, an ensemble, dropout or a posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from skactive._checks import check_count, check_option
from skactive._data import as_rows, n_rows, take
from skactive._numerics.matrices import blocks
from skactive._query import requirements as _needs
from skactive._query.context import Context
from skactive._training import fitting
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters import Model
from skactive.adapters._base import mean_over_outputs
from skactive.adapters._linear import linear_logits
from skactive.adapters._pipelines import is_frozen
from skactive.strategies._committees.posterior import (
    WeightSamples,
    from_logits,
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
        check_option(members, "members", ["auto", *SOURCES])
        if members != "auto" and (lack := SOURCES[members][1](model)):
            raise ValueError(f"members={members!r} needs {lack}")
        return
    if not isinstance(members, Sequence) or len(members) < 2:
        raise ValueError(
            f"members must be a name, or a list of two or more estimators: {members!r}."
        )
    for member in members:
        if not hasattr(member, "fit") or is_classifier(member) != model.is_classifier:
            kind = "classifier" if model.is_classifier else "regressor"
            raise ValueError(f"Each member must be a {kind}, as the model is, got {member!r}.")


def source_of(members: Any, context: Context) -> Any:
    """`members`, with "auto" replaced by the cheapest source that the model has."""
    if not isinstance(members, str) or members != "auto":
        return members
    if context.model.head.has_members:
        return "ensemble"
    if _has_dropout(context):
        return "dropout"
    if has_small_posterior(context):
        return "laplace"
    check_members("bootstrap", 2, context.model)
    return "bootstrap"


def draw_members(members: Any, n_members: int, context: Context) -> Members:
    y = context.y_labeled
    if context.model.head.takes_any_targets and (y.ndim > 2 or y.dtype == object):
        raise ValueError(
            "A committee needs a number or a vector for each row, but these targets have more. "
            "Try 'learning_loss' or 'auto'."
        )
    source = source_of(members, context)
    if isinstance(source, str):
        return SOURCES[source][0](context, n_members)
    return fit_members(context, [(member, slice(None)) for member in source])


def reduced(measure: Callable[[FloatArray], FloatArray], members: Members, X: Rows) -> FloatArray:
    """`measure(members(X))`, in blocks that bound the memory of many members and classes."""
    if n_rows(X) <= 256:
        return mean_over_outputs(measure(members(X)))
    head = members(take(X, slice(256)))
    rest = take(X, slice(256, None))
    spans = blocks(n_rows(rest), head.size // 256, cells=2**20)
    scores = [measure(head), *(measure(members(take(rest, span))) for span in spans)]
    return mean_over_outputs(np.concatenate(scores))


@dataclass(frozen=True)
class _FittedMembers:
    model: Model
    members: list[Model]
    votes_only: bool = False  # whether logits will do for probabilities

    def __call__(self, X: Rows) -> FloatArray:
        inputs = self.model.inputs(X)
        if (logits := self._logits(inputs)) is not None:
            return from_logits(logits, self.votes_only)
        outputs = [self._output(m, X if m.steps else inputs) for m in self.members]
        # Stacked with the rows innermost, so that sums over classes run along memory.
        return np.moveaxis(np.stack([np.moveaxis(output, 0, -1) for output in outputs]), -1, 1)

    def _logits(self, inputs: Rows) -> FloatArray | None:
        """All in one product, if every member is a softmax of the inputs over the same classes."""
        weights = []
        for member in self.members:
            own = None if member.steps else member.head.softmax_weights(inputs)
            if own is None or not np.array_equal(member.classes, self.model.classes):
                return None
            weights.append(own)
        logits = linear_logits(np.vstack(weights), inputs)
        return None if logits is None else logits.reshape(len(weights), len(weights[0]), -1)

    def _output(self, member: Model, X: Rows) -> FloatArray:
        output = member.outputs(X)
        has_columns = self.model.is_classifier and not self.model.is_multi_output
        if not has_columns or np.array_equal(member.classes, self.model.classes):
            return output
        return output @ (member.classes[:, None] == self.model.classes)


def for_votes(members: Members) -> Members:
    """The same members, spared the softmax where only their first choice counts."""
    if isinstance(members, _FittedMembers | WeightSamples):
        return replace(members, votes_only=True)
    return members


def fit_members(context: Context, plans: Sequence[tuple[Any, IntArray | slice]]) -> _FittedMembers:
    """Fit each estimator on its labelled rows. All but a Pipeline replace the model's last step."""
    X, y, weights = context.X_labeled, context.y_labeled, context.sample_weight
    if not all(is_frozen(estimator) for estimator, _ in plans):
        inputs = as_rows(context.model.inputs(labeled_rows(context, "Fitting a committee")))
    seeds = context.rng.integers(2**31, size=len(plans)).tolist()

    def task(estimator: Any, rows: IntArray | slice, seed: int) -> Callable[[], Any]:
        if is_frozen(estimator):
            return partial(_same, estimator)
        params = {} if weights is None else {"sample_weight": weights[rows]}
        seen = take(X if isinstance(estimator, Pipeline) else inputs, rows)
        return partial(fitting.fit, estimator, seen, y[rows], params, seed)

    tasks = (task(*plan, seed) for plan, seed in zip(plans, seeds, strict=True))
    fitted = context.pool.run(_call, tasks, len(plans), description="members")
    return _FittedMembers(context.model, [Model(member) for member in fitted])


def strata(context: Context) -> list[IntArray]:
    """The labelled rows of each class, or all of them together for a regressor."""
    y = context.y_labeled
    if not context.model.is_classifier:
        return [np.arange(len(y))]
    return [np.flatnonzero(y == label) for label in np.unique(y)]


def _bootstrap(context: Context, n_members: int) -> Members:
    draws = [_resample(context) for _ in range(n_members)]
    last_step = fitting.unseeded(context.model.head.estimator)
    return fit_members(context, [(last_step, rows) for rows in draws])


def _resample(context: Context) -> IntArray:
    """A bootstrap sample of the labelled rows that misses no class."""
    y, rng, model = context.y_labeled, context.rng, context.model
    if not (model.is_classifier and model.is_multi_output):
        return np.concatenate([rng.choice(group, len(group)) for group in strata(context)])
    rows = rng.choice(len(y), len(y))  # most sets of labels occur once, so they make no strata
    for column in y.T:
        missed = np.setdiff1d(column, column[rows])
        rows = np.append(rows, [rng.choice(np.flatnonzero(column == c)) for c in missed]).astype(
            int
        )
    return rows


def _ensemble(context: Context, n_members: int) -> Members:
    """The model's own members, or a net trained again from other initial weights."""
    model = context.model
    if model.head.has_members:
        return model.member_predictions
    rows, seeds = _some_inputs(context), context.rng.integers(2**31, size=n_members).tolist()
    return fit_members(context, [(model.head.restarted(rows, seed), slice(None)) for seed in seeds])


def _dropout(context: Context, n_members: int) -> Members:
    if not _has_dropout(context):
        raise ValueError(
            f"members='dropout' needs dropout, but the module of this {context.model.name} uses "
            "none. Add a torch.nn.Dropout to it, or try members='laplace'."
        )
    return partial(_with_dropout, context.model, context.rng.integers(2**31, size=n_members))


def _with_dropout(model: Model, seeds: IntArray, X: Rows) -> FloatArray:
    return model.head.dropout_predictions(model.inputs(X), seeds).astype(float)


def _has_dropout(context: Context) -> bool:
    head = context.model.head
    return head.has_layers and head.has_dropout(_some_inputs(context))


def _some_inputs(context: Context) -> Rows:
    return context.model.inputs(take(context.pool.X, slice(2)))


def _same(value: Any) -> Any:
    return value


def _call(task: Callable[[], Any]) -> Any:
    return task()


#: For each source, how to draw `n_members` from it, and what it needs of the model.
SOURCES: dict[str, tuple[Callable[[Context, int], Members], _needs.Need]] = {
    "bootstrap": (_bootstrap, _needs.refits),
    "dropout": (_dropout, _needs.dropout),
    "ensemble": (_ensemble, _needs.members),
    "laplace": (laplace_members, _needs.weights),
    "mcmc": (mcmc_members, _needs.likelihood),
}
