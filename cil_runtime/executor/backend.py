"""What an executor needs of a place to run workers in."""

from typing import Protocol


class Lost(Exception):
    """A worker has died. The message says how."""


class Link(Protocol):
    """One worker, which runs a `Server`. Only one thread uses it. Its methods may raise `Lost`."""

    def send(self, request: bytes) -> None: ...

    def receive(self, seconds: float) -> bytes | None:
        """The answer to the last request, or None if it hasn't come after `seconds`."""

    def kill(self) -> None: ...


class Backend(Protocol):
    def start_worker(self) -> Link: ...

    def explain_wait(self) -> str:
        """Why no worker has come up yet."""

    def close(self) -> None: ...
