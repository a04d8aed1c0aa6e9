"""What both kinds of training job share: a pod that runs torchrun, and how such a job ends."""

from cil_operator.backends.backend import no_result
from cil_operator.decisions.facts import Child, because
from cil_operator.manifests.pods import Env, PodBuilder
from cil_operator.owner import Manifest, Role
from cil_runtime.api.status import Cause, StatusReason
from cil_runtime.api.training import TrainingWorkers

# torchrun takes the rendezvous from variables that start with PET_.
COMMAND = ["torchrun", "-m", "cil_runtime.training"]
# deadlines.startupSeconds can be raised at any time, so torchrun's own 900 s must never come first.
# Two weeks is still a 32-bit number of milliseconds.
_RENDEZVOUS = {"PET_RDZV_CONF": f"timeout={14 * 24 * 3600}"}


def training_workers(pods: PodBuilder) -> TrainingWorkers:
    workers = pods.owner.resource.spec.workers
    assert isinstance(workers, TrainingWorkers)
    return workers


def build_rank(pods: PodBuilder, container_name: str, env: Env) -> Manifest:
    """The template of every pod of a run. torchrun itself waits for the first pod's DNS name."""
    container = {"name": container_name, "command": COMMAND, "resources": pods.worker_resources}
    template = pods.build(Role.RANK, container, {**_RENDEZVOUS, **env}, reports=True)
    # torchrun gives its ranks 30 s after SIGTERM, in which they write a checkpoint.
    template["spec"]["terminationGracePeriodSeconds"] = 45
    # Until all pods have met, torchrun has no handler for SIGTERM, and as process 1 it would ignore
    # the signal. This makes the pod's sandbox process 1.
    template["spec"]["shareProcessNamespace"] = True
    return template


def read_ending(child: Child, conditions: dict[str, Manifest], success: str) -> Cause | None:
    """`success` is the type of the condition by which the job says that it succeeded."""
    if failed := conditions.get("Failed"):
        return because(StatusReason.CHILD_FAILED, f"{child} failed: {failed.get('message')}")
    return no_result(child) if success in conditions else None
