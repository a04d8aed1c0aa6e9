"""Ending a process without leaving anything behind, whatever a plug-in has started in it."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

import psutil

# How long exit handlers may take before the process counts as blocked.
_EXIT_SECONDS = 3


class Descendants:
    """A process's descendants. Those seen once are found even after their parent has died."""

    def __init__(self, pid: int, spared: Iterable[int] = ()) -> None:
        self._root = _existing([pid])
        self._spared = _existing(spared)
        self.known: set[psutil.Process] = set()

    def refresh(self) -> None:
        self.known = {process for process in self.known if process.is_running()}
        self.known |= _below(self._root) - self._spared - _below(self._spared)

    def kill(self) -> None:
        self.refresh()
        for process in self.known | _below(self.known):
            with suppress(psutil.Error):
                process.kill()


def _existing(pids: Iterable[int]) -> set[psutil.Process]:
    found = set()
    for pid in pids:
        with suppress(psutil.Error):
            found.add(psutil.Process(pid))
    return found


def _below(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return found


class CleanExit:
    """Make one before any plug-in is loaded. What is started after that ends with this process."""

    def __init__(self) -> None:
        # A shell leaves its own children to the command, as in `cil run > >(tee log)`.
        inherited = [child.pid for child in psutil.Process().children()]
        self._descendants = Descendants(os.getpid(), inherited)
        # Handlers run in reverse order, so a plug-in's own get their turn first.
        atexit.register(self._descendants.kill)

    def begin(self, code: int) -> None:
        """Exit with `code` in a few seconds if Python is still waiting for a thread or a child."""
        timer = threading.Timer(_EXIT_SECONDS, self._force, [code])
        timer.daemon = True
        timer.start()

    def _force(self, code: int) -> None:
        self._descendants.kill()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(code)


def describe_exit(code: int | None) -> str:
    """How a process ended, to follow its name in a sentence. A negative code is a signal."""
    if code is None or code >= 0:
        return f"ended with exit code {code}"
    name = {each.value: each.name for each in signal.Signals}.get(-code, f"signal {-code}")
    if -code == signal.SIGKILL:
        return f"was killed by {name} (most likely the machine ran out of memory)"
    return f"was killed by {name} ({signal.strsignal(-code)})"
