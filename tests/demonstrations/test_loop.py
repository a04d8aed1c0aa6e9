"""A loop clones its demonstrations in round 1, and then improves on the clone."""

import json

import pytest

from cil_runtime.api.location import Location
from cil_runtime.api.resources import CILLoop
from cil_runtime.datasets import open_dataset
from cil_runtime.loops.rounds import build_round, outside_inputs
from cil_runtime.messages.job import ReportTarget, build_job
from cil_runtime.runs.record import open_run
from tests.harness.command import cil_json
from tests.harness.loops import loop
from tests.harness.recordings import PENDULUM, as_robomimic, pendulum_episodes, write_robomimic


def test_the_import_gets_its_own_credentials_and_none_of_the_branchings_fields():
    source = {"uri": "s3://theirs/demos", "credentialsSecret": "theirs"}
    resource = CILLoop.model_validate(loop(dataset=PENDULUM | {"demonstrations": source}))
    first, second = (build_round(resource, number).dataset for number in (1, 2))
    assert not first.spec.model_fields_set & {"k", "scenes_per_task", "discount", "seed"}
    assert Location(**source) in build_job(first, {}, 1, ReportTarget(), owner="a").locations
    assert outside_inputs(resource) == {"spec.dataset.demonstrations": Location(**source)}
    assert (second.spec.demonstrations, second.spec.k) == (None, 4)


@pytest.mark.parametrize(("success", "trunk"), [(0.5, "policy"), (None, None)])
def test_a_clone_that_can_succeed_keeps_the_trunk(success, trunk):
    validation = {"episodes": 1, "meanReturn": 1, "successRate": success}
    manifest = loop(dataset=PENDULUM | {"demonstrations": {"uri": "s3://theirs/demos"}})
    manifest["spec"].pop("training", None)
    manifest["status"] = {"history": [{"round": 1, "validation": validation}]}
    first, second = (build_round(CILLoop.model_validate(manifest), number) for number in (1, 2))
    assert second.dataset.spec.trunk == trunk
    # The best round is chosen by comparing these scores.
    assert first.run.spec.validation == second.run.spec.validation


@pytest.mark.parametrize(("training", "decay"), [({}, 0.3), ({"model": {"hidden": 8}}, 0.01)])
def test_only_the_recipes_own_network_is_regularised(training, decay):
    manifest = loop(dataset=PENDULUM | {"demonstrations": {"uri": "s3://theirs/demos"}})
    manifest["spec"]["training"] = training
    run = build_round(CILLoop.model_validate(manifest), 1).run.spec
    assert run.weight_decay == decay
    assert ("noise" in (run.model.options or {})) == (not training)


@pytest.mark.slow
def test_later_rounds_branch_from_the_clone_and_train_on_their_own_scenes(tmp_path):
    write_robomimic(tmp_path / "a.hdf5", as_robomimic(pendulum_episodes()))
    dataset = PENDULUM | {"demonstrations": {"uri": "a.hdf5"}}
    manifest = loop(dataset=dataset, rounds=3, storage={"uri": "out"})
    [done] = cil_json("run", "-", stdin=json.dumps(manifest), cwd=tmp_path)
    history, rounds = done["status"]["history"], tmp_path / "out/rounds"
    recorded, last = (open_dataset(rounds / f"{name}/dataset").manifest for name in ("001", "003"))
    assert (recorded.scene_count, history[0].get("simulatorSteps", 0)) == (3, 0)
    assert last.identity.policy_digest == history[1]["weightsDigest"]
    read = [each.content_digest for each in open_run(rounds / "003/run").record.datasets]
    assert read == [last.content_digest]
