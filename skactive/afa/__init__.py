"""Classifiers that decide which features to buy."""

from skactive._checks import require

require("torch", extra="torch", needed_by="skactive.afa")

from skactive.afa._base import Acquisition  # noqa: E402
from skactive.afa._classifier import AFAClassifier  # noqa: E402
from skactive.afa._displays import CostCurveDisplay, PathDisplay, PurchaseDisplay  # noqa: E402
from skactive.afa._export import export_text  # noqa: E402
from skactive.afa._path import export_path  # noqa: E402
from skactive.afa._ram import RAMClassifier  # noqa: E402
from skactive.afa._tuning import OperatingPoint  # noqa: E402

__all__ = [
    "AFAClassifier",
    "Acquisition",
    "CostCurveDisplay",
    "OperatingPoint",
    "PathDisplay",
    "PurchaseDisplay",
    "RAMClassifier",
    "export_path",
    "export_text",
]
