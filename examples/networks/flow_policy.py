"""A whole network for `spec.model.name`: flow matching over chunks of actions.

It learns a velocity that carries noise to a chunk, and plays each chunk out before drawing another.
"""

import numpy as np
import torch
from torch import nn

from cil_runtime.model import ActionBatch


def layers(inputs, width, outputs):
    return nn.Sequential(
        *(nn.Linear(inputs, width), nn.SiLU()),
        *(nn.Linear(width, width), nn.SiLU()),
        nn.Linear(width, outputs),
    )


class FlowPolicy(nn.Module):
    def __init__(self, schema, action_spec, tasks, options):
        super().__init__()
        if len(action_spec.kinds) > 1 or len(action_spec.durations) > 1:
            raise ValueError("FlowPolicy needs one kind of action, and one duration")
        width = options.get("width", 256)
        self.chunk = (options.get("chunk", 3), action_spec.max_coordinates)
        self.flow_steps = options.get("flowSteps", 5)
        # Asks cil for the actions that follow each target.
        self.lookahead = self.chunk[0] - 1
        inputs = len(schema.features) + schema.max_bodies * len(schema.body_features)
        size = self.chunk[0] * self.chunk[1]
        self.task = nn.Embedding(len(tasks), 16)
        self.encoder = layers(inputs + 16, width, width)
        self.denoiser = layers(width + size + 1, width, size)

    def encode(self, seen):
        return self.encoder(
            torch.cat([seen.features, seen.bodies.flatten(1), self.task(seen.task)], 1)
        )

    def denoise(self, context, noisy, time):
        """The chunk that the flow ends at, as seen from `noisy` at `time`."""
        return self.denoiser(torch.cat([context, noisy.flatten(1), time], 1)).view_as(noisy)

    def initial_state(self, n):
        # cil keeps the queue for each episode, so a branch can start in the middle of a chunk.
        return {"queue": torch.zeros(n, *self.chunk), "left": torch.zeros(n, dtype=torch.int64)}

    def losses(self, batch, state):
        targets = batch.targets
        chunk = torch.cat([targets.action.coordinates[:, None], targets.following.coordinates], 1)
        known = nn.functional.pad(targets.following_known, (1, 0), value=True)[..., None]
        time = torch.rand(len(chunk), 1, 1, device=chunk.device)
        noisy = torch.lerp(torch.randn_like(chunk), chunk, time * known)
        context = self.encode(batch.observations)[targets.row]
        error = (self.denoise(context, noisy, time[:, 0]) - chunk).square() * known
        return batch.imitation(error.sum((1, 2))), state

    def act(self, observations, state, rngs):
        context = self.encode(observations)
        if rngs is None:
            chunk = torch.zeros_like(state["queue"])
        else:
            chunk = torch.tensor(np.float32([rng.normal(size=self.chunk) for rng in rngs]))
        for step in range(self.flow_steps):
            time = torch.full((chunk.shape[0], 1), step / self.flow_steps)
            chunk = chunk + (self.denoise(context, chunk, time) - chunk) / (self.flow_steps - step)

        empty = state["left"] == 0
        queue = torch.where(empty[:, None, None], chunk, state["queue"])
        left = torch.where(empty, self.chunk[0], state["left"])
        first = torch.zeros_like(left)
        action = ActionBatch(kind=first, duration=first, coordinates=queue[:, 0])
        return action, {"queue": queue.roll(-1, 1), "left": left - 1}
