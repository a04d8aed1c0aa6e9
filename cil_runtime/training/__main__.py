"""One rank of a training attempt: `torchrun -m cil_runtime.training`, with the job in CIL_JOB."""

import ctypes
import os
import signal
import sys
from threading import Event

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.results import TrainingResult
from cil_runtime.messages.job import TrainingJob
from cil_runtime.reporting.reporter import Reporter, run_workload

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def run_rank(job: TrainingJob, reporter: Reporter) -> TrainingResult:
    # Imported once the report has begun, so that a broken installation is reported too.
    from cil_runtime.loops.stored import record_round
    from cil_runtime.ranks import join_ranks, limit_threads
    from cil_runtime.training.trainer import train

    limit_threads()
    if job.spec.inputs and job.spec.inputs.cameras and sys.platform == "linux":
        _keep_freed_memory()
    with join_ranks(cuda=_use_cuda(job)) as ranks:
        stop = Event()
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: stop.set())
        result = train(job, reporter, ranks, stop)
    if job.loop and ranks.rank == 0:
        record_round(job.loop, job.spec.storage, result)
    return result


def _keep_freed_memory() -> None:
    """glibc would return a step's feature maps to the kernel, and fault them in at the next."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def _use_cuda(job: TrainingJob) -> bool:
    """Only if the spec asks: a pod can often see GPUs that weren't given to it."""
    if job.spec.workers.gpus_per_pod and (reason := _why_no_gpu()):
        problem = f"spec.workers.resources asks for GPUs, but {reason}"
        raise CilError(Reason.INVALID_SETTINGS, problem)
    return bool(job.spec.workers.gpus_per_pod)


def _why_no_gpu() -> str | None:
    """Runs a kernel, since torch calls a GPU available even if it has no code for that model."""
    import torch

    try:
        index = int(os.environ.get("LOCAL_RANK", "0")) % max(torch.cuda.device_count(), 1)
        torch.ones(1, device=f"cuda:{index}").item()
    # A build without CUDA raises an AssertionError.
    except (AssertionError, RuntimeError) as error:
        if torch.version.cuda is None:
            remedy = "use a torch or a runtime image built for CUDA, or ask for no GPU"
        else:
            remedy = (
                f"it is built for CUDA {torch.version.cuda}, so check that the GPU and its driver "
                "support that, and whether the nodes need pod.runtimeClassName"
            )
        return f"torch {torch.__version__} can't use one ({str(error).strip()}); {remedy}"
    return None


if __name__ == "__main__":
    sys.exit(run_workload(TrainingJob, run_rank))
