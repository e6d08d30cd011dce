"""Making a skorch net behave as scikit-learn's estimators do, in a subclass of the user's class."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import is_classifier, is_regressor
from skorch import NeuralNet, NeuralNetBinaryClassifier
from skorch.dataset import Dataset
from skorch.utils import is_dataset, to_device
from torch.utils.data import DataLoader, Subset, default_collate

from skactive._checks import check_count
from skactive._data import align, as_rows, column_names, n_rows, take
from skactive._data.labels import without_tensors
from skactive._data.rows import as_frame
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._nets import batches, modules, outputs

NO_WEIGHTS = (
    "A skorch net takes no sample_weight. Weight the classes with criterion__weight, or put the "
    "weights in a dict X and use them in get_loss."
)


class NetMixin(NeuralNet):
    """Any labels, any container, a seed, and fits that start from the module as it was given.

    While it trains it is a stock net to its callbacks, whose labels are column numbers.
    """

    #: The classes from which :func:`subclass` made this one, since pickle cannot find it by name.
    _made_from: tuple[type, type] | None = None
    is_training_ = False
    labels_: np.ndarray | None = None
    label_columns_: IntArray
    has_flat_targets_ = True
    empty_frame_: Rows = None

    def __init__(self, *args: Any, random_state: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.random_state = random_state

    def fit(self, X: Rows, y: Any = None, **fit_params: Any) -> Self:
        """Train from the initial weights, or with `warm_start` from the present ones."""
        with modules.seeded(self.device, self._seed()):
            return super().fit(X, y, **fit_params)

    def partial_fit(self, X: Rows, y: Any = None, classes: Any = None, **fit_params: Any) -> Self:
        """Train for `max_epochs` more epochs. The first call may list all the `classes`."""
        if "sample_weight" in fit_params:
            raise TypeError(NO_WEIGHTS)
        with modules.seeded(self.device, self._seed(offset=1 + len(self.history or ()))):
            if not self.initialized_:
                self.initialize()
            if self.empty_frame_ is None and as_frame(X) is not None:
                self.empty_frame_ = deepcopy(take(X, slice(0)))
            rows = self._as_input(self._as_rows(X))
            return super().partial_fit(rows, y, _classes=classes, **fit_params)

    def fit_loop(self, X: Rows, y: Any = None, *args: Any, **fit_params: Any) -> Self:
        # Not earlier: a callback may rebuild the module when training begins.
        targets = self._as_targets(X, y, fit_params.pop("_classes", None))
        self.is_training_ = True
        try:
            with modules.casting_integers(self.module_):
                super().fit_loop(X, targets, *args, **fit_params)
        finally:
            self.is_training_ = False
        if not all(map(_is_finite, self.module_.parameters())):
            raise ValueError(
                "Training left NaN or infinity in the net's weights. Lower lr, scale the inputs "
                "and targets, and impute missing values."
            )
        return self

    @property
    def classes_(self) -> np.ndarray:
        if self.is_training_ or not (is_classifier(self) and self.initialized_):
            return super().classes_
        return self.labels_ if self.labels_ is not None else np.sort(self._classes_or(None))

    def predict_proba(self, X: Rows) -> FloatArray:
        """A classifier's probability for each of `classes_`; for other nets, the outputs."""
        if self.is_training_:
            return super().predict_proba(X)
        with self.evaluating():
            return self.decoded(super().predict_proba(X))

    def predict(self, X: Rows) -> np.ndarray:
        """A classifier's labels; for other nets, the outputs."""
        if self.is_training_ or not is_classifier(self):
            return super().predict(X)
        p = self.predict_proba(X)
        if isinstance(self, NeuralNetBinaryClassifier):
            return self.classes_[(p[:, 1] > self.threshold).astype(int)]
        return self.classes_[p.argmax(axis=1)]

    def evaluating(self) -> AbstractContextManager[None]:
        """The context in which to run the fitted module."""
        self.check_is_fitted()
        return modules.evaluating(self.module_, self.device, self._seed())

    def decoded(self, values: FloatArray) -> FloatArray:
        """The module's outputs, after its non-linearity, in the terms of the user's labels."""
        if not is_classifier(self):
            outputs.check_finite(values)
            return values[:, 0] if self.has_flat_targets_ and values.shape[1:] == (1,) else values
        outputs.check_probabilities(values, self.criterion_)
        if self.labels_ is None:  # trained elsewhere, where labels are column numbers
            self._assign_columns(np.arange(values.shape[1]), values.shape[1])
        return outputs.restricted(values, self.label_columns_)

    def forward_iter(self, X: Rows, training: bool = False, device: Any = "cpu") -> Iterator[Any]:
        rows = self._as_rows(X)
        if training or is_dataset(rows) or not self._has_default_loader():
            yield from super().forward_iter(self._as_input(rows), training, device)
            return
        # A DataLoader would fetch and stack the rows one by one, many times slower than slices.
        size = self.get_params_for("iterator_valid").get("batch_size", self.batch_size)
        size = n_rows(rows) if size == -1 else size
        dtype = modules.float_type(self.module_)
        for start in range(0, n_rows(rows), size):
            batch = batches.as_batch(
                batches.as_input(take(rows, slice(start, start + size)), dtype)
            )
            yield to_device(self.evaluation_step((batch, None)), device)

    def initialize(self) -> Self:
        self.labels_ = self.empty_frame_ = None
        return super().initialize()

    def initialized_instance(self, instance_or_cls: Any, kwargs: dict[str, Any]) -> Any:
        instance = super().initialized_instance(instance_or_cls, kwargs)
        return deepcopy(instance) if instance is instance_or_cls else instance

    def get_split_datasets(self, X: Rows, y: Any = None, **fit_params: Any) -> tuple[Any, Any]:
        if y is None or len(rows := batches.splittable_rows(self.train_split, y)) == len(y):
            return super().get_split_datasets(X, y, **fit_params)
        return batches.split_some(self.train_split, self.get_dataset(X, y), y, rows)

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        needs_pairs = training and hasattr(dataset, "__len__")
        needs_pairs = needs_pairs and batches.has_batch_norm(self.module_)
        if needs_pairs and len(dataset) == 1:
            dataset = Subset(dataset, [0, 0])
        iterator = super().get_iterator(dataset, training)
        if training:
            batches.keep_only_batch(iterator)
        if needs_pairs:
            batches.avoid_batch_of_one(iterator, len(dataset))
        if getattr(iterator, "collate_fn", None) is default_collate and _is_ragged(dataset):
            iterator.collate_fn = batches.collate_ragged
        return iterator

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[type, ...], dict[str, Any]]:
        return _blank, vars(type(self)).get("_made_from") or (type(self),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        # skorch pickles the module apart, so that a GPU's weights load without one. That fails
        # for a class defined in a notebook, which joblib could otherwise send to its workers.
        state = dict(vars(self)) if str(self.device) == "cpu" else super().__getstate__()
        return {**state, "is_training_": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "__cuda_dependent_attributes__" in state:
            super().__setstate__(state)
        else:
            self.__dict__ = state

    def _seed(self, offset: int = 0) -> int | None:
        check_count(self.random_state, "The net's random_state", minimum=0, optional=True)
        return None if self.random_state is None else int(self.random_state) + offset

    def _as_rows(self, X: Rows) -> Rows:
        """Rows that can be sliced, with a frame's columns as they were in training."""
        if is_dataset(X):
            return X
        if as_frame(X) is None:
            return as_rows(X)
        X = X if self.empty_frame_ is None else align(X, self.empty_frame_)
        columns, frame = column_names(X), as_frame(X)
        if self.dataset is not Dataset and hasattr(X, "iloc"):
            return X
        if columns and batches.takes_columns_by_name(self.module_, columns):
            return {name: frame.get_column(name).to_numpy()[:, None] for name in columns}
        return frame.to_numpy()

    def _as_input(self, X: Rows) -> Rows:
        if is_dataset(X) or hasattr(X, "iloc"):  # a frame gets here only for the user's dataset
            return X
        return batches.as_input(X, modules.float_type(self.module_))

    def _as_targets(self, X: Rows, y: Any, classes: Any) -> Any:
        """`y` as the criterion takes it. A few rows are run first, to see what the module gives."""
        if y is None:
            return None
        dtype = modules.float_type(self.module_)
        if not (is_classifier(self) or is_regressor(self)):
            self.has_flat_targets_ = False
            return batches.as_input(y, dtype)
        with self.evaluating():
            seen = super().predict_proba(Subset(X, [0]) if is_dataset(X) else take(X, slice(8)))
        if is_classifier(self):
            outputs.check_probabilities(seen, self.criterion_)
            columns = self._encoded(np.asarray(without_tensors(y)), classes, seen.shape[1])
            is_binary = isinstance(self, NeuralNetBinaryClassifier)
            return batches.as_input(columns.astype(float), dtype) if is_binary else columns
        targets = batches.as_input(outputs.as_numbers(y), dtype)
        self.has_flat_targets_ = targets.ndim == 1
        return outputs.shaped_like(targets, seen.shape[1:], self.criterion_)

    def _encoded(self, y: np.ndarray, classes: Any, width: int) -> IntArray:
        if y.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"A classifier needs one label for each row, but y has shape {y.shape}. For other "
                "targets, use skactive.nn.LearningLossNet or skorch's plain NeuralNet."
            )
        if self.labels_ is None:
            self._assign_columns(np.unique(y if classes is None else classes), width)
        return outputs.encode(y.ravel(), self.classes_, self.label_columns_)

    def _assign_columns(self, seen: np.ndarray, width: int) -> None:
        self.labels_, self.label_columns_ = outputs.assign_columns(self._classes_or(seen), width)

    def _classes_or(self, seen: np.ndarray | None) -> np.ndarray:
        """The declared classes, else those `seen`, else one for each output of the module."""
        declared = getattr(self, "classes", None)
        if declared is not None and len(declared):
            return np.asarray(declared)
        if seen is not None:
            return seen
        trained_on = getattr(self, "classes_inferred_", np.arange(0))
        return np.arange(max(2, modules.guess_n_outputs(self.module_, len(trained_on))))

    def _has_default_loader(self) -> bool:
        """Whether the user's batches would be plain slices of the rows."""
        own = (vars(kind) for kind in type(self).__mro__ if kind not in (NeuralNet, NetMixin))
        methods = {"forward_iter", "get_dataset", "get_iterator"}
        return (
            self.dataset is Dataset
            and self.iterator_valid is DataLoader
            and "collate_fn" not in self.get_params_for("iterator_valid")
            and all(map(methods.isdisjoint, own))
        )


@cache
def subclass(mixin: type, base: type) -> type:
    """The user's class with `mixin` in front of it, under the same name."""
    if issubclass(base, mixin):
        return base
    base = (vars(base).get("_made_from") or (base,))[-1]
    bases = (mixin, base) if base is not NeuralNet else (mixin,)
    return type(base.__name__, bases, {"_made_from": (mixin, base), "__module__": __name__})


def _blank(*kinds: type) -> Any:
    return object.__new__(subclass(*kinds) if len(kinds) == 2 else kinds[0])


def _is_finite(weights: torch.Tensor) -> bool:
    return torch.nn.parameter.is_lazy(weights) or bool(weights.isfinite().all())


def _is_ragged(dataset: Any) -> bool:
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    return getattr(getattr(dataset, "y", None), "dtype", None) == np.dtype(object)
