"""robosuite's tasks, and those of the packages that are built on it."""

from cil_runtime.simulators.robosuite.simulator import Robosuite

__all__ = ["Robosuite"]
