"""A run's attempt as a PyTorchJob, of the Kubeflow training operator's v1 line."""

from dataclasses import replace

from cil_operator.backends.backend import read_metadata, true_conditions
from cil_operator.backends.torchrun import build_rank, read_ending, training_workers
from cil_operator.decisions.facts import Child, because
from cil_operator.manifests.pods import Env, PodBuilder
from cil_operator.owner import PYTORCH_CONTAINER, PYTORCH_JOB, ApiKind, Manifest
from cil_runtime.api.status import StatusReason

_PORT = 23456
_INDEX = {"fieldRef": {"fieldPath": "metadata.labels['training.kubeflow.org/replica-index']"}}


class PyTorchJob:
    """It has Workers alone, and the first of them hosts the rendezvous.

    With a Master, the controller gives each Worker an init container that restricted Pod Security
    refuses, and that fails the pod if the Master takes over 200 s to start.
    """

    kind = PYTORCH_JOB
    companions: tuple[ApiKind, ...] = ()
    not_installed = because(
        StatusReason.TRAINING_OPERATOR_NOT_INSTALLED,
        "The cluster has no PyTorchJob. Install the Kubeflow training operator (v1), or set "
        "spec.backend to TrainJob if the cluster has Kubeflow Trainer (v2).",
    )
    kueue_integration = "kubeflow.org/pytorchjob"

    def build(self, pods: PodBuilder) -> list[Manifest]:
        workers = training_workers(pods)
        rendezvous: Env = {
            "PET_MASTER_ADDR": f"{pods.child_name}-worker-0",
            "PET_MASTER_PORT": str(_PORT),
            "PET_NODE_RANK": _INDEX,
        }
        replicas = {
            "replicas": workers.replicas,
            "restartPolicy": "Never",
            "template": build_rank(pods, PYTORCH_CONTAINER, rendezvous),
        }
        spec = {
            # Unset, it counts the node's cores.
            "nprocPerNode": str(workers.ranks_per_pod),
            # The operator removes the pods. So one that disappears was removed by someone else,
            # which is how an eviction is told from a crash after the fact.
            "runPolicy": {"cleanPodPolicy": "None", "suspend": pods.owner.has_queue},
            "pytorchReplicaSpecs": {"Worker": replicas},
        }
        return [pods.owner.build_object(self.kind, pods.child_name, spec=spec)]

    def read(self, body: Manifest) -> Child:
        child = read_metadata(body)
        return replace(
            child,
            queued=bool(body["spec"].get("runPolicy", {}).get("suspend")),
            ending=read_ending(child, true_conditions(body), "Succeeded"),
        )
