"""Model: the user's whole estimator, as strategies see it."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from sklearn.base import is_classifier, is_regressor

from skactive._checks import check_option
from skactive._data import loaded, n_rows, take
from skactive._data.memo import StepMemo
from skactive._numerics.gaussian import JointNormal
from skactive._numerics.matrices import is_finite
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix, Rows
from skactive.adapters._base import (
    FisherMixin,
    LayersMixin,
    LeavesMixin,
    Likelihood,
    MembersMixin,
    ModelAdapter,
    Prior,
)
from skactive.adapters._linear import LogisticAdapter
from skactive.adapters._pipelines import (
    fit_unsupervised,
    in_fitted_order,
    is_frozen,
    is_supervised,
    memo_of,
    split,
    transform,
)
from skactive.adapters._registry import CarriesAdapter, adapter_class, unfold

POOLINGS: dict[str, Callable[..., FloatArray]] = {"mean": np.mean, "max": np.max, "sum": np.sum}
_BLOCK_CELLS = 2**22


class Model(CarriesAdapter):
    """What a strategy may ask of the user's estimator, whatever its family.

    Every method takes rows as the user gave them, passes them through a pipeline's steps, and asks
    the adapter of the last one. :meth:`supports` says which methods will work.

    Attributes
    ----------
    estimator : estimator
        The user's whole estimator. Do not change it.
    is_fitted : bool
        False during a cold start.
    is_multi_output : bool
        Whether a row has several labels or numbers, such as one for each pixel or token. Results
        then have an axis of outputs after that of the rows.
    all_classes : list or None
        Every class that can occur, if the user has said.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        is_fitted: bool = True,
        is_multi_output: bool = False,
        embedding_layer: str | None = None,
        all_classes: list[Any] | None = None,
        pooling: Any = "mean",
        memo: StepMemo | None = None,
    ) -> None:
        self.estimator, self.is_fitted = estimator, is_fitted
        self.is_multi_output, self.all_classes = is_multi_output, all_classes
        self.steps, final = unfold(estimator, is_fitted)
        self._memo = memo_of(self.steps, memo) if is_fitted and memo is not None else memo
        # Any of its capabilities may be there, and `supports` says which.
        self._adapter = cast(Any, adapter_class(final)(final, is_fitted=is_fitted))
        self._pooling = pooling
        self._embeds_leaves = embedding_layer == "leaves" and self.supports("leaves")
        if embedding_layer is not None and not self._embeds_leaves:
            if not self.supports("layers"):
                raise ValueError(
                    f"embedding_layer names a layer of a skorch net, or is 'leaves' for trees, but "
                    f"{self.name} has no {embedding_layer!r}. Leave it out."
                )
            self._adapter.embed_at(embedding_layer)

    @property
    def name(self) -> str:
        """The class name of the last step, for messages."""
        return type(split(self.estimator)[1]).__name__

    @property
    def is_classifier(self) -> bool:
        """Whether the model predicts classes."""
        return is_classifier(self._adapter.estimator)

    @property
    def may_be_classifier(self) -> bool:
        """Whether this is a plain net that only data can show to classify pixels or tokens."""
        return self.supports("layers") and self._adapter.may_be_classifier

    @property
    def classes(self) -> np.ndarray:
        """The classes that the columns of :meth:`probabilities` stand for."""
        return self._adapter.estimator.classes_

    @cached_property
    def why_constant(self) -> str | None:
        """Why the fitted model predicts the same for every row, if it is known to."""
        return self._adapter.why_constant() if self.is_fitted else None

    @property
    def is_informative(self) -> bool:
        """Whether the model is fitted, and not known to predict a constant."""
        return self.is_fitted and self.why_constant is None

    def supports(self, capability: str) -> bool:
        """Whether the model has one of the capabilities that :doc:`/guide/custom` lists."""
        return self._first_unmet(capability) is None

    def require(self, capability: str, needed_by: str) -> None:
        """Unless :meth:`supports`, raise a ValueError that says what to try instead."""
        if (unmet := self._first_unmet(capability)) is None:
            return
        if capability in _OF_LINEAR_MODELS and self._may_be_linear():
            return
        if unmet == _CLASSIFIER[1] and self.may_be_classifier:
            return
        kind = "a regressor" if is_regressor(self._adapter.estimator) else "not one"
        message = unmet.format(name=self.name, kind=kind, other=self._other_strategy())
        raise ValueError(f"{needed_by} needs {message}")

    def inputs(self, X: Rows) -> Rows:
        """The rows as the last step of a pipeline sees them."""
        return transform(self.steps, self._ordered(X), self._memo)

    def predictions(self, X: Rows) -> np.ndarray:
        """What the estimator's `predict` gives."""
        return self._call("predict", X)

    def own_probabilities(self, X: Rows) -> FloatArray:
        """What the estimator's `predict_proba` gives, with no correction for a threshold."""
        return self._call("predict_proba", X)

    def outputs(self, X: Rows) -> FloatArray:
        """A classifier's probabilities, or a regressor's predicted means."""
        if self.is_classifier:
            return self.probabilities(X)
        values = np.asarray(self.predictions(X), dtype=float)
        return np.exp(values) if getattr(self._adapter, "predicts_log", False) else values

    def probabilities(self, X: Rows) -> FloatArray:
        """Of shape (n, classes). See :func:`~skactive.strategies.class_probabilities`."""
        return self._adapter.probabilities(self.inputs(X))

    def margins(self, X: Rows) -> FloatArray:
        """How far each row's best class leads its second, from 0 for a tie to at most 1."""
        return self._adapter.margins(self.inputs(X))

    def spread(self, X: Rows) -> FloatArray:
        """The standard deviation of a regressor's prediction for each row."""
        return self._adapter.spread(self.inputs(X))

    def joint_normal(self, X: Rows) -> JointNormal:
        """The posterior of a regressor's true values, without the noise, at these rows."""
        return self._adapter.joint_normal(self.inputs(X))

    def pooled(self, scores: FloatArray) -> FloatArray:
        """One score for each row, from (n,) or (n, outputs), by the learner's `pooling`."""
        if scores.ndim == 1:
            return scores
        pool = self._pooling if callable(self._pooling) else POOLINGS[self._pooling]
        scores = scores.reshape(len(scores), -1)
        result = np.asarray(pool(scores, axis=1))
        if result.shape != scores.shape[:1] or result.dtype.kind not in "biuf":
            raise ValueError(
                f"pooling must return one number for each row, but for scores of shape "
                f"{scores.shape} it returned {result.dtype} values of shape {result.shape}. "
                "Reduce over `axis`, as np.mean does."
            )
        return result

    def pooled_scores(
        self, score: Callable[[Rows], FloatArray], X: Rows, n_members: int = 1
    ) -> FloatArray:
        """:meth:`pooled` of `score(X)`, in bounded memory and without a net's padding tokens.

        `score` may hold `n_members` predictions of its rows at once.
        """
        if not (self.supports("layers") and (self.is_multi_output or self.predicts_several(X))):
            return self.pooled(score(X))
        size = max(1, _BLOCK_CELLS // (n_members * self.outputs(take(X, slice(1))).size))
        parts = (take(X, slice(start, start + size)) for start in range(0, n_rows(X), size))
        return np.concatenate([self._pooled_tokens(score(rows), rows) for rows in parts])

    def scored_positions(self, X: Rows, y: np.ndarray) -> BoolArray | None:
        """If y has a value for each pixel or token: which are neither ignored nor padding."""
        is_map = y.ndim > 1 and self.supports("layers")
        return self._adapter.scored_positions(self.inputs(X), y) if is_map else None

    def embed(self, X: Rows) -> Rows:
        """A net's last hidden layer; for other models, the input of the last step."""
        if self._embeds_leaves and self.is_informative:
            return self.leaf_features(X)
        return self._adapter.embed(self.inputs(X))

    def member_predictions(self, X: Rows) -> FloatArray:
        """An ensemble's probabilities (members, n, classes), or predictions (members, n)."""
        return self._adapter.member_predictions(self.inputs(X))

    @property
    def prefers_refits(self) -> bool:
        """Whether a default should refit the model, although it has members and their spread."""
        return getattr(self._adapter, "prefers_refits", False)

    def leaf_features(self, X: Rows, max_trees: int | None = None) -> Matrix:
        """Indicators whose inner product is the share of trees that put two rows in one leaf."""
        return self._adapter.leaf_features(self.inputs(X), max_trees)

    def importances(self) -> FloatArray | None:
        """How much the trees split on each column of :meth:`inputs`, if that is known."""
        has_splits = self.is_informative and self.supports("leaves")
        return self._adapter.importances() if has_splits else None

    def fisher_features(self, X: Rows) -> Matrix:
        """The features in which the model is linear."""
        return self._adapter.fisher_features(self.inputs(X))

    def fisher_weights(self, X: Rows) -> FloatArray:
        """Each row's Fisher weight (n,), or from three classes its probabilities (n, classes)."""
        return self._adapter.fisher_weights(self.inputs(X))

    def fisher_terms(self, X: Rows) -> tuple[Matrix, FloatArray]:
        """:meth:`fisher_features` and :meth:`fisher_weights`, in one pass."""
        Z, weights = self._adapter.fisher_terms(self.inputs(X))
        if not (is_finite(Z) and np.isfinite(weights).all()):
            raise ValueError(
                f"The features or predictions of {self.name} contain NaN or infinity, so those "
                "rows have no Fisher information. Add an imputer to the pipeline, or drop them."
            )
        return Z, weights

    def prior(self, n_labels: float) -> Prior:
        """The prior on the coefficients of the Fisher features, after `n_labels` labels."""
        return self._adapter.prior(n_labels)

    @property
    def likelihood(self) -> Any:
        """The :class:`~skactive.adapters.Likelihood` of a model with a `"posterior"`, or None."""
        return getattr(self._adapter, "likelihood", None)

    @property
    def fisher_needs_fit(self) -> bool:
        """Whether the Fisher information depends on labels. For least squares it does not."""
        needs_labels = getattr(self._adapter, "fisher_needs_labels", True)
        return needs_labels or any(map(is_supervised, self.steps))

    def softmax_coefficients(self, X: Rows) -> FloatArray | None:
        """(classes, features + 1), if the probabilities are a softmax of the rows as they are."""
        is_plain = isinstance(self._adapter, LogisticAdapter) and not self.steps
        return self._adapter.softmax_coefficients(X) if is_plain else None

    def has_dropout(self, X: Rows) -> bool:
        """Whether the model is a net in which rows like X pass through dropout."""
        return self.supports("layers") and self._adapter.has_dropout(self.inputs(X))

    def dropout_predictions(self, seeds: IntArray, X: Rows) -> FloatArray:
        """As :meth:`member_predictions`, with dropout on and one fixed mask for each seed."""
        return self._adapter.dropout_predictions(self.inputs(X), seeds)

    def dropout_flips(self, X: Rows, rate: float, seeds: IntArray) -> BoolArray:
        """Whether dropping features changes each row's predicted class, of shape (seeds, n).

        Each input of the last step, or of a net's last layer, becomes zero with chance `rate`. For
        a linear model or a net the others are scaled up, which keeps the expected logits.
        """
        return self._adapter.dropout_flips(self.inputs(X), rate, seeds)

    def reinitialized(self, X: Rows, seed: int) -> Any:
        """An unfitted copy of a net that will start from other weights. X is a few rows."""
        return self._adapter.reinitialized(self.inputs(X), seed)

    def with_loss_module(self) -> Any:
        """An unfitted copy of a net that will learn to predict its loss."""
        return self._adapter.with_loss_module()

    def predicted_losses(self, X: Rows) -> FloatArray:
        """The score of a net's loss module for each row."""
        return self._adapter.predicted_losses(self.inputs(X))

    def fit_loss_module(
        self, X: Rows, y: Any, *, inputs: str, seed: int
    ) -> Callable[[Rows], FloatArray]:
        """Train a loss module that reads the net's "outputs", "layers" or "both", on these rows.

        The net is not changed. The result gives the module's score for each of any rows.
        """
        score = self._adapter.fit_loss_module(self.inputs(X), y, inputs, seed)
        return partial(self._on_inputs, score)

    def _on_inputs(self, function: Callable[[Rows], FloatArray], X: Rows) -> FloatArray:
        return function(self.inputs(X))

    @property
    def frees_gil(self) -> bool:
        """Whether threads can predict at once. A pipeline's steps may well be plain Python."""
        return self._adapter.frees_gil and not self.steps

    def predicts_several(self, X: Rows) -> bool:
        """Whether the fitted model has several outputs, found by predicting the first row."""
        return self._adapter.is_multi_output(self.inputs(take(X, slice(1))))

    def with_unsupervised_steps(self, X: Rows) -> "Model":
        """For a cold start: a copy that keeps the leading unsupervised steps, fitted on X."""
        model = copy(self)
        model.steps = fit_unsupervised(self.steps, X, self._memo)[0]
        if len(model.steps) < len(self.steps):  # no layer of a net could read what they give
            model._adapter = type(self._adapter)(self._adapter.estimator, is_fitted=False)
        return model

    def _call(self, method: str, X: Rows) -> Any:
        # A user's own kind of pipeline may do more than run its steps.
        package = type(self.estimator).__module__.partition(".")[0]
        if self._memo is not None and package in ("sklearn", "imblearn", "skactive"):
            return getattr(self._adapter.estimator, method)(self.inputs(X))
        return getattr(self.estimator, method)(self._ordered(X))

    def _pooled_tokens(self, scores: FloatArray, X: Rows) -> FloatArray:
        mask = self._adapter.token_mask(self.inputs(X))
        if mask is None or scores.size != mask.size:
            return self.pooled(scores)
        scores, lengths, result = scores.reshape(mask.shape), mask.sum(axis=1), np.zeros(len(mask))
        for length in np.unique(lengths[lengths > 0]):  # so that `pooling` never sees padding
            rows = lengths == length
            result[rows] = self.pooled(scores[rows][mask[rows]].reshape(-1, length))
        return result

    def _ordered(self, X: Rows) -> Rows:
        X = X if self._adapter.fit_policy.reads_rows_lazily and not self.steps else loaded(X)
        return in_fitted_order(self.estimator, X) if self.is_fitted else X

    def _first_unmet(self, capability: str) -> str | None:
        check_option(capability, "capability", _CAPABILITIES)
        return next((text for holds, text in _CAPABILITIES[capability] if not holds(self)), None)

    def _may_be_linear(self) -> bool:
        """Whether this is a user's own model, which only its `coef_` will show to be linear."""
        is_unknown = type(self._adapter) is ModelAdapter and not self.is_fitted
        return is_unknown and not type(self._adapter.estimator).__module__.startswith("sklearn.")

    def _other_strategy(self) -> str:
        if self.supports("confidence"):
            return "'margin' or 'auto'"
        suits_fisher = self.supports("fisher") and not self.is_multi_output
        return "'variance_reduction' or 'auto'" if suits_fisher else "'auto'"


def as_model(estimator: Any) -> Model:
    return estimator if isinstance(estimator, Model) else Model(estimator)


#: A test, and the end of the message "X needs ..." for a model that fails it.
_Condition = tuple[Callable[[Model], bool], str]


def _has(mixin: type) -> Callable[[Model], bool]:
    return lambda model: isinstance(model._adapter, mixin)


def _unless(capability: str, condition: _Condition) -> _Condition:
    return lambda model: model.supports(capability) or condition[0](model), condition[1]


_CLASSIFIER: _Condition = (
    lambda model: model.is_classifier,
    "a classifier, but {name} is {kind}. Try {other}.",
)
_SINGLE_OUTPUT: _Condition = (
    lambda model: not model.is_multi_output,
    "one label or number for each row, but these targets are multi-label or multi-output. Try "
    "'auto', 'committee' or 'core_set'.",
)
_REFIT: _Condition = (
    lambda model: not is_frozen(model.estimator),
    "a model that can be refitted, but this {name} is frozen. Try {other}.",
)
_CAPABILITIES: dict[str, list[_Condition]] = {
    "classifier": [_CLASSIFIER],
    "single_output": [_SINGLE_OUTPUT],
    "refit": [_REFIT],
    "probabilities": [
        _CLASSIFIER,
        (
            lambda model: model._adapter.has_probabilities,
            "predict_proba, but {name} has none. Wrap it in CalibratedClassifierCV.",
        ),
    ],
    "confidence": [
        _CLASSIFIER,
        (
            lambda model: model._adapter.has_confidence,
            "predict_proba or decision_function, but {name} has neither. Try {other}.",
        ),
    ],
    "spread": [
        (
            lambda model: not model.is_classifier,
            "a regressor, but {name} is a classifier. Try {other}.",
        ),
        (
            lambda model: model._adapter.has_spread,
            "predict(return_std=True) or an ensemble's members, but {name} has neither. "
            "Try {other}.",
        ),
    ],
    "covariance": [
        (
            lambda model: getattr(model._adapter, "has_covariance", False),
            "a Gaussian process or a Bayesian linear regressor, but {name} is neither. "
            "Try {other}.",
        ),
        _SINGLE_OUTPUT,
    ],
    "fisher": [
        (
            _has(FisherMixin),
            "a model with features of its own (a linear model, a kernel, a forest, boosted trees "
            "or a net), but {name} offers none, and design on raw inputs can be worse than random. "
            "Try {other}.",
        ),
        (
            lambda model: (
                not model.is_multi_output or (model.supports("layers") and not model.is_classifier)
            ),
            _SINGLE_OUTPUT[1],
        ),
    ],
    "posterior": [
        (
            lambda model: model.likelihood is not None,
            "a linear model with a likelihood, or a net, but {name} is neither. Leave the option "
            "at 'auto'.",
        ),
        _SINGLE_OUTPUT,
    ],
    "least_squares": [
        (
            lambda model: (
                model.likelihood == Likelihood()
                and not (model.is_classifier or model._adapter.fisher_needs_labels)
            ),
            "a linear least-squares regressor, but {name} is not one. Try 'auto'.",
        ),
        _SINGLE_OUTPUT,
    ],
    "members": [
        (
            _has(MembersMixin),
            "a forest, bagging, voting, AdaBoost or a net, but {name} has no such members. Try "
            "members='bootstrap'.",
        )
    ],
    "leaves": [(_has(LeavesMixin), "trees, but {name} has no leaves. Try {other}.")],
    "layers": [(_has(LayersMixin), "a skorch net, but {name} is not one. Try members='auto'.")],
    "loss_module": [
        (
            lambda model: getattr(model._adapter, "has_loss_module", False),
            "a net from skactive.nn, but {name} is not one. Try {other}.",
        )
    ],
    "losses": [
        _unless("loss_module", _REFIT),
        _unless("layers", _SINGLE_OUTPUT),
    ],
}
_OF_LINEAR_MODELS = ("fisher", "posterior", "least_squares")
