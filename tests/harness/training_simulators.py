"""Simulators for the trainer's tests, loaded by import path."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from cil_runtime.simulators import (
    Action,
    ActionKind,
    ActionSpec,
    Observation,
    ObservationSchema,
    Outcome,
)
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


class InUnits:
    """A point that is steered to a goal, and is seen and rewarded in any unit and offset."""

    version, max_steps = "1", 40
    schema = ObservationSchema(features=("dx", "dy", "constant"))
    action_spec = ActionSpec(kinds=(ActionKind(name="move", coordinates=("x", "y")),))

    def __init__(self, options):
        self.unit, self.offset = options.get("unit", 1), options.get("offset", 0)
        self.near = options.get("near", 0.1)
        self.success_reward = 2 * self.unit + self.offset

    @staticmethod
    def tasks(options):
        return ["go"]

    def reset(self, task, seed):
        self.gap = np.random.default_rng(seed).uniform(-2, 2, 2)
        return self.observe()

    def step(self, action):
        self.gap = self.gap - 0.15 * action.coordinates
        distance = float(np.linalg.norm(self.gap))
        reward = self.unit / (1 + distance) + self.offset
        return Outcome(self.observe(), reward, success=distance < self.near)

    def observe(self):
        features = np.append(self.gap, 0.7) * self.unit + self.offset
        return Observation(np.float32(features), np.zeros((0, 0), np.float32))

    def snapshot(self):
        return self.gap.tobytes()

    def restore(self, state):
        self.gap = np.frombuffer(state)

    def expert(self):
        return Action(0, 0, np.float32(4 * self.gap).clip(-1, 1))
