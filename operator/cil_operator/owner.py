"""A resource as the owner of other objects: their kinds, names, labels and owner references."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from cil_operator.standing import job_spec, worker_pod
from cil_runtime.api.base import digest_of
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.location import Location
from cil_runtime.api.resources import ALL_KINDS, API_VERSION, AnyResource, CILDataset, CILLoop, Key
from cil_runtime.api.status import Attempt
from cil_runtime.api.training import TrainingSpec
from cil_runtime.api.workload import PodSettings
from cil_runtime.messages.job import loop_inputs

Manifest = dict[str, Any]

OWNER_ANNOTATION = "cil.dev/owner"
RETRY_ANNOTATION = "cil.dev/retry"
UID_LABEL = "cil.dev/owner-uid"
ATTEMPT_LABEL = "cil.dev/attempt"
ROLE_LABEL = "cil.dev/role"
_KUEUE = "kueue.x-k8s.io/"
_QUEUE_LABEL = f"{_KUEUE}queue-name"
_NAME_LABELS = {
    "CILDataset": "cil.dev/dataset",
    "CILTrainingRun": "cil.dev/training-run",
    "CILLoop": "cil.dev/loop",
}
# A RayJob's name has at most 47 characters: these, "-", 8 of a hash, "-" and 7 of an attempt.
_STEM_LENGTH = 30


class Role(StrEnum):
    """What a pod is for, as its label says."""

    HEAD = "head"
    WORKER = "worker"
    SUBMITTER = "submitter"
    RANK = "rank"


RAY_CONTAINERS = {Role.HEAD: "ray-head", Role.WORKER: "ray-worker", Role.SUBMITTER: "submitter"}
# The training operator and Trainer each insist on a name.
PYTORCH_CONTAINER, TRAINER_CONTAINER = "pytorch", "node"
WORKLOAD_CONTAINERS = {*RAY_CONTAINERS.values(), PYTORCH_CONTAINER, TRAINER_CONTAINER}
"""The names of the workload's own container, as opposed to a sidecar."""


class ApiKind(NamedTuple):
    """A kind of object, and where the API serves it."""

    api_version: str
    kind: str
    plural: str


RAY_JOB = ApiKind("ray.io/v1", "RayJob", "rayjobs")
PYTORCH_JOB = ApiKind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
TRAIN_JOB = ApiKind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs")
TRAINING_RUNTIME = ApiKind(TRAIN_JOB.api_version, "TrainingRuntime", "trainingruntimes")
KUEUE_WORKLOADS = [
    ApiKind(f"kueue.x-k8s.io/{version}", "Workload", "workloads")
    for version in ("v1beta2", "v1beta1")
]
LIMIT_RANGE = ApiKind("v1", "LimitRange", "limitranges")
RESOURCE_QUOTA = ApiKind("v1", "ResourceQuota", "resourcequotas")
CONFIG_MAP = ApiKind("v1", "ConfigMap", "configmaps")
POD = ApiKind("v1", "Pod", "pods")
EVENT = ApiKind("v1", "Event", "events")
SERVICE_ACCOUNT = ApiKind("v1", "ServiceAccount", "serviceaccounts")
ROLE = ApiKind("rbac.authorization.k8s.io/v1", "Role", "roles")
CLUSTER_ROLE = ApiKind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles")
ROLE_BINDING = ApiKind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
NETWORK_POLICY = ApiKind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
CRD = ApiKind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
RESOURCE_KINDS = {
    name: ApiKind(API_VERSION, name, model.plural) for name, model in ALL_KINDS.items()
}


class Address(NamedTuple):
    """Names a resource within the cluster."""

    namespace: str
    key: Key


@dataclass(frozen=True)
class Owner:
    """A resource, with what the API server knows of it."""

    resource: AnyResource
    uid: str
    generation: int

    @cached_property
    def spec(self) -> DatasetSpec | TrainingSpec:
        """How its attempts are run. An online loop's are run as a dataset's are."""
        return job_spec(self.resource) if isinstance(self.resource, CILLoop) else self.resource.spec

    @property
    def worker_pod(self) -> PodSettings:
        return worker_pod(self.resource) if isinstance(self.resource, CILLoop) else self.spec.pod

    @property
    def inputs(self) -> dict[str, Key | Location]:
        if isinstance(self.resource, CILLoop):
            return {**loop_inputs(self.resource.spec)}
        return self.resource.inputs

    @property
    def dependencies(self) -> list[Key]:
        return [source for source in self.inputs.values() if isinstance(source, Key)]

    @property
    def namespace(self) -> str:
        return self.resource.metadata.namespace or "default"

    @property
    def child_kinds(self) -> list[str]:
        return ["RayJob"] if isinstance(self.spec, DatasetSpec) else ["PyTorchJob", "TrainJob"]

    def child_kind(self, attempt: Attempt) -> str:
        """A record that names no back end is from a release that had one for each resource."""
        return attempt.backend or self.child_kinds[0]

    @property
    def scenes_per_task(self) -> int | None:
        return self.resource.spec.scenes_per_task if isinstance(self.resource, CILDataset) else None

    @property
    def kueue_labels(self) -> dict[str, str]:
        labels = self.resource.metadata.labels or {}
        passed = {name: value for name, value in labels.items() if name.startswith(_KUEUE)}
        queue = self.spec.pod.queue_name
        return passed | ({_QUEUE_LABEL: queue} if queue else {})

    @property
    def has_queue(self) -> bool:
        return bool(self.kueue_labels.get(_QUEUE_LABEL))

    @property
    def retry_token(self) -> str | None:
        return (self.resource.metadata.annotations or {}).get(RETRY_ANNOTATION)

    @property
    def spec_digest(self) -> str:
        """Covers the settings that a running attempt can't take up."""
        live = {"suspend", "retries", "deadlines"}
        spec = self.resource.spec.model_dump(mode="json", exclude=live, exclude_defaults=True)
        for part in {"dataset", "training"} & spec.keys():
            spec |= {f"{part}.{k}": v for k, v in spec.pop(part).items() if k not in live}
        # The digests that earlier releases stored with their attempts leave their defaults out.
        if spec["storage"].get("scenesPerShard") == 10:
            del spec["storage"]["scenesPerShard"]
        if spec.get("sampler", {}).get("lanes") == 8:
            del spec["sampler"]["lanes"]
        if spec.get("sampler") == {}:
            del spec["sampler"]
        return digest_of(spec)

    @property
    def name(self) -> str:
        """A DNS-1035 label for what all attempts share: the report and the access to it.

        The hash is of the UID, so a resource made again never meets the leftovers of the last.
        """
        stem = self.resource.metadata.name.replace(".", "-")
        stem = stem if stem[0].isalpha() else f"cil-{stem}"
        unique = hashlib.sha256(self.uid.encode()).hexdigest()[:8]
        return f"{stem[:_STEM_LENGTH].rstrip('-')}-{unique}"

    def child_name(self, attempt: int) -> str:
        return f"{self.name}-{attempt}"

    @property
    def labels(self) -> dict[str, str]:
        return {
            _NAME_LABELS[self.resource.kind]: self.resource.metadata.name[:63].rstrip("-."),
            UID_LABEL: self.uid,
            "app.kubernetes.io/part-of": "cil",
        }

    @property
    def annotations(self) -> dict[str, str]:
        return {OWNER_ANNOTATION: str(self.resource.key)}

    def build_object(self, kind: ApiKind, name: str | None = None, **fields: Any) -> Manifest:
        """An object that is deleted with this resource."""
        metadata = {
            "name": name or self.name,
            "namespace": self.namespace,
            "labels": self.labels,
            "annotations": self.annotations,
            "ownerReferences": [build_owner_reference(self.resource.key, self.uid)],
        }
        return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}

    def owns(self, body: Manifest) -> bool:
        return is_owned_by(body, self.uid)


def build_owner_reference(owner: Key, uid: str) -> Manifest:
    return {
        "apiVersion": API_VERSION,
        "kind": owner.kind,
        "name": owner.name,
        "uid": uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def is_owned_by(body: Manifest, uid: str) -> bool:
    references = body["metadata"].get("ownerReferences", [])
    return any(entry["uid"] == uid and entry.get("controller") for entry in references)
