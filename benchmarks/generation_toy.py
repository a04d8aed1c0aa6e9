"""`toy` on two workers, against one Ray call for each group with JSON through the driver.

The baseline uses cil's own simulator, candidates and scoring, keeps a simulator alive in each
worker, and appends to one file without checksums, manifests or syncs. Its driver walks the trunks.
"""

import argparse
import base64
import functools
import json
import os
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.generation_timing import Timing, in_fresh_process, time_bare, time_generator
from cil_runtime.branching.candidates import Proposer
from cil_runtime.branching.rollouts import Horizon, ranked, roll_out
from cil_runtime.datasets.encoding import state_hash
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.simulators.toy import Toy
from cil_runtime.spaces import Action, Actions, Observation
from tests.harness.datasets import dataset_job
from tests.harness.ray_cluster import private_ray

TASKS = ["pick-and-place", "push-to-goal", "sort-objects"]
RECIPE = DatasetRecipe(simulator={"name": "toy"}, tasks=TASKS)
WORKERS = 2
IN_FLIGHT = 32
BASELINE = "a Ray call for each group"


@functools.cache
def _simulator() -> Toy:
    return Toy({})


def _plain(value: Action | Observation) -> dict:
    return {name: np.asarray(getattr(value, name)).tolist() for name in value.__slots__}


def play_group(task: str, index: int, frame: int, state: bytes, shared: dict) -> str:
    batch, seed = open_batch(_simulator()), scene_seed("train", RECIPE.seed, task, index)
    states, rows = batch.restore(task, [seed], [state]), np.arange(RECIPE.k)
    proposer, rng = Proposer(batch, RECIPE.candidates.spread), np.random.default_rng([seed, frame])
    others = proposer.near_misses(states.expert, [rng], RECIPE.k - 1)[0]
    actions = Actions.join([states.expert, others])
    horizon = Horizon(RECIPE.continuation)
    played = roll_out(batch, rows, states[rows * 0], actions, actions, horizon)
    scores = ranked(played.total[None], played.success[None], played.diverged[None])[0].tolist()
    group = {
        "task": task,
        "scene": index,
        "frame": frame,
        "state_hash": state_hash(state),
        **shared,
    }
    records = [
        {
            **group,
            "state": None if row else base64.b64encode(state).decode(),
            "candidate_type": min(row, 1),
            "is_oracle": row == 0,
            "action": _plain(actions.one(row)),
            "reward": float(played.first.reward[row]),
            "score": scores[row],
            "rank": sum(score > scores[row] for score in scores),
            "regret": max(scores) - scores[row],
            "success": bool(played.success[row]),
            "terminated": bool(played.first.terminated[row]),
            "next_observation": _plain(played.first.observation.one(row)),
            "next_expert": _plain(played.after.expert.one(row)),
        }
        for row in range(RECIPE.k)
    ]
    return "".join(f"{json.dumps(record)}\n" for record in records)


class Writer:
    def __init__(self, path: Path) -> None:
        self._file = path.open("w")
        self._records = 0

    def append(self, lines: str) -> int:
        self._file.write(lines)
        self._records += lines.count("\n")
        return self._records


def walk_trunks(scenes: int) -> Iterator[tuple]:
    simulator = _simulator()
    proposer = Proposer(open_batch(simulator), RECIPE.candidates.spread)
    for task in TASKS:
        for index in range(scenes):
            seed = scene_seed("train", RECIPE.seed, task, index)
            rngs = [np.random.default_rng(seed)]
            observation = simulator.reset(task, seed)
            for frame in range(RECIPE.max_frames_per_scene):
                expert = Actions.of([simulator.expert()])
                action = proposer.jittered(expert, rngs, RECIPE.trunk_noise).one((0, 0))
                shared = {"observation": _plain(observation), "trunk_action": _plain(action)}
                yield task, index, frame, simulator.snapshot(), shared
                outcome = simulator.step(action)
                observation = outcome.observation
                if outcome.success:
                    break


@private_ray(WORKERS)
def time_baseline(folder: Path, scenes: int) -> Timing:
    import ray

    remote_group = ray.remote(play_group)
    writer = ray.remote(num_cpus=0)(Writer).remote(folder / "records.jsonl")

    def run(count: int) -> int:
        calls = deque()
        for group in walk_trunks(count):
            calls.append(remote_group.remote(*group))
            if len(calls) >= IN_FLIGHT:
                writer.append.remote(ray.get(calls.popleft()))
        for call in calls:
            writer.append.remote(ray.get(call))
        return ray.get(writer.append.remote(""))

    warm_up = run(20)
    began = time.perf_counter()
    records = run(scenes) - warm_up
    return Timing(time.perf_counter() - began, records)


def measure(scenes: int) -> dict[str, float]:
    """Records a second, with the baseline between the two runs of cil."""
    with tempfile.TemporaryDirectory() as folder:
        default, large = (
            dataset_job(
                Path(folder, str(n)), tasks=TASKS, scenes_per_task=scenes, scenes_per_shard=n
            )
            for n in (10, 100)
        )
        rates = {"cil, 10 scenes a shard": time_generator(default).rate}
        rates[BASELINE] = in_fresh_process(time_baseline, Path(folder), scenes // 3).rate
        rates["cil, 100 scenes a shard"] = time_generator(large).rate
        return rates | {"simulation alone": time_bare(large).rate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=150, help="for each of three tasks")
    parser.add_argument("--rounds", type=int, default=3, help="a shared machine's speed drifts")
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    rounds = []
    for number in range(1, arguments.rounds + 1):
        rounds.append(measure(arguments.scenes))
        print(f"round {number}:", {n: round(rate) for n, rate in rounds[-1].items()}, flush=True)
    for name in rounds[0]:
        ratios = sorted(rates[name] / rates[BASELINE] for rates in rounds)
        print(
            f"{name}: {statistics.median(rates[name] for rates in rounds):,.0f} records/s, "
            f"{statistics.median(ratios):.1f}x ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        )


if __name__ == "__main__":
    # Ray's workers then import these functions by name, and so keep their simulator between calls.
    from benchmarks import generation_toy

    generation_toy.main()
