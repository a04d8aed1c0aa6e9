"""Gives a critic to a network that has none, so that a search can see past its branches' ends."""

from collections.abc import Mapping

from torch import Tensor, nn

from cil_runtime.model.batch import Batch, ObservationBatch, SumAndCount
from cil_runtime.model.config import ModelConfig
from cil_runtime.model.mlp import MLPOptions, MLPTower, critic_loss
from cil_runtime.model.protocol import NetworkModule, State


class WithCritic(nn.Module):
    """The critic is that of `mlp`. It reads the true state, and shares nothing with the actor."""

    def __init__(self, actor: NetworkModule, config: ModelConfig) -> None:
        super().__init__()
        self.actor, self.act, self.initial_state = actor, actor.act, actor.initial_state
        self.critic = MLPTower(config.observation_schema, len(config.tasks), MLPOptions(), 1)
        self.lookahead = getattr(actor, "lookahead", 0)
        self.shuffled = getattr(actor, "shuffled", False)
        if (rows := getattr(actor, "task_weights", None)) is not None:
            self.task_weights = ["critic.task", *(f"actor.{name}" for name in rows)]
        self.outer_layers = {"features": ["critic.features"], "score": ["critic.output"]}
        for part, names in getattr(actor, "outer_layers", {}).items():
            self.outer_layers.setdefault(part, []).extend(f"actor.{name}" for name in names)

    def losses(self, batch: Batch, state: State) -> tuple[Mapping[str, SumAndCount], State]:
        terms, state = self.actor.losses(batch, state)
        return {**terms, "added_critic": critic_loss(self.critic, batch)}, state

    def values(self, observations: ObservationBatch, state: State, trunk_noise: Tensor) -> Tensor:
        values: Tensor = self.critic(observations)
        return values
