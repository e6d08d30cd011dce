"""Adapters for kernel ridge and support vector machines."""

from copy import copy
from typing import Any

import numpy as np

from skactive._numerics.matrices import dense
from skactive._typing import FloatArray, Matrix, Rows
from skactive.adapters._base import FisherMixin, ModelAdapter, Prior
from skactive.adapters._pipelines import is_a

_NOT_COVARIANCES = ("sigmoid", "additive_chi2", "precomputed")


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
