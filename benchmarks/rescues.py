"""The share of failed episodes that `diagnose` rescues, each replayed in the plain environment.

    python -m benchmarks.rescues [hopper] [metaworld] [lift] [--episodes 20] [--pages FOLDER]

Hopper's policy is a half-trained PPO, which is kept in --cache. The others are scripts that
misjudge where the object is. The search is given no expert.
"""

import argparse
import json
import time
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.plain import metaworld_scene
from cil_runtime import diagnose


def hopper(arguments):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    path = arguments.cache / f"hopper_{arguments.ppo_steps}.zip"
    statistics = path.with_name(f"{path.stem}_vecnormalize.pkl")
    envs = make_vec_env("Hopper-v5", 8, seed=0)
    if not path.exists():
        training = VecNormalize(envs)
        PPO("MlpPolicy", training, n_steps=256, seed=0).learn(arguments.ppo_steps).save(path)
        training.save(statistics)
    model, normaliser = PPO.load(path), VecNormalize.load(statistics, envs)

    def start(seed):
        env = gymnasium.make("Hopper-v5")

        def step(action):
            observation, _, terminated, truncated, _ = env.step(np.asarray(action, np.float32))
            return observation, terminated or truncated, not terminated

        return env.reset(seed=seed)[0], step

    def act(observation):
        return model.predict(normaliser.normalize_obs(observation), deterministic=True)[0]

    return {"policy": path, "environment": "Hopper-v5"}, start, act


def metaworld(arguments):
    from metaworld.policies import ENV_POLICY_MAP

    task = "pick-place-v3"
    script = ENV_POLICY_MAP[task]()

    def misjudging(observation):
        seen = observation.copy()
        seen[4] += 0.02
        return script.get_action(seen).clip(-1, 1)

    def start(seed):
        env, first = metaworld_scene(task, seed)

        def step(action):
            observation, _, _, truncated, info = env.step(np.asarray(action, np.float32))
            return observation, truncated or info["success"], info["success"]

        return first, step

    simulator = {"simulator": "metaworld", "options": {"expert": False}}
    return {"policy": misjudging, "environment": task, **simulator}, start, misjudging


def lift(arguments):
    from cil_runtime.simulators import create_simulator

    options = {"horizon": arguments.lift_horizon, "models": 2}
    # cil chooses how MuJoCo draws, and importing robosuite first would choose otherwise.
    create_simulator("robosuite", options, ["Lift"])
    from benchmarks.lift_demonstrations import lift as script
    from tests.simulators.robosuite_tasks import plain_environment

    def misjudging(observation):
        return script(observation, miss=(0.035, 0, 0))

    def start(seed):
        env, first = plain_environment("Lift", seed, 2, horizon=arguments.lift_horizon)

        def step(action):
            observation, _, done, _ = env.step(np.asarray(action))
            return observation, done or env._check_success(), env._check_success()

        return first, step

    simulator = {"simulator": "robosuite", "options": options}
    return {"policy": misjudging, "environment": "Lift", **simulator}, start, misjudging


def replays(row, start, act):
    observation, step = start(row["seed"])
    at, over, fine = -row["lostAt"], False, False
    while not over:
        action = act(observation)
        observation, over, fine = step(
            row["rescue"][at] if 0 <= at < len(row["rescue"]) else action
        )
        at += 1
    return bool(fine)


def main():
    cases = {"hopper": hopper, "metaworld": metaworld, "lift": lift}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--ppo-steps", type=int, default=100_000)
    parser.add_argument("--lift-horizon", type=int, default=100)
    parser.add_argument("--cache", type=Path, default=Path("cil-data/rescues"))
    parser.add_argument("--pages", type=Path)
    arguments = parser.parse_args()
    for name in arguments.cases:
        subject, start, act = cases[name](arguments)
        began = time.monotonic()
        found = diagnose(**subject, episodes=arguments.episodes, workers=arguments.workers)
        seconds, result = time.monotonic() - began, json.loads(json.dumps(found.to_json()))
        rescued = [row for row in result["episodes"] if row["rescue"]]
        replayed = sum(replays(row, start, act) for row in rescued)
        print(
            f"{name}: {result['failed']} of {arguments.episodes} failed, {len(rescued)} rescued, "
            f"{replayed} replayed without cil; {result['simulatorSteps']:,} steps, {seconds:.0f} s",
            flush=True,
        )
        if arguments.pages:
            from cil_runtime.visual.diagnosis import diagnosis_page

            arguments.pages.mkdir(parents=True, exist_ok=True)
            (arguments.pages / f"{name}.html").write_text(diagnosis_page(found))


if __name__ == "__main__":
    main()
