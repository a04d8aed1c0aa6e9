"""Classified failures: the reason decides whether a retry can help, and is shown in status."""

import difflib
from collections.abc import Iterable
from enum import StrEnum

from pydantic_core import ErrorDetails


class Reason(StrEnum):
    """Why a workload or a command failed."""

    INVALID_SETTINGS = "InvalidSettings"
    MISSING_EXTRA = "MissingExtra"
    ACCESS_DENIED = "AccessDenied"
    NOT_FOUND = "NotFound"
    FINGERPRINT_MISMATCH = "FingerprintMismatch"
    SCHEMA_MISMATCH = "SchemaMismatch"
    UNSUPPORTED_FORMAT = "UnsupportedFormat"
    DAMAGED_DATA = "DamagedData"
    NOT_REPRODUCIBLE = "NotReproducible"
    SIMULATOR_FAILED = "SimulatorFailed"
    NETWORK_FAILED = "NetworkFailed"
    ALGORITHM_FAILED = "AlgorithmFailed"
    NON_FINITE_LOSS = "NonFiniteLoss"
    STORAGE_UNAVAILABLE = "StorageUnavailable"
    CONCURRENT_WRITER = "ConcurrentWriter"
    WORKER_LOST = "WorkerLost"
    INTERRUPTED = "Interrupted"
    UNEXPECTED_ERROR = "UnexpectedError"

    @property
    def retryable(self) -> bool:
        return self in _RETRYABLE


_RETRYABLE = {
    Reason.STORAGE_UNAVAILABLE,
    Reason.CONCURRENT_WRITER,
    Reason.WORKER_LOST,
    Reason.INTERRUPTED,
    Reason.UNEXPECTED_ERROR,
}


class CilError(Exception):
    """A failure whose message is written for the user."""

    def __init__(self, reason: Reason, message: str) -> None:
        # Both go to the base class so that the error survives the trip from a Ray worker.
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The end of a message about a misspelt name: `; did you mean 'x'?`, or nothing."""
    nearest = difflib.get_close_matches(word, list(valid), n=1, cutoff=0.4)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def field_of(problem: ErrorDetails) -> str:
    """Where pydantic found a problem, as in `spec.tasks[0]`. Empty for the value as a whole."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    return "".join(parts).removeprefix(".")


def describe(problem: ErrorDetails) -> str:
    """A problem that pydantic found, as `field: what is wrong`. It never quotes the value."""
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{field}: {message}" if (field := field_of(problem)) else message
