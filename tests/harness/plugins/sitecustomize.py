"""Changes a workload from outside, as Python starts.

`DO_NOTHING` makes it exit 0 at once. `STEP_SECONDS` makes a training step last at least that long
on any machine, so that faults land mid-run.
"""

import os
import sys
import time

if sys.orig_argv[-1].startswith("cil_runtime."):
    if "DO_NOTHING" in os.environ:
        os._exit(0)
    if "STEP_SECONDS" in os.environ and "LOCAL_RANK" in os.environ:
        # The upgrade test runs this on the first release too, and both report every step.
        from cil_runtime.reporting.reporter import Reporter

        report = Reporter.progress

        def paced(reporter, stage, *counts, **options):
            report(reporter, stage, *counts, **options)
            if stage == "training":
                time.sleep(float(os.environ["STEP_SECONDS"]))

        Reporter.progress = paced
