"""From rows in any container to a net's batches, however few the rows are."""

import math
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import replace
from functools import partial
from inspect import Parameter, signature
from typing import Any

import numpy as np
import torch
from scipy import sparse
from skorch.dataset import ValidSplit
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.data import BatchSampler, Dataset, Subset, default_collate, default_convert

from skactive._data.labels import one_for_each_row, stacked
from skactive._data.lazy import LazyRows
from skactive._data.rows import as_frame
from skactive._typing import IntArray, Rows


def as_input(X: Rows, dtype: torch.dtype) -> Rows:
    """X as arrays or tensors whose floats have `dtype`. Text and other objects stay as they are."""
    if isinstance(X, torch.Tensor):
        return X.detach().to(dtype) if X.is_floating_point() else X
    if isinstance(X, LazyRows):
        return replace(X, convert=partial(_from_row, dtype=dtype))
    if isinstance(X, Mapping):
        return {key: as_input(value, dtype) for key, value in X.items()}
    if sparse.issparse(X):
        return sparse.csr_matrix(X, dtype=_numpy_type(dtype))  # skorch needs its rows to be 2-D
    if isinstance(X, np.ndarray):
        return _from_objects(X, dtype) if X.dtype == object else _from_array(X, dtype)
    if isinstance(X, Sequence):
        return _from_objects(X, dtype)
    frame = as_frame(X)
    return X if frame is None else as_input(frame.to_numpy(), dtype)


def as_batch(X: Rows) -> Any:
    """The result of :func:`as_input` as new tensors, which a module is free to write into."""
    if isinstance(X, torch.Tensor):
        return X.clone()
    if isinstance(X, Mapping):
        return {key: as_batch(value) for key, value in X.items()}
    if sparse.issparse(X):
        return torch.from_numpy(X.toarray())
    if isinstance(X[0], Mapping):
        return default_collate(list(X))
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biufc":
        raise TypeError(
            f"A net needs rows of numbers, all of one shape, but got rows like {X[0]!r:.80}. Put "
            "an encoder before it in a Pipeline, or give it a dataset or collate_fn for them. "
            "For a search on a Dataset, pass skorch.helper.SliceDataset(dataset)."
        )
    return torch.from_numpy(X.copy())


def inputs_of(batch: Any) -> Any:
    """X from a loader's batch, which has no y if the rows of its dataset have none."""
    return batch[0] if isinstance(batch, list | tuple) and len(batch) <= 2 else batch


def takes_columns_by_name(module: torch.nn.Module, columns: Sequence[Any]) -> bool:
    """Whether `forward` is written for skorch's way with frames: an argument for each column."""
    arguments = signature(module.forward).parameters
    named = [name for name, one in arguments.items() if one.kind is not Parameter.VAR_KEYWORD]
    return not named or set(columns) <= set(named)


def collate_ragged(rows: Sequence[tuple[Any, Any]]) -> tuple[Any, list[Any]]:
    """A batch whose targets differ in shape, and so stay a list with an entry for each row."""
    X, y = zip(*rows, strict=True)
    return default_collate(list(X)), default_convert(list(y))


def _from_array(X: np.ndarray, dtype: torch.dtype) -> Rows:
    if X.dtype.kind != "f":
        return np.require(X, requirements=["C", "W", "E"])
    values = np.require(X, _numpy_type(dtype), ["C", "W", "E"])
    return torch.from_numpy(values).to(dtype) if dtype == torch.bfloat16 else values


def _from_objects(X: Any, dtype: torch.dtype) -> Rows:
    rows = X.tolist() if isinstance(X, np.ndarray) else list(X)
    if (values := stacked(rows)) is not None:
        return _from_array(values, dtype)
    # skorch would take a list of arrays or texts for several inputs, and not for rows.
    return one_for_each_row([_from_row(row, dtype) for row in rows])


def _from_row(row: Any, dtype: torch.dtype) -> Any:
    if isinstance(row, Mapping):
        return {key: _from_row(value, dtype) for key, value in row.items()}
    values = stacked([row])
    return row if values is None else _from_array(values, dtype)[0]


def _numpy_type(dtype: torch.dtype) -> type:
    types: dict[torch.dtype, type] = {torch.float64: np.float64, torch.float16: np.float16}
    return types.get(dtype, np.float32)


def splittable_rows(split: Any, y: Any) -> IntArray:
    """The rows that `split` can divide: of a stratified one, those whose class fills its folds."""
    rows = np.arange(len(y))
    if not isinstance(split, ValidSplit):
        return rows
    needed = _rows_needed(split.cv)
    if not split.stratified or np.ndim(y) > 1:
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


def is_ragged(dataset: Any) -> bool:
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    return getattr(getattr(dataset, "y", None), "dtype", None) == np.dtype(object)


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, _BatchNorm) for layer in module.modules())


def keep_only_batch(iterator: Any) -> None:
    """Turn `drop_last` off where it would drop every row, and so leave the net untrained."""
    sampler = getattr(iterator, "batch_sampler", None)
    if isinstance(sampler, BatchSampler) and isinstance(sampler.sampler, Sized):
        sampler.drop_last = sampler.drop_last and len(sampler.sampler) >= sampler.batch_size


def avoid_batch_of_one(iterator: Any, n: int) -> None:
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
