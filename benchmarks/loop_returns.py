"""What a loop that names only its environment and where to stop scores in the plain environment.

It stops when its validation has passed the target by a little, or when its minutes are up. Loops
are kept under `cil-data/returns/`, so an interrupted one resumes and a finished one is only scored.
"""

import argparse
import importlib
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np

from benchmarks import lift_demonstrations
from benchmarks.learning_table import run_resources
from cil_runtime import load_policy

FOLDER = Path("cil-data/returns")


class Job(NamedTuple):
    stop: dict
    minutes: float
    package: str = "gymnasium"


SOLVED = {"successRate": 0.96}
JOBS = {
    "HalfCheetah-v5": Job({"meanReturn": 10_200}, 20),
    "Hopper-v5": Job({"meanReturn": 3530}, 20),
    "Walker2d-v5": Job({"meanReturn": 5100}, 20),
    "Ant-v5": Job({"meanReturn": 4700}, 20),
    "Humanoid-v5": Job({}, 20),
    "FetchPush-v4": Job(SOLVED, 30, "gymnasium_robotics"),
    "LunarLander-v3": Job({"meanReturn": 265}, 30),
    "dm_control/cartpole-swingup-v0": Job({"meanReturn": 855}, 30, "shimmy"),
    "dm_control/walker-walk-v0": Job({"meanReturn": 975}, 30, "shimmy"),
    "dm_control/cheetah-run-v0": Job({"meanReturn": 770}, 30, "shimmy"),
    "MiniGrid-DoorKey-6x6-v0": Job({"meanReturn": 0.93}, 30, "minigrid"),
    "gym_pusht/PushT-v0": Job(SOLVED, 30, "gym_pusht"),
    "MT10": Job(SOLVED, 30),
    "Lift": Job(SOLVED, 60),
    "Lift-shown": Job(SOLVED, 30),
}


def run_loop(dataset: dict, uri: str, seed: int, stop: dict, **fields) -> dict:
    spec = {"seed": seed, "stopAt": stop, "dataset": dataset, "storage": {"uri": uri}}
    head = {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": {"name": "loop"}}
    return run_resources(json.dumps(head | {"spec": spec | fields}))[0]["status"]


def play(agent, env: gymnasium.Env, episodes: int = 10) -> np.ndarray:
    """Each episode's return, and whether it said at any step that it had succeeded."""
    played = np.zeros((2, episodes))
    for seed in range(episodes):
        observation, ended = env.reset(seed=seed)[0], False
        agent.reset()
        while not ended:
            observation, reward, terminated, truncated, info = env.step(agent.act(observation))
            played[:, seed] += reward, info.get("is_success", 0)
            ended = terminated or truncated
    played[1] = played[1] > 0
    return played


def lift_rate(uri: str, episodes: int = 30) -> float:
    import robosuite

    np.random.seed(0)
    env = robosuite.make("Lift", hard_reset=False, **lift_demonstrations.ARGUMENTS)
    agent, lifted = load_policy(uri).agent("Lift"), 0
    for _ in range(episodes):
        observation = env.reset()
        agent.reset()
        while not (env._check_success() or env.done):
            observation = env.step(agent.act(observation))[0]
        lifted += env._check_success()
    return lifted / episodes


def dataset_of(name: str) -> dict:
    if name == "MT10":
        return {"simulator": {"name": "metaworld", "options": {"expert": False}}, "tasks": [name]}
    if not name.startswith("Lift"):
        options = {"imports": [JOBS[name].package]}
        return {"simulator": {"name": "gymnasium", "options": options}, "tasks": [name]}
    dataset, file = {"simulator": {"name": "robosuite"}, "tasks": ["Lift"]}, FOLDER / "lift.hdf5"
    if name == "Lift":
        return dataset
    if not file.exists():
        np.random.seed(0)
        lift_demonstrations.write_demonstrations(file)
    return dataset | {"demonstrations": {"uri": str(file)}}


def scored(name: str, uri: str) -> str:
    if name == "MT10":
        command = [sys.executable, "-m", "cil_runtime.cli", "evaluate", uri]
        return "\n" + subprocess.check_output([*command, "--episodes-per-task", "50"], text=True)
    if name.startswith("Lift"):
        return f"{lift_rate(uri):.0%} succeed"
    importlib.import_module(JOBS[name].package)
    env = gymnasium.make(name)
    agent = load_policy(uri).agent(name)
    returns, success = play(agent, env, 10 if name.endswith("v5") or "dm_" in name else 50)
    paid = (returns > 0).mean()
    return f"return {returns.mean():.5g}, {paid:.0%} above 0, {success.mean():.0%} succeed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(JOBS))
    parser.add_argument("--minutes", type=float, help="in place of each task's own")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in given.tasks:
        for seed in given.seeds:
            uri = str(FOLDER / f"{name.replace('/', '-')}-{seed}")
            stop = JOBS[name].stop | {"seconds": 60 * (given.minutes or JOBS[name].minutes)}
            status = run_loop(dataset_of(name), uri, seed, stop)
            steps, seconds = (
                sum(r[k] for r in status["history"]) for k in ("simulatorSteps", "seconds")
            )
            score = scored(name, uri)
            print(f"{name}, seed {seed}: {seconds:.0f} s, {steps:,} steps, {score}", flush=True)


if __name__ == "__main__":
    main()
