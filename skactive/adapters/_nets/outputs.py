"""Matching a module's outputs with the labels, and checking that they are what they claim."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.base import ClassifierMixin, is_regressor
from sklearn.metrics import accuracy_score
from skorch import NeuralNet, NeuralNetClassifier
from torch import nn

from skactive._data.labels import as_label_maps, is_ignored, stacked, without_tensors
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive.adapters._nets.modules import unwrapped

ELEMENTWISE = (nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss, nn.PoissonNLLLoss)
MULTICLASS = (nn.CrossEntropyLoss, nn.NLLLoss)
BINARY = (nn.BCEWithLogitsLoss, nn.BCELoss)


def assign_columns(
    classes: np.ndarray, width: int, ignored: int | None
) -> tuple[np.ndarray, IntArray]:
    """The classes, sorted, and the output of the module that stands for each.

    With as many classes as outputs they go in order. With fewer, whole numbers that could be
    column numbers keep their column, and other labels take the first ones. The criterion's
    `ignored` index is neither a class nor a column.
    """
    classes, columns = classes[~is_ignored(classes, ignored)], np.arange(width)
    columns = columns[columns != ignored]
    if len(classes) > len(columns):
        besides = "" if ignored is None else f", besides the criterion's ignore_index={ignored}"
        raise ValueError(
            f"There are {len(classes)} classes, {classes.tolist()}, but the net has outputs for "
            f"only {len(columns)}{besides}. Give its last layer an output for each class, in a "
            "NeuralNetClassifier."
        )
    keep_column = len(classes) < len(columns) and classes.dtype.kind in "iuf"
    keep_column = keep_column and bool(np.isin(classes, columns).all())
    order = np.argsort(classes)
    return classes[order], classes[order].astype(np.intp) if keep_column else columns[order]


def encode(y: np.ndarray, classes: np.ndarray, columns: IntArray, ignored: int | None) -> IntArray:
    """The column of each label. The `ignored` one stays as it is."""
    labels, index = np.unique(y, return_inverse=True)
    column_of = dict(zip(classes.tolist(), columns.tolist(), strict=True))
    column_of |= dict.fromkeys(labels[is_ignored(labels, ignored)].tolist(), ignored)
    if unknown := set(labels.tolist()) - set(column_of):
        raise ValueError(
            f"The label {unknown.pop()!r} is not among the net's classes, {classes.tolist()}. "
            "List every class in the net's `classes`, in the order of its outputs."
        )
    return np.array([column_of[label] for label in labels.tolist()], dtype=np.int64)[index]


def channel_axes(output: tuple[int, ...], target: tuple[int, ...]) -> list[int]:
    """Which of the first and last axes of a row's output could be the one that its target lacks."""
    return [axis for axis, rest in ((1, output[1:]), (-1, output[:-1])) if rest == target]


def singleton_axis(output: tuple[int, ...], target: tuple[int, ...]) -> int | None:
    """The axis of length 1 that a map of numbers lacks, if the shapes differ in only that."""
    return {(*target, 1): -1, (1, *target): 1}.get(output) if target else None


def class_axis(output: tuple[int, ...], candidates: list[int]) -> int:
    """The one candidate, or else the axis on which torch puts an image's classes."""
    if len(candidates) == 1:
        return candidates[0]
    if len(output) > 2 or output == (1, 1):
        return 1
    raise ValueError(
        f"The net gives outputs of shape {output} for a row, and either axis could be the classes. "
        "Pad the rows to a length other than the number of classes, which must be the width of "
        "the module's last layer."
    )


def map_probabilities(net: Any, output: Any) -> torch.Tensor:
    """The probabilities of each pixel or token, with the classes on the last axis."""
    criterion, axis = unwrapped(net.criterion_), net.channel_axis_
    is_plain = not isinstance(net, NeuralNetClassifier)
    if callable(net.predict_nonlinearity) and not is_plain:
        output = net.predict_nonlinearity(output)
    elif isinstance(criterion, nn.CrossEntropyLoss):  # skorch's softmax is over the last axis
        output = output.softmax(dim=axis)
    elif isinstance(criterion, nn.BCEWithLogitsLoss):
        output = output.sigmoid()
    elif isinstance(criterion, nn.NLLLoss) and is_plain:  # a classifier takes the log itself
        output = output.exp()
    p = output.unsqueeze(-1) if axis is None else output.movedim(axis, -1)
    return torch.cat([1 - p, p], dim=-1) if p.shape[-1] == 1 else p


def reshape_for_criterion(criterion: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """A hook for torch's own losses, which want the classes first, or one shape for both."""
    stock = [kind.forward for kind in (*MULTICLASS, *BINARY, *ELEMENTWISE)]
    if type(unwrapped(criterion)).forward not in stock or len(args) != 2:
        return None
    output, target = args
    if not isinstance(unwrapped(criterion), MULTICLASS):
        return (output, target.reshape_as(output)) if output.numel() == target.numel() else None
    is_last = channel_axes(output.shape[1:], target.shape[1:]) == [-1]
    return (output.movedim(-1, 1), target) if is_last else None


def restricted(p: FloatArray, columns: IntArray) -> FloatArray:
    """The probabilities of these columns, given that the class is one of them."""
    if len(columns) == p.shape[-1]:
        return p if (np.diff(columns) > 0).all() else p[..., columns]
    kept = np.maximum(p[..., columns], np.finfo(p.dtype).tiny)
    return kept / kept.sum(axis=-1, keepdims=True)


def check_finite(outputs: FloatArray) -> None:
    if not np.isfinite(outputs).all():
        raise ValueError(
            "The net's outputs contain NaN or infinity. If the rows have missing values, put an "
            "imputer before the net in a Pipeline."
        )


def check_probabilities(p: FloatArray, criterion: Any, is_map: bool) -> None:
    """Raise unless the last axis of `p` is a distribution over classes."""
    check_finite(p)
    if not is_map and (p.ndim != 2 or p.shape[1] < 2):
        raise ValueError(
            f"A classifier needs an output for each class, but the net's rows have shape "
            f"{p.shape[1:]}. For one logit, use NeuralNetBinaryClassifier."
        )
    if p.min() >= -1e-6 and np.abs(p.sum(axis=-1) - 1).max() < 0.02:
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
    if own != row_shape and isinstance(criterion, ELEMENTWISE):
        raise ValueError(
            f"The net gives outputs of shape {row_shape} for a row, but the targets have shape "
            f"{own}. Change the module's last layer to match."
        )
    return y


def has_criterion(net: Any, kinds: Any) -> bool:
    """Whether the net's criterion, a class or an instance, is of one of these kinds."""
    criterion = net.criterion
    return issubclass(criterion if isinstance(criterion, type) else type(criterion), kinds)


def criterion_of(net: Any) -> Any:
    """The criterion as an instance, whether or not the net is initialized."""
    if hasattr(net, "criterion_"):
        return net.criterion_
    return NeuralNet.initialized_instance(net, net.criterion, net.get_params_for("criterion"))


def ignore_index(net: Any) -> int | None:
    return getattr(criterion_of(net), "ignore_index", None)


def takes_label_maps(net: Any) -> bool:
    has_class_loss = has_criterion(net, (*MULTICLASS, *BINARY))
    return isinstance(net, ClassifierMixin) or (has_class_loss and not is_regressor(net))


def as_maps(y: Any) -> np.ndarray:
    """Targets as one array, whatever holds each row's."""
    return np.asarray(without_tensors(y) if (maps := as_label_maps(y, len(y))) is None else maps)


def map_accuracy(net: Any, X: Rows, y: Any) -> float:
    """The share of pixels or tokens that are right, of those on which the net is trained."""
    labels = as_maps(y)
    return map_score(accuracy_score, labels, net.predict(X), ~is_ignored(labels, ignore_index(net)))


def map_score(
    metric: Callable[..., float],
    y: np.ndarray,
    predicted: np.ndarray,
    counted: BoolArray | None,
    sample_weight: Any = None,
) -> float:
    """A metric over the `counted` pixels or tokens. `sample_weight` has a value for each row."""
    if y.squeeze().shape != predicted.squeeze().shape:
        raise ValueError(
            f"y has shape {y.shape}, but the predictions have shape {predicted.shape}. Pass "
            "targets like those that the net was trained on."
        )
    weights = np.broadcast_to(True if counted is None else counted, y.shape).reshape(len(y), -1)
    if sample_weight is not None:
        weights = weights * np.reshape(sample_weight, (-1, 1))
    return metric(y.ravel(), predicted.ravel(), sample_weight=weights.ravel())
