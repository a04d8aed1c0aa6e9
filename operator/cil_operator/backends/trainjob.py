"""A run's attempt as a TrainJob, of Kubeflow Trainer's v2 line."""

from dataclasses import replace

from cil_operator.backends.backend import read_metadata, true_conditions
from cil_operator.backends.torchrun import build_rank, read_ending, training_workers
from cil_operator.decisions.facts import Child, because
from cil_operator.manifests.pods import PodBuilder
from cil_operator.owner import TRAIN_JOB, TRAINER_CONTAINER, TRAINING_RUNTIME, ApiKind, Manifest
from cil_runtime.api.status import StatusReason

_TRAINER_STEP = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}


class TrainJob:
    """Trainer turns it into a JobSet of one indexed Job, and tells torchrun where to meet.

    A TrainJob can set only a part of its pods, without `envFrom` or a priority class for example.
    So each attempt has a TrainingRuntime of its own, which holds the whole template.
    """

    kind = TRAIN_JOB
    companions: tuple[ApiKind, ...] = (TRAINING_RUNTIME,)
    not_installed = because(
        StatusReason.TRAINER_NOT_INSTALLED,
        "The cluster has no TrainJob. Install Kubeflow Trainer (v2), or set spec.backend to "
        "PyTorchJob if the cluster has the Kubeflow training operator (v1).",
    )
    kueue_integration = "trainer.kubeflow.org/trainjob"

    def build(self, pods: PodBuilder) -> list[Manifest]:
        workers, name = training_workers(pods), pods.child_name
        template = build_rank(pods, TRAINER_CONTAINER, {})
        template["spec"]["restartPolicy"] = "Never"
        job = {
            "metadata": {"labels": _TRAINER_STEP},
            "spec": {"backoffLimit": 0, "template": template},
        }
        runtime = {
            "mlPolicy": {"torch": {}},
            # Trainer has this name in the address that it gives torchrun.
            "template": {"spec": {"replicatedJobs": [{"name": "node", "template": job}]}},
        }
        spec = {
            "runtimeRef": {"kind": TRAINING_RUNTIME.kind, "name": name},
            "trainer": {"numNodes": workers.replicas, "numProcPerNode": workers.ranks_per_pod},
            "suspend": pods.owner.has_queue,
        }
        return [
            pods.owner.build_object(TRAINING_RUNTIME, name, spec=runtime),
            pods.owner.build_object(self.kind, name, spec=spec),
        ]

    def read(self, body: Manifest) -> Child:
        child, conditions = read_metadata(body), true_conditions(body)
        return replace(
            child,
            queued=bool(body["spec"].get("suspend")),
            ending=read_ending(child, conditions, "Complete"),
            deletes_survivors=True,
            lost_a_pod=conditions.get("Failed", {}).get("reason") == "FailedJobs",
        )
