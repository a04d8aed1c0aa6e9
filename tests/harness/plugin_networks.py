"""Networks and encoders as people write them, mistakes included."""

import numpy as np
import torch
from torch import nn

from cil_runtime.model import ActionBatch, SumAndCount


class Everything(nn.Module):
    """Frozen, unused and tied parameters, dropout, batch norm, and noise from numpy."""

    width = 12

    def __init__(self, schema, options):
        super().__init__()
        self.frozen = nn.Linear(len(schema.features), 12).requires_grad_(False)
        self.unused = nn.Linear(3, 3)
        self.layers = nn.Sequential(
            nn.Linear(12, 12), nn.BatchNorm1d(12), nn.Dropout(0.3), nn.Linear(12, 12)
        )
        self.layers[3].weight = self.layers[0].weight
        self.first_task_only = nn.Parameter(torch.zeros(12))

    def forward(self, observations):
        encoded = self.layers(self.frozen(observations.features))
        if (observations.task == 0).all():
            encoded = encoded + self.first_task_only
        return encoded + 0.01 * np.random.normal() if self.training else encoded


class ChannelsLast(nn.Module):
    """Its kernel's order in memory isn't that of its indices."""

    width = 4

    def __init__(self, schema, options):
        super().__init__()
        self.spread = nn.Linear(len(schema.features), 12)
        self.kernel = nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)

    def forward(self, observations):
        return self.kernel(self.spread(observations.features).view(-1, 3, 2, 2)).flatten(1)


class Plain(nn.Module):
    """The least that a network needs."""

    def __init__(self, schema, action_spec, tasks, options):
        super().__init__()
        self.layer = nn.Linear(len(schema.features), action_spec.max_coordinates)
        self.fault = options.get("fault")
        if self.fault == "build":
            raise KeyError("no such backbone")

    def initial_state(self, n):
        return None if self.fault == "state" else {}

    def losses(self, batch, state):
        if self.fault == "shapes":
            self.layer(batch.observations.bodies)
        if not len(batch.targets.row):
            nothing = SumAndCount(torch.zeros(()), 0)
            return {"actor": nothing, "branch": nothing}, state
        found = self.layer(batch.observations.features)[batch.targets.row]
        error = (found - batch.targets.action.coordinates).square().sum(1)
        if self.fault == "terms":
            return {"actor": error.mean()}, state
        return batch.imitation(error.detach() if self.fault == "detached" else error), state

    def act(self, observations, state, rngs):
        coordinates = self.layer(observations.features) * (np.nan if self.fault == "nan" else 1)
        return ActionBatch(0 * observations.task, 0 * observations.task, coordinates), state


class NoWidth(nn.Module):
    def __init__(self, schema, options):
        super().__init__()


class Reflex(nn.Module):
    """Chooses among kinds of action, and has no critic."""

    def __init__(self, schema, action_spec, tasks, options):
        super().__init__()
        self.layer = nn.Linear(len(schema.features), len(action_spec.kinds))
        self.coordinates = action_spec.max_coordinates

    def initial_state(self, n):
        return {}

    def losses(self, batch, state):
        logits = self.layer(batch.observations.features)[batch.targets.row]
        error = nn.functional.cross_entropy(logits, batch.targets.action.kind, reduction="none")
        return batch.imitation(error), state

    def act(self, observations, state, rngs):
        kind = self.layer(observations.features).argmax(1)
        return ActionBatch(kind, 0 * kind, torch.zeros(len(kind), self.coordinates)), state
