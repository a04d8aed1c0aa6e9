"""Meta-World behind the simulator protocol: its options, actions and biased expert."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cil_runtime.api.base import Struct
from cil_runtime.simulators.appearance import Appearance
from cil_runtime.simulators.batch import LoopedBatch
from cil_runtime.simulators.metaworld.features import (
    GOAL,
    OBJECT,
    READINGS,
    SCHEMA,
    after,
    features_of,
    observation_of,
    readings_of,
    with_noise,
)
from cil_runtime.simulators.metaworld.tasks import MT10, MT50
from cil_runtime.simulators.metaworld.wordings import wordings_of
from cil_runtime.simulators.mujoco_pictures import mujoco_cameras, render_mujoco
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import parse_options, without_defaults
from cil_runtime.simulators.protocol import Outcome
from cil_runtime.simulators.randomization import Randomization
from cil_runtime.spaces import Action, ActionKind, ActionSpec, Observation

_ADAPTER_VERSION = 1
# Building a task takes about 0.4 s and keeping it tens of megabytes.
_TASKS_KEPT = 10
# Of each task. A reset takes as long as several decisions, and remembering it a few kilobytes.
_SCENES_KEPT = 32


class ExpertBias(Struct):
    """A perception error in metres, which only the expert suffers."""

    object: tuple[float, float, float] = (0.0, 0.0, 0.0)
    goal: tuple[float, float, float] = (0.0, 0.0, 0.0)


class Options(Struct):
    """`spec.simulator.options` for metaworld."""

    expert: bool = True
    """Whether Meta-World's scripted experts are on offer. Without them, only the reward teaches."""
    expert_bias: ExpertBias = ExpertBias()
    steps_per_decision: int = Field(default=4, ge=1, le=100)
    randomize: Randomization = Randomization()


class Translator:
    """Meta-World's observations and actions, which are the same in every task."""

    schema = SCHEMA
    seconds_per_step: float | None = 0.0125

    def __init__(self, options: Mapping[str, Any], tasks: Sequence[str] = ()) -> None:
        settings = parse_options(Options, options)
        self.action_spec = ActionSpec(
            kinds=(ActionKind(name="move", coordinates=("x", "y", "z", "grip")),),
            durations=(settings.steps_per_decision,),
        )

    def from_native(self, task: str, observation: Any) -> Observation:
        """From the 39 numbers of an environment that shows its goal. Any after those are unused."""
        readings = np.asarray(observation, np.float64)
        if readings.ndim != 1 or len(readings) < READINGS:
            raise ValueError(f"it has the shape {readings.shape}, not ({READINGS},)")
        if not readings[GOAL].any():
            raise ValueError("its goal is hidden, as in Meta-World's ML benchmarks")
        return observation_of(readings)

    def to_native(self, action: Action) -> NDArray[np.float32]:
        return action.coordinates.copy()

    def native_layout(self) -> NativeLayout:
        parts = {"observation": READINGS}
        return NativeLayout.continuous(parts, -np.ones(4), np.ones(4), features=features_of)


class MetaWorld(Translator):
    """A Sawyer arm that holds each action for a few steps, with a scripted expert for each task."""

    max_steps = 500
    proprioception = ("hand", "gripper")
    # Shaped rewards reach 10.
    success_reward: float | None = 12.0

    def __init__(self, options: Mapping[str, Any]) -> None:
        # Imported here so that checking a spec doesn't load MuJoCo.
        from cil_runtime.simulators.metaworld.physics import TaskPhysics

        settings = parse_options(Options, options)
        self.version = (
            f"{_ADAPTER_VERSION} (metaworld {version('metaworld')}, mujoco {version('mujoco')})"
        )
        super().__init__(options)
        self._has_expert = settings.expert
        self._bias = np.zeros(READINGS)
        self._bias[OBJECT], self._bias[GOAL] = (
            settings.expert_bias.object,
            settings.expert_bias.goal,
        )
        # A subclass may change the physics in ways that a remembered reset would miss.
        self._scenes_kept = _SCENES_KEPT if type(self) is MetaWorld else 0
        self._physics_of = lru_cache(_TASKS_KEPT)(
            partial(TaskPhysics, scenes_kept=self._scenes_kept, randomize=settings.randomize)
        )
        self._randomize, self._seed = settings.randomize, 0
        self.physics: TaskPhysics

    @staticmethod
    def tasks(options: Mapping[str, Any]) -> Sequence[str]:
        parse_options(Options, options)
        return MT50

    @staticmethod
    def suites(options: Mapping[str, Any]) -> Mapping[str, Sequence[str]]:
        return {"MT10": MT10, "MT50": MT50}

    @staticmethod
    def canonical_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
        return without_defaults(Options, options)

    def reset(self, task: str, seed: int) -> Observation:
        self.physics, self._seed = self._physics_of(task), seed
        self.physics.reset(seed)
        return self._observe()

    def step(self, action: Action) -> Outcome:
        steps = self.action_spec.durations[action.duration]
        result = self.physics.hold(action.coordinates, steps)
        # A diverged simulation ends the episode with nothing earned, at its last sane reading.
        reward, success = result or (0.0, False)
        return Outcome(self._observe(), reward, success, not result, steps, diverged=not result)

    def observation_to_native(self, observation: Observation, previous: Any) -> Any:
        return after(previous, readings_of(observation))

    def reset_native(self, task: str, seed: int) -> Any:
        self.reset(task, seed)
        return after(None, self._readings())

    def step_native(self, action: Any) -> Outcome:
        previous, result = self._readings(), self.physics.hold(np.clip(action, -1, 1), 1)
        reward, success = result or (0.0, False)
        native: Any = after(previous, self._readings())
        # A decision's reward is read once, so a step has a share of it.
        share = reward / self.action_spec.durations[0]
        return Outcome(native, share, success, not result, diverged=not result)

    def snapshot(self) -> bytes:
        return self.physics.snapshot()

    def restore(self, state: bytes) -> None:
        self.physics.restore(state)

    def expert(self) -> Action | None:
        if not self._has_expert:
            return None
        return Action(0, 0, self.physics.expert(self.physics.readings + self._bias))

    def batch(self) -> LoopedBatch | None:
        """Scenes may be interleaved where returning to a recent one is cheap."""
        return LoopedBatch(self) if self._scenes_kept else None

    def render(self, size: int) -> NDArray[np.uint8]:
        """A square picture of the current state. Needs a GL library."""
        return self.render_camera(-1, size)

    def landmarks(self) -> NDArray[np.float64]:
        from cil_runtime.simulators.metaworld.landmarks import landmarks_of

        return landmarks_of(self.physics.model, self.physics.readings)

    def instructions(self, task: str) -> Sequence[str]:
        return wordings_of(task)

    def camera_names(self) -> Sequence[str]:
        return mujoco_cameras(self.physics.model)

    def render_camera(self, camera: str | int, size: int) -> NDArray[np.uint8]:
        appearance = Appearance(self._randomize, self._seed)
        return render_mujoco(self.physics.model, self.physics.data, size, camera, appearance)

    def _observe(self) -> Observation:
        return observation_of(self._readings())

    def _readings(self) -> NDArray[np.float64]:
        readings = self.physics.readings
        if self._randomize.adds_noise:
            noise = self._randomize.noise(self._seed, self.physics.data.time, READINGS)
            readings = with_noise(readings, noise)
        return readings
