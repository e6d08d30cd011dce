"""Extrapolating a learning curve: a power law for the error, with a prior on its exponent.

Everything is in log error against doublings of the labels, where a power law is a line. Its
slope is called the *fall*: at 0.1, each doubling takes about a tenth off the error. The constants
were fitted on the development sets of `benchmarks/forecast.py` and on four synthetic ones, and
rounded.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skactive._typing import FloatArray, IntArray

# A point counts for this much of one with twice its labels, as the law only holds locally.
_RECENCY = 0.25
# The prior's fall for a smooth curve. A rough one is a model that more labels will steady.
_BASE_FALL, _FALL_PER_ROUGHNESS = 0.05, 0.7
# By how many standard errors the measured fall must differ from the prior's to get half of its
# greatest weight. A classifier's prior knows more, and so holds out longer.
_CLASSIFIER_EVIDENCE, _REGRESSOR_EVIDENCE = 6, 3
_GREATEST_WEIGHT = 0.8
# The share of the present model's luck, its distance from the line, that does not last.
_PASSING_LUCK = 1 / 3
# Each further doubling gains this much of what the last did, as the error nears its floor.
_SLOWING = 0.9
# The forecast's standard deviation has a fixed part, and parts for the fall and the roughness.
_BASE_DOUBT, _DOUBT_PER_FALL, _DOUBT_PER_ROUGHNESS = 0.06, 1 / 3, 1.7


@dataclass(frozen=True)
class Trend:
    """Where a curve of log errors is heading."""

    fall: float  # over the next doubling
    luck: float  # the present log error, less the line's
    roughness: float  # the root mean square of all such residuals

    @classmethod
    def of_classifier(cls, sizes: IntArray, log_errors: FloatArray, unsettled: float) -> Self:
        """From log errors of shape (1 + resamples, sizes): the audit's, then its resamples'.

        `unsettled` are the rows that have changed from one wrong answer to another, as a share of
        those that are wrong now. They are guesses, which labels cure, where a steady error is
        often noise. This foretells the fall better than the curve of a small audit does.
        """
        return cls._fit(sizes, log_errors, np.log1p(unsettled), _CLASSIFIER_EVIDENCE)

    @classmethod
    def of_regressor(cls, sizes: IntArray, log_errors: FloatArray, movement: float) -> Self:
        """`movement` is the predictions' squared change in the last doubling, over the error.

        If their variance falls as 1 / labels, the next doubling gains half of that. It is taken as
        a limit, or a few wild early fits would promise gains to a model that has settled.
        """
        trend = cls._fit(sizes, log_errors, 0, _REGRESSOR_EVIDENCE)
        limit = np.log1p(movement) / 2
        luck = min(trend.luck, limit / _PASSING_LUCK)
        return cls(min(trend.fall, max(limit - _PASSING_LUCK * luck, 0)), luck, trend.roughness)

    @classmethod
    def _fit(cls, sizes: IntArray, log_errors: FloatArray, more: float, evidence: float) -> Self:
        back = np.log2(sizes[-1] / sizes)
        weights = _RECENCY**back
        falls, levels = np.polyfit(back, log_errors.T, 1, w=np.sqrt(weights))
        residuals = log_errors[0] - levels[0] - falls[0] * back
        roughness = np.sqrt(np.average(residuals**2, weights=weights))
        prior = _BASE_FALL + _FALL_PER_ROUGHNESS * roughness + more
        # The prior has heavy tails: it gives way to a curve that clearly contradicts it.
        surprise, noise = falls[0] - prior, falls[1:].var(ddof=1) + roughness**2
        weight = _GREATEST_WEIGHT * surprise**2 / (surprise**2 + evidence**2 * noise)
        return cls(prior + weight * surprise, residuals[-1], roughness)

    def change(self, doublings: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mean and the standard deviation of the change in log error, that far ahead."""
        reach = (1 - _SLOWING**doublings) / (1 - _SLOWING)
        renewed = np.sqrt(np.minimum(doublings, 1))  # how far new labels have redrawn the luck
        drift = _BASE_DOUBT**2 + (_DOUBT_PER_ROUGHNESS * self.roughness) ** 2
        variance = drift * doublings + (_DOUBT_PER_FALL * self.fall * reach) ** 2
        return -self.fall * reach - _PASSING_LUCK * self.luck * renewed, np.sqrt(variance)
