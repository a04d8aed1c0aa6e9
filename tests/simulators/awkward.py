"""Environments that hide their state, or end in unusual ways. Importing this registers them."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Drift(gymnasium.Env):
    """A point on a line, which pays for its distance from zero."""

    observation_space = spaces.Box(-99, 99, (1,))
    action_space = spaces.Box(-0.2, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.clock = self.np_random.uniform(1, 2), 0
        return np.float32([self.at]), {}

    def step(self, action):
        assert action in self.action_space
        self.at += 0.1 * (float(action[0]) - 0.4) + self.push()
        self.clock += 1
        return np.float32([self.at]), self.reward(), False, self.cut(), self.info()

    def push(self):
        return 0.0

    def reward(self):
        return -abs(self.at)

    def cut(self):
        return False

    def info(self):
        return {}


class LateGust(Drift):
    def push(self):
        return self.np_random.normal() if self.clock >= 15 else 0.0


class LateWear(Drift):
    """What changes lies behind a hundred other objects."""

    def __init__(self):
        self.parts = [{"wear": [0]} for _ in range(100)]

    def push(self):
        wear = self.parts[-1]["wear"]
        wear[0] = self.worn(wear[0]) if self.clock >= 15 else 0
        return 0.01 * wear[0]

    def worn(self, wear):
        return wear + 1


class LateSwitch(LateWear):
    """Two steps leave it as it was."""

    def worn(self, wear):
        return 1 - wear


class Timetable(Drift):
    """It has a fare for each of its steps, and no more."""

    def __init__(self, length=4):
        self.fares = [1.0] * length

    def reward(self):
        return self.fares[self.clock - 1]


class Curfew(Timetable):
    def cut(self):
        return self.clock == 3


class Boxed(Drift):
    def reward(self):
        return np.array([super().reward()])


class Reporting(Drift):
    """It says nothing until its twentieth step."""

    def __init__(self, **report):
        self.report = report

    def info(self):
        return self.report if self.clock >= 20 else {}


for each in (Drift, LateGust, LateWear, LateSwitch, Timetable, Curfew, Boxed, Reporting):
    gymnasium.register(f"{each.__name__}-v0", each, max_episode_steps=30)
