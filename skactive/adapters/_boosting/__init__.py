"""Adapters for boosted trees. No library is imported: its models are known by their class names."""

from skactive.adapters._base import ModelAdapter
from skactive.adapters._boosting.catboost import CatBoostAdapter
from skactive.adapters._boosting.histogram import HistGradientBoostingAdapter
from skactive.adapters._boosting.lightgbm import LightGBMAdapter
from skactive.adapters._boosting.xgboost import (
    XGBoostAdapter,
    XGBoostForestAdapter,
    XGBoostLinearAdapter,
)

ADAPTERS: list[type[ModelAdapter]] = [
    HistGradientBoostingAdapter,
    XGBoostLinearAdapter,
    XGBoostForestAdapter,
    XGBoostAdapter,
    LightGBMAdapter,
    CatBoostAdapter,
]
