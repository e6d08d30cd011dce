"""What a strategy may ask of a skorch net."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.base import clone, is_classifier, is_regressor
from skorch import NeuralNet, NeuralNetClassifier
from skorch.utils import to_numpy

from skactive._data import n_rows, take
from skactive._data.columns import FeatureMap
from skactive._numerics.matrices import dense
from skactive._typing import FloatArray, IntArray, Matrix, Rows
from skactive.adapters._base import FitPolicy, ModelAdapter
from skactive.adapters._capabilities import (
    FisherMixin,
    LayersMixin,
    Likelihood,
    Prior,
    softmax_fisher_weights,
)
from skactive.adapters._nets import modules
from skactive.adapters._nets.loss_prediction import LossPrediction
from skactive.adapters._nets.modules import FixedDropout, HookPoint, seeded, uncompiled
from skactive.adapters._nets.net import NO_WEIGHTS, NetMixin, subclass


class NetPolicy(FitPolicy):
    partial_fit_on_all_rows = True  # some epochs on a few new rows would undo the old ones

    def wrap(self, estimator: Any, classes: Any) -> Any:
        net = subclass(NetMixin, estimator.__class__)(**estimator.get_params(deep=False))
        return _with_classes(net, classes)

    def wrap_fitted(self, estimator: Any, classes: Any) -> Any:
        if isinstance(estimator, NetMixin):
            return estimator
        view: NetMixin = object.__new__(subclass(NetMixin, estimator.__class__))
        view.__dict__ = {"random_state": None, **vars(estimator)}
        return _with_classes(view, classes)

    def takes_any_targets(self, estimator: Any) -> bool:
        return not is_classifier(estimator)

    def check_sample_weight(self, estimator: Any) -> None:
        raise TypeError(NO_WEIGHTS)


class NetAdapter(LayersMixin):
    """Any skorch net."""

    fit_policy = NetPolicy()
    _layer: str | None = None
    _last: HookPoint | None = None

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        net = self.fit_policy.wrap_fitted(estimator, None) if is_fitted else estimator
        super().__init__(net, is_fitted=is_fitted)
        self.has_loss_module = isinstance(estimator, LossPrediction)

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return isinstance(estimator, NeuralNet) and not hasattr(estimator, "transform")

    @property
    def has_probabilities(self) -> bool:
        return is_classifier(self.estimator)

    def embed_at(self, layer: str) -> None:
        self._layer = layer
        if self.is_fitted:
            modules.check_layer(self.estimator.module_, layer)

    def embed(self, X: Rows) -> Rows:
        if self._layer is not None:
            return self._read(X, HookPoint(self._layer))[0]
        if not self.is_fitted:
            return _side_by_side(X) if isinstance(X, Mapping) else _on_cpu(X)
        return self._read(X, self._last_layer(X))[0]

    def has_dropout(self, X: Rows) -> bool:
        net = self.estimator
        with net.evaluating(), uncompiled(net.module_), FixedDropout(seed=0) as masks:
            next(net.forward_iter(take(X, slice(1))))
        return masks.n_calls > 0

    def dropout_predictions(self, X: Rows, seeds: IntArray) -> FloatArray:
        with self.estimator.evaluating(), uncompiled(self.estimator.module_):
            return np.stack([self._decoded(self._masked(X, int(seed))) for seed in seeds])

    def reinitialized(self, X: Rows, seed: int) -> Any:
        net = clone(self.estimator).set_params(random_state=None)
        if isinstance(net.module, torch.nn.Module):  # perhaps pretrained, so keep the rest of it
            last = modules.named_layers(net.module)[self._last_layer(X).name]
            with seeded(net.device, seed):
                getattr(last, "reset_parameters", lambda: None)()
        return net

    def with_loss_module(self) -> Any:
        params = clone(self.estimator).get_params(deep=False)
        return subclass(LossPrediction, self.estimator.__class__)(**params)

    def predicted_losses(self, X: Rows) -> FloatArray:
        return self.estimator.predict_loss(X)

    @cached_property
    def _net(self) -> NetMixin:
        """The net to run. In a cold start it has its initial weights, which may be pretrained."""
        if self.is_fitted:
            return self.estimator
        with seeded(self.estimator.device, self.estimator.random_state):
            return deepcopy(self.estimator).initialize()

    def _read(self, X: Rows, point: HookPoint) -> tuple[FloatArray, list[Any]]:
        """The features at `point`, and the module's output for each batch, in one pass."""
        net, features, outputs = self._net, [], []
        if point.name:
            modules.check_layer(net.module_, point.name)
        with net.evaluating(), modules.capturing(net.module_, [point]) as seen:
            for output in net.forward_iter(X):
                features.append(modules.features_at(point, seen).cpu())
                outputs.append(output if self.has_probabilities else None)
        Z = torch.cat(features)
        if len(Z) != n_rows(X):
            raise ValueError(
                f"The layer {point.name!r} sees {len(Z)} rows for {n_rows(X)}, so the rows are not "
                "on its first axis. Name another layer in the learner's embedding_layer."
            )
        return to_numpy(Z if Z.dtype == torch.float64 else Z.float()), outputs

    def _last_layer(self, X: Rows) -> HookPoint:
        """The input of the last weight layer to run that is as wide as the output.

        Neither the order of definition nor the last to run would do: a second head may follow.
        """
        if self._last is None:
            net = self._net
            points = [HookPoint(name) for name in modules.weight_layers(net.module_)]
            with net.evaluating(), modules.capturing(net.module_, points) as seen:
                output = modules.first_tensor(next(net.forward_iter(take(X, slice(2)))))
            width = None if output is None else output[0].numel()
            ran = [point for point in seen if seen[point].shape[1] == width] or list(seen)
            self._last = HookPoint(ran[-1].name, reads_input=True) if ran else HookPoint("")
        return self._last

    def _masked(self, X: Rows, seed: int) -> list[Any]:
        outputs = []
        with FixedDropout(seed) as masks:
            for output in self.estimator.forward_iter(X):
                outputs.append(output)
                masks.n_calls = 0
        return outputs

    def _decoded(self, outputs: list[Any]) -> FloatArray:
        link = self.estimator._get_predict_nonlinearity()
        joined = torch.cat([link(modules.first_tensor(output)) for output in outputs])
        return self.estimator.decoded(to_numpy(joined))


class LastLayerAdapter(NetAdapter, FisherMixin):
    """A classifier or regressor: linear in the input of its last layer, with a prior of 1."""

    likelihood = Likelihood()

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return super().handles(estimator) and (is_classifier(estimator) or is_regressor(estimator))

    def fisher_features(self, X: Rows) -> Matrix:
        return self.fisher_terms(X)[0]

    def fisher_terms(self, X: Rows) -> tuple[Matrix, FloatArray]:
        if not (point := self._last_layer(X)).reads_input:
            raise ValueError(
                "A Fisher matrix needs a net that ends in a linear or convolutional layer, and "
                "this one has none. Try 'auto'."
            )
        Z, outputs = self._read(X, point)
        if not is_classifier(self.estimator):
            return Z, np.ones(len(Z))
        return Z, softmax_fisher_weights(self._decoded(outputs))

    def prior(self, n_labels: float) -> Prior:
        module = self.estimator.module_
        names = modules.weight_layers(module)
        last = modules.named_layers(module)[names[-1]] if names else None
        return Prior(1.0, has_intercept=getattr(last, "bias", None) is not None)


ADAPTERS: list[type[ModelAdapter]] = [LastLayerAdapter, NetAdapter]


def _with_classes(net: NetMixin, classes: Any) -> NetMixin:
    """The net's own `classes` come first, since they say the order of its outputs."""
    if classes is not None and isinstance(net, NeuralNetClassifier) and net.classes is None:
        net.classes = classes
    return net


def _on_cpu(X: Rows) -> Rows:
    return to_numpy(X) if isinstance(X, torch.Tensor) else X


def _side_by_side(X: Mapping[str, Rows]) -> Rows:
    """The numeric entries of a dict as one matrix."""
    entries = [_on_cpu(entry) for entry in X.values()]
    maps = [(FeatureMap.fit(_on_cpu, entry), entry) for entry in entries]
    parts = [dense(mapping.encode(entry)) for mapping, entry in maps if mapping is not None]
    return np.hstack(parts) if parts else X
