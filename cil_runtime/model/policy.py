"""A trained network, frozen, that acts on a simulator's observations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from cil_runtime.api.base import digest_of
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.documents import Document
from cil_runtime.formats.provenance import Provenance
from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.formats.versions import added_in
from cil_runtime.model import weights_file
from cil_runtime.model.agent import Agent
from cil_runtime.model.batch import ObservationBatch
from cil_runtime.model.config import ModelConfig
from cil_runtime.model.plugins import blaming_network, build_network, load_weights
from cil_runtime.model.protocol import State
from cil_runtime.simulators.contract import actions_are_sound
from cil_runtime.simulators.native import Translator, create_translator
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.spaces import (
    Action,
    Actions,
    ActionSpec,
    Observation,
    Observations,
    ObservationSchema,
    Views,
)
from cil_runtime.spaces.arrays import used_coordinates
from cil_runtime.storage import file_checksum

FORMAT_VERSION = 3

Probe = tuple[tuple[float, ...], ...]
"""A network's actions on a few fixed inputs. Those that rounding could change are left empty."""


class PolicyManifest(Document):
    """What a policy is, and where it came from."""

    config: ModelConfig
    schema_digest: str
    action_spec_digest: str
    weights_checksum: str
    weights_digest: str
    provenance: Provenance
    probe: Probe | None = added_in(3)

    @classmethod
    def describing(cls, config: ModelConfig, weights_checksum: str, provenance: Provenance) -> Self:
        settings = config.settings
        # The default network's other settings show in the weights' shapes. A plug-in's may not.
        meaning: list[object] = [config.normalisation.to_json(), config.tasks, settings.beta]
        if settings.name or settings.encoder:
            meaning.append(settings.to_json())
        if config.discount:
            meaning.append(config.discount)
        if config.inputs:
            meaning.append(config.inputs.to_json())
        if config.base:
            meaning.append(config.base.digest)
        return cls(
            config=config,
            schema_digest=config.observation_schema.digest,
            action_spec_digest=config.action_spec.digest,
            weights_checksum=weights_checksum,
            weights_digest=digest_of([weights_checksum, *meaning]),
            provenance=provenance,
        )


class Policy:
    """Holds no episode of its own: the caller keeps the state, so it can branch from any."""

    def __init__(
        self,
        config: ModelConfig,
        weights: Mapping[str, Tensor],
        provenance: Provenance | None = None,
    ) -> None:
        """The weights are copied."""
        self.config, self.tasks = config, config.tasks
        self.cameras = config.cameras
        self.wordings: Sequence[str] = ()
        """Sentences to play scenes with, whatever their task, in place of those of training."""
        self.provenance = provenance or Provenance()
        with _own_torch_generator():
            self.network = build_network(config)
        load_weights(self.network, weights)
        self.network.eval()
        self.network.requires_grad_(False)
        self._used = used_coordinates(config.action_spec)

    @cached_property
    def manifest(self) -> PolicyManifest:
        with weights_file.written(self.network.state_dict()) as path:
            return PolicyManifest.describing(self.config, file_checksum(path), self.provenance)

    @property
    def weights_digest(self) -> str:
        """Identifies the weights, with the normalisation and task order that give them meaning."""
        return self.manifest.weights_digest

    @property
    def critic_sees(self) -> bool:
        """Whether `value` needs what `act` does. A built-in critic reads only the state."""
        return not (self.config.settings.is_built_in or self.config.added_critic)

    def check(
        self, schema: ObservationSchema, action_spec: ActionSpec, tasks: Iterable[str] = ()
    ) -> None:
        """Refuse a simulator or a task that this policy wasn't trained for."""
        self.config.require_spaces(schema, action_spec)
        for task in tasks:
            self.config.task_index(task)

    def create_simulator(self, task: str) -> Simulator:
        """Start the simulator that the policy learned `task` on."""
        self.config.task_index(task)
        dataset = self.provenance.dataset_of(task)
        settings = dataset.simulator
        simulator = create_simulator(settings.name, settings.options, dataset.tasks)
        self.check(simulator.schema, simulator.action_spec)
        return simulator

    def create_translator(self, task: str) -> Translator:
        """As much of that simulator as it takes to act in the environment that it is made from."""
        self.config.task_index(task)
        dataset = self.provenance.dataset_of(task)
        settings = dataset.simulator
        schema = self.config.observation_schema
        translator = create_translator(settings.name, settings.options, dataset.tasks, schema)
        self.check(translator.schema, translator.action_spec)
        return translator

    def agent(self, task: str) -> Agent:
        """An object with `reset()` and `act(observation)`, in the environment's own terms."""
        return Agent(self, task)

    def instruction(self, task: str, seed: int) -> str | None:
        """The sentence of the scene that has this seed, if the policy reads one."""
        if self.wordings:
            return self.wordings[seed % len(self.wordings)]
        return self.config.inputs.instruction(task, seed) if self.config.inputs else None

    def initial_state(self, n: int = 1) -> State:
        with blaming_network("in initial_state"):
            return self.network.initial_state(n)

    def act(
        self, task: str, observation: Observation, state: State, rng: Generator | None = None
    ) -> tuple[Action, State]:
        """The most likely action, or one drawn with `rng`, and the state for the next decision."""
        actions, state = self.act_batch(
            task, self._row(observation), state, None if rng is None else [rng]
        )
        return actions.one(0), state

    @torch.inference_mode()
    def act_batch(
        self, task: str, seen: Observations, state: State, rngs: Sequence[Generator] | None = None
    ) -> tuple[Actions, State]:
        """Like `act`, for `N` episodes at once."""
        inputs = self._inputs(task, seen)
        with _own_torch_generator(), blaming_network("in act"):
            chosen, state = self.network.act(inputs, state, rngs)
            kind, coordinates = chosen.kind.numpy(), chosen.coordinates.float().numpy()
            if coordinates.shape != (len(inputs.task), self._used.shape[1]):
                raise ValueError(f"its coordinates have the shape {coordinates.shape}, not [N, C]")
            bounded = np.minimum(np.maximum(coordinates, -1), 1) * self._used[kind]
            actions = Actions(kind, chosen.duration.numpy(), bounded)
            if not actions_are_sound(actions, self.config.action_spec):
                raise ValueError("it gave NaN, or a kind or a duration that isn't a valid index")
        return actions, state

    def value(
        self, task: str, observation: Observation, state: State, trunk_noise: float | None = None
    ) -> tuple[float, NDArray[np.float32]]:
        """The expected score of a group tried here, and its `Q` quantiles at `(i + 0.5) / Q`."""
        if trunk_noise is None and self.config.settings.conditioned_critic:
            raise ValueError("this critic is conditioned on trunk_noise: give a dataset's value")
        [values] = self.value_batch(task, self._row(observation), state, trunk_noise or 0.0)
        return float(values[0]), np.sort(values[1:])

    @torch.inference_mode()
    def value_batch(
        self, task: str, seen: Observations, state: State, trunk_noise: float = 0.0
    ) -> NDArray[np.float32]:
        """`[N, 1 + Q]`: each row's value, and then its quantiles."""
        critic = getattr(self.network, "values", None)
        if critic is None:
            raise ValueError("this policy's network has no critic: it lacks the method `values`")
        inputs = self._inputs(task, seen, pictured=self.critic_sees)
        with blaming_network("in values"):
            values = critic(inputs, state, torch.full(inputs.task.shape, trunk_noise)).numpy()
        return self.config.normalisation.restore(values)

    def _row(self, observation: Observation) -> Observations:
        seen = Observations.of([observation], self.config.observation_schema)
        if self.config.inputs is None:
            return seen
        images = {name: np.asarray(each)[None] for name, each in (observation.images or {}).items()}
        sentences = np.array([observation.instruction], object)
        return Views(seen.features, seen.bodies, seen.mask, images, sentences)

    def _inputs(self, task: str, seen: Observations, *, pictured: bool = True) -> ObservationBatch:
        state, count = self.config.normalisation.apply(seen), len(seen.features)
        tasks = np.full(count, self.config.task_index(task))
        inputs = ObservationBatch(*map(torch.from_numpy, (*vars(state).values(), tasks)))  # type: ignore[arg-type]
        if self.config.inputs is None or not pictured:
            return inputs
        views = seen if isinstance(seen, Views) else None
        images = {c.name: _pictures(views.images if views else {}, c, count) for c in self.cameras}
        given = views.instructions.tolist() if views else [None] * count
        usual = self.instruction(task, 0)
        sentences = [each or usual for each in given] if usual else None
        return replace(inputs, images=images, sentences=sentences)


def _pictures(images: Mapping[str, NDArray[np.uint8]], camera: CameraRecipe, n: int) -> Tensor:
    given, shape = images.get(camera.name), (camera.size, camera.size, 3)
    if given is None or given.shape != (n, *shape) or given.dtype != np.uint8:
        found = "none" if given is None else f"{given.dtype} {given.shape[1:]}"
        raise CilError(
            Reason.SCHEMA_MISMATCH,
            f"the policy needs images[{camera.name!r}] as uint8 {shape}, and was given {found}",
        )
    return torch.from_numpy(given.copy())


@contextmanager
def _own_torch_generator() -> Iterator[None]:
    """A network that uses torch's generator gets the same draws, and the caller's stay put."""
    generator = torch.default_generator
    before = generator.get_state()
    generator.manual_seed(0)
    try:
        yield
    finally:
        generator.set_state(before)
