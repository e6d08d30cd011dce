"""What the classifiers that buy features share: their result, and how they read their data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._checks import is_na
from skactive._typing import BoolArray, FloatArray, IntArray, Rows, Seed
from skactive.afa._columns import Columns, fit_columns, read_table


@dataclass(frozen=True, eq=False)
class Acquisition:
    """What :meth:`AFAClassifier.acquire` bought, and what it concluded.

    Attributes
    ----------
    mask : bool ndarray of shape (n_samples, n_features)
        The cells that the prediction used.
    cost : ndarray of shape (n_samples,)
        What each row spent.
    proba : ndarray of shape (n_samples, n_classes)
        The class probabilities, in the order of `classes_`.
    order : int ndarray of shape (n_samples, n_groups)
        The features, or positions in `groups_`, in the order bought and padded with -1.
    prediction : ndarray of shape (n_samples,)
        The class that `predict` gives: the likeliest, or with `mistake_costs` the safest.
    """

    mask: BoolArray
    cost: FloatArray
    proba: FloatArray
    order: IntArray
    prediction: Any = None


class TrainingData(NamedTuple):
    """The arguments of `fit`, as numbers."""

    columns: Columns
    values: FloatArray
    classes: np.ndarray
    y: IntArray


class BaseAcquirer(ClassifierMixin, BaseEstimator, ABC):
    """A classifier that predicts from the cells that its `acquire` chooses."""

    _columns: Columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_columns")

    @abstractmethod
    def acquire(self, X: Rows) -> Acquisition:
        """Buy features for each row, with `X` as the oracle, and predict from them."""

    def predict(self, X: Rows) -> np.ndarray:
        """The class of each row, from the cells of `X` that the policy buys."""
        return self.acquire(X).prediction

    def predict_proba(self, X: Rows) -> FloatArray:
        """Class probabilities, from the cells of `X` that the policy buys."""
        return self.acquire(X).proba

    def _read(self, X: Rows, y: Any) -> TrainingData:
        table = read_table(X)
        columns = fit_columns(table)
        values = columns.encode(table)
        classes, codes = np.unique(self._read_labels(y, len(values)), return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]}, but at least two are needed.")
        return TrainingData(columns, values, classes, codes)

    def _read_labels(self, y: Any, n_rows: int) -> np.ndarray:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        if len(y) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows, but y has {len(y)} labels. Give one for each row."
            )
        if y.dtype.kind in "fO" and (missing := [i for i, label in enumerate(y) if is_na(label)]):
            raise ValueError(f"y is NaN or None at position {missing[0]}. Drop rows with no label.")
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        return y

    def _encode(self, X: Rows) -> FloatArray:
        check_is_fitted(self)
        table = read_table(X, numeric=not self._columns.categorical.any())
        validate_data(self, X, skip_check_array=True, reset=False)
        return self._columns.encode(table)


def code_labels(y: np.ndarray, classes: np.ndarray) -> IntArray:
    """Each label's position among the `classes` that a model was fitted on."""
    codes = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in y.tolist() if label not in codes]:
        raise ValueError(f"y has the class {unknown[0]!r}, but fit saw only {list(codes)}.")
    return np.array([codes[label] for label in y.tolist()])


def read_seed(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def read_device(device: Any) -> torch.device:
    try:
        return torch.empty(0, device=torch.device(device)).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"device={device!r} cannot be used ({reason}). Try 'cpu'.") from error
