"""One training attempt, in a child process that is either the only rank or the ranks' launcher."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

from cil_runtime.executor.forkserver import Child
from cil_runtime.messages.job import TrainingJob
from cil_runtime.reporting.logs import parse_log_record
from cil_runtime.reporting.reporter import run_workload
from cil_runtime.training.__main__ import run_rank

# How long ranks that are told to stop may take to write a checkpoint.
_GRACE_SECONDS = 40
# As in a shell, an exit code above this stands for a signal.
_SIGNALLED = 128


def train(job: TrainingJob, show: Callable[[str], None]) -> tuple[int, Sequence[str]]:
    """Returns the exit code, which is negative for a signal, and the diagnostics.

    The ranks' log lines and whatever they print go to `show`. The diagnostics are the rest of their
    standard error, mostly about a failure that the report already explains.
    """
    diagnostics: deque[str] = deque(maxlen=200)

    def sort(line: str) -> None:
        record = parse_log_record(line)
        if record and not record.is_error:
            show(record.as_text())
        else:
            diagnostics.append(record.as_text() if record else line)

    (stdout, stdout_reader), (stderr, stderr_reader) = _pipe_to(show), _pipe_to(sort)
    with stdout, stderr:
        child = Child(_attempt, job, stdout, stderr, grace=_GRACE_SECONDS)
    try:
        while (code := child.wait(1)) is None:
            # Ranks and a plug-in's processes leave the group, and would outlive a killed parent.
            child.descendants.refresh()
    except KeyboardInterrupt:
        # A second Ctrl-C cuts this short.
        child.terminate()
        child.wait(_GRACE_SECONDS)
        raise
    finally:
        child.kill()
        for reader in (stdout_reader, stderr_reader):
            reader.join(timeout=2)
    return _SIGNALLED - code if code - _SIGNALLED in signal.valid_signals() else code, diagnostics


def _pipe_to(consume: Callable[[str], None]) -> tuple[Connection, threading.Thread]:
    def forward() -> None:
        with ours, open(ours.fileno(), errors="replace", closefd=False) as lines:
            for line in lines:
                consume(line.rstrip("\n"))

    ours, theirs = multiprocessing.Pipe(duplex=False)
    reader = threading.Thread(target=forward, daemon=True)
    reader.start()
    return theirs, reader


def _attempt(job: TrainingJob, stdout: Connection, stderr: Connection) -> int:
    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    os.environ.update(job.to_env())
    ranks = job.spec.workers.replicas * job.spec.workers.ranks_per_pod
    return run_workload(TrainingJob, run_rank) if ranks == 1 else _launch(job, ranks)


def _launch(job: TrainingJob, ranks: int) -> int:
    """Start the ranks as torchrun does on a cluster, but on loopback."""
    from torch.distributed import TCPStore  # type: ignore[attr-defined]
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(name, "lo0" if sys.platform == "darwin" else "lo")
    # The launcher's store would listen on every interface, but shares one that is there already.
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = TCPStore(
        host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
    )
    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=ranks,
        run_id=job.name,
        rdzv_backend="static",
        rdzv_endpoint=f"{host}:{store.port}",
        rdzv_configs={"rank": 0},
        max_restarts=0,
        logs_specs=DefaultLogsSpecs(log_dir=job.report.folder),
    )
    try:
        elastic_launch(config, sys.executable)("-m", "cil_runtime.training")
    except ChildFailedError as error:
        # A signal is negative, and explains why the other ranks have failed.
        code = min(failure.exitcode for failure in error.failures.values())
        return _SIGNALLED - code if code < 0 else code
    return 0
