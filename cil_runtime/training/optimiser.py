"""AdamW, or whitened steps. Their moments are named tensors that a checkpoint holds as they are."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from cil_runtime.training.whitening import MOMENTS, can_whiten, first_moments, whitened_update


class AdamW:
    """torch's own update, without `torch.optim.AdamW`, which imports the whole compiler.

    That would slow the start of every run. `benchmarks/own_plumbing.py` measures by how much.
    The matrices that a network names in `whitened` take whitened steps instead.
    """

    def __init__(self, network: nn.Module, moments: dict[str, Tensor], weight_decay: float) -> None:
        self._parameters = dict(network.named_parameters())
        self._weight_decay = weight_decay
        asked = getattr(network, "whitened", ())
        self._whitened = [name for name in asked if can_whiten(self._parameters[name])]
        self._moments = {
            key: _beside(self._parameters[key.rpartition("/")[0]], value)
            for key, value in moments.items()
        }

    @property
    def moments(self) -> Mapping[str, Tensor]:
        """Named `parameter/moment`. A parameter has none until it has had a gradient."""
        return self._moments

    def gradient_norm(self) -> float:
        gradients = [each.grad for each in self._parameters.values() if each.grad is not None]
        return float(nn.utils.get_total_norm(gradients, foreach=True))

    @torch.no_grad()
    def step(self, learning_rate: float, shrink: float) -> None:
        """Apply the gradients, divided by `shrink`, and then free them."""
        learning = {name: each for name, each in self._parameters.items() if each.grad is not None}
        for name in filter(learning.__contains__, self._whitened):
            self._whitened_step(name, learning.pop(name), learning_rate, shrink)
        for name, parameter in learning.items():
            if f"{name}/step" not in self._moments:
                self._moments[f"{name}/step"] = torch.zeros((), device=parameter.device)
                for moment in ("exp_avg", "exp_avg_sq"):
                    self._moments[f"{name}/{moment}"] = torch.zeros_like(parameter)
        parameters: list[Tensor] = list(learning.values())
        adamw(
            parameters,
            [each.grad for each in parameters if each.grad is not None],
            [self._moments[f"{name}/exp_avg"] for name in learning],
            [self._moments[f"{name}/exp_avg_sq"] for name in learning],
            [],
            [self._moments[f"{name}/step"] for name in learning],
            fused=True,
            grad_scale=torch.tensor(shrink) if shrink != 1 else None,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for each in parameters:
            each.grad = None

    def _whitened_step(self, name: str, weight: Tensor, rate: float, shrink: float) -> None:
        assert weight.grad is not None
        if f"{name}/whitener" not in self._moments:
            for key, first in first_moments(weight).items():
                self._moments.setdefault(f"{name}/{key}", first)
        moments = {key: self._moments[f"{name}/{key}"] for key in MOMENTS}
        update = whitened_update(weight.grad / shrink, moments)
        weight.mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate)
        weight.grad = None


def _beside(parameter: Tensor, moment: Tensor) -> Tensor:
    """The fused update pairs elements by their place in memory, and a stored one is contiguous."""
    if parameter.is_contiguous() or moment.shape != parameter.shape:
        return moment.to(parameter.device)
    return torch.empty_like(parameter).copy_(moment)
