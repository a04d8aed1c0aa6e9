"""Keeps standard output for a command's result, whatever a plug-in or its native code prints."""

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Processes that are started meanwhile keep printing to standard error afterwards."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        # `sys.__stdout__` and the C library each have a buffer of their own.
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(results, 1)
        os.close(results)


def computed_quietly(results: Iterable[T]) -> Iterator[T]:
    """For a command that prints each result as soon as it has it."""
    pending = iter(results)
    while True:
        with prints_to_stderr():
            try:
                result = next(pending)
            except StopIteration:
                return
        yield result


def end_results() -> None:
    """From here on, threads and exit handlers print to standard error."""
    # If the result can't be written, Python's own last flush says so.
    with suppress(OSError):
        sys.stdout.flush()
        os.dup2(2, 1)
