"""One Meta-World task on MuJoCo. Every use of Meta-World's private attributes is in this module."""

import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP
from numpy.typing import NDArray

from cil_runtime.simulators.metaworld.features import GOAL, READINGS
from cil_runtime.simulators.metaworld.shortcuts import with_shortcuts
from cil_runtime.simulators.randomization import ModelRandomizer, Randomization

# Unlike get_env_state(), this has the mocap target and the solver's warm start.
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
_HAND_DOWN = (1.0, 0.0, 1.0, 0.0)


def open_env(task_class: type) -> Any:
    """An environment that shows its goal and needs no `Task` object."""
    env = task_class()
    env.seeded_rand_vec = True
    env._set_task_called = True
    env._partially_observable = False
    del env.sawyer_observation_space
    return env


@dataclass(frozen=True)
class _Scene:
    """What a reset left in the model, in the environment's attributes and in MuJoCo's data."""

    model: list[NDArray[np.float64]]
    attributes: dict[str, Any]
    snapshot: bytes


class TaskPhysics:
    """Plays held actions as `env.step` would, but reads the scene only when each one ends."""

    def __init__(
        self, task: str, scenes_kept: int = 0, randomize: Randomization | None = None
    ) -> None:
        self.env = env = open_env(with_shortcuts(ALL_V3_ENVIRONMENTS[task]))
        self.model, self.data = env.model, env.data
        self.readings = np.zeros(READINGS)
        self._expert = with_shortcuts(ENV_POLICY_MAP[task])()
        self._low, self._high = env.sawyer_observation_space.low, env.sawyer_observation_space.high
        self._hand, self._right, self._left = (
            self.data.body(name).xpos for name in ("hand", "rightclaw", "leftclaw")
        )
        self._state_size = mujoco.mj_stateSize(self.model, _STATE)
        # The default camera, which only pictures use, sees the fronts of doors and drawers.
        self.model.stat.center, self.model.stat.extent = (0.0, 0.7, 0.14), 0.6
        self.model.vis.global_.azimuth, self.model.vis.global_.elevation = 150.0, -25.0
        self._built_positions = self.model.body_pos.copy(), self.model.site_pos.copy()
        self._built_attributes = {
            name: copy.deepcopy(value)
            for name, value in vars(env).items()
            # An array with a base is a live view of MuJoCo's data, and must stay one.
            if isinstance(value, dict) or (isinstance(value, np.ndarray) and value.base is None)
        }
        self._model_arrays = [self.model.body_pos, self.model.site_pos]
        self._randomizer = None
        if randomize and randomize.changes_model:
            self._randomizer = ModelRandomizer(self.model, randomize)
            self._model_arrays += self._randomizer.arrays(self.model)
        self._scene_of = lru_cache(scenes_kept)(self._build_scene)

    def reset(self, seed: int) -> None:
        scene = self._scene_of(seed)
        for array, values in zip(self._model_arrays, scene.model, strict=True):
            array[:] = values
        vars(self.env).update(scene.attributes)
        self.restore(scene.snapshot)

    def _build_scene(self, seed: int) -> _Scene:
        env = self.env
        # A reset moves bodies in the model and edits arrays in place, which would leak into the
        # next scene.
        self.model.body_pos[:], self.model.site_pos[:] = self._built_positions
        vars(env).update(copy.deepcopy(self._built_attributes))
        if self._randomizer:
            self._randomizer.apply(self.model, seed)
        # Like Meta-World's own reset, this places everything twice, because some tasks read
        # positions that only the first pass moves. The first also draws the placement, and needs
        # no settled hand.
        mujoco.mj_resetData(self.model, self.data)
        env.np_random = np.random.default_rng(seed)
        env._freeze_rand_vec = False
        env._reset_hand = partial(env._reset_hand, steps=1)
        env.reset_model()
        del env._reset_hand
        env._freeze_rand_vec = True
        mujoco.mj_resetData(self.model, self.data)
        env.reset_model()
        warm_start = self.data.qacc_warmstart.copy()
        mujoco.mj_forward(self.model, self.data)
        self.data.qacc_warmstart[:] = warm_start
        self._read()
        # bin-picking remembers a distance from its first reward, which no snapshot would hold.
        env.evaluate_state(self.readings, np.zeros(4, np.float32))
        # The attributes need no copies: only a reset edits arrays in place, and it makes its own.
        model = [array.copy() for array in self._model_arrays]
        return _Scene(model, dict(vars(env)), self.snapshot())

    def hold(self, action: NDArray[np.float32], steps: int) -> tuple[float, bool] | None:
        """The reward and success after `steps` of `action`, or None if the physics diverged."""
        env, model, data = self.env, self.model, self.data
        start = data.time
        target, move = data.mocap_pos[0], action[:3] * env.action_scale
        data.mocap_quat[0] = _HAND_DOWN
        data.ctrl[:] = action[3], -action[3]
        for _ in range(steps):
            np.minimum(np.maximum(target + move, env.mocap_low), env.mocap_high, out=target)
            mujoco.mj_step(model, data, env.frame_skip)
            # Only the last of these is read, but each sets the solver's warm start. Without them,
            # contacts amplify rounding until outcomes are more than 1e-6 from `env.step`'s.
            mujoco.mj_forward(model, data)
        # MuJoCo answers divergence by silently resetting its data, the clock included.
        if data.time < start + (steps * env.frame_skip - 0.5) * model.opt.timestep:
            return None
        self._read()
        reward, info = env.evaluate_state(self.readings, action)
        return float(reward), bool(info["success"])

    def expert(self, readings: NDArray[np.float64]) -> NDArray[np.float32]:
        """The scripted expert's action. Some experts write into `readings`."""
        action: NDArray[np.float32] = self._expert.get_action(readings)
        return np.minimum(np.maximum(action, -1), 1)

    def snapshot(self) -> bytes:
        state = np.empty(self._state_size)
        mujoco.mj_getState(self.model, self.data, state, _STATE)
        return state.tobytes() + self.readings.tobytes()

    def restore(self, snapshot: bytes) -> None:
        values = np.frombuffer(snapshot).copy()
        mujoco.mj_setState(self.model, self.data, values[: self._state_size], _STATE)
        self.readings = values[self._state_size :]

    def _read(self) -> None:
        """What `env.step` observes, without the previous step, which nothing here uses."""
        readings = np.zeros(READINGS)
        readings[:3] = self._hand
        gap = self._right - self._left
        readings[3] = gap.dot(gap) ** 0.5 / 0.1
        positions, quaternions = self.env._get_pos_objects(), self.env._get_quat_objects()
        readings[4:7], readings[7:11] = positions[:3], quaternions[:4]
        if len(positions) > 3:
            readings[11:14], readings[14:18] = positions[3:], quaternions[4:]
        readings[GOAL] = self.env._target_pos
        self.readings = np.minimum(np.maximum(readings, self._low), self._high)
