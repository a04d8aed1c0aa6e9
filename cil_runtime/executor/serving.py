"""The worker's side of an executor: it builds one object, and answers calls on it."""

import logging
import pickle
import time
import traceback
from collections.abc import Callable, Generator
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]

from cil_runtime.api.errors import CilError, Reason

REPORT_SECONDS = 0.5
"""Steps that follow each other faster than this don't each cost a round trip."""


class Step(NamedTuple):
    """What a long call is about to do. Such a call is a generator, and returns its result.

    Each `yield` evaluates to whether the call is a repeat, after it was lost with another worker.
    """

    activity: str
    """Follows "the simulator hung", as in "while starting"."""
    seconds: float
    """If the next step takes longer to come, the worker counts as hung."""
    progress: Any = None


def encode(*message: object) -> bytes:
    """Functions and classes from a script or a notebook travel by value."""
    return bytes(cloudpickle.dumps(message))


def decode_answer(answer: bytes) -> Any:
    """Log what the worker logged, and return its result or raise its error."""
    result, records = pickle.loads(answer)
    for record in records:
        logging.getLogger(record.name).handle(record)
    if isinstance(result, CilError):
        raise result
    return result


class Server:
    """A request is `encode(method, *arguments)`, for one of the methods below `answer`."""

    def __init__(self) -> None:
        self._records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        logging.getLogger().addHandler(QueueHandler(self._records))

    def answer(self, request: bytes) -> bytes:
        try:
            method, *arguments = pickle.loads(request)
            return self._with_records(method(self, *arguments))
        except Exception as error:
            unexpected = CilError(Reason.UNEXPECTED_ERROR, f"{type(error).__name__}: {error}")
            failure = error if isinstance(error, CilError) else unexpected
            failure.add_note(f"On a worker: {traceback.format_exc()}")
            return self._with_records(failure)

    def greet(self) -> None:
        """An answer shows that the worker has been given a CPU."""

    def build(self, factory: Callable[..., object], *arguments: object) -> None:
        self._object = factory(*arguments)

    def call(self, function: Callable[..., object], *arguments: object) -> object:
        """The result, or the first step of a generator."""
        result = function(self._object, *arguments)
        if not isinstance(result, Generator):
            return result
        self._steps = result
        return self.resume(None, None)

    def resume(self, repeated: bool | None, seconds: float | None) -> object:
        """Go on to the result, or to a step that the caller needs to hear of."""
        next_report = time.monotonic() + REPORT_SECONDS
        try:
            while True:
                step = self._steps.send(repeated)
                # A repeat reports every step, so that a second loss names the one to blame.
                if repeated or step.seconds != seconds or time.monotonic() > next_report:
                    return step
        except StopIteration as end:
            return end.value

    def _with_records(self, result: object) -> bytes:
        return encode(result, [self._records.get() for _ in range(self._records.qsize())])
