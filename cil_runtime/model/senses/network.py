"""Puts `spec.inputs` in front of a network. Here alone is the hidden state kept from the actor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import silu, smooth_l1_loss

from cil_runtime.model.batch import ActionBatch, Batch, ObservationBatch, SumAndCount
from cil_runtime.model.config import Inputs, ModelConfig
from cil_runtime.model.critic import Critic
from cil_runtime.model.encoders import StateEncoder, encode_with, linear
from cil_runtime.model.mlp import MLP
from cil_runtime.model.protocol import NetworkModule, State
from cil_runtime.model.senses.encoder import CameraEncoder

_ESTIMATOR_WIDTH = 128
# In deviations. Errors beyond this count by their size, so that precision keeps paying.
_SMOOTH_BELOW = 0.1

Builder = Callable[[ModelConfig], NetworkModule]


class _Fronted(nn.Module):
    """An actor, and what is taken from observations before it is given them."""

    actor: NetworkModule
    visible: Tensor

    def __init__(self, config: ModelConfig, inputs: Inputs) -> None:
        super().__init__()
        names = config.observation_schema.features
        visible = [inputs.features is None or name in inputs.features for name in names]
        self.register_buffer("visible", torch.tensor(visible), persistent=False)
        self.hides_state, self.hides_task = inputs.features is not None, bool(inputs.wordings)
        self.hidden_features = visible.count(False)
        self.tasks = ("any",) if self.hides_task else config.tasks

    def initial_state(self, n: int) -> State:
        return self.actor.initial_state(n)

    def actor_task_weights(self) -> list[str]:
        own: Sequence[str] = () if self.hides_task else getattr(self.actor, "task_weights", ())
        return [f"actor.{name}" for name in own]

    def mask(self, seen: ObservationBatch) -> ObservationBatch:
        if self.hides_state:
            features = torch.where(self.visible, seen.features, 0)
            bodies, mask = torch.zeros_like(seen.bodies), torch.zeros_like(seen.mask)
            seen = replace(seen, features=features, bodies=bodies, mask=mask)
        return replace(seen, task=torch.zeros_like(seen.task)) if self.hides_task else seen


class Masked(_Fronted):
    """A user's own network. It reads the pictures itself, and may train on `batch.privileged`."""

    def __init__(self, config: ModelConfig, inputs: Inputs, build: Builder) -> None:
        super().__init__(config, inputs)
        self.actor = build(config.model_copy(update={"tasks": self.tasks}))
        self.lookahead = getattr(self.actor, "lookahead", 0)
        self.shuffled = getattr(self.actor, "shuffled", False)
        if self.hides_task or hasattr(self.actor, "task_weights"):
            self.task_weights = self.actor_task_weights()
        if hasattr(self.actor, "values"):
            self.values = self._values

    def losses(self, batch: Batch, state: State) -> tuple[Mapping[str, SumAndCount], State]:
        seen = batch.observations
        return self.actor.losses(
            replace(batch, observations=self.mask(seen), privileged=seen), state
        )

    def act(
        self, observations: ObservationBatch, state: State, rngs: Sequence[Generator] | None
    ) -> tuple[ActionBatch, State]:
        return self.actor.act(self.mask(observations), state, rngs)

    def _values(self, observations: ObservationBatch, state: State, trunk_noise: Tensor) -> Any:
        return self.actor.values(self.mask(observations), state, trunk_noise)  # type: ignore[operator]


class Perceiving(_Fronted):
    """A built-in network behind an encoder, beside a critic that reads the true state.

    An auxiliary loss teaches the encoder to estimate what is hidden, and the actor is given that
    estimate in the hidden features' place.
    """

    outer_layers = {
        "features": ("state_encoder.features",),
        "bodies": ("state_encoder.bodies.body",),
        "score": ("critic.output",),
    }

    def __init__(self, config: ModelConfig, inputs: Inputs, encoder: Any, build: Builder) -> None:
        super().__init__(config, inputs)
        settings, schema = config.settings, config.observation_schema
        self.encoder = encoder
        self._sizes = [len(schema.features), schema.max_bodies * len(schema.body_features)]
        self.estimator = nn.Sequential(
            nn.Linear(self.encoder.width, _ESTIMATOR_WIDTH),
            nn.SiLU(),
            nn.Linear(_ESTIMATOR_WIDTH, sum(self._sizes)),
        )
        names = (*schema.features, *(f"encoded[{n}]" for n in range(self.encoder.width)))
        behind = {
            "settings": settings.model_copy(update={"encoder": None}),
            "observation_schema": schema.model_copy(update={"features": names}),
            "tasks": self.tasks,
        }
        self.actor = build(config.model_copy(update=behind))
        self.state_encoder = StateEncoder(schema, len(config.tasks), settings.hidden)
        self.widen, self.critic = linear(settings.hidden, 2 * settings.hidden), Critic(settings)
        self.task_weights = ["state_encoder.task.weight", *self.actor_task_weights()]
        if isinstance(encoder, CameraEncoder) and not self.hides_task:
            self.task_weights.append("encoder.task.weight")

    @property
    def whitened(self) -> list[str]:
        """The matrices between the pictures and an `mlp`'s action, but for pretrained ones."""
        if not (isinstance(self.encoder, CameraEncoder) and self.encoder.cameras):
            return []
        parts = ["encoder.cameras", "encoder.direct", "estimator"]
        if isinstance(self.actor, MLP):
            parts.append("actor.actor")
        return [
            f"{name}.weight"
            for part in parts
            for name, layer in self.get_submodule(part).named_modules(prefix=part)
            if isinstance(layer, nn.Linear | nn.Conv2d)
        ]

    def load_pretrained(self) -> None:
        if isinstance(self.encoder, CameraEncoder):
            self.encoder.load_pretrained()

    def losses(self, batch: Batch, state: State) -> tuple[Mapping[str, SumAndCount], State]:
        truth = batch.observations
        perceived, estimate = self._perceive(truth)
        own, state = self.actor.losses(replace(batch, observations=perceived), state)
        terms = {name: own[name] for name in ("actor", "branch")}
        terms |= self.critic.losses(self._summary(truth[batch.critic_rows]), batch)
        if self.hides_state:
            # A blank batch has no target, and nothing to estimate either.
            rows = truth.task.shape[0] if batch.targets.row.shape[0] else 0
            terms["state"] = SumAndCount(self._error(estimate, truth)[:rows].sum(), rows)
        return terms, state

    def act(
        self, observations: ObservationBatch, state: State, rngs: Sequence[Generator] | None
    ) -> tuple[ActionBatch, State]:
        return self.actor.act(self._perceive(observations)[0], state, rngs)

    def values(self, observations: ObservationBatch, state: State, trunk_noise: Tensor) -> Tensor:
        values: Tensor = self.critic(self._summary(observations), trunk_noise)
        return values

    def _summary(self, truth: ObservationBatch) -> Tensor:
        return silu(self.widen(self.state_encoder(truth)))

    def _perceive(self, truth: ObservationBatch) -> tuple[ObservationBatch, list[Tensor]]:
        """What the actor is given, and the estimate of the features and of the bodies."""
        seen = self.mask(truth)
        encoded = encode_with(self.encoder, seen).float()
        estimate = list(self.estimator(encoded).float().split_with_sizes(self._sizes, 1))
        features = torch.cat([torch.where(self.visible, seen.features, estimate[0]), encoded], 1)
        return ObservationBatch(features, seen.bodies, seen.mask, seen.task), estimate

    def _error(self, estimate: list[Tensor], truth: ObservationBatch) -> Tensor:
        """`[N]`. Bodies have no order, so each is compared with the nearest estimate."""
        features, bodies = estimate
        error = (_distance(features, truth.features) * ~self.visible).sum(1)
        if bodies.shape[1]:
            guesses = bodies.view(truth.bodies.shape)[:, None]
            nearest = _distance(guesses, truth.bodies[:, :, None]).sum(3).amin(2)
            error = error + (nearest * truth.mask).sum(1)
        # The gradient's size is then the same for any number of columns.
        return error / max(self.hidden_features + bodies.shape[1], 1) ** 0.5  # type: ignore[no-any-return]


def _distance(first: Tensor, second: Tensor) -> Tensor:
    first, second = torch.broadcast_tensors(first, second)  # type: ignore[no-untyped-call]
    return smooth_l1_loss(first, second, reduction="none", beta=_SMOOTH_BELOW)
