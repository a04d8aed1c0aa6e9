"""Workers on this machine, forked from `multiprocessing`'s fork server."""

import select
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress

from cil_runtime.executor.backend import Lost
from cil_runtime.executor.forkserver import Child, start_fork_server
from cil_runtime.executor.serving import Server
from cil_runtime.processes import describe_exit

# A worker that freezes half-way through a message would otherwise block its thread for ever.
_TRANSFER_TIMEOUT = struct.pack("ll", 60, 0)
_BUFFER_BYTES = 2**20
_LENGTH = struct.Struct("Q")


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
        self._socket, far_end = socket.socketpair()
        for direction in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, direction, _TRANSFER_TIMEOUT)
        for end in (self._socket, far_end):
            end.setblocking(True)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        with far_end:
            try:
                self._child = Child(_serve, far_end)
            except (EOFError, OSError) as error:
                raise Lost(f"its process could not be forked: {error}") from error
        self._events = select.poll()
        self._events.register(self._socket, select.POLLIN)
        # The socket alone doesn't show a crash: a process that the simulator forked keeps it open.
        self._events.register(self._child.sentinel, select.POLLIN)

    def send(self, request: bytes) -> None:
        try:
            _send(self._socket, request)
        except OSError:
            raise self._lost() from None

    def receive(self, seconds: float) -> bytes | None:
        ready = dict(self._events.poll(seconds * 1000))
        if not ready:
            return None
        if self._socket.fileno() in ready:
            with suppress(EOFError, OSError):
                return _receive(self._socket)
        raise self._lost()

    def kill(self) -> None:
        self._child.kill()
        self._socket.close()

    def _lost(self) -> Lost:
        code = self._child.wait(5)
        return Lost("it stopped answering" if code is None else f"it {describe_exit(code)}")


def _serve(parent: socket.socket) -> int:
    server = Server()
    with suppress(EOFError, OSError):
        while True:
            _send(parent, server.answer(_receive(parent)))
    return 0


def _send(to: socket.socket, message: bytes) -> None:
    to.sendall(_LENGTH.pack(len(message)) + message)


def _receive(source: socket.socket) -> bytes:
    return _read(source, *_LENGTH.unpack(_read(source, _LENGTH.size)))


def _read(source: socket.socket, size: int) -> bytes:
    """Usually one system call. multiprocessing's pipes take several, and each waits for the GIL."""
    data = b""
    while len(data) < size:
        if not (more := source.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += more
    return data
