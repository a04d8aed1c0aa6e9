"""A user's own network or encoder gets all that the default one has."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.replay import replay_groups
from cil_runtime.cli.app import app
from cil_runtime.model import load_policy, plugins
from cil_runtime.runs.checkpoint import Checkpoint
from cil_runtime.runs.record import open_run
from tests.harness.datasets import make_dataset
from tests.harness.training import (
    Signal,
    refuse_newer_ddp_arguments,
    train_here,
    train_on_ranks,
    training_job,
)

HERE = "tests.harness.plugin_networks"
EVERYTHING = {"hidden": 8, "encoder": {"name": f"{HERE}:Everything"}}
TRANSFORMER = {"name": "examples.networks.body_transformer:BodyTransformer"}
TRANSFORMER["options"] = {"width": 8, "layers": 1, "dropout": 0.1}
FLOW = {"name": "examples.networks.flow_policy:FlowPolicy", "options": {"width": 16}}
EVALUATED = {"evaluation": {"episodes_per_task": 2, "max_steps": 8}}


def plain(fault=None):
    return {"name": f"{HERE}:Plain", "options": {"fault": fault}}


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    """The flow example needs one kind of action."""
    folder = tmp_path_factory.mktemp("pendulum")
    make_dataset(folder, **PENDULUM, scenes_per_task=8, max_frames_per_scene=9, continuation=1)
    return folder


PENDULUM = {"simulator": {"name": "gymnasium"}, "tasks": ["InvertedPendulum-v5"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [EVERYTHING, {"hidden": 8, "encoder": TRANSFORMER}, FLOW, plain()],
    ids=["everything", "transformer", "flow", "plain"],
)
def test_killed_and_resumed_on_two_ranks_it_gives_the_same_weights(
    uneven, pendulum, tmp_path, model
):
    data = pendulum if model is FLOW else uneven
    spec = {"epochs": 3, "model": model, "checkpoints": {"every_steps": 3}, **EVALUATED}
    spec["sampler"] = {"lanes": 3, "window": 1 if model is EVERYTHING else 4}
    unbroken = train_on_ranks(training_job(tmp_path / "unbroken", data, **spec), 2)
    assert unbroken.finished, unbroken.error
    job = training_job(tmp_path / "broken", data, **spec)
    train_on_ranks(job, 2, Signal(signal.SIGKILL, 7, rank=1))
    assert open_run(job.spec.storage).record.result.step == 6
    resumed = train_on_ranks(job, 2).training
    assert resumed.weights_digest == unbroken.training.weights_digest
    assert resumed.evaluation == unbroken.training.evaluation


def test_a_channels_last_encoder_resumes_with_the_same_weights(uneven, tmp_path):
    spec = {"epochs": 3, "model": {"hidden": 8, "encoder": {"name": f"{HERE}:ChannelsLast"}}}
    unbroken = train_here(training_job(tmp_path / "unbroken", uneven, **spec)).training
    job = training_job(tmp_path / "broken", uneven, **spec)
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", 3))
    assert train_here(job).training.weights_digest == unbroken.weights_digest


@pytest.mark.slow
def test_two_ranks_train_with_the_ddp_arguments_of_the_oldest_torch(uneven, tmp_path):
    job = training_job(tmp_path, uneven, model=EVERYTHING)
    report = train_on_ranks(job, 2, refuse_newer_ddp_arguments)
    assert report.finished, report.error


def test_only_the_parameters_that_have_gradients_move(uneven, tmp_path):
    job = training_job(tmp_path, uneven, model=EVERYTHING, checkpoints={"keep": 9})
    train_here(job)
    run, last = open_run(tmp_path), load_policy(str(tmp_path)).network.state_dict()
    first = Checkpoint.read(run.store, run.record.checkpoints[0]).weights
    still = {name for name in first if torch.equal(first[name], last[name])}
    still.discard("encoder.plugin.first_task_only")
    layers = ("frozen", "unused")
    assert still == {f"encoder.plugin.{n}.{part}" for n in layers for part in ("weight", "bias")}
    assert run.record.format_version == 3


def test_a_chunking_policy_is_evaluated_and_drives_a_dataset_that_replays(pendulum, tmp_path):
    result = train_here(training_job(tmp_path / "run", pendulum, model=FLOW, **EVALUATED)).training
    again = CliRunner().invoke(app, ["evaluate", str(tmp_path / "run"), "--json"])
    assert result.evaluation.to_json().items() <= json.loads(again.stdout).items()

    policy = training_job(tmp_path / "run", pendulum).spec.storage
    sizes = {"scenes_per_task": 3, "max_frames_per_scene": 5, "candidates": {"policy": 2}}
    driven = make_dataset(tmp_path / "driven", policy=policy, **PENDULUM, **sizes)
    assert list(replay_groups(driven, 8, policy)) == [None] * 8


def test_a_network_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (info := tmp_path / "lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[cil.networks]\nplain = {HERE}:Plain\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert plugins.load_network("plain").__name__ == "Plain"
    with pytest.raises(CilError, match="did you mean 'plain'"):
        plugins.load_network("plane")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (plain("build"), r'being built:.*networks.py", line \d+.*KeyError: .no such backbone'),
        (plain("shapes"), r"in losses:.*self.layer\(batch.observations.bodies\).*multiplied"),
        (plain("state"), "in initial_state.*must return a mapping"),
        (plain("terms"), "must each be a SumAndCount"),
        (plain("detached"), "no term depends on a parameter"),
        (plain("nan"), "in act.*it gave NaN"),
        ({"encoder": {"name": f"{HERE}:NoWidth"}}, "must set `width`"),
        ({"name": f"{HERE}:NoWidth"}, "has no initial_state or losses or act"),
        ({"name": "os:system"}, "is not a torch.nn.Module class"),
        ({"name": "nowhere:Net"}, "spec.model.name: can't load 'nowhere:Net'"),
        ({"name": "mlp", "options": {"hiden": 4}}, "spec.model.options.hiden.*'hidden'"),
    ],
)
def test_a_broken_one_fails_for_good_before_anything_is_stored(uneven, tmp_path, model, message):
    with pytest.raises(CilError) as raised:
        train_here(training_job(tmp_path / "run", uneven, model=model))
    assert re.search(message, raised.value.message, re.DOTALL), raised.value.message
    assert "cil_runtime" not in raised.value.message
    assert raised.value.reason in {Reason.NETWORK_FAILED, Reason.INVALID_SETTINGS}
    assert not raised.value.reason.retryable
    assert not list((tmp_path / "run").rglob("*"))


def test_one_that_cannot_be_imported_is_refused_before_its_dataset_is_made(tmp_path, monkeypatch):
    (tmp_path / "half_written.py").write_text("import torch\nwidth = 1 / 0\n")
    example = Path(__file__).parents[2] / "examples/networks/flow.yaml"
    (tmp_path / "job.yaml").write_text(example.read_text().replace("flow_policy:", "half_written:"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    with pytest.raises(CilError, match=r'half_written.py", line 2'):
        CliRunner().invoke(app, ["run", "job.yaml"], catch_exceptions=False)
    assert not (tmp_path / "cil-data").exists()
