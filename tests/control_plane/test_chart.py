"""The chart as Helm renders it."""

import json
import subprocess

import pytest
import yaml

from cil_operator.settings import Settings
from cil_runtime import __version__
from tests.harness.apiserver import REPOSITORY, cil_crds
from tests.harness.control_plane import CHART

pytestmark = pytest.mark.helm


def helm_template(values, release="cil"):
    command = ["helm", "template", release, CHART, "--kube-version=1.34.0", "--values=-"]
    return subprocess.run(command, input=values, text=True, capture_output=True, check=False)


def render(values="", release="cil"):
    result = helm_template(values, release)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader)))


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def pod_of(objects):
    return of_kind(objects, "Deployment")[0]["spec"]["template"]


def settings_of(objects):
    return Settings.model_validate_json(pod_of(objects)["spec"]["containers"][0]["env"][0]["value"])


def test_the_defaults_match_this_release():
    settings = settings_of(render())
    assert settings.image == f"cil-runtime:{__version__}"
    assert (settings.namespaces, settings.network_policies) == ([], True)
    assert f"ray=={settings.ray_version}\n" in (REPOSITORY / "constraints.txt").read_text()


def test_the_crds_are_the_generated_ones_and_outlive_the_release():
    crds = of_kind(render(), "CustomResourceDefinition")
    assert [crd["spec"] for crd in crds] == [crd["spec"] for crd in cil_crds()]
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in crds} == {"keep"}
    options = {crd["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] for crd in crds}
    assert options == {"Prune=false"}
    assert of_kind(render("crds: {install: false}"), "CustomResourceDefinition") == []


@pytest.mark.parametrize("values", ["", "watchNamespaces: [a]", "watchNamespaces: ['*']"])
def test_no_rule_has_a_wildcard_or_names_secrets(values):
    rules = [
        rule for role in of_kind(render(values), "Role", "ClusterRole") for rule in role["rules"]
    ]
    assert rules
    for forbidden in ("*", "secrets", "escalate", 'bind"', "impersonate", "pods/"):
        assert forbidden not in json.dumps(rules)


def test_listed_namespaces_leave_it_no_cluster_wide_write_but_status():
    objects = render("watchNamespaces: [a, '123', 'no']")
    assert [role["metadata"]["namespace"] for role in of_kind(objects, "Role")] == [
        "a",
        "123",
        "no",
    ]
    assert settings_of(objects).namespaces == ["a", "123", "no"]
    [binding] = of_kind(objects, "ClusterRoleBinding")
    roles = {role["metadata"]["name"]: role for role in of_kind(objects, "ClusterRole")}
    for rule in roles[binding["roleRef"]["name"]]["rules"]:
        reads = set(rule["verbs"]) <= {"get", "list", "watch"}
        assert reads or all(name.endswith("/status") for name in rule["resources"])


def test_a_private_registry_reaches_both_images():
    digest = "sha256:" + "a" * 64
    objects = render(
        "registry: registry.example.com/lab/\n"
        "imagePullSecrets: [{name: operator-pull}]\n"
        f"runtime: {{image: {{digest: '{digest}'}}, imagePullSecrets: [{{name: pull}}]}}"
    )
    for spec in (pod_of(objects)["spec"], of_kind(objects, "Pod")[0]["spec"]):
        image = spec["containers"][0]["image"]
        assert image == f"registry.example.com/lab/cil-operator:{__version__}"
        assert spec["imagePullSecrets"] == [{"name": "operator-pull"}]
    settings = settings_of(objects)
    assert settings.image == f"registry.example.com/lab/cil-runtime@{digest}"
    assert settings.image_pull_secrets[0].name == "pull"


def test_values_as_people_type_them_survive():
    objects = render(
        "retryBackoffSeconds: 1000000\n"
        "image: {tag: '01443e5'}\n"
        "podLabels: {a: 'y', b: 'no', c: '1000000'}\n"
        "nodeSelector: {gpu: 'on'}\n"
        "resources: {limits: {memory: 1000000000}}\n"
        "runtime: {podSecurityContext: {runAsUser: 1000000, fsGroup: null}}"
    )
    pod, settings = pod_of(objects), settings_of(objects)
    assert settings.retry_backoff_seconds == 1_000_000
    assert repr(settings.pod_security_context["runAsUser"]) == "1000000"
    assert "fsGroup" not in settings.pod_security_context
    assert pod["spec"]["containers"][0]["image"] == "cil-operator:01443e5"
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"memory": 1_000_000_000}
    assert pod["spec"]["nodeSelector"] == {"gpu": "on"}
    assert {"a": "y", "b": "no", "c": "1000000"}.items() <= pod["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ("image: {tag: 01443e5}", "tag"),
        ("runtime: {image: {tag: 1.10}}", "tag"),
        ("podLabels: {enabled: y}", "enabled"),
        ("nodeSelector: {gpu: on}", "gpu"),
        ("watchNamespaces: [no]", "watchNamespaces"),
        ("watchNamespaces: ['team-*']", "watchNamespaces"),
        ("watchNamespaces: ['*', lab]", "watchNamespaces"),
        ("watchNamespace: [lab]", "watchNamespace"),
    ],
)
def test_a_value_that_yaml_would_change_is_refused_by_name(values, field):
    result = helm_template(values)
    assert result.returncode != 0
    assert field in result.stderr


def test_the_longest_release_name_gives_valid_names():
    objects = render(release="r" * 53)
    named = of_kind(objects, "Service", "Deployment", "Pod", "ServiceAccount", "NetworkPolicy")
    assert len(named) == 5
    assert all(len(each["metadata"]["name"]) <= 63 for each in named)


@pytest.mark.parametrize(
    ("release", "name"),
    [("cil", "cil-operator"), ("cil-operator", "cil-operator"), ("c", "c-cil-operator")],
)
def test_names_do_not_stutter(release, name):
    [service] = of_kind(render(release=release), "Service")
    assert service["metadata"]["name"] == name
