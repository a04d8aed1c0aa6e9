"""Choosing a back end, and what is particular to a TrainJob, against a real API server."""

import pytest

from tests.harness.apiserver import eventually, path_of
from tests.harness.control_plane import forbid, install_chart, training_run, trainjob_run

pytestmark = pytest.mark.apiserver
RUNTIMES = ("trainer.kubeflow.org/v1alpha1", "TrainingRuntime")
SLOW_TO_STOP = ["cil.dev/slow-to-stop"]


def test_an_edit_moves_a_run_to_the_other_back_end_and_leaves_nothing(apply):
    run = apply(trainjob_run(retries=0))
    run.run()
    [runtime] = run.owned(*RUNTIMES)
    assert run.child()["spec"]["runtimeRef"]["name"] == runtime["metadata"]["name"]

    run.edit(backend="PyTorchJob")
    run.run(2)
    assert [child["kind"] for child in run.children()] == ["PyTorchJob"]
    assert run.owned(*RUNTIMES) == []
    run.finish(2)
    assert "failures" not in run.wait("Succeeded")


def test_changing_the_charts_back_end_orphans_no_child(api, apply, operator):
    recorded, unrecorded = apply(training_run()), apply(training_run("unrecorded"))
    pods = recorded.run()
    unrecorded.wait("Pending", attempts=1)
    operator.kill()
    api.call("PATCH", f"{path_of(unrecorded.body)}/status", {"status": None})
    install_chart(api, "--reuse-values", "--set=runtime.backend=TrainJob")
    try:
        operator.start()
        for run in (recorded, unrecorded):
            run.report(done=3, total=4)
            run.wait("Running", attempts=1, progress="75%")
            assert [child["kind"] for child in run.children()] == ["PyTorchJob"]
        api.delete(pods[0])
        assert recorded.child(2)["kind"] == "TrainJob"
        assert len(recorded.children()) == 1
    finally:
        operator.kill()
        install_chart(api, "--reuse-values", "--set=runtime.backend=PyTorchJob")
        operator.start()


@pytest.mark.parametrize("survivor_has_gone", [False, True])
def test_a_crashed_rank_is_blamed_though_its_job_deletes_the_others(api, apply, survivor_has_gone):
    run = apply(trainjob_run(retries=0))
    survivor, crashed = run.run(finalizers=[] if survivor_has_gone else SLOW_TO_STOP)
    run.set_container(crashed, "Failed", terminated={"exitCode": 139})
    api.delete(survivor)
    message = run.wait("Failed", "PodFailed", attempts=1)["message"]
    assert crashed["metadata"]["name"] in message


def test_a_pod_that_went_before_the_first_report_is_no_failure(api, apply):
    run = apply(trainjob_run(retries=0))
    failed = {"type": "Failed", "status": "True", "reason": "FailedJobs", "message": "a job failed"}
    failed["lastTransitionTime"] = "2026-01-01T00:00:00Z"
    api.patch_status(run.child(), {"conditions": [failed]})
    assert run.wait("Pending", attempts=2)["errors"][0]["reason"] == "PodDeleted"


def test_a_run_deleted_in_the_foreground_leaves_nothing(api, apply, namespace):
    run = apply(trainjob_run())
    run.run()
    child = run.child()
    # As Trainer's and Kueue's webhooks do once the runtime has gone.
    rule = {"apiGroups": ["*"], "resources": ["trainjobs"], "operations": ["UPDATE"]}
    forbid(api, namespace, rule, message="specified trainingRuntime must be created before")
    change = {"metadata": {"labels": {"probe": "1"}}}
    eventually(lambda: not api.request("PATCH", f"{path_of(child)}?dryRun=All", change).ok)

    api.call("DELETE", path_of(run.body), {"propagationPolicy": "Foreground"})
    eventually(lambda: not (api.get(run.body) or api.get(child) or run.pods()))
