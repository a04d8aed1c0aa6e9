"""A worker in a child process, which takes calls over a pipe."""

import logging
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.generation.worker import Worker

log = logging.getLogger(__name__)

Method = Callable[[Worker, Any], object]


def serve(pipe: Connection) -> None:
    """Answer each `(method, argument)` with its result or a `CilError`, until the pipe closes."""
    worker = Worker()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(_answer(worker, *pipe.recv()))


def _answer(worker: Worker, method: Method, argument: object) -> object:
    try:
        return method(worker, argument)
    except CilError as error:
        if error.reason is Reason.SIMULATOR_FAILED:
            log.exception("on a worker:")
        return error
    except Exception as error:
        log.exception("on a worker:")
        return CilError(Reason.UNEXPECTED_ERROR, f"{type(error).__name__}: {error}")
