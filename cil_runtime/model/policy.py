"""A trained network, frozen, that acts on a simulator's observations one at a time."""

import copy
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from cil_runtime.api.base import Struct, digest_of
from cil_runtime.formats.provenance import Provenance
from cil_runtime.model.config import ModelConfig
from cil_runtime.model.encoder import Inputs
from cil_runtime.model.heads import HALF_RANGE
from cil_runtime.model.network import ActorCritic
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.spaces import Action, ActionSpec, Observation, ObservationSchema
from cil_runtime.storage import checksum

FORMAT_VERSION = 1


class PolicyManifest(Struct):
    """What a policy is, and where it came from."""

    format_version: int
    config: ModelConfig
    schema_digest: str
    action_spec_digest: str
    weights_checksum: str
    weights_digest: str
    provenance: Provenance

    @classmethod
    def of(cls, config: ModelConfig, weights_checksum: str, provenance: Provenance) -> Self:
        # The other settings show in the weights' shapes.
        meaning = [config.normalisation.to_json(), config.tasks, config.settings.beta]
        return cls(
            format_version=FORMAT_VERSION,
            config=config,
            schema_digest=config.observation_schema.digest,
            action_spec_digest=config.action_spec.digest,
            weights_checksum=weights_checksum,
            weights_digest=digest_of([weights_checksum, *meaning]),
            provenance=provenance,
        )


class Policy:
    """Holds no episode of its own: the caller keeps the state, so it can branch from any."""

    def __init__(self, model: ActorCritic, provenance: Provenance | None = None) -> None:
        """The model is copied."""
        self.model = copy.deepcopy(model).cpu().eval().requires_grad_(False)
        self.provenance = provenance or Provenance()
        self.tasks = model.config.tasks

    def serialise_weights(self) -> bytes:
        return safetensors.torch.save(self.model.state_dict())

    @cached_property
    def manifest(self) -> PolicyManifest:
        weights_checksum = checksum(self.serialise_weights())
        return PolicyManifest.of(self.model.config, weights_checksum, self.provenance)

    @property
    def weights_digest(self) -> str:
        """Identifies the weights, with the normalisation and task order that give them meaning."""
        return self.manifest.weights_digest

    def check(
        self, schema: ObservationSchema, action_spec: ActionSpec, tasks: Iterable[str] = ()
    ) -> None:
        """Refuse a simulator or a task that this policy wasn't trained for."""
        self.model.config.require_spaces(schema, action_spec)
        for task in tasks:
            self.model.config.task_index(task)

    def create_simulator(self, task: str) -> Simulator:
        """Start the simulator that the policy learned `task` on."""
        self.model.config.task_index(task)
        dataset = self.provenance.dataset_of(task)
        settings = dataset.simulator
        simulator = create_simulator(settings.name, settings.options, dataset.tasks)
        self.check(simulator.schema, simulator.action_spec)
        return simulator

    def initial_state(self) -> Tensor:
        return self.model.initial_state(1)

    @torch.inference_mode()
    def act(
        self,
        task: str,
        observation: Observation,
        state: Tensor,
        rng: np.random.Generator | None = None,
    ) -> tuple[Action, Tensor]:
        """The most likely action, or one drawn with `rng`, and the state for the next decision."""
        summary, state = self.model.step(self._inputs(task, observation), state)
        actions = self.model.actor(summary)
        kind = _choose(actions.kind_logits.numpy()[0], rng)
        duration = _choose(actions.duration_logits.numpy()[0], rng)
        alpha, beta = actions.alpha.numpy()[0, kind], actions.beta.numpy()[0, kind]
        unit = (alpha - 1) / (alpha + beta - 2) if rng is None else rng.beta(alpha, beta)
        coordinates = ((unit - 0.5) / HALF_RANGE).clip(-1, 1) * actions.used.numpy()[kind]
        return Action(kind, duration, coordinates.astype(np.float32)), state

    @torch.inference_mode()
    def value(
        self, task: str, observation: Observation, state: Tensor, trunk_noise: float | None = None
    ) -> tuple[float, NDArray[np.float32]]:
        """The expected score of a group tried here, and its `Q` quantiles at `(i + 0.5) / Q`."""
        if trunk_noise is None and self.model.config.settings.conditioned_critic:
            raise ValueError("this critic is conditioned on trunk_noise: give a dataset's value")
        summary, _ = self.model.step(self._inputs(task, observation), state)
        score = self.model.config.normalisation.score
        values = self.model.critic(summary, torch.tensor([trunk_noise or 0.0])).numpy()[0]
        values = values * score.scale[0] + score.mean[0]
        return float(values[0]), np.sort(values[1:])

    def _inputs(self, task: str, observation: Observation) -> Inputs:
        config = self.model.config
        schema, count = config.observation_schema, len(observation.bodies)
        bodies = np.zeros((1, schema.max_bodies, len(schema.body_features)), np.float32)
        if count:
            bodies[0, :count] = observation.bodies
        arrays = (
            np.array([observation.features], np.float32),
            bodies,
            np.arange(schema.max_bodies)[None] < count,
            np.array([config.task_index(task)]),
        )
        return Inputs(*map(torch.from_numpy, arrays))


def _choose(logits: NDArray[np.float32], rng: np.random.Generator | None) -> int:
    """The largest logit, which with Gumbel noise added is a draw from their softmax."""
    return int((logits if rng is None else logits + rng.gumbel(size=len(logits))).argmax())
