"""One attempt as a child process: how it is started, followed and stopped."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

from cil_runtime.messages.job import DatasetJob, Job
from cil_runtime.reporting.logs import parse_log_record

# torchrun gives its ranks 30 s to write a checkpoint.
_GRACE_SECONDS = 40
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Workload:
    """A running attempt. Its log lines and whatever it prints go to `show`.

    The rest of its standard error, mostly torchrun's account of a failure that the report already
    explains, is kept in `diagnostics`.
    """

    def __init__(
        self,
        command: list[str],
        variables: dict[str, str],
        show: Callable[[str], None],
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.diagnostics: deque[str] = deque(maxlen=200)
        self._show = show
        self._process = subprocess.Popen(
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
        self._readers = [
            threading.Thread(target=_forward, args=pair, daemon=True)
            for pair in ((self._process.stdout, show), (self._process.stderr, self._sort))
        ]
        for reader in self._readers:
            reader.start()

    def wait(self, seconds: float) -> int | None:
        """The exit code, or None if it is still running after `seconds`."""
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def stop(self) -> None:
        """End the attempt and all that it started. A second Ctrl-C cuts the grace period short."""
        # torchrun puts each rank in a process group of its own.
        descendants: list[psutil.Process] = []
        try:
            if self._process.poll() is None:
                descendants = psutil.Process(self._process.pid).children(recursive=True)
            self._process.terminate()
            self.wait(_GRACE_SECONDS)
        finally:
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            for reader in self._readers:
                reader.join(timeout=2)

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
    workload = Workload(_command(job), environment(ray_address) | job.to_env(), show)
    try:
        yield workload
    finally:
        workload.stop()


def _forward(lines: Iterable[str], consume: Callable[[str], None]) -> None:
    for line in lines:
        consume(line.rstrip("\n"))


def _command(job: Job) -> list[str]:
    if isinstance(job, DatasetJob):
        return [sys.executable, "-m", "cil_runtime.generation"]
    ranks = job.spec.workers.replicas * job.spec.workers.ranks_per_pod
    return [
        *(sys.executable, "-m", "torch.distributed.run"),
        *("--nnodes=1", f"--nproc-per-node={ranks}"),
        # Port 0 is any free one, so that runs can go side by side.
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
        *("-m", "cil_runtime.training"),
    ]


def environment(ray_address: str | None = None) -> dict[str, str]:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    defaults = _ONE_THREAD | {
        "PYTHONUNBUFFERED": "1",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        # A file in the working directory must not stand in for a module, as `-m` would let it.
        "PYTHONSAFEPATH": "1",
    }
    # Only the flag sends work to another Ray cluster, never a variable left in the shell.
    inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    return defaults | inherited | ({"RAY_ADDRESS": ray_address} if ray_address else {})
