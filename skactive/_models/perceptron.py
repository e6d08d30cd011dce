"""The adapter for scikit-learn's multi-layer perceptrons."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from skactive._models.head import Head
from skactive._models.steps import is_a
from skactive._pool import as_matrix
from skactive._typing import FloatArray, Rows

_ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "identity": lambda values: values,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}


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
