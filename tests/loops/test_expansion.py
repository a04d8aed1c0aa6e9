"""What a loop does next, and the resources of its rounds."""

import json
from datetime import UTC, datetime

import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.resources import CILLoop, Key
from cil_runtime.api.status import Cause, DatasetStatus, Phase, TrainingStatus
from cil_runtime.cli.manifests.ordering import in_dependency_order
from cil_runtime.cli.manifests.reading import read_manifests
from cil_runtime.loops import recipe
from cil_runtime.loops.expansion import expand
from cil_runtime.loops.rounds import build_round, outside_inputs, stage_keys
from cil_runtime.messages.job import ReportTarget, build_job
from cil_runtime.status.conditions import with_phase
from tests.harness.loops import loop

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def parsed(*arguments, **spec):
    return CILLoop.model_validate(loop(*arguments, **spec))


def standing(status, phase, reason="Working"):
    return with_phase(status, phase, Cause(reason=reason, message="So it is."), 1, NOW)


def score(value):
    success, mean_return = value if isinstance(value, tuple) else (None, value)
    return {"episodes": 4, "successRate": success, "meanReturn": mean_return}


def finished(resource, *validations):
    """The statuses of rounds with these scores. On the evaluation scenes, the first is best."""
    statuses = {}
    for number, value in enumerate(validations, 1):
        dataset, run = stage_keys(resource, number)
        result = TrainingStatus(
            policy_uri=f"policy-{number}", evaluation=score(-number), validation=score(value)
        )
        statuses[dataset] = standing(DatasetStatus(), Phase.SUCCEEDED)
        statuses[run] = standing(result, Phase.SUCCEEDED)
    return statuses


@pytest.fixture
def fixed_recipe(monkeypatch):
    """Defaults that tuning the real ones leaves alone."""

    def dataset(round):
        mix = {"spread": 0.25, "random": 2}
        return {"scenesPerTask": 9, "trunkNoise": round.version / 10, "candidates": mix}

    monkeypatch.setattr(recipe, "NEWEST_VERSION", 1)
    monkeypatch.setattr(recipe, "dataset_defaults", dataset)
    monkeypatch.setattr(
        recipe, "training_defaults", lambda r: {"datasets": recipe.latest_rounds(r.number, 2)}
    )


def test_the_stages_come_one_at_a_time():
    resource, statuses, seen = parsed(), {}, []
    done = finished(resource, 1, 2)
    while stage := (now := expand(resource, statuses)).stage:
        seen.append((str(stage.key), now.phase, now.status.round, now.status.progress))
        statuses[stage.key] = done[stage.key]
    assert seen == [
        ("CILDataset/walk-001", "Pending", 1, "0%"),
        ("CILTrainingRun/walk-001", "Running", 1, "25%"),
        ("CILDataset/walk-002", "Running", 2, "50%"),
        ("CILTrainingRun/walk-002", "Running", 2, "75%"),
    ]
    assert (now.phase, now.status.round, now.status.policy_uri) == ("Succeeded", 2, "policy-2")


def test_a_later_round_follows_the_one_before_and_has_its_own_seeds(fixed_recipe):
    resource = parsed(dataset={"seed": 1}, training={"datasets": [{"name": "shown"}]})
    first, third = build_round(resource, 1), build_round(resource, 3)
    assert first.dataset.spec.policy is first.run.spec.init_from is None
    before = "s3://lab/walk/rounds/002/run"
    assert third.dataset.spec.policy.uri == third.run.spec.init_from.uri == before
    assert [each.name or each.uri for each in third.run.spec.datasets] == [
        "shown",
        "s3://lab/walk/rounds/002/dataset",
        third.dataset.spec.storage.uri,
    ]
    assert first.run.spec.evaluation == third.run.spec.evaluation
    seeds = [
        build_round(parsed(dataset={"seed": seed}), number).dataset.spec.seed
        for seed in (0, 1, 2, 2**31 - 1)
        for number in (1, 2, 999)
    ]
    assert len(set(seeds)) == len(seeds)


def test_only_what_the_user_set_goes_over_the_recipe(fixed_recipe):
    resource = parsed(
        dataset={"candidates": {"random": 1, "policy": 3}, "pod": {"image": "own"}},
        pod={"image": "shared", "queueName": "lab"},
    )
    first, second = build_round(resource, 1), build_round(resource, 2)
    mix = second.dataset.spec.candidates
    assert (mix.spread, mix.random, mix.policy) == (0.25, 1, 3)
    assert first.dataset.spec.candidates.policy == 0
    pods = [stage.spec.pod for stage in second]
    assert [(pod.image, pod.queue_name) for pod in pods] == [("own", "lab"), ("shared", "lab")]


def test_an_earlier_policy_starts_the_first_round():
    resource = parsed(initFrom={"trainingRun": "earlier"})
    dataset, run = build_round(resource, 1)
    assert dataset.spec.policy == run.spec.init_from
    assert run.spec.init_from.to_json() == resource.spec.init_from.to_json()
    assert "model" not in run.spec.model_fields_set
    assert outside_inputs(resource) == {"spec.initFrom": Key("CILTrainingRun", "earlier")}


def test_an_upgrade_leaves_a_begun_loop_its_recipe(fixed_recipe, monkeypatch):
    pictured = {"cameras": [{"name": "default"}]}
    resource = parsed(dataset=pictured)
    begun = resource.model_copy(update={"status": expand(resource, {}).status})
    monkeypatch.setattr(recipe, "NEWEST_VERSION", 2)
    pinned = parsed(dataset=pictured, recipeVersion=1)
    noises = [expand(r, {}).stage.spec.trunk_noise for r in (begun, pinned, resource)]
    assert noises == [0.1, 0.1, 0.2]
    with pytest.raises(CilError, match=r"needs version 3.*upgrade cil"):
        expand(parsed(recipeVersion=3), {})


def test_more_rounds_change_no_earlier_one():
    assert build_round(parsed(rounds=2), 2) == build_round(parsed(rounds=50), 2)


@pytest.mark.parametrize(
    ("scores", "best"),
    [([1, 3, 2], 2), ([2, 1, 2], 3), ([(0.5, 1), (0.25, 9), (0.5, 0)], 1)],
)
def test_the_best_round_is_chosen_on_validation_scenes(scores, best):
    resource = parsed(rounds=3)
    status = expand(resource, finished(resource, *scores)).status
    assert (status.best_round, status.policy_uri) == (best, f"policy-{best}")
    assert status.evaluation.mean_return == -best
    assert status.gauges["loop_best_round"] == best


@pytest.mark.parametrize(
    ("stop", "scores", "why"),
    [
        ({"meanReturn": 5}, [1, 5], "Round 2 reached a mean return of 5"),
        ({"successRate": 0.5}, [(0.25, 0), (0.5, 0)], "Round 2 reached a success rate of 0.5"),
        ({"plateauRounds": 2}, [1, 0, 3, 3, 2], "No round since round 3"),
    ],
)
def test_it_stops_at_a_target_or_a_plateau(stop, scores, why):
    resource = parsed(rounds=9, stopAt=stop)
    assert expand(resource, finished(resource, *scores[:-1])).stage
    ended = expand(resource, finished(resource, *scores))
    assert (ended.stage, ended.phase) == (None, "Succeeded")
    assert ended.cause.message.startswith(why)


def test_a_round_under_way_is_finished_when_a_target_is_lowered():
    resource = parsed(stopAt={"meanReturn": 0})
    statuses = finished(resource, 1)
    statuses[stage_keys(resource, 2)[0]] = standing(DatasetStatus(), Phase.RUNNING)
    assert expand(resource, statuses).phase == "Running"


def test_pruning_spares_the_best_round_and_those_still_read(fixed_recipe):
    resource = parsed(rounds=6, keepRounds=1)
    history = expand(resource, finished(resource, 1, 9, 2, 3, 4, 5)).status.history
    assert [each.round for each in history if not each.pruned] == [2, 5, 6]


def test_a_loop_shows_why_its_stage_failed():
    resource = parsed()
    failed = standing(DatasetStatus(), Phase.FAILED, "AccessDenied")
    now = expand(resource, {stage_keys(resource, 1)[0]: failed})
    assert (now.phase, now.cause.reason) == ("Failed", "AccessDenied")
    assert now.cause.message == "Round 1 of 2: CILDataset/walk-001: So it is."


def test_a_suspended_loop_suspends_its_stage_and_starts_no_other():
    resource = parsed(suspend=True)
    key = stage_keys(resource, 1)[0]
    assert expand(resource, {key: standing(DatasetStatus(), Phase.RUNNING)}).stage.spec.suspend
    between = expand(resource, {key: standing(DatasetStatus(), Phase.SUCCEEDED)})
    assert (between.phase, between.stage) == ("Suspended", None)


def test_the_longest_names_stay_valid_and_apart():
    runs = [build_round(parsed("a" * 239 + "." + end * 13), 999).run for end in "bc"]
    assert runs[0].key != runs[1].key


def test_a_copy_of_a_rounds_run_is_no_part_of_the_loop():
    run = build_round(parsed(), 1).run
    elsewhere = run.spec.model_copy(update={"storage": Location(uri="s3://lab/copy")})
    jobs = [
        build_job(each, {}, 1, ReportTarget(), owner="")
        for each in (run, run.model_copy(update={"spec": elsewhere}))
    ]
    assert (jobs[0].loop.round, jobs[1].loop) == (1, None)


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"dataset": {"tasks": ["push-to-gaol"]}}, "spec.dataset.tasks: toy has no task"),
        ({"training": {"epoch": 1}}, "spec.training.epoch: unknown field; did you mean 'epochs'"),
        ({"dataset": {"storage": {"uri": "x"}}}, "spec.dataset.storage.uri: unknown field"),
        ({"dataset": {"workers": {"minReplicas": 1}}}, "spec.dataset.workers: minReplicas needs"),
        ({"initFrom": {"trainingRun": "gone"}}, "spec.initFrom: CILTrainingRun/gone is not in"),
    ],
)
def test_a_mistake_is_named_by_the_loops_own_field(tmp_path, spec, problem):
    (tmp_path / "loop.json").write_text(json.dumps(loop(**spec)))
    with pytest.raises(CilError, match=problem):
        in_dependency_order(read_manifests([str(tmp_path)]), complete=True)


@pytest.mark.parametrize(("search", "read"), [(None, [1, 2, 3]), (True, [3])])
def test_a_search_learns_from_its_newest_round_alone(search, read):
    resource = parsed(rounds=3)
    statuses = finished(resource, 1, 2)
    dataset, run = stage_keys(resource, 3)
    statuses[dataset] = standing(DatasetStatus(search=search), Phase.SUCCEEDED)
    now = expand(resource, statuses)
    assert [each.uri for each in now.stage.spec.datasets] == [
        f"s3://lab/walk/rounds/{number:03d}/dataset" for number in read
    ]
    # The run stays as it is if the dataset's resource is deleted meanwhile.
    running = {run: standing(TrainingStatus(), Phase.RUNNING)}
    assert expand(resource.model_copy(update={"status": now.status}), running).stage == now.stage


@pytest.mark.parametrize(("success", "refines"), [(None, True), (0.5, False)])
def test_a_loop_for_return_alone_goes_on_to_refine_its_policy(success, refines):
    validation = {"episodes": 1, "meanReturn": 1, "successRate": success}
    history = [{"round": number, "validation": validation} for number in range(1, 10)]
    resource = parsed(rounds=10)
    resource = resource.model_copy(update={"status": LoopStatus(history=history)})
    specs = [build_round(resource, number).dataset.spec for number in (2, 9, 10)]
    assert [spec.trunk for spec in specs] == [None, None, "policy" if refines else None]
    assert specs[0].candidates.spread == 0.4
    assert (specs[2].candidates.spread < specs[1].candidates.spread) == refines


@pytest.mark.parametrize(
    ("name", "same"),
    [
        ("metaworld", "my_lab:Arm"),
        ("gymnasium", "cil_runtime.simulators.gymnasium:Gymnasium"),
    ],
)
def test_a_simulators_name_chooses_no_setting(name, same):
    def settings(name):
        resource = parsed(rounds=6, dataset={"simulator": {"name": name}, "tasks": ["any"]})
        dataset, run = (each.spec.to_json() for each in build_round(resource, 6))
        return dataset | {"simulator": dataset["simulator"]["options"]}, run

    assert settings(name) == settings(same)


@pytest.mark.parametrize("can_fail", [None, True])
def test_one_failure_in_any_round_has_later_critics_learn_at_outcomes(can_fail):
    resource = parsed(rounds=11)
    statuses = finished(resource, *range(10))
    first, _ = stage_keys(resource, 1)
    statuses[first] = standing(DatasetStatus(can_fail=can_fail), Phase.SUCCEEDED)
    resource = resource.model_copy(update={"status": expand(resource, statuses).status})
    dataset, run = build_round(resource, 11)
    assert (run.spec.critic_at_outcomes, dataset.spec.trunk is None) == (can_fail, bool(can_fail))
    assert build_round(resource, 1).run.spec.critic_at_outcomes is None


def after_one_round(result, **dataset):
    manifest = loop()
    manifest["spec"] |= {"dataset": {"simulator": {"name": "any"}, **dataset}, "training": {}}
    manifest["status"] = {"history": [{"round": 1, **result}]}
    return build_round(CILLoop.model_validate(manifest), 2)


def test_a_suite_gets_the_settings_of_as_many_tasks():
    result = {"evaluation": {"episodes": 60, "meanReturn": 1}}
    for tasks in (["suite"], list("abcdef")):
        dataset, run = after_one_round(result, tasks=tasks)
        assert (dataset.spec.scenes_per_task, run.spec.steps) == (10, 2300)


@pytest.mark.parametrize(("steps", "scenes"), [(25, 80), (200, 20)])
def test_demonstrations_are_refined_along_whole_episodes(steps, scenes):
    score = {"episodes": 100, "meanReturn": 1, "successRate": 0.5, "meanStepsToSuccess": steps}
    source = {"uri": "s3://theirs/demos"}
    spec = after_one_round({"validation": score}, tasks=["a"], demonstrations=source).dataset.spec
    assert (spec.max_frames_per_scene, spec.scenes_per_task) == (2000, scenes)
