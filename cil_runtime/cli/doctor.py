"""`cil doctor`: checks that a cluster has what the resources need. It only reads."""

from collections.abc import Callable, Iterator
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.resources import ALL_KINDS, AnyResource
from cil_runtime.crds.definitions import crd_name
from cil_runtime.crds.staleness import staleness

_TIMEOUT_SECONDS = 15
_OPERATOR_PODS = "app.kubernetes.io/part-of=cil,app.kubernetes.io/component=operator"
_KUBERAY_PODS = "app.kubernetes.io/component=kuberay-operator"
_TRAINING_OPERATOR_PODS = "control-plane=kubeflow-training-operator"
_TRAINER_PODS = (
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


class Finding(NamedTuple):
    """`unknown` couldn't be told from here, and `absent` is optional. Neither fails the command."""

    verdict: Literal["ok", "unknown", "absent", "FAILED"]
    detail: str


def doctor(
    kubeconfig: Annotated[
        Path | None, typer.Option(help="Unset, the one that kubectl uses.", dir_okay=False)
    ] = None,
    context: Annotated[str | None, typer.Option(help="Unset, the current one.")] = None,
) -> None:
    """Check a cluster: the CRDs, the operator, KubeRay, a training back end and Kueue."""
    import kubernetes
    from urllib3.exceptions import HTTPError

    client = _connect(kubeconfig, context)
    failed = False
    try:
        for subject, check in _Cluster(client).checks():
            try:
                finding = check()
            except kubernetes.client.ApiException as error:
                hidden = error.status == HTTPStatus.FORBIDDEN
                answer = f"The API server answered: {error.reason}."
                finding = Finding("unknown" if hidden else "FAILED", answer)
            typer.echo(f"{finding.verdict:8} {subject}: {finding.detail}")
            failed |= finding.verdict == "FAILED"
    except HTTPError as error:
        cause = getattr(error, "reason", error)
        typer.echo(f"FAILED   Kubernetes: can't reach {client.configuration.host}: {cause}")
        failed = True
    if failed:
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

    def checks(self) -> Iterator[tuple[str, Callable[[], Finding]]]:
        yield "Kubernetes", self._version
        for name, kind in ALL_KINDS.items():
            yield name, partial(self._own_crd, kind)
        yield "cil operator", self._operator
        yield "RayJob", self._rayjob_crd
        yield "KubeRay", partial(self._controller, _KUBERAY_PODS)
        yield "PyTorchJob", partial(self._backend, "PyTorchJob")
        yield "Training operator", partial(self._controller, _TRAINING_OPERATOR_PODS)
        yield "TrainJob", partial(self._backend, "TrainJob")
        yield "Trainer", partial(self._controller, _TRAINER_PODS)
        yield "Kueue", self._kueue_crd

    def _version(self) -> Finding:
        version = self._versions.get_code(_request_timeout=_TIMEOUT_SECONDS).git_version
        return Finding("ok", f"{version} at {self._host}.")

    def _crd(self, name: str) -> dict[str, Any] | None:
        found = self._objects.list_cluster_custom_object(
            *("apiextensions.k8s.io", "v1", "customresourcedefinitions"),
            field_selector=f"metadata.name={name}",
            _request_timeout=_TIMEOUT_SECONDS,
        )
        return next(iter(found["items"]), None)

    def _own_crd(self, kind: type[AnyResource]) -> Finding:
        if problem := staleness(kind, self._crd(crd_name(kind))):
            return Finding("FAILED", f"{problem} Install or upgrade the chart.")
        return Finding("ok", "The CRD is current.")

    def _rayjob_crd(self) -> Finding:
        crd = self._crd("rayjobs.ray.io")
        if crd is None:
            return Finding("FAILED", "No CRD. Datasets wait until KubeRay is installed.")
        schemas = [v["schema"]["openAPIV3Schema"] for v in crd["spec"]["versions"]]
        if not any(_admits(s, "spec", "rayClusterSpec", "authOptions") for s in schemas):
            return Finding("FAILED", "The CRD lacks token auth. Upgrade KubeRay and its CRDs.")
        return Finding("ok", "The CRD is installed.")

    def _missing_crds(self, backend: str) -> list[str]:
        return [name for name in _BACKEND_CRDS[backend] if self._crd(name) is None]

    def _backend(self, backend: str) -> Finding:
        """Runs need only one of the back ends."""
        missing = self._missing_crds(backend)
        if not missing:
            return Finding("ok", f"Runs can use `backend: {backend}`.")
        problem = f"No CRD {', '.join(missing)}."
        if usable := next((name for name in _BACKEND_CRDS if not self._missing_crds(name)), None):
            remedy = f"Runs need {usable} as their spec.backend, or as the chart's runtime.backend."
            return Finding("absent", f"{problem} {remedy}")
        remedy = "Runs wait until Kubeflow's training operator (v1) or Trainer (v2) is installed."
        return Finding("FAILED", f"{problem} {remedy}")

    def _kueue_crd(self) -> Finding:
        if self._crd("workloads.kueue.x-k8s.io") is None:
            return Finding("absent", "No CRD. A resource that names a queue waits for Kueue.")
        return Finding("ok", "The CRD is installed.")

    def _operator(self) -> Finding:
        return self._pods(_OPERATOR_PODS) or Finding("FAILED", "No pod. Install the chart.")

    def _controller(self, selector: str) -> Finding:
        # A managed cluster may run it out of sight.
        return self._pods(selector) or Finding("unknown", f"No pod has the label {selector}.")

    def _pods(self, selector: str) -> Finding | None:
        pods = self._core.list_pod_for_all_namespaces(
            label_selector=selector, _request_timeout=_TIMEOUT_SECONDS
        ).items
        finding = None
        for pod in pods:
            name = f"{pod.metadata.namespace}/{pod.metadata.name}"
            if any((c.type, c.status) == ("Ready", "True") for c in pod.status.conditions or []):
                return Finding("ok", f"Pod {name} is ready.")
            states = (container.state.waiting for container in pod.status.container_statuses or [])
            why = next((waiting.reason for waiting in states if waiting), pod.status.phase)
            finding = Finding("FAILED", f"Pod {name} is not ready: {why}.")
        return finding


def _admits(schema: dict[str, Any], *path: str) -> bool:
    if not path or schema.get("x-kubernetes-preserve-unknown-fields"):
        return True
    field = schema.get("properties", {}).get(path[0])
    return field is not None and _admits(field, *path[1:])
