"""Snapshots of ordinary Python objects, for simulators that have no snapshot of their own."""

from cil_runtime.simulators.objects.baseline import Baseline
from cil_runtime.simulators.objects.encoding import Unsupported
from cil_runtime.simulators.objects.holders import GENERATORS, is_mujoco
from cil_runtime.simulators.objects.leaves import Leaves, Saved

__all__ = ["GENERATORS", "Baseline", "Leaves", "Saved", "Unsupported", "is_mujoco"]
