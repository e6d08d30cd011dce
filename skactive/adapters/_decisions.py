"""Adapters for classifiers whose probabilities need correcting before they measure uncertainty."""

from typing import Any

import numpy as np

from skactive._typing import FloatArray, Rows
from skactive.adapters._base import ModelAdapter
from skactive.adapters._pipelines import is_a


class ThresholdAdapter(ModelAdapter):
    """Classifiers with a threshold of their own, at which they are most uncertain."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseThresholdClassifier")

    @property
    def has_probabilities(self) -> bool:
        return super().has_probabilities and self.estimator.response_method != "decision_function"

    @property
    def has_confidence(self) -> bool:
        return True

    def probabilities(self, X: Rows) -> FloatArray:
        """The model's probabilities, with the odds scaled so that its threshold lies at a half."""
        if self._threshold is None or not self.has_probabilities:
            return super().probabilities(X)
        scales = np.array([self._threshold, 1 - self._threshold])[:: self._sign]
        odds = super().probabilities(X) * np.maximum(scales, 1e-12)
        return odds / odds.sum(axis=1, keepdims=True)

    def decisions(self, X: Rows) -> FloatArray:
        return super().decisions(X) - [0, self._sign * (self._threshold or 0)]

    @property
    def _threshold(self) -> float | None:
        """None for "auto", which is the usual boundary."""
        model = self.estimator
        threshold = model.best_threshold_ if hasattr(model, "best_threshold_") else model.threshold
        return None if isinstance(threshold, str) else threshold

    @property
    def _sign(self) -> int:
        """-1 if the threshold is on the first class, not the second."""
        return -1 if self._positive_label() == self.estimator.classes_[0] else 1

    def _positive_label(self) -> Any:
        if hasattr(self.estimator, "pos_label"):
            return self.estimator.pos_label
        # A tuned model takes it from its metric, and keeps it nowhere public.
        return self.estimator._curve_scorer._get_pos_label()


class PropagationAdapter(ModelAdapter):
    """Label propagation and label spreading."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_a(estimator, "BaseLabelPropagation")

    def probabilities(self, X: Rows) -> FloatArray:
        with np.errstate(invalid="ignore"):
            p = self.estimator.predict_proba(X)
        # A row that no label reaches gets 0 / 0. For it, every class is as likely.
        return np.where(np.isnan(p), 1 / p.shape[1], p)
