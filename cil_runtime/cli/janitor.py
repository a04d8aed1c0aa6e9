"""A watchdog process. If a `cil` command is killed, it ends the command's descendants."""

import atexit
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from cil_runtime.processes import Descendants

GRACE_SECONDS = 40
"""How long a workload that is told to stop may take to store what it has."""
POLL_SECONDS = 1


def start_janitor(spared: Sequence[int]) -> None:
    janitor = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *map(str, [os.getpid(), *spared])],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(janitor.wait)
    atexit.register(janitor.kill)


def _watch(owner: int, spared: Sequence[int]) -> None:
    descendants = Descendants(owner, [*spared, os.getpid()])
    while os.getppid() == owner:
        descendants.refresh()
        time.sleep(POLL_SECONDS)
    # A workload notices by itself that `cil run` has gone, and stops in good order.
    deadline = time.monotonic() + GRACE_SECONDS
    while any(map(_is_live_workload, descendants.known)) and time.monotonic() < deadline:
        time.sleep(0.2)
    descendants.kill()


def _is_live_workload(process: psutil.Process) -> bool:
    with suppress(psutil.Error, OSError):
        runs_cil = " ".join(process.cmdline()[1:]).startswith("-m cil_runtime.")
        return runs_cil and os.getpgid(process.pid) == process.pid
    return False


if __name__ == "__main__":
    _watch(int(sys.argv[1]), list(map(int, sys.argv[2:])))
