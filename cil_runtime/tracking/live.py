"""Appends a run's curve points to a file, from which one process for each tracker sends them.

So nothing that a tracker or its library does can slow training down, fail it or change it.
"""

import logging
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import IO, Any

from cil_runtime.api.base import Struct
from cil_runtime.api.extras import needs_extra
from cil_runtime.api.tracking import TrackingSettings
from cil_runtime.runs.curves import Point

log = logging.getLogger(__name__)

FINISH_SECONDS = 30
# A pod that is told to stop has little time, and its checkpoint is already stored.
_STOP_SECONDS = 5
# Unless the user has set them. A request that fails is tried again by the sender.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
}


class TrackedRun(Struct):
    """The first line of the file."""

    settings: TrackingSettings
    key: str
    """The same for every attempt of one run."""
    name: str
    uri: str
    parameters: dict[str, Any]


def require_trackers(settings: TrackingSettings | None) -> None:
    for name in settings.to_json() if settings else ():
        if find_spec(name) is None:
            raise needs_extra("tracking", name)


@contextmanager
def tracking(run: TrackedRun | None) -> Iterator[Callable[[Point], None]]:
    """A function that takes each point. A run that ends with an error is marked as failed."""
    if run is None:
        yield lambda point: None
        return
    with tempfile.NamedTemporaryFile("wb", buffering=0, prefix="cil-") as file:
        _append(file, run)
        senders = {name: _start(name, file.name) for name in run.settings.to_json()}
        succeeded = False
        try:
            yield lambda point: _append(file, point)
            succeeded = True
        finally:
            _finish(senders, succeeded)


def _append(file: IO[bytes], line: Struct) -> None:
    with suppress(OSError):
        file.write(line.model_dump_json().encode() + b"\n")


def _start(name: str, path: str) -> Popen[bytes]:
    # -P: the folders `mlflow` and `wandb` in a working directory must not hide the libraries.
    command = [sys.executable, "-P", "-m", "cil_runtime.tracking", name, path]
    # A pod's working directory is read-only.
    env = _ENVIRONMENT | {"WANDB_DIR": tempfile.gettempdir()} | os.environ
    return Popen(command, bufsize=0, env=env, stdin=PIPE, stdout=DEVNULL, process_group=0)


def _finish(senders: dict[str, Popen[bytes]], succeeded: bool) -> None:
    deadline = time.monotonic() + (FINISH_SECONDS if succeeded else _STOP_SECONDS)
    for sender in senders.values():
        assert sender.stdin is not None
        with suppress(OSError), sender.stdin:
            sender.stdin.write(b"succeeded" * succeeded)
    for name, sender in senders.items():
        try:
            sender.wait(max(deadline - time.monotonic(), 0))
        except TimeoutExpired:
            log.warning("%s didn't take the last points in time; the stored curves have all", name)
            os.killpg(sender.pid, signal.SIGKILL)
            sender.wait()
