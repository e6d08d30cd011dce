"""Models that predict several labels or numbers for each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from skactive._models.steps import is_a
from skactive._typing import FloatArray


def takes_several(estimator: Any) -> bool:
    """Whether the model can be fitted on a y with several columns."""
    tags = get_tags(estimator)
    return tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", False)


def fits_each_apart(estimator: Any) -> bool:
    """Whether each output gets its own model, which then needs two classes of its own."""
    return is_a(estimator, "_MultiOutputEstimator", "_BaseChain")


def aligned(
    columns: Sequence[FloatArray], classes: Sequence[np.ndarray], known: np.ndarray | None = None
) -> FloatArray:
    """Each output's (n, its classes) as one (n, outputs, all classes). Others get 0.

    `known` are all the classes, sorted. By default they are those that any output has.
    """
    known = np.unique(np.concatenate(classes)) if known is None else known
    joined = np.zeros((len(columns[0]), len(columns), len(known)))
    for output, (values, own) in enumerate(zip(columns, classes, strict=True)):
        joined[:, output, np.searchsorted(known, own)] = values
    return joined


def mean_over_outputs(scores: FloatArray) -> FloatArray:
    """One score for each row, from (n,) or (n, outputs)."""
    return scores if scores.ndim == 1 else scores.mean(axis=1)
