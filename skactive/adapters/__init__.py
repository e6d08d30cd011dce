"""What a strategy may ask of a model, with one adapter for each family of models."""

from skactive._data.columns import FeatureMap
from skactive.adapters._base import Prior
from skactive.adapters._model import Model

__all__ = ["FeatureMap", "Model", "Prior"]
