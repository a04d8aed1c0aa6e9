"""The trainer's speed and memory, from the counters of real runs that stream from MinIO.

`minio` must be on PATH.
This process never imports torch, since a child's peak memory starts from its parent's.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from cil_runtime.api.location import Location
from cil_runtime.api.training import TrainingSpec
from cil_runtime.messages.job import ReportTarget, TrainingJob
from cil_runtime.messages.report import Report
from tests.harness.datasets import make_dataset
from tests.harness.s3 import minio

# A delay makes toy's scenes about 30 frames long, like Meta-World's.
LONG = {"tasks": {"long": {"objects": [{"shape": "peg", "goal": {}}] * 3, "delay": 90}}}
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1")
RENDEZVOUS = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")


class Measured(NamedTuple):
    step_ms: float
    waiting: float
    peak_megabytes: float


def peak_megabytes(process: subprocess.Popen) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss / 1024


class Bench:
    def __init__(self, s3, folder: Path, repeats: int) -> None:
        self._s3, self._folder, self._repeats = s3, folder, repeats
        self._runs = itertools.count()

    def dataset(self, scenes: int, k: int = 8) -> Location:
        location = self._s3.location(f"bench/{scenes}-{k}")
        simulator = {"name": "toy", "options": LONG}
        sizes = {"scenes_per_task": scenes, "scenes_per_shard": 10, "k": k, "continuation": 0}
        make_dataset(location, simulator=simulator, tasks=["long"], **sizes)
        return location

    def new_folder(self) -> Path:
        folder = self._folder / f"run-{next(self._runs)}"
        folder.mkdir()
        return folder

    def start(
        self, folder: Path, datasets: list[Location], ranks: int = 1, **spec
    ) -> subprocess.Popen:
        quiet = {"validation": {"checks": 1, "fraction": 0}, "evaluation": {"episodes_per_task": 0}}
        references = [{"uri": dataset.uri} for dataset in datasets]
        storage = self._s3.location(f"bench/{folder.name}")
        job = TrainingJob(
            name="bench",
            spec=TrainingSpec(**{"epochs": 1} | quiet | spec, datasets=references, storage=storage),
            datasets=datasets,
            report=ReportTarget(folder=str(folder)),
        )
        launcher = (*TORCHRUN, *RENDEZVOUS) if ranks == 2 else ()
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        return subprocess.Popen(
            [sys.executable, *launcher, "-m", "cil_runtime.training"],
            env=os.environ | job.to_env() | threads,
            stderr=subprocess.DEVNULL,
        )

    def run(self, datasets: list[Location], ranks: int = 1, folder=None, **spec) -> Measured:
        folder = folder or self.new_folder()
        peak = peak_megabytes(self.start(folder, datasets, ranks, **spec))
        report = Report.model_validate_json((folder / "report.json").read_text())
        assert report.finished, report.error
        seconds = report.counters["training_step_seconds"]
        return Measured(
            step_ms=1e3 * seconds / ranks / report.counters["training_steps"],
            waiting=report.counters["sampler_wait_seconds"] / seconds,
            peak_megabytes=peak,
        )

    def compare(self, title: str, baseline: dict, other: dict) -> None:
        """Alternate the two runs, so that a change in the machine's load reaches both."""
        pairs = [(self.run(**baseline), self.run(**other)) for _ in range(self._repeats)]
        slow, fast = (
            statistics.median(m.step_ms for m in side) for side in zip(*pairs, strict=True)
        )
        print(
            f"{title}: {slow:.1f} ms a step against {fast:.1f} ms, {slow / fast:.2f}x", flush=True
        )


def checkpoints(bench: Bench) -> None:
    """A run that saves after every step is stopped after one, and resumed to its end."""
    plain = peak_megabytes(subprocess.Popen([sys.executable, "-m", "benchmarks.large_network"]))
    spec = {
        "model": {"encoder": {"name": "benchmarks.large_network:Large"}},
        "sampler": {"lanes": 1, "window": 1},
        "checkpoints": {"every_steps": 1, "keep": 1},
        "steps": 4,
    }
    folder, datasets = bench.new_folder(), [bench.dataset(10)]
    process = bench.start(folder, datasets, **spec)
    while not _committed_steps(folder):
        time.sleep(0.2)
    process.terminate()
    stopped = peak_megabytes(process)
    assert _committed_steps(folder) < spec["steps"]
    resumed = bench.run(datasets, folder=folder, **spec).peak_megabytes
    print(
        f"100M parameters: {plain:.0f} MB for plain torch steps, {stopped:.0f} MB with checkpoints "
        f"({stopped / plain:.2f}x), {resumed:.0f} MB to resume and export ({resumed / plain:.2f}x)"
    )


def _committed_steps(folder: Path) -> float:
    if not (path := folder / "report.json").exists():
        return 0
    report = Report.model_validate_json(path.read_text())
    steps = report.gauges.get("training_committed_steps", 0)
    assert steps or not report.error, report.error
    return steps


def selection(bench: Bench) -> None:
    dataset = bench.dataset(100, k=16)
    for lanes in (8, 16):
        run = {"datasets": [dataset], "epochs": lanes // 4, "sampler": {"lanes": lanes}}
        bench.compare(
            f"All 16 rows against 4, {lanes} lanes",
            run | {"selection": {"enabled": False}},
            run | {"selection": {"positive": 2, "negative": 1}},
        )


def waiting(bench: Bench) -> None:
    measured = bench.run([bench.dataset(250)] * 8, workers={"cache_megabytes": 128})
    print(f"Waiting for data: {measured.waiting:.1%} of a step of {measured.step_ms:.1f} ms")


def ranks(bench: Bench) -> None:
    dataset = bench.dataset(128)
    for lanes, hidden, epochs in ((8, 96, 2), (128, 96, 8), (128, 256, 4)):
        sizes = {"sampler": {"lanes": lanes}, "model": {"hidden": hidden}}
        run = {"datasets": [dataset], "epochs": epochs, **sizes}
        title = f"One rank against two, {lanes} lanes, {hidden} wide"
        bench.compare(title, run, run | {"ranks": 2})


def memory(bench: Bench) -> None:
    """Listing a dataset ten times as often is ten times the data: each is cached apart."""
    # A small network makes this quick, and leaves data a larger share of the memory.
    spec = {"model": {"hidden": 8}, "sampler": {"lanes": 16, "window": 16}}
    spec["workers"] = {"cache_megabytes": 128}
    dataset = bench.dataset(250)
    once, tenfold = (bench.run([dataset] * times, **spec).peak_megabytes for times in (4, 40))
    print(f"Peak memory: {once:.0f} MB, and {tenfold:.0f} MB at 10x, {tenfold / once - 1:+.0%}")


def main() -> None:
    parts = {part.__name__: part for part in (checkpoints, selection, waiting, ranks, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts)
    parser.add_argument("--repeats", type=int, default=3, help="of each pair that is compared")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, minio(Path(folder, "s3")) as s3:
        os.environ.update(s3.env)
        s3.create_bucket("bench")
        bench = Bench(s3, Path(folder), arguments.repeats)
        for name in arguments.part or parts:
            parts[name](bench)


if __name__ == "__main__":
    main()
