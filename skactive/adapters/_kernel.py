"""Adapters for Gaussian processes, kernel ridge and support vector machines."""

from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.base import is_classifier

from skactive._data import as_matrix
from skactive._numerics.gaussian import JointNormal
from skactive._numerics.matrices import dense, squared_norms
from skactive._typing import FloatArray, Matrix, Rows
from skactive.adapters._base import (
    CovarianceMixin,
    FisherMixin,
    ModelAdapter,
    Prior,
    hyperparameter,
)
from skactive.adapters._pipelines import is_a

_NOT_COVARIANCES = ("sigmoid", "additive_chi2", "precomputed")


class GaussianProcessAdapter(FisherMixin):
    """The kernel is the prior. `alpha` and any WhiteKernel are noise."""

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        self.fisher_needs_labels = is_classifier(estimator)

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "GaussianProcessRegressor", "GaussianProcessClassifier")

    def prior(self, n_labels: float) -> Prior:
        from sklearn.gaussian_process.kernels import RBF

        kernel = hyperparameter(self.estimator, "kernel") or RBF()
        kernels = getattr(kernel, "kernels", [kernel])  # a classifier has one for each class
        covariance = partial(_mean_kernel, kernels)
        if is_classifier(self.estimator):
            return Prior(1.0, kernel=covariance)
        origin = np.zeros((1, _n_inputs(kernel)))
        white = kernel.diag(origin)[0] - kernel(origin, origin)[0, 0]
        noise = np.mean(self.estimator.alpha) + max(white, 0)
        return Prior(max(float(noise), 1e-12), kernel=covariance)


class GaussianProcessRegressorAdapter(GaussianProcessAdapter, CovarianceMixin):
    """scikit-learn has no public way to the scale of `normalize_y`, so this reads private names."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "GaussianProcessRegressor")

    def joint_normal(self, X: Rows) -> JointNormal:
        process, kernel = self.estimator, self._kernel_without_noise
        Z = dense(as_matrix(X)) if kernel.requires_vector_input else np.asarray(X)
        cross, scale = kernel(Z, process.X_train_), np.ravel(process._y_train_std)[0]
        mean = scale * (cross @ process.alpha_.ravel()) + np.ravel(process._y_train_mean)
        explained = scale * solve_triangular(process.L_, cross.T, lower=True, check_finite=False).T
        variance = np.maximum(scale**2 * kernel.diag(Z) - squared_norms(explained), 0)
        return JointNormal(mean, variance, kernel, Z, np.full(len(Z), scale), explained)

    @cached_property
    def _kernel_without_noise(self) -> Any:
        return _without_noise(self.estimator.kernel_)


class SupportVectorAdapter(ModelAdapter):
    """Support vector machines, with any kernel."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseLibSVM")

    def decisions(self, X: Rows) -> FloatArray:
        by_class = copy(self.estimator)
        by_class.decision_function_shape = "ovr"  # "ovo" has a column for each pair of classes
        return ModelAdapter(by_class).decisions(X)


class KernelAdapter(SupportVectorAdapter, FisherMixin):
    """Kernel ridge and support vector machines whose kernel is a covariance."""

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        self._is_ridge = is_a(estimator, "KernelRidge")
        self.fisher_needs_labels = not self._is_ridge

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        has_kernel = is_a(estimator, "KernelRidge", "BaseLibSVM")
        return has_kernel and estimator.kernel not in _NOT_COVARIANCES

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


def _without_noise(kernel: Any) -> Any:
    """A copy of a kernel in which every WhiteKernel is zero."""
    kernel = copy(kernel)
    if is_a(kernel, "WhiteKernel"):
        kernel.noise_level = 0.0
    parts = {name: part for name, part in vars(kernel).items() if is_a(part, "Kernel")}
    vars(kernel).update({name: _without_noise(part) for name, part in parts.items()})
    return kernel


def _mean_kernel(kernels: list[Any], A: Matrix, B: Matrix) -> FloatArray:
    return np.mean([kernel(dense(A), dense(B)) for kernel in kernels], axis=0)


def _n_inputs(kernel: Any) -> int:
    """How many features the kernel insists on: as many as it has length scales."""
    scales = [value for name, value in kernel.get_params().items() if name.endswith("length_scale")]
    return max(map(np.size, scales), default=1)
