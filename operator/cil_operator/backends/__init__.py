"""The kinds of child that can run an attempt: how each is built, and how each is read."""

from collections.abc import Callable
from typing import NamedTuple

from cil_operator.backends import rayjob, torchrun
from cil_operator.decisions.facts import Child, because, time_of, true_conditions
from cil_operator.manifests.pods import PodBuilder
from cil_operator.owner import ATTEMPT_LABEL, PYTORCH_JOB, RAY_JOB, TRAIN_JOB, ApiKind, Manifest
from cil_runtime.api.status import Attempt, Cause, StatusReason

_RECORD_ANNOTATION = "cil.dev/attempt-record"


class Backend(NamedTuple):
    """One upstream controller's job, as the child of an attempt."""

    kind: ApiKind
    build_spec: Callable[[PodBuilder], Manifest]
    read_ending: Callable[[str, Manifest], Cause | None]
    kueue_integration: str
    """The name by which Kueue's configuration enables this kind."""
    not_installed: Cause


BACKENDS = {
    "RayJob": Backend(
        RAY_JOB,
        rayjob.build_spec,
        rayjob.read_ending,
        "ray.io/rayjob",
        because(StatusReason.KUBERAY_NOT_INSTALLED, "The cluster has no RayJob. Install KubeRay."),
    ),
    "PyTorchJob": Backend(
        PYTORCH_JOB,
        torchrun.build_pytorchjob_spec,
        torchrun.read_ending,
        "kubeflow.org/pytorchjob",
        because(
            StatusReason.TRAINING_OPERATOR_NOT_INSTALLED,
            "The cluster has no PyTorchJob. Install the Kubeflow training operator (v1), or set "
            "spec.backend to TrainJob if the cluster has Kubeflow Trainer (v2).",
        ),
    ),
    "TrainJob": Backend(
        TRAIN_JOB,
        torchrun.build_trainjob_spec,
        torchrun.read_ending,
        "trainer.kubeflow.org/trainjob",
        because(
            StatusReason.TRAINER_NOT_INSTALLED,
            "The cluster has no TrainJob. Install Kubeflow Trainer (v2), or set spec.backend to "
            "PyTorchJob if the cluster has the Kubeflow training operator (v1).",
        ),
    ),
}


def build_child(backend: Backend, pods: PodBuilder) -> Manifest:
    """It is suspended if it has a queue."""
    owner = pods.owner
    child = owner.build_object(backend.kind, pods.child_name, spec=backend.build_spec(pods))
    child["metadata"]["labels"] |= owner.kueue_labels | {ATTEMPT_LABEL: str(pods.job.attempt)}
    # If the operator dies before it has written status, the child says what it was started for.
    record = Attempt(
        child=pods.child_name,
        backend=backend.kind.kind,
        spec_digest=owner.spec_digest,
        generation=owner.generation,
        scenes_per_task=owner.scenes_per_task,
    )
    child["metadata"]["annotations"][_RECORD_ANNOTATION] = record.model_dump_json(exclude_none=True)
    # Kueue refuses an autoscaling job without this. With it, Kueue gates the pods even of a job
    # that has no queue, and then never lets them go.
    if owner.has_queue and child["spec"].get("rayClusterSpec", {}).get("enableInTreeAutoscaling"):
        child["metadata"]["annotations"]["kueue.x-k8s.io/elastic-job"] = "true"
    return child


def read_child(body: Manifest) -> Child:
    kind, metadata, spec = body["kind"], body["metadata"], body["spec"]
    attempt = Attempt(child=metadata["name"], backend=kind, spec_digest="unknown", generation=0)
    if record := metadata.get("annotations", {}).get(_RECORD_ANNOTATION):
        attempt = Attempt.model_validate_json(record, extra="ignore")
    failed = true_conditions(body).get("Failed", {})
    return Child(
        kind=kind,
        name=metadata["name"],
        uid=metadata["uid"],
        attempt=attempt,
        created_at=time_of(metadata.get("creationTimestamp")),
        queued=bool(spec.get("runPolicy", spec).get("suspend")),
        deleting="deletionTimestamp" in metadata,
        has_finalizer=bool(metadata.get("finalizers")),
        ending=BACKENDS[kind].read_ending(f"{kind} {metadata['name']}", body),
        lost_a_pod=failed.get("reason") == "FailedJobs"
        or "replica(s) failed" in failed.get("message", ""),
    )
