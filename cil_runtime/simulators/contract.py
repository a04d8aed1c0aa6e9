"""Compares what a simulator returns with what it declares, and says where they differ."""

import math
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.spaces import (
    Action,
    Actions,
    ActionSpec,
    Observation,
    Observations,
    ObservationSchema,
)
from cil_runtime.spaces.arrays import used_coordinates

_DECLARED: dict[str, tuple[type, ...]] = {
    "version": (str,),
    "schema": (ObservationSchema,),
    "action_spec": (ActionSpec,),
    "max_steps": (int,),
    "success_reward": (float, int, type(None)),
}


def declaration_faults(simulator: Simulator) -> Iterator[str]:
    for name in (*_DECLARED, "reset", "step", "snapshot", "restore", "expert"):
        if not hasattr(simulator, name):
            yield f"it has no {name}"
        elif name in _DECLARED and not isinstance(getattr(simulator, name), _DECLARED[name]):
            yield f"{name} is {getattr(simulator, name)!r}, not a {_DECLARED[name][0].__name__}"


def observation_faults(observation: object, schema: ObservationSchema) -> Iterator[str]:
    if not isinstance(observation, Observation):
        yield f"got a {type(observation).__name__} for an Observation"
        return
    yield from _array_faults("features", observation.features, (len(schema.features),))
    count = len(np.atleast_1d(observation.bodies))
    yield from _array_faults("bodies", observation.bodies, (count, len(schema.body_features)))
    if count > schema.max_bodies:
        yield f"there are {count} bodies, but the schema allows {schema.max_bodies}"


def action_faults(action: object, spec: ActionSpec) -> Iterator[str]:
    if not isinstance(action, Action):
        yield f"got a {type(action).__name__} for an Action"
        return
    if not _is_index(action.duration, len(spec.durations)):
        yield f"duration {action.duration} is not an index into {spec.durations}"
    faults = list(_array_faults("coordinates", action.coordinates, (spec.max_coordinates,)))
    if not _is_index(action.kind, len(spec.kinds)):
        faults.append(f"kind {action.kind} is not an index into the {len(spec.kinds)} kinds")
    if faults:
        yield from faults
    elif np.any(np.abs(action.coordinates) > 1):
        yield f"coordinates {action.coordinates} leave [-1, 1]"
    elif np.any(action.coordinates[len(spec.kinds[action.kind].coordinates) :]):
        yield f"coordinates that {spec.kinds[action.kind].name!r} doesn't use must be zero"


def outcome_faults(outcome: object, simulator: Simulator) -> Iterator[str]:
    if not isinstance(outcome, Outcome):
        yield f"got a {type(outcome).__name__} for an Outcome"
        return
    yield from observation_faults(outcome.observation, simulator.schema)
    ceiling = simulator.success_reward
    if not (isinstance(outcome.reward, Real) and math.isfinite(outcome.reward)):
        yield f"the reward is {outcome.reward!r}"
    if not outcome.success and (outcome.success is None) != (ceiling is None):
        yield f"success is {outcome.success} and success_reward {ceiling}; set both or neither"
    if not (isinstance(outcome.steps, Integral) and outcome.steps >= 1):
        yield f"steps is {outcome.steps!r}, so an episode might never end"


def actions_are_sound(actions: Actions, spec: ActionSpec) -> bool:
    """Whether stacked actions are all within the spec. `action_faults` says how one isn't."""
    kinds, durations, coordinates = actions.kind, actions.duration, actions.coordinates
    if not (kinds.dtype.kind in "iu" and durations.dtype.kind in "iu"):
        return False
    if coordinates.shape != (len(kinds), spec.max_coordinates):
        return False
    for indices, count in ((kinds, len(spec.kinds)), (durations, len(spec.durations))):
        if not set(indices.tolist()) <= set(range(count)):
            return False
    # The limit is 1 for a slot that is used, and 0 for the rest.
    return bool((np.abs(coordinates) <= used_coordinates(spec)[kinds]).all())


def require(faults: Iterable[str]) -> None:
    if message := "; ".join(faults):
        raise ValueError(message)


def stack_observations(seen: Sequence[Observation], schema: ObservationSchema) -> Observations:
    """Checked together, which is quick, and one by one only to say what is wrong."""
    try:
        stacked = Observations.of(seen, schema)
        if not (np.isfinite(stacked.features).all() and np.isfinite(stacked.bodies).all()):
            raise ValueError("an observation isn't finite")
    except ValueError:
        for each in seen:
            require(observation_faults(each, schema))
        raise
    return stacked


def stack_actions(actions: Sequence[Action], spec: ActionSpec) -> Actions:
    try:
        stacked = Actions.of(actions)
        if not actions_are_sound(stacked, spec):
            raise ValueError("an action doesn't fit the action spec")
    except ValueError:
        for action in actions:
            require(f"an action's {fault}" for fault in action_faults(action, spec))
        raise
    kind, duration = stacked.kind.astype(np.int64), stacked.duration.astype(np.int64)
    return Actions(kind, duration, stacked.coordinates)


def stack_experts(answers: Sequence[Action | None], spec: ActionSpec) -> Actions | None:
    actions = [answer for answer in answers if answer]
    if 0 < len(actions) < len(answers):
        raise ValueError("expert() must return an action in every state, or in none")
    return stack_actions(actions, spec) if actions else None


class ArrayWatch:
    """Arrays that have passed to or from a simulator, which must not write to them afterwards."""

    def __init__(self) -> None:
        self._noted: list[tuple[str, NDArray[Any], bytes]] = []

    def note(self, what: str, value: Observation | Action) -> None:
        arrays = (
            (value.coordinates,) if isinstance(value, Action) else (value.features, value.bodies)
        )
        for array in map(np.asarray, arrays):
            self._noted.append((what, array, array.tobytes()))

    def faults(self) -> Iterator[str]:
        changed = [what for what, array, was in self._noted if array.tobytes() != was]
        if changed:
            yield f"it overwrote {changed[0]}; use a copy"


def _is_index(value: object, count: int) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) < count


def _array_faults(name: str, array: object, shape: tuple[int, ...]) -> Iterator[str]:
    if not isinstance(array, np.ndarray) or array.dtype != np.float32:
        found = getattr(array, "dtype", type(array).__name__)
        yield f"{name} must be a float32 array, not {found}"
    elif array.shape != shape:
        yield f"{name} has shape {array.shape}, but is declared as {shape}"
    elif not np.isfinite(array).all():
        yield f"{name} holds NaN or infinity"
