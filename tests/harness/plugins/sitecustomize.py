"""Changes a workload from outside, as Python starts.

`DO_NOTHING` makes it exit 0 at once. `STEP_SECONDS` makes a training step last at least that long
on any machine, so that faults land mid-run, and `ITERATION_SECONDS` an online loop's iteration.
`CRASH_IN_RANK` makes that rank print the variable `LOGIN` and segfault.
"""

import ctypes
import os
import sys
import time

if sys.orig_argv[-1].startswith("cil_runtime."):
    if "DO_NOTHING" in os.environ:
        os._exit(0)
    stepping = "STEP_SECONDS" in os.environ and "LOCAL_RANK" in os.environ
    if stepping or "ITERATION_SECONDS" in os.environ:
        # The upgrade test runs this on the first release too, and both report every step.
        from cil_runtime.reporting.reporter import Reporter

        report = Reporter.progress

        def paced(reporter, stage, *counts, **options):
            report(reporter, stage, *counts, **options)
            if stage == "training":
                if os.environ.get("CRASH_IN_RANK") == os.environ["RANK"]:
                    print("using", os.environ["LOGIN"], flush=True)
                    ctypes.string_at(0)
                time.sleep(float(os.environ["STEP_SECONDS"]))
            elif stage.startswith("round"):
                time.sleep(float(os.environ["ITERATION_SECONDS"]))

        Reporter.progress = paced
