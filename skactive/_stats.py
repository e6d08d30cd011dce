"""Means with confidence intervals, from uniform draws or from draws of known probability."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from skactive._checks import check_count
from skactive._typing import FloatArray


@dataclass(frozen=True, repr=False)
class Estimate:
    """A figure with its confidence interval.

    Attributes
    ----------
    value, low, high : float
    confidence : float
    name : str
        What was estimated.
    """

    value: float
    low: float
    high: float
    confidence: float
    name: str

    def __repr__(self) -> str:
        spec = number_format([self.value, self.low, self.high])
        return (
            f"{self.name} {self.value:{spec}} ({100 * self.confidence:g}% interval "
            f"{self.low:{spec}} to {self.high:{spec}})"
        )


def lure_weights(probabilities: Any, pool_size: int) -> FloatArray:
    """Weights that undo the bias of drawing rows with unequal probabilities.

    The mean of `weights * losses` over the drawn rows is unbiased for the pool's mean loss,
    provided that every row could have been drawn, and that the model was not trained on them.
    Every weight changes when more rows are drawn. Uniform draws all weigh 1.

    Parameters
    ----------
    probabilities : array of shape (n,)
        Each row's probability when it was drawn, without replacement, in the order drawn.
    pool_size : int
        The eligible rows at the first draw.

    References
    ----------
    Farquhar, Gal and Rainforth, "On statistical bias in active learning: how and when to fix
    it", 2021.

    Examples
    --------
    >>> from skactive.evaluation import lure_weights
    >>> lure_weights([0.4, 0.5], pool_size=4).round(3)
    array([0.75 , 0.667])
    """
    q = check_probabilities(probabilities, pool_size)
    left_after = pool_size - np.arange(1, len(q) + 1)
    share = (pool_size - len(q)) / np.maximum(left_after, 1)
    return 1 + share * (1 / ((left_after + 1) * q) - 1)


@dataclass(frozen=True)
class MeanLoss:
    """An unbiased estimate of a mean loss, and the means to put an interval around it."""

    losses: FloatArray
    weights: FloatArray
    deviations: FloatArray  # uncorrelated terms, whose mean is distributed as the estimate's error
    unseen: float  # the share of the population that was not drawn

    @classmethod
    def from_draws(cls, losses: FloatArray, q: FloatArray | None, pool_size: Any) -> Self:
        """From draws of probability `q` without replacement, or with None, independent ones."""
        n = len(losses)
        if q is None:
            return cls(losses, np.ones(n), losses - losses.mean(), 1.0)
        weights = lure_weights(q, pool_size)
        # LURE is also a weighted mean of one unbiased estimate for each draw.
        estimates = (losses / q + np.cumsum(losses) - losses) / pool_size
        left_after = np.maximum(pool_size - np.arange(1.0, n + 1), 1)
        shares = pool_size * (pool_size - n) / (left_after * (left_after + 1))
        deviations = shares * (estimates - np.mean(weights * losses))
        return cls(losses, weights, deviations, 1 - n / pool_size)

    @property
    def value(self) -> float:
        return float(np.mean(self.weights * self.losses))

    def share_interval(self, confidence: float) -> tuple[float, float]:
        """For losses of 0 or 1: Wilson's score interval, extended to unequal weights.

        A bound lies z standard errors from the estimate, by the variance that the estimate would
        have if the bound were true. Errors that the sample missed may weigh as much as any row, so
        the upper bound holds even for a model that is confidently wrong.
        """
        n, value, z = len(self.losses), self.value, special.ndtri((1 + confidence) / 2)
        variance, shrink = np.sum(self.deviations**2) / n**2, z**2 * self.unseen / n
        seen = self.weights[self.losses > 0] if value else self.weights
        bounds = []
        for sign, weights in ((-1, seen), (1, self.weights)):
            slope = shrink * (np.sum(weights**2) / np.sum(weights) - 2 * value)
            root = np.sqrt(slope**2 + 4 * (1 + shrink) * z**2 * variance)
            bounds.append(value + (slope + sign * root) / (2 * (1 + shrink)))
        return float(np.clip(bounds[0], 0, 1)), float(np.clip(bounds[1], 0, 1))

    def skewed_interval(self, confidence: float) -> tuple[float, float]:
        """For other losses: Student's interval for the logarithm of the mean."""
        n, value, squares = len(self.losses), self.value, self.deviations**2
        if not squares.any():
            return value, value
        # Satterthwaite's degrees of freedom, which are few if a few losses make the variance.
        roughness = np.sum((squares / squares.sum() - 1 / n) ** 2)
        freedom = 2 / max(roughness, 2 / (n - 1))
        factor = np.exp(t_half_width(squares.sum() / (n * (n - 1)), freedom, confidence) / value)
        return float(value / factor), float(value * factor)


def t_half_width(variance: Any, freedom: float, confidence: float) -> Any:
    """Half of Student's interval, for an estimate of this variance."""
    return special.stdtrit(freedom, (1 + confidence) / 2) * np.sqrt(variance)


def number_format(values: Any) -> str:
    """A fixed-point format with three decimals for shares, and like precision for the rest."""
    magnitudes = np.abs(np.asarray(values, dtype=float))
    largest = magnitudes[np.isfinite(magnitudes)].max(initial=0) or 1
    decimals = 3 if 0.01 <= largest < 10 else max(0, 3 - int(np.floor(np.log10(largest))))
    return f".{decimals}f"


def check_probabilities(probabilities: Any, pool_size: Any) -> FloatArray:
    q = np.asarray(probabilities, dtype=float)
    if q.ndim != 1:
        raise ValueError(f"probabilities must have one value for each row, got shape {q.shape}.")
    if len(bad := np.flatnonzero(~((q > 0) & (q <= 1)))):
        raise ValueError(
            f"probabilities must be above 0 and at most 1, got {q[bad[0]]} at position {bad[0]}. "
            "Pass those that came with the draw."
        )
    if pool_size is None:
        raise ValueError("probabilities need pool_size: the eligible rows at the first draw.")
    check_count(pool_size, "pool_size", minimum=max(1, len(q)))
    return q
