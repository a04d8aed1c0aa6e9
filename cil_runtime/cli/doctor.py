"""`cil doctor`: checks that a cluster has what the resources need. It only reads."""

from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.resources import ALL_KINDS, AnyResource
from cil_runtime.crds.definitions import crd_name
from cil_runtime.crds.staleness import staleness

Finding = tuple[Literal["ok", "unknown", "absent", "FAILED"], str]
"""`unknown` couldn't be told from here, and `absent` is optional. Neither fails the command."""

_TIMEOUT = {"_request_timeout": 15}
_OPERATOR = "app.kubernetes.io/part-of=cil,app.kubernetes.io/component=operator"
_TRAINER = (
    "app.kubernetes.io/name in (trainer,kubeflow-trainer),app.kubernetes.io/component=manager"
)
_BACKEND_CRDS = {
    "PyTorchJob": ["pytorchjobs.kubeflow.org"],
    "TrainJob": [
        "trainjobs.trainer.kubeflow.org",
        "trainingruntimes.trainer.kubeflow.org",
        "jobsets.jobset.x-k8s.io",
    ],
}


def doctor(
    kubeconfig: Annotated[
        Path | None, typer.Option(help="Unset, the one that kubectl uses.", dir_okay=False)
    ] = None,
    context: Annotated[str | None, typer.Option(help="Unset, the current one.")] = None,
) -> None:
    """Check a cluster: the CRDs, the operator, KubeRay, a training back end and Kueue."""
    from kubernetes.client import ApiException
    from urllib3.exceptions import HTTPError

    client, verdicts = _connect(kubeconfig, context), []
    for subject, check in _Cluster(client).checks().items():
        try:
            verdict, detail = check()
        except ApiException as error:
            verdict = "unknown" if error.status == HTTPStatus.FORBIDDEN else "FAILED"
            detail = f"The API server answered: {error.reason}."
        except HTTPError as error:
            cause = getattr(error, "reason", error)
            typer.echo(f"FAILED   Kubernetes: can't reach {client.configuration.host}: {cause}")
            raise typer.Exit(1) from None
        typer.echo(f"{verdict:8} {subject}: {detail}")
        verdicts.append(verdict)
    if "FAILED" in verdicts:
        raise typer.Exit(1)


def _connect(kubeconfig: Path | None, context: str | None) -> Any:
    import kubernetes

    try:
        return kubernetes.config.new_client_from_config(kubeconfig and str(kubeconfig), context)
    except kubernetes.config.ConfigException as error:
        problem = str(error)
    except OSError as error:
        problem = f"can't read {error.filename}: {error.strerror}"
    # The client checks nothing, so a wrong shape raises anything. The text may quote a token.
    except Exception as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        problem = f"{kubeconfig or 'the kubeconfig'} is malformed{where}"
    raise CilError(Reason.INVALID_SETTINGS, f"no cluster to check: {problem}")


class _Cluster:
    def __init__(self, client: Any) -> None:
        import kubernetes

        self._host = client.configuration.host
        self._versions = kubernetes.client.VersionApi(client)
        self._core = kubernetes.client.CoreV1Api(client)
        self._objects = kubernetes.client.CustomObjectsApi(client)

    def checks(self) -> dict[str, Callable[[], Finding]]:
        return {
            "Kubernetes": self._version,
            **{name: partial(self._own_crd, kind) for name, kind in ALL_KINDS.items()},
            "cil operator": partial(self._pods, _OPERATOR),
            "RayJob": self._rayjob,
            "KubeRay": partial(self._pods, "app.kubernetes.io/component=kuberay-operator"),
            "PyTorchJob": partial(self._backend, "PyTorchJob", "TrainJob"),
            "Training operator": partial(self._pods, "control-plane=kubeflow-training-operator"),
            "TrainJob": partial(self._backend, "TrainJob", "PyTorchJob"),
            "Trainer": partial(self._pods, _TRAINER),
            "Kueue": self._kueue,
        }

    def _version(self) -> Finding:
        return "ok", f"{self._versions.get_code(**_TIMEOUT).git_version} at {self._host}."

    def _crd(self, name: str) -> dict[str, Any] | None:
        crds = ("apiextensions.k8s.io", "v1", "customresourcedefinitions")
        found = self._objects.list_cluster_custom_object(
            *crds, field_selector=f"metadata.name={name}", **_TIMEOUT
        )
        return next(iter(found["items"]), None)

    def _own_crd(self, kind: type[AnyResource]) -> Finding:
        if problem := staleness(kind, self._crd(crd_name(kind))):
            return "FAILED", f"{problem} Install or upgrade the chart."
        return "ok", "The CRD is current."

    def _rayjob(self) -> Finding:
        if (crd := self._crd("rayjobs.ray.io")) is None:
            return "FAILED", "No CRD. Datasets wait until KubeRay is installed."
        schemas = [version["schema"]["openAPIV3Schema"] for version in crd["spec"]["versions"]]
        if not any(_admits(each, "spec", "rayClusterSpec", "authOptions") for each in schemas):
            return "FAILED", "The CRD lacks token auth. Upgrade KubeRay and its CRDs."
        return "ok", "The CRD is installed."

    def _backend(self, name: str, other: str) -> Finding:
        """Runs need only one of the two."""
        if not (missing := ", ".join(crd for crd in _BACKEND_CRDS[name] if not self._crd(crd))):
            return "ok", f"Runs can use `backend: {name}`."
        if all(map(self._crd, _BACKEND_CRDS[other])):
            return "absent", f"No CRD {missing}. Set spec.backend or runtime.backend to {other}."
        return "FAILED", f"No CRD {missing}. Install Kubeflow's training operator or Trainer."

    def _kueue(self) -> Finding:
        if self._crd("workloads.kueue.x-k8s.io"):
            return "ok", "The CRD is installed."
        return "absent", "No CRD. A resource that names a queue waits for Kueue."

    def _pods(self, selector: str) -> Finding:
        # A managed cluster may run the upstream controllers out of sight.
        finding: Finding = "unknown", f"No pod has the label {selector}."
        if selector == _OPERATOR:
            finding = "FAILED", "No pod. Install the chart."
        for pod in self._core.list_pod_for_all_namespaces(
            label_selector=selector, **_TIMEOUT
        ).items:
            name = f"{pod.metadata.namespace}/{pod.metadata.name}"
            if any((c.type, c.status) == ("Ready", "True") for c in pod.status.conditions or []):
                return "ok", f"Pod {name} is ready."
            states = (container.state.waiting for container in pod.status.container_statuses or [])
            why = next((waiting.reason for waiting in states if waiting), pod.status.phase)
            finding = "FAILED", f"Pod {name} is not ready: {why}."
        return finding


def _admits(schema: dict[str, Any], *path: str) -> bool:
    if not path or schema.get("x-kubernetes-preserve-unknown-fields"):
        return True
    field = schema.get("properties", {}).get(path[0])
    return field is not None and _admits(field, *path[1:])
