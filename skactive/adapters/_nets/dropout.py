"""Monte Carlo dropout: members of a committee that are one net under different masks."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_DROPOUTS = (
    *(functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d),
    *(functional.alpha_dropout, functional.feature_alpha_dropout),
)


class Masks(TorchFunctionMode):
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
