"""Frees a deleted child that a finalizer would keep for good.

Its resource may be gone by then, so no reconcile can do this.

KubeRay removes its finalizer only once it can read the cluster's token, or the RayCluster is gone.
It never makes that token if the service account went first, as when an autoscaling dataset is
deleted just after it was applied.

Trainer's and Kueue's webhooks refuse every update of a TrainJob whose TrainingRuntime is gone. When
a run is deleted in the foreground, as Argo CD does it, the runtime goes first, and the garbage
collector can no longer take its own finalizer off the TrainJob.
"""

from cil_operator.kube import Kube
from cil_operator.owner import ATTEMPT_LABEL, POD, RAY_JOB, TRAIN_JOB, UID_LABEL, Manifest
from cil_runtime.api.resources import API_VERSION

_FINALIZERS = {RAY_JOB.kind: "ray.io/rayjob-finalizer", TRAIN_JOB.kind: "foregroundDeletion"}


def may_be_stuck(body: Manifest) -> bool:
    """Whether this is a child of ours that only such a finalizer still holds."""
    metadata = body["metadata"]
    owners = [(o["apiVersion"], o["uid"]) for o in metadata.get("ownerReferences", [])]
    return (
        "deletionTimestamp" in metadata
        and metadata.get("finalizers") == [_FINALIZERS.get(body["kind"])]
        and (API_VERSION, metadata["labels"].get(UID_LABEL)) in owners
    )


def free(kube: Kube, body: Manifest) -> None:
    """Delete it again with the other propagation policy, which needs no update of the object."""
    metadata = body["metadata"]
    target = (metadata["namespace"], metadata["name"], metadata["uid"])
    if body["kind"] == TRAIN_JOB.kind:
        kube.delete(TRAIN_JOB, *target)
        return
    # A RayCluster that has pods has its token too, and needs no help.
    labels = ",".join(f"{key}={metadata['labels'].get(key)}" for key in (UID_LABEL, ATTEMPT_LABEL))
    if not kube.select(POD, metadata["namespace"], labelSelector=labels):
        kube.delete(RAY_JOB, *target, dependents_first=True)
