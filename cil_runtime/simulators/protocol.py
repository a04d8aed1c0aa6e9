"""What a simulator must offer for cil to branch from its snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np

from cil_runtime.spaces import Action, ActionSpec, Observation, ObservationSchema

NO_BODIES = np.zeros((0, 0), np.float32)


@dataclass(frozen=True, slots=True)
class Outcome:
    """The end of one decision. `success` is None where the simulator has no such signal."""

    observation: Observation
    reward: float
    success: bool | None = None
    terminated: bool = False
    steps: int = 1
    truncated: bool = False
    """The episode was cut short for a reason other than its task or `max_steps`."""
    diverged: bool = False
    """The physics failed. Such a branch is never preferred, whatever it earned."""

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated or self.diverged


class Simulator(Protocol):
    """One live simulation. It is reused for many scenes, of any of its tasks.

    Only `reset`, `step` and `restore` change its state. An array that it returns or is given is
    kept by the caller, so it must never be written to afterwards.

    These members are optional, and found with `hasattr`. See docs/writing-a-simulator.md.

    - Speed: `batch()`.
    - Candidates: `wrong_choices()` and `no_op()`.
    - Pictures: `render(size)`, `landmarks()`, `camera_names()` and `render_camera(camera, size)`.
    - A policy's inputs: `proprioception` and `instructions(task)`.
    - An environment's own terms: `from_native(task, observation)`, `to_native(action)`,
      `native_layout()` and `seconds_per_step`.
    - Another library's policy: `reset_native(task, seed)`, `step_native(action)`,
      `observation_to_native(observation, previous)` and `action_from_native(action)`.
    """

    version: str
    """Changes whenever outcomes could, so it covers the physics engine's version too."""
    schema: ObservationSchema
    action_spec: ActionSpec
    max_steps: int
    """The length of an evaluation episode, in the unit of `Outcome.steps`."""
    success_reward: float | None
    """What each decision scores from success on, above any reward. None: no success signal."""

    def reset(self, task: str, seed: int) -> Observation:
        """Start the scene that `task` and `seed` alone determine."""

    def step(self, action: Action) -> Outcome:
        """Play one decision and read the reward once, at its end."""

    def snapshot(self) -> bytes:
        """Everything that has changed since `reset` and can affect an outcome or the expert."""

    def restore(self, state: bytes) -> None:
        """Return to a snapshot of the scene last `reset`, perhaps taken in another process."""

    def expert(self) -> Action | None:
        """The expert's action in the current state, or None if there is no expert.

        It changes no state, since it may be asked any number of times. An expert with memory
        updates that in `step`.
        """


class SimulatorFactory(Protocol):
    """What a simulator's name resolves to; usually the simulator's class.

    It may also have `suites(options)`, `options_for(options, tasks)` and
    `canonical_options(options)`.
    """

    def __call__(self, options: Mapping[str, Any], /) -> Simulator:
        """Build a simulator from `spec.simulator.options`."""

    def tasks(self, options: Mapping[str, Any], /) -> Sequence[str]:
        """Check the options and name the tasks on offer, without starting any physics."""


def carries_over(simulator: Simulator) -> bool:
    """Not a wrapper that forwards the attribute, since `in_use()` would leave the wrapper out."""
    return hasattr(type(simulator), "in_use") and bool(cast(Any, simulator).carries_over)


def in_use(simulator: Simulator) -> Simulator:
    """For a score that is what a user's own loop over one environment gives."""
    return cast(Simulator, cast(Any, simulator).in_use()) if carries_over(simulator) else simulator


def instructions_of(simulator: object, task: str) -> Sequence[str]:
    """The task's wordings, or none if the simulator offers none."""
    return simulator.instructions(task) if hasattr(simulator, "instructions") else ()
