"""Has moved to `loops.finished`."""

from cil_runtime.loops.finished import confirm_result as confirm_result
