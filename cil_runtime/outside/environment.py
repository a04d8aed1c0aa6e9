"""A simulator as a policy from elsewhere knows it: in its own terms, and one step at a time."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.outside.memory import Constant
from cil_runtime.simulators import contract
from cil_runtime.simulators.cameras import take_picture
from cil_runtime.simulators.native import layout_of
from cil_runtime.simulators.protocol import Outcome
from cil_runtime.spaces import Action, Observation


class Moment(NamedTuple):
    """A point in an episode, which any process can return to after resetting its scene."""

    snapshot: bytes
    native: Any
    observation: Observation | None
    steps: int


class Environment(Constant):
    """Its terms are the first of these that the simulator offers.

    1. `reset_native` and `step_native`: nothing is rounded, and a step is the environment's own.
    2. `native_layout`: observations and actions are arrays, and a step is a decision.
    3. Nothing: they are `Observation` and `Action`, and a step is a decision.
    """

    def __init__(self, simulator: Any, task: str) -> None:
        self.simulator, self.spec = simulator, simulator.action_spec
        self.task, self.seed, self.steps = task, 0, 0
        self.native: Any = None
        self._observation: Observation | None = None
        self.cameras: dict[str, CameraRecipe] = {}
        """Those that have been looked through."""
        self.is_stepwise = _steps_natively(type(simulator))
        self.layout = layout_of(simulator) if len(self.spec.durations) == 1 else None
        self.bounds: tuple[Any, Any] | None = None
        """Of a flat action, if there is only one kind."""
        if self.layout and len(self.spec.kinds) == 1:
            middle, reach = self.layout.middle[0], np.abs(self.layout.reach).sum(0)
            self.bounds = middle - reach, middle + reach

    @property
    def observation(self) -> Observation:
        """The present observation in cil's terms."""
        return self._observation or self.simulator.from_native(self.task, self.native)

    @property
    def instruction(self) -> str | None:
        """The sentence that came with the present observation, if one did."""
        return self._observation.instruction if self._observation else None

    def picture(self, camera: CameraRecipe) -> Any:
        """The one that came with the present observation, or else one that is drawn now."""
        self.cameras[camera.name] = camera
        given = self._observation.images if self._observation else None
        return given[camera.name] if given else take_picture(self.simulator, camera)

    def flat(self, width: int | None = None) -> Any:
        """The present observation's numbers in a row. A dictionary's are in the layout's order.

        Any other's categories are one-hot only for a reader whose `width` is the layout's.
        """
        layout, native = self.layout, self.native
        if layout and layout.flatten and (isinstance(native, dict) or width == layout.width):
            return layout.flatten(native)
        if layout and isinstance(native, dict) and layout.parts.keys() <= native.keys():
            native = tuple(native[key] for key in layout.parts)
        return _flattened(native)

    def steps_of(self, action: Action) -> int:
        """How many calls of `step` a decision takes."""
        return int(self.spec.durations[action.duration]) if self.is_stepwise else 1

    def reset(self, seed: int) -> None:
        self.seed, self.steps = seed, 0
        if self.is_stepwise:
            self.native, self._observation = self.simulator.reset_native(self.task, seed), None
        else:
            self.show(self.simulator.reset(self.task, seed), None)

    def step(self, action: Any) -> Outcome:
        if self.is_stepwise:
            # An environment may write into its action.
            given = action.copy() if isinstance(action, np.ndarray) else deepcopy(action)
            outcome: Outcome = self.simulator.step_native(given)
            self.native, self._observation = outcome.observation, None
        else:
            outcome = self.simulator.step(self.from_native(action))
            self.show(outcome.observation, self.native)
        self.steps += outcome.steps
        return outcome

    def show(self, observation: Observation, previous: Any) -> None:
        """Make this the present observation, without moving the simulator."""
        self._observation = observation
        if hasattr(self.simulator, "observation_to_native"):
            self.native = self.simulator.observation_to_native(observation, previous)
        elif self.layout:
            ends = np.cumsum(list(self.layout.parts.values()))
            parts = np.split(observation.features.copy(), ends)
            self.native = dict(zip(self.layout.parts, parts, strict=False))
            if list(self.native) == ["observation"]:
                self.native = parts[0]
        else:
            self.native = observation

    def save(self) -> Moment:
        seen = deepcopy((self.native, self._observation))
        return Moment(self.simulator.snapshot(), *seen, self.steps)

    def load(self, moment: Moment) -> None:
        self.simulator.restore(moment.snapshot)
        self.native, self._observation = deepcopy((moment.native, moment.observation))
        self.steps = moment.steps

    def to_native(self, action: Action) -> Any:
        return self.simulator.to_native(action) if self.layout or self.is_stepwise else action

    def from_native(self, action: Any) -> Action:
        """Values beyond their bounds are clipped. Raises `ValueError` for what isn't an action."""
        if hasattr(self.simulator, "action_from_native"):
            action = self.simulator.action_from_native(action)
        elif not isinstance(action, Action):
            action = self._from_numbers(np.asarray(action, np.float64).ravel())
        contract.require(contract.action_faults(action, self.spec))
        assert isinstance(action, Action)
        return action

    def clipped(self, action: Any) -> Any:
        """An array of continuous values, within its bounds."""
        if self.bounds is None:
            return action
        bounded = np.minimum(np.maximum(action.ravel(), self.bounds[0]), self.bounds[1])
        return bounded.astype(action.dtype).reshape(action.shape)

    def _from_numbers(self, values: Any) -> Action:
        layout = self.layout
        if not layout and len(self.spec.kinds) > 1:
            raise ValueError("this simulator has several kinds of action, so give an Action")
        if len(values) != (due := layout.middle.shape[1] if layout else self.spec.max_coordinates):
            raise ValueError(f"it has {len(values)} numbers, and the simulator takes {due}")
        action = layout.actions_of(values[None]).one(0) if layout else Action(0, 0, values)
        if action.kind < 0:
            raise ValueError(f"{', '.join(map('{:g}'.format, values))} is none of its actions")
        return Action(action.kind, 0, action.coordinates.clip(-1, 1).astype(np.float32))


def _flattened(native: Any) -> Any:
    if isinstance(native, Observation):
        return native.features
    if isinstance(native, dict | tuple):
        parts = native.values() if isinstance(native, dict) else native
        return np.concatenate([_flattened(part) for part in parts])
    return np.ravel(native)


def _steps_natively(kind: type) -> bool:
    """Not if a subclass has changed `reset` or `step`, which the native ones would pass over."""
    for each in kind.__mro__:
        if "step_native" in vars(each):
            return True
        if vars(each).keys() & {"reset", "step"}:
            break
    return False
