"""Targets in which -1 marks an unlabelled row, and the base class that scores on them."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skactive._typing import BoolArray, FloatArray, IntArray, Rows

UNLABELED = -1


class SemiSupervisedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that takes -1 for "unlabelled", also when it is scored."""

    _takes_unlabeled = True  # so that a learner hands it the unlabelled rows

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label, so that a search ignores those marked -1."""
        labels, is_labeled = split_labels(y, self._marker_in(y))
        if not is_labeled.any():
            raise ValueError("Every y is -1, which means unlabelled. Score on labelled rows.")
        predicted = self.predict(X)
        check_consistent_length(predicted, is_labeled, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labeled]
        return float(accuracy_score(labels, predicted[is_labeled], sample_weight=weights))

    def _marker_in(self, y: Any) -> Any:
        return UNLABELED


def encode_labels(y: Any, known: Sequence[Any] = ()) -> tuple[np.ndarray, IntArray]:
    """The sorted classes, with any that are `known`, and each row's index among them, or -1."""
    labels, is_labeled = split_labels(y)
    if len(classes := joined_classes(labels, known)) < 2:
        raise ValueError(
            f"Fitting needs labelled rows of two classes or more, but y has {len(classes)} class"
            f"{'es' * (not len(classes))}. Label more rows. -1 means unlabelled, so rename a "
            "class that is called -1."
        )
    codes = np.full(len(is_labeled), UNLABELED)
    codes[is_labeled] = np.searchsorted(classes, labels)
    return classes, codes


def joined_classes(labels: np.ndarray, known: Sequence[Any]) -> np.ndarray:
    """The distinct labels and the `known` classes, sorted."""
    if len(labels):
        with warnings.catch_warnings():  # with few labels, most classes do have only one
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(labels)
    if not len(known):
        return np.unique(labels)
    every = [*np.unique(labels).tolist(), *known]
    if len({isinstance(each, str) for each in every}) > 1:
        raise ValueError(
            f"The classes are like {every[0]!r} and {every[-1]!r}. They must be all strings or all "
            "numbers. Name the classes as they are labelled."
        )
    return np.unique(every)


def folded(value: Any) -> Any:
    """What is left of a class's name, however a person or a language model has written it."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"[\s_]+|(?<=\w)-(?=\w)", " ", value)
    text = text.strip(" \"'`*").rstrip(" \"'`*.!").casefold()
    if re.fullmatch(r"[-+]?\d{1,15}(\.\d+)?", text):
        return float(text)
    return {"true": 1, "false": 0}.get(text, text)


def check_wanted(label: Any, y: np.ndarray, wanted_by: str) -> None:
    """Raise if `label` is not of the type of the labels so far, or is one of them misspelt."""
    is_text = isinstance(label, str)
    if len(y) and is_text != (isinstance(y[0], str)):
        raise ValueError(
            f"{wanted_by} wants {label!r}, but the labels are like {y[:1].tolist()[0]!r}. "
            "Give the class as it is taught."
        )
    if is_text and (near := meant_class(label, np.unique(y).tolist())) is not None:
        raise ValueError(f"{wanted_by} wants {label!r}. Did you mean the class {near!r}?")


def meant_class(label: str, classes: list[Any]) -> Any:
    """If `label` is no class, the one that it differs from only by case and outer spaces."""
    spellings = {str(each).strip().casefold(): each for each in classes}
    return None if label in classes else spellings.get(label.strip().casefold())


def checked_weights(sample_weight: Any, codes: IntArray, needs_labels: bool = True) -> FloatArray:
    """A weight for each row, whose `codes` are -1 if it is unlabelled."""
    if sample_weight is None:
        return np.ones(len(codes))
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != codes.shape or (weights < 0).any():
        raise ValueError(
            f"sample_weight must hold a number of at least 0 for each of the {len(codes)} rows, "
            f"unlabelled ones included. It has shape {weights.shape} and minimum {weights.min()}."
        )
    if needs_labels and not weights[codes != UNLABELED].any():
        raise ValueError("The sample_weight of every labelled row is zero. Give some a weight.")
    return weights


def split_labels(y: Any, marker: Any = UNLABELED) -> tuple[np.ndarray, BoolArray]:
    """The real labels, and which rows have one."""
    column = _as_column(y, marker)
    is_labeled = np.asarray(column != marker)
    labels = column[is_labeled]
    if labels.dtype == object:
        labels = _of_one_type(labels)
    assert_all_finite(labels, input_name="y")
    if marker is not None and labels.dtype.kind in "UO" and (labels == str(UNLABELED)).any():
        raise ValueError(
            "y holds the string '-1', which is what an array of strings turns -1 into. To mark "
            "unlabelled rows among strings, use an array with dtype=object, or a list."
        )
    return labels, is_labeled


def _as_column(y: Any, marker: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    is_list = isinstance(y, list | tuple)
    column = column_or_1d(np.array(y, dtype=object) if is_list else y, warn=True)
    if column.dtype == object:
        for position, label in enumerate(column):
            is_class = isinstance(label, str | int | float | np.generic) and label == label
            if not is_class and label is not marker:
                raise ValueError(
                    f"y has {label!r} at position {position}, which is not a class. Mark "
                    "unlabelled rows with -1."
                )
    return column


def _of_one_type(labels: np.ndarray) -> np.ndarray:
    is_text = [isinstance(label, str) for label in labels]
    if any(is_text) and not all(is_text):
        raise ValueError(
            "Unknown label type: y mixes strings with numbers other than -1. Convert the classes "
            "to one of the two."
        )
    return labels if any(is_text) else np.array(labels.tolist())
