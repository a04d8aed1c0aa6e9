"""Simulators behind one protocol, and all that a plug-in needs to import."""

from cil_runtime.simulators.arrays import ArraySimulator, ArrayStep
from cil_runtime.simulators.batch import BatchSimulator, LoopedBatch
from cil_runtime.simulators.core import Outcomes
from cil_runtime.simulators.mujoco_base import MujocoOptions, MujocoSimulator
from cil_runtime.simulators.mujoco_pictures import mujoco_cameras, render_mujoco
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
    "ArraySimulator",
    "ArrayStep",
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
