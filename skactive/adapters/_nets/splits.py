"""Keeping skorch's validation split and batches working on a handful of labels."""

import math
from collections.abc import Callable, Sized
from typing import Any

import numpy as np
from skorch.dataset import ValidSplit
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.data import BatchSampler, Dataset, Subset

from skactive._typing import IntArray


def splittable_rows(split: Any, y: Any) -> IntArray:
    """The rows that `split` can divide: of a stratified one, those whose class fills its folds."""
    rows = np.arange(len(y))
    if not isinstance(split, ValidSplit):
        return rows
    needed = _rows_needed(split.cv)
    if not split.stratified:
        return rows if len(rows) >= needed else rows[:0]
    _, index, counts = np.unique(y, return_inverse=True, return_counts=True)
    is_common = counts >= needed
    return rows[is_common[index]] if is_common.sum() > 1 else rows[:0]


def split_some(
    split: Callable[..., tuple[Subset, Subset]], dataset: Any, y: Any, rows: IntArray
) -> tuple[Dataset, Dataset]:
    """Divide `rows` alone, and train on the others too.

    With none to divide, the training rows also validate, since callbacks may watch `valid_loss`.
    """
    if not len(rows):
        return dataset, dataset
    held_out = rows[split(Subset(dataset, rows.tolist()), y[rows])[1].indices]
    kept = np.setdiff1d(np.arange(len(y)), held_out)
    return Subset(dataset, kept.tolist()), Subset(dataset, held_out.tolist())


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, _BatchNorm) for layer in module.modules())


def keep_only_batch(iterator: Any) -> None:
    """Turn `drop_last` off where it would drop every row, and so leave the net untrained."""
    sampler = getattr(iterator, "batch_sampler", None)
    if isinstance(sampler, BatchSampler) and isinstance(sampler.sampler, Sized):
        sampler.drop_last = sampler.drop_last and len(sampler.sampler) >= sampler.batch_size


def avoid_lone_row(iterator: Any, n: int) -> None:
    """Widen the batches until the last has more than one row. Dropping it would lose a label."""
    sampler = getattr(iterator, "batch_sampler", None)
    if isinstance(sampler, BatchSampler) and not sampler.drop_last:
        while n > 1 and n % sampler.batch_size == 1:
            sampler.batch_size += 1


def _rows_needed(cv: Any) -> int:
    size = getattr(cv, "test_size", None) or getattr(cv, "n_splits", cv)
    if isinstance(size, float) and 0 < size < 1:
        return math.ceil(1 / min(size, 1 - size))
    return int(size) if isinstance(size, int | float | np.integer) else 5
