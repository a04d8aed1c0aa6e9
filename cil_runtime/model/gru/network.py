"""The recurrent actor-critic: a trunk of frames, and branches one step off it."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from numpy.random import Generator
from torch import Tensor, nn

from cil_runtime.formats.recipes import ModelRecipe
from cil_runtime.model.batch import ActionBatch, Batch, ObservationBatch, SumAndCount
from cil_runtime.model.critic import Critic
from cil_runtime.model.encoders import PluggedEncoder, StateEncoder
from cil_runtime.model.gru.actor import Actor
from cil_runtime.model.gru.recurrence import GRULayer
from cil_runtime.model.plugins import build_encoder
from cil_runtime.model.protocol import State
from cil_runtime.spaces import ActionSpec, ObservationSchema


class ActorCritic(nn.Module):
    """Encoder, GRU and heads. The heads also see the encoder directly, as most frames need no past.

    Nothing in `losses` waits for the device.
    """

    task_weights = ("encoder.task.weight",)
    outer_layers = {
        "features": ("encoder.features",),
        "bodies": ("encoder.bodies.body",),
        "score": ("critic.output",),
    }

    def __init__(
        self,
        schema: ObservationSchema,
        action_spec: ActionSpec,
        tasks: Sequence[str],
        options: Mapping[str, Any],
    ) -> None:
        super().__init__()
        settings = self._settings = ModelRecipe.model_validate(options)
        self.encoder = (
            PluggedEncoder(build_encoder(settings.encoder, schema), len(tasks), settings.hidden)
            if settings.encoder
            else StateEncoder(schema, len(tasks), settings.hidden)
        )
        self.memory = nn.ModuleList(GRULayer(settings.hidden) for _ in range(settings.layers))
        self.actor = Actor(settings, action_spec)
        self.critic = Critic(settings)

    def initial_state(self, n: int) -> State:
        return {"memory": torch.zeros(n, self._settings.layers, self._settings.hidden)}

    def losses(self, batch: Batch, state: State) -> tuple[Mapping[str, SumAndCount], State]:
        """The objectives differ only in the batch: `cloning` has just the oracle, and no scores."""
        summary, state = self.summarise(batch, state)

        # At a frame, imitate its candidates by how well they did; one step later, the expert.
        terms = batch.imitation(
            self.actor.surprise(summary, batch.targets.row, batch.targets.action)
        )
        return terms | self.critic.losses(summary[batch.critic_rows], batch), state

    def act(
        self, observations: ObservationBatch, state: State, rngs: Sequence[Generator] | None
    ) -> tuple[ActionBatch, State]:
        summary, state = self.step(observations, state)
        actions = self.actor(summary)
        return (actions.mode() if rngs is None else actions.sample(rngs)), state

    def values(self, observations: ObservationBatch, state: State, trunk_noise: Tensor) -> Tensor:
        values: Tensor = self.critic(self.step(observations, state)[0], trunk_noise)
        return values

    def summarise(self, batch: Batch, state: State) -> tuple[Tensor, State]:
        """What the heads take, for each row of the batch."""
        encoded = below = self.encoder(batch.observations)
        sizes, final = [batch.frames, len(batch.parent)], []
        for layer, state_BH in zip(self._layers, state["memory"].unbind(1), strict=True):
            frames, outcomes = layer.from_input(below).split_with_sizes(sizes)
            trunk_TBH = layer(batch.to_lanes(frames), batch.reset_before, state_BH)
            final.append(trunk_TBH.detach()[-1])
            trunk = batch.from_lanes(trunk_TBH)
            below = torch.cat([trunk, layer.branch(outcomes, trunk, batch.parent)])
        return torch.cat([encoded.float(), below], -1), {"memory": torch.stack(final, 1)}

    def step(self, observations: ObservationBatch, state: State) -> tuple[Tensor, State]:
        """Like `summarise`, for one frame of each episode."""
        encoded = below = self.encoder(observations)
        states = []
        for layer, state_BH in zip(self._layers, state["memory"].unbind(1), strict=True):
            below = layer.step(below, state_BH)
            states.append(below)
        return torch.cat([encoded, below], -1), {"memory": torch.stack(states, 1)}

    @property
    def _layers(self) -> list[GRULayer]:
        return cast(list[GRULayer], list(self.memory))
