"""The documented import path of `open_run`."""

from cil_runtime.runs.record import Run, open_run

__all__ = ["Run", "open_run"]
