"""Adapters for Gaussian processes."""

from copy import copy
from functools import cached_property, partial, reduce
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
    FitPolicy,
    Prior,
    hyperparameter,
)
from skactive.adapters._pipelines import is_a
from skactive.adapters._subclass import Wrapper, temporarily, wrapped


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


class _QuickFit(Wrapper):
    """The same fit to the last digit, in about 70% of the time while labels are few.

    At each step of its search, scikit-learn looks the kernel's hyperparameters up by introspection
    in order to set them. This looks them up once.
    """

    def fit(self: Any, X: Rows, y: Any) -> Any:
        with temporarily(vars(self), _slots=[]):
            super().fit(X, y)  # type: ignore[misc]
        self.__class__ = self._made_from[1]  # predictions need no wrapper, so nor does a pickle
        return self

    def log_marginal_likelihood(
        self: Any, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        own = super().log_marginal_likelihood  # type: ignore[misc]
        if clone_kernel or not (slots := self._slots or _slots_of(self.kernel_)):
            return own(theta, eval_gradient, clone_kernel)
        self._slots = slots
        for part, name, place in slots:
            setattr(part, name, np.exp(theta[place]))
        with temporarily(vars(self), kernel_=partial(self.kernel_)):  # whose `theta` does nothing
            return own(theta, eval_gradient, clone_kernel)


class _QuickFitPolicy(FitPolicy):
    def wrap(self, estimator: Any, classes: Any) -> Any:
        is_plain = type(estimator).__module__.startswith("sklearn.")
        return wrapped(_QuickFit, estimator) if is_plain and estimator.optimizer else estimator


class GaussianProcessRegressorAdapter(GaussianProcessAdapter, CovarianceMixin):
    """scikit-learn has no public way to the scale of `normalize_y`, so this reads private names."""

    fit_policy = _QuickFitPolicy()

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


def _slots_of(kernel: Any) -> list[tuple[Any, str, int | slice]]:
    """Each free hyperparameter's kernel, name and place in `theta`. Empty for a user's own."""
    parts = [kernel, *(each for each in kernel.get_params().values() if is_a(each, "Kernel"))]
    if not all(type(part).__module__.startswith("sklearn.") for part in parts):
        return []
    slots, start = [], 0
    for free in (each for each in kernel.hyperparameters if not each.fixed):
        *path, name = free.name.split("__")
        place = slice(start, start + free.n_elements) if free.n_elements > 1 else start
        slots.append((reduce(getattr, path, kernel), name, place))
        start += free.n_elements
    return slots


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
