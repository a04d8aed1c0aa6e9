"""A CILLoop on a real API server. The test plays each stage's workload."""

import pytest

from tests.harness.apiserver import eventually
from tests.harness.control_plane import RESULTS, Workload, dataset
from tests.harness.loops import loop

pytestmark = pytest.mark.apiserver
KINDS = ("CILDataset", "CILTrainingRun")


def stages(walk, kind):
    """Those that the loop has made, by name."""
    found = walk.api.list("cil.dev/v1alpha1", kind, walk.namespace, labelSelector="cil.dev/loop")
    return {body["metadata"]["name"]: body for body in found}


def stage(walk, kind, number):
    body = eventually(lambda: stages(walk, kind).get(f"walk-{number:03d}"))
    return Workload(walk.api, walk.namespace, body)


def play(walk, number, validation):
    """Finish a round. On the evaluation scenes each one is better than the last."""
    stage(walk, "CILDataset", number).finish(counters={"writer_simulator_steps": 100})
    run = stage(walk, "CILTrainingRun", number)
    run.child()
    result = RESULTS["CILTrainingRun"]["training"] | {
        "policyUri": f"policy-{number}",
        "validation": {"episodes": 4, "meanReturn": validation},
        "evaluation": {"episodes": 4, "meanReturn": number},
    }
    job = run.job()
    run.report(finished=True, training=result)
    return job


def test_rounds_are_made_one_by_one_pruned_added_and_deleted_with_the_loop(apply, api, operator):
    walk = apply(loop(replayRounds=1, keepRounds=1))
    assert walk.body["spec"]["training"] == loop()["spec"]["training"]
    stage(walk, "CILDataset", 1).run()
    assert "Round 1 of 2: CILDataset/walk-001" in walk.wait("Running", "Working")["message"]
    assert not stages(walk, "CILTrainingRun")
    play(walk, 1, validation=1)
    job = play(walk, 2, validation=5)
    assert job["initFrom"]["uri"] == "s3://lab/walk/rounds/001/run"
    assert (job["loop"]["round"], job["loop"]["keep"]) == (2, [2])
    walk.wait("Succeeded", round=2, bestRound=2, recipeVersion=1)

    walk.edit(rounds=3)
    play(walk, 3, validation=4)
    status = walk.wait("Succeeded", round=3, bestRound=2, policyUri="policy-2")
    assert status["evaluation"]["meanReturn"] == 2
    assert [(each["simulatorSteps"], each.get("pruned")) for each in status["history"]] == [
        (100, True),
        (100, None),
        (100, None),
    ]
    assert [list(stages(walk, kind)) for kind in KINDS] == [["walk-002", "walk-003"]] * 2
    eventually(lambda: {"RoundFinished", "Succeeded"} <= walk.events().keys())
    labels = {"namespace": walk.namespace, "name": "walk"}
    eventually(lambda: operator.metric("cil_loop_mean_return", round="latest", **labels) == 4)
    assert operator.metric("cil_loop_mean_return", round="best", **labels) == 5
    listing = api.kubectl("get", "cilloops", "--namespace", walk.namespace).stdout.splitlines()
    assert listing[1].split()[:7] == ["walk", "Succeeded", "Succeeded", "100%", "3", "2", "5"]

    api.delete(walk.body)
    eventually(lambda: not any(stages(walk, kind) for kind in KINDS))
    eventually(lambda: operator.metric("cil_loop_best_round", **labels) is None)


def test_suspending_editing_and_retrying_reach_the_stage_under_way(apply, api):
    walk = apply(loop())
    data = stage(walk, "CILDataset", 1)
    data.child()
    walk.edit(suspend=True)
    walk.wait("Suspended")
    assert data.status["phase"] == "Suspended"

    walk.edit(suspend=False, dataset={"workers": {"replicas": 5}})
    assert data.job(attempt=2)["spec"]["workers"]["replicas"] == 5
    data.report(2, error={"reason": "AccessDenied", "message": "no key"})
    assert "no key" in walk.wait("Failed", "AccessDenied")["message"]
    assert eventually(lambda: walk.events().get("AccessDenied"))["type"] == "Warning"

    api.patch(walk.body, {"metadata": {"annotations": {"cil.dev/retry": "1"}}})
    data.finish(3)
    run = stage(walk, "CILTrainingRun", 1)
    api.delete(run.body)
    eventually(lambda: stage(walk, "CILTrainingRun", 1).selector != run.selector)


def test_it_waits_for_a_name_that_is_taken(apply, api):
    other = apply(dataset("walk-001", suspend=True))
    walk = apply(loop())
    walk.wait("Pending", "NameConflict")
    assert api.get(other.body)["metadata"]["generation"] == 1
    api.delete(other.body)
    stage(walk, "CILDataset", 1).child()


def test_fields_that_only_clash_in_a_round_are_named_and_can_be_mended(apply):
    walk = apply(loop(dataset={"workers": {"minReplicas": 1}}))
    message = walk.wait("Failed", "InvalidSettings")["message"]
    assert message.startswith("spec.dataset.workers: minReplicas needs maxReplicas")
    walk.edit(dataset={"workers": {"maxReplicas": 4}})
    stage(walk, "CILDataset", 1)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ('{"rounds": 1}', "can only be raised"),
        ('{"dataset": {"k": 6}}', "can't be changed"),
        ('{"training": {"seed": 1}}', "can't be changed"),
        ('{"initFrom": {"uri": "s3://lab/other"}}', "can't be changed"),
    ],
)
def test_what_decides_the_rounds_is_fixed(apply, api, namespace, change, problem):
    apply(loop(suspend=True))
    patch = ("--type=merge", f'--patch={{"spec": {change}}}')
    result = api.kubectl("patch", "cilloop/walk", "--namespace", namespace, *patch, check=False)
    assert problem in result.stderr
