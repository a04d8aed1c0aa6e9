"""A command's result, and keeping standard output for it whatever a plug-in prints."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.visual.tables import Rows, tabulate


def print_table(heading: str, rows: Rows) -> None:
    headings, body = tabulate(rows)
    figures = (
        Column(each.replace(" ", "\n"), justify="right", overflow="fold") for each in headings
    )
    table = Table(Column(heading, overflow="fold"), *figures, box=None, pad_edge=False)
    for name, cells in body:
        table.add_row(str(name), *cells)
    # Task names and URIs are users' text, so nothing is read as markup.
    Console(markup=False, emoji=False, highlight=False).print(table)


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


def write_file(output: Path, data: bytes) -> None:
    with writing(output):
        output.write_bytes(data)


def end_results() -> None:
    """From here on, threads and exit handlers print to standard error."""
    # If the result can't be written, Python's own last flush says so.
    with suppress(OSError):
        sys.stdout.flush()
        os.dup2(2, 1)
