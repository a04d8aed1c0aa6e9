"""Frees a deleted RayJob that KubeRay would keep for good.

KubeRay removes its finalizer only once it can read the cluster's token, or the RayCluster is gone.
It never makes that token if the service account went first, as when an autoscaling dataset is
deleted just after it was applied. The resource is gone by then, so no reconcile can do this.
"""

from cil_operator.kube import Kube
from cil_operator.owner import ATTEMPT_LABEL, POD, RAY_JOB, UID_LABEL, Manifest
from cil_runtime.api.resources import API_VERSION


def may_be_stuck(body: Manifest) -> bool:
    """Whether this is a RayJob of ours that only KubeRay's finalizer still holds."""
    metadata = body["metadata"]
    owners = [(o["apiVersion"], o["uid"]) for o in metadata.get("ownerReferences", [])]
    return (
        "deletionTimestamp" in metadata
        and metadata.get("finalizers") == ["ray.io/rayjob-finalizer"]
        and (API_VERSION, metadata["labels"].get(UID_LABEL)) in owners
    )


def free_if_podless(kube: Kube, body: Manifest) -> None:
    """Has the RayCluster deleted first. One that has pods has its token too, and needs no help."""
    metadata = body["metadata"]
    labels = ",".join(f"{key}={metadata['labels'].get(key)}" for key in (UID_LABEL, ATTEMPT_LABEL))
    if not kube.select(POD, metadata["namespace"], labelSelector=labels):
        target = (metadata["namespace"], metadata["name"], metadata["uid"])
        kube.delete(RAY_JOB, *target, dependents_first=True)
