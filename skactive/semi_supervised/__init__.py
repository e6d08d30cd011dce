"""Classifiers that also learn from unlabelled rows, marked -1 as in scikit-learn."""

from skactive.semi_supervised._assisted import AssistedClassifier
from skactive.semi_supervised._co_training import CoTrainingClassifier
from skactive.semi_supervised._entropy import EntropyRegularizedClassifier
from skactive.semi_supervised._few_shot import FewShotClassifier
from skactive.semi_supervised._screening import ScreeningClassifier

__all__ = [
    "AssistedClassifier",
    "CoTrainingClassifier",
    "EntropyRegularizedClassifier",
    "FewShotClassifier",
    "ScreeningClassifier",
]
