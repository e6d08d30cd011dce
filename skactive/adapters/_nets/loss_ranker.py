"""A loss module that is trained after its net, which it reads and never changes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self

import torch
from sklearn.base import is_classifier
from skorch.dataset import unpack_data
from skorch.utils import to_device, to_numpy

from skactive._typing import FloatArray, Rows
from skactive.adapters._nets import modules
from skactive.adapters._nets.loss_prediction import (
    LossModule,
    default_hook_points,
    ranking_loss,
    row_losses,
)
from skactive.adapters._nets.modules import HookPoint
from skactive.adapters._nets.net import NetMixin

# Its own schedule: that of a net which is only fine-tuned would leave a new module untrained.
_N_STEPS, _BATCH_SIZE, _LEARNING_RATE = 100, 128, 0.003
_N_UNITS = 128
_N_OUTPUTS = 16  # the most values that stand for a row's outputs
_LEAST_PROBABILITY = 1e-12


class LossRanker:
    """Learns the order of a fitted net's losses from its `"outputs"`, `"layers"` or `"both"`."""

    def __init__(self, net: NetMixin, inputs: str) -> None:
        self.net, self.inputs = net, inputs
        self.points: list[HookPoint] = []

    def fit(self, X: Rows, y: Any, seed: int) -> Self:
        """Train on the net's losses for these rows."""
        trainee: NetMixin = object.__new__(type(self.net))  # encoding targets sets attributes
        trainee.__dict__ = dict(vars(self.net))
        rows = trainee._as_input(trainee._as_rows(X))
        dataset = trainee.get_dataset(rows, trainee._as_targets(rows, y, None))
        self.points = self._hook_points(X)
        *batches, losses = zip(*self._labeled_batches(trainee, dataset), strict=True)
        features = [torch.cat(parts) for parts in batches]
        # One scale for a whole layer, so that units which are nearly constant stay small.
        self.means = [one.mean(dim=0) for one in features]
        spreads = [one.var(dim=0, correction=0).sum().sqrt() for one in features]
        self.scales = [spread if spread > 0 else 1.0 for spread in spreads]
        with modules.forked_generators(None, seed), torch.enable_grad():
            self.module = _trained_module(self._scaled(features), torch.cat(losses))
        return self

    def predict(self, X: Rows) -> FloatArray:
        """A score for each row that is higher where the loss should be."""
        net, scores = self.net, []
        masks = net.token_mask(X) if net.has_label_maps_ and self.inputs != "layers" else None
        with net.evaluating(), torch.no_grad(), self._capturing(self.points) as seen:
            for output in net.forward_iter(X):
                mask = None
                if masks is not None:
                    size = len(_first_output(output))
                    mask, masks = torch.from_numpy(masks[:size]), masks[size:]
                scores.append(self.module(self._scaled(self._features(seen, output, mask))))
        return to_numpy(torch.cat(scores))

    def _labeled_batches(self, net: NetMixin, dataset: Any) -> Iterator[list[torch.Tensor]]:
        """For each batch, the features of its rows and then their losses."""
        get_loss = partial(NetMixin.get_loss, net, training=False)  # with no ranking loss
        with (
            net.evaluating(),
            net._reshaping_for_criterion(),
            torch.no_grad(),
            self._capturing(self.points) as seen,
        ):
            for batch in net.get_iterator(dataset):
                X, y = unpack_data(batch)
                output = net.evaluation_step(batch)
                mask = modules.token_mask(net.module_, X) if net.has_label_maps_ else None
                features = self._features(seen, to_device(output, "cpu"), mask)
                loss = get_loss(output, y, X=X)
                losses = row_losses(net, get_loss, loss, (output, y, X), len(features[0]))
                yield [*features, losses.double().cpu()]

    def _hook_points(self, X: Rows) -> list[HookPoint]:
        """The layers of the net's own loss module, or the default ones that rows pass through."""
        if self.inputs == "outputs":
            return []
        net = self.net
        if getattr(net, "layers", None) is not None and hasattr(net, "taps_"):
            return list(net.taps_)
        points = default_hook_points(net.module_)
        with net.evaluating(), self._capturing(points) as seen:
            next(net.forward_iter(X))
        return [point for point in points if point in seen] or points

    def _capturing(self, points: Sequence[HookPoint]) -> Any:
        is_map = bool(self.net.has_label_maps_)
        return modules.capturing(self.net.module_, points, skip_padding=is_map)

    def _features(self, seen: Any, output: Any, mask: torch.Tensor | None) -> list[torch.Tensor]:
        features = [modules.features_at(point, seen) for point in self.points]
        if self.inputs != "layers":
            features.append(_sorted_outputs(self.net, _first_output(output), mask))
        return [one.float().cpu() for one in features]

    def _scaled(self, features: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        parts = zip(features, self.means, self.scales, strict=True)
        return [(one - mean) / scale for one, mean, scale in parts]


def _first_output(output: Any) -> torch.Tensor:
    if (values := modules.first_tensor(output)) is None:
        raise ValueError(
            "The loss module is to read the net's outputs, but the module returns no tensor. "
            "Set inputs='layers'."
        )
    return values


def _sorted_outputs(net: NetMixin, output: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    """A row's outputs in order of size, which shows how sure the net is and hides of what."""
    if not is_classifier(net):
        values = output.reshape(len(output), -1).sort(dim=1).values
        if values.shape[1] == 1:
            return values
        return values[:, torch.linspace(0, values.shape[1] - 1, _N_OUTPUTS).round().long()]
    p = net._get_predict_nonlinearity()(output).float()
    p = p.topk(min(p.shape[-1], _N_OUTPUTS)).values
    if net.has_label_maps_:  # pooled before the logarithm, which the surest pixels would dominate
        p = modules.mean_over_positions(p.reshape(len(p), -1, p.shape[-1]), True, mask)
    return p.clamp(min=_LEAST_PROBABILITY).log()


def _trained_module(features: Sequence[torch.Tensor], losses: torch.Tensor) -> LossModule:
    module = LossModule(len(features), _N_UNITS).float()
    torch.nn.init.zeros_(module.output.weight)  # so that losses which all tie give scores that do
    module(features)  # makes its lazy weights
    optimizer = torch.optim.Adam(module.parameters(), _LEARNING_RATE)
    for rows in torch.randint(len(losses), (_N_STEPS, _BATCH_SIZE)):
        optimizer.zero_grad()
        ranking_loss(module([one[rows] for one in features]), losses[rows]).backward()
        optimizer.step()
    return module
