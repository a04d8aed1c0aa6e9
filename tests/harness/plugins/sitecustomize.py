"""With `DO_NOTHING` set, both workloads exit 0 before they have done anything."""

import os
import sys

if "DO_NOTHING" in os.environ and sys.orig_argv[-1].startswith("cil_runtime."):
    os._exit(0)
