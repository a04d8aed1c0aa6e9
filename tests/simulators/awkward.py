"""Environments that hide their state, or end in unusual ways. Importing this registers them."""

import datetime
import itertools
import random
import time

import gymnasium
import numpy as np
from gymnasium import spaces

TIDE, DICE = [0.0], np.random.default_rng(3)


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


class LateBreeze(Drift):
    """It draws from Python's own generator, and only after the trial's longest scene."""

    def __init__(self, calm=15):
        self.calm = calm

    def push(self):
        return random.gauss() if self.clock >= self.calm else 0.0


class LateTide(Drift):
    """A global variable, and only after the trial's longest scene."""

    def reset(self, *, seed=None, options=None):
        TIDE[0] = 0.0
        return super().reset(seed=seed)

    def push(self):
        TIDE[0] += 0.01 * (self.clock >= 35)
        return TIDE[0]


class Timed(Drift):
    def push(self):
        self.seconds, self.when = time.perf_counter(), datetime.datetime.now(datetime.UTC)
        return 0.0


class Counter(Drift):
    """Its state is in an object that can't be looked into."""

    def reset(self, *, seed=None, options=None):
        self.ticks = itertools.count()
        return super().reset(seed=seed)

    def push(self):
        return 0.001 * next(self.ticks)


class Varied(Drift):
    """Its starts vary, but not with the seed."""

    shared = random.Random(1)

    def __init__(self, source):
        self.source, self.own, self.episodes = source, np.random.RandomState(7), 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        self.clock, self.at = (
            0,
            {
                "own": self.own.rand,
                "global": DICE.random,
                "class": self.shared.random,
                "entropy": lambda: np.random.default_rng().random(),
                "space": lambda: float(self.observation_space.sample()[0]),
                "count": lambda: self.episodes % 50 / 50,
                "none": lambda: 1.5,
            }[self.source](),
        )
        return np.float32([self.at]), {}


class ShortSeed(Drift):
    def reset(self, *, seed=None, options=None):
        np.random.RandomState(seed)
        return super().reset(seed=seed)


class Far(Drift):
    """Its position is read from a billion metres away."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.array([1e9 + self.at]), {}

    def step(self, action):
        _, *rest = super().step(action)
        return np.array([1e9 + self.at]), *rest


class Screen(Drift):
    """It is seen as a bright column, with a sentence that says which way to go."""

    observation_space = spaces.Dict(
        pixels=spaces.Dict(top=spaces.Box(0, 255, (64, 80, 3), np.uint8)), order=spaces.Text(20)
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.order = ("go left", "go right")[self.np_random.integers(2)]
        return self.see(), {}

    def step(self, action):
        _, *rest = super().step(action)
        return self.see(), *rest

    def see(self):
        picture = np.zeros((64, 80, 3), np.uint8)
        picture[:, int(np.clip(30 * self.at, 0, 79)), 0] = 255
        return {"pixels": {"top": picture}, "order": self.order}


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


def normalised():
    return gymnasium.wrappers.NormalizeObservation(Drift())


def watch_position(observation, env):
    return [0.4 - 5 * env.unwrapped.at]


for each in (Drift, *Drift.__subclasses__(), LateSwitch, Curfew):
    gymnasium.register(f"{each.__name__}-v0", each, max_episode_steps=30)
gymnasium.register("Normalised-v0", normalised, max_episode_steps=30)
