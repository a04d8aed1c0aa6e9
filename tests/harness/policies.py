"""Policies as users write them, and a replay of them that knows nothing of cil."""

from collections import deque

import numpy as np


def balance(observation):
    return int(observation[2] + 0.3 * observation[3] + 0.02 * observation[1] > 0)


def weak(observation):
    """Blind to the cart, so in some scenes it runs off the track."""
    return int(observation[2] + 0.015 * observation[3] > 0)


def swing(observation):
    return np.array([-3.1 * observation[1] - 0.7 * float(observation[2])], np.float64)


class Queued:
    """Plans a few actions at a time."""

    def reset(self):
        self.queue = deque()

    def act(self, observation):
        if not self.queue:
            lean = observation[2] + 0.25 * observation[3]
            self.queue.extend([int(lean > 0), int(lean > 0.02), int(lean > -0.02), int(lean < 0)])
        return self.queue.popleft()


class Noisy:
    def __init__(self):
        self.rng = np.random.default_rng(3)

    def act(self, observation):
        return balance(observation) if self.rng.random() < 0.6 else int(self.rng.integers(2))


def dithering(observation):
    return balance(observation) if np.random.random() < 0.6 else np.random.randint(2)


_CALLS = [0]


def counting(observation):
    _CALLS[0] += 1
    return _CALLS[0] % 2


def play_plainly(env, act, seed, lost_at=0, rescue=()):
    """The return, and whether the episode failed."""
    observation, _ = env.reset(seed=seed)
    step, earned, signalled = 0, 0.0, False
    while True:
        action = act(observation)
        if 0 <= step - lost_at < len(rescue):
            action = rescue[step - lost_at]
        observation, reward, terminated, truncated, info = env.step(action)
        step, earned = step + 1, earned + float(reward)
        success = info.get("success", info.get("is_success"))
        signalled |= success is not None
        if success or terminated or truncated:
            return earned, not success if signalled else bool(terminated)


def fresh(kind):
    policy = kind()
    getattr(policy, "reset", dict)()
    return policy.act
