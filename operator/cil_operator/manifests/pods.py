"""The pod templates of every kind of child, hardened for the `restricted` Pod Security level."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from cil_operator.manifests.sizing import NamespaceRules
from cil_operator.owner import ATTEMPT_LABEL, ROLE_LABEL, Manifest, Owner, Role
from cil_operator.settings import Settings
from cil_runtime.api.location import secret_env_prefix
from cil_runtime.api.workload import PodSettings
from cil_runtime.messages.job import Job, LoopJob

Env = Mapping[str, str | Manifest]
"""Each variable's text, or its `valueFrom`."""

CONTAINER_SECURITY = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}
_HOME = "/home/cil"
# A numeric user has no name, which torch asks for. Thread pools size themselves to the node, not
# to the pod, and their size changes rounding. Users may override all of these.
_DEFAULT_ENV = {
    "USER": "cil",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}
# A Secret, plain or projected, a projected token, or the Secrets Store CSI driver.
_SECRET_VOLUME = re.compile(r'"(secret|serviceAccountToken)": [{]|"driver": "secrets-store')
_WORKER_DEFAULTS = {"requests": {"cpu": "250m", "memory": "512Mi"}}


def build_env(values: Env) -> list[Manifest]:
    return [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in values.items()
    ]


def _without_empty(fields: Manifest) -> Manifest:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def _scratch_folders(home: str, mounted: list[str]) -> dict[str, str]:
    """What must be writable under a read-only root, and isn't on a volume of the user's."""
    folders = {"cil-tmp": "/tmp", "cil-shm": "/dev/shm"}
    if str(PurePosixPath(home)) not in folders.values():
        folders["cil-home"] = home
    return {
        name: path
        for name, path in folders.items()
        if not any(map(PurePosixPath(path).is_relative_to, mounted))
    }


def _secret_sources(pod: PodSettings) -> list[str] | None:
    """The variables and the mount paths whose contents a workload must keep out of its output."""
    volumes = [v.get("name") for v in pod.volumes if _SECRET_VOLUME.search(json.dumps(v))]
    names = [
        entry.get("name") for entry in pod.env if "secretKeyRef" in str(entry.get("valueFrom"))
    ]
    paths = [mount.get("mountPath") for mount in pod.volume_mounts if mount.get("name") in volumes]
    return list(map(str, names + paths)) or None


@dataclass(frozen=True)
class PodBuilder:
    """Builds the templates of one attempt."""

    owner: Owner
    job: Job | LoopJob
    settings: Settings
    rules: NamespaceRules
    for_workers: bool = False

    @property
    def child_name(self) -> str:
        return self.owner.child_name(self.job.attempt)

    @property
    def worker_resources(self) -> Manifest:
        return self.rules.fit(self.owner.spec.workers.resources, _WORKER_DEFAULTS)

    @property
    def pod(self) -> PodSettings:
        return self.owner.worker_pod if self.for_workers else self.owner.spec.pod

    @property
    def pull_policy(self) -> str:
        return self.pod.image_pull_policy or self.settings.image_pull_policy

    @property
    def home(self) -> str:
        """The user's HOME if it is a plain absolute path, since files are mounted there."""
        values = [str(entry.get("value")) for entry in self.pod.env if entry.get("name") == "HOME"]
        return next((v for v in reversed(values) if v.startswith("/") and "$" not in v), _HOME)

    def build_bare(self, role: Role, container: Manifest, env: Env) -> Manifest:
        """A pod that gets none of the workload's data: no job, Secret or volume."""
        container = container | {"env": build_env({**_DEFAULT_ENV, "HOME": _HOME, **env})}
        return self._build_template(role, container, _HOME, [], [])

    def build(self, role: Role, container: Manifest, env: Env) -> Manifest:
        """A pod that runs the workload."""
        pod, job = self.pod, self.job.model_copy(update={"hidden": _secret_sources(self.pod)})
        fixed = {**env, "HOME": self.home, **job.to_env()}
        own = [entry for entry in pod.env if str(entry.get("name")) not in fixed]
        named = {str(entry.get("name")) for entry in own}
        defaults = {name: value for name, value in _DEFAULT_ENV.items() if name not in named}
        secrets = {place.credentials_secret for place in self.job.locations}
        container = container | {
            "env": [*build_env({**defaults, **fixed}), *own],
            "envFrom": [
                {"prefix": secret_env_prefix(name), "secretRef": {"name": name}}
                for name in sorted(filter(None, secrets))
            ],
        }
        return self._build_template(role, container, self.home, pod.volumes, pod.volume_mounts)

    def _build_template(
        self, role: Role, own: Manifest, home: str, volumes: list[Manifest], mounts: list[Manifest]
    ) -> Manifest:
        pod = self.pod
        scratch = _scratch_folders(home, [str(mount.get("mountPath")) for mount in mounts])
        sources = {"cil-shm": _without_empty({"medium": "Memory", "sizeLimit": pod.shared_memory})}
        volumes = [*({"name": n, "emptyDir": sources.get(n, {})} for n in scratch), *volumes]
        mounts = [*({"name": name, "mountPath": path} for name, path in scratch.items()), *mounts]
        container = {
            "image": pod.image or self.settings.image,
            "imagePullPolicy": self.pull_policy,
            "securityContext": CONTAINER_SECURITY,
            # The end of the log is all that outlasts a pod whose process died without a report.
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": mounts,
        }
        pull_secrets = pod.image_pull_secrets or self.settings.image_pull_secrets
        spec = {
            "containers": [_without_empty(container | own)],
            "volumes": volumes,
            "serviceAccountName": pod.service_account_name or self.owner.name,
            # Only those that write the report.
            "automountServiceAccountToken": role in (Role.HEAD, Role.RANK),
            "enableServiceLinks": False,
            "securityContext": self.settings.pod_security_context,
            "imagePullSecrets": [secret.to_json() for secret in pull_secrets],
            "nodeSelector": pod.node_selector,
            "tolerations": pod.tolerations,
            "affinity": pod.affinity,
            "priorityClassName": pod.priority_class_name,
            "runtimeClassName": pod.runtime_class_name,
        }
        labels = {ATTEMPT_LABEL: str(self.job.attempt), ROLE_LABEL: role.value}
        metadata = {
            "labels": pod.labels | self.owner.labels | labels,
            "annotations": pod.annotations | self.owner.annotations,
        }
        return {"metadata": metadata, "spec": _without_empty(spec)}
