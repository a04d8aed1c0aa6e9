"""Environments whose last chance is known, and policies with one bad action planted in them."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Braking(gymnasium.Env):
    """A car coasts towards a wall. It fails if it gets there, and brakes by 0.1 a step at most."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gap, self.speed = self.np_random.uniform(40, 60), 0.0
        return np.array([self.gap, self.speed]), {}

    def step(self, action):
        push = float(action[0])
        self.speed = max(self.speed + (1.5 if push > 0.9 else 0.1) * push, 0)
        self.gap -= self.speed
        return np.array([self.gap, self.speed]), 1.0, self.gap <= 0, False, {}


class Latch(gymnasium.Env):
    """Action 2 jams a door for good, which shows only when it fails to open at the very end."""

    observation_space = spaces.Box(0, 200, (1,), np.float32)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.is_jammed = 0, False
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time, self.is_jammed = self.time + 1, self.is_jammed or action == 2
        info = {"is_success": self.time == 120 and not self.is_jammed}
        return np.full(1, self.time, np.float32), 0.0, False, False, info


def braking():
    return gymnasium.wrappers.TimeLimit(Braking(), 120)


def latch():
    return gymnasium.wrappers.TimeLimit(Latch(), 120)


class Planted:
    def __init__(self, usual, bad, step):
        self.usual, self.bad, self.step, self.time = usual, bad, step, -1

    def act(self, observation):
        self.time += 1
        return self.bad if self.time == self.step else self.usual
