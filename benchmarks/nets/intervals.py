"""Confidence intervals over seeds."""

import numpy as np
from scipy import stats


def interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over seeds, on axis 0, and half the width of its 95% interval."""
    return values.mean(axis=0), stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)


def with_interval(values: np.ndarray, sign: str = "", decimals: int = 1) -> str:
    mean, half = interval(values)
    return f"{mean:{sign}.{decimals}f} ± {half:.{decimals}f}"
