"""Adapters for Gaussian processes, kernel ridge and support vector machines."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._numerics.matrices import dense
from skactive._typing import FloatArray, Matrix, Rows
from skactive.adapters._base import Head, Prior
from skactive.adapters._pipelines import is_a

_NOT_COVARIANCES = ("sigmoid", "additive_chi2", "precomputed")


class GaussianProcess(Head):
    """The kernel is the prior. `alpha` and any WhiteKernel are noise."""

    has_fisher = True

    def __init__(self, estimator: Any, *, is_fitted: bool) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        self.fisher_is_label_free = not is_classifier(estimator)

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        return is_a(estimator, "GaussianProcessRegressor", "GaussianProcessClassifier")

    def prior(self, n_labels: float) -> Prior:
        from sklearn.gaussian_process.kernels import RBF

        kernel = self.setting("kernel") or RBF()
        kernels = getattr(kernel, "kernels", [kernel])  # a classifier has one for each class
        covariance = partial(_mean_kernel, kernels)
        if is_classifier(self.estimator):
            return Prior(1.0, kernel=covariance)
        origin = np.zeros((1, _n_inputs(kernel)))
        white = kernel.diag(origin)[0] - kernel(origin, origin)[0, 0]
        noise = np.mean(self.estimator.alpha) + max(white, 0)
        return Prior(max(float(noise), 1e-12), kernel=covariance)


class PairwiseKernel(Head):
    """Kernel ridge and support vector machines, which name their kernel."""

    def __init__(self, estimator: Any, *, is_fitted: bool) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        self._is_ridge = self.fisher_is_label_free = is_a(estimator, "KernelRidge")
        self.has_fisher = estimator.kernel not in _NOT_COVARIANCES

    @classmethod
    def suits(cls, estimator: Any) -> bool:
        return is_a(estimator, "KernelRidge", "BaseLibSVM")

    def decisions(self, X: Rows) -> FloatArray:
        by_class = copy(self.estimator)
        by_class.decision_function_shape = "ovr"  # "ovo" has a column for each pair of classes
        return Head(by_class, is_fitted=True).decisions(X)

    def prior(self, n_labels: float) -> Prior:
        if self._is_ridge:
            return Prior(max(float(np.mean(self.estimator.alpha)), 1e-12), kernel=self._kernel)
        return Prior(1 / (getattr(self.estimator, "C", 0) or 1.0), kernel=self._kernel)

    def _kernel(self, A: Matrix, B: Matrix) -> FloatArray:
        from sklearn.metrics.pairwise import pairwise_kernels

        model = self.estimator
        if callable(model.kernel) and not self._is_ridge:
            return dense(model.kernel(A, B))
        if callable(model.kernel):
            return dense(pairwise_kernels(A, B, model.kernel, **(model.kernel_params or {})))
        gamma = getattr(model, "_gamma", model.gamma)  # the number that "scale" stood for
        settings = {"gamma": gamma, "degree": model.degree, "coef0": model.coef0}
        return dense(pairwise_kernels(A, B, model.kernel, filter_params=True, **settings))


def _mean_kernel(kernels: list[Any], A: Matrix, B: Matrix) -> FloatArray:
    return np.mean([kernel(dense(A), dense(B)) for kernel in kernels], axis=0)


def _n_inputs(kernel: Any) -> int:
    """How many features the kernel insists on: as many as it has length scales."""
    scales = [value for name, value in kernel.get_params().items() if name.endswith("length_scale")]
    return max(map(np.size, scales), default=1)
