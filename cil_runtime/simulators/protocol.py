"""What a simulator must offer for cil to branch from its snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from cil_runtime.spaces import Action, ActionSpec, Observation, ObservationSchema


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


class Simulator(Protocol):
    """One live simulation. It is reused for many scenes, of any of its tasks.

    Only `reset`, `step` and `restore` change its state. An array that it returns or is given is
    kept by the caller, so it must never be written to afterwards.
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
    """What a simulator's name resolves to; usually the simulator's class."""

    def __call__(self, options: Mapping[str, Any], /) -> Simulator:
        """Build a simulator from `spec.simulator.options`."""

    def tasks(self, options: Mapping[str, Any], /) -> Sequence[str]:
        """Check the options and name the tasks on offer, without starting any physics."""


@runtime_checkable
class OffersSuites(Protocol):
    """Optional, on the factory: names in `spec.tasks` that stand for several tasks."""

    def suites(self, options: Mapping[str, Any], /) -> Mapping[str, Sequence[str]]:
        """The tasks of each suite."""


@runtime_checkable
class AdaptsToTasks(Protocol):
    """Optional, on the factory: for a simulator whose schema or actions depend on the tasks."""

    def options_for(self, options: Mapping[str, Any], tasks: Sequence[str], /) -> Mapping[str, Any]:
        """The options with which to build a simulator that plays all of `tasks`."""


@runtime_checkable
class OffersCanonicalOptions(Protocol):
    """Optional, on the factory: without it, a dataset's options are compared as they were typed."""

    def canonical_options(self, options: Mapping[str, Any], /) -> Mapping[str, Any]:
        """The same JSON for all options that mean the same. Simulators are built from it."""


@runtime_checkable
class OffersWrongChoices(Protocol):
    """Optional: plausible mistakes, for candidates of the type `wrongChoice`."""

    def wrong_choices(self) -> Sequence[Action]:
        """Actions of the wrong kind or on the wrong object in the current state; maybe none.

        It changes no state.
        """


@runtime_checkable
class OffersNoOp(Protocol):
    """Optional: doing nothing, where that isn't the first kind with zero coordinates."""

    def no_op(self) -> Action:
        """The action that would change the current state least. Asking changes no state."""


@runtime_checkable
class TranslatesNative(Protocol):
    """Optional: for playing a policy in the Gymnasium environment that a simulator is made from.

    Neither method needs a `reset`, or changes any state.
    """

    def from_native(self, task: str, observation: Any) -> Observation:
        """What the simulator observes where its environment gives `observation`."""

    def to_native(self, action: Action) -> Any:
        """The environment's own action, to be given for each step of `action`'s duration."""


@runtime_checkable
class OffersLandmarks(Protocol):
    """Optional: what `cil report` crops its pictures to. Otherwise, that is whatever moves."""

    def landmarks(self) -> NDArray[np.float64]:
        """`[N, 2]`: where the things that matter are in `render`'s picture, down and across.

        Both go from 0 to 1. Asking changes no state.
        """


@runtime_checkable
class Renders(Protocol):
    """Optional: pictures for `cil report`, and for the camera named `default`."""

    def render(self, size: int) -> NDArray[np.uint8]:
        """The current state as RGB `[size, size, 3]`. Later outcomes are unaffected."""


@runtime_checkable
class OffersCameras(Protocol):
    """Optional: further points of view, for `spec.cameras`."""

    def camera_names(self) -> Sequence[str]:
        """The cameras of the scene last `reset`."""

    def render_camera(self, camera: str, size: int) -> NDArray[np.uint8]:
        """Like `render`, from one of those cameras. It must work right after `restore`."""


@runtime_checkable
class DeclaresProprioception(Protocol):
    """Optional: for `spec.inputs.features: proprioception`."""

    @property
    def proprioception(self) -> Sequence[str]:
        """The features that a real robot knows of itself. `hand` covers `hand.x` and `hand[0]`."""


@runtime_checkable
class OffersInstructions(Protocol):
    """Optional: for `spec.inputs.instruction`."""

    def instructions(self, task: str) -> Sequence[str]:
        """Several wordings of what is to be done. Each scene gets one. It needs no `reset`."""


def instructions_of(simulator: object, task: str) -> Sequence[str]:
    """The task's wordings, or none if the simulator offers none."""
    return simulator.instructions(task) if isinstance(simulator, OffersInstructions) else ()
