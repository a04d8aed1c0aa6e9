"""A plug-in simulator whose scenes take a known time and no CPU, so that faults land mid-run."""

import os
import time

from cil_runtime.simulators.toy import Toy


class PacedToy(Toy):
    def reset(self, task, seed):
        while "WAIT_FOR" in os.environ and not os.path.exists(os.environ["WAIT_FOR"]):
            time.sleep(0.2)
        time.sleep(float(os.environ.get("SCENE_SECONDS", 0)))
        return super().reset(task, seed)
