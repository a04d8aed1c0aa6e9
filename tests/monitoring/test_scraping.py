"""What a real dataset and run counted, served by the operator's registry to a real Prometheus."""

import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest
import requests
import yaml
from prometheus_client import generate_latest, start_http_server
from prometheus_client.parser import text_string_to_metric_families

from cil_operator.fleet import Entry, Fleet
from cil_operator.metrics import Metrics
from cil_operator.owner import Address
from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.resources import CILLoop, Key
from cil_runtime.api.status import Attempt, Phase, Status, TrainingStatus
from cil_runtime.datasets import open_dataset
from cil_runtime.loops.expansion import expand
from cil_runtime.loops.rounds import stage_keys
from cil_runtime.messages.metrics import COUNTER_KEYS, GAUGE_KEYS
from tests.harness.apiserver import eventually, free_port
from tests.harness.command import cil_json
from tests.harness.dashboards import ask, dashboard_queries, queries_without_data
from tests.harness.loops import loop

pytestmark = [pytest.mark.slow, pytest.mark.prometheus]

NAME, EPOCHS, K, LANES, WINDOW = "sort.v1", 3, 8, 4, 4


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workloads")


@pytest.fixture(scope="module")
def statuses(folder):
    """By kind, after an undisturbed run on two workers and two ranks. All have one name."""
    specs = {
        "CILDataset": {
            "simulator": {"name": "toy"},
            "tasks": ["sort-objects", "push-to-goal"],
            "scenesPerTask": 9,
            "k": K,
            "storage": {"uri": "data", "scenesPerShard": 4},
        },
        "CILTrainingRun": {
            "datasets": [{"name": NAME}],
            "epochs": EPOCHS,
            "sampler": {"lanes": LANES, "window": WINDOW},
            "validation": {"fraction": 0, "checks": 1},
            "evaluation": {"episodesPerTask": 2},
            "storage": {"uri": "run"},
        },
    }
    head = {"apiVersion": "cil.dev/v1alpha1", "metadata": {"name": NAME}}
    resources = [
        head | {"kind": kind, "spec": spec | {"workers": {"replicas": 2}}}
        for kind, spec in specs.items()
    ]
    results = cil_json("run", "-", stdin=yaml.safe_dump_all(resources), cwd=folder)
    found = {r["kind"]: Status.model_validate(r["status"], extra="ignore") for r in results}
    return found | {"CILLoop": loop_status(results[1]["status"])}


def loop_status(run):
    """Of a loop whose only round is that run, with an online loop's series."""
    resource = CILLoop.model_validate(loop(rounds=1))
    status = TrainingStatus.model_validate({"validation": run["evaluation"]} | run, extra="ignore")
    statuses = {stage_keys(resource, 1)[1]: status}
    baseline = run["evaluation"] | {"source": "expert", "returnDifference": 0, "beaten": False}
    before = LoopStatus.model_validate({"baseline": baseline}, extra="ignore")
    resource = resource.model_copy(update={"status": before})
    done = expand(resource, statuses).status_at(1, datetime.now(UTC))
    return done.model_copy(update={"counters": dict.fromkeys(COUNTER_KEYS, 0)})


def show(fleet, statuses, name=NAME):
    for kind, status in statuses.items():
        fleet[Address("lab", Key(kind, name))] = Entry(status, [])


def just_started(status):
    now = datetime.now(UTC)
    attempt = Attempt(child="child", spec_digest="", generation=1, progressed_at=now)
    counters = dict.fromkeys(status.counters or {}, 0)
    changes = {"phase": Phase.RUNNING, "latest_attempt": attempt, "counters": counters}
    return status.model_copy(update=changes | {"gauges": None})


@pytest.fixture(scope="module")
def page(statuses):
    fleet = Fleet()
    show(fleet, statuses)
    show(fleet, {kind: just_started(status) for kind, status in statuses.items()}, "running")
    return generate_latest(Metrics(fleet).registry).decode()


def test_promtool_finds_nothing_wrong(page):
    result = subprocess.run(
        ["promtool", "check", "metrics"], input=page, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_workloads_report_the_whole_catalogue(statuses):
    counters = statuses["CILDataset"].counters | statuses["CILTrainingRun"].counters
    assert counters.keys() == COUNTER_KEYS
    assert {key for status in statuses.values() for key in status.gauges} == GAUGE_KEYS


def test_the_counters_equal_the_truth(page, folder):
    samples = [s for family in text_string_to_metric_families(page) for s in family.samples]

    def total(metric):
        return sum(
            s.value for s in samples if (s.name, s.labels.get("name")) == (f"cil_{metric}", NAME)
        )

    manifest = open_dataset(folder / "data").manifest
    stored = {
        "scenes": manifest.scene_count,
        "groups": manifest.groups,
        "records": manifest.records,
        "shards": len(manifest.shards),
        "bytes": sum(path.stat().st_size for path in folder.glob("data/shards/*")),
    }
    assert {noun: total(f"writer_{noun}_total") for noun in stored} == stored
    assert {noun: total(f"writer_committed_{noun}") for noun in stored} == stored

    frames = EPOCHS * manifest.groups
    assert total("sampler_scenes_total") == EPOCHS * manifest.scene_count
    assert total("sampler_frames_total") == total("selection_groups_total") == frames
    slots = total("training_steps_total") * LANES * WINDOW
    assert total("sampler_padding_frames_total") == slots - frames
    assert total("selection_rows_kept_total") + total("selection_rows_dropped_total") == frames * K
    assert 0 < total("training_checkpoint_age_seconds") < 600


@pytest.fixture
def scraped(tmp_path):
    """The operator's metrics and fleet, and a way to query the Prometheus that scrapes them."""
    fleet = Fleet()
    metrics = Metrics(fleet)
    server, _ = start_http_server(0, "127.0.0.1", metrics.registry)
    job = {"job_name": "cil", "static_configs": [{"targets": [f"127.0.0.1:{server.server_port}"]}]}
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def get(path, parameters):
        answer = requests.get(f"http://{address}{path}", parameters, timeout=30)
        answer.raise_for_status()
        return answer.json()

    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path) as process:
        try:
            yield metrics, fleet, get
        finally:
            process.terminate()
            server.shutdown()


def test_every_dashboard_query_has_data_and_only_of_the_chosen_resource(statuses, scraped):
    metrics, fleet, get = scraped
    queries, start = dashboard_queries("lab", NAME, NAME), time.time()

    def holds(expr):
        with suppress(requests.RequestException):
            return get("/api/v1/query", {"query": expr})["data"]["result"]

    show(fleet, {kind: just_started(status) for kind, status in statuses.items()})
    eventually(lambda: holds("count_over_time(cil_resource_progress_age_seconds[1m]) > 3"))
    # The check can fail: nothing has been evaluated yet.
    empty = [query.where for query in queries_without_data(queries, get, start, time.time())]
    assert "cil-training-run: Policy's success [A]" in empty

    show(fleet, statuses)
    # An unescaped dot would match this name too.
    decoy = statuses["CILDataset"].model_copy(update={"gauges": {"writer_committed_bytes": 1e12}})
    show(fleet, {"CILDataset": decoy}, NAME.replace(".", "-"))
    metrics.duration.labels("CILDataset").observe(0.01)
    eventually(lambda: holds("count_over_time(cil_writer_committed_bytes[1m]) > 3"))

    assert queries_without_data(queries, get, start, time.time()) == []
    answers = {query.where: ask(query, get, start, time.time()) for query in queries}
    size = statuses["CILDataset"].gauges["writer_committed_bytes"]
    assert answers["cil-fleet: Stored [A]"] == answers["cil-dataset: Size [A]"] == [size]
    assert answers["cil-fleet: Succeeded [A]"] == [3]
    assert answers["cil-training-run: $name"] == [NAME]
