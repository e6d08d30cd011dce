"""Adapters for linear models, and for perceptrons, which are linear in their last hidden layer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import is_classifier

from skactive._data import as_matrix
from skactive._numerics.matrices import is_finite, softmax_in_place
from skactive._typing import FloatArray, Rows
from skactive.adapters._base import Head, Prior
from skactive.adapters._pipelines import is_a

# These average their loss over the rows, so their penalty counts once for each label.
_AVERAGING = ("_GeneralizedLinearRegressor", "BaseSGD", "ElasticNet", "LinearModelCV")

_ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "identity": lambda values: values,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}


class Linear(Head):
    """Any linear model. A regressor is taken as least squares."""

    has_fisher = True

    def __init__(self, estimator: Any, *, is_fitted: bool) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        is_ridge = is_a(estimator, "_RidgeClassifierMixin")
        self.fisher_is_label_free = is_ridge or not is_classifier(estimator)
        self.has_weights = not is_classifier(estimator) or self.has_probabilities

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        families = ("LinearModel", "LinearClassifierMixin", "BaseSGD", "_PLS", "MultinomialNB")
        return is_a(estimator, *families, "ComplementNB") or hasattr(estimator, "coef_")

    def prior(self, n_labels: float) -> Prior:
        has_intercept = bool(getattr(self.estimator, "fit_intercept", True))
        return Prior(self._precision(max(n_labels, 1)), has_intercept)

    def _precision(self, n_labels: float) -> float:
        estimator = self.estimator
        if is_a(estimator, "BayesianRidge", "ARDRegression"):
            return float(np.median(estimator.lambda_) / estimator.alpha_) if self.is_fitted else 1.0
        if getattr(estimator, "penalty", "l2") is None or is_a(estimator, "LinearRegression"):
            return 0.0
        if (C := self.setting("C")) is not None and not is_a(estimator, "BaseSGD"):
            return float(1 / np.mean(C))
        alpha = float(np.mean(self.setting("alpha", 1.0)))
        return alpha * n_labels if is_a(estimator, *_AVERAGING) else alpha


class Logistic(Linear):
    """scikit-learn's own logistic regression, whose probabilities can be computed in place."""

    frees_gil = True

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        kind = type(estimator)  # a subclass may predict in another way
        return kind.__name__ == "LogisticRegression" and kind.__module__.startswith("sklearn.")

    def probabilities(self, X: Rows) -> FloatArray:
        weights = self.softmax_weights(X)
        if weights is None or (logits := linear_logits(weights, X)) is None:
            return super().probabilities(X)  # which also says what is wrong with X
        softmax_in_place(logits)
        return logits.T

    def softmax_weights(self, X: Rows) -> FloatArray | None:
        if not self._is_plain_softmax(X):
            return None
        coef = self.estimator.coef_
        weights = np.zeros((max(len(coef), 2), coef.shape[1] + 1))  # two classes: the first has 0
        weights[-len(coef) :, :-1], weights[-len(coef) :, -1] = coef, self.estimator.intercept_
        return weights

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


class Generalized(Linear):
    """Poisson, gamma and Tweedie regression."""

    def __init__(self, estimator: Any, *, is_fitted: bool) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        power = getattr(estimator, "power", 2 if is_a(estimator, "GammaRegressor") else 1)
        link = getattr(estimator, "link", "log")
        self.variance_power = power
        self.has_log_link = link == "log" or (link == "auto" and power > 0)
        # The weight is (d mean / d predictor)^2 over the variance.
        self._exponent = 2 * self.has_log_link - power
        self.fisher_is_label_free = self._exponent == 0

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        return is_a(estimator, "_GeneralizedLinearRegressor")

    def curvature(self, X: Rows) -> FloatArray:
        if self.fisher_is_label_free:
            return super().curvature(X)
        return np.abs(self.estimator.predict(X), dtype=float) ** self._exponent


def linear_logits(weights: FloatArray, X: FloatArray) -> FloatArray | None:
    """(len(weights), n), so that later steps run along memory; or None if X is not finite."""
    with np.errstate(all="ignore"):
        # In float32 a row's score would depend on its place in the chunk.
        logits = weights[:, :-1] @ np.asarray(X, dtype=float).T
    logits += weights[:, -1:]
    return logits if is_finite(logits) else None


class Perceptron(Head):
    """A linear model on its last hidden layer.

    The prior is 1, not `alpha`: stopping early regularises a net far more than its penalty does.
    """

    has_fisher = has_weights = True

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseMultilayerPerceptron")

    def embed(self, X: Rows) -> Rows:
        if not self.is_fitted:
            return X
        net, hidden = self.estimator, as_matrix(X)
        for weights, bias in zip(net.coefs_[:-1], net.intercepts_[:-1], strict=True):
            hidden = _ACTIVATIONS[net.activation](hidden @ weights + bias)
        return hidden
