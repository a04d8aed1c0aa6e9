"""Time and peak memory at ten times the scenes, and the planning of a million."""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.generation_timing import time_generator
from cil_runtime.generation.plan import Coverage, plan_units
from tests.harness.datasets import dataset_job

MEGABYTE = 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3, help="a shared machine's speed drifts")
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    small, large = arguments.scenes, 10 * arguments.scenes
    timings = defaultdict(list)
    # A short run is the noisier, so there is one on each side of every long one.
    for count in [small, large, small] * arguments.rounds:
        with tempfile.TemporaryDirectory() as folder:
            job = dataset_job(Path(folder), scenes_per_task=count, scenes_per_shard=10)
            timings[count].append(timing := time_generator(job, watch_memory=True))
        print(
            f"{count} scenes: {timing.seconds:.1f} s, driver {timing.driver_bytes / MEGABYTE:.0f} "
            f"MB, worker {timing.worker_bytes / MEGABYTE:.0f} MB"
        )
    ratios = np.mean(timings[large], axis=0) / np.mean(timings[small], axis=0)
    print("ratios: time {:.1f}x, records {:.1f}x, driver {:.2f}x, worker {:.2f}x".format(*ratios))

    for size in (10, 1):
        began = time.perf_counter()
        shards = sum(1 for _ in plan_units(Coverage(), ["a", "b"], 500_000, size))
        print(f"planning a million scenes in {shards} shards: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
