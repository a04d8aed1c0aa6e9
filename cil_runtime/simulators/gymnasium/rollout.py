"""Many rows of a Gymnasium MuJoCo environment, played by one call of `mujoco.rollout`."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import mujoco
import numpy as np
from mujoco.rollout import Rollout
from numpy.typing import NDArray

from cil_runtime.simulators.core import Batch, Flags, Outcomes, States
from cil_runtime.simulators.gymnasium.environment import Environment
from cil_runtime.simulators.gymnasium.rules import Floats, Rules
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions, Observations

# MuJoCo answers divergence by silently resetting its data, the clock included. Every row's clock
# starts here, so that a reset shows even in a scene's first step.
_CLOCK_START = 1.0
# Each randomised scene has a model of its own, of a few megabytes.
_MODELS_KEPT = 64


class RolloutBatch(Batch):
    """Its rows are the plain simulator's snapshots, as one array.

    `rollout` doesn't return the solver's warm start, so a decision leaves it at zero. The next one
    then differs from `env.step`'s by the solver's tolerance, and follows from the snapshot exactly.
    """

    check_every = None

    def __init__(self, simulator: Simulator, environment: Environment, rules: Rules) -> None:
        super().__init__(simulator)
        env, steps = environment.unwrapped, environment.actions.spec.durations[0]
        model = self._model = copy.copy(env.model)
        self._data = [mujoco.MjData(model)]
        self._rollout = Rollout(nthread=0)
        self._rules, self._steps, self._frame_skip = rules, steps, env.frame_skip
        self._actions = environment.actions
        self._randomize, self._randomizer = environment.settings.randomize, environment.randomizer
        self._model_of = lru_cache(_MODELS_KEPT)(self._randomized_model)
        self._step_seconds = env.dt
        # A clock that is behind these after each step was reset or stopped.
        self._due = _CLOCK_START + env.dt * np.arange(1, steps + 1) - model.opt.timestep / 2

        # The columns of a snapshot. The first is the time.
        self._width = 1 + model.nq + model.nv + model.na
        self._joints = slice(1, 1 + model.nq + model.nv)
        self._warm_start = slice(self._width, self._width + model.nv)
        self._control = slice(self._warm_start.stop, self._warm_start.stop + model.nu)

    def snapshots(self, states: States) -> list[bytes]:
        # The body positions in these are those of the reset. No environment here reads them.
        return [row.tobytes() for row in states.data]

    def restore(self, task: str, seeds: Sequence[int], snapshots: Sequence[bytes]) -> States:
        rows, left = np.array(list(map(np.frombuffer, snapshots))), self.simulator.max_steps
        return States(
            np.full(len(rows), task, object), np.array(seeds), np.full(len(rows), left), rows, None
        )

    def _capture(self) -> Floats:
        return np.frombuffer(self.simulator.snapshot())

    def _advance(self, states: States, actions: Actions) -> tuple[States, Outcomes]:
        control = self._actions.controls(actions.coordinates)
        path = self._play(states, control)
        with np.errstate(invalid="ignore", over="ignore"):
            rewards, fell = self._rules.judge(path[..., self._joints], control)
        wild = self._diverged(path[:, 1:])

        numbers, each = np.arange(1, self._steps + 1), np.arange(len(path))
        last = (fell | wild | (numbers >= np.minimum(states.left, self._steps)[:, None])).argmax(1)
        terminated, diverged = fell[each, last], wild[each, last]
        # A step that diverged earns nothing, and leaves its row at the last sane state.
        sane = last + 1 - diverged
        earned = np.where(numbers <= sane[:, None], rewards, 0.0).cumsum(1)[:, -1]

        rows = states.data.copy()
        rows[:, 0] += sane * self._step_seconds
        rows[:, 1 : self._width] = path[each, sane, 1:]
        rows[:, self._warm_start], rows[:, self._control] = 0.0, control
        seen = Observations.of_features(self._observe(rows, states.seed).astype(np.float32))
        never = np.zeros(len(rows), bool)
        outcomes = Outcomes(seen, earned, never, terminated, last + 1, never, diverged)
        return replace(states, data=rows), outcomes

    def _randomized_model(self, seed: int) -> Any:
        assert self._randomizer is not None
        model = copy.copy(self._model)
        self._randomizer.apply(model, seed)
        return model

    def _play(self, states: States, control: NDArray[np.float32]) -> Floats:
        """The state before the decision and after each of its steps, `[N, S + 1, width]`."""
        count, substeps = len(control), self._steps * self._frame_skip
        start = states.data[:, : self._width].copy()
        start[:, 0] = _CLOCK_START
        models = [self._model] * count
        if self._randomizer:
            models = [self._model_of(seed) for seed in states.seed.tolist()]
        reached = np.empty((count, substeps, self._width))
        self._rollout.rollout(
            models,
            self._data,
            start,
            control[:, None].astype(np.float64).repeat(substeps, 1),
            skip_checks=True,
            nstep=substeps,
            initial_warmstart=states.data[:, self._warm_start].copy(),
            state=reached,
        )
        after = reached[:, self._frame_skip - 1 :: self._frame_skip]
        return np.concatenate([start[:, None], after], 1)

    def _diverged(self, after: Floats) -> Flags:
        # MuJoCo itself notices a wild value only when the next step begins.
        tame = (np.abs(after) < mujoco.mjMAXVAL).all(2)
        return np.asarray(~tame | (after[..., 0] < self._due))

    def _observe(self, rows: Floats, seeds: NDArray[np.int64]) -> Floats:
        seen = self._rules.observe(rows[:, self._joints])
        if not self._randomize.adds_noise:
            return seen
        moments = list(zip(seeds.tolist(), rows[:, 0].tolist(), strict=True))
        noise = {moment: self._randomize.noise(*moment, seen.shape[1]) for moment in set(moments)}
        return np.asarray(seen + np.array([noise[moment] for moment in moments]))
