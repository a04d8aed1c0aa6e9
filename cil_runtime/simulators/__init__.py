"""Simulators behind one protocol, and all that a plug-in needs to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.appearance import Appearance
from cil_runtime.simulators.batch import BatchSimulator, LoopedBatch, Outcomes
from cil_runtime.simulators.mujoco_base import MujocoOptions, MujocoSimulator
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import SimulatorOptions, parse_options, without_defaults
from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.simulators.registry import create_simulator, register_simulator
from cil_runtime.spaces import (
    Action,
    ActionKind,
    Actions,
    ActionSpec,
    Observation,
    Observations,
    ObservationSchema,
)

__all__ = [
    "Action",
    "ActionKind",
    "ActionSpec",
    "Actions",
    "BatchSimulator",
    "LoopedBatch",
    "MujocoOptions",
    "MujocoSimulator",
    "NativeLayout",
    "Observation",
    "ObservationSchema",
    "Observations",
    "Outcome",
    "Outcomes",
    "Simulator",
    "SimulatorOptions",
    "create_simulator",
    "mujoco_cameras",
    "parse_options",
    "register_simulator",
    "render_mujoco",
    "without_defaults",
]


def render_mujoco(
    model: Any, data: Any, size: int, camera: str | int = -1, appearance: Appearance | None = None
) -> NDArray[np.uint8]:
    """RGB `[size, size, 3]` from a camera of the model, by name or index. -1 is the free camera."""
    # Imported here so that checking a spec doesn't load MuJoCo.
    from cil_runtime.simulators.mujoco_render import painter

    return painter().paint(model, data, size, camera, appearance)


def mujoco_cameras(model: Any) -> list[str]:
    """The names of a model's cameras."""
    return [name for index in range(model.ncam) if (name := model.camera(index).name)]
