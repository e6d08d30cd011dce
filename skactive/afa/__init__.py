"""Classifiers that decide which features to buy."""

from skactive._checks import require

require("torch", extra="torch", needed_by="skactive.afa")

from skactive.afa._classifier import Acquisition, AFAClassifier  # noqa: E402
from skactive.afa._displays import CostCurveDisplay, PathDisplay, PurchaseDisplay  # noqa: E402

__all__ = ["AFAClassifier", "Acquisition", "CostCurveDisplay", "PathDisplay", "PurchaseDisplay"]
