"""A network without memory, for states that show everything: the plug-in `mlp`.

Its critic shares nothing with its actor, so it can learn long returns without disturbing it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import silu, smooth_l1_loss

from cil_runtime.formats.networks import MLPOptions as MLPOptions
from cil_runtime.model.batch import ActionBatch, Batch, ObservationBatch, SumAndCount
from cil_runtime.model.protocol import State
from cil_runtime.simulators.options import parse_options
from cil_runtime.spaces import ActionSpec, ObservationSchema
from cil_runtime.spaces.arrays import used_coordinates

# The deviation of a sampled coordinate. Training fits only its centre.
_SAMPLED_SPREAD = 0.3
# An absolute error is squared below this, so that its gradient fades near the target.
_SMOOTH_BELOW = 0.05


class MLPTower(nn.Module):
    """Each slot for a body has its own weights, so the bodies should come in a fixed order."""

    def __init__(
        self, schema: ObservationSchema, tasks: int, shape: MLPOptions, out: int, extra: int = 0
    ) -> None:
        super().__init__()
        width, slots = shape.hidden, schema.max_bodies * (len(schema.body_features) + 1) + extra
        self.features = nn.Linear(len(schema.features), width)
        self.slots = nn.Linear(slots, width, bias=False) if slots else None
        self.task = nn.Parameter(torch.randn(tasks, width) * (0.5 if tasks > 1 else 0))
        self.norm = nn.LayerNorm(width) if shape.layer_norm else nn.Identity()
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(shape.layers - 1))
        self.output = nn.Linear(width, out)
        with torch.no_grad():
            self.output.weight.mul_(0.1)
            self.output.bias.zero_()

    def forward(self, seen: ObservationBatch, *extra: Tensor) -> Tensor:
        slots = [seen.bodies.flatten(1), seen.mask, *extra] if self.slots else []
        inputs = torch.cat([seen.features, *slots], 1) if slots else seen.features
        return self.rest(self.first(inputs, seen.task))

    def first(self, inputs: Tensor, task: Tensor) -> Tensor:
        """From rows of the features, then the bodies, then whether each body is there."""
        count = self.features.in_features
        values: Tensor = self.features(inputs[:, :count] if self.slots else inputs)
        values = values + (self.task.index_select(0, task) if len(self.task) > 1 else self.task)
        return values + self.slots(inputs[:, count:]) if self.slots else values

    def rest(self, values: Tensor) -> Tensor:
        values = self.norm(values)
        for layer in self.hidden:
            values = layer(silu(values))
        output: Tensor = self.output(silu(values))
        return output.float()


class MLP(nn.Module):
    """Fits coordinates by squared or absolute error, and kinds and durations by cross-entropy."""

    task_weights = ("actor.task", "critic.task")
    outer_layers = {"features": ("actor.features", "critic.features"), "score": ("critic.output",)}
    used: Tensor

    def __init__(
        self,
        schema: ObservationSchema,
        action_spec: ActionSpec,
        tasks: Sequence[str],
        options: Mapping[str, Any],
        corrects: bool = False,
    ) -> None:
        """One that `corrects` is given another policy's coordinates as its state."""
        super().__init__()
        shape = parse_options(MLPOptions, options, of="model")
        used = torch.from_numpy(used_coordinates(action_spec))
        self.register_buffer("used", used.float(), persistent=False)
        self._sizes = [len(action_spec.kinds), len(action_spec.durations), used.numel()]
        self._noise, self._cost = shape.noise, _absolute if shape.median else torch.square
        self.actor = MLPTower(schema, len(tasks), shape, sum(self._sizes), corrects * used.numel())
        self.critic = MLPTower(schema, len(tasks), shape, 1)

    def initial_state(self, n: int) -> State:
        return {}

    def losses(self, batch: Batch, state: State) -> tuple[Mapping[str, SumAndCount], State]:
        row, wanted = batch.targets.row, batch.targets.action
        seen = batch.observations[batch.actor_rows]
        if self._noise and self.training:
            noise = self._noise * torch.randn_like(seen.features)
            seen = replace(seen, features=seen.features + noise)
        kinds, durations, means = self.split(self.actor(seen))
        if kinds.shape[1] > 1:
            missed = (means[row, wanted.kind] - wanted.coordinates) * self.used[wanted.kind]
            error = self._cost(missed).sum(1) - kinds.log_softmax(1)[row, wanted.kind]
        else:
            error = self._cost(means.flatten(1).index_select(0, row) - wanted.coordinates).sum(1)
        if durations.shape[1] > 1:
            error = error - durations.log_softmax(1)[row, wanted.duration]
        return batch.imitation(error) | {"critic": critic_loss(self.critic, batch)}, state

    def act(
        self, observations: ObservationBatch, state: State, rngs: Sequence[Generator] | None
    ) -> tuple[ActionBatch, State]:
        kinds, durations, means = self.split(self.actor(observations, *state.values()))
        if state:
            means = means + state["base"][:, None]
        if rngs is not None:
            # With Gumbel noise added, the largest logit is a draw from their softmax.
            kinds = kinds + _drawn([rng.gumbel(size=kinds.shape[1]) for rng in rngs])
            durations = durations + _drawn([rng.gumbel(size=durations.shape[1]) for rng in rngs])
            means = means + _drawn(
                [rng.normal(0, _SAMPLED_SPREAD, means.shape[1:]) for rng in rngs]
            )
        kind = kinds.argmax(1)
        return ActionBatch(
            kind, durations.argmax(1), means[torch.arange(kind.shape[0]), kind]
        ), state

    def values(self, observations: ObservationBatch, state: State, trunk_noise: Tensor) -> Tensor:
        values: Tensor = self.critic(observations)
        return values

    def split(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The actor's logits of the kinds and of the durations, and each kind's coordinates."""
        kinds, durations, means = outputs.split_with_sizes(self._sizes, 1)
        return kinds, durations, torch.unflatten(means, 1, self.used.shape)


def critic_loss(critic: MLPTower, batch: Batch) -> SumAndCount:
    row, score, weight = batch.scores
    values = critic(batch.observations[batch.critic_rows]).flatten().index_select(0, row)
    return SumAndCount((weight * (values - score).square()).sum(), batch.counts.critic)


def _absolute(missed: Tensor) -> Tensor:
    return smooth_l1_loss(missed, torch.zeros_like(missed), reduction="none", beta=_SMOOTH_BELOW)


def _drawn(rows: list[Any]) -> Tensor:
    return torch.from_numpy(np.array(rows, np.float32))
