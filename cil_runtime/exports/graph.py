"""A whole policy as one module of plain tensors: raw inputs and a state in, an action out."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cil_runtime.model import ActionBatch, ObservationBatch, Policy
from cil_runtime.model.config import BLIND, Moments
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.spaces.arrays import used_coordinates
from cil_runtime.spaces.flat import MAX_DEVIATIONS


class PolicyGraph(nn.Module):
    """With a `layout` it is called at every step of the environment, and repeats actions itself.

    Without one, it is called for each decision, in the simulator's terms. A residual is given the
    action of the policy that it corrects, in place of that policy's pictures.

    The state is one row of floats for each episode, and zeros start one. It holds whether the
    episode has begun, the steps left of the last action, that action, and the network's own state.
    """

    def __init__(self, policy: Policy, layout: NativeLayout | None) -> None:
        super().__init__()
        self.network = policy.network
        self._config, self._layout = policy.config, layout
        self._initial = {} if policy.config.base else dict(policy.initial_state())
        self._cameras = () if policy.config.base else policy.cameras
        held = layout.middle.shape[1] if layout else 0
        self._sizes = [1, 1, held, *(each.numel() for each in self._initial.values())]
        self.outputs = ["action"] if layout else ["kind", "duration", "coordinates"]
        self.outputs.append("next_state")

    def blank_inputs(self, n: int) -> dict[str, Tensor]:
        """Zeros of each input's shape and type, for `n` episodes."""
        schema = self._config.observation_schema
        if self._layout:
            dtype = torch.float64 if self._layout.doubles else torch.float32
            inputs = {"observation": torch.zeros(n, self._layout.width, dtype=dtype)}
        else:
            inputs = {"features": torch.zeros(n, len(schema.features))}
        if schema.max_bodies:
            inputs["bodies"] = torch.zeros(n, schema.max_bodies, len(schema.body_features))
            inputs["mask"] = torch.zeros(n, schema.max_bodies, dtype=torch.bool)
        if len(self._config.tasks) > 1:
            inputs["task"] = torch.zeros(n, dtype=torch.int64)
        if self._config.base:
            width = self._sizes[2] or self._config.action_spec.max_coordinates
            inputs["base_action"] = torch.zeros(n, width)
        for camera in self._cameras:
            shape = (n, camera.size, camera.size, 3)
            inputs[f"image_{camera.name}"] = torch.zeros(shape, dtype=torch.uint8)
        return inputs | {"state": torch.zeros(n, sum(self._sizes))}

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        begun, left, held, *parts = inputs["state"].split_with_sizes(self._sizes, 1)
        memory = {
            name: torch.where(begun > 0, part, first.reshape(1, -1).float())
            .reshape(part.shape[0], *first.shape[1:])
            .to(first.dtype)
            for (name, first), part in zip(self._initial.items(), parts, strict=True)
        }
        given = {"base": self._coordinates(inputs["base_action"])} if self._config.base else memory
        chosen, memory_after = self.network.act(self._observations(inputs), given, None)
        chosen = self._bounded(chosen)
        after = [memory_after[name].reshape(left.shape[0], -1).float() for name in memory]
        if (layout := self._layout) is None:
            state = torch.cat([torch.ones_like(begun), left, *after], 1)
            return chosen.kind, chosen.duration, chosen.coordinates, state

        action = _floats(layout.middle)[chosen.kind]
        if layout.reach.size:
            action = action + chosen.coordinates @ _floats(layout.reach)
        steps = _floats(self._config.action_spec.durations)[chosen.duration][:, None]
        decided = torch.cat([torch.ones_like(begun), steps - 1, action, *after], 1)
        state = torch.where(left > 0, torch.cat([begun, left - 1, held, *parts], 1), decided)
        action = torch.where(left > 0, held, action)
        if layout.action_shape is not None:
            action = action.reshape(action.shape[0], *layout.action_shape)
        return action.round().long() if layout.whole_numbers else action, state

    def _observations(self, inputs: Mapping[str, Tensor]) -> ObservationBatch:
        normalisation, n = self._config.normalisation, inputs["state"].shape[0]
        if self._layout:
            features = self._layout.features(torch, inputs["observation"]).float()
        else:
            features = inputs["features"]
        if "bodies" in inputs:
            mask = inputs["mask"]
            bodies = _standardised(inputs["bodies"], normalisation.bodies)
            bodies = torch.where(mask[..., None], bodies, 0)
        else:
            mask = torch.zeros(n, 0, dtype=torch.bool)
            bodies = torch.zeros(n, 0, len(self._config.observation_schema.body_features))
        task = inputs["task"] if "task" in inputs else torch.zeros(n, dtype=torch.int64)
        images = {each.name: inputs[f"image_{each.name}"] for each in self._cameras}
        features = _standardised(features, normalisation.features)
        return ObservationBatch(features, bodies, mask, task, images)

    def _coordinates(self, actions: Tensor) -> Tensor:
        if layout := self._layout:
            actions = (actions - _floats(layout.middle)) @ _floats(np.linalg.pinv(layout.reach))
        return actions.clamp(-1, 1)

    def _bounded(self, chosen: ActionBatch) -> ActionBatch:
        used = _floats(used_coordinates(self._config.action_spec))[chosen.kind]
        coordinates = chosen.coordinates.float().clamp(-1, 1) * used
        return ActionBatch(chosen.kind, chosen.duration, coordinates)


def _floats(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values).tolist(), dtype=torch.float32)


def _standardised(values: Tensor, moments: Moments) -> Tensor:
    scale = [math.inf if each == BLIND else each for each in moments.scale]
    centred = (values - _floats(moments.mean)) / _floats(scale)
    return centred.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
