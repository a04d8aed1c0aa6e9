"""A loop with `dataset.cameras` trains a policy that sees, on the states that it drives into."""

import numpy as np
import pytest
import yaml

from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.status import DatasetStatus
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.scene import CandidateType
from cil_runtime.loops.expansion import expand
from cil_runtime.loops.rounds import build_round, identity_of
from cil_runtime.model import load_policy
from cil_runtime.runs.record import open_run
from tests.harness.apiserver import REPOSITORY
from tests.harness.command import cil_json
from tests.harness.loops import TASK, loop

CAMERAS = [{"name": "default", "size": 16}]
TOY = {"simulator": {"name": "toy"}, "tasks": [TASK], "cameras": CAMERAS}
SCREEN = {
    "simulator": {"name": "gymnasium", "options": {"imports": ["tests.simulators.awkward"]}},
    "tasks": ["Screen-v0"],
    "cameras": [{"name": "pixels_top", "size": 16}],
}
SMALL = {"scenesPerTask": 3, "maxFramesPerScene": 4, "workers": {"replicas": 1}}
SHORT = {"steps": 4, "evaluation": {"episodesPerTask": 1, "maxSteps": 8}}


def manifest(dataset, training=None, **spec):
    spec = {"rounds": 9, "storage": {"uri": "out"}, "training": training or {}, **spec}
    return loop() | {"spec": spec | {"dataset": dataset}}


def specs(number, dataset=None, training=None, status=None, **spec):
    resource = CILLoop.model_validate(manifest(TOY | (dataset or {}), training, **spec))
    resource = resource.model_copy(update={"status": status})
    return [stage.spec for stage in build_round(resource, number)]


def test_an_expert_labels_unbranched_scenes_and_every_round_is_kept():
    dataset, run = specs(9)
    assert (dataset.k, dataset.continuation, dataset.outcome_pictures) == (1, 0, 0)
    assert (run.objective, len(run.datasets)) == ("cloning", 9)


@pytest.mark.parametrize(
    "chosen",
    [
        {"dataset": {"k": 8}},
        {"dataset": {"outcomePictures": 2}},
        {"training": {"objective": "counterfactual"}},
        {"algorithm": {"name": "counterfactual"}},
    ],
)
def test_asking_for_branches_or_for_scores_gets_both(chosen):
    dataset, run = specs(2, **chosen)
    assert (dataset.k, dataset.continuation, run.objective) == (8, 2, "counterfactual")
    assert run.inputs.cameras == ["default"]


def test_the_first_dataset_stays_as_it_is_when_it_turns_out_to_be_a_search():
    assert specs(1)[0] == specs(1, status=LoopStatus(search=True))[0]


def test_a_suite_gets_fewer_scenes_of_each_task_and_more_steps():
    history = [{"round": 1, "evaluation": {"episodes": 500, "meanReturn": 1}}]
    dataset, run = specs(2, status=LoopStatus(history=history))
    assert (dataset.scenes_per_task, run.steps) == (43, 17_000)


def test_the_first_run_is_as_long_as_the_suite_that_its_dataset_counted():
    resource = CILLoop.model_validate(manifest(TOY))
    before = expand(resource, {}).stage
    after = expand(resource, {before.key: DatasetStatus(phase="Succeeded", tasks=50)})
    assert after.stage.spec.steps == 17_000
    assert specs(1, status=after.status) == [before.spec, after.stage.spec]


def test_the_users_inputs_go_over_the_defaults():
    inputs = specs(1, training={"inputs": {"instruction": True}})[1].inputs
    assert inputs.instruction
    assert (inputs.cameras, inputs.features) == (["default"], "proprioception")
    dataset, run = specs(2, training={"inputs": {"cameras": []}})
    assert (dataset.k, run.inputs.features) == (8, "all")


def test_a_loop_of_an_earlier_release_goes_on_reading_the_state():
    dataset, run = specs(2, status=LoopStatus(recipe_version=1))
    assert (dataset.k, run.inputs) == (8, None)
    assert identity_of(CILLoop.model_validate(loop())).recipe_version == 1


def play(folder, dataset, **spec):
    (folder / "loop.yaml").write_text(yaml.safe_dump(manifest(dataset | SMALL, SHORT, **spec)))
    return cil_json("run", "loop.yaml", cwd=folder)[0]["status"]


@pytest.mark.slow
def test_the_policy_drives_from_pictures_and_the_expert_labels(tmp_path):
    assert play(tmp_path, TOY, rounds=2)["tasks"] == 1
    first = load_policy(tmp_path / "out/rounds/001/run")
    second = open_dataset(tmp_path / "out/rounds/002/dataset")
    assert second.manifest.identity.policy_digest == first.weights_digest
    assert all((scene.candidate_type == CandidateType.EXPERT).all() for scene in second.scenes())
    last = tmp_path / "out/rounds/002/run"
    inputs = load_policy(last).config.inputs
    assert [each.name for each in inputs.cameras] == ["default"]
    assert inputs.features == ("hand_x", "hand_y")
    assert len(open_run(last).record.datasets) == 2
    assert load_policy(last).config.settings.options["median"]


@pytest.mark.slow
def test_without_an_expert_a_resumed_loop_searches_with_a_critic(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    play(tmp_path, SCREEN, rounds=1)
    play(tmp_path, SCREEN, rounds=2)
    scene = next(iter(open_dataset(tmp_path / "out/rounds/002/dataset").scenes()))
    assert scene.is_oracle.shape[1] == 8 and np.ptp(scene.branches.score, axis=1).all()
    config = load_policy(tmp_path / "out/rounds/002/run").config
    assert (config.inputs.features, config.discount) == ((), 0.98)
