"""Small environments, each of which misleads a careless learner in one way."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from cil_runtime.simulators import MujocoSimulator


class Homing(gymnasium.Env):
    """A point pays its distance from home."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (2,))
    limit = 25

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = self.np_random.uniform(-1, 1, 2)
        return self.observe(), {}

    def step(self, action):
        self.at = self.at + 0.1 * action
        gap = np.hypot(*self.at)
        return self.observe(), -gap, False, False, {"is_success": gap < 0.1}

    def observe(self):
        return self.at.astype(np.float32)


class Gliding(Homing):
    """Its steps are brief and small, and it has no word of success."""

    dt, limit = 0.01, 80

    def step(self, action):
        return *super().step(action / 4)[:4], {}


class Glitching(Homing):
    """Its sensor reads a million too much, once in a hundred steps."""

    def observe(self):
        return super().observe() + np.float32(1e6 * (self.np_random.random() < 0.01))


class Treasure(Homing):
    """Nothing is paid until the treasure is found."""

    observation_space = spaces.Box(-1, 1, (4,))
    limit = 50

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.at, self.spot = self.np_random.uniform(-0.9, 0.9, (2, 2))
        return self.observe(), {}

    def step(self, action):
        self.at = np.clip(self.at + 0.1 * action, -1, 1)
        found = np.hypot(*(self.at - self.spot)) < 0.1
        return self.observe(), float(found), found, False, {"is_success": found}

    def observe(self):
        return np.concatenate([self.at, self.spot], dtype=np.float32)


class Needle(Treasure):
    """A goal so small, in so many dimensions, that random play all but never meets it."""

    part = spaces.Box(-1, 1, (5,))
    observation_space = spaces.Dict(achieved_goal=part, desired_goal=part)
    action_space = part

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.at, self.spot = self.np_random.uniform(-0.9, 0.9, (2, 5))
        return self.observe(), {}

    def step(self, action):
        self.at = np.clip(self.at + 0.1 * action, -1, 1)
        reward = self.compute_reward(self.at, self.spot, {})
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (np.linalg.norm(achieved - desired, axis=-1) > 0.12)

    def observe(self):
        return {"achieved_goal": np.float32(self.at), "desired_goal": np.float32(self.spot)}


class Lottery(gymnasium.Env):
    """A ticket usually wins 1, and loses 3 on average. On the left it is free of risk."""

    observation_space, action_space, limit = spaces.Box(-1, 1, (1,)), spaces.Discrete(2), 10

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.move(), {}

    def step(self, buys):
        loses = self.np_random.random() < 0.2 and self.side[0] > 0
        return self.move(), buys * (-19.0 if loses else 1.0), False, False, {}

    def move(self):
        self.side = self.np_random.choice(np.float32([-1, 1]), 1)
        return self.side


class Orchard(gymnasium.Env):
    """Picking pays 1 now, and planting 3 in two days. It has weather only for the days it lasts."""

    observation_space, action_space = spaces.Box(0, 9, (3,)), spaces.Discrete(2)

    def __init__(self, days):
        self.limit, self.weather = days, [1.0] * days

    def reset(self, *, seed=None, options=None):
        self.day, self.growing = 0, (0, 0)
        return np.zeros(3, np.float32), {}

    def step(self, plants):
        ripe, self.growing = self.growing[0], (self.growing[1], plants)
        reward = self.weather[self.day] * (1 - plants + 3 * ripe)
        self.day += 1
        return np.float32([self.day, *self.growing]), reward, False, False, {}


class Doorstep(gymnasium.Env):
    """Waiting at the door pays nearly 10 a step, and going in ends that. `key` says so."""

    observation_space, action_space, limit = spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,)), 25

    def __init__(self, key="is_success", always=True):
        self.key, self.always = key, always

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gap = self.np_random.uniform(1, 1.2)
        return np.float32([self.gap]), {}

    def step(self, action):
        self.gap += 0.1 * float(action[0])
        inside = self.gap < 0.1
        info = {self.key: inside} if inside or self.always else {}
        return np.float32([self.gap]), 10 * np.exp(-4 * abs(self.gap)), inside, False, info


class Hills(Homing):
    """A push to the right pays up to 3. Across a valley, on the far left, is another peak."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, peak):
        self.peak = peak

    def step(self, action):
        paid = max(self.peak - 30 * (action[0] + 0.9) ** 2, 3 * action[0])
        return self.observe(), float(paid + 0.01 * self.at[0]), False, False, {}


def far_left(observation):
    return np.float32([-0.9])


class Barren(Homing):
    def step(self, action):
        return super().step(action)[0], 0.0, False, False, {}


class Toiling(Homing):
    """Every step costs the same, and it keeps the time itself."""

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        return super().step(action)[0], -1.0, False, self.steps >= 30, {}


def maker(kind, **arguments):
    def make():
        env = kind(**arguments)
        return TimeLimit(env, env.limit)

    return make


homing = maker(Homing)


def gliding():
    return maker(Gliding)()


def haystack():
    """`Needle`, with no word of its goals."""
    return gymnasium.wrappers.FlattenObservation(maker(Needle)())


class Hesitant:
    """It plans two steps at a time, and aims beside home where it starts on the left."""

    def reset(self):
        self.plan = []

    def act(self, observation):
        aim = np.float32([-0.4, 0]) if observation[0] < -0.1 else 0
        self.plan = self.plan or [(4 * (aim - observation)).clip(-1, 1)] * 2
        return self.plan.pop()


def beside_home(observation):
    return (4 * (np.float32([0.4, 0]) - observation)).clip(-1, 1)


def straight_home(observation):
    return -10 * observation


class Brittle(MujocoSimulator):
    """Every step costs the slider's distance. Pushing its stiff spring breaks the physics."""

    model_path, max_steps = Path(__file__).with_name("brittle.xml"), 20

    def reset_scene(self, rng):
        self.data.qpos[:] = rng.uniform(0.5, 0.8), 0.01

    def observe(self):
        return {"slider": self.data.qpos[0]}

    def reward(self):
        return -abs(self.data.qpos[0])


def play(agent, make, episodes=100):
    """The mean return and the success rate in the plain environment."""
    env, total, successes = make(), 0.0, 0
    for seed in range(episodes):
        agent.reset()
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, reward, terminated, truncated, info = env.step(agent.act(observation))
            won = bool(info.get("is_success") or info.get("solved"))
            total, over = total + reward, terminated or truncated or won
        successes += won
    return total / episodes, successes / episodes
