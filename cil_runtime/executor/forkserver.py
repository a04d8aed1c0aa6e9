"""Child processes that start in milliseconds, and that end with their parent.

They come from `multiprocessing`'s fork server, which imports the slow modules once.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import wait

from cil_runtime.processes import Descendants

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_DEFAULTS = _ONE_THREAD | {
    "PYTHONUNBUFFERED": "1",
    # A crash in native code then says which line of Python led to it.
    "PYTHONFAULTHANDLER": "1",
    # A file in the working directory must not stand in for a library.
    "PYTHONSAFEPATH": "1",
}
_ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
# A socket's path takes at most 103 bytes, and multiprocessing adds 32 to the temporary folder's.
_LONGEST_TEMPORARY_PATH = 71
# A shell waits for the parent to go, since a thread can't act while native code holds the GIL.
# It then ends the child's descendants, some of which may have left its group, and the group.
_WATCH = """
read -r _
if [ "$1" != 0 ]; then kill -TERM $PPID; sleep "$1"; fi
"$0" -c "from cil_runtime.processes import Descendants; Descendants($PPID, spared=[$$]).kill()"
kill -KILL 0
"""
# Starting a process reads the exit codes of all others, and each can be read only once.
_lock = threading.Lock()


def _unblock_endings() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDINGS)


# In the server: the user's program may ask it for processes too, which must hear these signals.
if signal.pthread_sigmask(signal.SIG_BLOCK, ()) >= _ENDINGS:
    os.register_at_fork(after_in_child=_unblock_endings)


def start_fork_server(preload: Iterable[str]) -> None:
    """Returns at once. A process has one server, so only the first call's modules are preloaded."""
    unset = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    with _lock, _main_module_hidden():
        forkserver.set_forkserver_preload([__name__, *preload])
        os.environ.update(unset)
        temporary = tempfile.gettempdir()
        if len(os.fsencode(temporary)) > _LONGEST_TEMPORARY_PATH:
            tempfile.tempdir = "/tmp"
        resource_tracker.ensure_running()
        # The server inherits the mask, and so outlasts a signal to this process's whole group.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
        try:
            forkserver.ensure_running()
        finally:
            tempfile.tempdir = temporary
            for name in unset:
                del os.environ[name]
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """multiprocessing runs the user's script again in each child, unless it has this name."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


class Child:
    """Runs `target(*arguments)` in a process group of its own, which Ctrl-C doesn't reach.

    The target returns its exit code. If this process dies the group is killed too: at once, or
    `grace` seconds after a SIGTERM.
    """

    def __init__(self, target: Callable[..., int], *arguments: object, grace: int = 0) -> None:
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_run, args=(_DEFAULTS | dict(os.environ), grace, target, arguments), daemon=True
        )
        with _lock, _main_module_hidden():
            self._process.start()
        assert self._process.pid
        self._pid, self.sentinel = self._process.pid, self._process.sentinel
        self.descendants = Descendants(self._pid)

    def wait(self, seconds: float | None) -> int | None:
        """The exit code, which is negative for a signal, or None after `seconds`."""
        wait([self.sentinel], seconds)
        with _lock:
            return self._process.exitcode

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        """End the process, and all that it started."""
        self.descendants.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        self._process.kill()
        self.wait(None)


def _run(
    environment: dict[str, str],
    grace: int,
    target: Callable[..., int],
    arguments: tuple[object, ...],
) -> None:
    os.setpgid(0, 0)
    _unblock_endings()
    os.environ.clear()
    os.environ.update(environment)
    # The parent mustn't wait for a daemon as it exits, but a simulator may start processes.
    multiprocessing.current_process().daemon = False
    parent = multiprocessing.parent_process()
    assert parent
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WATCH, sys.executable, str(grace)],
        stdin=parent.sentinel,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    code = 1
    try:
        code = target(*arguments)
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else 1
    except Exception:
        traceback.print_exc()
    finally:
        # Python would wait for whatever a plug-in has left running. The watcher goes last: once
        # its own child is killed, it kills this process, which must have done the rest by then.
        Descendants(os.getpid(), spared=[watcher.pid]).kill()
        Descendants(os.getpid()).kill()
        watcher.wait()
        os._exit(code)
