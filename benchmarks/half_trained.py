"""A half-trained PPO policy: improved by a loop, or trained on by PPO. And a loop from nothing.

All three get the same seconds, and are scored in the plain environment. PPO has its defaults and
eight environments, with which it learns sooner than with RL Zoo's one. It is too slow to find
FetchPush's sparse reward, so there it begins by imitating a script.
Models and loops are kept under `cil-data/half-trained/`.
"""

import argparse
import time
from itertools import accumulate
from pathlib import Path

import gymnasium
import gymnasium_robotics
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.loop_returns import play, run_loop
from cil_runtime import load_policy

FOLDER = Path("cil-data/half-trained")
# The seconds that each method gets.
TASKS = {"Hopper-v5": 90, "HalfCheetah-v5": 90, "FetchPush-v4": 200}


class Agent:
    def __init__(self, model: PPO) -> None:
        self.model = model

    def reset(self) -> None:
        pass

    def act(self, observation):
        seen = self.model.get_vec_normalize_env().normalize_obs(observation)
        return self.model.predict(seen, deterministic=True)[0]


def score(agent, task: str) -> float:
    fetch = "Fetch" in task
    return play(agent, gymnasium.make(task), 50 if fetch else 10)[int(fetch)].mean()


def push(seen: dict) -> np.ndarray:
    """Goes over the block, comes down behind it, and pushes."""
    hand, block, way = seen["observation"][:3], seen["achieved_goal"], seen["desired_goal"]
    way = (way - block) * [1, 1, 0]
    behind = block - 0.06 * way / (np.linalg.norm(way) + 1e-9)
    if np.linalg.norm((behind - hand)[:2]) > 0.035:
        target = behind + np.array([0, 0, 0.07])
    else:
        target = behind + (0.6 * way if hand[2] < block[2] + 0.02 else 0)
    return np.append(12 * (target - hand), 0).clip(-1, 1)


def imitate(model: PPO, steps: int = 500) -> None:
    """Of episodes that the script and the untrained model drive in turn."""
    env, rows, labels = model.get_vec_normalize_env(), [], []
    seen = env.reset()
    for _ in range(steps):
        rows.append(seen)
        raw = env.get_original_obs()
        labels.append([push({key: raw[key][n] for key in raw}) for n in range(env.num_envs)])
        own = model.predict(seen)[0] if len(rows) // 50 % 2 else np.array(labels[-1])
        seen = env.step(own)[0]
    inputs = {key: torch.tensor(np.concatenate([row[key] for row in rows])) for key in seen}
    wanted, optimiser = torch.tensor(np.vstack(labels)), torch.optim.Adam(model.policy.parameters())
    for chosen in torch.randint(len(wanted), (2000, 128)):
        law = model.policy.get_distribution({key: each[chosen] for key, each in inputs.items()})
        optimiser.zero_grad()
        (law.mode() - wanted[chosen]).square().mean().backward()
        optimiser.step()


def half_trained(task: str) -> tuple[PPO, Path]:
    path, statistics = FOLDER / task / "model.zip", FOLDER / task / "vecnormalize.pkl"
    env = make_vec_env(lambda: gymnasium.make(task), 8, seed=0)
    if not path.exists():
        fetch = "Fetch" in task
        kind, shape = ("MultiInputPolicy", {"log_std_init": -1.5}) if fetch else ("MlpPolicy", {})
        model = PPO(kind, VecNormalize(env), n_steps=256, seed=0, policy_kwargs=shape)
        imitate(model) if fetch else model.learn(150_000)
        path.parent.mkdir(parents=True, exist_ok=True)
        model.get_vec_normalize_env().save(statistics)
        model.save(path)
    return PPO.load(path, VecNormalize.load(statistics, env)), path


def loop(task: str, seed: int, **fields) -> tuple[float, list[tuple[float, float]]]:
    """Its score, and each round's seconds and validation."""
    uri = str(FOLDER / f"{task}-{'improved' if fields else 'new'}-{seed}")
    simulator = {"name": "gymnasium", "options": {"imports": ["gymnasium_robotics"]}}
    dataset, stop = {"simulator": simulator, "tasks": [task]}, {"seconds": TASKS[task]}
    history = run_loop(dataset, uri, seed, stop, **fields)["history"]
    scores = [each["validation"] for each in history]
    scores = [each.get("successRate", each["meanReturn"]) for each in scores]
    curve = list(zip(accumulate(each["seconds"] for each in history), scores, strict=True))
    return score(load_policy(uri).agent(task), task), curve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="don't train PPO on")
    given = parser.parse_args()
    gymnasium.register_envs(gymnasium_robotics)
    torch.set_num_threads(1)
    for task in given.tasks:
        model, path = half_trained(task)
        print(f"{task}: half-trained, {score(Agent(model), task):.4g}", flush=True)
        loops = {"from nothing": loop(task, given.seed)}
        loops["from the policy"] = loop(task, given.seed, initFrom={"uri": str(path)})
        level = 0.9 * max(value for _, value in loops["from nothing"][1])
        for name, (plain, curve) in loops.items():
            seconds = next((at for at, value in curve if value >= level), np.inf)
            print(f"  a loop {name}: {plain:.4g}; validated at {level:.4g} after {seconds:.0f} s")
        if not given.alone:
            end = time.monotonic() + TASKS[task]
            model.learn(10**9, lambda *_, end=end: time.monotonic() < end)
            print(f"  PPO, trained on: {score(Agent(model), task):.4g}", flush=True)


if __name__ == "__main__":
    main()
