"""Matching a module's outputs with the labels, and checking that they are what they claim."""

from typing import Any

import numpy as np
from torch import nn

from skactive._data.labels import stacked, without_tensors
from skactive._typing import FloatArray, IntArray

_ELEMENTWISE = (nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss, nn.PoissonNLLLoss)


def assign_columns(classes: np.ndarray, width: int) -> tuple[np.ndarray, IntArray]:
    """The classes, sorted, and the output of the module that stands for each.

    With as many classes as outputs they go in order. With fewer, whole numbers that could be
    column numbers keep their column, and other labels take the first ones.
    """
    if len(classes) > width:
        raise ValueError(
            f"There are {len(classes)} classes, {classes.tolist()}, but the net has outputs for "
            f"only {width}. Give its last layer an output for each class, in a NeuralNetClassifier."
        )
    keep_column = len(classes) < width and classes.dtype.kind in "iuf"
    keep_column = keep_column and bool(np.isin(classes, np.arange(width)).all())
    order = np.argsort(classes)
    return classes[order], classes[order].astype(np.intp) if keep_column else order


def encode(y: np.ndarray, classes: np.ndarray, columns: IntArray) -> IntArray:
    """The column of each label."""
    column_of = dict(zip(classes.tolist(), columns.tolist(), strict=True))
    if unknown := set(y.tolist()) - set(column_of):
        raise ValueError(
            f"The label {unknown.pop()!r} is not among the net's classes, {classes.tolist()}. "
            "List every class in the net's `classes`, in the order of its outputs."
        )
    return np.array([column_of[label] for label in y.tolist()], dtype=np.int64)


def restricted(p: FloatArray, columns: IntArray) -> FloatArray:
    """The probabilities of these columns, given that the class is one of them."""
    if len(columns) == p.shape[1]:
        return p if (np.diff(columns) > 0).all() else p[:, columns]
    kept = np.maximum(p[:, columns], np.finfo(p.dtype).tiny)
    return kept / kept.sum(axis=1, keepdims=True)


def check_finite(outputs: FloatArray) -> None:
    if not np.isfinite(outputs).all():
        raise ValueError(
            "The net's outputs contain NaN or infinity. If the rows have missing values, put an "
            "imputer before the net in a Pipeline."
        )


def check_probabilities(p: FloatArray, criterion: Any) -> None:
    """Raise unless each row of `p` is a distribution over classes."""
    check_finite(p)
    if p.ndim != 2 or p.shape[1] < 2:
        raise ValueError(
            f"A classifier needs an output for each class, but the net's rows have shape "
            f"{p.shape[1:]}. For one logit, use NeuralNetBinaryClassifier."
        )
    if p.min() >= -1e-6 and np.abs(p.sum(axis=1) - 1).max() < 0.02:
        return
    raise ValueError(
        f"The net's outputs are not probabilities: with criterion={type(criterion).__name__}, "
        f"they run from {p.min():.3g} to {p.max():.3g}. If the module returns logits or "
        "log-probabilities, set criterion=torch.nn.CrossEntropyLoss (BCEWithLogitsLoss for a "
        "binary net). With a criterion of your own, set predict_nonlinearity."
    )


def as_numbers(y: Any) -> FloatArray:
    """A regressor's targets as one array."""
    y = without_tensors(y)
    is_listed = isinstance(y, list) or (y := np.asarray(y)).dtype == object
    if (values := stacked(y) if is_listed else y) is None:
        raise ValueError(
            "A regressor needs targets that are numbers, of one shape for every row. For others, "
            "use skactive.nn.LearningLossNet or skorch's plain NeuralNet."
        )
    return values.astype(float)


def shaped_like(y: Any, row_shape: tuple[int, ...], criterion: Any) -> Any:
    """A regressor's targets in the shape of its outputs, so that the loss does not broadcast."""
    own = tuple(y.shape[1:])
    if {own, row_shape} == {(), (1,)}:
        return y.reshape(len(y), *row_shape)
    if own != row_shape and isinstance(criterion, _ELEMENTWISE):
        raise ValueError(
            f"The net gives outputs of shape {row_shape} for a row, but the targets have shape "
            f"{own}. Change the module's last layer to match."
        )
    return y
