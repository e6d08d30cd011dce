"""Running a torch module without changing it: seeds, hooks on its layers, and MC dropout."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from skactive._checks import check_option

# Generators and hooks are shared by all threads, so one net runs at a time.
_LOCK = RLock()

_WEIGHT_LAYERS = (
    *(nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)

_DROPOUTS = (
    *(functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d),
    *(functional.alpha_dropout, functional.feature_alpha_dropout),
)


@contextmanager
def forked_generators(device: Any, seed: int | None = None) -> Iterator[None]:
    """Put torch's generators for the CPU and `device` back afterwards, and seed them if asked."""
    device = torch.device("cpu" if device is None else device)
    is_accelerator = device.type not in ("cpu", "meta")
    accelerators, kind = ([device], device.type) if is_accelerator else ([], "cpu")
    with _LOCK, torch.random.fork_rng(accelerators, device_type=kind):
        if seed is not None:
            torch.default_generator.manual_seed(seed)  # torch.manual_seed would reach every device
            for accelerator in accelerators:
                state = torch.Generator(accelerator).manual_seed(seed).get_state()
                torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield


@contextmanager
def seeded(device: Any, seed: int | None) -> Iterator[None]:
    """Seed all that training draws from: splits use numpy, and augmentations often `random`."""
    if seed is None:
        yield
        return
    with forked_generators(device, seed), ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        yield


@contextmanager
def evaluating(module: nn.Module, device: Any, seed: int | None) -> Iterator[None]:
    """For predictions. skorch sets the mode of every layer, and this puts each one back."""
    with forked_generators(device, seed), casting_integers(module):
        modes = [(layer, layer.training) for layer in module.modules()]
        try:
            yield
        finally:
            for layer, mode in modes:
                if layer.training != mode:
                    layer.training = mode


@contextmanager
def casting_integers(module: nn.Module) -> Iterator[None]:
    """Make integers floats where they meet weights. Up to there they may be tokens or indices."""
    with ExitStack() as hooks:
        for layer in filter(_multiplies_its_input, module.modules()):
            hooks.enter_context(layer.register_forward_pre_hook(_cast))
        yield


@contextmanager
def uncompiled(module: nn.Module) -> Iterator[None]:
    """Run a module's own Python, since code from torch.compile does not notice new hooks."""
    with (
        torch.compiler.set_stance("force_eager") if hasattr(module, "_orig_mod") else nullcontext()
    ):
        yield


def float_type(module: nn.Module) -> torch.dtype:
    """The type of the module's weights."""
    types = (weights.dtype for weights in module.parameters() if weights.is_floating_point())
    return next(types, torch.get_default_dtype())


def _multiplies_its_input(layer: nn.Module) -> bool:
    is_stock = type(layer).__module__.startswith("torch.nn.")
    has_weights = next(layer.parameters(recurse=False), None) is not None
    return is_stock and has_weights and not isinstance(layer, nn.Embedding | nn.EmbeddingBag)


def _cast(layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
    first = inputs[0] if inputs else None
    if not isinstance(first, torch.Tensor) or first.is_floating_point() or first.is_complex():
        return None
    return (first.to(float_type(layer)), *inputs[1:])


class HookPoint(NamedTuple):
    """A place to read: the output of a layer, or its input."""

    name: str
    reads_input: bool = False


def unwrapped(module: Any) -> Any:
    """The module within torch.compile's wrapper."""
    return getattr(module, "_orig_mod", module)


def named_layers(module: nn.Module) -> dict[str, nn.Module]:
    return dict(unwrapped(module).named_modules())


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


def guess_n_outputs(module: nn.Module, n_classes: int) -> int:
    """The number of outputs, with no rows to run: `n_classes` if a layer has that many."""
    layers = map(named_layers(module).get, weight_layers(module))
    widths = [getattr(one, "out_features", getattr(one, "out_channels", 0)) for one in layers]
    return n_classes if n_classes in widths or not widths else widths[-1]


def token_mask(module: nn.Module, batch: Any) -> torch.Tensor | None:
    """Which of a batch's tokens are not padding, (n, T), or None if nothing marks padding."""
    inputs = batch if isinstance(batch, Mapping) else {"input_ids": batch}
    if "attention_mask" in inputs:
        return torch.as_tensor(inputs["attention_mask"]) != 0
    embeddings = (layer for layer in module.modules() if isinstance(layer, nn.Embedding))
    padding = next((one.padding_idx for one in embeddings if one.padding_idx is not None), None)
    for ids in () if padding is None else (inputs.get("input_ids"), *inputs.values()):
        if isinstance(ids, torch.Tensor) and ids.ndim == 2 and not ids.is_floating_point():
            return torch.as_tensor(ids != padding)
    return None


@contextmanager
def capturing(
    module: nn.Module, points: Sequence[HookPoint], *, skip_padding: bool = False
) -> Iterator[dict[HookPoint, torch.Tensor]]:
    """Yield a dict of each point's latest features, (n, d), in the order in which they ran."""
    layers, seen, mask = named_layers(module), dict[HookPoint, torch.Tensor](), None
    has_conv1d = any(isinstance(layer, nn.Conv1d) for layer in layers.values())

    def find_padding(module: nn.Module, args: Any, kwargs: Any) -> None:
        nonlocal mask
        mask = token_mask(module, args[0] if args else kwargs)

    def read(point: HookPoint, layer: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        values = first_tensor([args, kwargs] if point.reads_input else output)
        is_sequence = isinstance(layer, nn.Linear | nn.RNNBase | nn.Embedding) or not has_conv1d
        seen.pop(point, None)
        if values is not None:
            seen[point] = mean_over_positions(values, is_sequence, mask)

    with ExitStack() as stack:
        stack.enter_context(uncompiled(module))
        if skip_padding:
            stack.enter_context(module.register_forward_pre_hook(find_padding, with_kwargs=True))
        for point in points:
            hook = partial(read, point)
            stack.enter_context(layers[point.name].register_forward_hook(hook, with_kwargs=True))
        yield seen


def features_at(point: HookPoint, seen: Mapping[HookPoint, torch.Tensor]) -> torch.Tensor:
    if point not in seen:
        raise ValueError(
            f"The module's forward does not call its layer {point.name!r}, or that layer gives no "
            "tensor. Name a layer that the rows pass through."
        )
    return seen[point]


def first_tensor(values: Any) -> torch.Tensor | None:
    """The first tensor in a layer's output, which may be a tuple or a dict."""
    if isinstance(values, torch.Tensor):
        return values
    parts = values.values() if isinstance(values, Mapping) else values
    if not isinstance(values, Mapping | list | tuple):
        return None
    return next((found for part in parts if (found := first_tensor(part)) is not None), None)


def mean_over_positions(
    values: torch.Tensor, is_sequence: bool, mask: torch.Tensor | None
) -> torch.Tensor:
    """(n, d), from (n, T, d) for a sequence or else (n, d, ...), within any token `mask`."""
    values = values if values.is_floating_point() else values.float()
    if values.ndim <= 2:
        return values.reshape(len(values), -1).clone()  # the next layer may work in place
    values, axis = (values, 1) if values.ndim == 3 and is_sequence else (values.flatten(2), 2)
    if mask is None or mask.shape != (len(values), values.shape[axis]):
        return values.mean(dim=axis)
    mask = mask.to(values.device).unsqueeze(3 - axis)
    return values.where(mask, 0).sum(dim=axis) / mask.sum(dim=axis).clamp(min=1)


class FixedDropout(TorchFunctionMode):
    """While active, dropout is on, and drops the same units from every row.

    So a member is one function of the row, whatever the batch, which joint information needs. It
    works on the calls and not on the layers, so it finds `F.dropout` in a `forward` too, and sets
    no mode that could leak or disturb BatchNorm. Use it where torch's generator is forked.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self.n_calls = 0  # within the present forward pass

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func not in _DROPOUTS or not kwargs["p"]:
            return func(*args, **kwargs)
        values, self.n_calls = args[0], self.n_calls + 1
        # Every kind is affine in its input, so two draws of one mask say all there is to know.
        at_zero, at_one = (self._on_a_row(func, kwargs["p"], values, fill) for fill in (0.0, 1.0))
        masked = torch.addcmul(at_zero, values, at_one - at_zero)
        return values.copy_(masked) if kwargs["inplace"] else masked

    def _on_a_row(
        self, dropout: Callable[..., torch.Tensor], p: float, like: torch.Tensor, fill: float
    ) -> torch.Tensor:
        # The CPU's generator reads 32 bits of its seed, and a hash of integers mixes well.
        torch.default_generator.manual_seed(hash((self.seed, self.n_calls)) % 2**32)
        row = torch.full((1, *like.shape[1:]), fill, device="cpu")
        return dropout(row, p, training=True).to(like)
