"""Observations and actions: what simulators, datasets and networks have in common."""

from cil_runtime.spaces.arrays import Actions, Observations, Views
from cil_runtime.spaces.schemas import ActionKind, ActionSpec, ObservationSchema
from cil_runtime.spaces.values import Action, Observation

__all__ = [
    "Action",
    "ActionKind",
    "ActionSpec",
    "Actions",
    "Observation",
    "ObservationSchema",
    "Observations",
    "Views",
]
