"""Masses, friction and observation noise, in each simulator that offers them."""

import mujoco
import numpy as np
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.simulators import Action, create_simulator
from cil_runtime.simulators.check import check_simulator
from cil_runtime.simulators.randomization import ModelRandomizer, Randomization
from cil_runtime.simulators.registry import canonical_options, resolve_tasks

PHYSICS = {"mass": [0.5, 2], "friction": [0.5, 0.9]}
ALL = {"randomize": {**PHYSICS, "observationNoise": [0.001, 0.01]}}
CASES = [
    ("gymnasium", {}, "Hopper-v5", lambda simulator: simulator._env.model),
    (
        "gymnasium",
        {"imports": ["gymnasium_robotics"]},
        "FetchPush-v4",
        lambda simulator: simulator._env.model,
    ),
    ("metaworld", {}, "push-v3", lambda simulator: simulator.physics.model),
    ("tests.simulators.test_mujoco_base:Least", {}, "default", lambda simulator: simulator.model),
]


@pytest.mark.parametrize(("name", "options", "task", "model_of"), CASES)
def test_each_scene_has_its_own_physics_within_the_ranges(name, options, task, model_of):
    plain = create_simulator(name, options, [task])
    plain.reset(task, 1)
    simulator = create_simulator(name, {**options, "randomize": PHYSICS}, [task])
    original, drawn = model_of(plain), []
    for seed in (1, 2, 1):
        simulator.reset(task, seed)
        model, heavy = model_of(simulator), original.body_mass > 0
        masses = model.body_mass[heavy] / original.body_mass[heavy]
        friction = model.geom_friction[:, 0] / original.geom_friction[:, 0]
        assert 0.5 <= masses.min() < masses.max() <= 2
        assert 0.5 <= friction[0] <= 0.9
        np.testing.assert_allclose(friction, friction[0])
        drawn.append((masses.tolist(), friction[0]))
    assert drawn[0] == drawn[2] != drawn[1]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options", "task"), [case[:3] for case in CASES])
def test_snapshots_and_batches_hold_under_randomisation(name, options, task):
    [result] = check_simulator(name, {**options, **ALL}, [task], scenes=2, frames=6)
    assert result.problem is None


@pytest.mark.parametrize(("name", "options", "task"), [CASES[0][:3], CASES[2][:3], CASES[3][:3]])
def test_noise_reaches_the_observation_and_nothing_else(name, options, task):
    plain = create_simulator(name, options, [task])
    noisy = create_simulator(name, {"randomize": {"observationNoise": [0.01, 0.01]}}, [task])
    plain.reset(task, 1)
    noisy.reset(task, 1)
    action, errors = Action(0, 0, np.zeros(plain.action_spec.max_coordinates, np.float32)), []
    for _ in range(60):
        true, seen = plain.step(action), noisy.step(action)
        assert true.reward == seen.reward
        errors.append(seen.observation.features[:3] - true.observation.features[:3])
    assert plain.snapshot() == noisy.snapshot()
    # Meta-World's noise is in metres, and its features in decimetres.
    expected = 0.1 if name == "metaworld" else 0.01
    assert np.std(errors, axis=0).mean() == pytest.approx(expected, rel=0.2)


def test_a_scaled_mass_moves_as_if_it_had_been_compiled():
    body = '<body><freejoint/><geom size="1" mass="{}"/></body>'
    xml = f"<mujoco><worldbody>{body}</worldbody></mujoco>"
    scaled, compiled = (mujoco.MjModel.from_xml_string(xml.format(mass)) for mass in (1, 3))
    ModelRandomizer(scaled, Randomization(mass=(3, 3))).apply(scaled, 0)
    speeds = []
    for model in (scaled, compiled):
        data = mujoco.MjData(model)
        data.qfrc_applied[:] = 1
        mujoco.mj_step(model, data, 5)
        speeds.append(data.qvel.copy())
    np.testing.assert_allclose(*speeds)


def test_neutral_ranges_are_no_option_and_reversed_ones_are_refused():
    assert canonical_options("metaworld", {"randomize": {"mass": [1, 1]}}) == {}
    with pytest.raises(CilError, match=r"options\.randomize\.mass: .*lower number first"):
        resolve_tasks("gymnasium", {"randomize": {"mass": [2, 1]}}, ["Hopper-v5"])
