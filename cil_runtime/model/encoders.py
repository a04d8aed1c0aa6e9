"""Turns an observation, its set of bodies and its task into one vector."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from cil_runtime.model.batch import ObservationBatch
from cil_runtime.spaces import ObservationSchema

# Making a larger matrix orthogonal takes minutes, and a large random one nearly is already.
_MOST_ORTHOGONAL = 1024


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """A layer with orthogonal weights and no initial bias."""
    layer = nn.Linear(inputs, outputs)
    if min(inputs, outputs) <= _MOST_ORTHOGONAL:
        nn.init.orthogonal_(layer.weight, gain)
    else:
        nn.init.normal_(layer.weight, std=gain / max(inputs, outputs) ** 0.5)
    nn.init.zeros_(layer.bias)
    return layer


def _task_vectors(tasks: int, hidden: int) -> nn.Embedding:
    vectors = nn.Embedding(tasks, hidden)
    nn.init.normal_(vectors.weight, std=0.5)
    return vectors


class SetEncoder(nn.Module):
    """Encodes each body in the light of a context, then pools by mean and max."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.body = linear(features, hidden)
        self.context = linear(hidden, hidden)
        self.mix = linear(hidden, hidden)
        self.pooled = linear(2 * hidden, hidden)

    def forward(self, bodies_NF: Tensor, mask_N: Tensor, context_H: Tensor) -> Tensor:
        present = mask_N.unsqueeze(-1)
        each_NH = silu(self.body(bodies_NF) + self.context(context_H).unsqueeze(-2))
        # With nothing below zero, empty slots can't win the max, and an empty set pools to zero.
        each_NH = torch.relu(self.mix(each_NH)) * present
        mean_H = each_NH.sum(-2) / present.sum(-2).clamp(min=1)
        encoded: Tensor = self.pooled(torch.cat([mean_H, each_NH.max(-2).values], -1))
        return encoded


class StateEncoder(nn.Module):
    """Fuses the global features, the task and the bodies."""

    def __init__(self, schema: ObservationSchema, tasks: int, hidden: int) -> None:
        super().__init__()
        self.features = linear(len(schema.features), hidden)
        self.task = _task_vectors(tasks, hidden)
        self.bodies = SetEncoder(len(schema.body_features), hidden) if schema.max_bodies else None
        self.fuse = linear(hidden, hidden)

    def forward(self, seen: ObservationBatch) -> Tensor:
        vectors = self.task.weight
        task = vectors if len(vectors) == 1 else vectors.index_select(0, seen.task)
        encoded = silu(self.features(seen.features) + task)
        fused = self.fuse(encoded)
        if self.bodies is not None:
            fused = fused + self.bodies(seen.bodies, seen.mask, encoded)
        return silu(fused)


class PluggedEncoder(nn.Module):
    """A user's encoder, brought to the network's width and joined by the task."""

    def __init__(self, plugin: Any, tasks: int, hidden: int) -> None:
        super().__init__()
        self.plugin = plugin
        self.task = _task_vectors(tasks, hidden)
        self.fuse = linear(self.plugin.width, hidden)

    def forward(self, seen: ObservationBatch) -> Tensor:
        return silu(self.fuse(encode_with(self.plugin, seen)) + self.task(seen.task))


def encode_with(encoder: Any, seen: ObservationBatch) -> Tensor:
    encoded: Tensor = encoder(seen)
    if encoded.shape != (wanted := (seen.task.shape[0], encoder.width)):
        raise ValueError(f"the encoder gave {tuple(encoded.shape)} for [N, width] = {wanted}")
    return encoded
