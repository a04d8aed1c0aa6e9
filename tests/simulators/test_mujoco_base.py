"""The MuJoCo base class, through its worked example."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from cil_runtime.api.errors import CilError
from cil_runtime.simulators import Action, MujocoSimulator, create_simulator
from cil_runtime.simulators.check import check_simulator

EXAMPLE = Path(__file__).parents[2] / "examples" / "mujoco-model"
FORWARD = Action(0, 0, np.array([1, 0], np.float32))


class Least(MujocoSimulator):
    """Only what is required. Its reward has memory, and its reset edits the model."""

    model_path = EXAMPLE / "puck.xml"

    def reset_scene(self, rng):
        self.model.body("hand").pos[1] += rng.uniform(0.2, 0.3)
        self.rng, self.last = rng, 0.0

    def observe(self):
        return {"hand": self.data.body("hand").xpos[:2], "time": self.data.time}

    def reward(self):
        before, self.last = self.last, self.data.qpos[0]
        return self.last - before + 1e-9 * self.rng.random()


@pytest.fixture
def settings(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return next(yaml.safe_load_all((EXAMPLE / "puck.yaml").read_text()))["spec"]["simulator"]


def test_the_example_passes_the_check_and_its_expert_succeeds(settings):
    [result] = check_simulator(settings["name"], settings["options"], scenes=2)
    assert result.problem is None
    simulator = importlib.import_module("puck").Puck(settings["options"])
    for seed in range(10):
        simulator.reset("push", seed)
        assert any(simulator.step(simulator.expert()).success for _ in range(simulator.max_steps))


def test_three_methods_make_a_simulator_whose_attributes_are_in_its_snapshots():
    simulator = Least({"stepsPerDecision": 3})
    assert simulator.schema.features == ("hand[0]", "hand[1]", "time")
    assert simulator.action_spec.kinds[0].coordinates == ("x", "y")
    assert (simulator.seconds_per_step, simulator.success_reward) == (0.05, None)
    simulator.reset("default", 1)
    outcome = simulator.step(FORWARD)
    assert (outcome.steps, outcome.success, simulator.expert()) == (3, None, None)
    # The rewards sum to the distance, and the body's position isn't a physics step behind.
    assert outcome.reward == pytest.approx(outcome.observation.features[0], abs=1e-7)
    [result] = check_simulator("tests.simulators.test_mujoco_base:Least", {}, frames=6)
    assert result.problem is None


def test_the_manuals_class_works_beside_its_model(tmp_path, monkeypatch):
    manual = (EXAMPLE.parents[1] / "docs" / "writing-a-simulator.md").read_text()
    (tmp_path / "reach.py").write_text(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0])
    (tmp_path / "puck.xml").symlink_to(EXAMPLE / "puck.xml")
    monkeypatch.syspath_prepend(tmp_path)
    simulator = create_simulator("reach:Reach", {}, ["default"])
    way = simulator.reset("default", 1).features
    toward = Action(0, 0, np.sign(way[:2]))
    assert simulator.step(toward).reward > -np.linalg.norm(way)


def test_divergence_ends_the_episode_at_the_last_sane_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning to the working directory.
    simulator = Least({})
    start = simulator.reset("default", 1)
    simulator.data.qvel[:] = 1e12
    outcome = simulator.step(FORWARD)
    assert (outcome.terminated, outcome.reward) == (True, 0.0)
    assert np.array_equal(outcome.observation.features, start.features)


def test_an_edited_model_is_another_version_and_needs_control_ranges(tmp_path):
    def with_model(old, new):
        (tmp_path / "edited.xml").write_text(Least.model_path.read_text().replace(old, new))
        return type("Edited", (Least,), {"model_path": tmp_path / "edited.xml"})({})

    assert with_model('kv="30"', 'kv="20"').version != Least({}).version
    with pytest.raises(CilError, match="give the actuator x a ctrlrange"):
        with_model(' ctrlrange="-0.4 0.4"', "")


def test_success_needs_its_reward():
    with pytest.raises(CilError, match="both succeeded"):
        type("Half", (Least,), {"succeeded": lambda self: True})({})


@pytest.mark.render
def test_a_picture_follows_the_state():
    simulator = Least({"stepsPerDecision": 10})
    simulator.reset("default", 1)
    first = simulator.render(48)
    simulator.step(FORWARD)
    assert not np.array_equal(simulator.render(48), first)
