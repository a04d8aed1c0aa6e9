"""A real etcd and kube-apiserver on loopback, with RBAC. Needs no root and runs no pods."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
import requests
import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
UPSTREAM_KINDS = {
    "RayJob": "ray.io/v1",
    "RayCluster": "ray.io/v1",
    "PyTorchJob": "kubeflow.org/v1",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "TrainingRuntime": "trainer.kubeflow.org/v1alpha1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
}
# Everything that service accounts ask is recorded, so that tests can count writes and refusals.
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


def eventually(check, timeout=90, interval=0.1):
    """Calls `check` until it returns something true without failing an assertion."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            outcome = check()
            assert outcome, f"still {outcome!r} after {timeout} s"
            return outcome
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def path_of(manifest):
    """The API path of an object, or of its collection if it has no name."""
    version, kind = manifest["apiVersion"], manifest["kind"].lower()
    metadata = manifest.get("metadata", {})
    parts = ["api" if version == "v1" else "apis", version]
    if "namespace" in metadata:
        parts += ["namespaces", metadata["namespace"]]
    parts.append(f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s")
    if "name" in metadata:
        parts.append(metadata["name"])
    return "/" + "/".join(parts)


@cache
def strict_upstream_crds():
    """Those under the folder `CIL_TEST_UPSTREAM_CRDS`, by kind."""
    folder = os.environ.get("CIL_TEST_UPSTREAM_CRDS")
    files = sorted(Path(folder).rglob("*.yaml")) if folder else []
    crds = [yaml.load(file.read_text(), yaml.CSafeLoader) for file in files]
    return {crd["spec"]["names"]["kind"]: crd for crd in crds}


def require_strict_crds(*kinds):
    """Skips a test that an open-schema CRD would pass whatever it sent."""
    if missing := [kind for kind in kinds if kind not in strict_upstream_crds()]:
        pytest.skip(f"CIL_TEST_UPSTREAM_CRDS has no CRD of {', '.join(missing)}")


def upstream_crds():
    """Strict where there is such a CRD, and otherwise open-schema."""
    strict = strict_upstream_crds()
    return [strict.get(kind) or open_crd(version, kind) for kind, version in UPSTREAM_KINDS.items()]


def open_upstream_crds(*kinds):
    return [open_crd(UPSTREAM_KINDS[kind], kind) for kind in kinds or UPSTREAM_KINDS]


def open_crd(api_version, kind):
    group, _, name = api_version.partition("/")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": name, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def cil_crds():
    return [yaml.safe_load(file.read_text()) for file in sorted(REPOSITORY.glob("crds/*.yaml"))]


class Client:
    """An administrator's client. Subclasses give `request`, `kubeconfig` and `directory`."""

    def call(self, method, path, body=None, **query):
        response = self.request(method, path, body, **query)
        assert response.ok, f"{method} {path}: {response.text}"
        return response.json()

    def try_create(self, manifest, **query):
        """The raw response to a creation with strict field validation, as kubectl asks for."""
        collection = path_of(manifest).rpartition("/")[0]
        return self.request("POST", collection, manifest, fieldValidation="Strict", **query)

    def create(self, manifest, **query):
        response = self.try_create(manifest, **query)
        assert response.ok, response.text
        return response.json()

    def get(self, manifest):
        """The stored object with this manifest's name, or None."""
        response = self.request("GET", path_of(manifest))
        assert response.ok or response.status_code == 404, response.text
        return response.json() if response.ok else None

    def list(self, api_version, kind, namespace, **query):
        identity = {"apiVersion": api_version, "kind": kind}
        path = path_of({**identity, "metadata": {"namespace": namespace}})
        return [{**identity, **item} for item in self.call("GET", path, **query)["items"]]

    def patch(self, manifest, patch):
        return self.call("PATCH", path_of(manifest), patch)

    def patch_status(self, manifest, status):
        return self.call("PATCH", f"{path_of(manifest)}/status", {"status": status})

    def install_crds(self, crds):
        """Creates them, and waits until they are served."""
        for crd in crds:
            self.create(crd)
        for crd in crds:
            spec = crd["spec"]
            path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
            eventually(lambda path=path: self.request("GET", path).ok)

    def kubectl(self, *arguments, stdin=None, check=True):
        cache = f"--cache-dir={self.directory / 'kubectl-cache'}"
        return self._run(["kubectl", cache, *arguments], stdin, check)

    def helm(self, *arguments, check=True):
        return self._run(["helm", *arguments], None, check)

    def _run(self, command, stdin, check):
        environment = {
            **os.environ,
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "kubectl-cache"),
        }
        result = subprocess.run(
            command, input=stdin, env=environment, text=True, capture_output=True, check=False
        )
        assert result.returncode == 0 or not check, result.stderr
        return result


class ApiServer(Client):
    """The servers' processes, and an administrator's client for them."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = self.directory / "apiserver.crt"
        self._token = secrets.token_hex(16)
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._processes = {}
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = str(self.certificate)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.kubeconfig = self.write_kubeconfig("admin", self._token)

    def start(self):
        (self.directory / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        (self.directory / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        openssl = (
            "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 2"
            " -subj /CN=cil-test -addext subjectAltName=IP:127.0.0.1"
            " -keyout apiserver.key -out apiserver.crt"
        )
        subprocess.run(openssl.split(), cwd=self.directory, check=True, capture_output=True)
        self._spawn(
            "etcd",
            "--data-dir=etcd-data",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        )
        self._start_apiserver()

    def _start_apiserver(self):
        process = self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--token-auth-file=tokens.csv",
            "--tls-cert-file=apiserver.crt",
            "--tls-private-key-file=apiserver.key",
            "--service-account-key-file=apiserver.crt",
            "--service-account-signing-key-file=apiserver.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
        )

        def ready():
            if process.poll() is not None:
                raise RuntimeError((self.directory / "kube-apiserver.log").read_text()[-2000:])
            try:
                return self.request("GET", "/readyz").ok
            except requests.ConnectionError:
                return False

        eventually(ready, timeout=240, interval=0.25)

    def start_controllers(self):
        """Adds garbage collection and the deletion of namespaces."""
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=garbage-collector-controller,namespace-controller",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
        )

    def restart(self):
        """Kills the API server and starts it again on the same etcd."""
        self._kill("kube-apiserver")
        self._start_apiserver()

    def stop(self):
        for program in reversed(list(self._processes)):
            self._kill(program)
        self._session.close()

    def _spawn(self, program, *arguments):
        with (self.directory / f"{program}.log").open("a") as log:
            self._processes[program] = subprocess.Popen(
                [program, *arguments], cwd=self.directory, stdout=log, stderr=log
            )
        return self._processes[program]

    def _kill(self, program):
        process = self._processes.pop(program)
        process.kill()
        process.wait()

    def write_kubeconfig(self, name, token, url=None):
        cluster = {"server": url or self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self.directory / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def token_of(self, namespace, service_account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return self.call("POST", path, {"spec": {}})["status"]["token"]

    def request(self, method, path, body=None, token=None, **query):
        """The raw response. A PATCH is a merge patch."""
        headers = {"Authorization": f"Bearer {token or self._token}"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        return self._session.request(
            method, self.url + path, json=body, params=query, headers=headers, timeout=120
        )

    def delete(self, manifest):
        self.call("DELETE", path_of(manifest), gracePeriodSeconds=0)

    def create_namespace(self, name=None, labels=None):
        name = name or f"test-{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": labels or {}}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        metadata = {"name": "default", "namespace": name}
        self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        return name

    def audit(self):
        """What service accounts have asked so far, as audit events."""
        lines = (self.directory / "audit.log").read_text().split("\n")
        return [json.loads(line) for line in lines[:-1]]


@contextmanager
def api_server(directory):
    """A running API server with no CRDs, keeping its files and logs in `directory`."""
    server = ApiServer(directory)
    try:
        server.start()
        yield server
    finally:
        server.stop()
