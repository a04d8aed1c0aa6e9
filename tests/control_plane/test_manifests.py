"""What the builders make of a spec."""

import json

import pytest

from cil_operator.backends import BACKENDS, build_child
from cil_operator.manifests.pods import PodBuilder
from cil_operator.manifests.sizing import NamespaceRules
from cil_operator.owner import Owner
from cil_operator.settings import Settings
from cil_runtime.api.location import secret_env_prefix
from cil_runtime.api.resources import KINDS, CILLoop
from cil_runtime.messages.job import JobHeader, LoopJob, ReportTarget, build_job
from tests.harness.control_plane import dataset, templates_of, training_run
from tests.harness.loops import online_loop

SETTINGS = Settings(
    namespaces=[],
    image="runtime",
    image_pull_policy="Never",
    image_pull_secrets=[],
    ray_version="2.61.0",
    head_resources={},
    submitter_resources={},
    pod_security_context={},
    network_policies=False,
    kuberay_peers=[],
    concurrency=1,
    log_level="INFO",
    listen_address="127.0.0.1",
    retry_backoff_seconds=1,
)


def child_of(manifest):
    owner = Owner(KINDS[manifest["kind"]].model_validate(manifest), "uid", 1)
    job = build_job(owner.resource, {}, 1, ReportTarget(config_map=owner.name), owner="uid")
    pods = PodBuilder(owner, job, SETTINGS, NamespaceRules())
    return build_child(BACKENDS[owner.child_kinds[0]], pods)


def containers_of(manifest):
    templates = templates_of(child_of(manifest)).values()
    return [template["spec"]["containers"][0] for template in templates]


def env_of(container):
    env = {entry["name"]: entry.get("value") for entry in container["env"]}
    assert len(env) == len(container["env"])
    return env


def test_a_workload_is_told_where_its_secrets_are():
    secret = {"secretKeyRef": {"name": "s", "key": "k"}}
    sources = {
        "a": {"secret": {"secretName": "s"}},
        "b": {"projected": {"sources": [{"secret": {"name": "s"}}]}},
        "secret": {"persistentVolumeClaim": {"claimName": "secret"}},
    }
    pod = {
        "env": [{"name": "LOGIN", "valueFrom": secret}, {"name": "PLAIN", "value": "1"}],
        "volumes": [{"name": name, **source} for name, source in sources.items()],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in sources],
    }
    job = env_of(containers_of(training_run(pod=pod))[0])["CIL_JOB"]
    assert json.loads(job)["hidden"] == ["LOGIN", "/a", "/b"]


def test_a_loops_pods_get_the_secret_of_each_place_that_it_reads():
    def place(name):
        return {"uri": f"s3://{name}", "credentialsSecret": name}

    parts = {"storage": place("a"), "initFrom": place("b"), "rounds": 1}
    loop = CILLoop.model_validate(online_loop(dataset={"demonstrations": place("c")}, **parts))
    job = LoopJob.of(loop, JobHeader(name="swing"))
    pods = PodBuilder(Owner(loop, "uid", 1), job, SETTINGS, NamespaceRules())
    head, *workers, _ = templates_of(build_child(BACKENDS["RayJob"], pods)).values()
    for template in (head, *workers):
        [container] = template["spec"]["containers"]
        assert [each["secretRef"]["name"] for each in container["envFrom"]] == ["a", "b", "c"]


def at(path):
    volume = {"name": "mine", "persistentVolumeClaim": {"claimName": "mine"}}
    return {"volumes": [volume], "volumeMounts": [{"name": "mine", "mountPath": path}]}


def home(**source):
    return {"env": [{"name": "HOME", **source}]}


@pytest.mark.parametrize(
    ("pod", "writable"),
    [
        ({}, "cil-home"),
        (at("/home/cil/"), "mine"),
        (at("/home/cil/.aws"), "cil-home"),
        (home(value="/tmp"), "cil-tmp"),
        (home(value="/data/me") | at("/data"), "mine"),
        (home(valueFrom={"fieldRef": {"fieldPath": "metadata.name"}}), "cil-home"),
        ({"env": [{"name": "RAY_USAGE_STATS_REPORT_URL", "value": "x"}]}, "cil-home"),
    ],
)
def test_rays_probes_are_off_wherever_home_is(pod, writable):
    *nodes, submitter = containers_of(dataset(pod=pod))
    for container in (*nodes, submitter):
        env = env_of(container)
        assert (env["RAY_USAGE_STATS_ENABLED"], env["RAY_USAGE_STATS_REPORT_URL"]) == ("0", "")
    for container in nodes:
        path = env_of(container)["HOME"]
        mounts = {m["mountPath"].rstrip("/"): m["name"] for m in container["volumeMounts"]}
        assert len(mounts) == len(container["volumeMounts"])
        assert mounts[f"{path}/ray_bootstrap_config.yaml"] == "cil-ray-bootstrap"
        assert mounts[max(filter(path.startswith, mounts), key=len)] == writable


def test_ray_asks_for_a_token_and_only_the_head_can_reach_the_api():
    child = child_of(dataset(storage={"uri": "s3://a/b", "credentialsSecret": "keys"}))
    assert child["spec"]["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    specs = [template["spec"] for template in templates_of(child).values()]
    assert [spec["automountServiceAccountToken"] for spec in specs] == [True, False, False, False]
    assert ["envFrom" in spec["containers"][0] for spec in specs] == [True, True, True, False]


@pytest.mark.parametrize(
    ("workers", "bounds"),
    [
        ({"replicas": 3}, (3, 3, 3, False)),
        ({"replicas": 3, "maxReplicas": 8}, (3, 3, 8, True)),
        ({"minReplicas": 0, "maxReplicas": 8}, (0, 2, 8, True)),
    ],
)
def test_autoscaling_bounds(workers, bounds):
    cluster = child_of(dataset(workers=workers))["spec"]["rayClusterSpec"]
    [group] = cluster["workerGroupSpecs"]
    sizes = (group["minReplicas"], group["replicas"], group["maxReplicas"])
    assert (*sizes, cluster.get("enableInTreeAutoscaling", False)) == bounds


@pytest.mark.parametrize(
    ("pod", "most", "elastic"),
    [({"queueName": "q"}, 8, True), ({"queueName": "q"}, None, False), ({}, 8, False)],
)
def test_only_an_autoscaling_dataset_with_a_queue_is_an_elastic_job(pod, most, elastic):
    annotations = child_of(dataset(pod=pod, workers={"maxReplicas": most}))["metadata"][
        "annotations"
    ]
    assert (annotations.get("kueue.x-k8s.io/elastic-job") == "true") == elastic


def test_autoscaled_workers_name_no_restart_policy_for_kuberay_to_warn_of():
    cluster = child_of(dataset(workers={"maxReplicas": 8}))["spec"]["rayClusterSpec"]
    assert "restartPolicy" not in cluster["workerGroupSpecs"][0]["template"]["spec"]


def test_each_location_gets_its_own_secret():
    sources = [{"uri": "s3://a/b", "credentialsSecret": name} for name in ("in", "out")]
    [container, _] = containers_of(training_run(datasets=sources, storage=sources[1]))
    assert container["envFrom"] == [
        {"prefix": secret_env_prefix(name), "secretRef": {"name": name}} for name in ("in", "out")
    ]


def test_gpus_set_the_ranks_of_a_pod_and_a_limit_gets_no_larger_request():
    limits = {"nvidia.com/gpu": 4, "cpu": "100m"}
    manifest = training_run(workers={"resources": {"limits": limits}}, pod={"sharedMemory": "2Gi"})
    child = child_of(manifest)
    assert child["spec"]["nprocPerNode"] == "4"
    [template] = templates_of(child).values()
    resources = template["spec"]["containers"][0]["resources"]
    assert resources == {"requests": {"memory": "512Mi"}, "limits": limits}
    shared = {"name": "cil-shm", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}}
    assert shared in template["spec"]["volumes"]


def test_users_may_set_threads_but_not_the_job_or_our_labels():
    pod = {
        "env": [{"name": "OMP_NUM_THREADS", "value": "8"}, {"name": "CIL_JOB", "value": "x"}],
        "labels": {"cil.dev/attempt": "9", "app.kubernetes.io/name": "mine", "team": "robots"},
    }
    head = next(iter(templates_of(child_of(dataset(pod=pod))).values()))
    env, labels = env_of(head["spec"]["containers"][0]), head["metadata"]["labels"]
    assert (env["OMP_NUM_THREADS"], env["OPENBLAS_NUM_THREADS"]) == ("8", "1")
    assert env["CIL_JOB"] != "x"
    assert (labels["cil.dev/attempt"], labels["team"]) == ("1", "robots")
    assert "app.kubernetes.io/name" not in labels


def test_kueues_labels_pass_from_the_resource_to_the_child_alone():
    manifest, label = training_run(), "kueue.x-k8s.io/queue-name"
    manifest["metadata"]["labels"] = {label: "lab", "argocd.argoproj.io/instance": "app"}
    child = child_of(manifest)
    assert child["metadata"]["labels"][label] == "lab"
    assert "argocd.argoproj.io/instance" not in child["metadata"]["labels"]
    assert "kueue" not in str(child["spec"])


@pytest.mark.parametrize("resource", [dataset, training_run])
def test_every_container_leaves_the_end_of_its_log(resource):
    for template in templates_of(child_of(resource())).values():
        for container in template["spec"]["containers"] + template["spec"].get(
            "initContainers", []
        ):
            assert container["terminationMessagePolicy"] == "FallbackToLogsOnError"


def test_evictions_never_exhaust_the_submitters_job():
    assert child_of(dataset())["spec"]["submitterConfig"]["backoffLimit"] >= 1000


def test_ranks_leave_the_restart_policy_to_their_replica_spec():
    for replica in child_of(training_run())["spec"]["pytorchReplicaSpecs"].values():
        assert replica["restartPolicy"] == "Never"
        assert "restartPolicy" not in replica["template"]["spec"]


def test_torchrun_is_not_process_1_which_would_ignore_sigterm():
    for template in templates_of(child_of(training_run())).values():
        assert template["spec"]["shareProcessNamespace"]


def test_only_the_startup_deadline_limits_the_wait_for_the_first_pod():
    child = child_of(training_run())
    # With a Master, the controller would add an init container that gives up after 200 s.
    assert list(child["spec"]["pytorchReplicaSpecs"]) == ["Worker"]
    env = env_of(containers_of(training_run())[1])
    assert env["PET_MASTER_ADDR"] == next(iter(templates_of(child)))
    option, _, seconds = env["PET_RDZV_CONF"].partition("=")
    assert option == "timeout"
    assert 24 * 3600 < int(seconds) < 2**31 / 1000
