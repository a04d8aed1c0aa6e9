"""Training for tests: in this process, as forked ranks that can be killed, or under torchrun."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import forkserver
from pathlib import Path
from threading import Event

import torch
import torch.distributed as dist

from cil_runtime.api.location import Location
from cil_runtime.api.training import TrainingSpec
from cil_runtime.messages.job import ReportTarget, TrainingJob
from cil_runtime.messages.report import Report, read_report
from cil_runtime.ranks import Ranks
from cil_runtime.reporting.channels import FolderChannel
from cil_runtime.reporting.reporter import Reporter, run_workload
from cil_runtime.runs.checkpoint import Checkpoint
from cil_runtime.runs.record import open_run
from cil_runtime.training.__main__ import run_rank
from cil_runtime.training.trainer import train

# Importing torch takes seconds and a fork takes none, so tests can afford to start many ranks.
FORKS = multiprocessing.get_context("forkserver")
_RANKS = [
    "cil_runtime.training.trainer",
    "torch._dynamo",
    "tensorboard.summary.writer.record_writer",
]
# A process has one fork server, and an earlier test's executor may be the one to start it.
_set_preload = forkserver.set_forkserver_preload
forkserver.set_forkserver_preload = lambda modules: _set_preload([*modules, *_RANKS])
FORKS.set_forkserver_preload([])
_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def _location(where) -> Location:
    return where if isinstance(where, Location) else Location(uri=str(where))


def training_job(where, *datasets, init_from=None, **spec) -> TrainingJob:
    """A small job without an evaluation. `spec` overrides fields of the spec, in snake_case."""
    defaults = {
        "epochs": 2,
        "model": {"hidden": 8},
        "sampler": {"lanes": 3, "window": 4},
        "validation": {"checks": 1, "fraction": 0.25},
        "evaluation": {"episodes_per_task": 0},
    }
    places = [_location(dataset) for dataset in datasets]
    references = [{"uri": place.uri} for place in places]
    return TrainingJob(
        name="test",
        spec=TrainingSpec(**defaults | spec, datasets=references, storage=_location(where)),
        datasets=places,
        init_from=init_from and _location(init_from),
    )


class _StoppingReporter(Reporter):
    def __init__(self, stop_at):
        super().__init__()
        self.stop, self._stop_at = Event(), stop_at

    def progress(self, stage, done, total):
        super().progress(stage, done, total)
        if (stage, done) == self._stop_at:
            self.stop.set()


def train_here(job: TrainingJob, stop_at: tuple[str, int] | None = None) -> Report:
    """Train on one rank, asking it to stop once it reports the stage and the count in `stop_at`."""
    reporter = _StoppingReporter(stop_at)
    reporter.result(train(job, reporter, Ranks(), reporter.stop))
    return reporter.report(finished=True)


def latest_checkpoint(job: TrainingJob) -> Checkpoint:
    run = open_run(job.spec.storage)
    return Checkpoint.read(run.store, run.record.checkpoints[-1])


@dataclass(frozen=True)
class Signal:
    """A fault: one rank signals itself when it reports this progress."""

    number: int
    done: int
    stage: str = "training"
    rank: int = 0

    def __call__(self, rank):
        report = Reporter.progress

        def progress(reporter, stage, done, total):
            report(reporter, stage, done, total)
            if (rank, stage) == (self.rank, self.stage) and done >= self.done:
                os.kill(os.getpid(), self.number)

        Reporter.progress = progress


@dataclass(frozen=True)
class KillBeforeChange:
    """A fault: SIGKILL just before a file of the run is put in place or deleted, the nth time."""

    folder: Path
    nth: int

    def __call__(self, rank):
        changes = iter(range(1, sys.maxsize))

        def audit(event, arguments):
            changing = event in {"os.rename", "os.remove"} and os.path.exists(arguments[0])
            if changing and self.folder in Path(arguments[0]).parents and next(changes) == self.nth:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(audit)


def refuse_newer_ddp_arguments(rank):
    """A fault: DDP lacks the arguments that came after torch 2.9."""
    ddp = torch.nn.parallel.DistributedDataParallel
    newer, build = {"bucket_cap_mb_list", "batched_grad_copy", "forward_sync_buffers"}, ddp.__init__

    def older(self, module, **arguments):
        if unknown := newer & arguments.keys():
            raise TypeError(f"unexpected keyword arguments {unknown}")
        build(self, module, **arguments)

    ddp.__init__ = older


def _rank(environment, fault):
    os.environ.update(environment)
    if fault:
        fault(int(environment["RANK"]))
    sys.exit(run_workload(TrainingJob, run_rank))


def train_on_ranks(job: TrainingJob, size: int, fault=None) -> Report | None:
    """Run the workload's entry point in `size` processes, set up as torchrun would, to its end."""
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    with tempfile.TemporaryDirectory() as folder:
        shared = _LOOPBACK | _reporting_to(job, folder).to_env()
        shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port)}
        shared |= {"WORLD_SIZE": str(size), "TORCHELASTIC_USE_AGENT_STORE": "True"}
        environments = [shared | {"RANK": str(n), "LOCAL_RANK": str(n)} for n in range(size)]
        ranks = [FORKS.Process(target=_rank, args=(each, fault)) for each in environments]
        for rank in ranks:
            rank.start()
        try:
            for rank in ranks:
                rank.join()
        finally:
            for rank in ranks:
                rank.kill()
        return read_report(FolderChannel(Path(folder)).read(), job.attempt)


def _reporting_to(job: TrainingJob, folder) -> TrainingJob:
    return job.model_copy(update={"report": ReportTarget(folder=str(folder))})


@contextmanager
def torchrun(job: TrainingJob, report: Path, *flags: str, env=None):
    """The real launcher. `flags` say how many processes, and without a port, on one node."""
    report.mkdir(exist_ok=True)
    if not any(flag.startswith("--master-port") for flag in flags):
        flags += ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    process = subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *flags, "-m", "cil_runtime.training"],
        env=os.environ | _LOOPBACK | _reporting_to(job, report).to_env() | (env or {}),
    )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.kill()
