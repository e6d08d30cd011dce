"""What a strategy may ask of a skorch net."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from sklearn.base import ClassifierMixin, clone, is_classifier, is_regressor
from skorch import NeuralNet, NeuralNetClassifier
from skorch.utils import to_numpy

from skactive._data import loaded, n_rows, take
from skactive._data.columns import FeatureMap
from skactive._numerics.matrices import dense, with_ones
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix, Rows
from skactive.adapters._base import (
    FisherMixin,
    FitPolicy,
    LayersMixin,
    Likelihood,
    ModelAdapter,
    Prior,
    softmax_fisher_weights,
)
from skactive.adapters._nets import modules
from skactive.adapters._nets.loss_prediction import LossPrediction
from skactive.adapters._nets.loss_ranker import LossRanker
from skactive.adapters._nets.modules import FixedDropout, HookPoint, seeded, uncompiled
from skactive.adapters._nets.net import NO_WEIGHTS, NetMixin, subclass
from skactive.adapters._nets.outputs import (
    criterion_of,
    has_criterion,
    ignore_index,
    takes_label_maps,
)


class NetPolicy(FitPolicy):
    reads_rows_lazily = True
    partial_fit_on_all_rows = True  # some epochs on a few new rows would undo the old ones

    def wrap(self, estimator: Any, classes: Any) -> Any:
        net = subclass(NetMixin, estimator.__class__)(**estimator.get_params(deep=False))
        return _with_classes(net, classes)

    def wrap_fitted(self, estimator: Any, classes: Any) -> Any:
        if isinstance(estimator, NetMixin):
            return estimator
        view: NetMixin = object.__new__(subclass(NetMixin, estimator.__class__))
        view.__dict__ = {"random_state": None, "has_label_maps_": None, **vars(estimator)}
        return _with_classes(view, classes)

    def takes_any_targets(self, estimator: Any) -> bool:
        return not isinstance(estimator, ClassifierMixin)

    def takes_label_maps(self, estimator: Any) -> bool:
        return takes_label_maps(estimator)

    def ignored_label(self, estimator: Any) -> int | None:
        return ignore_index(estimator)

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
        self.is_poisson = is_regressor(net) and has_criterion(net, torch.nn.PoissonNLLLoss)
        self.predicts_log = self.is_poisson and criterion_of(net).log_input

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return isinstance(estimator, NeuralNet) and not hasattr(estimator, "transform")

    @property
    def has_probabilities(self) -> bool:
        return is_classifier(self.estimator)

    @property
    def may_be_classifier(self) -> bool:  # type: ignore[override]
        net = self.estimator
        is_unknown = not self.is_fitted or net.has_label_maps_ is None
        return is_unknown and takes_label_maps(net) and not is_classifier(net)

    def is_multi_output(self, X: Rows) -> bool:
        if self.estimator.finds_label_maps(X):
            return True
        return not is_classifier(self.estimator) and super().is_multi_output(X)

    def probabilities(self, X: Rows) -> FloatArray:
        return self._by_position(self.estimator.predict_proba(X))

    def token_mask(self, X: Rows) -> BoolArray | None:
        return self.estimator.token_mask(X)

    def scored_positions(self, X: Rows, y: np.ndarray) -> BoolArray | None:
        return self.estimator.scored_positions(X, y)

    def embed_at(self, layer: str) -> None:
        self._layer = layer
        if self.is_fitted:
            modules.check_layer(self.estimator.module_, layer)

    def embed(self, X: Rows) -> Rows:
        if self._layer is not None:
            return self._read(X, HookPoint(self._layer))[0]
        if not self.is_fitted:
            X = loaded(X)
            return _side_by_side(X) if isinstance(X, Mapping) else _on_cpu(X)
        return self._read(X, self._last_layer(X))[0]

    def has_dropout(self, X: Rows) -> bool:
        net = self.estimator
        with net.evaluating(), uncompiled(net.module_), FixedDropout(seed=0) as dropout:
            next(net.forward_iter(take(X, slice(1))))
        return dropout.n_calls > 0

    def dropout_predictions(self, X: Rows, seeds: IntArray) -> FloatArray:
        with self.estimator.evaluating(), uncompiled(self.estimator.module_):
            members = np.stack([self._decoded(self._with_dropout(X, int(seed))) for seed in seeds])
        return members if self.estimator.has_label_maps_ else members.astype(float)

    def dropout_flips(self, X: Rows, rate: float, seeds: IntArray) -> BoolArray:
        if not (point := self._last_layer(X)).reads_input:
            raise ValueError(
                "Dropping features needs a net that ends in a linear or convolutional layer, and "
                "this one has none. Try 'auto'."
            )
        net, flips = self.estimator, []
        layer, usual = modules.named_layers(net.module_)[point.name], net.predict(X)
        with net.evaluating(), uncompiled(net.module_):
            for seed in seeds:
                hook = partial(_drop_input, rate, np.random.default_rng(seed))
                with layer.register_forward_pre_hook(hook):
                    flips.append(net.predict(X) != usual)
        return np.reshape(flips, (len(seeds), -1))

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

    def fit_loss_module(
        self, X: Rows, y: Any, inputs: str, seed: int
    ) -> Callable[[Rows], FloatArray]:
        return LossRanker(self.estimator, inputs).fit(X, y, seed).predict

    @cached_property
    def _net(self) -> NetMixin:
        """The net to run. In a cold start it has its initial weights, which may be pretrained."""
        if self.is_fitted:
            return self.estimator
        with seeded(self.estimator.device, self.estimator.random_state):
            return deepcopy(self.estimator).initialize()

    def _read(
        self, X: Rows, point: HookPoint, *, keep_outputs: bool = False
    ) -> tuple[FloatArray, list[Any]]:
        """The features at `point`, and if asked the module's output for each batch, in one pass."""
        net, features, outputs = self._net, [], []
        if point.name:
            modules.check_layer(net.module_, point.name)
        capturing = modules.capturing(net.module_, [point], skip_padding=bool(net.has_label_maps_))
        with net.evaluating(), capturing as seen:
            for output in net.forward_iter(X):
                features.append(modules.features_at(point, seen).cpu())
                outputs.append(output if keep_outputs else None)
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

    def _with_dropout(self, X: Rows, seed: int) -> list[Any]:
        outputs = []
        with FixedDropout(seed) as dropout:
            for output in self.estimator.forward_iter(X):
                outputs.append(output)
                dropout.n_calls = 0
        return outputs

    def _decoded(self, outputs: list[Any]) -> FloatArray:
        """Probabilities, or a regressor's means, from the module's output for each batch."""
        link = self.estimator._get_predict_nonlinearity()
        joined = torch.cat([link(modules.first_tensor(output)) for output in outputs])
        values = self.estimator.decoded(to_numpy(joined))
        return np.exp(values, dtype=float) if self.predicts_log else self._by_position(values)

    def _by_position(self, p: FloatArray) -> FloatArray:
        """A label map's probabilities as (n, positions, classes)."""
        return p.reshape(len(p), -1, p.shape[-1]) if self.estimator.has_label_maps_ else p


class LastLayerAdapter(NetAdapter, FisherMixin):
    """A classifier or regressor: linear in the input of its last layer, with a prior of 1."""

    def __init__(self, estimator: Any, *, is_fitted: bool = True) -> None:
        super().__init__(estimator, is_fitted=is_fitted)
        self.likelihood = Likelihood(1, log_link=True) if self.is_poisson else Likelihood()
        self._has_own_link = self.is_poisson and not self.predicts_log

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
        Z, outputs = self._read(X, point, keep_outputs=self.has_probabilities or self.is_poisson)
        if self.has_probabilities:
            return Z, softmax_fisher_weights(self._decoded(outputs))
        if not self.is_poisson:
            return Z, np.ones(len(Z))
        means = self._decoded(outputs).reshape(len(Z), -1).astype(float).clip(1e-12)
        if self._has_own_link:  # the features are then the gradient of the log of the mean
            Z = (with_ones(Z) if self._has_bias else Z) * self._log_slopes(X, point, means)
        return Z, means.mean(axis=1)

    def prior(self, n_labels: float) -> Prior:
        return Prior(1.0, has_intercept=self._has_bias and not self._has_own_link)

    @property
    def _has_bias(self) -> bool:
        names = modules.weight_layers(module := self.estimator.module_)
        return bool(names) and modules.named_layers(module)[names[-1]].bias is not None

    def _log_slopes(self, X: Rows, last: HookPoint, means: FloatArray) -> FloatArray:
        """How fast the log of the mean grows with the last layer's output, as after a softplus."""
        net, step = self.estimator, 1e-2
        layer = modules.named_layers(net.module_)[last.name]
        with net.evaluating(), uncompiled(net.module_), ExitStack() as hooks:
            hooks.enter_context(layer.register_forward_hook(lambda *call: call[-1] + step))
            moved = net.predict(X).reshape(means.shape).clip(1e-12)
        return np.log(moved / means).mean(axis=1, keepdims=True) / step


ADAPTERS: list[type[ModelAdapter]] = [LastLayerAdapter, NetAdapter]


def _with_classes(net: NetMixin, classes: Any) -> NetMixin:
    """The net's own `classes` come first, since they say the order of its outputs."""
    if classes is not None and not isinstance(net, ClassifierMixin):
        net.declared_classes_ = classes
    elif classes is not None and isinstance(net, NeuralNetClassifier) and net.classes is None:
        net.classes = classes
    return net


def _drop_input(rate: float, rng: np.random.Generator, layer: Any, inputs: Any) -> Any:
    features, *others = inputs
    kept = torch.as_tensor(rng.random(features.shape) >= rate, device=features.device)
    return (features * kept / (1 - rate), *others)


def _on_cpu(X: Rows) -> Rows:
    return to_numpy(X) if isinstance(X, torch.Tensor) else X


def _side_by_side(X: Mapping[str, Rows]) -> Rows:
    """The numeric entries of a dict as one matrix."""
    entries = [_on_cpu(entry) for entry in X.values()]
    maps = [(FeatureMap.fit(_on_cpu, entry), entry) for entry in entries]
    parts = [dense(mapping.encode(entry)) for mapping, entry in maps if mapping is not None]
    return np.hstack(parts) if parts else X
