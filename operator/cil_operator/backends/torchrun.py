"""A run's attempt: pods that run torchrun, in either of Kubeflow's two kinds of job."""

from cil_operator.decisions.facts import because, no_result, true_conditions
from cil_operator.manifests.pods import Env, PodBuilder
from cil_operator.owner import (
    PYTORCH_CONTAINER,
    TRAINER_CONTAINER,
    TRAINING_RUNTIME,
    Manifest,
    Role,
)
from cil_runtime.api.status import Cause, StatusReason
from cil_runtime.api.training import TrainingWorkers

# torchrun takes the rendezvous from variables that start with PET_.
COMMAND = ["torchrun", "-m", "cil_runtime.training"]
# deadlines.startupSeconds can be raised at any time, so torchrun's own 900 s must never come first.
# Two weeks is still a 32-bit number of milliseconds.
_RENDEZVOUS = {"PET_RDZV_CONF": f"timeout={14 * 24 * 3600}"}


def build_pytorchjob_spec(pods: PodBuilder) -> Manifest:
    """For the training operator (v1): Workers alone, the first of which hosts the rendezvous.

    With a Master, the controller gives each Worker an init container that restricted Pod Security
    refuses, and that fails the pod if the Master takes over 200 s to start.
    """
    index = "metadata.labels['training.kubeflow.org/replica-index']"
    rendezvous: Env = {
        "PET_MASTER_ADDR": f"{pods.child_name}-worker-0",
        "PET_MASTER_PORT": "23456",
        "PET_NODE_RANK": {"fieldRef": {"fieldPath": index}},
    }
    workers, rank = _workers(pods), _build_rank(pods, PYTORCH_CONTAINER, rendezvous)
    return {
        # Unset, it counts the node's cores.
        "nprocPerNode": str(workers.ranks_per_pod),
        # The operator removes the pods. So one that disappears was removed by someone else,
        # which is how an eviction is told from a crash after the fact.
        "runPolicy": {"cleanPodPolicy": "None", "suspend": pods.owner.has_queue},
        "pytorchReplicaSpecs": {
            "Worker": {"replicas": workers.replicas, "restartPolicy": "Never", "template": rank}
        },
    }


def build_trainjob_spec(pods: PodBuilder) -> Manifest:
    """For Trainer (v2), which makes a JobSet of it and tells torchrun where to meet."""
    workers = _workers(pods)
    return {
        "runtimeRef": {"kind": TRAINING_RUNTIME.kind, "name": pods.child_name},
        "trainer": {"numNodes": workers.replicas, "numProcPerNode": workers.ranks_per_pod},
        "suspend": pods.owner.has_queue,
    }


def build_training_runtime(pods: PodBuilder) -> Manifest:
    """Each TrainJob has its own, since a TrainJob can't set `envFrom` or a priority class."""
    rank = _build_rank(pods, TRAINER_CONTAINER, {})
    rank["spec"]["restartPolicy"] = "Never"
    job = {
        "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
        "spec": {"backoffLimit": 0, "template": rank},
    }
    # Trainer has this name in the address that it gives torchrun.
    job_set = {"spec": {"replicatedJobs": [{"name": "node", "template": job}]}}
    spec = {"mlPolicy": {"torch": {}}, "template": job_set}
    return pods.owner.build_object(TRAINING_RUNTIME, pods.child_name, spec=spec)


def read_ending(title: str, body: Manifest) -> Cause | None:
    conditions = true_conditions(body)
    if failed := conditions.get("Failed"):
        return because(StatusReason.CHILD_FAILED, f"{title} failed: {failed.get('message')}")
    return no_result(title) if conditions.keys() & {"Succeeded", "Complete"} else None


def _workers(pods: PodBuilder) -> TrainingWorkers:
    workers = pods.owner.spec.workers
    assert isinstance(workers, TrainingWorkers)
    return workers


def _build_rank(pods: PodBuilder, container_name: str, env: Env) -> Manifest:
    """The template of every pod of a run. torchrun itself waits for the first pod's DNS name."""
    container = {"name": container_name, "command": COMMAND, "resources": pods.worker_resources}
    template = pods.build(Role.RANK, container, {**_RENDEZVOUS, **env})
    # torchrun gives its ranks 30 s after SIGTERM, in which they write a checkpoint.
    template["spec"]["terminationGracePeriodSeconds"] = 45
    # Until all pods have met, torchrun has no handler for SIGTERM, and as process 1 it would ignore
    # the signal. This makes the pod's sandbox process 1.
    template["spec"]["shareProcessNamespace"] = True
    return template
