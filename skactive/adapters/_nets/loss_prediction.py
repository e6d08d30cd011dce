"""Training a loss-prediction module together with a net (Yoo and Kweon, 2019)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from skorch.utils import to_numpy
from torch import nn

from skactive._checks import check_count, check_number
from skactive._typing import FloatArray, Rows
from skactive.adapters._nets import modules
from skactive.adapters._nets.modules import HookPoint, float_type
from skactive.adapters._nets.net import NetMixin

_N_DEFAULT_LAYERS = 4


def ranking_loss(
    predicted: torch.Tensor, losses: torch.Tensor, *, margin: float = 1.0
) -> torch.Tensor:
    """The mean of `max(0, margin - sign(l_i - l_j) (p_i - p_j))` over the pairs of a batch.

    Rows 0 and 1 are a pair, then rows 2 and 3, and so on. An odd row out is left out, and a batch
    with no pair gives 0.

    Parameters
    ----------
    predicted : tensor of shape (n,)
        The predicted losses, p.
    losses : tensor of shape (n,)
        The true losses, l. No gradient flows into them.
    margin : float, default=1.0
        How far apart a pair's predictions must be, in the right order, to cost nothing.

    Examples
    --------
    >>> import torch
    >>> from skactive.nn import ranking_loss
    >>> ranking_loss(torch.tensor([2.0, 0.0, 0.5, 0.0]), torch.tensor([9.0, 1.0, 3.0, 4.0]))
    tensor(0.7500)
    """
    if predicted.ndim != 1 or predicted.shape != losses.shape:
        raise ValueError(
            "predicted and losses must each hold one value for each row, got shapes "
            f"{tuple(predicted.shape)} and {tuple(losses.shape)}."
        )
    n_pairs = len(losses) // 2
    first, second = slice(0, 2 * n_pairs, 2), slice(1, None, 2)
    order = (losses[first] - losses[second]).detach().sign()
    return (margin - order * (predicted[first] - predicted[second])).relu().sum() / max(n_pairs, 1)


class LossModule(nn.Module):
    """For each layer that it reads, a linear map and a ReLU; then one linear map of them all."""

    def __init__(self, n_layers: int, n_units: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.LazyLinear(n_units) for _ in range(n_layers))
        self.output = nn.Linear(n_layers * n_units, 1)

    def forward(self, features: Sequence[torch.Tensor]) -> torch.Tensor:
        hidden = [branch(one).relu() for branch, one in zip(self.branches, features, strict=True)]
        return self.output(torch.cat(hidden, dim=1))[:, 0]


class LossPrediction(NetMixin):
    """The mixin behind the nets of :mod:`skactive.nn`, which document its parameters."""

    def __init__(
        self,
        *args: Any,
        layers: Sequence[str] | None = None,
        loss_weight: float = 1.0,
        margin: float = 1.0,
        stop_gradient: float = 0.6,
        n_units: int = 128,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.layers = layers
        self.loss_weight = loss_weight
        self.margin = margin
        self.stop_gradient = stop_gradient
        self.n_units = n_units

    def predict_loss(self, X: Rows) -> FloatArray:
        """A score for each row that is higher where the loss should be. Only its order counts."""
        with self.evaluating(), torch.no_grad(), self._capturing():
            scores = [self._predicted_losses().float().cpu() for _ in self.forward_iter(X)]
        return to_numpy(torch.cat(scores))

    def initialize_module(self) -> Self:
        self._check_loss_settings()
        super().initialize_module()
        self.taps_ = _hook_points(self.module_, self.layers)
        self.loss_module_ = LossModule(len(self.taps_), self.n_units).to(float_type(self.module_))
        return self

    def fit_loop(self, X: Rows, y: Any = None, epochs: int | None = None, **params: Any) -> Self:
        n_epochs = self.max_epochs if epochs is None else epochs
        self.last_joint_epoch_ = len(self.history) + round(self.stop_gradient * n_epochs)
        return super().fit_loop(X, y, epochs, **params)

    def notify(self, method_name: str, **arguments: Any) -> None:
        if method_name not in ("on_epoch_end", "on_train_end"):
            return super().notify(method_name, **arguments)
        with self._in_state_dict():  # for callbacks that keep the best epoch
            return super().notify(method_name, **arguments)

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        """As skorch's. The module's file also holds the loss module, unless it is safetensors."""
        with self._in_state_dict():
            super().save_params(*args, **kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """As skorch's. The loss module is loaded too, if the module's file has it."""
        if kwargs.get("checkpoint") is not None and not self.initialized_:
            self.initialize()
        with self._in_state_dict():
            super().load_params(*args, **kwargs)

    def train_step_single(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        with self._capturing():
            return super().train_step_single(batch, **fit_params)

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Any:
        loss = super().get_loss(y_pred, y_true, X=X, training=training)
        if not training:
            return loss.mean()
        predicted = self._predicted_losses(detach=len(self.history) > self.last_joint_epoch_)
        get_loss, n = partial(super().get_loss, training=True), len(predicted)
        with torch.no_grad():
            losses = row_losses(self, get_loss, loss, (y_pred, y_true, X), n)
        order = torch.randperm(n).to(predicted.device)  # new pairs, even if batches never change
        ranking = ranking_loss(predicted[order], losses[order], margin=self.margin)
        return loss.mean() + self.loss_weight * ranking

    def _predicted_losses(self, *, detach: bool = False) -> torch.Tensor:
        seen = self.features_
        if self.layers is None:  # a default layer may lie on a branch that is never taken
            nothing = modules.features_at(next(iter(seen), self.taps_[-1]), seen)[:, :1] * 0
            seen = dict.fromkeys(self.taps_, nothing) | seen
        features = [modules.features_at(point, seen) for point in self.taps_]
        return self.loss_module_([one.detach() if detach else one for one in features])

    @contextmanager
    def _capturing(self) -> Iterator[None]:
        is_map = bool(self.has_label_maps_)
        with modules.capturing(self.module_, self.taps_, skip_padding=is_map) as self.features_:
            try:
                yield
            finally:
                self.features_.clear()

    @contextmanager
    def _in_state_dict(self) -> Iterator[None]:
        """Put the loss module in the metadata of the module's `state_dict`, and load it from there.

        The keys stay the module's own, so a net without a loss module can still load them.
        """
        with ExitStack() as hooks:
            if hasattr(self, "loss_module_"):
                save = partial(_save_loss_module, self.loss_module_)
                load = partial(_load_loss_module, self.loss_module_)
                hooks.enter_context(self.module_.register_state_dict_post_hook(save))
                hooks.enter_context(self.module_.register_load_state_dict_pre_hook(load))
            yield

    def _check_loss_settings(self) -> None:
        check_number(self.loss_weight, "loss_weight")
        check_number(self.margin, "margin")
        check_count(self.n_units, "n_units")
        check_number(self.stop_gradient, "stop_gradient", zero=True)
        if self.stop_gradient > 1:
            raise ValueError(
                f"stop_gradient is a share of the epochs, from 0 to 1, got {self.stop_gradient}."
            )


def row_losses(
    net: NetMixin, get_loss: Callable[..., Any], loss: torch.Tensor, batch: Any, n: int
) -> torch.Tensor:
    """Each row's loss. `batch` is `(y_pred, y_true, X)`, for which `get_loss` gave `loss`."""
    y_pred, y_true, X = batch
    if loss.ndim:
        return _by_row(net, loss, X, n)
    if hasattr(net.criterion_, "reduction"):
        with _unreduced(net.criterion_):
            losses = get_loss(y_pred, y_true, X=X)
        if losses.shape[:1] == (n,):
            return _by_row(net, losses, X, n)
    rows = (_row(batch, index, n) for index in range(n))
    losses = torch.stack([get_loss(output, target, X=row) for output, target, row in rows])
    return losses.nan_to_num()  # the mean of a row whose labels are all ignored


def _by_row(net: NetMixin, losses: torch.Tensor, X: Any, n: int) -> torch.Tensor:
    if len(losses) != n:
        raise ValueError(
            f"The criterion gave losses of shape {tuple(losses.shape)} for {n} rows. Return "
            "one number for the batch, or a tensor whose first axis is the rows."
        )
    mask = modules.token_mask(net.module_, X) if net.has_label_maps_ else None
    return modules.mean_over_positions(losses.reshape(n, -1, 1), True, mask)[:, 0]


def _hook_points(module: nn.Module, names: Sequence[str] | None) -> list[HookPoint]:
    if names is None:
        return default_hook_points(module)
    if isinstance(names, str) or not len(names):
        raise ValueError(f"layers must be a list of layers' names, or None, got {names!r}.")
    for name in names:
        modules.check_layer(module, name)
    return [HookPoint(name) for name in names]


def default_hook_points(module: nn.Module) -> list[HookPoint]:
    """What goes into some evenly spaced layers, which is what activations have come out."""
    names = modules.weight_layers(module)
    if not names:
        raise ValueError(
            "The module has no linear or convolutional layer to read. Name its hidden layers in "
            "`layers`, in a net from skactive.nn."
        )
    hidden = names[1:] or names
    chosen = np.unique(np.ceil(np.linspace(0, len(hidden), _N_DEFAULT_LAYERS + 1)[1:]).astype(int))
    return [HookPoint(hidden[number - 1], reads_input=True) for number in chosen]


@contextmanager
def _unreduced(criterion: Any) -> Iterator[None]:
    reduction, criterion.reduction = criterion.reduction, "none"
    try:
        yield
    finally:
        criterion.reduction = reduction


def _save_loss_module(
    loss_module: nn.Module, module: Any, state: Any, prefix: str, metadata: Any
) -> None:
    if not any(map(nn.parameter.is_lazy, loss_module.parameters())):
        metadata["loss_module"] = loss_module.state_dict()


def _load_loss_module(
    loss_module: nn.Module, module: Any, state: Any, prefix: str, metadata: Any, *_: Any
) -> None:
    if "loss_module" in metadata:
        loss_module.load_state_dict(metadata["loss_module"])


def _row(batch: Any, index: int, n: int) -> Any:
    """A batch of one row, in the same structure. A list as long as the batch holds its rows."""
    if isinstance(batch, Mapping):
        return {key: _row(value, index, n) for key, value in batch.items()}
    if isinstance(batch, tuple) or (isinstance(batch, list) and len(batch) != n):
        parts = [_row(value, index, n) for value in batch]
        return batch._make(parts) if hasattr(batch, "_make") else type(batch)(parts)
    has_rows = isinstance(batch, list) or getattr(batch, "shape", ())[:1] == (n,)
    return batch[index : index + 1] if has_rows else batch
