"""A run that is stopped, killed or moved to another number of ranks goes on as if it wasn't."""

import itertools
import shutil
import signal
import time

import pytest
import torch

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.messages.report import read_report
from cil_runtime.reporting.channels import FolderChannel
from cil_runtime.runs.record import is_run, open_run
from cil_runtime.runs.writer import RunWriter
from cil_runtime.storage import open_store
from tests.harness.training import (
    KillBeforeChange,
    Signal,
    latest_checkpoint,
    torchrun,
    train_here,
    train_on_ranks,
    training_job,
)

EVALUATED = {"evaluation": {"episodes_per_task": 2, "max_steps": 8}}


def stopped(job, stage, done):
    with pytest.raises(CilError) as raised:
        train_here(job, stop_at=(stage, done))
    assert raised.value.reason is Reason.INTERRUPTED
    return open_run(job.spec.storage).record


def test_a_run_stopped_in_every_stage_ends_like_an_unbroken_one(uneven, tmp_path):
    spec = {"validation": {"checks": 2, "fraction": 0.25}, **EVALUATED}
    unbroken = train_here(training_job(tmp_path / "unbroken", uneven, **spec)).training
    job = training_job(tmp_path / "broken", uneven, **spec)
    assert stopped(job, "training", 1).result.step == 2
    assert stopped(job, "validating", 0).validations == ()
    assert not stopped(job, "evaluating", 0).finished
    result = train_here(job).training
    assert result.weights_digest == unbroken.weights_digest
    assert (result.evaluation, result.loss) == (unbroken.evaluation, unbroken.loss)
    records = [open_run(tmp_path / name).record for name in ("broken", "unbroken")]
    assert records[0].validations == records[1].validations


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 3])
def test_killed_twice_in_the_third_epoch_gives_the_same_weights(uneven, tmp_path, size):
    spec = {"epochs": 4, "sampler": {"lanes": 3, "window": 3}, "checkpoints": {"every_steps": 3}}
    unbroken = train_on_ranks(training_job(tmp_path / "unbroken", uneven, **spec), size).training
    per_epoch = unbroken.step // 4
    assert per_epoch > 5
    job = training_job(tmp_path / "broken", uneven, **spec)
    for rank, step in ((0, 2 * per_epoch + 2), (size - 1, 2 * per_epoch + 5)):
        train_on_ranks(job, size, Signal(signal.SIGKILL, step, rank=rank))
        assert open_run(job.spec.storage).record.result.step == step // 3 * 3
    assert train_on_ranks(job, size).training.weights_digest == unbroken.weights_digest
    assert open_run(tmp_path / "broken").curves() == open_run(tmp_path / "unbroken").curves()


@pytest.mark.slow
def test_killed_before_each_write_and_delete_a_whole_checkpoint_remains(uneven, tmp_path):
    spec = {"epochs": 1, "checkpoints": {"every_steps": 3, "keep": 1}}
    unbroken = train_here(training_job(tmp_path / "unbroken", uneven, **spec)).training
    reference = open_run(tmp_path / "unbroken")
    for nth in itertools.count(1):
        folder = tmp_path / str(nth)
        job = training_job(folder, uneven, **spec)
        report = train_on_ranks(job, 1, KillBeforeChange(folder, nth))
        if report and report.finished:
            break
        if is_run(open_store(folder)):
            assert open_run(folder).damage() == []
            assert latest_checkpoint(job).header.step == open_run(folder).record.result.step
        assert train_here(job).training.weights_digest == unbroken.weights_digest
        assert open_run(folder).curves() == reference.curves()
        assert len(list(folder.glob("checkpoints/step-*"))) == 1
    assert nth > 14


@pytest.mark.slow
def test_one_steps_gradients_agree_on_1_2_and_4_ranks(uneven, tmp_path):
    """Three lanes, so that ranks hold unequal numbers of frames and one of the four has none."""
    spec = {
        "epochs": 1,
        "max_gradient_norm": 1e6,
        "sampler": {"lanes": 3, "window": 64},
        "model": {"hidden": 8, "layers": 2, "quantiles": 3, "conditioned_critic": True},
    }
    gradients = []
    for size in (1, 2, 4):
        job = training_job(tmp_path / str(size), uneven, **spec)
        assert train_on_ranks(job, size).training.step == 1
        # After one step Adam's first moment is a tenth of the gradient.
        moments = latest_checkpoint(job).optimiser
        gradients.append({k: 10 * v for k, v in moments.items() if k.endswith("/exp_avg")})
    assert sum(gradient.norm() for gradient in gradients[0].values()) > 0.1
    for other in gradients[1:]:
        torch.testing.assert_close(other, gradients[0], rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_resumed_on_other_world_sizes_it_sees_the_same_data(uneven, tmp_path):
    spec = {"epochs": 3, "checkpoints": {"every_steps": 1}, **EVALUATED}
    unbroken = train_here(training_job(tmp_path / "unbroken", uneven, **spec))
    job = training_job(tmp_path / "moved", uneven, **spec)
    reports = [
        train_on_ranks(job, 2, Signal(signal.SIGTERM, 2, rank=1)),
        train_on_ranks(job, 4, Signal(signal.SIGTERM, 7)),
        train_on_ranks(job, 3),
    ]
    assert [report.training.step for report in reports[:2]] == [3, 8]
    assert [report.error.reason for report in reports[:2]] == [Reason.INTERRUPTED] * 2
    for name, value in unbroken.counters.items():
        if not name.endswith("seconds"):
            assert sum(report.counters[name] for report in reports) == value, name
    moved, steady = (open_run(tmp_path / name).curves() for name in ("moved", "unbroken"))
    assert moved.keys() == steady.keys()
    for tag, points in steady.items():
        assert dict(moved[tag]) == pytest.approx(dict(points), rel=1e-4, abs=1e-5), tag


@pytest.mark.slow
def test_sigterm_to_torchrun_checkpoints_the_step_in_hand(uneven, tmp_path):
    job = training_job(tmp_path / "run", uneven, epochs=10_000, checkpoints={"every_steps": 10**6})

    def report():
        return read_report(FolderChannel(tmp_path / "report").read(), 1)

    with torchrun(job, tmp_path / "report", "--nproc-per-node=2") as process:
        while not (report() and report().stage == "training" and report().done):
            assert process.poll() is None
            time.sleep(0.1)
    assert report().error.reason is Reason.INTERRUPTED
    assert latest_checkpoint(job).header.step == report().training.step > 0


def test_a_damaged_checkpoint_falls_back_to_the_one_before(uneven, tmp_path):
    spec = {"checkpoints": {"every_steps": 2}}
    unbroken = train_here(training_job(tmp_path / "unbroken", uneven, **spec)).training
    job = training_job(tmp_path / "run", uneven, **spec)
    earlier, latest = stopped(job, "training", 4).checkpoints
    (tmp_path / "run" / latest.key).write_bytes(b"cut short")
    assert [latest.key in problem for problem in open_run(tmp_path / "run").damage()] == [True]

    shutil.copytree(tmp_path / "run", tmp_path / "lost")
    (tmp_path / "lost" / earlier.key).unlink()
    with pytest.raises(CilError, match=f"{latest.key} is damaged"):
        train_here(training_job(tmp_path / "lost", uneven, **spec))

    assert train_here(job).training.weights_digest == unbroken.weights_digest
    assert open_run(tmp_path / "run").curves() == open_run(tmp_path / "unbroken").curves()


def test_of_two_writers_the_later_is_stopped_and_harms_nothing(uneven, tmp_path):
    job = training_job(tmp_path, uneven)
    stopped(job, "training", 1)
    stale = RunWriter(open_store(tmp_path), keep=1)
    record, checkpoint = stale.read(), latest_checkpoint(job)
    newer = stopped(job, "training", 4)
    with pytest.raises(CilError) as raised:
        stale.save(record, checkpoint, record.result)
    assert raised.value.reason is Reason.CONCURRENT_WRITER
    assert open_run(tmp_path).record == newer
    assert open_run(tmp_path).damage() == []


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(uneven, tmp_path):
    spec = {
        "learning_rate": 10,
        "weight_decay": 10,
        "epochs": 50,
        "checkpoints": {"every_steps": 1},
    }
    job = training_job(tmp_path, uneven, **spec)
    with pytest.raises(CilError, match=r"is (nan|-?inf) after step \d+") as raised:
        train_here(job)
    assert raised.value.reason is Reason.NON_FINITE_LOSS
    checkpoint = latest_checkpoint(job)
    assert checkpoint.header.step > 0
    assert all(weight.isfinite().all() for weight in checkpoint.weights.values())
    assert not (tmp_path / "policy").exists()
