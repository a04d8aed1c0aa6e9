"""Any registered Gymnasium environment, behind the simulator protocol."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.appearance import Appearance
from cil_runtime.simulators.batch import LoopedBatch
from cil_runtime.simulators.core import Batch
from cil_runtime.simulators.goals import Goals
from cil_runtime.simulators.gymnasium.catalogue import (
    MUJOCO_V5,
    AnyEnvironment,
    GymnasiumOptions,
    load_expert,
    require_registered,
    seconds_per_step,
    steps_held,
)
from cil_runtime.simulators.gymnasium.rules import rules_of
from cil_runtime.simulators.mujoco_pictures import mujoco_cameras, render_mujoco
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import parse_options, without_defaults
from cil_runtime.simulators.protocol import Outcome
from cil_runtime.spaces import Action, Observation

if TYPE_CHECKING:
    from cil_runtime.simulators.gymnasium.episodes import Held


_ADAPTER_VERSION = 1


class Gymnasium:
    """One environment, whose name is also its only task."""

    success_reward: float | None = None

    def __init__(self, options: Mapping[str, Any]) -> None:
        # Imported here so that checking a spec loads neither MuJoCo nor Gymnasium.
        from cil_runtime.simulators.gymnasium import episodes, translation, trial

        settings = self._settings = parse_options(GymnasiumOptions, options)
        name = str(settings.environment)
        self._expert = load_expert(settings)
        self._known = name in MUJOCO_V5 and not (self._expert or settings.make)
        way = episodes.MujocoEpisodes if self._known else episodes.ObjectEpisodes
        self._episodes: episodes.Episodes = way(settings)
        self._own_numpy_generator = episodes.own_numpy_generator
        env, self._env = self._episodes.env, self._episodes.unwrapped
        self.seconds_per_step = seconds_per_step(self._env)
        self._steps = steps_held(settings, self.seconds_per_step)
        self._observations = translation.ObservationTranslator(name, env.observation_space)
        self._actions = translation.ActionTranslator(name, env.action_space, self._steps)
        self._noisy, self._rows_agree = settings.randomize.adds_noise, True

        self.version = f"{_ADAPTER_VERSION} ({_package_versions(self._env)})"
        self.max_steps = self._episodes.max_steps
        self.schema, self.action_spec = self._observations.schema, self._actions.spec
        ceiling = settings.success_reward
        if not self._known:
            # A subclass may not be ready to play until its own __init__ has run.
            plain = object.__new__(Gymnasium)
            vars(plain).update(vars(self))
            outcomes, self._rows_agree = trial.try_out(plain, plain._rows(), name)
            if ceiling is None and self._episodes.signals_success:
                ceiling = (
                    math.ceil(max(0.0, *(each.reward / each.steps for each in outcomes))) + 1.0
                )
        if ceiling is not None:
            self.success_reward = ceiling * self._steps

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
        with self._own_numpy_generator():
            return self._observations.observation(self._arrive(self._episodes.reset(seed)))

    def step(self, action: Action) -> Outcome:
        with self._own_numpy_generator():
            held = self._episodes.hold(
                self._actions.to_native(action), min(self._steps, self.max_steps)
            )
            seen = self._observations.observation(self._arrive(held))
        success = held.success or (None if self.success_reward is None else False)
        return Outcome(seen, held.reward, success, *held[4:])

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
        return self._observations.unflatten(observation.features)

    def action_from_native(self, action: Any) -> Action:
        return self._actions.from_native(action)

    def reset_native(self, task: str, seed: int) -> Any:
        with self._own_numpy_generator():
            return self._as_native(self._episodes.reset(seed))

    def step_native(self, action: Any) -> Outcome:
        with self._own_numpy_generator():
            held = self._episodes.hold(action, 1)
            return Outcome(self._as_native(held), *held[2:])

    def _as_native(self, held: "Held") -> Any:
        if not (self._noisy or self._expert):
            return held.observation
        return self._observations.unflatten(self._arrive(held))

    def native_layout(self) -> NativeLayout:
        return self._actions.layout(self._observations)

    def batch(self) -> LoopedBatch | None:
        """MuJoCo's own environments reset quickly enough to be played side by side."""
        return LoopedBatch(self) if self._known else None

    def core_batch(self, *, exact: bool) -> Batch | None:
        """On `mujoco.rollout` where the rules follow from the joints, or else on `env.step`."""
        overridden = any(
            getattr(type(self), name) is not getattr(Gymnasium, name)
            for name in ("reset", "step", "snapshot", "restore", "expert", "batch")
        )
        if overridden or not self._rows_agree:
            return None
        rules = rules_of(self._env) if self._known and not exact else None
        if rules is None or self._env.model.npluginstate:
            return self._rows()
        from cil_runtime.simulators.gymnasium.rollout import RolloutBatch

        return RolloutBatch(self, self._episodes, rules, self._actions, self._settings.randomize)

    def render(self, size: int) -> NDArray[np.uint8]:
        if not self._episodes.is_mujoco:
            raise CilError(Reason.MISSING_EXTRA, "gymnasium draws only MuJoCo environments")
        # Elsewhere, the first camera is often on the robot.
        own = self._env.model.ncam and type(self._env).__module__.startswith("gymnasium.")
        return self.render_camera(0 if own else -1, size)

    @property
    def stochastic(self) -> bool:
        return self._episodes.stochastic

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
        return self._settings.instructions

    def camera_names(self) -> Sequence[str]:
        return mujoco_cameras(self._env.model) if self._episodes.is_mujoco else []

    def render_camera(self, camera: str | int, size: int) -> NDArray[np.uint8]:
        appearance = Appearance(self._settings.randomize, self._episodes.seed)
        return render_mujoco(self._env.model, self._env.data, size, camera, appearance)

    def _rows(self) -> Batch:
        from cil_runtime.simulators.gymnasium.rows import EnvironmentRows

        return EnvironmentRows(
            self, self._episodes, self._observations, self._actions, self._arrive
        )

    def _arrive(self, held: "Held") -> NDArray[Any]:
        """The flat observation at the end of a decision. The expert sees it without noise."""
        flat = self._observations.flatten(held.observation)
        if self._noisy:
            moment = self._episodes.seed, self._env.data.time
            flat = flat + self._settings.randomize.noise(*moment, len(flat))
        if self._expert:
            self._episodes.consult(self._expert, held, self._actions.from_native)
        return flat


def _package_versions(env: Any) -> str:
    versions = []
    for package in dict.fromkeys(("gymnasium", "mujoco", type(env).__module__.split(".")[0])):
        # A user's own module belongs to no installed package.
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return ", ".join(versions)
