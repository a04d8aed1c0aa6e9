"""Simulator steps per second of an online loop on 1 and on many Ray workers, learning included.

Each step sleeps, so that a few cores can stand for many. The first round, which starts the workers,
is left out. With steps that don't sleep, the rate is the most that one learner takes in here.
"""

import argparse
import json
import os
import tempfile
import time

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

from tests.harness.command import cil_json
from tests.harness.loops import online_loop
from tests.harness.ray_cluster import REPOSITORY, shared_ray


class SlowPendulum(PendulumEnv):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds

    def step(self, action):
        time.sleep(self.seconds)
        return super().step(action)


STEP_SECONDS = 0.005
for name, seconds in {"Slow-v0": STEP_SECONDS, "Quick-v0": 0}.items():
    gymnasium.register(name, SlowPendulum, max_episode_steps=200, kwargs={"seconds": seconds})


def rate(task: str, workers: int, rounds: int) -> float:
    simulator = {"name": "gymnasium", "options": {"imports": ["benchmarks.loop_scaling"]}}
    manifest = online_loop(
        rounds=rounds,
        costlySteps=True,
        dataset={"simulator": simulator, "tasks": [task], "workers": {"replicas": workers}},
        training={"evaluation": {"episodesPerTask": 0}},
        storage={"uri": "loop"},
    )
    with tempfile.TemporaryDirectory() as folder, shared_ray(workers) as ray:
        env = os.environ | ray | {"PYTHONPATH": str(REPOSITORY)}
        command = ("run", "-", "--ray-address", ray["RAY_ADDRESS"])
        [loop] = cil_json(*command, stdin=json.dumps(manifest), cwd=folder, env=env)
    later = loop["status"]["history"][1:]
    return sum(each["simulatorSteps"] for each in later) / sum(each["seconds"] for each in later)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 16, 32])
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    rates = []
    for workers in arguments.workers:
        rates.append(rate("Slow-v0", workers, arguments.rounds))
        print(
            f"{workers} workers: {rates[-1]:,.0f} steps/s, {rates[-1] / rates[0]:.1f}x", flush=True
        )
    most = rate("Quick-v0", 2, arguments.rounds)
    print(
        f"one learner takes in {most:,.0f} steps/s: {most * STEP_SECONDS:.0f} such workers' worth"
    )


if __name__ == "__main__":
    main()
