"""The adapter of a final model about which nothing special is known. Families refine it."""

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from skactive._data import as_matrix, n_rows, take
from skactive._typing import FloatArray, IntArray, Kernel, Matrix, Rows
from skactive.adapters._pipelines import is_a


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on the weights of the Fisher features, in units of the label noise."""

    precision: float  # 0 for a model with no penalty
    has_intercept: bool = False
    kernel: Kernel | None = None  # the inner product of features that are never formed


class Head:
    """The last step of a pipeline. Every X here has been through the steps before it."""

    #: Whether the model has features of its own, in which a Fisher matrix means something.
    has_fisher: bool = False
    #: Whether the Fisher matrix is known before any label, as it is for least squares.
    fisher_is_label_free: bool = False
    #: Whether the logits, or the prediction, are linear in the Fisher features.
    has_weights: bool = False
    #: A regressor's noise, as the power of the mean to which its variance is proportional.
    variance_power: float = 0
    has_log_link: bool = False
    #: Whether a warm start revisits what the model has learned. An ensemble's only adds members.
    warm_start_learns: ClassVar[bool] = True
    #: Whether `partial_fit` should see the new rows alone, and not all of them again.
    continues_on_new_rows: ClassVar[bool] = True
    #: Whether a row's target may be a vector, an image or any other structure.
    takes_any_targets: bool = False
    #: Whether the model has named layers, which can drop out or feed a loss-prediction module.
    has_layers: ClassVar[bool] = False
    #: Whether it has been trained with such a module.
    predicts_loss: bool = False
    #: Whether it predicts in compiled code that lets other threads run.
    frees_gil: bool = False

    def __init__(self, estimator: Any, *, is_fitted: bool) -> None:
        self.estimator, self.is_fitted = estimator, is_fitted

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        """Whether this adapter is the one for `estimator`."""
        return True

    @classmethod
    def adopt(cls, estimator: Any, classes: Any = None) -> Any:
        """What to fit in place of an unfitted clone, so that it acts as scikit-learn's models do.

        `classes` are all that can occur, if the user has said.
        """
        return estimator

    @classmethod
    def adopt_fitted(cls, estimator: Any, classes: Any = None) -> Any:
        """The same for a model that was fitted elsewhere, which is shared and not changed."""
        return estimator

    def check_sample_weight(self) -> None:
        """Raise unless the model can be fitted with weights."""
        parameters = signature(self.estimator.fit).parameters.values()
        if not any(
            p.name == "sample_weight" or p.kind is Parameter.VAR_KEYWORD for p in parameters
        ):
            raise TypeError(
                f"{type(self.estimator).__name__}.fit takes no sample_weight. Leave the weights "
                "out, or use a model that takes them."
            )

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def has_confidence(self) -> bool:
        """Whether the model gives probabilities or decision values."""
        return self.has_probabilities or hasattr(self.estimator, "decision_function")

    @property
    def has_members(self) -> bool:
        """Whether the model is an average of members that each predict the target."""
        return False

    @property
    def has_spread(self) -> bool:
        return self.has_members or "return_std" in signature(self.estimator.predict).parameters

    def is_multi_output(self, X: Rows) -> bool:
        """Whether the fitted model predicts several values for rows like X."""
        return np.shape(self.estimator.predict(take(X, slice(1))))[1:] not in ((), (1,))

    def probabilities(self, X: Rows) -> FloatArray:
        """Class probabilities, or a stand-in that orders them as decision values do.

        Here and below, the shape is (n, K), or (n, outputs, K) for a multi-output model.
        """
        if self.has_probabilities:
            if isinstance(p := self.estimator.predict_proba(X), list):
                return aligned(p, self.estimator.classes_)
            p = np.asarray(p)
            return np.stack([1 - p, p], axis=-1) if self._is_multi_label(X, p) else p
        if not self.has_confidence:  # all there is, is a vote
            classes = self.estimator.classes_
            known = np.unique(np.concatenate(classes)) if isinstance(classes, list) else classes
            return (self.estimator.predict(X)[..., None] == known).astype(float)
        # A softmax would round to 0 and 1 on large decision values, and every row would tie.
        values = self.decisions(X)
        odds = (1 + values.max(axis=-1, keepdims=True) - values) ** -2.0
        return odds / odds.sum(axis=-1, keepdims=True)

    def softmax_weights(self, X: Rows) -> FloatArray | None:
        """(K, features + 1), intercept last, if the probabilities of X are a softmax of those."""
        return None

    def decisions(self, X: Rows) -> FloatArray:
        """Decision values, with two columns for two classes."""
        values = np.asarray(self.estimator.decision_function(X))
        if values.ndim == 1 or self._is_multi_label(X):
            return np.stack([np.zeros_like(values), values], axis=-1)
        return values

    def margins(self, X: Rows) -> FloatArray:
        """How far the best class leads the second, from 0 for a tie to at most 1."""
        if self.has_probabilities:
            return _lead(self.probabilities(X))
        lead = _lead(self.decisions(X))
        return lead / (1 + lead)

    def _is_multi_label(self, X: Rows, probabilities: FloatArray | None = None) -> bool:
        """Whether a matrix from the model has a column for each label, and not for each class."""
        estimator = self.estimator
        if isinstance(getattr(estimator, "classes_", None), list) and takes_several(estimator):
            return True
        if hasattr(estimator, "multilabel_"):
            return estimator.multilabel_
        if probabilities is not None and (abs(probabilities[:64].sum(axis=1) - 1) < 1e-6).all():
            return False
        is_tagged = type(estimator).__module__.startswith("sklearn.")
        may_be = takes_several(estimator) if is_tagged else not self.has_layers
        return may_be and hasattr(estimator, "predict") and self.is_multi_output(X)

    def member_predictions(self, X: Rows) -> FloatArray:
        """Each member's probabilities (members, n, K), or its predictions (members, n)."""
        raise TypeError(f"{type(self.estimator).__name__} has no members.")

    def spread(self, X: Rows) -> FloatArray:
        """The standard deviation of each prediction."""
        if self.has_members:
            return self.member_predictions(X).std(axis=0)
        return self.estimator.predict(X, return_std=True)[1]

    def embed(self, X: Rows) -> Rows:
        """The representation in which this model's rows are near or far."""
        return X

    def importances(self) -> FloatArray | None:
        """How much a model's trees split on each feature, or None if there are no splits."""
        return None

    def leaves(self, X: Rows) -> Matrix:
        """Features whose inner product is the share of trees that put two rows in one leaf."""
        raise TypeError(f"{type(self.estimator).__name__} has no leaves.")

    def embed_at(self, layer: str) -> None:
        """Make :meth:`embed` give the output of this layer."""
        raise ValueError(
            f"embedding_layer is for skorch nets, but {type(self.estimator).__name__} has no named "
            "layers. Leave it out."
        )

    def fisher_terms(self, X: Rows) -> tuple[Matrix, FloatArray]:
        """:meth:`fisher_features` and :meth:`curvature`, which a net finds in one pass."""
        curvature = self.curvature(X)  # first, so that the model has its say on bad rows
        return self.fisher_features(X), curvature

    def fisher_features(self, X: Rows) -> Matrix:
        """The features in which the model is linear, or the inputs of its kernel."""
        return as_matrix(self.embed(X))

    def curvature(self, X: Rows) -> FloatArray:
        """Each row's Fisher weight (n,), or its softmax probabilities (n, K) from three classes."""
        if self.fisher_is_label_free or not is_classifier(self.estimator):
            return np.ones(n_rows(X))
        return softmax_curvature(self.probabilities(X))

    def prior(self, n_labels: float) -> Prior:
        """The prior that the model's penalty amounts to after `n_labels` labels."""
        return Prior(1.0, has_intercept=True)

    def has_dropout(self, X: Rows) -> bool:
        """Whether rows like X pass through dropout in the fitted model."""
        return False

    def dropout_predictions(self, X: Rows, seeds: IntArray) -> FloatArray:
        """As :meth:`member_predictions`, with dropout on and one fixed mask for each seed."""
        raise TypeError(f"{type(self.estimator).__name__} has no dropout.")

    def restarted(self, X: Rows, seed: int) -> Any:
        """An unfitted copy that will start from other weights, for an ensemble of nets."""
        raise TypeError(f"{type(self.estimator).__name__} has no initial weights.")

    def with_loss_module(self) -> Any:
        """An unfitted copy that will learn to predict its loss."""
        raise TypeError(f"{type(self.estimator).__name__} has no layers for a loss module.")

    def predicted_losses(self, X: Rows) -> FloatArray:
        """The loss module's score for each row."""
        raise TypeError(f"{type(self.estimator).__name__} has no loss module.")

    def setting(self, name: str, default: Any = None) -> Any:
        """A hyper-parameter: the value that fitting chose if it chose one, else the one set."""
        return getattr(self.estimator, f"{name}_", getattr(self.estimator, name, default))


def softmax_curvature(p: FloatArray) -> FloatArray:
    """:meth:`Head.curvature` for these class probabilities."""
    p = p.astype(float, copy=False)
    return p[:, 0] * p[:, 1] if p.shape[1] == 2 else p


def _lead(values: FloatArray) -> FloatArray:
    """The largest value on the last axis, minus the second largest."""
    if values.shape[-1] > 32:
        top_two = np.partition(values, -2, axis=-1)
        return top_two[..., -1] - top_two[..., -2]
    first, *others = np.moveaxis(values, -1, 0)
    first, second = first.copy(), np.full(first.shape, -np.inf, values.dtype)
    for column in others:  # for a few classes, several times faster than a partition
        np.maximum(second, np.minimum(first, column), out=second)
        np.maximum(first, column, out=first)
    return first - second


def takes_several(estimator: Any) -> bool:
    """Whether the model can be fitted on a y with several columns."""
    tags = get_tags(estimator)
    return tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", False)


def fits_each_apart(estimator: Any) -> bool:
    """Whether each output gets its own model, which then needs two classes of its own."""
    return is_a(estimator, "_MultiOutputEstimator", "_BaseChain")


def aligned(
    columns: Sequence[FloatArray], classes: Sequence[np.ndarray], known: np.ndarray | None = None
) -> FloatArray:
    """Each output's (n, its classes) as one (n, outputs, all classes). Others get 0.

    `known` are all the classes, sorted. By default they are those that any output has.
    """
    known = np.unique(np.concatenate(classes)) if known is None else known
    joined = np.zeros((len(columns[0]), len(columns), len(known)))
    for output, (values, own) in enumerate(zip(columns, classes, strict=True)):
        joined[:, output, np.searchsorted(known, own)] = values
    return joined


def mean_over_outputs(scores: FloatArray) -> FloatArray:
    """One score for each row, from (n,) or (n, outputs)."""
    return scores if scores.ndim == 1 else scores.mean(axis=1)
