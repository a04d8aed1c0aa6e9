"""Progress on standard error: bars on a terminal, an occasional line anywhere else."""

import time
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from cil_runtime.api.resources import Key
from cil_runtime.messages.report import Report

_SECONDS_BETWEEN_LINES = 15


class Display:
    """Shows one resource's progress, with log lines passing above it."""

    def __init__(self, key: Key) -> None:
        self._key = key
        self._console = Console(stderr=True)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task(f"{key} starting", total=None, detail="")
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._bar.live.stop()

    def line(self, text: str) -> None:
        self._console.out(text, highlight=False)

    def update(self, report: Report) -> None:
        details = []
        if report.training and report.training.loss is not None:
            details.append(f"loss {report.training.loss:.3f}")
        if report.seconds_left is not None:
            details.append(f"{timedelta(seconds=report.seconds_left)} left")
        title, detail = f"{self._key} {report.stage}", ", ".join(details)
        self._bar.update(
            self._task,
            description=title,
            completed=report.done,
            total=report.total or None,
            detail=detail,
        )
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.line(f"{title} {report.done}/{report.total} {detail}".rstrip())
