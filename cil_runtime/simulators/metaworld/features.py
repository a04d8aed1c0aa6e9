"""The observation that all Meta-World tasks share, made from a task's own readings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.protocol import NO_BODIES
from cil_runtime.spaces import Observation, ObservationSchema

# Where things are in Meta-World's 39 readings. 18 to 36 repeat the previous step's.
READINGS = 39
OBJECT = slice(4, 7)
GOAL = slice(36, 39)
_SECOND = slice(11, 18)
_STARTS = {"hand": 0, "object": 4, "second": 11, "goal": 36}

_OFFSETS = (("object", "hand"), ("goal", "object"), ("goal", "hand"), ("second", "hand"))
_HEADS = np.array([[_STARTS[head] + axis for axis in range(3)] for head, _ in _OFFSETS])
_TAILS = np.array([[_STARTS[tail] + axis for axis in range(3)] for _, tail in _OFFSETS])

# Grasps are decided within about 3 cm, a sliver of the workspace, so offsets also appear
# magnified at that scale.
_NEAR_METRES = 0.03
_DECIMETRES = 10.0

SCHEMA = ObservationSchema(
    features=(
        *(f"hand.{axis}" for axis in "xyz"),
        "gripper",
        *(
            f"{body}.{part}"
            for body in ("object", "second")
            for part in ("x", "y", "z", "q0", "q1", "q2", "q3")
        ),
        *(f"goal.{axis}" for axis in "xyz"),
        *(f"{head}-{tail}.{axis}" for head, tail in _OFFSETS for axis in "xyz"),
        *(f"{head}-{tail}.near.{axis}" for head, tail in _OFFSETS for axis in "xyz"),
        *(f"{head}-{tail}.near.planar" for head, tail in _OFFSETS),
    )
)
_UNITS = np.array([*[_DECIMETRES] * 3, 1, *([_DECIMETRES] * 3 + [1] * 4) * 2])


def with_noise(readings: NDArray[np.float64], noise: NDArray[np.float64]) -> NDArray[np.float64]:
    """A second object that isn't there stays at zero."""
    noisy = readings + noise
    if not readings[_STARTS["second"] + 1]:
        noisy[_SECOND] = 0.0
    return noisy


def observation_of(readings: NDArray[np.float64]) -> Observation:
    """Positions and offsets are in decimetres. Tasks with one object have zeros for the second."""
    offsets = readings[_HEADS] - readings[_TAILS]
    if not readings[_STARTS["second"] + 1]:
        offsets[-1] = 0.0
    planar = np.hypot(offsets[:, 0], offsets[:, 1])
    offsets = offsets.ravel()
    features = np.concatenate(
        (
            readings[:18] * _UNITS,
            readings[GOAL] * _DECIMETRES,
            offsets * _DECIMETRES,
            np.tanh(np.concatenate((offsets, planar)) / _NEAR_METRES),
        ),
        dtype=np.float32,
    )
    return Observation(features, NO_BODIES)


def readings_of(observation: Observation) -> NDArray[np.float64]:
    """The inverse of `observation_of`, to float32's precision."""
    readings, features = np.zeros(READINGS), observation.features.astype(np.float64)
    readings[:18], readings[GOAL] = features[:18] / _UNITS, features[18:21] / _DECIMETRES
    return readings


def after(previous: Any, readings: NDArray[np.float64]) -> NDArray[np.float64]:
    """As `env.step` gives them: with the previous step's, or after a reset, with their own."""
    earlier = readings if previous is None else previous
    return np.concatenate([readings[:18], earlier[:18], readings[GOAL]])


def features_of(library: Any, readings: Any) -> Any:
    """Like `observation_of` for rows `[N, 39]`, in operations that `torch` has too."""

    def constant(values: Any) -> Any:
        return library.asarray(values, dtype=readings.dtype)

    unit = np.eye(READINGS)
    offsets = readings @ constant(unit[:, _HEADS.ravel()] - unit[:, _TAILS.ravel()])
    has_second = readings[:, _STARTS["second"] + 1, None] != 0
    offsets = library.concatenate([offsets[:, :-3], offsets[:, -3:] * has_second], 1)
    planar = library.sqrt(offsets[:, 0::3] ** 2 + offsets[:, 1::3] ** 2)
    near = library.tanh(library.concatenate([offsets, planar], 1) / _NEAR_METRES)
    own = [readings[:, :18] * constant(_UNITS), readings[:, GOAL] * _DECIMETRES]
    return library.concatenate([*own, offsets * _DECIMETRES, near], 1)
