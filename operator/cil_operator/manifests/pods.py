"""The pod templates of every kind of child, hardened for the `restricted` Pod Security level."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from cil_operator.manifests.sizing import NamespaceRules
from cil_operator.owner import ATTEMPT_LABEL, ROLE_LABEL, Manifest, Owner, Role
from cil_operator.settings import Settings
from cil_runtime.api.location import secret_env_prefix
from cil_runtime.api.workload import PodSettings
from cil_runtime.messages.job import Job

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
_WORKER_DEFAULTS = {"requests": {"cpu": "250m", "memory": "512Mi"}}


def build_env(values: Env) -> list[Manifest]:
    return [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in values.items()
    ]


def without_empty(fields: dict[str, Any]) -> Manifest:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def home_of(pod: PodSettings) -> str:
    """The user's HOME if it is a plain absolute path. Files are mounted there, so it must be."""
    values = [str(entry.get("value")) for entry in pod.env if entry.get("name") == "HOME"]
    return next((v for v in reversed(values) if v.startswith("/") and "$" not in v), _HOME)


@dataclass(frozen=True)
class PodBuilder:
    """Builds the templates of one attempt."""

    owner: Owner
    job: Job
    settings: Settings
    rules: NamespaceRules

    @property
    def child_name(self) -> str:
        return self.owner.child_name(self.job.attempt)

    @property
    def worker_resources(self) -> Manifest:
        return self.rules.fit(self.owner.resource.spec.workers.resources, _WORKER_DEFAULTS)

    @property
    def pod(self) -> PodSettings:
        return self.owner.resource.spec.pod

    @property
    def pull_policy(self) -> str:
        return self.pod.image_pull_policy or self.settings.image_pull_policy

    def _build_container(self, fields: Manifest) -> Manifest:
        common = {
            "image": self.pod.image or self.settings.image,
            "imagePullPolicy": self.pull_policy,
            "securityContext": CONTAINER_SECURITY,
            # The end of the log is all that outlasts a pod whose process died without a report.
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        return without_empty(common | fields)

    def build_bare(self, role: Role, container: Manifest, env: dict[str, str]) -> Manifest:
        """A pod that gets none of the workload's data: no job, Secret, volume or token."""
        scratch = {"cil-tmp": "/tmp", "cil-home": _HOME}
        container = container | {
            "env": build_env(_DEFAULT_ENV | {"HOME": _HOME} | env),
            "volumeMounts": [{"name": name, "mountPath": path} for name, path in scratch.items()],
        }
        volumes = [{"name": name, "emptyDir": {}} for name in scratch]
        return self._build_template(role, container, volumes, reports=False)

    def build(self, role: Role, container: Manifest, env: Env, *, reports: bool) -> Manifest:
        """A pod that runs the workload. Only one that `reports` gets an API token."""
        fixed = {**env, "HOME": home_of(self.pod), **self.job.to_env()}
        own = [entry for entry in self.pod.env if str(entry.get("name")) not in fixed]
        named = {str(entry.get("name")) for entry in own}
        defaults = {name: value for name, value in _DEFAULT_ENV.items() if name not in named}
        secrets = {place.credentials_secret for place in self.job.locations}
        volumes, mounts = self._build_scratch()
        container = container | {
            "env": [*build_env({**defaults, **fixed}), *own],
            "envFrom": [
                {"prefix": secret_env_prefix(name), "secretRef": {"name": name}}
                for name in sorted(filter(None, secrets))
            ],
            "volumeMounts": [*mounts, *self.pod.volume_mounts],
        }
        return self._build_template(role, container, volumes + self.pod.volumes, reports=reports)

    def _build_scratch(self) -> tuple[list[Manifest], list[Manifest]]:
        """The folders that must be writable under a read-only root, unless a volume covers them."""
        memory = without_empty({"medium": "Memory", "sizeLimit": self.pod.shared_memory})
        wanted = [
            ("cil-tmp", "/tmp", {}),
            ("cil-shm", "/dev/shm", memory),
            ("cil-home", home_of(self.pod), {}),
        ]
        users = {PurePosixPath(str(mount.get("mountPath"))) for mount in self.pod.volume_mounts}
        volumes, mounts, taken = [], [], set(users)
        for name, path, source in wanted:
            folder = PurePosixPath(path)
            if folder not in taken and users.isdisjoint(folder.parents):
                taken.add(folder)
                volumes.append({"name": name, "emptyDir": source})
                mounts.append({"name": name, "mountPath": path})
        return volumes, mounts

    def _build_template(
        self, role: Role, container: Manifest, volumes: list[Manifest], *, reports: bool
    ) -> Manifest:
        pod = self.pod
        pull_secrets = pod.image_pull_secrets or self.settings.image_pull_secrets
        labels = {ATTEMPT_LABEL: str(self.job.attempt), ROLE_LABEL: role.value}
        spec = {
            "containers": [self._build_container(container)],
            "volumes": volumes,
            "serviceAccountName": pod.service_account_name or self.owner.name,
            "automountServiceAccountToken": reports,
            "enableServiceLinks": False,
            "securityContext": self.settings.pod_security_context,
            "imagePullSecrets": [secret.to_json() for secret in pull_secrets],
            "nodeSelector": pod.node_selector,
            "tolerations": pod.tolerations,
            "affinity": pod.affinity,
            "priorityClassName": pod.priority_class_name,
            "runtimeClassName": pod.runtime_class_name,
        }
        return {
            "metadata": {
                "labels": pod.labels | self.owner.labels | labels,
                "annotations": pod.annotations | self.owner.annotations,
            },
            "spec": without_empty(spec),
        }
