"""Adapters for boosted trees."""

from typing import Any


class HistGradientBoostingAdapter(ModelAdapter):
    fit_policy = EnsemblePolicy()

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseHistGradientBoosting")


ADAPTERS = [HistGradientBoostingAdapter]
