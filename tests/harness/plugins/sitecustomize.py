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
        from torch.optim.optimizer import register_optimizer_step_post_hook

        register_optimizer_step_post_hook(lambda *_: time.sleep(float(os.environ["STEP_SECONDS"])))
