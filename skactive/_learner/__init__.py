"""ActiveLearner and its parts."""

from skactive._learner.learner import ActiveLearner
from skactive._learner.pipeline import ActivePipeline
from skactive._learner.stream import StreamLearner
