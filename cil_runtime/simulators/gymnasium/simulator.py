"""Any registered Gymnasium environment, behind the simulator protocol."""

import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.batch import LoopedBatch
from cil_runtime.simulators.core import Batch
from cil_runtime.simulators.goals import Goals
from cil_runtime.simulators.gymnasium.catalogue import (
    MUJOCO_V5,
    AnyEnvironment,
    GymnasiumOptions,
    load_expert,
    require_registered,
)
from cil_runtime.simulators.gymnasium.rules import rules_of
from cil_runtime.simulators.mujoco_pictures import mujoco_cameras
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import parse_options, without_defaults
from cil_runtime.simulators.protocol import Outcome
from cil_runtime.spaces import Action, Observation

if TYPE_CHECKING:
    from cil_runtime.simulators.gymnasium.environment import Held


_ADAPTER_VERSION = 1


class Gymnasium:
    """One environment, whose name is also its only task."""

    success_reward: float | None = None

    def __init__(self, options: Mapping[str, Any]) -> None:
        # Imported here so that checking a spec loads neither MuJoCo nor Gymnasium.
        from cil_runtime.simulators.gymnasium import episodes, trial
        from cil_runtime.simulators.gymnasium.environment import Environment

        settings = self._settings = parse_options(GymnasiumOptions, options)
        environment = self._environment = Environment(settings)
        self._env, self._known = environment.unwrapped, environment.known
        self._observations, self._actions = environment.observations, environment.actions
        self._steps, ceiling = self._actions.spec.durations[0], settings.success_reward
        self._habits = trial.Habits() if self._known else trial.habits_of(environment)
        if ceiling is None and self._habits.highest_reward is not None:
            ceiling = math.ceil(self._habits.highest_reward) + 1.0
        if ceiling is not None:
            self.success_reward = ceiling * self._steps
        self._episodes: episodes.Episodes = (
            episodes.MujocoEpisodes(environment)
            if self._known
            else trial.choose(environment, self._habits)
        )
        self.restoring = self._episodes.way
        self.version = f"{_ADAPTER_VERSION} ({_package_versions(self._env)})"
        self.max_steps, self.seconds_per_step = environment.max_steps, environment.seconds_per_step
        self.schema, self.action_spec = self._observations.schema, self._actions.spec

    @staticmethod
    def tasks(options: Mapping[str, Any]) -> Sequence[str]:
        settings = parse_options(GymnasiumOptions, options)
        load_expert(settings)
        if settings.environment is None:
            return AnyEnvironment(MUJOCO_V5)
        require_registered(settings, settings.environment)
        return [settings.environment]

    @staticmethod
    def options_for(options: Mapping[str, Any], tasks: Sequence[str]) -> Mapping[str, Any]:
        if len(tasks) > 1:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.tasks: {' and '.join(tasks)} have different observations and actions; "
                "give each a dataset of its own",
            )
        if not tasks:
            return options
        # Only these are read, since a subclass may take options of its own.
        imports = parse_options(
            GymnasiumOptions, {k: options[k] for k in options.keys() & {"imports", "make"}}
        )
        require_registered(imports, tasks[0])
        return {**options, "environment": tasks[0]}

    @staticmethod
    def canonical_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
        # A dataset's task already names the environment.
        return without_defaults(GymnasiumOptions, {**options, "environment": None})

    @staticmethod
    def options_in_loops(options: Mapping[str, Any]) -> Mapping[str, Any]:
        """An expert expects to act at every step."""
        return options if "expert" in options else {"stepsPerDecision": "auto", **options}

    def reset(self, task: str, seed: int) -> Observation:
        return self._observations.observation(self._episodes.reset(seed).flat)

    def step(self, action: Action) -> Outcome:
        held = self._episodes.hold(self.to_native(action), min(self._steps, self.max_steps))
        success = held.success or (None if self.success_reward is None else False)
        return Outcome(self._observations.observation(held.flat), held.reward, success, *held[5:])

    def snapshot(self) -> bytes:
        return self._episodes.snapshot()

    def restore(self, state: bytes) -> None:
        self._episodes.restore(state)

    def expert(self) -> Action | None:
        return self._episodes.advice()

    def from_native(self, task: str, observation: Any) -> Observation:
        return self._observations.observation(self._observations.flatten(observation))

    def to_native(self, action: Action) -> Any:
        return self._actions.to_native(action)

    def observation_to_native(self, observation: Observation, previous: Any) -> Any:
        return self._observations.native_of(observation.features)

    def action_from_native(self, action: Any) -> Action:
        return self._actions.from_native(action)

    def reset_native(self, task: str, seed: int) -> Any:
        return self._as_native(self._episodes.reset(seed))

    def step_native(self, action: Any) -> Outcome:
        held = self._episodes.hold(action, 1)
        return Outcome(self._as_native(held), *held[3:])

    def native_seed(self, seed: int) -> int:
        """What the environment's own `reset` takes for this scene."""
        return self._environment.native_seed(seed)

    def native_layout(self) -> NativeLayout:
        return self._actions.layout(self._observations)

    def batch(self) -> LoopedBatch | None:
        """MuJoCo's own environments reset quickly enough to be played side by side."""
        return LoopedBatch(self) if self._known else None

    def core_batch(self, *, exact: bool) -> Batch | None:
        """On `mujoco.rollout` where the rules follow from the joints, or else on `env.step`."""
        from cil_runtime.simulators.gymnasium.rows import EnvironmentRows

        if self._is_overridden():
            return None
        rules = rules_of(self._env) if self._known and not exact else None
        if rules is None or self._env.model.npluginstate:
            return EnvironmentRows(self, self._episodes)
        from cil_runtime.simulators.gymnasium.rollout import RolloutBatch

        return RolloutBatch(self, self._environment, rules)

    def in_use(self) -> Self:
        """One with a new environment, which plays its episodes in turn and never goes back."""
        from cil_runtime.simulators.gymnasium.environment import Environment
        from cil_runtime.simulators.gymnasium.episodes import Straight

        used, like = copy.copy(self), self._environment
        used._episodes = Straight(
            Environment(like.settings, short_seeds=like.short_seeds, used_like=like)
        )
        return used

    @property
    def carries_over(self) -> bool:
        """Whether an episode depends on those before it."""
        return self._habits.leaks and not self._is_overridden()

    def render(self, size: int) -> NDArray[np.uint8]:
        return self._episodes.picture(None, size)

    @property
    def stochastic(self) -> bool:
        return self._episodes.stochastic or self._habits.stochastic

    @property
    def goals(self) -> Goals | None:
        """Only where a decision is one step, since a reward can't be worked out for the others."""
        columns, reward = (
            self._observations.goal_columns,
            getattr(self._env, "compute_reward", None),
        )
        if not (columns.size and reward and self._steps == 1):
            return None
        return Goals(columns[0], columns[1], columns[2], reward)

    @property
    def proprioception(self) -> Sequence[str]:
        name, parts = self._settings.environment, self._settings.proprioception
        return [f"{name}{'' if part.startswith('[') else '.'}{part}" for part in parts]

    def instructions(self, task: str) -> Sequence[str]:
        return self._settings.instructions or self._habits.sentences

    def camera_names(self) -> Sequence[str]:
        data = self._environment.data
        return [*self._observations.cameras, *(mujoco_cameras(data.model) if data else ())]

    def render_camera(self, camera: str, size: int) -> NDArray[np.uint8]:
        return self._episodes.picture(camera, size)

    def _as_native(self, held: "Held") -> Any:
        if self._settings.randomize.adds_noise:
            return self._observations.unflatten(held.flat)
        return copy.deepcopy(held.observation)

    def _is_overridden(self) -> bool:
        return any(
            getattr(type(self), name) is not getattr(Gymnasium, name)
            for name in ("reset", "step", "snapshot", "restore", "expert", "batch")
        )


def _package_versions(env: Any) -> str:
    versions = []
    for package in dict.fromkeys(("gymnasium", "mujoco", type(env).__module__.split(".")[0])):
        # A user's own module belongs to no installed package.
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return ", ".join(versions)
