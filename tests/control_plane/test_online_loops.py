"""An online CILLoop on a real API server. The test plays its job."""

import pytest

from tests.harness.apiserver import eventually
from tests.harness.control_plane import dataset, templates_of
from tests.harness.loops import online_loop

pytestmark = pytest.mark.apiserver


def after(*returns):
    """What the job reports once it has stored rounds with these returns."""
    history = [
        {"round": n, "validation": {"episodes": 4, "meanReturn": value}, "simulatorSteps": 100}
        for n, value in enumerate(returns, 1)
    ]
    best = returns.index(max(returns)) + 1
    policy = {"bestRound": best, "policyUri": f"policy-{best}", "weightsDigest": "sha256:w"}
    return {"history": history, "validation": history[best - 1]["validation"], **policy}


def stages(swing):
    return swing.api.list("cil.dev/v1alpha1", "CILDataset", swing.namespace)


def test_one_job_plays_every_round_and_more_rounds_take_another(apply, operator):
    swing = apply(online_loop(rounds=4))
    assert swing.child()["spec"]["entrypoint"] == "python -m cil_runtime.online"
    swing.run()
    swing.report(stage="round 3", loop=after(5, 1), counters={"writer_simulator_steps": 250})
    status = swing.wait("Running", round=3, bestRound=1, progress="50%")
    assert "round 3" in status["message"]
    assert not stages(swing)
    eventually(lambda: "RoundFinished" in swing.events())

    # A dataset of the same name has series of its own.
    apply(dataset("swing")).report(counters={"writer_simulator_steps": 7})
    labels = {"namespace": swing.namespace, "name": "swing"}
    eventually(lambda: operator.metric("cil_writer_simulator_steps_total", **labels) == 257)
    assert operator.metric("cil_writer_simulator_steps_total", kind="CILLoop", **labels) == 250
    assert operator.metric("cil_loop_simulator_steps", **labels) == 200
    assert operator.metric("cil_loop_mean_return", round="latest", **labels) == 1

    baseline = {"episodes": 4, "meanReturn": 3, "returnDifference": 6}
    baseline |= {"source": "initFrom", "beaten": True}
    swing.report(finished=True, loop=after(5, 1, 9, 2) | {"baseline": baseline})
    swing.wait("Succeeded", attempts=1, round=4, policyUri="policy-3", baseline=baseline)
    eventually(lambda: operator.metric("cil_loop_mean_return", round="baseline", **labels) == 3)
    swing.edit(keepRounds=2)
    swing.wait("Succeeded", attempts=1)
    swing.edit(rounds=5)
    assert swing.job(attempt=2)["spec"]["rounds"] == 5
    assert len(swing.wait("Pending", attempts=2)["history"]) == 4


def test_the_head_is_set_up_to_learn_and_the_workers_to_simulate(apply):
    def variable(name):
        return [{"name": name, "value": "hunter2"}]

    manifest = online_loop(
        rounds=1,
        pod={"queueName": "lab"},
        dataset={"pod": {"env": variable("SIM")}, "workers": {"replicas": 3}},
        training={
            "pod": {"env": variable("TRACKER"), "nodeSelector": {"pool": "big"}},
            "workers": {"resources": {"limits": {"memory": "9Gi"}}},
        },
    )
    swing = apply(manifest)
    child = swing.child()
    assert child["spec"]["suspend"]
    assert child["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "lab"
    head, *workers, _ = (template["spec"] for template in templates_of(child).values())
    assert len(workers) == 3
    names = [{e["name"] for e in pod["containers"][0]["env"]} for pod in (head, workers[0])]
    assert [each & {"SIM", "TRACKER"} for each in names] == [{"SIM", "TRACKER"}, {"SIM"}]
    assert (head["nodeSelector"], workers[0].get("nodeSelector")) == ({"pool": "big"}, None)
    assert head["containers"][0]["resources"]["limits"] == {"memory": "9Gi"}
    assert "hunter2" not in str(swing.job())


def test_a_loop_whose_storage_was_begun_in_stages_goes_on_in_stages(apply):
    swing = apply(online_loop(rounds=2))
    swing.child()
    swing.report(finished=True, loop={"recipeVersion": 1})
    eventually(lambda: stages(swing) and not swing.children())
    eventually(lambda: not swing.status.keys() & {"attempts", "latestAttempt", "errors"})


def test_fields_that_make_no_job_are_named_and_can_be_mended(apply):
    swing = apply(online_loop(rounds=1, dataset={"workers": {"minReplicas": 1}}))
    message = swing.wait("Failed", "InvalidSettings")["message"]
    assert message.startswith("spec.dataset.workers: minReplicas needs maxReplicas")
    swing.edit(dataset={"workers": {"maxReplicas": 4}})
    assert swing.child()["spec"]["rayClusterSpec"]["enableInTreeAutoscaling"]
