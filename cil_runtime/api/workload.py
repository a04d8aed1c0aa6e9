"""The settings that both kinds share: how their pods are made, retried and timed."""

import re
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from cil_runtime.api.base import Struct
from cil_runtime.api.location import Location, ObjectName

_QUANTITY = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$"


def _quantity(value: object) -> object:
    whole = type(value) is int and value >= 0
    if not (whole or (isinstance(value, str) and re.fullmatch(_QUANTITY, value))):
        raise ValueError('must be a quantity such as 2, 500m, "0.5" or 4Gi')
    return value


Quantity = Annotated[
    int | str,
    BeforeValidator(_quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY, "minimum": 0}),
]
KubernetesObjects = Annotated[list[dict[str, Any]], Field(max_length=256)]
Seconds = Annotated[int, Field(ge=1, le=2**31 - 1)]
Replicas = Annotated[int, Field(ge=1, le=1024)]

_PERSISTENT_SOURCES = {"persistentVolumeClaim", "nfs", "csi", "hostPath"}


class Resources(Struct):
    """A container's resources, as in a pod."""

    requests: dict[str, Quantity] = {}
    """What the scheduler reserves, such as cpu and memory."""
    limits: dict[str, Quantity] = {}
    """The most it may use. GPUs go here, as nvidia.com/gpu."""


class SecretName(Struct):
    """A Secret in the resource's namespace."""

    name: ObjectName
    """The Secret's name."""


class PodSettings(Struct):
    """Applied to every pod of the workload. `cil run` ignores them."""

    image: str | None = Field(default=None, min_length=1, max_length=1024)
    """The runtime image. Unset, the one that the chart names."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """Unset, the one that the chart names."""
    image_pull_secrets: list[SecretName] = Field(default=[], max_length=32)
    """Secrets for a private registry."""
    service_account_name: ObjectName | None = None
    """An existing service account, as for workload identity. Unset, one is made."""
    env: KubernetesObjects = []
    """Environment variables, as in a container."""
    volumes: KubernetesObjects = []
    """Volumes, as in a pod."""
    volume_mounts: KubernetesObjects = []
    """Where the volumes are mounted, as in a container."""
    labels: dict[str, str] = {}
    """Labels for the pods."""
    annotations: dict[str, str] = {}
    """Annotations for the pods."""
    node_selector: dict[str, str] = {}
    """As in a pod."""
    tolerations: KubernetesObjects = []
    """As in a pod."""
    affinity: dict[str, Any] | None = None
    """As in a pod."""
    priority_class_name: ObjectName | None = None
    """As in a pod."""
    runtime_class_name: ObjectName | None = None
    """As in a pod. GPUs need `nvidia` where that is not the nodes' default runtime."""
    queue_name: ObjectName | None = None
    """The Kueue LocalQueue that admits the workload."""
    shared_memory: Quantity | None = None
    """The size of /dev/shm, such as 2Gi. Unset, only the memory limit bounds it."""

    def persists(self, location: Location) -> bool:
        """Whether what a pod keeps at `location` outlives the pod."""
        if location.path is None:
            return True
        path = PurePosixPath(normpath(location.path))
        mounts = {
            PurePosixPath(str(mount.get("mountPath"))): mount.get("name")
            for mount in self.volume_mounts
        }
        # The deepest mount hides the ones above it.
        name = next((mounts[folder] for folder in (path, *path.parents) if folder in mounts), None)
        return path.is_absolute() and any(
            volume.get("name") == name and _PERSISTENT_SOURCES & volume.keys()
            for volume in self.volumes
        )


class Deadlines(Struct):
    """Time limits on a cluster. Time spent suspended or queued doesn't count."""

    startup_seconds: Seconds = 900
    """How long an attempt's pods may take to start working."""
    stall_seconds: Seconds = 900
    """How long an attempt may go without progress before it is retried."""
    total_seconds: Seconds | None = None
    """How long all attempts together may take. Unset, there is no limit."""


class WorkloadSettings(Struct):
    """The fields that say how the work is run, and never what comes of it."""

    suspend: bool = False
    """Release the pods. Clearing it resumes from what is stored."""
    retries: int = Field(default=3, ge=0, le=100)
    """Further attempts after a failure. Evictions and preemptions don't count."""
    deadlines: Deadlines = Deadlines()
    """Time limits on a cluster."""
    pod: PodSettings = PodSettings()
    """Settings for every pod of the workload."""
