"""Copies of a learner's model, each fitted without some of its labels."""

from collections.abc import Callable, Iterator

import numpy as np
from sklearn.base import is_classifier

from skactive._trainer import Trainer
from skactive._trainer.trainer import why_too_few
from skactive._typing import IntArray, Rows
from skactive.adapters._model import Model
from skactive.adapters._pipelines import is_frozen, is_supervised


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
        is_too_few = why_too_few(trainer.estimator, y[rest], None)
        yield held_out, None if is_too_few else trainer.refit(rest)


def sharing_steps(trainer: Trainer) -> tuple[Callable[[Rows], Rows], Trainer]:
    """`Trainer.after_shared_steps`, unless a step would carry a held-out label to other folds."""
    if is_frozen(trainer.estimator) or not any(map(is_supervised, Model(trainer.fitted).steps)):
        return trainer.after_shared_steps()
    return lambda X: X, trainer
