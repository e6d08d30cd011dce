"""Running a module without leaving a trace on it, or on the global random generators."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import nn

# Generators and hooks are shared by all threads, so nets take turns. torch has its own threads.
_TURN = RLock()


@contextmanager
def forked_generators(device: Any, seed: int | None = None) -> Iterator[None]:
    """Put torch's generators for the CPU and `device` back afterwards, and seed them if asked."""
    device = torch.device("cpu" if device is None else device)
    is_accelerator = device.type not in ("cpu", "meta")
    accelerators, kind = ([device], device.type) if is_accelerator else ([], "cpu")
    with _TURN, torch.random.fork_rng(accelerators, device_type=kind):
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
