"""One rank of a training attempt: `torchrun -m cil_runtime.training`, with the job in CIL_JOB."""

import logging
import os
import signal
import sys
from threading import Event

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.results import TrainingResult
from cil_runtime.messages.job import TrainingJob
from cil_runtime.reporting.reporter import Reporter, run_workload

log = logging.getLogger(__name__)


def run_rank(job: TrainingJob, reporter: Reporter) -> TrainingResult:
    # Imported once the report has begun, so that a broken installation is reported too.
    import torch

    from cil_runtime.loops.stored import record_round
    from cil_runtime.ranks import join_ranks
    from cil_runtime.training.trainer import train

    # torch would start a thread for each of the node's cores, whatever the pod's limit, and the
    # weights would depend on their number.
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)
    with join_ranks(cuda=_use_cuda(job, available=torch.cuda.is_available())) as ranks:
        stop = Event()
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: stop.set())
        result = train(job, reporter, ranks, stop)
    if job.loop and ranks.rank == 0:
        record_round(job.loop, job.spec.storage, result)
    return result


def _use_cuda(job: TrainingJob, *, available: bool) -> bool:
    """Only if the spec asks: a pod can often see GPUs that weren't given to it."""
    if not job.spec.workers.gpus_per_pod:
        return False
    if available:
        return True
    problem = "spec.workers.resources asks for GPUs, but this torch can't use one"
    if job.on_cluster:
        raise CilError(Reason.INVALID_SETTINGS, f"{problem}; use a runtime image built for CUDA")
    log.warning("%s; training on the CPU", problem)
    return False


if __name__ == "__main__":
    sys.exit(run_workload(TrainingJob, run_rank))
