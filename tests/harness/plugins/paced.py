"""A plug-in simulator whose scenes take a known time and no CPU, so that faults land mid-run."""

import os
import time

from cil_runtime.simulators.toy import Toy


class PacedToy(Toy):
    def reset(self, task, seed):
        time.sleep(float(os.environ.get("SCENE_SECONDS", 0)))
        return super().reset(task, seed)
