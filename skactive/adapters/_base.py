"""ModelAdapter, its optional capabilities, and the policy by which a family is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from skactive._data import as_matrix, n_rows, take
from skactive._numerics.gaussian import JointNormal
from skactive._typing import BoolArray, FloatArray, IntArray, Kernel, Matrix, Rows
from skactive.adapters._dropout import input_dropout_flips
from skactive.adapters._pipelines import is_a


class FitPolicy:
    """How the models of a family are fitted. The default suits scikit-learn's conventions.

    Attributes
    ----------
    warm_start_learns : bool
        Whether a warm start revises what the model has learned. An ensemble's only adds members.
    partial_fit_on_all_rows : bool
        Whether `partial_fit` must see all the labelled rows again, and not the new ones alone.
    reads_rows_lazily : bool
        Whether the model reads `X[i]` a batch at a time, so that a Dataset need not be loaded.
    learns_from_pool : bool
        Whether a learner hands the model a sample of each query's pool, as unlabelled rows.
    unlabeled_marker : object
        What a semi-supervised model takes in y for a row with no label.
    """

    warm_start_learns = True
    partial_fit_on_all_rows = False
    reads_rows_lazily = False
    learns_from_pool = False
    unlabeled_marker: Any = -1

    def needs_labels(self, estimator: Any) -> bool:
        """False for a model that learns from the pool, and can be fitted before the first label."""
        return True

    def known_classes(self, estimator: Any) -> list[Any]:
        """The classes that the model's settings name, which a campaign offers to labellers."""
        return []

    def wrap(self, estimator: Any, classes: Any) -> Any:
        """What to fit in place of an unfitted clone, which may be changed.

        The result must take any labels, and have a `random_state` if it draws random numbers. It
        must keep the estimator's parameter names, and the adapter must handle it too, so a subclass
        is simplest. It may be cloned and wrapped again. `classes` are all that can occur, or None.
        """
        return estimator

    def wrap_fitted(self, estimator: Any, classes: Any) -> Any:
        """The same for a model that was fitted elsewhere, which must not be changed."""
        return estimator

    def why_cannot_fit(self, estimator: Any, y: np.ndarray) -> str | None:
        """Why these labels are too few for a fit, such as "it needs two labels", or None."""
        return None

    def takes_any_targets(self, estimator: Any) -> bool:
        """Whether a row's target may be a vector, an image or any other structure."""
        return False

    def takes_label_maps(self, estimator: Any) -> bool:
        """Whether a row's target may be a class for each of its pixels or tokens."""
        return False

    def ignored_label(self, estimator: Any) -> int | None:
        """The label that marks a pixel or token as having no class, if there is one."""
        return None

    def check_sample_weight(self, estimator: Any) -> None:
        """Raise unless the model can be fitted with weights."""
        parameters = signature(estimator.fit).parameters.values()
        if not any(
            p.name == "sample_weight" or p.kind is Parameter.VAR_KEYWORD for p in parameters
        ):
            raise TypeError(
                f"{type(estimator).__name__}.fit takes no sample_weight. Leave the weights out, "
                "or use a model that takes them."
            )


class ModelAdapter:
    """Answers the strategies' questions about one family of models.

    This class serves any scikit-learn estimator. A subclass defines :meth:`handles`, overrides what
    its family does differently, and gains capabilities from :class:`FisherMixin`,
    :class:`LeavesMixin` and :class:`MembersMixin`. See :doc:`/guide/adapters`.

    Every X has been through the steps of any pipeline. A row's result must not depend on the other
    rows, and no method may change the estimator.

    Attributes
    ----------
    estimator : estimator
        The model, or the last step of a pipeline.
    is_fitted : bool
        False while settings are checked, and during a cold start.
    fit_policy : FitPolicy
        A class attribute: how the family is fitted.
    frees_gil : bool
        Whether predictions run in compiled code that frees the GIL, so workers can be threads.
    """

    fit_policy: ClassVar[FitPolicy] = FitPolicy()
    frees_gil: bool = False

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        self.estimator, self.is_fitted = estimator, is_fitted

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        """Whether this is the adapter for `estimator`, fitted or not."""
        return True

    @classmethod
    def unfold(cls, estimator: Any, is_fitted: bool) -> tuple[list[Any], Any]:
        """The transformers that the model holds within itself, and a model of their output.

        They then count as a pipeline's steps: a query runs them once, and committees share them.
        The adapter must handle that model too.
        """
        return [], estimator

    @property
    def has_probabilities(self) -> bool:
        """Whether :meth:`probabilities` are the model's own."""
        return hasattr(self.estimator, "predict_proba")

    @property
    def has_confidence(self) -> bool:
        """Whether the model gives probabilities or decision values."""
        return self.has_probabilities or hasattr(self.estimator, "decision_function")

    @property
    def has_spread(self) -> bool:
        """Whether :meth:`spread` works. It does if a subclass overrides it."""
        is_overridden = type(self).spread is not ModelAdapter.spread
        return is_overridden or "return_std" in signature(self.estimator.predict).parameters

    def is_multi_output(self, X: Rows) -> bool:
        """Whether the fitted model predicts several values for rows like X."""
        return np.shape(self.estimator.predict(take(X, slice(1))))[1:] not in ((), (1,))

    def probabilities(self, X: Rows) -> FloatArray:
        """Class probabilities, or a stand-in that orders them as decision values do.

        The shape is (n, K), or (n, outputs, K) for a multi-output model.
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

    def spread(self, X: Rows) -> FloatArray:
        """The standard deviation of a regressor's prediction for each row."""
        return self.estimator.predict(X, return_std=True)[1]

    def embed(self, X: Rows) -> Rows:
        """The representation in which distances between rows are measured. By default, X."""
        return X

    def dropout_flips(self, X: Rows, rate: float, seeds: IntArray) -> BoolArray:
        """Whether dropping features changes each row's class, for each seed."""
        return input_dropout_flips(self.estimator, self.estimator.predict, X, rate, seeds)

    def why_constant(self) -> str | None:
        """If the fitted model predicts the same for every row: the cause and the remedy."""
        return None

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
        may_be = (
            takes_several(estimator)
            if is_tagged
            else not is_a(estimator, "NeuralNet", package="skorch")
        )
        return may_be and hasattr(estimator, "predict") and self.is_multi_output(X)


def _lead(values: FloatArray) -> FloatArray:
    """The largest value on the last axis, minus the second largest."""
    is_class_major = values.flags.f_contiguous and len(values) > 512
    if values.shape[-1] > 32 and not is_class_major:
        top_two = np.partition(values, -2, axis=-1)
        return top_two[..., -1] - top_two[..., -2]
    first, *others = np.moveaxis(values, -1, 0)
    first, second = first.copy(), np.full(first.shape, -np.inf, values.dtype)
    for column in others:  # several times faster than a partition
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


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on the coefficients of the Fisher features, in units of the label noise.

    Attributes
    ----------
    precision : float
        That of each coefficient: an L2 penalty's strength, or 0 for no penalty.
    has_intercept : bool
        Whether the model adds an intercept to the features.
    kernel : function (A, B) -> array, optional
        The inner product of features that are never formed.
    """

    precision: float
    has_intercept: bool = False
    kernel: Kernel | None = None


@dataclass(frozen=True)
class Likelihood:
    """How a label depends on the linear predictor. The default is least squares, or a softmax.

    Attributes
    ----------
    variance_power : float
        A regressor's noise variance is proportional to this power of its mean: 1 for Poisson.
    log_link : bool
        Whether a regressor's mean is the exponential of the linear predictor.
    """

    variance_power: float = 0
    log_link: bool = False

    @property
    def weight_power(self) -> float:
        """The power of the mean that is a row's Fisher weight: its slope squared, by variance."""
        return 2 * self.log_link - self.variance_power


class FisherMixin(ModelAdapter):
    """For a model that is linear in some features. It enables the Fisher designs.

    Attributes
    ----------
    likelihood : Likelihood or None
        Set it if the logits, or the prediction's link, are exactly linear in the features. Laplace
        and MCMC committees then work too.
    fisher_needs_labels : bool
        False if the features and their weights are known before any fit, as for least squares.
    """

    likelihood: Likelihood | None = None
    fisher_needs_labels: bool = True

    def fisher_features(self, X: Rows) -> Matrix:
        """The features (n, d) in which the model is linear, or the inputs of its kernel."""
        return as_matrix(self.embed(X))

    def fisher_weights(self, X: Rows) -> FloatArray:
        """Each row's Fisher weight (n,), or from three classes its probabilities (n, classes)."""
        if self.fisher_needs_labels and is_classifier(self.estimator):
            return softmax_fisher_weights(self.probabilities(X))
        if self.likelihood is None or not self.likelihood.weight_power:
            return np.ones(n_rows(X))
        return np.abs(self.estimator.predict(X), dtype=float) ** self.likelihood.weight_power

    def fisher_terms(self, X: Rows) -> tuple[Matrix, FloatArray]:
        """:meth:`fisher_features` and :meth:`fisher_weights`. Override it to find both at once."""
        weights = self.fisher_weights(X)  # first, so that bad rows get the model's own error
        return self.fisher_features(X), weights

    def prior(self, n_labels: float) -> Prior:
        """The prior that the model's penalty amounts to after `n_labels` labels."""
        return Prior(1.0, has_intercept=True)


class LeavesMixin(FisherMixin, ABC):
    """For trees, which are linear in the leaves that a row reaches.

    It enables the Fisher designs and `embedding_layer="leaves"`, and guides `"auto"`.
    """

    @abstractmethod
    def n_leaves(self) -> IntArray:
        """For each tree, a number above all of its leaves' numbers."""

    @abstractmethod
    def leaves(self, X: Rows, n_trees: int) -> IntArray:
        """The leaf that each row reaches in each of the first trees, of shape (n, n_trees)."""

    def importances(self) -> FloatArray | None:
        """Each input column's share of the splits' gain, or None if that is not known."""
        return None

    def leaf_features(self, X: Rows, max_trees: int | None = None) -> Matrix:
        """Indicators whose inner product is the share of trees that put two rows in one leaf."""
        starts = np.cumsum([0, *self.n_leaves()[:max_trees]])
        leaves = np.asarray(self.leaves(X, len(starts) - 1), dtype=np.intp)
        n, width = leaves.shape
        if (leaves.max(axis=0, initial=0) >= np.diff(starts)).any() or leaves.min(initial=0) < 0:
            raise ValueError(
                f"{type(self).__name__}.leaves gave a number outside 0 to n_leaves - 1. If leaves "
                "are numbered as nodes, n_leaves must give each tree's count of nodes."
            )
        values = np.full(leaves.size, width**-0.5)
        index = (leaves + starts[:-1]).ravel(), np.arange(n + 1) * width
        return sparse.csr_array((values, *index), shape=(n, starts[-1]))

    def fisher_features(self, X: Rows) -> Matrix:
        return self.leaf_features(X)


class MembersMixin(ModelAdapter, ABC):
    """For a model with members that each predict the target. They serve as a committee.

    Attributes
    ----------
    prefers_refits : bool
        True if the members are only a cheap substitute for refits. They then serve a strategy that
        names them, as `members="ensemble"` and `"predictive_std"` do, and no default.
    """

    prefers_refits: bool = False

    @abstractmethod
    def member_predictions(self, X: Rows) -> FloatArray:
        """Each member's probabilities (members, n, classes), or its predictions (members, n)."""

    def spread(self, X: Rows) -> FloatArray:
        return self.member_predictions(X).std(axis=0)


class CovarianceMixin(ModelAdapter, ABC):
    """For a regressor whose predictions are jointly normal."""

    @property
    def has_covariance(self) -> bool:
        """False for a subclass that predicts in its own way."""
        return type(self.estimator).predict.__module__.startswith("sklearn.")

    @abstractmethod
    def joint_normal(self, X: Rows) -> JointNormal:
        """The posterior of the rows' true values: of their results without the noise."""


class LayersMixin(ModelAdapter, ABC):
    """For a net with named layers, which can embed rows, drop out or feed a loss module."""

    #: Whether the net is trained with a module that predicts its loss.
    has_loss_module: bool = False
    #: Whether `predict` gives the logarithm of a regressor's mean.
    predicts_log: bool = False
    #: Whether only data can show if the net is a classifier, and it has seen none.
    may_be_classifier: bool = False

    def token_mask(self, X: Rows) -> BoolArray | None:
        """Which tokens are not padding, of shape (n, tokens), or None if rows have no padding."""
        return None

    def scored_positions(self, X: Rows, y: np.ndarray) -> BoolArray | None:
        """Which pixels or tokens of y count in a score, or None if it has no such maps."""
        return None

    @abstractmethod
    def embed_at(self, layer: str) -> None:
        """Make :meth:`embed` give the output of this layer."""

    @abstractmethod
    def has_dropout(self, X: Rows) -> bool:
        """Whether rows like X pass through dropout in the fitted model."""

    @abstractmethod
    def dropout_predictions(self, X: Rows, seeds: IntArray) -> FloatArray:
        """Members' predictions, with dropout on and one fixed mask for each seed."""

    @abstractmethod
    def dropout_flips(self, X: Rows, rate: float, seeds: IntArray) -> BoolArray:
        """Whether dropout before the last layer changes each row's class, for each seed."""

    @abstractmethod
    def reinitialized(self, X: Rows, seed: int) -> Any:
        """An unfitted copy that will start from other weights, for a deep ensemble."""

    @abstractmethod
    def with_loss_module(self) -> Any:
        """An unfitted copy that will learn to predict its loss."""

    @abstractmethod
    def predicted_losses(self, X: Rows) -> FloatArray:
        """The loss module's score for each row."""

    @abstractmethod
    def fit_loss_module(
        self, X: Rows, y: Any, inputs: str, seed: int
    ) -> Callable[[Rows], FloatArray]:
        """Train a new loss module on the fitted net's losses, and return its scoring function."""


def softmax_fisher_weights(p: FloatArray) -> FloatArray:
    """:meth:`FisherMixin.fisher_weights` for these class probabilities."""
    p = p.astype(float, copy=False)
    return p[:, 0] * p[:, 1] if p.shape[1] == 2 else p


def hyperparameter(estimator: Any, name: str, default: Any = None) -> Any:
    """The value that fitting chose if it chose one, else the one that was set."""
    return getattr(estimator, f"{name}_", getattr(estimator, name, default))
