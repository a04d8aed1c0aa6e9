"""Times the real generator, and bare simulation, from their first finished scene to their last."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import psutil

from cil_runtime.api.results import DatasetResult
from cil_runtime.branching.start import start_player
from cil_runtime.datasets import open_dataset
from cil_runtime.generation.driver import generate, worker_settings
from cil_runtime.messages.job import DatasetJob
from cil_runtime.reporting.reporter import Reporter

_SPAWN = multiprocessing.get_context("spawn")


class Timing(NamedTuple):
    seconds: float
    records: int
    driver_bytes: int = 0
    worker_bytes: int = 0

    @property
    def rate(self) -> float:
        return self.records / self.seconds


class _Stopwatch(Reporter):
    """Runs from the first scene played until the manifest is complete."""

    def __init__(self, *, watch_memory: bool) -> None:
        super().__init__()
        self.began = self.ended = 0.0
        self.worker_bytes = 0
        self._watch_memory = watch_memory
        self._workers: list[psutil.Process] = []

    def progress(self, stage: str, done: int, total: int) -> None:
        super().progress(stage, done, total)
        if done and not self.began:
            self.began = time.perf_counter()
        if self._watch_memory and 0 < done < total:
            self._workers = self._workers or [
                process
                for process in psutil.Process().children(recursive=True)
                if process.ppid() != os.getpid() and process.name() != "sh"
            ]
            for worker in self._workers:
                # The pool lets a worker go once no work is left for it. A zombie has no VmHWM.
                with suppress(FileNotFoundError, ProcessLookupError, StopIteration):
                    self.worker_bytes = max(self.worker_bytes, _peak_bytes(worker))

    def result(self, result: DatasetResult) -> None:
        super().result(result)
        if result.content_digest and not self.ended:
            self.ended = time.perf_counter()


def _peak_bytes(process: psutil.Process) -> int:
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def time_generator(job: DatasetJob, *, watch_memory: bool = False) -> Timing:
    return in_fresh_process(_generate, job, watch_memory)


def in_fresh_process(measure: Callable[..., Timing], *arguments: object) -> Timing:
    """Peak memory and Ray's token both last as long as a process."""
    with ProcessPoolExecutor(1, _SPAWN) as process:
        return process.submit(measure, *arguments).result()


def _generate(job: DatasetJob, watch_memory: bool) -> Timing:
    watch = _Stopwatch(watch_memory=watch_memory)
    generate(job, watch)
    driver_bytes = _peak_bytes(psutil.Process())
    manifest = open_dataset(job.spec.storage).manifest
    # Each worker may have played its first scene before the clock started, so those don't count.
    early = sum(shard.frames[0] for shard in manifest.shards[: job.spec.workers.replicas])
    records = manifest.records - early * job.spec.k
    return Timing(watch.ended - watch.began, records, driver_bytes, watch.worker_bytes)


def time_bare(job: DatasetJob) -> Timing:
    """The same scenes on as many processes, with no Parquet or storage, and no idle tail."""
    count = job.spec.workers.replicas
    with _SPAWN.Manager() as manager, ProcessPoolExecutor(count, _SPAWN) as processes:
        start = manager.Barrier(count)
        parts = [processes.submit(_play, job, offset, count, start) for offset in range(count)]
        timings = [part.result() for part in parts]
    records = sum(timing.records for timing in timings)
    return Timing(records / sum(timing.rate for timing in timings), records)


def _play(job: DatasetJob, offset: int, stride: int, start) -> Timing:
    recipe = worker_settings(job).recipe
    player, _ = start_player(recipe, None)
    scenes = [(task, index) for task in recipe.tasks for index in range(job.spec.scenes_per_task)]
    first, *rest = scenes[offset::stride]
    player.play(*first)
    start.wait()
    began = time.perf_counter()
    frames = sum(player.play(*scene).frames for scene in rest)
    return Timing(time.perf_counter() - began, frames * recipe.k)
