"""The optional capabilities of an adapter, one mixin each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from skactive._data import as_matrix, n_rows
from skactive._typing import BoolArray, FloatArray, IntArray, Kernel, Matrix, Rows
from skactive.adapters._base import ModelAdapter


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
        values = np.full(leaves.size, width**-0.5)
        index = (leaves + starts[:-1]).ravel(), np.arange(n + 1) * width
        return sparse.csr_array((values, *index), shape=(n, starts[-1]))

    def fisher_features(self, X: Rows) -> Matrix:
        return self.leaf_features(X)


class MembersMixin(ModelAdapter, ABC):
    """For a model with members that each predict the target. They serve as a committee."""

    @abstractmethod
    def member_predictions(self, X: Rows) -> FloatArray:
        """Each member's probabilities (members, n, classes), or its predictions (members, n)."""

    def spread(self, X: Rows) -> FloatArray:
        return self.member_predictions(X).std(axis=0)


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
    def reinitialized(self, X: Rows, seed: int) -> Any:
        """An unfitted copy that will start from other weights, for a deep ensemble."""

    @abstractmethod
    def with_loss_module(self) -> Any:
        """An unfitted copy that will learn to predict its loss."""

    @abstractmethod
    def predicted_losses(self, X: Rows) -> FloatArray:
        """The loss module's score for each row."""


def softmax_fisher_weights(p: FloatArray) -> FloatArray:
    """:meth:`FisherMixin.fisher_weights` for these class probabilities."""
    p = p.astype(float, copy=False)
    return p[:, 0] * p[:, 1] if p.shape[1] == 2 else p


def hyperparameter(estimator: Any, name: str, default: Any = None) -> Any:
    """The value that fitting chose if it chose one, else the one that was set."""
    return getattr(estimator, f"{name}_", getattr(estimator, name, default))
