"""skorch nets that learn to predict their own loss, for the `"learning_loss"` strategy."""

from skactive._checks import require

require("torch", extra="torch", needed_by="skactive.nn")
require("skorch", extra="torch", needed_by="skactive.nn")

from skactive.adapters._nets.loss_prediction import ranking_loss  # noqa: E402
from skactive.nn._learning_loss import (  # noqa: E402
    LearningLossClassifier,
    LearningLossNet,
    LearningLossRegressor,
)

__all__ = ["LearningLossClassifier", "LearningLossNet", "LearningLossRegressor", "ranking_loss"]
