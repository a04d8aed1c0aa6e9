"""Small loops, and a simulator that stops wherever a test wants to kill one."""

import os
import signal
import time
from pathlib import Path

from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.simulators.toy import Toy

TASK = "push-to-goal"


def loop(name="walk", dataset=None, training=None, **spec):
    """A manifest. Its sizes are its own, so that it stays small whatever the recipe's are."""
    small = {"scenesPerTask": 4, "maxFramesPerScene": 4, "k": 4, "continuation": 1}
    short = {"episodesPerTask": 2, "maxSteps": 8}
    spec = {
        "rounds": 2,
        "dataset": {"simulator": {"name": "toy"}, "tasks": [TASK], **small, **(dataset or {})},
        "training": {"epochs": 2, "evaluation": short, **(training or {})},
        "storage": {"uri": "s3://lab/walk"},
        **spec,
    }
    metadata = {"name": name}
    return {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": metadata, "spec": spec}


def online_loop(name="swing", dataset=None, **spec):
    """A manifest with the defaults, so that it goes online."""
    dataset = {"simulator": {"name": "gymnasium"}, "tasks": ["Pendulum-v1"], **(dataset or {})}
    return loop(name) | {"spec": {"dataset": dataset, "storage": {"uri": "s3://lab/swing"}, **spec}}


class Trapped(Toy):
    """Toy, but for the scene that the file `trap` names. There it renames that to `sprung`.

    Then it will `die`, `wait` for ever, or `stall` until that file is gone.
    """

    def reset(self, task, seed):
        trap = Path("trap")
        if trap.exists():
            split, recipe_seed, index, ending = trap.read_text().split()
            if seed == scene_seed(split, int(recipe_seed), task, int(index)):
                trap.rename("sprung")
                if ending == "die":
                    os.kill(os.getpid(), signal.SIGKILL)
                while ending == "wait" or Path("sprung").exists():
                    time.sleep(0.1)
        return super().reset(task, seed)
