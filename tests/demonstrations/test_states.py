"""robomimic files that hold robosuite's states: imported, played on from, and branched from."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.branching.replay import replay_groups
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.pictures import decode_picture
from cil_runtime.demonstrations.trajectories import read_trajectories
from cil_runtime.generation.driver import generate
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.simulators import Action, create_simulator
from tests.harness.apiserver import REPOSITORY
from tests.harness.datasets import dataset_job, make_dataset

pytestmark = pytest.mark.slow

ROBOSUITE = {"name": "robosuite", "options": {"models": 1}}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """One success and one failure, each with a cube of its own, written by plain robosuite."""
    path = tmp_path_factory.mktemp("lift") / "lift.hdf5"
    command = [sys.executable, "-m", "benchmarks.lift_demonstrations", path, "--count=2"]
    subprocess.run(command, cwd=REPOSITORY, check=True, capture_output=True)
    return path


def trajectories(path, task="Lift", **options):
    simulator = {"name": "robosuite", "options": options}
    fields = {"simulator": simulator, "tasks": [task], "demonstrations": {"uri": str(path)}}
    return read_trajectories(fields)


def objects_in(path, number):
    with h5py.File(path) as file:
        return file[f"data/demo_{number}/obs/object"][()]


def test_any_frame_plays_on_as_it_was_recorded(recorded):
    good, bad = trajectories(recorded)
    assert good.success.nonzero()[0].tolist() == [len(good.success) - 1] and not bad.success.any()
    simulator, expected = create_simulator("robosuite", {}, ["Lift"]), objects_in(recorded, 0)
    # The last few start with the gripper closed, which only its controller remembers.
    for start in range(0, len(expected), 3):
        simulator.restore(bad.snapshots[start])
        simulator.restore(good.snapshots[start])
        played = [simulator.step(good.action.one(n)) for n in range(start, len(expected))]
        assert played[-1].success
        for outcome, objects in zip(played, expected[start + 1 :], strict=False):
            np.testing.assert_allclose(outcome.observation.features[-10:], objects, atol=1e-4)


def test_a_door_stands_where_the_model_that_mujoco_saved_has_it():
    """robosuite's own recorder stores that model, and a door's place is in no state."""
    simulator = create_simulator("robosuite", {"models": 1}, ["Door"])
    from tests.simulators.robosuite_tasks import plain_environment

    env, native = plain_environment("Door", 5, 1)
    state, action = env.sim.get_state().flatten(), Action(0, 0, np.zeros(7, np.float32))
    [(snapshot, seen, _)] = simulator.retrace("Door", env.sim.model.get_xml(), [state], [action])
    expected = simulator.from_native("Door", native).features
    np.testing.assert_allclose(seen.features[-14:], expected[-14:], atol=1e-4)
    assert np.abs(simulator.reset("Door", 6).features - expected)[-14:].max() > 1e-3
    simulator.restore(snapshot)
    expected = env.step(np.zeros(7))[0]["object-state"]
    np.testing.assert_allclose(
        simulator.step(action).observation.features[-14:], expected, atol=1e-4
    )


@pytest.mark.render
def test_states_alone_are_imported_with_observations_and_pictures(recorded, tmp_path):
    with h5py.File(shutil.copy(recorded, tmp_path), "a") as file:
        del file["data/demo_0/obs"], file["data/demo_1"]
    given = {"demonstrations": {"uri": str(tmp_path / recorded.name)}, "tasks": ["Lift"]}
    with pytest.raises(CilError, match=r"`states` and no `obs`\. Name the simulator robosuite"):
        generate(dataset_job(tmp_path / "out", simulator=None, **given), Reporter())
    cameras = [{"name": "agentview", "size": 32}]
    job = dataset_job(tmp_path / "out", simulator=ROBOSUITE, cameras=cameras, **given)
    generate(job, Reporter())
    [scene] = open_dataset(job.spec.storage).scenes(pictures=True)
    np.testing.assert_allclose(
        scene.observation.features[:, -10:], objects_in(recorded, 0), atol=2e-3
    )
    first, last = map(decode_picture, scene.pictures.files["agentview"][[0, -1], 0])
    assert np.abs(first.astype(int) - last).mean() > 1 and all(scene.states)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("Lift", {"control_freq": 10}, "demo_0: played here, its actions miss.*control_freq"),
        ("Stack", {}, "demo_0: its model_file has no cubeA_main, so it is of another task"),
    ],
)
def test_a_recording_of_another_environment_is_refused(recorded, task, options, message):
    with pytest.raises(CilError, match=message):
        trajectories(recorded, task, **options)


def test_a_branched_dataset_starts_at_recorded_frames_and_grows(recorded, tmp_path):
    settings = {"simulator": ROBOSUITE, "tasks": ["Lift"], "max_frames_per_scene": 2, "k": 2}
    settings |= {"demonstrations": {"uri": str(recorded), "branch": True}, "continuation": 0}
    make_dataset(tmp_path, scenes_per_task=4, **settings)
    dataset = make_dataset(tmp_path, scenes_per_task=6, **settings)
    frames = np.concatenate([objects_in(recorded, 0), objects_in(recorded, 1)])
    starts = np.array([scene.observation.features[0, -10:] for scene in dataset.scenes()])
    gaps = np.abs(starts[:, None] - frames).max(2)
    assert gaps.shape[0] == 6 and gaps.min(1).max() < 2e-3 and len(set(gaps.argmin(1))) > 3
    assert list(replay_groups(dataset, 4, None)) == [None] * 4

    with h5py.File(other := shutil.copy(recorded, tmp_path / "other.hdf5"), "a") as file:
        del file["data/demo_1"]
    settings["demonstrations"]["uri"] = str(other)
    with pytest.raises(CilError, match=r"recipe\.starts is"):
        make_dataset(tmp_path, scenes_per_task=8, **settings)
