"""Copies of a learner's model, each fitted without some of its labels."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import is_classifier

from skactive._trainer import Trainer
from skactive._trainer.trainer import why_too_few
from skactive._typing import IntArray
from skactive.adapters._model import Model


def fold_models(
    trainer: Trainer, n_folds: int, seed: int = 0
) -> Iterator[tuple[IntArray, Model | None]]:
    """Each fold's positions among the labelled rows, and the model that the other folds give.

    A class of any size is spread evenly over the folds. The model is None where the other folds
    are too few to fit it.
    """
    y = trainer.data.y
    order = np.random.default_rng(seed).permutation(len(y))
    if is_classifier(trainer.estimator) and y.ndim == 1:
        order = order[np.argsort(y[order], kind="stable")]
    for fold in range(min(n_folds, len(y))):
        held_out = np.sort(order[fold::n_folds])
        rest = np.delete(np.arange(len(y)), held_out)
        yield (
            held_out,
            None if why_too_few(trainer.estimator, y[rest], None) else trainer.refit(rest),
        )
