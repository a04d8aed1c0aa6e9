"""The chart is upgraded from each earlier release while that release's pods work."""

import json
import os
from contextlib import closing

import pytest

from tests.harness.control_plane import CHART
from tests.harness.first_release import SECOND_RELEASE, FirstRelease
from tests.harness.images import build_first_release
from tests.harness.lab import PLUGINS, Lab, install_operator, operator_pod
from tests.harness.loops import online_loop
from tests.harness.scenarios import (
    checkpoint_of,
    long_run,
    paced_dataset,
    run_here,
    undisturbed_weights,
)

pytestmark = [
    pytest.mark.chaos,
    pytest.mark.skipif("CIL_TEST_KUBECONFIG" in os.environ, reason="only on the test node"),
]
SCENES = 30


def test_an_upgrade_loses_no_attempt_and_changes_no_digest(
    bare_cluster, cluster, minio, tmp_path_factory
):
    today, folder = bare_cluster[1], tmp_path_factory.mktemp("undisturbed")
    release = FirstRelease(tmp_path_factory.mktemp("release"))
    first = build_first_release(release.folder, today)
    cluster.load_images(today, first)
    # `restricted` refuses the init container that the first release's PyTorchJobs get.
    with closing(Lab(cluster, minio, "baseline")) as lab:
        try:
            install_operator(
                cluster, first, chart=release.folder / "charts/cil-operator", namespaces=[]
            )
            # That release reads only its own formats.
            one, plain = {"replicas": 1}, lab.pod_settings()
            source = paced_dataset(lab, "source", scenes=32, workers=one, pod=plain)
            lab.start(source).end()
            held = lab.pod_settings(WAIT_FOR="/tmp/go")
            scenes = paced_dataset(lab, scenes=SCENES, workers=one, pod=held)
            data = lab.start(scenes)
            data.reach(lambda status: status["phase"] == "Running")
            paced = lab.pod_settings(STEP_SECONDS=0.1)
            manifest = long_run(lab, lab.storage("source"), epochs=150, retries=0, pod=paced)
            run = lab.start(manifest)
            checkpoint_of(run, 1)
            before = {pod["metadata"]["uid"] for pod in lab.pods()}
        finally:
            install_operator(cluster, today, chart=CHART)
        assert operator_pod(cluster)["spec"]["containers"][0]["image"] == today.operator
        checkpoint_of(run, 1)
        assert {pod["metadata"]["uid"] for pod in lab.pods()} == before

        cluster.execute(data.pod("worker"), "touch", "/tmp/go")
        data_status, run_status = data.end(), run.end()

    assert (data_status["attempts"], run_status["attempts"]) == (1, 1)
    assert not data_status.get("errors")
    assert not run_status.get("errors")
    # The pods were that release's to the end, so it also gives the digests to expect.
    env = release.env | {"PYTHONPATH": f"{release.env['PYTHONPATH']}:{PLUGINS}"}
    _, undisturbed = run_here(folder, source, scenes, env=env)
    assert data_status["contentDigest"] == undisturbed["contentDigest"]
    stored = (folder / "stored-0").rename(tmp_path_factory.mktemp("trained") / "source")
    assert run_status["weightsDigest"] == undisturbed_weights(stored, manifest, env)


def test_an_upgrade_from_the_second_release_loses_no_round_and_no_checkpoint(
    bare_cluster, cluster, minio, tmp_path_factory
):
    today = bare_cluster[1]
    release = FirstRelease(tmp_path_factory.mktemp("second"), SECOND_RELEASE)
    second = build_first_release(release.folder, today)
    cluster.load_images(today, second)
    with closing(Lab(cluster, minio, "restricted")) as lab:
        try:
            chart = release.folder / "charts/cil-operator"
            install_operator(cluster, second, chart=chart, namespaces=[])
            # That release reads only its own formats.
            data = paced_dataset(lab, scenes=32, workers={"replicas": 1}, pod=lab.pod_settings())
            lab.start(data).end()
            source = lab.storage(data["metadata"]["name"])
            # It sets nothing that only stages have, so a new loop like it would go online.
            toy = {"simulator": {"name": "toy"}, "tasks": ["push-to-goal"]}
            small = toy | {"workers": {"replicas": 1}}
            walk = lab.start(online_loop(rounds=2, dataset=small, storage=lab.storage("walk")))
            walk.reach(lambda status: status.get("history"))
            one = {"replicas": 1}
            run = lab.start(long_run(lab, source, epochs=100, retries=0, workers=one))
            saved = checkpoint_of(run, 1)
            [first_round] = json.loads(lab.read("walk", "loop.json"))["history"]

            with pytest.raises(AssertionError, match=f"watchNamespaces=.{lab.namespace}"):
                install_operator(cluster, today, namespaces=[])
            install_operator(cluster, today, namespaces=[lab.namespace])
            assert (run.status["phase"], walk.status["phase"]) == ("Running", "Running")
            run_status, walk_status = run.end(), walk.end()
        finally:
            install_operator(cluster, today)
        history = json.loads(lab.read("walk", "loop.json"))["history"]

    assert (run_status["attempts"], run_status.get("errors")) == (1, None)
    assert saved < run_status["step"] == run_status["counters"]["training_steps"]
    assert (len(history), history[0]) == (2, first_round)
    assert [each["weightsDigest"] for each in walk_status["history"]] == [
        each["weightsDigest"] for each in history
    ]
    assert "attempts" not in walk_status
