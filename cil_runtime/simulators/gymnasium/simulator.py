"""Gymnasium's MuJoCo environments, which have neither an expert nor a success signal."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators import render_mujoco
from cil_runtime.simulators.batch import BatchSimulator
from cil_runtime.simulators.gymnasium.rules import rules_of
from cil_runtime.simulators.options import parse_options, without_defaults
from cil_runtime.simulators.protocol import Outcome
from cil_runtime.spaces import Action, ActionKind, ActionSpec, Observation, ObservationSchema

# Listed here so that checking a resource imports no physics, and because a snapshot is only
# known to be complete for these.
Environment = Literal[
    "Ant-v5",
    "HalfCheetah-v5",
    "Hopper-v5",
    "Humanoid-v5",
    "HumanoidStandup-v5",
    "InvertedDoublePendulum-v5",
    "InvertedPendulum-v5",
    "Pusher-v5",
    "Reacher-v5",
    "Swimmer-v5",
    "Walker2d-v5",
]

_ADAPTER_VERSION = 1
_NO_BODIES = np.zeros((0, 0), np.float32)


class GymnasiumOptions(Struct):
    """`spec.simulator.options` for gymnasium."""

    environment: Environment | None = None
    """Unset, the one that `spec.tasks` names."""
    steps_per_decision: int = Field(default=1, ge=1, le=1000)
    """Environment steps for which each action is held. Their rewards are summed."""
    arguments: dict[str, Any] = Field(default={})
    """Keyword arguments of the environment, such as `ctrl_cost_weight`."""


class Gymnasium:
    """One environment, whose name is also its only task."""

    success_reward: float | None = None

    def __init__(self, options: Mapping[str, Any]) -> None:
        import mujoco

        settings = parse_options(GymnasiumOptions, options)
        wrapped = _make(settings)
        self._mujoco = mujoco
        self._env = wrapped.unwrapped
        self._steps = settings.steps_per_decision
        self._parts = mujoco.mjtState.mjSTATE_INTEGRATION
        self._state_size = mujoco.mj_stateSize(self._env.model, self._parts)
        low, high = self._env.action_space.low, self._env.action_space.high
        self._middle, self._half_range = (high + low) / 2, (high - low) / 2

        self.version = (
            f"{_ADAPTER_VERSION} (gymnasium {version('gymnasium')}, mujoco {version('mujoco')})"
        )
        self.max_steps: int = wrapped.spec.max_episode_steps
        # The names carry the environment's, since Walker2d and HalfCheetah have equal shapes.
        size = self._env.observation_space.shape[0]
        self.schema = ObservationSchema(
            features=tuple(f"{settings.environment}[{index}]" for index in range(size))
        )
        controls = tuple(f"control_{index}" for index in range(len(low)))
        self.action_spec = ActionSpec(
            kinds=(ActionKind(name="control", coordinates=controls),), durations=(self._steps,)
        )

    @staticmethod
    def tasks(options: Mapping[str, Any]) -> Sequence[str]:
        chosen = parse_options(GymnasiumOptions, options).environment
        return [chosen] if chosen else get_args(Environment)

    @staticmethod
    def options_for(options: Mapping[str, Any], tasks: Sequence[str]) -> Mapping[str, Any]:
        if len(tasks) > 1:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.tasks: {' and '.join(tasks)} have different observations and actions; "
                "give each a dataset of its own",
            )
        return {**options, "environment": tasks[0]} if tasks else options

    @staticmethod
    def canonical_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
        # A dataset's task already names the environment.
        return without_defaults(GymnasiumOptions, {**options, "environment": None})

    def reset(self, task: str, seed: int) -> Observation:
        features, _ = self._env.reset(seed=seed)
        return Observation(features.astype(np.float32), _NO_BODIES)

    def step(self, action: Action) -> Outcome:
        control = self._middle + self._half_range * action.coordinates
        total, steps, terminated = 0.0, 0, False
        while steps < self._steps and not terminated:
            features, reward, terminated, _, _ = self._env.step(control)
            total += float(reward)
            steps += 1
        observation = Observation(features.astype(np.float32), _NO_BODIES)
        return Outcome(observation, total, terminated=bool(terminated), steps=steps)

    def snapshot(self) -> bytes:
        model, data = self._env.model, self._env.data
        state = np.empty(self._state_size)
        self._mujoco.mj_getState(model, data, state, self._parts)
        # Ant and Humanoid measure progress from body positions left over from the last physics
        # step. Those lag the joints, so they can't be recomputed from the state.
        return b"".join(part.tobytes() for part in (state, data.xpos, data.xipos))

    def restore(self, state: bytes) -> None:
        model, data = self._env.model, self._env.data
        values = np.frombuffer(state).copy()
        self._mujoco.mj_setState(model, data, values[: self._state_size], self._parts)
        data.xpos[:], data.xipos[:] = values[self._state_size :].reshape(2, -1, 3)

    def expert(self) -> None:
        return None

    def batch(self) -> BatchSimulator | None:
        """Rows on `mujoco.rollout`, for the environments whose rules follow from their joints."""
        from cil_runtime.simulators.gymnasium.rollout import RolloutBatch

        rules = rules_of(self._env)
        overridden = any(
            getattr(type(self), name) is not getattr(Gymnasium, name)
            for name in ("reset", "step", "snapshot", "restore", "expert")
        )
        if rules is None or overridden or self._env.model.npluginstate:
            return None
        return RolloutBatch(self._env, rules, self._steps)

    def render(self, size: int) -> NDArray[np.uint8]:
        model = self._env.model
        return render_mujoco(model, self._env.data, size, camera=0 if model.ncam else -1)


def _make(settings: GymnasiumOptions) -> Any:
    import gymnasium

    if settings.environment is None:
        raise CilError(
            Reason.INVALID_SETTINGS,
            "gymnasium needs an environment: name one as the task, or as the option environment",
        )
    try:
        return gymnasium.make(settings.environment, disable_env_checker=True, **settings.arguments)
    except (TypeError, ValueError, OSError) as error:
        raise CilError(
            Reason.INVALID_SETTINGS, f"spec.simulator.options.arguments: {error}"
        ) from error
