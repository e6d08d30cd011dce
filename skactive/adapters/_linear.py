"""Adapters for linear models, and for perceptrons, which are linear in their last hidden layer."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import is_classifier

from skactive._data import as_matrix
from skactive._numerics.gaussian import JointNormal
from skactive._numerics.matrices import (
    dense,
    inner,
    is_finite,
    softmax_in_place,
    squared_norms,
    widened_inner,
)
from skactive._typing import FloatArray, Rows
from skactive.adapters._base import CovarianceMixin, FisherMixin, Likelihood, Prior, hyperparameter
from skactive.adapters._pipelines import is_a

# These average their loss over the rows, so their penalty counts once for each label.
_AVERAGING = (
    "_GeneralizedLinearRegressor",
    "BaseSGD",
    "ElasticNet",
    "LinearModelCV",
    "LassoLars",
    "LarsCV",
    "QuantileRegressor",
)

_ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "identity": lambda values: values,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}


class LinearAdapter(FisherMixin):
    """Any linear model. A regressor is taken as least squares, unless it is a GLM."""

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        if is_classifier(estimator):
            self.likelihood = Likelihood() if self.has_probabilities else None
            self.fisher_needs_labels = not is_a(estimator, "_RidgeClassifierMixin")
        else:
            self.likelihood = _regression_likelihood(estimator)
            self.fisher_needs_labels = self.likelihood.weight_power != 0

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        families = ("LinearModel", "LinearClassifierMixin", "BaseSGD", "_PLS", "MultinomialNB")
        others = ("_GeneralizedLinearRegressor", "ComplementNB")
        return is_a(estimator, *families, *others) or hasattr(estimator, "coef_")

    def prior(self, n_labels: float) -> Prior:
        has_intercept = bool(getattr(self.estimator, "fit_intercept", True))
        return Prior(self._precision(max(n_labels, 1)), has_intercept)

    def _precision(self, n_labels: float) -> float:
        estimator = self.estimator
        if getattr(estimator, "penalty", "l2") is None or is_a(estimator, "LinearRegression"):
            return 0.0
        if (C := hyperparameter(estimator, "C")) is not None and not is_a(estimator, "BaseSGD"):
            return float(1 / np.mean(C))
        alpha = float(np.mean(hyperparameter(estimator, "alpha", 1.0)))
        return alpha * n_labels if is_a(estimator, *_AVERAGING) else alpha


class BayesianLinearAdapter(LinearAdapter, CovarianceMixin):
    """BayesianRidge and ARDRegression, which estimate their prior and their noise."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BayesianRidge", "ARDRegression")

    def joint_normal(self, X: Rows) -> JointNormal:
        estimator, mean = self.estimator, self.estimator.predict(X)
        centred = dense(as_matrix(X)) - estimator.X_offset_
        if is_a(estimator, "ARDRegression"):  # which has dropped the other features
            centred = centred[:, estimator.lambda_ < estimator.threshold_lambda]
        Z = centred @ self._root
        return JointNormal(mean, squared_norms(Z), inner, Z, np.ones(len(Z)), Z[:, :0])

    @cached_property
    def _root(self) -> FloatArray:
        values, vectors = np.linalg.eigh(self.estimator.sigma_)
        return vectors * np.sqrt(np.maximum(values, 0))

    def _precision(self, n_labels: float) -> float:
        estimator = self.estimator
        return float(np.median(estimator.lambda_) / estimator.alpha_) if self.is_fitted else 1.0


class LogisticAdapter(LinearAdapter):
    """scikit-learn's own logistic regression, whose probabilities can be computed in place."""

    frees_gil = True

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        kind = type(estimator)  # a subclass may predict in another way
        return kind.__name__ == "LogisticRegression" and kind.__module__.startswith("sklearn.")

    def probabilities(self, X: Rows) -> FloatArray:
        coefficients = self.softmax_coefficients(X)
        if coefficients is None or (logits := linear_logits(coefficients, X)) is None:
            return super().probabilities(X)  # which also says what is wrong with X
        softmax_in_place(logits)
        return logits.T

    def softmax_coefficients(self, X: Rows) -> FloatArray | None:
        """(classes, features + 1), intercept last, if X's probabilities are a softmax of them."""
        if not self._is_plain_softmax(X):
            return None
        coef = self.estimator.coef_
        coefficients = np.zeros(
            (max(len(coef), 2), coef.shape[1] + 1)
        )  # two classes: the first has 0
        coefficients[-len(coef) :, :-1], coefficients[-len(coef) :, -1] = (
            coef,
            self.estimator.intercept_,
        )
        return coefficients

    def _is_plain_softmax(self, X: Rows) -> bool:
        estimator = self.estimator
        is_one_vs_rest = getattr(estimator, "multi_class", None) == "ovr" or (
            estimator.solver == "liblinear"
        )
        return (
            type(X) in (np.ndarray, np.memmap)
            and X.dtype.kind == "f"
            and isinstance(estimator.coef_, np.ndarray)
            and X.shape[1:] == estimator.coef_.shape[1:]
            and not hasattr(estimator, "feature_names_in_")
            and getattr(estimator, "multi_class", None) != "multinomial"
            and not (is_one_vs_rest and len(estimator.coef_) > 1)
        )


class PerceptronAdapter(FisherMixin):
    """A linear model on its last hidden layer.

    The prior is 1, not `alpha`: stopping early regularises a net far more than its penalty does.
    """

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        is_poisson = getattr(estimator, "loss", None) == "poisson"
        self.likelihood = Likelihood(1, log_link=True) if is_poisson else Likelihood()

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseMultilayerPerceptron")

    def embed(self, X: Rows) -> Rows:
        if not self.is_fitted:
            return X
        net, hidden = self.estimator, as_matrix(X)
        for coefficients, bias in zip(net.coefs_[:-1], net.intercepts_[:-1], strict=True):
            hidden = _ACTIVATIONS[net.activation](hidden @ coefficients + bias)
        return hidden


def _regression_likelihood(estimator: Any) -> Likelihood:
    if not is_a(estimator, "_GeneralizedLinearRegressor"):
        return Likelihood()
    power = getattr(estimator, "power", 2 if is_a(estimator, "GammaRegressor") else 1)
    link = getattr(estimator, "link", "log")
    return Likelihood(power, log_link=link == "log" or (link == "auto" and power > 0))


def linear_logits(coefficients: FloatArray, X: FloatArray) -> FloatArray | None:
    """(len(coefficients), n), so that later steps run along memory; or None if X is not finite."""
    with np.errstate(all="ignore"):
        # In float32 a row's score would depend on its place in the chunk.
        logits = widened_inner(coefficients[:, :-1], X)
    logits += coefficients[:, -1:]
    return logits if is_finite(logits) else None
