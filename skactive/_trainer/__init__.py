"""The labelled data, and the one way in which any model is fitted on it."""

from skactive._trainer.data import LabeledData
from skactive._trainer.trainer import Trainer
