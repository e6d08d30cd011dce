"""Trainer: an estimator, its labelled rows, and every fit that is made from them."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skactive._data import align, as_rows, concat, loaded, n_rows, take
from skactive._data.fingerprints import fingerprints
from skactive._data.labels import check_known, check_labels, check_same_outputs
from skactive._data.memo import StepMemo
from skactive._trainer.data import (
    LabeledData,
    classes_in,
    has_label_maps,
    ignored_label,
    takes_any_targets,
)
from skactive._typing import IntArray, Rows
from skactive.adapters import _fitting
from skactive.adapters._base import fits_each_apart
from skactive.adapters._model import Model
from skactive.adapters._pipelines import (
    has_learned,
    in_fitted_order,
    is_a,
    is_frozen,
    is_pipeline,
    last_step,
    samplers,
    split,
    transform,
    with_last_step,
)
from skactive.adapters._registry import CarriesAdapter, adapter_class, fit_policy, unfold

#: The size of the sample of a pool that a semi-supervised model gets.
POOL_ROWS = 5_000
_COMPARED_ROWS = 200


@dataclass(frozen=True)
class Trainer(CarriesAdapter):
    """Fits the learner's model, and every copy of it that a strategy needs, in the same way.

    It is replaced whole and never edited, which is what makes `teach` atomic.
    """

    estimator: Any = None
    seed: int = 0
    classes: np.ndarray | None = None
    min_labels: int | None = None
    incremental: bool = False

    data: LabeledData = field(default_factory=LabeledData)
    unlabeled: Rows = None  # for a semi-supervised estimator
    pool_key: bytes | None = None  # if those are a sample of a query's pool: what tells it again
    memo: StepMemo | None = None  # during a query

    fitted: Any = None
    n_learned: int = 0  # the rows that `fitted` has seen
    n_at_full_fit: int = 0
    outline: Any = None  # of the estimator that an incremental fit started from

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "taught" in state:  # in pickles up to 0.2.0
            state["data"] = state.pop("taught")
        super().__setstate__(state)

    @property
    def cold_start(self) -> str | None:
        """Why the estimator cannot be fitted yet, or None if it can."""
        return why_cold(self.estimator, self.data.y, self.min_labels, self.unlabeled is not None)

    @property
    def is_stale(self) -> bool:
        """Whether there are labels that the model has not seen."""
        return self.fitted is None or self.n_learned < len(self.data)

    def extended(self, rows: LabeledData, positions: IntArray | None = None) -> "Trainer":
        """With these rows too, if their labels are valid. `positions` name them in an error."""
        if not len(rows):
            return self
        classify, structured = is_classifier(self.estimator), takes_any_targets(self.estimator)
        classify = classify or has_label_maps(self.estimator, rows.y)
        y = check_labels(rows.y, classify=classify, positions=positions, structured=structured)
        if self.classes is not None:
            check_known(y, self.classes, ignored_label(self.estimator, y))
        if len(self.data) and not structured:
            check_same_outputs(self.data.y, y)
        stays_lazy = fit_policy(self.estimator).reads_rows_lazily and not is_pipeline(
            self.estimator
        )
        rows = replace(rows, X=rows.X if stays_lazy else loaded(rows.X), y=y)
        return replace(self, data=self.data.extended(rows))

    def restarted(self, data: LabeledData | None = None) -> "Trainer":
        """With only these labelled rows, and no model."""
        data = LabeledData() if data is None else data
        return replace(self, data=data, fitted=None, n_learned=0, n_at_full_fit=0, outline=None)

    def with_unlabeled(self, X: Rows) -> "Trainer":
        """With other unlabelled rows, if X is not None. The model must then be fitted anew."""
        if X is None:
            return self
        _fitting.check_takes_unlabeled(self.estimator)
        rows = loaded(as_rows(X, "X_unlabeled"))
        rows = align(rows, self.data.X, "X_unlabeled") if len(self.data) else rows
        rows = concat([rows]) if n_rows(rows) else None
        return replace(self, unlabeled=rows, pool_key=None, fitted=None)

    def with_pool(self, X: Rows, positions: IntArray) -> "Trainer":
        """With these rows of a pool as the unlabelled ones, unless it has those or better ones.

        Rows that the user gave stay. So does a sample of twice the size, or a query on a few rows
        would cost the model what it had learned.
        """
        is_held = self.unlabeled is not None
        if is_held and (self.pool_key is None or 2 * len(positions) < n_rows(self.unlabeled)):
            return self
        if not len(positions):
            return self
        some = take(X, positions[:: 1 + len(positions) // _COMPARED_ROWS])
        key = blake2b(b"".join([positions.tobytes(), *fingerprints(some)])).digest()
        if is_held and key == self.pool_key:
            return self
        return replace(self.with_unlabeled(take(X, positions)), pool_key=key)

    def trained(self) -> "Trainer":
        """With a model that has seen every label, unless it is still a cold start."""
        if not self.is_stale or self.cold_start:
            return self
        data, n = self.data, len(self.data)
        outline = _fitting.outline(self.estimator) if self.incremental else None
        if self.incremental and self.outline in (None, outline) and self._can_continue():
            if _fitting.continues_on_new_rows(self.fitted):
                data = data.take(slice(self.n_learned, None))
            fitted = _fitting.continue_fit(self.fitted, data.X, data.y, data.params)
            return replace(self, fitted=fitted, n_learned=n, outline=outline)
        fitted = self._fit(self.estimator, data, self.seed)
        return replace(self, fitted=fitted, n_learned=n, n_at_full_fit=n, outline=outline)

    def model(self, **options: Any) -> Model:
        """The model as strategies see it. In a cold start it is an unfitted, seeded copy."""
        classes = None if self.classes is None else self.classes.tolist()
        options["memo"] = self.memo
        if self.cold_start:
            fresh = _fitting.fresh_copy(self.estimator, self.seed)
            return Model(fresh, is_fitted=False, all_classes=classes, **options)
        return Model(self.fitted, all_classes=classes, **options)

    def refit(
        self,
        rows: IntArray | None = None,
        *,
        extra: tuple[Rows, Any] | None = None,
        seed: int | None = None,
    ) -> Model:
        """A copy of the model, fitted as the model was: with its samplers and fit arguments.

        Parameters
        ----------
        rows : int array, optional
            Positions in `context.X_labeled` to fit on, which may repeat. By default, all.
        extra : (X, y), optional
            More rows with supposed labels.
        seed : int, optional
            For the copy's randomness. By default it has the model's own seeds.

        Returns
        -------
        model : Model
        """
        data = self.data if rows is None else self._with_fixed_weights().take(rows)
        data = data if extra is None else data.with_guesses(*extra)
        estimator = self.estimator if self.fitted is None else self.fitted
        if seed is None:
            return Model(self._fit(estimator, data, self.seed))
        return Model(self._fit(_fitting.without_seeds(estimator), data, seed))

    def after_shared_steps(self) -> tuple[Callable[[Rows], Rows], "Trainer"]:
        """The model's leading fitted steps as a function, and a trainer for the rest of the model.

        Its copies take that function's output, so they transform each row once between them. A
        sampler is never shared, nor is a target encoder, which treats training rows differently.
        """
        data = self._with_fixed_weights()
        steps, rest, params = _split_shared(self.fitted, data.params, "")
        if rest is not self.fitted and get_config()["enable_metadata_routing"]:
            wanted = get_routing_for_object(rest).consumes("fit", params)
            params = {name: value for name, value in params.items() if name in wanted}
        shared = partial(_through_steps, self.fitted, steps, self.memo)
        X, unlabeled = (None if X is None else as_rows(shared(X)) for X in (data.X, self.unlabeled))
        data = replace(data, X=X, params=params)
        return shared, replace(self, estimator=rest, fitted=rest, data=data, unlabeled=unlabeled)

    def after_fixed_steps(self) -> tuple[Callable[[Rows], Rows], "Trainer"]:
        """:meth:`after_shared_steps` if those learn nothing, so that a refit is the whole model's.

        Otherwise the function leaves rows as they are, and the trainer is this one.
        """
        steps = _split_shared(self.fitted, {}, "")[0]
        if steps and not any(map(has_learned, steps)):
            return self.after_shared_steps()
        return partial(transform, []), self

    def with_estimator(self, other: Any, seed: int) -> "Trainer":
        """A trainer for another model on the same data. Unless a pipeline, it is the last step.

        It gets the weights, and those of the last step's fit arguments that it takes. `seed` fills
        its `random_state=None`.
        """
        data, params = self._with_fixed_weights(), {}
        if not (is_pipeline(other) or is_frozen(other)):
            own = self.estimator if self.fitted is None else self.fitted
            is_alike = type(other).__name__ == type(split(own)[1]).__name__
            params = _fitting.last_step_params(own, data.params)
            params = {k: v for k, v in params.items() if is_alike or has_fit_parameter(other, k)}
            if split(own)[0] or samplers(own):
                other = with_last_step(own, other)
        prefix = "" if get_config()["enable_metadata_routing"] else last_step(other)[0]
        params = {prefix + name: value for name, value in params.items() if name != "sample_weight"}
        if data.sample_weight is not None:
            params["sample_weight"] = data.sample_weight
        unlabeled = self.unlabeled if _fitting.is_semi_supervised(other) else None
        return Trainer(
            other, seed, self.classes, data=replace(data, params=params), unlabeled=unlabeled
        )

    def _fit(self, estimator: Any, data: LabeledData, seed: int) -> Any:
        return _fitting.fit_copy(
            estimator, data.X, data.y, data.fit_params, seed, self.classes, self.unlabeled
        )

    def _with_fixed_weights(self) -> LabeledData:
        """The data with any LURE weights worked out, since those of a part of it would differ."""
        return replace(self.data, params=self.data.fit_params, probabilities=None)

    def _can_continue(self) -> bool:
        if self.fitted is None or is_frozen(self.fitted) or not _fitting.can_continue(self.fitted):
            return False
        if self.unlabeled is not None or _has_new_class(self.fitted, self.data.y, self.n_learned):
            return False
        # A vocabulary or a scale from the first few labels would hold the model back for ever.
        steps_learn = not all(map(_is_fixed, split(self.fitted)[0]))
        return not steps_learn or len(self.data) < 2 * self.n_at_full_fit


def why_cold(estimator: Any, y: np.ndarray, min_labels: int | None, has_pool: bool) -> str | None:
    """Why `estimator` cannot be fitted on the labels `y` yet, or None if it can."""
    if is_frozen(estimator):
        return None
    if not _fitting.starts_without_labels(estimator) or len(y) < (min_labels or 0):
        return why_too_few(estimator, y, min_labels)
    has_rows = len(y) or has_pool or not is_pipeline(estimator)
    return None if has_rows else "its steps have seen no rows"


def why_too_few(estimator: Any, y: np.ndarray, min_labels: int | None) -> str | None:
    """Why the labels `y` alone are not enough for a fit, or None."""
    if not len(y):
        return "it has no labels"
    if has_label_maps(estimator, y):
        if len(classes := classes_in(estimator, y)) < 2:
            return f"its {len(y)} labels hold fewer than two classes, {classes.tolist()}"
    elif is_classifier(estimator):
        if (is_constant := (y == y[0]).all(axis=0)).all():
            return f"its {len(y)} labels are all of one class, {y[:1].tolist()[0]!r}"
        if is_constant.any() and fits_each_apart(split(estimator)[1]):
            return f"its labels have only one class in column {is_constant.argmax()}"
    if min_labels is not None and len(y) < min_labels:
        return f"it has {len(y)} labels, and min_labels is {min_labels}"
    return _fitting.why_cannot_fit(estimator, y)


def _split_shared(
    fitted: Any, params: Mapping[str, Any], prefix: str
) -> tuple[list[Any], Any, Mapping[str, Any]]:
    """The steps that copies can share, the estimator without them, and its fit arguments."""
    if is_frozen(fitted):
        return *unfold(fitted), params
    if is_a(fitted, "BaseSearchCV") and hasattr(fitted, "best_estimator_"):
        if not get_config()["enable_metadata_routing"]:  # the search's splitter alone takes them
            params = {name: value for name, value in params.items() if name != f"{prefix}groups"}
        return _split_shared(fitted.best_estimator_, params, prefix)
    if not isinstance(fitted, Pipeline):
        return *adapter_class(fitted).unfold(fitted, True), params
    if getattr(fitted, "transform_input", None):
        return [], fitted, params
    shared, steps = [], list(fitted.steps)
    for index, (name, step) in enumerate(steps[:-1]):
        if hasattr(step, "fit_resample") or _is_cross_fitted(step):
            break
        shared += [step] * hasattr(step, "transform")
        steps[index] = name, "passthrough"  # so the names of fit arguments still hold
    else:
        name, last = steps[-1]
        inner, last, params = _split_shared(last, params, f"{prefix}{name}__")
        shared, steps[-1] = shared + inner, (name, last)
    return shared, copy(fitted).set_params(steps=steps), params


def _is_cross_fitted(step: Any) -> bool:
    parts = step.get_params().values() if hasattr(step, "get_params") else ()
    return not is_frozen(step) and any(is_a(part, "TargetEncoder") for part in (step, *parts))


def _through_steps(fitted: Any, steps: list[Any], memo: StepMemo | None, X: Rows) -> Rows:
    return transform(steps, in_fitted_order(fitted, X), memo)


def _has_new_class(fitted: Any, y: np.ndarray, n_learned: int) -> bool:
    if not is_classifier(fitted):
        return False
    if y.ndim == 1 or has_label_maps(fitted, y):
        return not np.isin(classes_in(fitted, y[n_learned:]), fitted.classes_).all()
    return not all(np.isin(column[n_learned:], column[:n_learned]).all() for column in y.T)


def _is_fixed(step: Any) -> bool:
    return is_frozen(step) or is_a(step, "HashingVectorizer", "FunctionTransformer", "Normalizer")
