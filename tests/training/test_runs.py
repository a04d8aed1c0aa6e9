"""What a run reads, refuses and leaves behind."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.training import TrainingWorkers
from cil_runtime.datasets import open_dataset
from cil_runtime.model import load_policy
from cil_runtime.runs.checkpoint import Checkpoint
from cil_runtime.runs.record import open_run
from cil_runtime.storage import checksum
from tests.harness.datasets import frames_of, make_dataset, scene_frames
from tests.harness.s3 import minio
from tests.harness.training import latest_checkpoint, train_here, train_on_ranks, training_job


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(uneven, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train_here(training_job(folder, uneven))
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"sampler": {"lanes": 2, "window": 4}}, "sampler.lanes is 3 there and 2 here"),
        ({"objective": "cloning"}, 'objective is "counterfactual" there and "cloning" here'),
    ],
)
def test_other_settings_on_a_used_prefix_are_refused(uneven, finished, change, message):
    before = contents(finished)
    with pytest.raises(CilError, match=message) as raised:
        train_here(training_job(finished, uneven, **change))
    assert raised.value.reason is Reason.FINGERPRINT_MISMATCH
    assert contents(finished) == before


def test_other_inputs_on_a_used_prefix_are_refused(uneven, finished, tmp_path):
    make_dataset(tmp_path, scenes_per_task=1)
    before = contents(finished)
    for job, message in (
        (training_job(finished, tmp_path), "datasets is"),
        (training_job(finished, uneven, tmp_path), "datasets is"),
        (training_job(finished, uneven, init_from=finished), "initFrom is unset there"),
        (training_job(tmp_path, uneven), "holds a dataset"),
    ):
        with pytest.raises(CilError, match=message):
            train_here(job)
    assert contents(finished) == before


def test_a_finished_run_returns_its_result_wherever_it_and_its_data_are(uneven, finished, tmp_path):
    shutil.copytree(finished, tmp_path / "run")
    shutil.copytree(uneven, tmp_path / "data", ignore=shutil.ignore_patterns("*.parquet"))
    before = contents(tmp_path)
    unrelated = {"workers": {"replicas": 5}, "checkpoints": {"keep": 9}}
    report = train_here(training_job(tmp_path / "run", tmp_path / "data", **unrelated))
    assert report.training.policy_uri == str(tmp_path / "run" / "policy")
    assert report.training.weights_digest == load_policy(report.training.policy_uri).weights_digest
    assert contents(tmp_path) == before


def test_a_run_keeps_the_version_it_pinned_but_is_not_passed_off_as_new(tmp_path):
    make_dataset(tmp_path / "data", scenes_per_task=4, scenes_per_shard=3)
    make_dataset(tmp_path / "other-shards", scenes_per_task=4, scenes_per_shard=1)
    unbroken = train_here(training_job(tmp_path / "unbroken", tmp_path / "other-shards")).training
    job = training_job(tmp_path / "run", tmp_path / "data").model_copy(update={"owner": "first"})
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", 1))
    make_dataset(tmp_path / "data", scenes_per_task=6, scenes_per_shard=3)
    assert train_here(job).training.weights_digest == unbroken.weights_digest

    retried = train_here(job.model_copy(update={"attempt": 2}))
    assert retried.training.weights_digest == unbroken.weights_digest
    for attempt in (1, 2):
        with pytest.raises(CilError, match="changes when it grows"):
            train_here(job.model_copy(update={"owner": "second", "attempt": attempt}))


@pytest.mark.parametrize("lost", ["policy/policy.json", "policy/weights.safetensors"])
def test_a_lost_policy_is_exported_again_or_else_the_damage_is_named(
    uneven, finished, tmp_path, lost
):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    before = contents(tmp_path)
    (tmp_path / lost).unlink()
    train_here(training_job(tmp_path, uneven))
    assert contents(tmp_path) == before

    (tmp_path / lost).unlink()
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(CilError, match=r"can't be exported again: .*step-.* is missing"):
        train_here(training_job(tmp_path, uneven))


def test_a_prefix_that_has_lost_its_record_is_not_taken_for_empty(uneven, finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / "run.json").unlink()
    before = contents(tmp_path)
    with pytest.raises(CilError, match=r"run\.json is missing, but other files"):
        train_here(training_job(tmp_path, uneven))
    assert contents(tmp_path) == before


def test_several_datasets_with_other_tasks_and_k_make_one_policy(uneven, tmp_path):
    declared = {"tasks": {"peg": {"objects": [{"shape": "peg", "goal": {}}]}}}
    simulator = {"name": "toy", "options": declared}
    extra = make_dataset(tmp_path / "extra", simulator=simulator, tasks=["peg"], k=3)
    evaluation = {"episodes_per_task": 1, "max_steps": 8}
    job = training_job(tmp_path / "run", uneven, tmp_path / "extra", evaluation=evaluation)
    report = train_here(job)
    policy = load_policy(report.training.policy_uri)
    assert policy.tasks == ("peg", "push-to-goal", "sort-objects")
    assert policy.provenance.datasets[1].content_digest == extra.manifest.content_digest
    assert report.training.evaluation.tasks.keys() == set(policy.tasks)
    assert len(policy.create_simulator("peg").reset("peg", 0).bodies) == 1
    frames = frames_of(uneven, held_back=False) + frames_of(tmp_path / "extra", held_back=False)
    assert report.counters["sampler_frames"] == 2 * sum(frames)


def test_datasets_of_different_simulators_are_refused(uneven, tmp_path):
    other = {"simulator": {"name": "gymnasium"}, "tasks": ["InvertedPendulum-v5"]}
    make_dataset(tmp_path / "other", scenes_per_task=1, max_frames_per_scene=1, **other)
    with pytest.raises(CilError, match=r"spec.datasets\[1\] has other observations"):
        train_here(training_job(tmp_path / "run", uneven, tmp_path / "other"))
    assert not (tmp_path / "run").exists()


def test_a_run_resumes_after_the_policy_that_it_started_from_is_gone(uneven, finished, tmp_path):
    shutil.copytree(finished, tmp_path / "earlier")
    job = training_job(tmp_path / "run", uneven, init_from=tmp_path / "earlier")
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", 1))
    shutil.rmtree(tmp_path / "earlier")
    assert train_here(job).training.weights_digest


def test_init_from_starts_at_the_earlier_weights(uneven, finished, tmp_path):
    job = training_job(tmp_path, uneven, init_from=finished, seed=5, learning_rate=1e-9)
    train_here(job)
    earlier, later = load_policy(str(finished)), load_policy(str(tmp_path))
    torch.testing.assert_close(later.network.state_dict(), earlier.network.state_dict())
    assert open_run(tmp_path).record.init_from == earlier.weights_digest


@pytest.mark.slow
def test_fewer_scenes_than_ranks_and_very_uneven_ones(tmp_path):
    declared = {"tasks": {"long": {"objects": [{"shape": "peg", "goal": {}}], "delay": 300}}}
    simulator = {"name": "toy", "options": declared | {"maxSteps": 400}}
    tasks = ["long", "push-to-goal"]
    sizes = {"scenes_per_task": 2, "max_frames_per_scene": 80}
    dataset = make_dataset(tmp_path / "data", simulator=simulator, tasks=tasks, **sizes)
    frames = scene_frames(dataset)
    assert frames["long", 0] > 8 * frames["push-to-goal", 0]
    spec = {
        "sampler": {"lanes": 8, "window": 8},
        "validation": {"fraction": 0.5, "checks": 1},
        "evaluation": {"episodes_per_task": 1},
    }
    report = train_on_ranks(training_job(tmp_path / "run", tmp_path / "data", **spec), 3)
    assert report.finished
    assert report.training.evaluation.episodes == 2
    assert report.counters["sampler_frames"] == 2 * sum(frames[task, 0] for task in tasks)
    [validation] = open_run(tmp_path / "run").record.validations
    assert validation.frames == sum(frames[task, 1] for task in tasks)


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [
        {
            "objective": "cloning",
            "model": {"hidden": 8, "quantiles": 3, "conditioned_critic": True},
        },
        {"selection": {"enabled": False}, "model": {"hidden": 8, "layers": 2, "beta": "alphaBeta"}},
        {"sampler": {"lanes": 1, "window": 16, "balance_objectives": True}},
    ],
)
def test_each_configuration_trains_the_same_under_ddp(uneven, tmp_path, spec):
    alone, shared = (training_job(tmp_path / name, uneven, **spec) for name in ("alone", "shared"))
    loss = train_here(alone).training.loss
    assert train_on_ranks(shared, 2).training.loss == pytest.approx(loss, rel=1e-4)


@pytest.mark.slow
def test_a_damaged_shard_is_named_whichever_rank_meets_it(uneven, tmp_path):
    shutil.copytree(uneven, tmp_path / "data")
    job = training_job(tmp_path / "run", tmp_path / "data")
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", 0))
    shard = open_dataset(uneven).manifest.shards[0]
    (tmp_path / "data" / shard.key).write_bytes(b"")
    error = train_on_ranks(job, 2).error
    assert error.reason is Reason.DAMAGED_DATA
    assert shard.key in error.message


def test_retention_keeps_the_latest_and_the_chosen(uneven, tmp_path):
    spec = {"epochs": 4, "checkpoints": {"every_steps": 1, "keep": 3}, "learning_rate": 0.3}
    job = training_job(tmp_path, uneven, validation={"checks": 10, "fraction": 0.25}, **spec)
    result = train_here(job).training
    last = result.step
    run = open_run(tmp_path)
    best = min(run.record.validations, key=lambda validation: validation.loss)
    assert {validation.frames for validation in run.record.validations} == {
        sum(frames_of(uneven, held_back=True))
    }
    assert result.exported_step == run.record.provenance.step == best.step
    by_step = {stored.step: stored for stored in run.record.checkpoints}
    assert by_step.keys() == {best.step, last - 2, last - 1, last}
    assert len(list(tmp_path.glob("checkpoints/*"))) == len(by_step)
    chosen = Checkpoint.read(run.store, by_step[best.step])
    exported = load_policy(str(tmp_path)).network.state_dict()
    torch.testing.assert_close(exported, chosen.weights, rtol=0, atol=0)


def test_tensorboard_reads_one_continuous_curve_across_a_resume(uneven, tmp_path):
    job = training_job(tmp_path, uneven, epochs=5, evaluation={"episodes_per_task": 1})
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", 12))
    report = train_here(job)
    last, run = report.training.step, open_run(tmp_path)

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    curves = {
        tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }
    assert curves == run.curves()
    assert curves.keys() == {
        *(f"training/{name}" for name in ("loss", "gradient_norm", "learning_rate")),
        *(f"loss/{term}" for term in ("actor", "branch", "critic")),
        *(f"selection/mean_absolute_advantage_{rows}" for rows in ("kept", "dropped")),
        "selection/keep_ratio",
        *(f"validation/{name}" for name in ("loss", "success_rate", "mean_return")),
        *(f"evaluation/{name}" for name in ("success_rate", "expert_success_rate", "mean_return")),
    }
    assert list(dict(curves["training/loss"])) == sorted({13, last, *range(10, last, 10)})
    assert len(curves["training/loss"]) == len(dict(curves["training/loss"]))
    assert curves["training/loss"][-1] == (last, pytest.approx(report.training.loss))
    assert curves["validation/loss"] == [(last, pytest.approx(run.record.validations[0].loss))]
    assert curves["evaluation/expert_success_rate"] == [(last, 1.0)]
    rates = [rate for _, rate in curves["training/learning_rate"]]
    assert rates == sorted(rates, reverse=True)
    assert job.spec.learning_rate / 2 < rates[0] < job.spec.learning_rate


def test_a_damaged_event_file_is_named(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    path = min(tmp_path.glob("tensorboard/*"))
    path.write_bytes(path.read_bytes()[:-5])
    assert open_run(tmp_path).damage() == [f"{path} is damaged: its checksum does not match"]


def test_newer_formats_are_refused(uneven, finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    job = training_job(tmp_path, uneven)
    checkpoint, run = latest_checkpoint(job), open_run(tmp_path)
    header = checkpoint.header.model_copy(update={"format_version": 3})
    with Checkpoint(**vars(checkpoint) | {"header": header}).written() as path:
        data = path.read_bytes()
    run.store.write("newer", data)
    stored = run.record.checkpoints[-1].model_copy(
        update={"key": "newer", "checksum": checksum(data)}
    )
    with pytest.raises(CilError, match="newer has format version 3"):
        Checkpoint.read(run.store, stored)

    record = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"formatVersion": 99, "unheardOf": 1}))
    for use in (lambda: open_run(tmp_path), lambda: train_here(job)):
        with pytest.raises(CilError, match=r"run\.json has format version 99") as raised:
            use()
        assert raised.value.reason is Reason.UNSUPPORTED_FORMAT


@pytest.mark.slow
def test_a_run_is_read_without_torch(finished):
    program = (
        "import sys; from cil_runtime.runs.record import open_run;"
        "run = open_run(sys.argv[1]);"
        "print(bool(run.curves()), run.damage(), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, finished], text=True)
    assert printed == "True [] False\n"


@pytest.mark.s3
def test_a_run_streams_from_s3_and_resumes_there(tmp_path, monkeypatch):
    make_dataset(tmp_path / "data")
    in_folder = train_here(training_job(tmp_path / "run", tmp_path / "data")).training
    with minio(tmp_path / "s3") as s3:
        for name, value in s3.env.items():
            monkeypatch.setenv(name, value)
        s3.create_bucket("lab")
        make_dataset(s3.location("lab/data"))
        job = training_job(s3.location("lab/run"), s3.location("lab/data"))
        with pytest.raises(CilError, match="stopped"):
            train_here(job, stop_at=("training", 1))
        result = train_here(job).training
        assert result.weights_digest == in_folder.weights_digest
        assert result.policy_uri == "s3://lab/run/policy"
        run = open_run(job.spec.storage)
        assert run.damage() == []
        assert {2, result.step} <= dict(run.curves()["training/loss"]).keys()


@pytest.mark.parametrize(
    "name", ["nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-1g.5gb"]
)
def test_a_slice_of_a_gpu_counts_as_one(name):
    assert TrainingWorkers(resources={"limits": {name: "2", "cpu": 4}}).gpus_per_pod == 2


def test_a_run_is_trained_for_longer_without_its_model(uneven, finished, tmp_path):
    with pytest.raises(CilError, match=r"for longer, name it in spec\.initFrom"):
        train_here(training_job(finished, uneven, epochs=3))
    job = training_job(tmp_path, uneven, init_from=finished, model={})
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", 1))
    digest = train_here(job).training.weights_digest
    assert open_run(tmp_path).record.recipe.model.hidden == 8
    spelt_out = training_job(tmp_path, uneven, init_from=finished)
    assert train_here(spelt_out).training.weights_digest == digest


@pytest.mark.parametrize("stage", ["training", "validating", "evaluating"])
def test_a_run_that_is_deleted_meanwhile_says_so_and_starts_again(
    uneven, finished, tmp_path, monkeypatch, stage
):
    job = training_job(
        tmp_path / "run", uneven, evaluation={"episodes_per_task": 1, "max_steps": 4}
    )

    def delete(reporter, now, done, total):
        if now == stage:
            shutil.rmtree(tmp_path / "run", ignore_errors=True)

    with monkeypatch.context() as patch:
        patch.setattr("cil_runtime.reporting.reporter.Reporter.progress", delete)
        with pytest.raises(CilError, match="was deleted during training") as raised:
            train_here(job)
    assert raised.value.reason.retryable
    assert (
        train_here(job).training.weights_digest == open_run(finished).record.result.weights_digest
    )
