"""A process that imports torch and the simulator once, and forks each attempt of a loop.

A fork starts in milliseconds, and leaves nothing behind for the next attempt to depend on.
"""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from pydantic import BaseModel

from cil_runtime.api.base import Struct
from cil_runtime.cli.local.process import rank_variables
from cil_runtime.messages.job import DatasetJob, Job, TrainingJob
from cil_runtime.processes import Descendants
from cil_runtime.reporting.logs import configure_logging
from cil_runtime.reporting.reporter import run_workload

# Everything here is otherwise imported on first use, and so once in every attempt.
MODULES = (
    "cil_runtime.generation.driver",
    "cil_runtime.loops.stored",
    "cil_runtime.training.__main__",
    "cil_runtime.training.trainer",
    "pyarrow.compute",
    "tensorboard.summary.writer.record_writer",
    "torch._dynamo",
)
SIMULATOR_MODULES = {
    "gymnasium": (
        "gymnasium.envs.mujoco",
        *(f"cil_runtime.simulators.gymnasium.{name}" for name in ("rollout", "trial")),
    ),
    "metaworld": ("cil_runtime.simulators.metaworld.physics", "metaworld.policies"),
}


def serve(supervisor: Connection) -> None:
    """Answer each job with its attempt's exit code, until the supervisor hangs up."""
    configure_logging(as_json=True)
    prepared = False
    with suppress(EOFError, OSError):
        while True:
            job: Job = supervisor.recv()
            if not prepared:
                # Whatever fails here fails again in the attempt, which reports it.
                with suppress(Exception):
                    _prepare(job)
                prepared = True
            supervisor.send(_fork_attempt(job, supervisor))


def _prepare(job: Job) -> None:
    for module in MODULES:
        importlib.import_module(module)
    if job.spec.storage.path is None:
        importlib.import_module("cil_runtime.storage.s3")
    if isinstance(job, DatasetJob) and (simulator := job.spec.simulator):
        from cil_runtime.simulators.registry import resolve_tasks

        resolve_tasks(simulator.name, simulator.options, job.spec.tasks or ())
        for module in SIMULATOR_MODULES.get(simulator.name, ()):
            importlib.import_module(module)
    _build_models(Struct)
    # A collection in a fork would otherwise visit, and so copy, every object made so far.
    gc.freeze()


def _build_models(base: type[BaseModel]) -> None:
    for model in base.__subclasses__():
        model.model_rebuild(raise_errors=False)
        _build_models(model)


def _fork_attempt(job: Job, supervisor: Connection) -> int | None:
    attempt = multiprocessing.get_context("fork").Process(target=_attempt, args=(job, supervisor))
    attempt.start()
    signal.signal(signal.SIGTERM, lambda *_: attempt.terminate())
    attempt.join()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return attempt.exitcode


def _attempt(job: Job, supervisor: Connection) -> None:
    supervisor.close()
    os.environ.update(job.to_env())
    code = _generate(job) if isinstance(job, DatasetJob) else _train()
    # A fork runs no exit handlers.
    Descendants(os.getpid()).kill()
    sys.exit(code)


def _generate(job: DatasetJob) -> int:
    from cil_runtime.generation.driver import generate
    from cil_runtime.generation.forks import ForkedPool

    with closing(ForkedPool(job.spec.workers.replicas)) as pool:
        return run_workload(DatasetJob, lambda job, reporter: generate(job, reporter, pool))


def _train() -> int:
    from cil_runtime.training.__main__ import run_rank

    os.environ.update(rank_variables(0, 1))
    return run_workload(TrainingJob, run_rank)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
