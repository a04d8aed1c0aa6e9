"""Workers on this machine, forked from `multiprocessing`'s fork server."""

import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from cil_runtime.executor.backend import Lost
from cil_runtime.executor.forkserver import Child, start_fork_server
from cil_runtime.executor.serving import Server
from cil_runtime.processes import describe_exit

# A worker that freezes half-way through a message would otherwise block its thread for ever.
_TRANSFER_TIMEOUT = struct.pack("ll", 60, 0)


class LocalBackend:
    def __init__(self, preload: Iterable[str]) -> None:
        start_fork_server([__name__, *preload])

    def start_worker(self) -> "_Process":
        return _Process()

    def explain_wait(self) -> str:
        return "waiting for a worker's process to start"

    def close(self) -> None:
        """The fork server stays, for the next executor."""


class _Process:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        for direction in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
            ours.setsockopt(socket.SOL_SOCKET, direction, _TRANSFER_TIMEOUT)
        self._pipe = Connection(ours.detach())
        with Connection(theirs.detach()) as far_end:
            try:
                self._child = Child(_serve, far_end)
            except (EOFError, OSError) as error:
                raise Lost(f"its process could not be forked: {error}") from error

    def send(self, request: bytes) -> None:
        try:
            self._pipe.send_bytes(request)
        except OSError:
            raise self._lost() from None

    def receive(self, seconds: float) -> bytes | None:
        # The pipe alone doesn't show a crash: a process that the simulator forked keeps it open.
        ready = wait([self._pipe, self._child.sentinel], seconds)
        if not ready:
            return None
        if self._pipe in ready:
            with suppress(EOFError, OSError):
                return self._pipe.recv_bytes()
        raise self._lost()

    def kill(self) -> None:
        self._child.kill()
        self._pipe.close()

    def _lost(self) -> Lost:
        code = self._child.wait(5)
        return Lost("it stopped answering" if code is None else f"it {describe_exit(code)}")


def _serve(pipe: Connection) -> int:
    server = Server()
    with suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(server.answer(pipe.recv_bytes()))
    return 0
