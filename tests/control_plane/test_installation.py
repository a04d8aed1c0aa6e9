"""Installing, upgrading and removing things around the operator, and losing the API server.

These tests share an API server of their own, which starts with no upstream CRD. Its operator
serves listed namespaces, through a relay that can go silent.
"""

import socket
import threading
from contextlib import suppress

import pytest

from tests.harness.apiserver import api_server, cil_crds, eventually, open_upstream_crds
from tests.harness.command import cil
from tests.harness.control_plane import (
    CHART,
    OPERATOR_NAMESPACE,
    RELEASE,
    Operator,
    Workload,
    dataset,
    install_chart,
    training_run,
    trainjob_run,
)
from tests.harness.first_release import COMMIT, SECOND_RELEASE, FirstRelease
from tests.harness.loops import online_loop

pytestmark = pytest.mark.apiserver


class Relay:
    """Forwards TCP to a port on loopback."""

    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        self._silenced = threading.Event()
        self._sockets = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self):
        """The connections that are open stay so, but carry nothing more."""
        silenced, self._silenced = self._silenced, threading.Event()
        silenced.set()

    def close(self):
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self._port))
                except ConnectionRefusedError:
                    client.close()
                    continue
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    arguments = (*ends, self._silenced)
                    threading.Thread(target=self._pump, args=arguments, daemon=True).start()

    def _pump(self, source, sink, silenced):
        with suppress(OSError):
            while (data := source.recv(65536)) and not silenced.is_set():
                sink.sendall(data)
        if not silenced.is_set():
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("bare-apiserver")) as server:
        for name in ("lab", "annex", "elsewhere"):
            server.create_namespace(name)
        install_chart(server, "--set=watchNamespaces={lab,annex}")
        yield server


@pytest.fixture(scope="module")
def relay(api):
    relay = Relay(api.port)
    yield relay
    relay.close()


@pytest.fixture(scope="module")
def operator(api, relay):
    with Operator(api, relay.url) as running:
        yield running


@pytest.fixture
def upstream(api):
    api.install_crds([crd for crd in open_upstream_crds() if api.get(crd) is None])


def doctor(api):
    result = cil("doctor", "--kubeconfig", api.kubeconfig)
    lines = (line.partition(":") for line in result.stdout.splitlines())
    return result.returncode, {head[9:]: f"{head[:8].strip()}{rest}" for head, _, rest in lines}


def test_the_upstream_crds_may_arrive_after_the_operator(api, operator):
    data = Workload(api, "lab", dataset("early"))
    run = Workload(api, "annex", training_run("early"))
    data.wait("Pending", "KubeRayNotInstalled")
    run.wait("Pending", "TrainingOperatorNotInstalled")
    code, findings = doctor(api)
    assert code == 1
    assert findings["CILDataset"].startswith("ok")
    for subject in ("cil operator", "RayJob", "PyTorchJob", "TrainJob"):
        assert findings[subject].startswith("FAILED")

    newer = Workload(api, "annex", trainjob_run("newer"))
    newer.wait("Pending", "TrainerNotInstalled")
    api.install_crds(open_upstream_crds("TrainJob", "TrainingRuntime", "JobSet"))
    findings = doctor(api)[1]
    assert findings["TrainJob"].startswith("ok")
    assert findings["PyTorchJob"].startswith("absent")
    assert "TrainJob" in findings["PyTorchJob"]
    newer.child()

    api.install_crds(open_upstream_crds("RayJob", "RayCluster", "PyTorchJob"))
    run.child()
    api.patch_status(data.child(), {"jobDeploymentStatus": "ValidationFailed"})
    data.wait("Failed", "InvalidSettings")


def test_doctor_passes_once_the_operators_pod_is_ready(api, upstream):
    [deployment] = api.list("apps/v1", "Deployment", OPERATOR_NAMESPACE)
    template = deployment["spec"]["template"]
    metadata = {**template["metadata"], "name": "operator", "namespace": OPERATOR_NAMESPACE}
    pod = api.create({**template, "apiVersion": "v1", "kind": "Pod", "metadata": metadata})
    assert "not ready: Pending" in doctor(api)[1]["cil operator"]
    api.patch_status(pod, {"conditions": [{"type": "Ready", "status": "True"}]})
    code, findings = doctor(api)
    assert code == 0
    assert findings["KubeRay"].startswith("unknown")


def may_create_jobs(api, namespace):
    """As the API server itself answers."""
    account = f"--as=system:serviceaccount:{OPERATOR_NAMESPACE}:{RELEASE}"
    kinds = ("rayjobs.ray.io", "pytorchjobs.kubeflow.org", "trainjobs.trainer.kubeflow.org")
    asked = (("auth", "can-i", "create", kind, "-n", namespace, account) for kind in kinds)
    return {api.kubectl(*question, check=False).stdout.strip() for question in asked}


def test_other_namespaces_are_out_of_its_reach_and_their_resources_say_so(api, upstream, operator):
    assert may_create_jobs(api, "lab") == {"yes"}
    for namespace in ("elsewhere", "kube-system", OPERATOR_NAMESPACE):
        assert may_create_jobs(api, namespace) == {"no"}
    token = api.token_of(OPERATOR_NAMESPACE, RELEASE)
    path = "/api/v1/namespaces/elsewhere/configmaps"
    assert api.request("GET", path, token=token).status_code == 403
    for manifest in (dataset(), online_loop(rounds=1)):
        message = Workload(api, "elsewhere", manifest).wait("Pending", "NotServed")["message"]
        assert "watchNamespaces" in message
    eventually(lambda: operator.metric("cil_resource_reason", reason="NotServed") == 2)


def test_a_namespace_of_another_release_is_left_to_it(api, operator):
    api.create_namespace("theirs")
    values = "--set=crds.install=false,watchNamespaces={theirs}"
    api.helm("install", "other", CHART, "--namespace=elsewhere", values)
    theirs = Workload(api, "theirs", dataset())
    Workload(api, "elsewhere", dataset("witness")).wait("Pending", "NotServed")
    assert theirs.status == {}
    api.helm("uninstall", "other", "--namespace=elsewhere")
    theirs.wait("Pending", "NotServed")


def test_losing_one_listed_namespace_does_not_stop_the_others(api, upstream, operator):
    api.delete(api.list("rbac.authorization.k8s.io/v1", "RoleBinding", "annex")[0])
    api.restart()
    Workload(api, "lab", dataset("after-restart")).wait("Pending", attempts=1, timeout=120)
    assert operator.is_healthy()


def test_a_silently_stalled_watch_is_replaced(api, upstream, operator, relay):
    relay.silence()
    Workload(api, "lab", dataset("after-stall")).wait("Pending", attempts=1, timeout=120)


def test_stale_crds_are_named_and_an_upgrade_mends_them(api, upstream, operator):
    running = Workload(api, "lab", training_run("running"))
    running.run()
    operator.kill()
    old = cil_crds()[-1]
    schema = old["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["spec"]["properties"]["pod"]["properties"]["queueName"]
    api.patch(old, {"spec": old["spec"]})
    operator.start()

    waiting = Workload(api, "lab", training_run("waiting"))
    message = waiting.wait("Pending", "StaleCRDs")["message"]
    assert "ciltrainingruns.cil.dev is too old: it lacks spec.pod.queueName" in message
    assert "spec.pod.queueName" in doctor(api)[1]["CILTrainingRun"]
    assert operator.metric("cil_operator_crds_stale") == 1
    running.finish()
    running.wait("Succeeded", attempts=1)

    install_chart(api, "--reuse-values", "--force-conflicts")
    waiting.child()


def test_uninstalling_keeps_the_resources_and_a_new_release_takes_them_up(api, upstream, operator):
    data = Workload(api, "lab", dataset("kept"))
    data.run()
    operator.process.terminate()
    assert operator.process.wait(60) == 0
    api.helm("uninstall", RELEASE, "--namespace", OPERATOR_NAMESPACE)
    assert api.list("apps/v1", "Deployment", OPERATOR_NAMESPACE) == []
    data.finish()

    install_chart(api)
    operator.start()
    assert may_create_jobs(api, "lab") == may_create_jobs(api, "kube-system") == {"no"}
    data.wait("Pending", "NotServed", attempts=1)

    operator.kill()
    install_chart(api, "--set=watchNamespaces={lab}")
    operator.start()
    data.wait("Succeeded", attempts=1)


@pytest.mark.parametrize("commit", [COMMIT, SECOND_RELEASE])
def test_an_upgrade_keeps_the_attempts_or_is_refused(api, upstream, operator, tmp_path, commit):
    release, namespace = FirstRelease(tmp_path, commit), api.create_namespace()
    operator.kill()
    install_chart(api, "--reset-values", chart=release.folder / "charts/cil-operator")
    api.kubectl("delete", "cil", "--all", "--all-namespaces")
    with Operator(api, source=release.folder):
        old = [Workload(api, namespace, resource("old")) for resource in (dataset, training_run)]
        for workload in old:
            workload.run()

    upgrade = ("upgrade", RELEASE, CHART, "-n", OPERATOR_NAMESPACE, "--reset-then-reuse-values")
    refusal = api.helm(*upgrade, check=False)
    assert f"Add --set 'watchNamespaces={{{namespace}}}'" in refusal.stderr
    install_chart(api, "--reuse-values", f"--set=watchNamespaces={{{namespace}}}")
    operator.start()
    for workload in old:
        # An edit makes the operator compare the spec with the digest that the old release took.
        workload.edit(retries=9)
        workload.report(done=3, total=4)
        workload.wait("Running", attempts=1, progress="75%")
        workload.finish()
        assert "errors" not in workload.wait("Succeeded", attempts=1)
