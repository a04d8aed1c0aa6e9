"""Starts a loop's attempts as forks of one template process, without Ray or a new interpreter."""

import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cil_runtime.cli.local.process import Workload, environment
from cil_runtime.messages.job import DatasetJob, Job


class Template:
    """Starts the template process and sends it jobs. It is closed if an attempt fails."""

    def __init__(self) -> None:
        self._show: Callable[[str], None] = print
        self._code: int | None = None
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = Workload(
                [sys.executable, "-m", "cil_runtime.cli.local.template", str(theirs.fileno())],
                [environment()],
                lambda line: self._show(line),
                pass_fds=[theirs.fileno()],
            )

    @property
    def diagnostics(self) -> deque[str]:
        return self._process.diagnostics

    @property
    def closed(self) -> bool:
        return self._pipe.closed

    @contextmanager
    def started(self, job: Job, show: Callable[[str], None]) -> Iterator["Template"]:
        self._show, self._code = show, None
        self.diagnostics.clear()
        try:
            # If the template has died, `wait` says so.
            with suppress(OSError):
                self._pipe.send(job)
            yield self
        finally:
            if self._code != 0:
                self.close()

    def wait(self, seconds: float) -> int | None:
        """The attempt's exit code, or None if it is still running after `seconds`."""
        try:
            self._code = self._pipe.recv() if self._pipe.poll(seconds) else None
        except (EOFError, OSError):
            self._code = self._process.wait(seconds)
        return self._code

    def close(self) -> None:
        if not self.closed:
            self._pipe.close()
            self._process.stop()


class Templates:
    """Keeps one template alive for as long as a loop runs."""

    def __init__(self, ray_address: str | None) -> None:
        self._own_ray = ray_address is None
        self._template: Template | None = None

    def template_for(self, job: Job) -> Template | None:
        """None if the job needs new processes: for several ranks, another Ray cluster or a retry.

        A retry uses Ray because Ray replaces a lost worker, and a forked pool doesn't.
        """
        if isinstance(job, DatasetJob):
            suitable = self._own_ray
        else:
            suitable = job.spec.workers.replicas * job.spec.workers.ranks_per_pod == 1
        if not suitable or job.attempt > 1:
            return None
        if self._template is None or self._template.closed:
            self._template = Template()
        return self._template

    def close(self) -> None:
        if self._template:
            self._template.close()
