"""Observations and actions as rows of named numbers, for formats that have nothing else."""

import numpy as np
from numpy.typing import NDArray

from cil_runtime.spaces.arrays import Actions, Observations, used_coordinates
from cil_runtime.spaces.schemas import ActionSpec, ObservationSchema

# A feature that barely moved in training can be hundreds of deviations out in a new scene.
MAX_DEVIATIONS = 8.0


def observation_names(schema: ObservationSchema) -> list[str]:
    """The features, then each body's, then whether each body is there."""
    slots = [f"body{slot}" for slot in range(schema.max_bodies)]
    bodies = [f"{slot}.{name}" for slot in slots for name in schema.body_features]
    return [*schema.features, *bodies, *(f"has_{slot}" for slot in slots)]


def flatten_observations(seen: Observations) -> NDArray[np.float32]:
    bodies = seen.bodies.reshape(len(seen.bodies), -1)
    return np.concatenate([seen.features, bodies, seen.mask], 1, dtype=np.float32)


def unflatten_observations(rows: NDArray[np.floating], schema: ObservationSchema) -> Observations:
    slots, width = schema.max_bodies, len(schema.body_features)
    ends = np.cumsum([len(schema.features), slots * width])
    features, bodies, present = np.split(rows.astype(np.float32), ends, 1)
    # Real bodies come first, and empty slots hold zeros.
    order = np.argsort(present == 0, 1, kind="stable")
    mask = np.take_along_axis(present != 0, order, 1)
    bodies = np.take_along_axis(bodies.reshape(len(rows), slots, width), order[..., None], 1)
    return Observations(features, np.where(mask[..., None], bodies, 0), mask)


def action_names(spec: ActionSpec) -> list[str]:
    """The coordinates, then a 0 or 1 for each kind and each duration where there is a choice."""
    names = list(spec.kinds[0].coordinates)
    if len(spec.kinds) > 1:
        names = [f"coordinate{index}" for index in range(spec.max_coordinates)]
        names += [f"kind.{kind.name}" for kind in spec.kinds]
    if len(spec.durations) > 1:
        names += [f"duration.{steps}" for steps in spec.durations]
    return names


def flatten_actions(actions: Actions, spec: ActionSpec) -> NDArray[np.float32]:
    choices = ((len(spec.kinds), actions.kind), (len(spec.durations), actions.duration))
    flags = [np.eye(count)[chosen] for count, chosen in choices if count > 1]
    return np.concatenate([actions.coordinates, *flags], 1, dtype=np.float32)


def unflatten_actions(rows: NDArray[np.floating], spec: ActionSpec) -> Actions:
    counts = [count * (count > 1) for count in (len(spec.kinds), len(spec.durations))]
    coordinates, *flags = np.split(rows, np.cumsum([spec.max_coordinates, counts[0]]), 1)
    kind, duration = (f.argmax(1) if f.size else np.zeros(len(rows), np.int64) for f in flags)
    coordinates = np.where(used_coordinates(spec)[kind], coordinates, 0)
    return Actions(kind, duration, coordinates.astype(np.float32))
