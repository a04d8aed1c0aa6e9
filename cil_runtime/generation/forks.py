"""Workers forked from a process that has imported everything, for a dataset that takes seconds.

They start in milliseconds where Ray takes seconds, and make the same shards. None is ever
replaced: a worker that dies or hangs fails the attempt, and the next attempt uses Ray.
"""

import logging
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets.manifest import DatasetIdentity
from cil_runtime.generation.plan import Unit
from cil_runtime.generation.serving import Method, serve
from cil_runtime.generation.uploads import Update, Uploaded
from cil_runtime.generation.worker import SLACK_SECONDS, Worker, WorkerSettings
from cil_runtime.processes import Descendants

log = logging.getLogger(__name__)


class ForkedPool:
    """Make it before this process starts any thread, whose locks a fork would copy."""

    def __init__(self, workers: int) -> None:
        self.identity: DatasetIdentity | None = None
        self._scene_timeout = 0.0
        self._deadlines: dict[Connection, float] = {}
        self._processes: dict[Connection, BaseProcess] = {}
        fork = multiprocessing.get_context("fork")
        for _ in range(workers):
            ours, theirs = fork.Pipe()
            process = fork.Process(target=_serve, args=(theirs, [ours, *self._processes]))
            with theirs:
                process.start()
            self._processes[ours] = process

    def start(self, settings: WorkerSettings, scene_timeout: float) -> "ForkedPool":
        self._scene_timeout = scene_timeout
        for pipe in self._processes:
            self._send(pipe, Worker.start, settings, scene_timeout + SLACK_SECONDS)
        return self

    def describe(self) -> DatasetIdentity:
        while self._deadlines:
            self.identity = self._receive()[1]
        return cast(DatasetIdentity, self.identity)

    def check_stored(self, task: str) -> None:
        first = next(iter(self._processes))
        self._send(first, Worker.check_stored, task, self._scene_timeout + SLACK_SECONDS)
        self._receive()

    def run(self, units: Iterator[Unit]) -> Iterator[Update]:
        """Give each worker one unit at a time."""
        idle = list(self._processes)
        while True:
            while idle and (unit := next(units, None)):
                allowed = self._scene_timeout * len(unit.indices) + SLACK_SECONDS
                self._send(idle.pop(), _store, unit, allowed)
            if not self._deadlines:
                return
            pipe, uploads = self._receive()
            idle.append(pipe)
            for uploaded in uploads:
                retries = len(uploaded.setbacks) + uploaded.repeated_requests
                yield Update(uploaded.written, retries, scenes_in_hand=0)

    def salvage(self) -> Update:
        """Every shard that was stored has been passed on already."""
        return Update([], 0, 0)

    def close(self) -> None:
        for pipe, process in self._processes.items():
            Descendants(cast(int, process.pid)).kill()
            pipe.close()
            process.kill()
        for process in self._processes.values():
            process.join()

    def _send(self, pipe: Connection, method: Method, argument: object, allowed: float) -> None:
        self._deadlines[pipe] = time.monotonic() + allowed
        # A worker that has died is noticed when its answer is due.
        with suppress(OSError):
            pipe.send((method, argument))

    def _receive(self) -> tuple[Connection, Any]:
        left = min(self._deadlines.values()) - time.monotonic()
        # `wait` takes no more than 2**31 milliseconds.
        ready = wait(list(self._deadlines), min(max(left, 0), 2**21))
        if not ready:
            raise CilError(Reason.WORKER_LOST, "a worker stopped answering")
        pipe = cast(Connection, ready[0])
        del self._deadlines[pipe]
        try:
            answer = pipe.recv()
        except (EOFError, OSError):
            raise CilError(
                Reason.WORKER_LOST,
                "a worker died; the simulator may be crashing, or short of memory",
            ) from None
        if isinstance(answer, CilError):
            raise answer
        return pipe, answer


def _serve(pipe: Connection, inherited: list[Connection]) -> None:
    # With the driver's ends closed here, every worker sees it when the driver is killed.
    for other in inherited:
        other.close()
    serve(pipe)


def _store(worker: Worker, unit: Unit) -> list[Uploaded]:
    uploads = [worker.play_and_write(unit).uploaded]
    while sum(len(w.unit.indices) for u in uploads for w in u.written) < len(unit.indices):
        uploads.append(worker.flush().uploaded)
        for setback in uploads[-1].setbacks:
            log.warning("%s; trying again", setback)
    return uploads
