"""A simulator that is edited under a dataset, with its `version` left as it was."""

import dataclasses
import random
from importlib.resources import files

import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.generation import driver
from cil_runtime.generation.worker import Worker
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.simulators.toy import Toy
from tests.harness.datasets import dataset_job, files_in, flip_a_byte, make_dataset

TASK = "push-to-goal"
step, reset, expert = Toy.step, Toy.reset, Toy.expert


def changing(**fields):
    def changed_step(self, action):
        outcome = step(self, action)
        return dataclasses.replace(outcome, **{n: f(outcome) for n, f in fields.items()})

    return changed_step


def cautious_expert(self):
    action = expert(self)
    return dataclasses.replace(action, coordinates=action.coordinates / 2)


def check(data, **settings):
    worker = Worker(driver.worker_settings(dataset_job(data, tasks=[TASK], **settings)))
    worker.check_stored(TASK)


@pytest.mark.slow
def test_other_physics_is_refused_before_anything_is_written(tmp_path):
    model = tmp_path / "hopper.xml"
    model.write_text((files("gymnasium") / "envs/mujoco/assets/hopper.xml").read_text())
    simulator = {"name": "gymnasium", "options": {"arguments": {"xml_file": str(model)}}}
    settings = {"simulator": simulator, "tasks": ["Hopper-v5"], "max_frames_per_scene": 4}
    make_dataset(tmp_path / "data", scenes_per_task=1, **settings)
    before = files_in(tmp_path / "data")
    model.write_text(model.read_text().replace('gear="200.0"', 'gear="20"', 1))
    with pytest.raises(CilError, match="group Hopper-v5/0/0 replays with a different") as caught:
        driver.generate(dataset_job(tmp_path / "data", scenes_per_task=2, **settings), Reporter())
    assert caught.value.reason is Reason.NOT_REPRODUCIBLE
    assert files_in(tmp_path / "data") == before


@pytest.mark.parametrize(
    ("method", "edit", "words"),
    [
        ("step", changing(reward=lambda outcome: outcome.reward * 1.01), "a different reward"),
        ("step", changing(success=lambda outcome: False), "success"),
        ("expert", cautious_expert, "next_expert_coordinates"),
        ("reset", lambda self, task, seed: reset(self, task, seed + 1), f"group {TASK}/0/0"),
    ],
)
def test_each_kind_of_edit_is_named(tmp_path, monkeypatch, method, edit, words):
    flip_a_byte(tmp_path / make_dataset(tmp_path, tasks=[TASK]).manifest.shards[1].key)
    check(tmp_path)
    monkeypatch.setattr(Toy, method, edit)
    with pytest.raises(CilError, match=f"the simulator has changed.*{words}"):
        check(tmp_path)


def test_other_rounding_is_not_a_change(tmp_path, monkeypatch, caplog):
    make_dataset(tmp_path, tasks=[TASK])
    monkeypatch.setattr(Toy, "step", changing(reward=lambda outcome: outcome.reward * (1 + 1e-7)))
    check(tmp_path)
    assert not caplog.records


def test_a_simulator_that_never_repeats_itself_is_not_called_changed(tmp_path, monkeypatch):
    make_dataset(tmp_path, tasks=[TASK])
    noise = random.Random(0).random
    monkeypatch.setattr(Toy, "step", changing(reward=lambda outcome: outcome.reward - noise()))
    with pytest.raises(CilError, match=r"snapshot is incomplete|doesn't repeat itself") as caught:
        check(tmp_path)
    assert "has changed" not in str(caught.value)
