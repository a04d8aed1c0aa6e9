"""Two resources applied at once become a Meta-World policy, watched by a real Prometheus.

The namespace is like one on a shared cluster: `restricted`, with a quota and a LimitRange.
"""

import json
import math
import os
import re
import time
from contextlib import closing
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from cil_runtime.api.location import Location
from cil_runtime.datasets import decode_picture, open_dataset
from tests.harness.apiserver import require_strict_crds
from tests.harness.command import cil
from tests.harness.control_plane import (
    OPERATOR_NAMESPACE,
    RELEASE,
    dataset,
    templates_of,
    training_run,
)
from tests.harness.dashboards import dashboard_queries, queries_without_data
from tests.harness.lab import PATIENCE, Lab, build, operator_pod, until
from tests.harness.s3 import SECRET_KEY
from tests.harness.scenarios import run_here, same_blas
from tests.harness.scraper import scraping

pytestmark = pytest.mark.cluster
TASKS, SCENES, K, EPOCHS = ["push-v3", "reach-v3"], 6, 8, 10


def resources(lab):
    data = dataset(
        pod={"env": same_blas()},
        simulator={"name": "metaworld"},
        tasks=TASKS,
        scenesPerTask=SCENES,
        maxFramesPerScene=12,
        k=K,
        cameras=[{"name": "corner4", "size": 32}],
        outcomePictures=1,
        storage=lab.storage("data", scenesPerShard=2),
        workers={"replicas": 2},
    )
    run = training_run(
        datasets=[{"name": "push"}],
        epochs=EPOCHS,
        checkpoints={"everySteps": 10},
        validation={"fraction": 0, "episodesPerTask": 1, "checks": 1},
        evaluation={"episodesPerTask": 2, "maxSteps": 120},
        storage=lab.storage("run"),
        workers={"replicas": 2},
    )
    return data, run


@pytest.fixture(scope="module")
def done(cluster, minio, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole-path")
    with closing(Lab(cluster, minio, "restricted")) as lab, scraping(cluster, folder) as prometheus:
        lab.limit()
        file = folder / "push.yaml"
        file.write_text(yaml.safe_dump_all(resources(lab)))
        started = time.time()
        with (
            lab.recording("api/v1", "pods") as pods,
            lab.recording("apis/ray.io/v1", "rayjobs") as rayjobs,
            lab.recording("apis/kubeflow.org/v1", "pytorchjobs") as pytorchjobs,
        ):
            lab.kubectl("apply", "--filename", file)
            lab.kubectl("wait", "--for=condition=Ready", "-f", file, f"--timeout={PATIENCE}s")
        data, run = json.loads(lab.kubectl("get", "-f", file, "--output=json").stdout)["items"]
        yield SimpleNamespace(
            lab=lab,
            data=data["status"],
            run=run["status"],
            pods=list({e["object"]["metadata"]["uid"]: e["object"] for e in pods}.values()),
            children=[rayjobs[0]["object"], pytorchjobs[0]["object"]],
            prometheus=prometheus,
            started=started,
        )


def metric(done, name):
    """The sum of a metric's series for these resources, once a scrape has seen both finish."""

    def total(series):
        query = {"query": f'sum({series}namespace="{done.lab.namespace}",name="push"}})'}
        found = done.prometheus("/api/v1/query", query)["data"]["result"]
        return float(found[0]["value"][1]) if found else math.nan

    until(lambda: total('cil_resource_phase{phase="Succeeded",') == 2, timeout=120)
    return total(f"cil_{name}{{")


def test_two_workers_generate_and_two_pods_train_at_the_first_attempt(done):
    roles = sorted(pod["metadata"]["labels"]["cil.dev/role"] for pod in done.pods)
    assert roles == ["head", "rank", "rank", "submitter", "worker", "worker"]
    assert (done.data["attempts"], done.run["attempts"]) == (1, 1)
    assert done.run["evaluation"]["episodes"] == 2 * len(TASKS)
    assert sorted(done.run["evaluation"]["tasks"]) == TASKS


def test_plain_pyarrow_reads_the_shards(done):
    files = [done.lab.read("data", key) for key in done.lab.shards("data")]
    table = pa.concat_tables(pq.read_table(pa.BufferReader(file)) for file in files)
    assert table.num_rows == done.data["records"] == done.data["groups"] * K
    assert sorted(table["task"].unique().to_pylist()) == TASKS
    assert (len(files), sum(map(len, files))) == (done.data["shards"], done.data["bytes"])
    assert done.data["scenes"] == SCENES * len(TASKS)


def test_the_workers_drew_each_frame_and_one_outcome(done):
    with done.lab.minio.forwarded() as url:
        stored = open_dataset(Location(uri=done.lab.storage("data")["uri"], endpoint_url=url))
        scenes = list(stored.scenes(pictures=True))
    files = [
        file for scene in scenes for frame in scene.pictures.files["corner4"] for file in frame
    ]
    assert len(files) == 2 * done.data["groups"] == metric(done, "writer_pictures_total")
    for picture in map(decode_picture, files):
        assert picture.shape == (32, 32, 3)
        assert picture.std() > 10


def test_two_pods_train_and_evaluate_a_camera_policy(done):
    from cil_runtime.model import load_policy

    spec = resources(done.lab)[1]["spec"] | {"storage": done.lab.storage("seeing"), "epochs": 2}
    spec["inputs"] = {"cameras": ["corner4"], "features": "proprioception"}
    status = done.lab.start(training_run("seeing", **spec)).end()
    assert (status["phase"], status["attempts"]) == ("Succeeded", 1)
    assert status["evaluation"]["episodes"] == 2 * len(TASKS)
    with done.lab.minio.forwarded() as url:
        policy = load_policy(Location(uri=status["policyUri"], endpoint_url=url))
    assert [(each.name, each.size) for each in policy.config.inputs.cameras] == [("corner4", 32)]


def test_the_policy_loads_and_acts(done):
    from cil_runtime.model import load_policy
    from cil_runtime.simulators.registry import create_simulator

    with done.lab.minio.forwarded() as url:
        policy = load_policy(Location(uri=done.run["policyUri"], endpoint_url=url))
    assert policy.weights_digest == done.run["weightsDigest"]
    simulator = create_simulator("metaworld", {}, TASKS)
    action, _ = policy.act("push-v3", simulator.reset("push-v3", 0), policy.initial_state())
    assert len(action.coordinates) == 4
    assert all(-1 <= value <= 1 for value in action.coordinates)


def test_the_counters_equal_the_truth(done):
    shards = json.loads(done.lab.read("data", "manifest.json"))["shards"]
    groups = sum(sum(shard["frames"]) for shard in shards)
    truth = {
        "writer_scenes_total": sum(len(shard["frames"]) for shard in shards),
        "writer_groups_total": groups,
        "writer_records_total": groups * K,
        "writer_shards_total": len(shards),
        "writer_bytes_total": sum(shard["size"] for shard in shards),
        "sampler_scenes_total": SCENES * len(TASKS) * EPOCHS,
        "sampler_frames_total": groups * EPOCHS,
        "selection_groups_total": groups * EPOCHS,
        "training_steps_total": done.run["step"],
    }
    assert {name: metric(done, name) for name in truth} == truth
    kept, dropped = (metric(done, f"selection_rows_{fate}_total") for fate in ("kept", "dropped"))
    assert kept + dropped == groups * K * EPOCHS
    assert min(kept, dropped, *truth.values()) > 0


def test_every_dashboard_query_returns_data(done):
    metric(done, "training_steps_total")
    # No loop runs here.
    queries = dashboard_queries(done.lab.namespace, "push", "push")
    queries = [each for each in queries if not re.search('[^!]=~?"CILLoop|cil_loop_', each.expr)]
    assert len(queries) > 20
    assert queries_without_data(queries, done.prometheus, done.started, time.time()) == []


def test_no_workload_pod_still_runs(done):
    done.lab.wait_until_idle()
    until(lambda: not done.lab.cluster.list("ray.io/v1", "RayCluster", done.lab.namespace))


def test_cil_run_and_a_trainjob_give_the_same_digests(done, tmp_path):
    data, run = resources(done.lab)
    spec = run["spec"] | {"backend": "TrainJob", "storage": done.lab.storage("again")}
    again = done.lab.start(training_run("again", **spec)).end()
    local_data, local_run = run_here(tmp_path, data, run)
    assert local_data["contentDigest"] == done.data["contentDigest"]
    assert local_run["weightsDigest"] == done.run["weightsDigest"] == again["weightsDigest"]
    assert (again["attempts"], again["latestAttempt"]["backend"]) == (1, "TrainJob")


def test_the_children_pass_strict_validation(done, cluster):
    if not os.environ.get("CIL_TEST_KUBECONFIG"):
        require_strict_crds(*(child["kind"] for child in done.children))
    for child in done.children:
        metadata = {"name": "copy", "namespace": done.lab.namespace}
        copy = {key: child[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
        cluster.create(copy, dryRun="All")


def test_every_pod_template_is_admitted_as_restricted(done, cluster):
    templates = [item for child in done.children for item in templates_of(child).values()]
    assert len(templates) == 6
    for template in templates:
        spec = template["spec"] | {"serviceAccountName": "default"}
        cluster.create(build("Pod", "copy", OPERATOR_NAMESPACE, spec=spec), dryRun="All")


def test_the_operator_is_a_pod_that_the_charts_rbac_refuses_nothing(done, cluster):
    pod = operator_pod(cluster)
    assert pod["spec"]["serviceAccountName"] == RELEASE
    assert done.lab.namespace in cluster.logs(pod)
    assert "forbidden" not in cluster.logs(pod).lower()


def test_no_credential_reaches_a_log_a_status_or_a_manifest(done, cluster):
    logs = [cluster.logs(pod) for pod in (operator_pod(cluster), *done.lab.pods())]
    objects = done.lab.kubectl("get", "cil,events,configmaps", "--output=json").stdout
    manifest = done.lab.read("data", "manifest.json").decode()
    for text in (*logs, objects, manifest, json.dumps([done.pods, done.children])):
        assert SECRET_KEY not in text


def test_helm_test_passes(cluster):
    cluster.helm("test", RELEASE, "--namespace", OPERATOR_NAMESPACE, f"--timeout={PATIENCE}s")


def test_cil_doctor_finds_nothing_wrong(cluster):
    result = cil("doctor", env=os.environ | {"KUBECONFIG": str(cluster.kubeconfig)})
    assert result.returncode == 0, result.stdout + result.stderr
    assert "KubeRay" in result.stdout
