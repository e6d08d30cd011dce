"""The update of an agent's weights: penalties, Muon and Adam, and the moving average."""

from typing import Any

import torch
from torch import Tensor

from skactive.afa._agent import Agent

# The penalties are priors: each is divided by the number of rows.
RIDGE = 5.0
ADDITIVE_RIDGE = 1.0
GROUP_LASSO = 6.0  # on all the first-layer weights of one feature, which silences noise
# Labels with fewer nats, as of a rare class, get less of it, or it would silence every feature.
FULL_LASSO_FROM, LEAST_LASSO_SHARE = 1000, 0.25
Q_DECAY = 0.05

MOMENTUM = 0.9
MUON_FACTORS = 2.0, 4.0  # on Adam's learning rate, for the classifier and for Q
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
N_ITERATIONS = 4


def orthogonalized(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values brought near 1, by a few Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    first, third, fifth = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(N_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=third, alpha=fifth), matrix, beta=first)
    return matrix


class Optimizer:
    """Trains `online`, with `target` following as a moving average of its weights.

    The hidden layers' matrices take Muon's steps (Jordan et al., 2024), which need a third of the
    updates that Adam's do. Torch's own Muon is newer than the torch that we require.
    """

    def __init__(
        self, online: Agent, target: Agent, n_rows: int, *, muon_for_encoder: bool
    ) -> None:
        self.online = dict(online.network.named_parameters())
        self.target = list(target.network.parameters())
        self.owner = online.tensor(online.basis.input_owner)
        self.n_features = online.network.n_features
        # The set encoder is narrow and deep, and the full penalties would shrink it to nothing.
        self.strength = (0.1 if online.settings.encoder == "set" else 1) / n_rows
        share = min(max(n_rows * online.prior_entropy / FULL_LASSO_FROM, LEAST_LASSO_SHARE), 1)
        self.lasso = GROUP_LASSO * share
        self.classifier = {k: part for k, part in self.online.items() if not k.startswith("q_")}
        hidden = ("q_body", "encoder") if muon_for_encoder else "q_body"
        self.momenta = {
            name: torch.zeros_like(part)
            for name, part in self.online.items()
            if part.ndim == 2 and name.startswith(hidden)
        }
        groups: list[dict[str, Any]] = [{"params": [], "weight_decay": d} for d in (0, Q_DECAY)]
        for name, part in self.online.items():
            if name not in self.momenta:
                groups[name not in self.classifier]["params"].append(part)
        self.adam = torch.optim.AdamW(groups, fused=self.owner.device.type in ("cpu", "cuda"))

    def freeze_classifier(self) -> None:
        for part in self.classifier.values():
            part.requires_grad_(False)

    def step(self, loss: Tensor, *, classifier_rate: float, q_rate: float, tau: float) -> None:
        for group, rate in zip(self.adam.param_groups, (classifier_rate, q_rate), strict=True):
            group["lr"] = rate
        for part in self.online.values():
            part.grad = None
        loss.backward()
        with torch.no_grad():
            self._penalize()
            self.adam.step()
            self._muon_step()
            for average, part in zip(self.target, self.online.values(), strict=True):
                average.lerp_(part, tau)

    def _muon_step(self) -> None:
        for name, momentum in self.momenta.items():
            part, is_q = self.online[name], name not in self.classifier
            if part.grad is not None:
                group = self.adam.param_groups[is_q]
                momentum.lerp_(part.grad, 1 - MOMENTUM)
                direction = orthogonalized(part.grad.lerp(momentum, MOMENTUM))
                part.mul_(1 - group["lr"] * group["weight_decay"])
                part.sub_(direction, alpha=group["lr"] * MUON_FACTORS[is_q])

    def _penalize(self) -> None:
        """Add the penalties' gradients, which is much faster than differentiating them."""
        for name, part in self.classifier.items():
            if part.ndim < 2 or part.grad is None:
                continue
            ridge = ADDITIVE_RIDGE if name == "additive.weight" else RIDGE
            part.grad.add_(part, alpha=ridge * self.strength)
            if name in ("additive.weight", "encoder.0.weight", "encoder.embed.weight"):
                squares = part.new_zeros(self.n_features)
                squares.index_add_(0, self.owner, part.square().sum(dim=0))
                inverse_norms = (squares + 1e-6).rsqrt()[self.owner]
                part.grad.addcmul_(part, inverse_norms, value=self.lasso * self.strength)
