"""A simulator plug-in: a hovercraft must come to rest at a dock, in a gusty wind."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from cil_runtime.simulators import (
    Action,
    ActionKind,
    ActionSpec,
    Observation,
    ObservationSchema,
    Outcome,
    SimulatorOptions,
    parse_options,
    without_defaults,
)

_SECONDS_PER_STEP = 0.25
_TOLERANCE = 0.1


class Options(SimulatorOptions):
    gust: float = Field(default=0.1, ge=0, le=1)
    """The wind's standard deviation, as a share of full thrust."""


class Docking:
    # Raise this whenever an outcome could change: datasets of two versions are never mixed.
    version = "1"
    schema = ObservationSchema(features=("to_dock_x", "to_dock_y", "speed_x", "speed_y"))
    action_spec = ActionSpec(kinds=(ActionKind(name="thrust", coordinates=("x", "y")),))
    max_steps = 40
    # Above every reward, so a branch that docks outranks one that doesn't.
    success_reward = 1.2

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._gust = parse_options(Options, options).gust

    @staticmethod
    def tasks(options: Mapping[str, Any]) -> Sequence[str]:
        """`cil validate` calls this, so it checks the options and starts nothing."""
        parse_options(Options, options)
        return ["dock"]

    @staticmethod
    def canonical_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
        """Optional: `{}` and `{gust: 0.1}` then name the same dataset."""
        return without_defaults(Options, options)

    def reset(self, task: str, seed: int) -> Observation:
        # What stays fixed during a scene needs no place in a snapshot: cil resets before restoring.
        self._seed = seed
        self._dock, self._position = np.random.default_rng(seed).uniform(-1, 1, (2, 2))
        self._velocity = np.zeros(2)
        self._clock = 0
        return self._observe()

    def step(self, action: Action) -> Outcome:
        self._clock += 1
        # Drawn from the clock, so that there is no generator's state to save, and every candidate
        # of a group meets the same wind.
        wind = np.random.default_rng([self._seed, self._clock]).normal(0, self._gust, 2)
        self._velocity = self._velocity + (action.coordinates + wind) * _SECONDS_PER_STEP
        self._position = self._position + self._velocity * _SECONDS_PER_STEP
        distance = float(np.linalg.norm(self._dock - self._position))
        docked = max(distance, float(np.linalg.norm(self._velocity))) < _TOLERANCE
        return Outcome(self._observe(), reward=1 / (1 + distance), success=docked)

    def snapshot(self) -> bytes:
        return np.array([*self._position, *self._velocity, self._clock]).tobytes()

    def restore(self, state: bytes) -> None:
        values = np.frombuffer(state)
        self._position, self._velocity, self._clock = values[:2], values[2:4], int(values[4])

    def expert(self) -> Action:
        """This must change no state. Return None here if there is no expert."""
        thrust = 2 * (self._dock - self._position) - 2.5 * self._velocity
        return Action(kind=0, duration=0, coordinates=thrust.clip(-1, 1).astype(np.float32))

    def _observe(self) -> Observation:
        features = np.concatenate([self._dock - self._position, self._velocity])
        return Observation(features.astype(np.float32), bodies=np.zeros((0, 0), np.float32))
