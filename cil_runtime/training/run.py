"""The import path that the first release documented for `runs.record`."""

from cil_runtime.runs.record import Run, open_run

__all__ = ["Run", "open_run"]
