"""The Meta-World adapter against Meta-World itself."""

import subprocess
import sys

import numpy as np
import pytest
from metaworld.env_dict import ALL_V3_ENVIRONMENTS, MT10_V3
from scipy.spatial.transform import Rotation

from cil_runtime.api.errors import CilError
from cil_runtime.simulators.metaworld import MetaWorld, shortcuts
from cil_runtime.simulators.metaworld.physics import open_env
from cil_runtime.simulators.metaworld.tasks import MT10, MT50


@pytest.fixture(scope="module")
def simulator():
    return MetaWorld({})


def test_task_lists_are_meta_worlds_own():
    assert list(MT10) == list(MT10_V3)
    assert sorted(MT50) == sorted(ALL_V3_ENVIRONMENTS)


def test_listing_tasks_loads_no_physics():
    code = (
        "import sys; from cil_runtime.simulators.metaworld import MetaWorld;"
        "print(len(MetaWorld.tasks({})), 'mujoco' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "50 False\n"


def test_a_misspelt_option_is_refused():
    with pytest.raises(CilError, match=r"gaol.*did you mean .goal"):
        MetaWorld.tasks({"expertBias": {"gaol": [0, 0, 0]}})


def test_quaternions_are_scipys():
    for rotation in Rotation.random(200, rng=0):
        matrix = rotation.as_matrix()
        expected = Rotation.from_matrix(matrix).as_quat()
        np.testing.assert_allclose(shortcuts.Rotation(matrix).as_quat(), expected, atol=1e-12)


@pytest.mark.parametrize(
    "task",
    [task if task == "push-v3" else pytest.param(task, marks=pytest.mark.slow) for task in MT50],
)
def test_decisions_match_env_step(simulator, task):
    simulator.reset(task, 5)
    env = open_env(ALL_V3_ENVIRONMENTS[task])
    env._last_rand_vec = simulator.physics.env._last_rand_vec
    env.reset()
    assert simulator.seconds_per_step == env.dt
    for _ in range(16):
        action = simulator.expert()
        outcome = simulator.step(action)
        for _ in range(4):
            readings, reward, _, _, info = env.step(simulator.to_native(action))
        assert simulator.physics.data.qpos.tobytes() == env.data.qpos.tobytes()
        assert simulator.physics.data.qvel.tobytes() == env.data.qvel.tobytes()
        expected = simulator.from_native(task, readings).features
        np.testing.assert_allclose(outcome.observation.features, expected, atol=1e-6)
        assert outcome.reward == pytest.approx(reward, abs=1e-9)
        assert outcome.success == bool(info["success"])


def test_bias_misleads_the_expert_and_nobody_else(simulator):
    biased = MetaWorld({"expertBias": {"goal": [0.03, 0, 0]}})
    seen, true = biased.reset("reach-v3", 1), simulator.reset("reach-v3", 1)
    assert np.array_equal(seen.features, true.features)
    difference = biased.expert().coordinates - simulator.expert().coordinates
    # The reach expert's gain is 5.
    np.testing.assert_allclose(difference, [0.15, 0, 0, 0], atol=1e-6)


def test_the_expert_can_be_switched_off():
    simulator = MetaWorld({"expert": False})
    simulator.reset("reach-v3", 1)
    batch = simulator.batch()
    batch.load("reach-v3", [1], [simulator.snapshot()])
    assert (simulator.expert(), batch.expert()) == (None, None)
    assert MetaWorld.canonical_options({"expert": True}) == {}


def test_divergence_ends_the_episode(simulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning to the working directory.
    start = simulator.reset("push-v3", 1)
    simulator.physics.data.qvel[:] = 1e12
    outcome = simulator.step(simulator.expert())
    assert (outcome.terminated, outcome.success, outcome.reward) == (True, False, 0.0)
    assert np.array_equal(outcome.observation.features, start.features)


@pytest.mark.render
def test_a_picture_shows_the_restored_state_and_changes_nothing(simulator):
    simulator.reset("push-v3", 1)
    state, before = simulator.snapshot(), simulator.render(64)
    for _ in range(8):
        simulator.step(simulator.expert())
    assert not np.array_equal(simulator.render(64), before)
    simulator.restore(state)
    assert before.shape == (64, 64, 3)
    assert np.array_equal(simulator.render(64), before)
    assert simulator.snapshot() == state
