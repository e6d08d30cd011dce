"""imbalanced-learn's samplers, on labels that are few or already balanced."""

from typing import Any

import numpy as np

from skactive._typing import Rows
from skactive.adapters._base import FitPolicy, ModelAdapter
from skactive.adapters._pipelines import is_a
from skactive.adapters._subclass import Wrapper, temporarily, wrapped

_RATIO_IS_MET = ("The specified ratio required to", "No samples will be generated")


class SamplerWrapper(Wrapper):
    """Active picks tend to balance the classes, and a sampler whose ratio is met would raise."""

    def fit_resample(self, X: Rows, y: Any, **params: Any) -> Any:
        resample = super().fit_resample  # type: ignore[misc]
        try:
            return resample(X, y, **params)
        except ValueError as error:
            if not str(error).startswith(_RATIO_IS_MET):
                raise
        with temporarily(vars(self), sampling_strategy={}):  # SMOTEENN then still cleans
            return resample(X, y, **params)


class SamplerPolicy(FitPolicy):
    def wrap(self, estimator: Any, classes: Any) -> Any:
        return wrapped(SamplerWrapper, estimator)

    def why_cannot_fit(self, estimator: Any, y: np.ndarray) -> str | None:
        """SMOTE and its kin make new rows between a row and its neighbours of the same class."""
        kin = "BaseSMOTE", "ADASYN", "SMOTEENN", "SMOTETomek"
        if y.ndim > 1 or not is_a(estimator, *kin, package="imblearn"):
            return None
        smote, name = getattr(estimator, "smote", None) or estimator, type(estimator).__name__
        k = getattr(smote, "k_neighbors", getattr(smote, "n_neighbors", 5))
        needed = k.n_neighbors if hasattr(k, "n_neighbors") else k + 1
        classes, counts = np.unique(y, return_counts=True)
        wanted = smote.sampling_strategy
        for label, count in zip(classes.tolist(), counts.tolist(), strict=True):
            target = wanted.get(label, 0) if isinstance(wanted, dict) else counts.max()
            if count < min(needed, target):
                return f"{name} needs {needed} labels of class {label!r}, not {count}"
        return None


class SamplerAdapter(ModelAdapter):
    fit_policy = SamplerPolicy()

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseSampler", package="imblearn")
