"""Variations on `toy` for the trainer's tests, loaded by import path."""

import time
from dataclasses import replace
from pathlib import Path

from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.simulators.toy import Toy


def named(simulator: type, **options) -> dict:
    return {"name": f"{__name__}:{simulator.__name__}", "options": options}


class Sparse(Toy):
    """Rewards only success, so that the scores of most groups tie."""

    def step(self, action):
        outcome = super().step(action)
        return replace(outcome, reward=float(outcome.success))


class Unjudged(Toy):
    """Has neither a success signal nor an expert, and pays 1 for each step."""

    success_reward = None

    def step(self, action):
        outcome = super().step(action)
        return replace(outcome, success=None, reward=float(outcome.steps))

    def expert(self):
        return None


class Recording(Toy):
    """Notes the seed of each scene that is started."""

    seeds: list[int] = []

    def reset(self, task, seed):
        self.seeds.append(seed)
        return super().reset(task, seed)


class BrokenWhenReported(Toy):
    """Raises in the second scene of the test split."""

    def reset(self, task, seed):
        if seed == scene_seed("test", 0, task, 1):
            raise OverflowError("the table fell over")
        return super().reset(task, seed)


class Stuck(Toy):
    """Never returns from its first validation scene, and says so in the working directory."""

    def reset(self, task, seed):
        if seed == scene_seed("validation", 0, task, 0):
            Path("stuck").touch()
            time.sleep(600)
        return super().reset(task, seed)


class Generous(Toy):
    """Looks just like toy, and pays 5 more for each decision."""

    def step(self, action):
        outcome = super().step(action)
        return replace(outcome, reward=outcome.reward + 5)
