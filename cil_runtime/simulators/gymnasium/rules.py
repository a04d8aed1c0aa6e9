"""The observations, rewards and endings of Gymnasium's MuJoCo environments, for many rows at once.

Only environments that read nothing but joint positions and velocities are here. The others read
body positions or forces that the last physics step left behind, which `mujoco.rollout` doesn't
return. Under their RK4 integrator a sensor can't stand in: it is read at the step's first stage.

Every use of these environments' private attributes is in this module.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.core import Flags

Floats = NDArray[np.float64]


class Rules:
    """`joints [..., nq + nv]` holds the positions and then the velocities."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def observe(self, joints: Floats) -> Floats:
        return joints

    def judge(self, joints: Floats, control: NDArray[np.float32]) -> tuple[Floats, Flags]:
        """Each step's reward and ending `[N, S]`, from `joints [N, S + 1, ...]` around them."""
        raise NotImplementedError


class _InvertedPendulum(Rules):
    def judge(self, joints: Floats, control: NDArray[np.float32]) -> tuple[Floats, Flags]:
        fallen = np.abs(joints[:, 1:, 1]) > 0.2
        return np.where(fallen, 0.0, 1.0), fallen


class _Runner(Rules):
    """Earns its speed along x, less the cost of its controls, and never falls."""

    def observe(self, joints: Floats) -> Floats:
        return joints[:, self._env.observation_structure["skipped_qpos"] :]

    def judge(self, joints: Floats, control: NDArray[np.float32]) -> tuple[Floats, Flags]:
        reward = self._progress(joints) - self._cost(control)
        return reward, np.zeros(reward.shape, bool)

    def _progress(self, joints: Floats) -> Floats:
        speed = (joints[:, 1:, 0] - joints[:, :-1, 0]) / self._env.dt
        return np.asarray(self._env._forward_reward_weight * speed)

    def _cost(self, control: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(self._env._ctrl_cost_weight * np.square(control).sum(1, keepdims=True))


class _Walker(_Runner):
    """Also earns a bonus while it is upright, and may end when it isn't."""

    def observe(self, joints: Floats) -> Floats:
        positions = self._env.model.nq
        clipped = np.concatenate((joints[:, :positions], joints[:, positions:].clip(-10, 10)), 1)
        return super().observe(clipped)

    def judge(self, joints: Floats, control: NDArray[np.float32]) -> tuple[Floats, Flags]:
        healthy = self._healthy(joints[:, 1:])
        reward = self._progress(joints) + healthy * self._env._healthy_reward - self._cost(control)
        return reward, ~healthy & bool(self._env._terminate_when_unhealthy)

    def _healthy(self, joints: Floats) -> Flags:
        high_enough = _within(joints[..., 1], self._env._healthy_z_range)
        return high_enough & _within(joints[..., 2], self._env._healthy_angle_range)


class _Hopper(_Walker):
    def _healthy(self, joints: Floats) -> Flags:
        bounded = _within(joints[..., 2:], self._env._healthy_state_range).all(-1)
        return np.asarray(super()._healthy(joints) & bounded)


_RULES: dict[str, type[Rules]] = {
    "gymnasium.envs.mujoco.half_cheetah_v5": _Runner,
    "gymnasium.envs.mujoco.hopper_v5": _Hopper,
    "gymnasium.envs.mujoco.inverted_pendulum_v5": _InvertedPendulum,
    "gymnasium.envs.mujoco.swimmer_v5": _Runner,
    "gymnasium.envs.mujoco.walker2d_v5": _Walker,
}


def rules_of(env: Any) -> Rules | None:
    """The rules of an unwrapped environment, which read its settings but never its state."""
    rules = _RULES.get(type(env).__module__)
    return rules(env) if rules else None


def _within(values: Floats, bounds: tuple[float, float]) -> Flags:
    return (bounds[0] < values) & (values < bounds[1])
