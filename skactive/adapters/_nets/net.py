"""Making a skorch net behave as scikit-learn's estimators do, in a subclass of the user's class."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import deepcopy
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if
from skorch import NeuralNet, NeuralNetBinaryClassifier, NeuralNetClassifier
from skorch.dataset import Dataset
from skorch.utils import is_dataset, to_device, to_numpy
from torch.utils.data import DataLoader, Subset, default_collate

from skactive._checks import check_count
from skactive._data import align, as_rows, column_names, loaded, n_rows, take
from skactive._data.labels import as_label_maps, is_ignored, is_label_maps, without_tensors
from skactive._data.rows import as_frame
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive.adapters._nets import batches, modules, outputs
from skactive.adapters._nets.outputs import (
    has_criterion,
    ignore_index,
    map_accuracy,
    map_score,
    takes_label_maps,
)

NO_WEIGHTS = (
    "A skorch net takes no sample_weight. Weight the classes with criterion__weight, or put the "
    "weights in a dict X and use them in get_loss."
)


class NetMixin(NeuralNet):
    """Any labels, any container, a seed, and fits that start from the module as it was given.

    While it trains it is a stock net to its callbacks, whose labels are column numbers. A plain
    net becomes a classifier if its targets are label maps: a class for each pixel or token.
    """

    #: The classes from which :func:`subclass` made this one, since pickle cannot find it by name.
    _made_from: tuple[type, type] | None = None
    is_training_ = False
    labels_: np.ndarray | None = None
    label_columns_: IntArray
    declared_classes_: Any = None  # the learner's, for a plain net
    has_flat_targets_ = True
    has_label_maps_: bool | None = False  # None until targets or outputs show it
    channel_axis_: int | None = None  # the axis of the outputs that label maps or depth maps lack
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
            with modules.casting_integers(self.module_), self._training_on_maps():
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
        has_classes = is_classifier(self) or (
            self.has_label_maps_ is None and takes_label_maps(self)
        )
        if self.is_training_ or not (has_classes and self.initialized_):
            return super().classes_
        if self.labels_ is not None:
            return self.labels_
        classes = np.sort(self._classes_or(None))
        return classes[~is_ignored(classes, ignore_index(self))]

    def predict_proba(self, X: Rows) -> FloatArray:
        """A classifier's probability for each of `classes_`, on the last axis; else the outputs."""
        if self.is_training_:
            return super().predict_proba(X)
        with self.evaluating():
            return self.decoded(super().predict_proba(X))

    def predict(self, X: Rows) -> np.ndarray:
        """A classifier's labels; for other nets, the outputs."""
        if self.finds_label_maps(X) and is_classifier(self):
            return self._predict_maps(X)
        if self.is_training_ or not is_classifier(self):
            return super().predict(X)
        p = self.predict_proba(X)
        if isinstance(self, NeuralNetBinaryClassifier):
            return self.classes_[(p[:, 1] > self.threshold).astype(int)]
        return self.classes_[p.argmax(axis=1)]

    @available_if(lambda net: net._has_score())
    def score(self, X: Rows, y: Any, *args: Any, **params: Any) -> float:
        """The net's usual score. For maps, the accuracy or R² over all pixels or tokens."""
        usual = getattr(super(), "score", None)
        if usual is None or usual.__module__ == "sklearn.base":  # not one of the user's own
            values = outputs.as_maps(y)
            if (scored := self.scored_positions(X, values)) is not None or usual is None:
                metric = accuracy_score if self.has_label_maps_ else r2_score
                return map_score(metric, values, self.predict(X), scored, *args, **params)
        return usual(X, y, *args, **params)

    def token_mask(self, X: Rows) -> BoolArray | None:
        """Which tokens are not padding, (n, tokens), or None if nothing marks padding."""
        masks = []
        with self.evaluating():
            if (
                modules.token_mask(self.module_, next(self.input_batches(_first_rows(X, 1))))
                is None
            ):
                return None
            for batch in self.input_batches(X):
                mask = to_numpy(modules.token_mask(self.module_, batch))
                masks.append(mask.reshape(len(mask), -1))
        return np.concatenate(masks)

    def scored_positions(self, X: Rows, y: np.ndarray) -> BoolArray | None:
        """Which pixels or tokens of y count in a score, or None if it has no such maps."""
        is_map = self.finds_label_maps(X)
        if y.ndim < 2 or not (is_map or has_criterion(self, outputs.ELEMENTWISE)):
            return None
        scored = ~is_ignored(y, ignore_index(self))
        if (mask := self.token_mask(self._as_rows(X))) is not None and mask.size == y.size:
            return scored & mask.reshape(y.shape)
        # Otherwise a vector with no axis of classes or channels is a row's tags, or its outputs.
        return scored if y.ndim > 2 or self.channel_axis_ is not None else None

    def finds_label_maps(self, X: Rows) -> bool:
        """Whether the net classifies pixels or tokens. If it was trained elsewhere, X shows it."""
        if self.has_label_maps_ is None and not self.is_training_:
            self.predict_proba(_first_rows(as_rows(X), 1))
        return bool(self.has_label_maps_)

    def evaluating(self) -> AbstractContextManager[None]:
        """The context in which to run the fitted module."""
        self.check_is_fitted()
        return modules.evaluating(self.module_, self.device, self._seed())

    def decoded(self, values: FloatArray) -> FloatArray:
        """The module's outputs, after its non-linearity, in the terms of the user's labels."""
        if not is_classifier(self):
            outputs.check_finite(values)
            if self.channel_axis_ is not None:
                return values.squeeze(self.channel_axis_)
            return values[:, 0] if self.has_flat_targets_ and values.shape[1:] == (1,) else values
        outputs.check_probabilities(values, self.criterion_, bool(self.has_label_maps_))
        if self.labels_ is None:  # trained elsewhere, where labels are column numbers
            self._assign_columns(np.arange(width := values.shape[-1]), width, ignore_index(self))
        return outputs.restricted(values, self.label_columns_)

    def forward_iter(self, X: Rows, training: bool = False, device: Any = "cpu") -> Iterator[Any]:
        rows = self._as_rows(X)
        if training or is_dataset(rows) or not self._has_default_loader():
            yield from super().forward_iter(self._as_input(rows), training, device)
            return
        # A DataLoader would fetch and stack the rows one by one, many times slower than slices.
        size = self.get_params_for("iterator_valid").get("batch_size", self.batch_size)
        size = n_rows(rows) if size == -1 else size
        for start in range(0, n_rows(rows), size):
            batch = batches.as_batch(self._as_input(take(rows, slice(start, start + size))))
            yield to_device(self.evaluation_step((batch, None)), device)

    def evaluation_step(self, batch: Any, training: bool = False) -> Any:
        return super().evaluation_step((batches.inputs_of(batch), None), training)

    def input_batches(self, X: Rows) -> Iterator[Any]:
        """What the module would be given for these rows."""
        rows = self._as_input(self._as_rows(loaded(X)))
        if not is_dataset(rows) and self._has_default_loader():
            return iter([batches.as_batch(rows)])
        return map(batches.inputs_of, self.get_iterator(self.get_dataset(rows)))

    def get_loss(self, y_pred: Any, y_true: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().get_loss(y_pred, y_true, *args, **kwargs)
        except (RuntimeError, ValueError, IndexError) as error:
            is_last = self.has_label_maps_ and self.channel_axis_ == -1
            if not is_last or isinstance(error, torch.OutOfMemoryError):
                raise
            raise ValueError(
                f"The module puts the classes on its last axis, and the criterion failed on that: "
                f"{error}. Return `logits.movedim(-1, 1)` from forward, or use torch's own "
                "CrossEntropyLoss."
            ) from error

    def initialize(self) -> Self:
        self.labels_ = self.empty_frame_ = self.has_label_maps_ = self.channel_axis_ = None
        return super().initialize()

    def initialized_instance(self, instance_or_cls: Any, kwargs: dict[str, Any]) -> Any:
        instance = super().initialized_instance(instance_or_cls, kwargs)
        return deepcopy(instance) if instance is instance_or_cls else instance

    def get_split_datasets(self, X: Rows, y: Any = None, **fit_params: Any) -> tuple[Any, Any]:
        if y is None:
            return super().get_split_datasets(X, y, **fit_params)
        rows = batches.splittable_rows(self.train_split, y)
        if self.has_label_maps_ and getattr(self.train_split, "stratified", False):
            strata = np.zeros(len(y), dtype=int)  # a map has no one class
            return batches.split_some(self.train_split, self.get_dataset(X, y), strata, rows)
        if len(rows) == len(y):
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
        if getattr(iterator, "collate_fn", None) is default_collate and batches.is_ragged(dataset):
            iterator.collate_fn = batches.collate_ragged
        return iterator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.has_label_maps_ and not self.is_training_:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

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
        self.has_label_maps_, self.channel_axis_ = False, None
        rows, dtype = _first_rows(X, 8), modules.float_type(self.module_)
        if takes_label_maps(self):
            maps = as_label_maps(y, len(y), allow_ragged=not is_classifier(self))
            y = maps if maps is not None and self._match_label_maps(rows, maps) else y
        if is_classifier(self):
            with self.evaluating():
                p = super().predict_proba(rows)
            outputs.check_probabilities(p, self.criterion_, self.has_label_maps_)
            columns = self._encoded(np.asarray(without_tensors(y)), classes, p.shape[-1])
            is_binary = isinstance(self, NeuralNetBinaryClassifier)
            is_binary = is_binary or has_criterion(self, outputs.BINARY)
            return batches.as_input(columns.astype(float), dtype) if is_binary else columns
        y = batches.as_input(outputs.as_numbers(y) if is_regressor(self) else y, dtype)
        self.has_flat_targets_ = is_regressor(self) and y.ndim == 1
        is_numeric = has_criterion(self, outputs.ELEMENTWISE) and hasattr(y, "shape")
        if not (is_regressor(self) or (is_numeric and y.ndim > 1)):
            return y
        shape = self._output_shape(rows)
        self.channel_axis_ = outputs.singleton_axis(shape, tuple(y.shape[1:]))
        is_unmatched = is_regressor(self) and self.channel_axis_ is None
        return outputs.shaped_like(y, shape, self.criterion_) if is_unmatched else y

    def _output_shape(self, X: Rows) -> tuple[int, ...]:
        with self.evaluating():
            return _row_shape(next(self.forward_iter(X)))

    def _match_label_maps(self, X: Rows, y: np.ndarray) -> bool:
        """Find the class axis from y's shape. Other targets of a plain net are left as they are."""
        if isinstance(self, NeuralNetBinaryClassifier):
            raise ValueError(
                "NeuralNetBinaryClassifier needs one label for each row, but y has shape "
                f"{y.shape}. For masks, use NeuralNetClassifier with BCEWithLogitsLoss."
            )
        is_plain = not is_classifier(self)
        if is_plain and not is_label_maps(y):
            return False
        shape = self._output_shape(X)
        if axes := outputs.channel_axes(shape, y.shape[1:]):
            self.has_label_maps_, self.channel_axis_ = True, outputs.class_axis(shape, axes)
        elif shape == y.shape[1:] and self._may_be_binary_map(shape):
            self.has_label_maps_ = True
        elif not is_plain or y.dtype.kind in "US":
            raise ValueError(
                f"A classifier needs one label for each row, pixel or token, but a row has labels "
                f"of shape {y.shape[1:]} and outputs of shape {shape}. Outputs need one more axis, "
                "first or last, for the classes. For other targets, use skactive.nn.LearningLossNet"
                " or skorch's plain NeuralNet."
            )
        return bool(self.has_label_maps_)

    def _may_be_binary_map(self, shape: tuple[int, ...]) -> bool:
        """Whether each output could be one pixel's or token's. A plain net's vector is not."""
        is_map = len(shape) > 1 or (is_classifier(self) and shape not in ((), (1,)))
        return is_map and has_criterion(self, outputs.BINARY)

    def _match_outputs(self, shape: tuple[int, ...]) -> None:
        """With no targets to go by, the class axis is the one as long as the last layer is wide."""
        is_map = takes_label_maps(self) and (len(shape) > 1 or self._may_be_binary_map(shape))
        if is_map and has_criterion(self, outputs.BINARY):
            self.channel_axis_ = 1 if shape[0] == 1 else -1 if shape[-1] == 1 else None
        elif is_map:
            width = modules.guess_n_outputs(self.module_, len(self._classes_or(None)))
            axes = [axis for axis, size in ((1, shape[0]), (-1, shape[-1])) if size == width]
            self.channel_axis_ = outputs.class_axis(shape, axes)
        self.has_label_maps_ = is_map

    def _get_predict_nonlinearity(self) -> Callable[[Any], Any]:
        usual = super()._get_predict_nonlinearity()

        def nonlinearity(output: Any) -> Any:
            if self.has_label_maps_ is None:
                self._match_outputs(_row_shape(output))
            if not self.has_label_maps_:
                return usual(output)
            return outputs.map_probabilities(self, modules.first_tensor(output))

        return usual if self.is_training_ and not is_classifier(self) else nonlinearity

    def _predict_maps(self, X: Rows) -> np.ndarray:
        """Batch by batch, as the probabilities of all the rows may not fit in memory."""
        with self.evaluating():
            parts = map(self._get_predict_nonlinearity(), self.forward_iter(X))
            best = np.concatenate([self.decoded(to_numpy(p)).argmax(axis=-1) for p in parts])
        return (self.label_columns_ if self.is_training_ else self.classes_)[best]

    @contextmanager
    def _training_on_maps(self) -> Iterator[None]:
        for _, callback in self.callbacks_ if self.has_label_maps_ else ():
            is_accuracy = getattr(callback, "scoring", None) == "accuracy"
            if is_accuracy and isinstance(self, NeuralNetClassifier):
                callback.scoring_ = map_accuracy
        with self._reshaping_for_criterion():
            yield

    @contextmanager
    def _reshaping_for_criterion(self) -> Iterator[None]:
        with ExitStack() as hooks:
            if self.channel_axis_ is not None and isinstance(self.criterion_, torch.nn.Module):
                hook = outputs.reshape_for_criterion
                hooks.enter_context(self.criterion_.register_forward_pre_hook(hook))
            yield

    def _has_score(self) -> bool:
        is_numeric = self.initialized_ and has_criterion(self, outputs.ELEMENTWISE)
        return hasattr(super(), "score") or is_numeric or hasattr(self, "classes_")

    def _encoded(self, y: np.ndarray, classes: Any, width: int) -> IntArray:
        y, ignored = (y, ignore_index(self)) if self.has_label_maps_ else (y.ravel(), None)
        if self.labels_ is None:
            self._assign_columns(np.unique(y if classes is None else classes), width, ignored)
        return outputs.encode(y, self.classes_, self.label_columns_, ignored)

    def _assign_columns(self, seen: np.ndarray, width: int, ignored: int | None) -> None:
        classes = self._classes_or(seen)
        self.labels_, self.label_columns_ = outputs.assign_columns(classes, width, ignored)

    def _classes_or(self, seen: np.ndarray | None) -> np.ndarray:
        """The declared classes, else those `seen`, else one for each output of the module."""
        declared = getattr(self, "classes", self.declared_classes_)
        if declared is not None and len(declared):
            return np.asarray(declared)
        if seen is not None:
            return seen
        n_trained = len(set(getattr(self, "classes_inferred_", ())) - {ignore_index(self)})
        return np.arange(max(2, modules.guess_n_outputs(self.module_, n_trained)))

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


def _first_rows(X: Rows, n: int) -> Rows:
    return Subset(X, [0]) if is_dataset(X) else take(X, slice(n))


def _row_shape(output: Any) -> tuple[int, ...]:
    return tuple(getattr(modules.first_tensor(output), "shape", ())[1:])


def _blank(*kinds: type) -> Any:
    return object.__new__(subclass(*kinds) if len(kinds) == 2 else kinds[0])


def _is_finite(weights: torch.Tensor) -> bool:
    return torch.nn.parameter.is_lazy(weights) or bool(weights.isfinite().all())
