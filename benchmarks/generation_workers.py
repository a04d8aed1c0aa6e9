"""Meta-World into MinIO on one worker and on two, beside bare simulation of the same scenes."""

import argparse
import itertools
import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.generation_timing import time_bare, time_generator
from tests.harness.datasets import dataset_job
from tests.harness.s3 import minio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=40)
    parser.add_argument("--scenes-per-shard", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3, help="a shared machine's speed drifts")
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    rates = {1: [], 2: []}
    with tempfile.TemporaryDirectory() as folder, minio(Path(folder)) as server:
        os.environ.update(server.env)
        server.create_bucket("lab")
        for number, workers in itertools.product(range(arguments.rounds), rates):
            job = dataset_job(
                server.location(f"lab/{number}-{workers}"),
                simulator={"name": "metaworld"},
                tasks=["push-v3"],
                scenes_per_task=arguments.scenes,
                scenes_per_shard=arguments.scenes_per_shard,
                workers={"replicas": workers},
            )
            bare, whole = time_bare(job).rate, time_generator(job).rate
            rates[workers].append((bare, whole))
            print(f"{workers} worker(s): bare {bare:.0f} records/s, cil {whole:.0f}", flush=True)
    means = {workers: np.mean(pairs, axis=0) for workers, pairs in rates.items()}
    for workers, (bare, whole) in means.items():
        print(
            f"mean on {workers}: bare {bare:.0f}, cil {whole:.0f}; "
            f"the executor, Parquet and S3 take {1 - whole / bare:.1%}"
        )
    print("two workers over one: bare {:.2f}x, cil {:.2f}x".format(*means[2] / means[1]))


if __name__ == "__main__":
    main()
