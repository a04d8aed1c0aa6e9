"""Gymnasium environments and experts, as a user would write them. Importing this registers them."""

import itertools
import random
import time
from collections import deque
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers


class Gear(Enum):
    LOW = 1
    HIGH = 2


class Bump(NamedTuple):
    at: float
    gear: Gear


@dataclass(frozen=True)
class Pose:
    x: float


class Cart(gymnasium.Env):
    """Keeps its state in every way that a snapshot should cover."""

    observation_space = spaces.Dict(x=spaces.Box(-9, 9, (2,)), gear=spaces.Discrete(2, start=1))
    action_space = spaces.Dict(
        gear=spaces.Discrete(2, start=1),
        lamps=spaces.MultiBinary(2),
        pedals=spaces.Tuple([spaces.Box(0, 4, (1, 2))]),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pose, self.gear = Pose(random.random()), Gear.LOW
        self.bumps, self.seen = deque(maxlen=2), set()
        self.both = np.zeros(2)
        self.speed = self.both[:1]
        self.own, self.legacy = random.Random(seed), np.random.RandomState(seed % 2**32)
        return self.observe(), {}

    def step(self, action):
        self.gear = Gear(action["gear"])
        gust = (
            np.random.normal() + self.np_random.normal() + self.own.random() + self.legacy.randn()
        )
        self.speed += 0.01 * (np.diff(action["pedals"][0][0]) * self.gear.value + gust)
        self.pose = Pose(self.pose.x + self.both[0])
        self.bumps.append(Bump(self.pose.x, self.gear))
        self.seen.add(f"lamps {action['lamps']}")
        return self.observe(), len(self.seen) + self.bumps[0].at, False, False, {}

    def observe(self):
        return {"x": np.array([self.pose.x, self.both[0]], np.float32), "gear": self.gear.value}


class Line(gymnasium.Env):
    """Succeeds at 3, and says so only then. Cuts the episode short at -3."""

    observation_space = spaces.Box(-99, 99, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.at += 2 * action - 1
        info = {"is_success": True} if self.at == 3 else {}
        return np.array([self.at], np.float32), 0.5, False, self.at == -3, info


class LongLine(Line):
    """Starts too far from success for a few random steps to find it."""

    def reset(self, *, seed=None, options=None):
        self.at = 40
        return np.full(1, 40, np.float32), {}


class Native(Line):
    """Keeps a counter in an object of a C library."""

    def reset(self, *, seed=None, options=None):
        self.clock = itertools.count()
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, next(self.clock), *rest


class Closure(Line):
    def step(self, action):
        self.undo = lambda: -action
        return super().step(action)


class Unseeded(Line):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0] + np.random.default_rng().random(1, np.float32), {}


class Unbounded(Line):
    action_space = spaces.Box(-np.inf, np.inf, (1,))


class Boundless(Line):
    action_space = spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (1,))


class Vast(Line):
    observation_space = spaces.Box(0, 1, (20_000,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(20_000, np.float32), {}


class Clocked(Line):
    """What it pays depends on the time of day."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        self.mood = time.time_ns() % 1_000_003
        return observation, self.mood, *rest


def wrapped_pendulum():
    env = wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1"))
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(env))
    return wrappers.FrameStackObservation(wrappers.DelayObservation(env, 2), 3)


for each in (Cart, Line, LongLine, Native, Closure, Unseeded, Unbounded, Boundless, Vast, Clocked):
    gymnasium.register(f"{each.__name__}-v0", each)
gymnasium.register("Absent-v0", "no_such_module:Env")
gymnasium.register("WrappedPendulum-v0", wrapped_pendulum, max_episode_steps=200)


def balance(observation):
    return int(observation[2] + 0.5 * observation[3] > 0)


def upright(observation):
    return [6 * observation[1] + observation[3]]


def out_of_range(observation):
    return 7


def needs_more(observation, goal):
    return 0


def fetch(observation):
    """Hover over the block, grasp it, and carry it to the goal."""
    to_block, fingers = observation["observation"][6:9], observation["observation"][9:11].sum()
    distance = np.linalg.norm(to_block)
    if distance < 0.02 and fingers < 0.056:
        return np.append(10 * (observation["desired_goal"] - observation["achieved_goal"]), -1)
    height = 0.06 if np.linalg.norm(to_block[:2]) > 0.02 else 0
    return np.append(10 * (to_block + np.array([0, 0, height])), -1 if distance < 0.015 else 1)


def oracle(observation, info, env):
    """OGBench's own oracle for the current target. Single-task cubes don't name theirs."""
    from ogbench.manipspace.oracles.markov import (
        button_markov,
        cube_markov,
        drawer_markov,
        window_markov,
    )

    oracles = {
        "button": button_markov.ButtonMarkovOracle,
        "cube": cube_markov.CubeMarkovOracle,
        "drawer": drawer_markov.DrawerMarkovOracle,
        "window": window_markov.WindowMarkovOracle,
    }
    info = {
        "privileged/target_task": "cube",
        "privileged/target_block": 0,
        "privileged/target_block_pos": env.unwrapped.data.mocap_pos[0],
        "privileged/target_block_yaw": [0.0],
        **info,
    }
    chosen = oracles[info["privileged/target_task"]](env=env)
    chosen.reset(observation, info)
    return chosen.select_action(observation, info)
