"""An online loop on the test node, once its pods are up, beside `cil run`. Needs root.

The cluster's time runs from the job's first report to the loop's success, so like that of `cil run`
it includes importing torch, starting the simulators and the evaluation.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import tests.conftest  # noqa: F401 (it puts the tools on the path)
from tests.harness.lab import Lab, Minio, install_operator
from tests.harness.loops import online_loop
from tests.harness.node import running_node
from tests.harness.scenarios import run_here, same_blas


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="HalfCheetah-v5")
    parser.add_argument("--steps", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with running_node() as (cluster, images):
        install_operator(cluster, images)
        with closing(Lab(cluster, Minio(cluster, images.minio), "restricted")) as lab:
            manifest = online_loop(
                dataset={"tasks": [arguments.task], "workers": {"replicas": 2}},
                stopAt={"simulatorSteps": arguments.steps},
                storage=lab.storage("loop"),
                pod={"env": same_blas()},
            )
            applied, loop = time.monotonic(), lab.start(manifest)
            loop.reach(lambda status: status["phase"] == "Running")
            up = time.monotonic()
            status = loop.end()
            in_pods = time.monotonic() - up
    manifest["spec"]["costlySteps"] = status["history"][0]["costlySteps"]
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        [local] = run_here(Path(folder), manifest)
        here = time.monotonic() - began
    print(f"pods up in {up - applied:.0f} s, then {in_pods:.0f} s; cil run {here:.0f} s")
    same = status["weightsDigest"] == local["weightsDigest"]
    print(f"{in_pods / here:.2f}x, with {'the same' if same else 'OTHER'} weights")


if __name__ == "__main__":
    main()
