"""One worker in a process that can be killed, to ask about a simulator without starting Ray."""

import multiprocessing
import time
from typing import Any, cast

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets.manifest import DatasetIdentity
from cil_runtime.generation.serving import Method, serve
from cil_runtime.generation.worker import SLACK_SECONDS, Worker, WorkerSettings, hung, replaying
from cil_runtime.processes import Descendants, describe_exit


class SpawnedWorker:
    """Call `describe` first, and `close` in the end."""

    def __init__(self, settings: WorkerSettings, scene_timeout: float) -> None:
        self._settings = settings
        self._allowed = scene_timeout + SLACK_SECONDS
        spawn = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawn.Pipe()
        self._process = spawn.Process(target=serve, args=(theirs,))
        with theirs:
            self._process.start()

    def describe(self) -> DatasetIdentity:
        return cast(DatasetIdentity, self._ask(Worker.start, self._settings, "while starting"))

    def check_stored(self, task: str) -> None:
        self._ask(Worker.check_stored, task, replaying(task))

    def close(self) -> None:
        Descendants(cast(int, self._process.pid)).kill()
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _ask(self, method: Method, argument: object, activity: str) -> Any:
        deadline = time.monotonic() + self._allowed
        try:
            self._pipe.send((method, argument))
            while not self._pipe.poll(1):
                # A process that the simulator forked keeps the pipe open after a crash.
                if not self._process.is_alive():
                    raise EOFError
                if time.monotonic() > deadline:
                    raise hung(activity, self._allowed)
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(5)
            raise CilError(
                Reason.WORKER_LOST,
                f"the simulator's process {describe_exit(self._process.exitcode)} {activity}",
            ) from None
        if isinstance(answer, CilError):
            raise answer
        return answer
