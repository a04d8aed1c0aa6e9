"""Meta-World into MinIO on one worker and on two, beside bare simulation of the same scenes."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.generation_timing import time_bare, time_generator
from tests.harness.datasets import dataset_job
from tests.harness.s3 import minio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=60)
    parser.add_argument("--scenes-per-shard", type=int, default=10)
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    rates = {}
    with tempfile.TemporaryDirectory() as folder, minio(Path(folder)) as server:
        os.environ.update(server.env)
        server.create_bucket("lab")
        for workers in (1, 2):
            job = dataset_job(
                server.location(f"lab/{workers}"),
                simulator={"name": "metaworld"},
                tasks=["push-v3"],
                scenes_per_task=arguments.scenes,
                scenes_per_shard=arguments.scenes_per_shard,
                workers={"replicas": workers},
            )
            bare, whole = time_bare(job), time_generator(job)
            rates[workers] = bare.rate, whole.rate
            print(
                f"{workers} worker(s): bare {bare.rate:.0f} records/s, cil {whole.rate:.0f} in "
                f"{whole.seconds:.1f} s; Ray, Parquet and S3 take {1 - whole.rate / bare.rate:.1%}"
            )
    bare_gain, gain = (two / one for one, two in zip(rates[1], rates[2], strict=True))
    print(f"two workers over one: cil {gain:.2f}x, bare {bare_gain:.2f}x")


if __name__ == "__main__":
    main()
