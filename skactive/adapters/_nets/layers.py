"""Finding a module's layers, and reading what passes through them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from skactive._checks import check_option
from skactive.adapters._nets.runtime import uncompiled

_WEIGHT_LAYERS = (
    *(nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)


class Tap(NamedTuple):
    """A place to read: the output of a layer, or its input."""

    name: str
    reads_input: bool = False


def named_layers(module: nn.Module) -> dict[str, nn.Module]:
    return dict(getattr(module, "_orig_mod", module).named_modules())  # within torch.compile


def check_layer(module: nn.Module, name: Any) -> None:
    check_option(name, "layer", [name for name in named_layers(module) if name])


def weight_layers(module: nn.Module) -> list[str]:
    """The names of the linear and convolutional layers, in the order of their definition."""
    layers = named_layers(module)
    # Attention uses the weights of its projection without calling it.
    uncalled = {layer.out_proj for layer in layers.values() if type(layer) is nn.MultiheadAttention}
    return [
        name
        for name, layer in layers.items()
        if isinstance(layer, _WEIGHT_LAYERS) and layer not in uncalled
    ]


def likely_width(module: nn.Module, n_classes: int) -> int:
    """The number of outputs, with no rows to run: `n_classes` if a layer has that many."""
    layers = map(named_layers(module).get, weight_layers(module))
    widths = [getattr(one, "out_features", getattr(one, "out_channels", 0)) for one in layers]
    return n_classes if n_classes in widths or not widths else widths[-1]


@contextmanager
def tapped(module: nn.Module, taps: Sequence[Tap]) -> Iterator[dict[Tap, torch.Tensor]]:
    """Yield a dict that holds each tap's latest features, (n, d), the last to be read last."""
    layers, seen = named_layers(module), dict[Tap, torch.Tensor]()
    has_signals = any(isinstance(layer, nn.Conv1d) for layer in layers.values())

    def read(tap: Tap, layer: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        values = first_tensor([args, kwargs] if tap.reads_input else output)
        is_sequence = isinstance(layer, nn.Linear | nn.RNNBase | nn.Embedding) or not has_signals
        seen.pop(tap, None)
        if values is not None:
            seen[tap] = _pooled(values, is_sequence)

    with ExitStack() as stack:
        stack.enter_context(uncompiled(module))
        for tap in taps:
            hook = partial(read, tap)
            stack.enter_context(layers[tap.name].register_forward_hook(hook, with_kwargs=True))
        yield seen


def features_at(tap: Tap, seen: Mapping[Tap, torch.Tensor]) -> torch.Tensor:
    if tap not in seen:
        raise ValueError(
            f"The module's forward does not call its layer {tap.name!r}, or that layer gives no "
            "tensor. Name a layer that the rows pass through."
        )
    return seen[tap]


def first_tensor(values: Any) -> torch.Tensor | None:
    """The first tensor in a layer's output, which may be a tuple or a dict."""
    if isinstance(values, torch.Tensor):
        return values
    parts = values.values() if isinstance(values, Mapping) else values
    if not isinstance(values, Mapping | list | tuple):
        return None
    return next((found for part in parts if (found := first_tensor(part)) is not None), None)


def _pooled(values: torch.Tensor, is_sequence: bool) -> torch.Tensor:
    """The mean over positions: of (n, steps, d) for a sequence, else of (n, d, ...)."""
    values = values if values.is_floating_point() else values.float()
    if values.ndim <= 2:
        return values.reshape(len(values), -1).clone()  # the next layer may work in place
    return values.mean(dim=1) if values.ndim == 3 and is_sequence else values.flatten(2).mean(dim=2)
