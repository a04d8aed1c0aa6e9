"""The recurrent actor-critic: a trunk of frames, and branches one step off it."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from cil_runtime.model.config import ModelConfig
from cil_runtime.model.encoder import Encoder, Inputs
from cil_runtime.model.heads import ActionDistribution, Actor, Critic
from cil_runtime.model.recurrence import GRULayer


class Prediction(NamedTuple):
    """The trunk's `F = T * B` frames are flattened in time-major order.

    `actions` has a row for each frame and then one for each branch. `value [F]` and
    `quantiles [F, Q]` are normalised scores, and `state [L, B, H]` follows the last step.
    """

    actions: ActionDistribution
    value: Tensor
    quantiles: Tensor
    state: Tensor


class ActorCritic(nn.Module):
    """Encoder, GRU and heads. The heads also see the encoder directly, as most frames need no past.

    Nothing in `forward` waits for the device, and every parameter takes part in it.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        settings = config.settings
        self.encoder = Encoder(config)
        self.memory = nn.ModuleList(GRULayer(settings.hidden) for _ in range(settings.layers))
        self.actor = Actor(config)
        self.critic = Critic(config)

    def initial_state(self, lanes: int) -> Tensor:
        settings = self.config.settings
        return self.actor.used.new_zeros(settings.layers, lanes, settings.hidden)

    def forward(
        self,
        trunk_TB: Inputs,
        reset_before_TB: Tensor,
        state_LBH: Tensor,
        condition_TB: Tensor,
        branches_R: Inputs,
        parent_R: Tensor,
    ) -> Prediction:
        """`parent_R` names the flattened frame that each branch follows."""
        frames = reset_before_TB.numel()
        sizes = [frames, len(parent_R)]
        together = (
            torch.cat([trunk.flatten(0, 1), branch])
            for trunk, branch in zip(trunk_TB, branches_R, strict=True)
        )
        encoded = self.encoder(Inputs(*together))
        trunk, branches = encoded.split_with_sizes(sizes)
        trunk = trunk.unflatten(0, reset_before_TB.shape)
        final = []
        for layer, state_BH in zip(self.memory, state_LBH, strict=True):
            trunk = layer(trunk, reset_before_TB, state_BH)
            branches = cast(GRULayer, layer).branch(branches, trunk.flatten(0, 1), parent_R)
            final.append(trunk[-1])
        summary = torch.cat([encoded, torch.cat([trunk.flatten(0, 1), branches])], -1)
        values = self.critic(summary[:frames], condition_TB.flatten())
        return Prediction(self.actor(summary), values[:, 0], values[:, 1:], torch.stack(final))

    def step(self, inputs_B: Inputs, state_LBH: Tensor) -> tuple[Tensor, Tensor]:
        """One frame of each lane: what the heads take, and the next state."""
        encoded = below = self.encoder(inputs_B)
        states = []
        for layer, state_BH in zip(self.memory, state_LBH, strict=True):
            below = cast(GRULayer, layer).step(below, state_BH)
            states.append(below)
        return torch.cat([encoded, below], -1), torch.stack(states)
