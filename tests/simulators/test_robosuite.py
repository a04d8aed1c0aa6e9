"""The robosuite simulator, against robosuite's own steps."""

import os
import subprocess
import sys

import numpy as np
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.branching.replay import replay_groups
from cil_runtime.datasets.pictures import decode_picture
from cil_runtime.simulators import create_simulator
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.check import check_simulator, random_action
from cil_runtime.simulators.registry import resolve_tasks
from cil_runtime.simulators.seeds import scene_seed
from tests.harness.apiserver import REPOSITORY
from tests.harness.datasets import make_dataset

pytestmark = pytest.mark.slow

TASKS = "tests.simulators.robosuite_tasks"
SCRIPT = "benchmarks.lift_demonstrations:lift"


def plain_environment(*scene, **arguments):
    # Only after cil has imported robosuite, which would otherwise choose this process's GL.
    from tests.simulators import robosuite_tasks

    return robosuite_tasks.plain_environment(*scene, **arguments)


@pytest.fixture(scope="module")
def scripted():
    return create_simulator("robosuite", {"models": 2, "expert": SCRIPT}, ["Lift"])


@pytest.mark.parametrize("task", ["Lift", "Stack", "PickPlaceCan"])
def test_a_thousand_restored_decisions_equal_robosuites_straight_play(task):
    simulator = create_simulator("robosuite", {"models": 2, "reward_shaping": True}, [task])
    rng, scenes, starts = np.random.default_rng(0), [], set()
    for seed in (2, 2**40 + 1):
        env, native = plain_environment(task, seed, 2, reward_shaping=True)
        np.testing.assert_equal(simulator.reset_native(task, seed), native)
        scenes.append((env, simulator.snapshot()))
        starts.add(native["object-state"].tobytes())
    assert len(starts) == 2
    # The scenes take turns, so each decision starts by restoring over the other's state and model.
    for _ in range(1000):
        env, state = scenes.pop(0)
        action = simulator.to_native(random_action(simulator.action_spec, rng))
        # Down onto the table, so that there are contacts.
        action[2] = min(action[2], 0.6)
        simulator.restore(state)
        outcome = simulator.step_native(action)
        np.testing.assert_equal((outcome.observation, outcome.reward), env.step(action)[:2])
        scenes.append((env, simulator.snapshot()))


def test_stock_arms_skip_robosuites_controller_between_actions(scripted, monkeypatch):
    scripted.reset("Lift", 0)
    robot, calls = type(scripted.env.robots[0]), []
    control = robot.control
    monkeypatch.setattr(robot, "control", lambda *a, **k: calls.append(control(*a, **k)))
    scripted.step(scripted.expert())
    assert len(calls) == 1


def test_cubes_differ_in_size_and_evaluation_has_its_own(scripted):
    sizes = []
    for seed in (0, 1, 2, scene_seed("test", 0, "Lift", 0)):
        scripted.reset("Lift", seed)
        model = scripted.env.sim.model
        sizes.append(tuple(model.geom_size[model.geom_name2id("cube_g0")]))
        assert sizes[-1] == pytest.approx(scripted.env.cube.size)
    assert sizes[0] == sizes[2] and len(set(sizes)) == 3


def test_scenes_side_by_side_end_in_success_as_they_do_alone(scripted):
    batch, seeds = open_batch(scripted), [0, 1, 2]
    states, _ = batch.reset("Lift", seeds)
    ends = {}
    for step in range(60):
        states, outcomes = batch.step(states, states.expert)
        for row in np.flatnonzero(outcomes.success):
            ends[states.seed[row]] = step, batch.snapshots(states[[row]])[0]
        if not len((states := states[~outcomes.success]).seed):
            break
    for seed in seeds:
        scripted.reset("Lift", seed)
        played = [scripted.step(scripted.expert()) for _ in range(ends[seed][0] + 1)]
        assert [each.success for each in played[-2:]] == [False, True]
        assert scripted.snapshot() == ends[seed][1]


def test_features_go_back_to_all_of_robosuites_keys(scripted):
    native = scripted.reset_native("Lift", 1)
    again = scripted.observation_to_native(scripted.from_native("Lift", native), None)
    assert list(again) == list(native)
    for key, value in native.items():
        np.testing.assert_allclose(again[key], value, atol=1e-5)
    own = scripted.schema.features_in(scripted.proprioception)
    assert len(own) == len(native["robot0_proprio-state"])


def test_physics_that_fails_is_reported(scripted, tmp_path, monkeypatch):
    # MuJoCo writes a log into the working folder.
    monkeypatch.chdir(tmp_path)
    scripted.reset("Lift", 0)
    state, action = scripted.snapshot(), scripted.expert()
    scripted.env.sim.data.qvel[-1] = 1e12
    assert scripted.step(action).diverged
    scripted.restore(state)
    assert not scripted.step(action).diverged


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("WindyLift", {"imports": [TASKS], "wind": 0.1, "models": 2}),
        ("PickPlaceSingle", {"hard_reset": False, "controller_configs": "JOINT_POSITION"}),
    ],
)
def test_other_tasks_and_controllers_keep_every_promise(task, options):
    [check] = check_simulator("robosuite", options, [task], scenes=3, frames=4)
    assert (check.problem, check.snapshots) == (None, 12)


@pytest.mark.parametrize(
    ("tasks", "options", "message"),
    [
        (["Lfit"], {}, "no task 'Lfit'.*Lift"),
        (["Lift"], {"robot": "Panda"}, "unexpected keyword argument 'robot'"),
        (["Lift"], {"robots": "Pnada"}, "can't make Lift.*Pnada"),
        (["Lift"], {"imports": ["no_such_tasks"]}, "imports: can't load 'no_such_tasks'"),
        (["Lift", "Stack"], {}, "Lift and Stack have different observations"),
    ],
)
def test_bad_settings_are_named(tasks, options, message):
    with pytest.raises(CilError, match=message):
        create_simulator("robosuite", options, resolve_tasks("robosuite", options, tasks))


@pytest.mark.render
def test_a_dataset_with_cameras_replays(tmp_path):
    dataset = make_dataset(
        tmp_path,
        simulator={"name": "robosuite", "options": {"models": 2, "expert": SCRIPT}},
        tasks=["Lift"],
        cameras=[{"name": name, "size": 48} for name in ("agentview", "robot0_eye_in_hand")],
        scenes_per_task=2,
        max_frames_per_scene=3,
        k=2,
    )
    first, second = dataset.scenes(pictures=True)
    assert not np.array_equal(first.observation.features[0], second.observation.features[0])
    for files in first.pictures.files.values():
        red, green, blue = decode_picture(files[0, 0]).astype(int).transpose(2, 0, 1)
        assert (red > green + 50).any(), "the cube shows"
        assert not (green > np.maximum(red, blue) + 50).any(), "collision shapes don't"
    assert list(replay_groups(dataset, 4, None)) == [None] * 4


OWN_PICTURE = """
import numpy as np
from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.simulators import create_simulator
from tests.simulators.robosuite_tasks import plain_environment

shown = {"has_offscreen_renderer": True, "use_camera_obs": True, "camera_widths": 320}
_, native = plain_environment("Lift", 0, 1, **shown)
simulator = create_simulator("robosuite", {"models": 1}, ["Lift"])
simulator.reset("Lift", 0)
theirs = simulator.pictures(native, [CameraRecipe(name="agentview", size=96)])["agentview"]
ours = simulator.render_camera("agentview", 96).astype(int)
print(np.abs(ours - theirs).mean(), np.abs(ours[::-1] - theirs).mean())
"""


@pytest.mark.render
def test_robosuites_own_picture_is_turned_to_look_like_cils():
    command, env = [sys.executable, "-c", OWN_PICTURE], os.environ | {"MUJOCO_GL": "osmesa"}
    result = subprocess.run(command, env=env, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    upright, flipped = map(float, result.stdout.split()[-2:])
    assert upright < 8 and flipped > 30, result.stdout
