"""Copies of an environment as processes. A fork has all of its state, whatever the engine.

They descend from a new interpreter that holds nothing but the environment, so a fork is quick and
no thread is lost in it. Each has a socket of its own to the caller, and ends when that closes.
"""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.plugins import PROVIDED
from cil_runtime.simulators.gymnasium.environment import Environment
from cil_runtime.simulators.gymnasium.histories import Copy

_PR_SET_CHILD_SUBREAPER = 36


class Family:
    """The first process, and with it all the others, which end when nothing refers to this."""

    patience: float | None = 120
    """The seconds to wait for an answer. A fork that lost a library's thread never gives one.
    Unset it once forks have been seen to work.
    """

    def __init__(self, socket: Connection) -> None:
        self._owner = os.getpid()
        self._first = subprocess.Popen(
            [sys.executable, "-c", f"import {__name__} as forks; forks.serve({socket.fileno()})"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(each or "." for each in sys.path)},
            pass_fds=[socket.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=2,
            process_group=0,
        )

    def __del__(self) -> None:
        # Once it has been waited for, its number may be another's.
        if self._owner == os.getpid() and self._first.poll() is None:
            os.killpg(self._first.pid, signal.SIGKILL)
            self._first.wait()


class Process(Copy):
    def __init__(self, family: Family, socket: Connection) -> None:
        self.family, self._socket = family, socket

    @classmethod
    def of(cls, environment: Environment, remembers: bool) -> "Process":
        """The first, with an environment like this one."""
        settings, (ours, theirs) = environment.settings, Pipe()
        with theirs:
            first = cls(Family(theirs), ours)
        # The caller may have registered it, in a module that the new interpreter can't import.
        known = gymnasium.registry | PROVIDED
        names = known.keys() & {settings.environment, settings.make, settings.expert}
        provided = {name: known[name] for name in names}
        ours.send_bytes(cloudpickle.dumps((settings, provided, remembers, environment.short_seeds)))
        first._answer()
        return first

    def call(self, method: str, *arguments: Any) -> Any:
        self._socket.send((method, arguments))
        return self._answer()

    def branch(self) -> "Process":
        ours, theirs = Pipe()
        with theirs:
            self._socket.send(("branch", ()))
            send_handle(self._socket, theirs.fileno(), 0)
        return Process(self.family, ours)

    def _answer(self) -> Any:
        if (seconds := self.family.patience) and not self._socket.poll(seconds):
            raise TimeoutError(f"a fork of it gave no answer in {seconds} s")
        try:
            result = self._socket.recv()
        except (EOFError, OSError):
            raise RuntimeError("a fork of it crashed, or there was no room for one") from None
        if isinstance(result, Exception):
            raise result
        return result


def serve(descriptor: int) -> None:
    """The first process. It adopts the forks whose parents have ended, so none is left a zombie."""
    socket, first = Connection(descriptor), os.getpid()
    try:
        settings, provided, remembers, short_seeds = socket.recv()
        PROVIDED.update(provided)
        environment = Environment(settings, copied=remembers, short_seeds=short_seeds)
        if remembers:
            environment.warm_up()
        if threading.active_count() > 1:
            raise RuntimeError("it runs threads, which a fork would lose")
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    except Exception as error:
        socket.send(_portable(error))
        return
    socket.send(None)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Or a collection would touch, and so copy, every page that the forks share.
    gc.freeze()
    with suppress(EOFError, OSError):
        while True:
            method, arguments = socket.recv()
            if method != "branch":
                socket.send(_called(environment, method, arguments))
                continue
            own = Connection(recv_handle(socket))
            if os.fork() == 0:
                socket, own = own, socket
            own.close()
    if os.getpid() == first:
        with suppress(ChildProcessError):
            os.wait()
    os._exit(0)


def _called(environment: Environment, method: str, arguments: tuple[Any, ...]) -> Any:
    try:
        if method == "reset" and "torch" in sys.modules:
            sys.modules["torch"].manual_seed(*arguments)
        return getattr(environment, method)(*arguments)
    except Exception as error:
        return _portable(error)


def _portable(error: Exception) -> Exception:
    if isinstance(error, CilError):
        return error
    return CilError(Reason.SIMULATOR_FAILED, f"{type(error).__name__}: {error}")
