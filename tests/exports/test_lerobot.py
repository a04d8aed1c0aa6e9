"""Datasets that go to LeRobot and come from it, against the real package."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.cli.export import export
from cil_runtime.datasets import decode_picture, open_dataset
from cil_runtime.exports.statistics import Statistics
from cil_runtime.simulators import create_simulator
from tests.harness.datasets import make_dataset
from tests.harness.peers import run_peer
from tests.harness.recordings import CAMERA, PENDULUM, imported, pendulum_episodes

ROOT = Path(__file__).parents[2]
EPISODES = pendulum_episodes()
TOY = {"simulator": {"name": "toy"}, "tasks": ["push-to-goal", "sort-objects"]}
CAMERAS = [{"name": "default", "size": 32}]


@pytest.fixture(scope="module")
def met(tmp_path_factory):
    """A folder in which LeRobot has written, loaded and trained."""
    folder = tmp_path_factory.mktemp("lerobot")
    make_dataset(folder / "data", **TOY, scenes_per_task=2, max_frames_per_scene=5, cameras=CAMERAS)
    export(str(folder / "data"), "lerobot", folder / "export")
    arrays = {f"{name}{n}": values for n, e in enumerate(EPISODES) for name, values in e.items()}
    np.savez(folder / "episodes.npz", **arrays)
    run_peer(ROOT / "tests/harness/lerobot_side.py", folder)
    return folder


@pytest.mark.peers
@pytest.mark.parametrize("kind", ["images", "videos"])
def test_what_lerobot_writes_is_imported(kind, met, tmp_path):
    dataset = imported(tmp_path, met / kind, **PENDULUM)
    for scene, episode in zip(dataset.scenes(pictures=True), EPISODES, strict=True):
        assert np.array_equal(scene.observation.features, episode["state"])
        assert np.array_equal(scene.trunk_action.coordinates, episode["action"] / 2)
        grey = [decode_picture(file).mean() for file in scene.pictures.files["top"][:, 0]]
        np.testing.assert_allclose(grey, episode["pixels"][:, 0, 0, 0], atol=3)


@pytest.mark.peers
def test_its_video_cut_short_is_refused(met, tmp_path):
    source = shutil.copytree(met / "videos", tmp_path / "source")
    video = source / f"videos/{CAMERA}/chunk-000/file-000.mp4"
    video.write_bytes(video.read_bytes()[:-30])
    with pytest.raises(CilError, match=r"file-000.mp4, episode \d: the video is truncated"):
        imported(tmp_path / "data", source, **PENDULUM)
    assert not (tmp_path / "data").exists()


@pytest.mark.peers
def test_lerobot_loads_the_export_and_trains_on_it(met):
    loaded = json.loads((met / "loaded.json").read_text())
    scenes = list(open_dataset(met / "data").scenes(pictures=True))
    assert loaded["episodes"] == 4
    toy, tasks = create_simulator("toy", {}), [s.task for s in scenes for _ in range(s.frames)]
    for sentence, task in zip(loaded["tasks"], tasks, strict=True):
        assert sentence in toy.instructions(task)
    coordinates = np.concatenate([scene.trunk_action.coordinates for scene in scenes])
    assert np.array_equal(np.float32(loaded["actions"])[:, : coordinates.shape[1]], coordinates)
    np.testing.assert_allclose(loaded["action_mean"], np.mean(loaded["actions"], 0), atol=1e-6)
    files = np.concatenate([scene.pictures.files["default"][:, 0] for scene in scenes])
    wanted = [decode_picture(file).mean() / 255 for file in files]
    np.testing.assert_allclose(loaded["brightness"], wanted, atol=1e-5)
    state = met / "trained/checkpoints/last/training_state/training_step.json"
    assert json.loads(state.read_text())["step"] == 2


@pytest.mark.peers
@pytest.mark.parametrize("edited", ["fewer", "split/b", "merged"])
def test_lerobots_tools_edit_the_export_and_get_its_statistics_right(edited, met):
    statistics = json.loads((met / edited / "meta/stats.json").read_text())
    actions = pq.read_table(met / edited / "data")["action"].to_pylist()
    for name in ("mean", "std", "min"):
        wanted = getattr(np, name)(actions, 0)
        np.testing.assert_allclose(statistics["action"][name], wanted, atol=1e-6)
    assert np.shape(statistics["observation.images.default"]["mean"]) == (3, 1, 1)


@pytest.mark.parametrize(
    "spec", [TOY, TOY | {"cameras": CAMERAS}, PENDULUM, PENDULUM | {"tasks": ["CartPole-v1"]}]
)
def test_an_export_imports_as_the_trunks_that_it_was_made_from(spec, tmp_path):
    made = make_dataset(tmp_path / "data", **spec, scenes_per_task=2, max_frames_per_scene=4)
    export(str(tmp_path / "data"), "lerobot", tmp_path / "export")
    back = imported(tmp_path / "back", tmp_path / "export", **spec)
    for before, after in zip(made.scenes(pictures=True), back.scenes(pictures=True), strict=True):
        assert before.task == after.task
        np.testing.assert_equal(vars(after.observation), vars(before.observation))
        np.testing.assert_equal(vars(after.trunk_action), vars(before.trunk_action))
        if before.pictures:
            assert [*after.pictures.files["default"][:, 0]] == [
                *before.pictures.files["default"][:, 0]
            ]
    with pytest.raises(CilError, match="is in use"):
        export(str(tmp_path / "data"), "lerobot", tmp_path / "export")


@pytest.mark.parametrize(
    ("spec", "rest"),
    [(TOY, "observation.environment_state"), (TOY | {"cameras": CAMERAS}, "privileged.state")],
)
def test_the_state_is_only_what_the_robot_knows_of_itself(spec, rest, tmp_path):
    make_dataset(tmp_path / "data", **spec, scenes_per_task=1, max_frames_per_scene=2)
    export(str(tmp_path / "data"), "lerobot", tmp_path / "export")
    features = json.loads((tmp_path / "export/meta/info.json").read_text())["features"]
    assert {key for key in features if key.endswith("state")} == {"observation.state", rest}
    assert features["observation.state"]["names"] == ["hand_x", "hand_y"]


def test_winning_branches_become_episodes_of_their_own(tmp_path):
    dataset = open_dataset(ROOT / "tests/fixtures/first-release/metaworld")
    export(dataset.store.uri, "lerobot", tmp_path, branches=True)
    rows = pq.read_table(tmp_path / "data").to_pylist()
    assert sum(not row["is_branch"] for row in rows) == dataset.manifest.groups
    wanted = []
    for scene in dataset.scenes():
        for frame, best in enumerate(scene.branches.score.argmax(1)):
            wanted += [scene.action[frame, best], scene.branches.next_expert[frame, best]]
    found = [row["action"] for row in rows if row["is_branch"]]
    assert found == [action.coordinates.tolist() for action in wanted]
    info = json.loads((tmp_path / "meta/info.json").read_text())
    assert info["fps"] == 20
    assert info["features"]["observation.state"]["shape"] == [4]


def test_statistics_agree_with_numpy_beyond_the_size_of_their_sample():
    rows, statistics = np.random.default_rng(0).normal(1e3, [1, 2, 3], (500_000, 3)), Statistics(3)
    for part in np.split(rows, 50):
        statistics.add(part)
    found = statistics.result(len(rows))
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(found[name], getattr(rows, name)(0))
    np.testing.assert_allclose(found["q90"], np.quantile(rows, 0.9, axis=0), atol=0.05)
