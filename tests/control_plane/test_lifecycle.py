"""The ordinary life of a resource, against a real API server."""

import pytest

from tests.harness.apiserver import eventually, path_of
from tests.harness.control_plane import dataset, training_run
from tests.harness.loops import loop

pytestmark = pytest.mark.apiserver


def test_a_run_waits_for_its_dataset_and_both_become_ready(api, apply, namespace):
    run = apply(training_run(datasets=[{"name": "push"}]))
    run.wait("Pending", "DependencyMissing")
    data = apply(dataset(storage={"uri": "s3://lab/push", "credentialsSecret": "keys"}))
    run.wait("Pending", "WaitingForDependency")
    data.run()
    table = api.kubectl("get", "cil", "--namespace", namespace).stdout
    assert "Running Working 25% 5m" in " ".join(table.split())
    assert run.children() == []

    data.finish()
    data.wait("Succeeded", contentDigest="sha256:c", progress="100%", attempts=1)
    [source] = run.job()["datasets"]
    assert (source["uri"], source["credentialsSecret"]) == ("s3://lab/push", "keys")
    run.run()
    run.finish()
    api.kubectl("wait", "cil", "--all", "--for=condition=Ready", "--namespace", namespace)
    assert "0.75" in api.kubectl("get", "cilrun", "--namespace", namespace).stdout
    eventually(lambda: {"Starting", "Working", "Succeeded"} <= run.events().keys())
    eventually(lambda: not data.pods() and not run.pods())


def test_a_child_that_ended_by_itself_is_kept_for_its_logs(api, apply):
    run = apply(training_run())
    pods = run.run()
    for pod in pods:
        api.patch_status(pod, {"phase": "Succeeded"})
    run.finish()
    api.patch_status(run.child(), {"conditions": [{"type": "Succeeded", "status": "True"}]})
    run.wait("Succeeded")
    # A witness that ends later shows that the time to linger has passed.
    witness = apply(training_run("witness"))
    witness.finish()
    eventually(lambda: not witness.children())
    assert len(run.children()) == 1
    assert len(run.pods()) == 2


def test_suspending_releases_the_pods_and_resuming_may_change_the_worker_count(apply):
    run = apply(training_run(retries=0))
    run.run()
    run.edit(suspend=True)
    run.wait("Suspended")
    eventually(lambda: not run.children() and not run.pods())
    run.edit(suspend=False, workers={"replicas": 3})
    assert len(run.run(2)) == 3
    assert "failures" not in run.status


def test_a_dataset_grows_and_leaves_the_runs_on_it_alone(apply):
    data = apply(dataset())
    finished, running = (apply(training_run(n, datasets=[{"name": "push"}])) for n in "ab")
    data.finish()
    finished.finish()
    finished.wait("Succeeded")
    running.child()
    running.report(training={"step": 3})
    running.wait("Running")

    data.edit(scenesPerTask=8)
    assert data.job(2)["spec"]["scenesPerTask"] == 8
    data.wait("Pending", attempts=2)
    apply(training_run("c", datasets=[{"name": "push"}])).wait("Pending", "WaitingForDependency")
    running.report(error={"reason": "StorageUnavailable", "message": "503"})
    running.child(2)
    finished.wait("Succeeded", attempts=1)


def test_editing_a_finished_resource_runs_nothing(apply):
    data = apply(dataset())
    data.finish()
    data.wait("Succeeded")
    data.edit(workers={"replicas": 5}, retries=9, suspend=True)
    data.wait("Succeeded", attempts=1)


def test_an_annotation_retries_a_failed_resource_and_frees_its_dependents(api, apply, namespace):
    data, run = apply(dataset()), apply(training_run(datasets=[{"name": "push"}]))
    data.child()
    data.report(error={"reason": "AccessDenied", "message": "the key is wrong"})
    assert data.wait("Failed", "AccessDenied", attempts=1)["message"] == "the key is wrong"
    run.wait("Pending", "DependencyFailed")
    api.kubectl("annotate", "cilds/push", "cil.dev/retry=1", "--overwrite", "-n", namespace)
    data.finish(2)
    data.wait("Succeeded")
    run.child()


def test_a_cycle_is_named_on_all_of_its_members(apply):
    data = apply(dataset(policy={"trainingRun": "push"}))
    run = apply(training_run(datasets=[{"name": "push"}]))
    message = data.wait("Pending", "DependencyCycle")["message"]
    assert "CILDataset/push -> CILTrainingRun/push -> CILDataset/push" in message
    run.wait("Pending", "DependencyCycle")
    run.api.delete(run.body)
    data.wait("Pending", "DependencyMissing")


def test_a_path_off_any_persistent_volume_is_refused_until_one_is_mounted(apply):
    data = apply(dataset(storage={"uri": "/data/push"}))
    assert "spec.storage: /data/push" in data.wait("Failed", "InvalidSettings")["message"]
    assert data.children() == []
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    mount = {"name": "data", "mountPath": "/data"}
    data.edit(pod={"volumes": [volume], "volumeMounts": [mount]})
    data.finish()
    run = apply(training_run(datasets=[{"name": "push"}]))
    assert "spec.datasets[0]" in run.wait("Failed", "InvalidSettings")["message"]


@pytest.mark.parametrize(
    "model",
    [
        {"name": "mlp", "options": {"hiden": 32}},
        {"name": "gru", "options": {"hiden": 32}},
        {"encoder": {"name": "camera", "options": {"hiden": 32}}},
    ],
)
def test_an_unknown_option_of_a_built_in_network_is_refused_before_any_work(apply, model):
    for manifest in (training_run(model=model), loop(training={"model": model})):
        refused = apply(manifest)
        message = refused.wait("Failed", "InvalidSettings")["message"]
        assert "options.hiden: unknown option" in message


def test_a_deleted_report_is_made_again(api, apply):
    data = apply(dataset())
    data.run()
    api.delete(data.owned("v1", "ConfigMap")[0])
    data.finish()
    data.wait("Succeeded", attempts=1)


def test_shared_objects_deleted_between_attempts_are_made_again(api, apply, operator):
    data = apply(dataset())
    data.child()
    data.edit(suspend=True)
    eventually(lambda: not data.children())
    errors = operator.metric("cil_operator_reconcile_errors_total")
    kinds = [("v1", "ConfigMap"), ("rbac.authorization.k8s.io/v1", "RoleBinding")]
    for kind in kinds:
        api.delete(data.owned(*kind)[0])

    data.edit(suspend=False)
    data.wait("Pending", "Starting", attempts=2)
    assert all(data.owned(*kind) for kind in kinds)
    assert operator.metric("cil_operator_reconcile_errors_total") == errors


def test_the_progress_metric_is_not_rounded(apply, operator, namespace):
    data = apply(dataset())
    data.child()
    data.report(done=1, total=800)
    data.wait("Running", progress="0%", progressRatio=1 / 800)
    metric = "cil_resource_progress_ratio"
    eventually(lambda: operator.metric(metric, namespace=namespace) == 1 / 800)


def test_a_large_fleets_progress_waits_and_its_results_do_not(api, apply, namespace):
    fleet = [apply(training_run(f"r{index}")) for index in range(40)]
    for run in fleet:
        run.child()
        run.report(done=1, total=4)
    for run in fleet:
        run.wait("Running")
    slow, quick = fleet[:2]
    slow.report(done=2, total=4)
    quick.report(done=2, total=4)
    quick.finish()
    quick.wait("Succeeded")
    assert slow.status["progress"] == "25%"
    slow.wait("Running", progress="50%")
    for run in fleet:
        api.delete(run.body)


def test_how_an_input_is_reached_can_be_mended_but_not_which_it_is(api, apply):
    first, second = {"uri": "s3://lab/a"}, {"name": "b"}
    policy = {"uri": "s3://lab/policy"}
    run = apply(training_run(datasets=[first, second], initFrom=policy, suspend=True))
    data, plain = apply(dataset(policy=policy)), apply(dataset("plain", suspend=True))
    access = {"credentialsSecret": "keys", "region": "r", "endpointUrl": "http://s3", "caFile": "c"}
    run.edit(datasets=[first | access, second], initFrom=access)
    data.child()
    data.edit(policy=access)
    eventually(lambda: "http://s3" in str(data.children()))

    by_name = {"trainingRun": "other", "uri": None} | dict.fromkeys(access)
    for workload, spec in [
        (run, {"datasets": [second, first]}),
        (run, {"datasets": [first]}),
        (run, {"datasets": [first, second, second]}),
        (run, {"datasets": [{"uri": "s3://lab/c"}, second]}),
        (run, {"datasets": [first, {"name": "c"}]}),
        (run, {"datasets": [first, {"uri": "b"}]}),
        (run, {"initFrom": {"uri": "s3://lab/other"}}),
        (run, {"initFrom": by_name}),
        (run, {"initFrom": None}),
        (data, {"policy": {"uri": "s3://lab/other"}}),
        (data, {"policy": by_name}),
        (plain, {"policy": policy}),
    ]:
        answer = api.request("PATCH", path_of(workload.body), {"spec": spec})
        assert "can't be changed" in answer.text, spec


def test_the_longest_list_of_inputs_is_within_the_rules_budget(apply):
    sources = [{"uri": f"s3://lab/{index}/".ljust(1024, "x")} for index in range(64)]
    run = apply(training_run(datasets=sources, suspend=True))
    run.edit(datasets=[source | {"region": "r"} for source in sources])
