"""Keeps standard output for a command's result, whatever a plug-in or its native code prints."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from cil_runtime.api.errors import CilError, Reason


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


@contextmanager
def writing(output: Path) -> Iterator[None]:
    """Makes the folder that `output` is in, and names `output` if it can't be written."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise CilError(Reason.INVALID_SETTINGS, f"can't write {output}: {error}") from error
    print(f"wrote {output}", file=sys.stderr)


def end_results() -> None:
    """From here on, threads and exit handlers print to standard error."""
    # If the result can't be written, Python's own last flush says so.
    with suppress(OSError):
        sys.stdout.flush()
        os.dup2(2, 1)
