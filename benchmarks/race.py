"""How soon a loop with no settings reaches a target, against the better of two peers.

Each side is a process of its own, run in turn, start-up included. A loop has arrived when it ends
after a round that reaches the target in validation. Its policy is then scored in the plain
environment. Results are kept in `cil-data/race.json`, so an interrupted race goes on.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium

from benchmarks.loop_returns import play, run_loop
from benchmarks.peers import make
from cil_runtime import load_policy

TARGETS = {
    "Pendulum-v1": -200,
    "Acrobot-v1": -90,
    "MountainCar-v0": -120,
    "Sparse": 0.98,
    "Pusher-v5": -33,
    "Hopper-v5": 3000,
    "Walker2d-v5": 3500,
    "HalfCheetah-v5": 6000,
    "Ant-v5": 3000,
    "Swimmer-v5": 250,
}
RESULTS = Path("cil-data/race.json")


def run_ours(task: str, seed: int, most_seconds: float) -> dict:
    sparse = task == "Sparse"
    measure = "successRate" if sparse else "meanReturn"
    options = {"make": "benchmarks.peers:sparse"} if sparse else {}
    with tempfile.TemporaryDirectory() as folder:
        dataset = {"simulator": {"name": "gymnasium", "options": options}, "tasks": [task]}
        began = time.time()
        status = run_loop(dataset, folder, seed, {measure: TARGETS[task], "seconds": most_seconds})
        seconds = time.time() - began
        agent = load_policy(folder).agent(task)
        plain = play(agent, make(task), 10 if task.endswith("v5") else 100)[0].mean()
    return {
        "seconds": seconds,
        "score": plain,
        "steps": sum(each["simulatorSteps"] for each in status["history"]),
        "arrived": status["validation"][measure] >= TARGETS[task],
    }


def run_peer(name: str, task: str, patience: float) -> dict:
    given = map(str, (name, task, TARGETS[task], patience, time.time()))
    return json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.peers", *given]))


def remembered(key: str, work) -> dict:
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    if key not in results:
        results[key] = work()
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(results, indent=1))
    each = results[key]
    ending = "" if each["arrived"] else ", and short of the target"
    print(
        f"{key}: {each['score']:.5g}, {each['seconds']:.1f} s, {each['steps']:,} steps{ending}",
        flush=True,
    )
    return each


def race(task: str, given: argparse.Namespace) -> float | None:
    """How many times sooner the median loop is. None if it didn't arrive, or had no rival."""
    runs = [
        remembered(f"{task} cil {seed}", lambda seed=seed: run_ours(task, seed, given.seconds))
        for seed in range(given.seeds)
    ]
    ours = statistics.median(run["seconds"] if run["arrived"] else float("inf") for run in runs)
    if given.alone or ours == float("inf"):
        return None
    best = given.patience * ours
    for name in (
        "PPO",
        "DQN" if isinstance(make(task).action_space, gymnasium.spaces.Discrete) else "SAC",
    ):
        # Only the better peer counts, so the second needs no longer than the first took.
        peer = remembered(f"{task} {name}", lambda name=name, best=best: run_peer(name, task, best))
        best = min(best, peer["seconds"])
    print(f"{task}: {best / ours:.1f}x sooner", flush=True)
    return best / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TARGETS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1200, help="the most for each loop")
    parser.add_argument("--patience", type=float, default=6, help="a peer's time, over cil's")
    parser.add_argument("--alone", action="store_true", help="run no peers")
    given = parser.parse_args()
    if ratios := list(filter(None, (race(task, given) for task in given.tasks))):
        sooner, mean = sum(ratio > 1 for ratio in ratios), statistics.geometric_mean(ratios)
        print(f"sooner on {sooner} of {len(given.tasks)}; {mean:.1f}x over the {len(ratios)} raced")


if __name__ == "__main__":
    main()
