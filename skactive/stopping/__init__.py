"""Rules that say when labelling can stop, and why."""

from skactive.stopping._recall import TargetRecall
from skactive.stopping._rules import AnyOf, Budget, LowUncertainty, StablePredictions, TargetScore

__all__ = ["AnyOf", "Budget", "LowUncertainty", "StablePredictions", "TargetRecall", "TargetScore"]
