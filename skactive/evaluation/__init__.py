"""Which strategy suits the data, and how good the model is now."""

from skactive._stats import Estimate, lure_weights
from skactive.evaluation._accept import accept_predictions
from skactive.evaluation._compare import Comparison, compare_strategies
from skactive.evaluation._curves import make_area_scorer
from skactive.evaluation._design import DesignReport, evaluate_design
from skactive.evaluation._displays import LearningCurveDisplay, UtilityDisplay
from skactive.evaluation._estimate import draw_test_rows, estimate_score
from skactive.evaluation._forecast import Forecast, forecast_score
from skactive.evaluation._label_errors import find_label_errors
from skactive.evaluation._shares import estimate_mean, estimate_shares

__all__ = [
    "Comparison",
    "DesignReport",
    "Estimate",
    "Forecast",
    "LearningCurveDisplay",
    "UtilityDisplay",
    "accept_predictions",
    "compare_strategies",
    "draw_test_rows",
    "estimate_mean",
    "estimate_score",
    "estimate_shares",
    "evaluate_design",
    "find_label_errors",
    "forecast_score",
    "lure_weights",
    "make_area_scorer",
]
