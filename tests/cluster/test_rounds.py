"""A chain that ends in a loop, under restricted Pod Security: awkward text, upgrade, growth."""

import io
import json
from contextlib import closing
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from tests.harness.control_plane import (
    CHART,
    OPERATOR_NAMESPACE,
    RELEASE,
    dataset,
    training_run,
)
from tests.harness.datasets import make_dataset
from tests.harness.lab import PATIENCE, Lab, build, operator_pod, until
from tests.harness.loops import loop

pytestmark = pytest.mark.chaos
# A shell would expand or split each part, and the kubelet would expand $(HOME).
TEXT = """$(HOME) `id` ${USER}; echo "a" && 'b' | c > d"""
LONG_NAME = "1." + "round-one" * 6 + ".sorted"
TASK = {"objects": [{"shape": "puck", "goal": {}}]}
RECIPE = {"simulator": {"name": "toy", "options": {"tasks": {TEXT: TASK}}}, "tasks": [TEXT]}


def chain(lab):
    small = {"workers": {"replicas": 1}}
    quick = {"epochs": 2, "evaluation": {"episodesPerTask": 2}, **small}
    return (
        dataset(LONG_NAME, **RECIPE, **small, storage=lab.storage(TEXT, scenesPerShard=2)),
        training_run("one", datasets=[{"name": LONG_NAME}], storage=lab.storage("one"), **quick),
        loop(
            dataset=RECIPE | small,
            training={"datasets": [{"name": LONG_NAME}], **small},
            initFrom={"trainingRun": "one"},
            storage=lab.storage("loop"),
        ),
    )


def upgrade_chart(cluster, mark):
    old = operator_pod(cluster)
    options = ("--reuse-values", f"--set-string=podAnnotations.mark={mark}")
    cluster.helm("upgrade", RELEASE, CHART, "--namespace", OPERATOR_NAMESPACE, *options)
    until(lambda: cluster.get(old) is None)


@pytest.fixture(scope="module")
def rounds(cluster, minio):
    with closing(Lab(cluster, minio, "restricted")) as lab:
        data, run, later = map(lab.start, chain(lab))
        head = data.pod("head")
        upgrade_chart(cluster, lab.namespace)
        head_after_upgrade = data.pod("head")
        first, first_run = data.end(), run.end()
        first_shards = lab.shards(TEXT)
        data.edit(scenesPerTask=7)
        yield SimpleNamespace(
            lab=lab,
            heads=[pod["metadata"]["uid"] for pod in (head, head_after_upgrade)],
            first=first,
            first_shards=first_shards,
            first_run=first_run,
            grown=data.end(),
            loop=later.end(),
            first_run_later=run.status,
        )


def test_helm_upgrade_does_not_restart_the_work(rounds):
    assert rounds.heads[0] == rounds.heads[1]
    assert rounds.first["attempts"] == 1


def test_shell_characters_arrive_as_text(rounds):
    shard = rounds.lab.read(TEXT, next(iter(rounds.first_shards)))
    assert set(pq.read_table(io.BytesIO(shard))["task"].to_pylist()) == {TEXT}
    assert list(rounds.first_run["evaluation"]["tasks"]) == [TEXT]


def stored(rounds, key):
    return json.loads(rounds.lab.read("loop", key))


def test_each_policy_drives_the_next_round_of_the_loop(rounds):
    digests = [each["weightsDigest"] for each in (rounds.first_run, *rounds.loop["history"])]
    assert len(set(digests)) == 3
    for number, earlier in enumerate(digests[:2], 1):
        manifest = stored(rounds, f"rounds/{number:03d}/dataset/manifest.json")
        run = stored(rounds, f"rounds/{number:03d}/run/run.json")
        assert manifest["identity"]["policyDigest"] == run["initFrom"] == earlier
        # It may have started before the named dataset grew, or after.
        assert run["datasets"][0]["scenes"] in (4, 7)
        assert run["datasets"][-1]["contentDigest"] == manifest["contentDigest"]


def test_the_stored_loop_agrees_with_its_status(rounds):
    record, status = stored(rounds, "loop.json"), rounds.loop
    best = record["history"][record["bestRound"] - 1]
    assert (status["round"], len(record["history"])) == (2, 2)
    assert (status["bestRound"], status["weightsDigest"]) == (best["round"], best["weightsDigest"])
    assert status["policyUri"].endswith(f"/loop/rounds/{best['round']:03d}/run/policy")


def test_growth_simulates_only_the_new_scenes(rounds, tmp_path):
    assert (rounds.first["scenes"], rounds.grown["scenes"]) == (4, 7)
    assert rounds.grown["counters"]["writer_scenes"] == 7
    assert rounds.first_shards.items() < rounds.lab.shards(TEXT).items()
    at_once = make_dataset(tmp_path, **RECIPE, scenes_per_task=7)
    assert rounds.grown["contentDigest"] == at_once.manifest.content_digest
    assert rounds.first_run_later == rounds.first_run


def test_a_namespace_deleted_while_the_operator_is_down_goes_and_its_data_stays(rounds, cluster):
    lab, shards = rounds.lab, rounds.lab.shards(TEXT)
    deployment = ("--namespace", OPERATOR_NAMESPACE, f"deployment/{RELEASE}")
    operator = operator_pod(cluster)
    cluster.kubectl("scale", *deployment, "--replicas=0")
    try:
        until(lambda: cluster.get(operator) is None)
        cluster.delete(build("Namespace", lab.namespace))
        until(lambda: cluster.get(build("Namespace", lab.namespace)) is None)
    finally:
        cluster.kubectl("scale", *deployment, "--replicas=1")
        cluster.kubectl("rollout", "status", *deployment, f"--timeout={PATIENCE}s")
    assert lab.shards(TEXT) == shards
