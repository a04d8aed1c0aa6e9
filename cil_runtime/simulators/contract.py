"""Compares what a simulator returns with what it declares, and says where they differ."""

import math
from collections.abc import Iterator
from numbers import Integral, Real

import numpy as np

from cil_runtime.api.spaces import ActionSpec, ObservationSchema
from cil_runtime.simulators.protocol import Action, Observation, Outcome, Simulator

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
    if action.duration not in range(len(spec.durations)):
        yield f"duration {action.duration} is not an index into {spec.durations}"
    faults = list(_array_faults("coordinates", action.coordinates, (spec.max_coordinates,)))
    if action.kind not in range(len(spec.kinds)):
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
    elif ceiling is not None and outcome.reward > ceiling:
        yield f"the reward {outcome.reward} is above success_reward, {ceiling}"
    if (outcome.success is None) != (ceiling is None):
        yield f"success is {outcome.success} and success_reward {ceiling}; set both or neither"
    if not (isinstance(outcome.steps, Integral) and outcome.steps >= 1):
        yield f"steps is {outcome.steps!r}, so an episode might never end"


def _array_faults(name: str, array: object, shape: tuple[int, ...]) -> Iterator[str]:
    if not isinstance(array, np.ndarray) or array.dtype != np.float32:
        found = getattr(array, "dtype", type(array).__name__)
        yield f"{name} must be a float32 array, not {found}"
    elif array.shape != shape:
        yield f"{name} has shape {array.shape}, but is declared as {shape}"
    elif not np.isfinite(array).all():
        yield f"{name} holds NaN or infinity"
