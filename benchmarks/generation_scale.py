"""Time and peak memory at ten times the scenes, and the planning of a million."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.generation_timing import time_generator
from cil_runtime.generation.plan import Coverage, plan_units
from tests.harness.datasets import dataset_job

MEGABYTE = 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=300)
    scenes = parser.parse_args().scenes
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    timings = []
    # A short run is the noisier, so there is one on each side of the long one.
    for count in (scenes, 10 * scenes, scenes):
        with tempfile.TemporaryDirectory() as folder:
            job = dataset_job(Path(folder), scenes_per_task=count, scenes_per_shard=10)
            timings.append(timing := time_generator(job, watch_memory=True))
        print(
            f"{count} scenes: {timing.seconds:.1f} s, driver {timing.driver_bytes / MEGABYTE:.0f} "
            f"MB, worker {timing.worker_bytes / MEGABYTE:.0f} MB"
        )
    ratios = (2 * large / (before + after) for before, large, after in zip(*timings, strict=True))
    print("ratios: time {:.1f}x, records {:.1f}x, driver {:.2f}x, worker {:.2f}x".format(*ratios))

    for size in (10, 1):
        began = time.perf_counter()
        shards = sum(1 for _ in plan_units(Coverage(), ["a", "b"], 500_000, size))
        print(f"planning a million scenes in {shards} shards: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
