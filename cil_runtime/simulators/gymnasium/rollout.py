"""Many rows of a Gymnasium MuJoCo environment, played by one call of `mujoco.rollout`."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import mujoco
import numpy as np
from mujoco.rollout import Rollout
from numpy.typing import NDArray

from cil_runtime.simulators.batch import Outcomes
from cil_runtime.simulators.gymnasium.catalogue import GymnasiumOptions
from cil_runtime.simulators.gymnasium.episodes import Episodes
from cil_runtime.simulators.gymnasium.rules import Flags, Floats, Rules
from cil_runtime.simulators.gymnasium.translation import ActionTranslator
from cil_runtime.spaces import Actions, Observations

# MuJoCo answers divergence by silently resetting its data, the clock included. Every row's clock
# starts here, so that a reset shows even in a scene's first step.
_CLOCK_START = 1.0
# Each randomised scene has a model of its own, of a few megabytes.
_MODELS_KEPT = 64


class RolloutBatch:
    """A `BatchSimulator` whose rows are the plain simulator's snapshots, as one array.

    `rollout` doesn't return the solver's warm start, so a decision leaves it at zero. The next one
    then differs from `env.step`'s by the solver's tolerance, and follows from the snapshot exactly.
    """

    def __init__(
        self,
        episodes: Episodes,
        rules: Rules,
        actions: ActionTranslator,
        settings: GymnasiumOptions,
    ) -> None:
        env, steps = episodes.unwrapped, actions.spec.durations[0]
        model = self._model = copy.copy(env.model)
        self._data = [mujoco.MjData(model)]
        self._rollout = Rollout(nthread=0)
        self._rules, self._steps, self._frame_skip = rules, steps, env.frame_skip
        self._middle, self._half_range = actions.middle, actions.half_range
        self._randomize, self._randomizer = settings.randomize, episodes.randomizer
        self._model_of = lru_cache(_MODELS_KEPT)(self._randomized_model)
        self._seeds: list[int] = []
        self._scene_models: dict[int, Any] = {}
        self._step_seconds = env.dt
        # A clock that is behind these after each step was reset or stopped.
        self._due = _CLOCK_START + env.dt * np.arange(1, steps + 1) - model.opt.timestep / 2

        # The columns of a snapshot. The first is the time.
        self._width = 1 + model.nq + model.nv + model.na
        self._joints = slice(1, 1 + model.nq + model.nv)
        self._warm_start = slice(self._width, self._width + model.nv)
        self._control = slice(self._warm_start.stop, self._warm_start.stop + model.nu)
        self._rows: Floats = np.empty((0, 0))
        self._allocate(0)

    def load(self, task: str, seeds: Sequence[int], states: Sequence[bytes]) -> None:
        self._rows = np.frombuffer(bytearray().join(states)).reshape(len(states), -1)
        self._seeds = list(seeds)
        if self._randomizer:
            self._scene_models = {seed: self._model_of(seed) for seed in self._seeds}
        if len(states) > len(self._models):
            self._allocate(len(states))

    def step(self, actions: Actions, active: NDArray[np.bool_]) -> Outcomes:
        rows = np.flatnonzero(active)
        control = self._middle + self._half_range * actions.coordinates[rows]
        path = self._play(rows, control)
        with np.errstate(invalid="ignore", over="ignore"):
            rewards, ended = self._rules.judge(path[..., self._joints], control)
        diverged = self._diverged(path[:, 1:])
        ended = ended | diverged
        terminated = np.asarray(ended.any(1))
        steps = np.where(terminated, ended.argmax(1) + 1, self._steps)
        # A step that diverged earns nothing, and leaves its row at the last sane state.
        each = np.arange(len(rows))
        sane = steps - diverged[each, steps - 1]
        earned = np.where(np.arange(self._steps) < sane[:, None], rewards, 0.0)

        self._rows[rows, 0] += sane * self._step_seconds
        self._rows[rows, 1 : self._width] = path[each, sane, 1:]
        self._rows[rows, self._warm_start] = 0.0
        self._rows[rows, self._control] = control
        return self._outcomes(rows, earned.cumsum(1)[:, -1], terminated, steps)

    def expert(self) -> None:
        return None

    def snapshots(self) -> list[bytes]:
        # The body positions in these are those that were loaded. No environment here reads them.
        return [row.tobytes() for row in self._rows]

    def _randomized_model(self, seed: int) -> Any:
        model = copy.copy(self._model)
        if self._randomizer:
            self._randomizer.apply(model, seed)
        return model

    def _allocate(self, count: int) -> None:
        substeps = self._steps * self._frame_skip
        self._models = [self._model] * count
        self._controls = np.empty((count, substeps, self._model.nu))
        self._states = np.empty((count, substeps, self._width))
        self._path = np.empty((count, self._steps + 1, self._width))

    def _play(self, rows: NDArray[np.intp], control: NDArray[np.float32]) -> Floats:
        """The state before the decision and after each of its steps, `[N, S + 1, width]`."""
        count = len(rows)
        start = self._rows[rows, : self._width]
        start[:, 0] = _CLOCK_START
        controls, states, path = self._controls[:count], self._states[:count], self._path[:count]
        controls[:] = control[:, None]
        models = self._models[:count]
        if self._randomizer:
            models = [self._scene_models[self._seeds[row]] for row in rows.tolist()]
        self._rollout.rollout(
            models,
            self._data,
            start,
            controls,
            skip_checks=True,
            nstep=states.shape[1],
            initial_warmstart=self._rows[rows, self._warm_start],
            state=states,
        )
        path[:, 0], path[:, 1:] = start, states[:, self._frame_skip - 1 :: self._frame_skip]
        return path

    def _diverged(self, after: Floats) -> Flags:
        # MuJoCo itself notices a wild value only when the next step begins.
        tame = (np.abs(after) < mujoco.mjMAXVAL).all(2)
        return np.asarray(~tame | (after[..., 0] < self._due))

    def _observe(self) -> Floats:
        seen = self._rules.observe(self._rows[:, self._joints])
        if not self._randomize.adds_noise:
            return seen
        moments = list(zip(self._seeds, self._rows[:, 0].tolist(), strict=True))
        noise = {moment: self._randomize.noise(*moment, seen.shape[1]) for moment in set(moments)}
        return np.asarray(seen + np.array([noise[moment] for moment in moments]))

    def _outcomes(
        self, rows: NDArray[np.intp], reward: Floats, terminated: Flags, steps: NDArray[np.int64]
    ) -> Outcomes:
        count = len(self._rows)
        outcomes = Outcomes(
            Observations(
                self._observe().astype(np.float32),
                np.zeros((count, 0, 0), np.float32),
                np.zeros((count, 0), bool),
            ),
            np.zeros(count),
            np.zeros(count, bool),
            np.zeros(count, bool),
            np.ones(count, np.int64),
        )
        outcomes.reward[rows], outcomes.terminated[rows] = reward, terminated
        outcomes.steps[rows] = steps
        return outcomes
