"""Adapters for boosted trees."""

from typing import Any

from skactive.adapters._base import ModelAdapter
from skactive.adapters._ensembles import EnsemblePolicy
from skactive.adapters._pipelines import is_a


class HistGradientBoostingAdapter(ModelAdapter):
    fit_policy = EnsemblePolicy()

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseHistGradientBoosting")


ADAPTERS = [HistGradientBoostingAdapter]
