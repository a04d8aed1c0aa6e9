"""What a loop that names only its environment and its rounds scores in Gymnasium's own environment.

Loops are kept under `cil-data/`, so an interrupted one resumes. Only a fresh one's time counts.
"""

import argparse
import json
import time
from statistics import mean

import gymnasium

from benchmarks.learning_table import run_resources
from cil_runtime.model import load_policy

ENVIRONMENTS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5")
EPISODES = 10


def run_loop(name: str, rounds: int, seed: int) -> dict:
    spec = {
        "rounds": rounds,
        "dataset": {"simulator": {"name": "gymnasium"}, "tasks": [name], "seed": seed},
        "training": {"seed": seed},
        "storage": {"uri": f"cil-data/returns/{name}-{seed}"},
    }
    head = {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": {"name": "returns"}}
    return run_resources(json.dumps(head | {"spec": spec}))[0]["status"]


def mean_return(policy_uri: str, name: str) -> float:
    agent, env, total = load_policy(policy_uri).agent(name), gymnasium.make(name), 0.0
    for seed in range(EPISODES):
        observation, ended = env.reset(seed=seed)[0], False
        agent.reset()
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
            total, ended = total + reward, terminated or truncated
    return total / EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", nargs="*", default=ENVIRONMENTS)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    for name in arguments.environments:
        returns = []
        for seed in arguments.seeds:
            began = time.perf_counter()
            status = run_loop(name, arguments.rounds, seed)
            minutes = (time.perf_counter() - began) / 60
            returns.append(mean_return(status["policyUri"], name))
            steps = sum(each["simulatorSteps"] for each in status["history"])
            print(f"{name}, seed {seed}: {returns[-1]:,.0f}, {steps:,} steps, {minutes:.1f} min")
        print(f"{name}: {mean(returns):,.0f}", flush=True)


if __name__ == "__main__":
    main()
