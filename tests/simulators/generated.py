"""Makes up a Gymnasium environment from a number: its spaces, wrappers, time limit and endings."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

BOUNDS = [(-1, 1), (-0.2, 1.0), (0, 3), (-1e-3, 7e-3), (100.1, 100.7), (-300, 20)]


def simple_space(rng, *, acting):
    shape, (low, high) = rng.choice([(), (1,), (3,), (2, 2)]), rng.choice(BOUNDS)
    dtype = rng.choice([np.float32, np.float32, np.float64])
    choices = [
        *[spaces.Box(dtype(low), dtype(high), shape, dtype)] * 3,
        spaces.Discrete(rng.randint(2, 4), start=rng.randint(-2, 2)),
        spaces.MultiDiscrete([2, 3], start=[rng.randint(-1, 1), 0]),
        spaces.MultiBinary(2),
        spaces.Box(-1, 1, (1,), rng.choice([np.int8, np.int64])),
    ]
    seen = [
        spaces.Box(-np.inf, np.inf, shape, dtype),
        spaces.Box(1e9, 1e9 + 2, (2,), np.float64),
        spaces.Box(0, 255, (3, 3), np.uint8),
    ]
    return rng.choice(choices if acting else choices + seen)


def any_space(rng, *, acting):
    one, other, third = (simple_space(rng, acting=acting) for _ in range(3))
    nested = spaces.Dict(b=one, a=spaces.Tuple([other, third]))
    return rng.choice(
        [one, one, one, spaces.Dict(z=one, y=other), spaces.Tuple([one, other]), nested]
    )


def value_in(space, share):
    """What a sensor reads at a number from 0 to 1."""
    if isinstance(space, spaces.Dict):
        return {key: value_in(part, share) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(value_in(part, 1 - share) for part in space)
    if isinstance(space, spaces.Discrete):
        return int(space.start + share * 0.999 * space.n // 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start + (share * 0.999 * space.nvec).astype(int)
    if isinstance(space, spaces.MultiBinary):
        return np.int8([share > 0.3, share > 0.6])
    low, high = (np.nan_to_num(each, posinf=9, neginf=-9) + 0.0 for each in (space.low, space.high))
    return np.asarray(low + share * (high - low), space.dtype)


class Invented(gymnasium.Env):
    def __init__(self, rng):
        self.observation_space = any_space(rng, acting=False)
        self.action_space = any_space(rng, acting=True)
        self.noise, self.short_seeds = rng.choice([0, 0, 0.2]), rng.random() < 0.1
        self.falls_at, self.cut_at = rng.choice([0.4, 0.9, 9]), rng.choice([1, 5, 99, 99])
        self.key, self.late = rng.choice([None, None, "is_success", "success"]), rng.random() < 0.5
        self.boxes_reward, self.ends_at_success = rng.random() < 0.2, rng.random() < 0.5
        self.counts_episodes, self.episodes = rng.random() < 0.05, 0
        self.dt = rng.choice([0.001, 0.012, 0.05])
        self.over = True

    def reset(self, *, seed=None, options=None):
        if self.short_seeds:
            np.random.RandomState(seed)
        super().reset(seed=seed)
        self.episodes += self.counts_episodes
        self.at = self.np_random.uniform(-0.4, 0.4) + self.episodes % 3 / 10
        self.clock, self.over = 0, False
        return self.see(), {}

    def step(self, action):
        assert not self.over and action in self.action_space
        push = np.sin(spaces.flatten(self.action_space, action) * 1.0 @ self.weights())
        self.at += 0.2 * push + self.noise * self.np_random.normal()
        self.clock += 1
        won, reward = bool(self.key and self.at < -0.5), push - abs(self.at)
        info = {self.key: won} if won or (self.key and not self.late) else {}
        fell, cut = (
            self.at > self.falls_at or (won and self.ends_at_success),
            self.clock >= self.cut_at,
        )
        self.over = fell or cut
        return self.see(), np.array([reward]) if self.boxes_reward else reward, fell, cut, info

    def weights(self):
        box = spaces.flatten_space(self.action_space)
        return np.arange(1, 1 + len(box.low)) / (box.high * 1.0 - box.low) / 3

    def see(self):
        return value_in(self.observation_space, (1 + np.tanh(self.at)) / 2)


def make(number):
    rng = random.Random(number)
    env = Invented(rng)
    layers = [
        lambda env: wrappers.TimeLimit(env, rng.choice([1, 2, 7, 12])),
        *rng.sample(_wrappers_for(env), rng.choice([0, 0, 1, 2])),
    ]
    rng.shuffle(layers)
    for layer in layers:
        env = layer(env)
    return env


def _wrappers_for(env):
    def normalised(env):
        return wrappers.NormalizeObservation(wrappers.FlattenObservation(env))

    found = [
        wrappers.FlattenObservation,
        wrappers.OrderEnforcing,
        lambda env: wrappers.FrameStackObservation(env, 2),
        lambda env: wrappers.DelayObservation(env, 1),
        lambda env: wrappers.StickyAction(env, 0.3),
        lambda env: wrappers.TimeLimit(env, 9),
        lambda env: wrappers.TransformReward(env, lambda reward: 10 * reward),
    ]
    if not env.boxes_reward:
        found += [wrappers.RecordEpisodeStatistics, wrappers.NormalizeReward]
    seen = env.observation_space
    if isinstance(seen, spaces.Box) and seen.dtype.kind == "f" and seen.low.max() < 1e6:
        found.append(normalised)
    return found
