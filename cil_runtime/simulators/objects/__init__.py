"""Snapshots of ordinary Python objects, for simulators that have no snapshot of their own."""

from cil_runtime.simulators.objects.baseline import Baseline
from cil_runtime.simulators.objects.encoding import Unsupported

__all__ = ["Baseline", "Unsupported"]
