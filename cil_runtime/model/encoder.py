"""Turns an observation, its set of bodies and its task into one vector."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from cil_runtime.model.config import ModelConfig, Moments

# A feature that barely moved in training can be hundreds of deviations out in a new scene.
MAX_DEVIATIONS = 8.0


class Inputs(NamedTuple):
    """`features [..., G]`, `bodies [..., N, F]`, `mask [..., N]` and the task's index `[...]`."""

    features: Tensor
    bodies: Tensor
    mask: Tensor
    task: Tensor


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """A layer with orthogonal weights and no initial bias."""
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class Standardise(nn.Module):
    """Centres, scales and bounds each column."""

    mean: Tensor
    scale: Tensor

    def __init__(self, moments: Moments) -> None:
        super().__init__()
        # The config holds these, so they stay out of the weights.
        self.register_buffer("mean", torch.tensor(moments.mean), persistent=False)
        self.register_buffer("scale", torch.tensor(moments.scale), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.scale).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)


class SetEncoder(nn.Module):
    """Encodes each body in the light of a context, then pools by mean and max."""

    def __init__(self, moments: Moments, hidden: int) -> None:
        super().__init__()
        self.standardise = Standardise(moments)
        self.body = linear(len(moments.mean), hidden)
        self.context = linear(hidden, hidden)
        self.mix = linear(hidden, hidden)
        self.pooled = linear(2 * hidden, hidden)

    def forward(self, bodies_NF: Tensor, mask_N: Tensor, context_H: Tensor) -> Tensor:
        present = mask_N.unsqueeze(-1)
        # Masked slots are replaced before any arithmetic, since 0 * NaN would reach the gradient.
        bodies_NF = self.standardise(torch.where(present, bodies_NF, 0.0))
        each_NH = silu(self.body(bodies_NF) + self.context(context_H).unsqueeze(-2))
        # With nothing below zero, empty slots can't win the max, and an empty set pools to zero.
        each_NH = torch.relu(self.mix(each_NH)) * present
        mean_H = each_NH.sum(-2) / present.sum(-2).clamp(min=1)
        encoded: Tensor = self.pooled(torch.cat([mean_H, each_NH.max(-2).values], -1))
        return encoded


class Encoder(nn.Module):
    """Fuses the global features, the task and the bodies."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        hidden, schema = config.settings.hidden, config.observation_schema
        self.standardise = Standardise(config.normalisation.features)
        self.features = linear(len(schema.features), hidden)
        self.task = nn.Embedding(len(config.tasks), hidden)
        nn.init.normal_(self.task.weight, std=0.5)
        self.bodies = SetEncoder(config.normalisation.bodies, hidden) if schema.max_bodies else None
        self.fuse = linear(hidden, hidden)

    def forward(self, inputs: Inputs) -> Tensor:
        encoded = silu(self.features(self.standardise(inputs.features)) + self.task(inputs.task))
        fused = self.fuse(encoded)
        if self.bodies is not None:
            fused = fused + self.bodies(inputs.bodies, inputs.mask, encoded)
        return silu(fused)
