"""One attempt as child processes: how they are started, followed and stopped."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from cil_runtime.cli.janitor import GRACE_SECONDS, POLL_SECONDS
from cil_runtime.messages.job import DatasetJob, Job
from cil_runtime.processes import Descendants
from cil_runtime.reporting.logs import parse_log_record

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# Set in the shell when `cil run` is itself started by torchrun, a Ray job or a scheduler.
_LAUNCHER_VARIABLES = {
    *("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE"),
    *("NODE_RANK", "ROLE_NAME", "ROLE_RANK", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
    *("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_JOB_ID", "RAY_RAYLET_PID"),
    *("RAY_NAMESPACE", "RAY_RUNTIME_ENV", "RAY_RUNTIME_ENV_HOOK"),
}
_LAUNCHER_PREFIXES = ("PET_", "TORCHELASTIC_")


class Workload:
    """A running attempt: one process for each of `environments`.

    Their log lines and whatever they print go to `show`. The rest of their standard error, mostly
    about a failure that the report already explains, is kept in `diagnostics`.
    """

    def __init__(
        self,
        command: list[str],
        environments: Sequence[dict[str, str]],
        show: Callable[[str], None],
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.diagnostics: deque[str] = deque(maxlen=200)
        self._show = show
        self._processes = [
            subprocess.Popen(
                command,
                env=variables,
                pass_fds=pass_fds,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                # Ctrl-C reaches `cil run` alone, which then stops the workload in good order.
                process_group=0,
            )
            for variables in environments
        ]
        self._descendants = [Descendants(process.pid) for process in self._processes]
        self._next_refresh = 0.0
        self._readers = [
            threading.Thread(target=_forward, args=pair, daemon=True)
            for process in self._processes
            for pair in ((process.stdout, show), (process.stderr, self._sort))
        ]
        for reader in self._readers:
            reader.start()

    def wait(self, seconds: float) -> int | None:
        """0 once all have succeeded, the exit code of a failure, or None after `seconds`."""
        self._note_descendants()
        self._wait_for_all(seconds)
        codes = [process.poll() for process in self._processes]
        # A signal is negative, and explains why the other ranks have failed.
        return min(filter(None, codes), default=None if None in codes else 0)

    def stop(self) -> None:
        """End the attempt and all that it started. A second Ctrl-C cuts the grace period short."""
        try:
            for process, descendants in zip(self._processes, self._descendants, strict=True):
                descendants.refresh()
                process.terminate()
            self._wait_for_all(GRACE_SECONDS)
        finally:
            for process, descendants in zip(self._processes, self._descendants, strict=True):
                descendants.kill()
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            for reader in self._readers:
                reader.join(timeout=2)

    def _wait_for_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with suppress(subprocess.TimeoutExpired):
            for process in self._processes:
                process.wait(deadline - time.monotonic())

    def _note_descendants(self) -> None:
        """Ray's processes and a plug-in's leave the process group, and outlive a killed parent."""
        if time.monotonic() > self._next_refresh:
            self._next_refresh = time.monotonic() + POLL_SECONDS
            for descendants in self._descendants:
                descendants.refresh()

    def _sort(self, line: str) -> None:
        record = parse_log_record(line)
        if record is None:
            self.diagnostics.append(line)
        elif record.is_error:
            self.diagnostics.append(record.as_text())
        else:
            self._show(record.as_text())


@contextmanager
def started(job: Job, ray_address: str | None, show: Callable[[str], None]) -> Iterator[Workload]:
    shared = environment(ray_address) | job.to_env()
    with ExitStack() as stack:
        if isinstance(job, DatasetJob):
            module, environments = "cil_runtime.generation", [shared]
        else:
            size = job.spec.workers.replicas * job.spec.workers.ranks_per_pod
            port = stack.enter_context(_reserved_port())
            shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
            module = "cil_runtime.training"
            environments = [shared | rank_variables(rank, size) for rank in range(size)]
        workload = Workload([sys.executable, "-m", module], environments, show)
        stack.callback(workload.stop)
        yield workload


def rank_variables(rank: int, size: int) -> dict[str, str]:
    """As torchrun sets them. Without it in between, a rank's exit status reaches `cil run`."""
    values = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
    return {name: str(value) for name, value in values.items()}


@contextmanager
def _reserved_port() -> Iterator[int]:
    """Bound but not listening, so that rank 0 can listen on it and no other run is given it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def _forward(lines: Iterable[str], consume: Callable[[str], None]) -> None:
    for line in lines:
        consume(line.rstrip("\n"))


def environment(ray_address: str | None = None) -> dict[str, str]:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    defaults = _ONE_THREAD | {
        "PYTHONUNBUFFERED": "1",
        # A crash in native code then says which line of Python led to it.
        "PYTHONFAULTHANDLER": "1",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        # A file in the working directory must not stand in for a module, as `-m` would let it.
        "PYTHONSAFEPATH": "1",
    }
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in _LAUNCHER_VARIABLES and not name.startswith(_LAUNCHER_PREFIXES)
    }
    return defaults | inherited | ({"RAY_ADDRESS": ray_address} if ray_address else {})
