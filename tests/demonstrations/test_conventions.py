"""Recordings as environments, robomimic, LIBERO and video encoders really write them."""

import json

import gymnasium
import h5py
import numpy as np
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.cli.export import export
from cil_runtime.datasets import decode_picture
from cil_runtime.demonstrations.recording import Place
from cil_runtime.demonstrations.video import frames_at
from cil_runtime.model import load_policy
from tests.harness.recordings import (
    FPS,
    film,
    imported,
    pendulum_episodes,
    write_lerobot_v2,
    write_robomimic,
)
from tests.harness.training import train_here, training_job

STATE = {"obs/state": np.eye(4), "actions": np.linspace(0, 1, 4)}


def scenes_of(folder, episodes, *arguments, **spec):
    source = write_robomimic(folder / "a.h5", episodes)
    return list(imported(folder / "data", source, *arguments, **spec).scenes(pictures=True))


def cloned(folder, episodes):
    scenes_of(folder, episodes)
    spec = {"steps": 150, "model": {"name": "mlp"}, "validation": {"checks": 1}}
    train_here(training_job(folder / "run", folder / "data", **spec))
    return load_policy(folder / "run").agent("default")


def test_keypoints_are_learned_from_and_integer_actions_stay_choices(tmp_path):
    points = np.random.default_rng(0).uniform(-1, 1, (10, 12, 2, 2))
    episodes = [
        {"obs/hand/points": p, "obs/gripper": np.zeros(12), "actions": 3 + 4 * (p[:, 1, 0] > 0)}
        for p in points
    ]
    agent, left, right = cloned(tmp_path, episodes), [[0, 0], [-0.8, 0]], [[0, 0], [0.8, 0]]
    actions = [
        agent.act({"obs/gripper": 0, "obs/hand/points": left}),
        agent.act({"gripper": 0, "hand/points": right}),
        agent.act({"gripper": 0, "hand": {"points": left}}),
    ]
    assert json.dumps(actions) == "[3, 7, 3]"


@pytest.mark.slow
def test_the_onnx_file_gives_the_recorded_integers(tmp_path):
    import onnxruntime

    states = np.random.default_rng(0).uniform(-1, 1, (10, 12, 2))
    cloned(tmp_path, [{"obs": s, "actions": 3 + 4 * (s[:, 0] > 0)} for s in states])
    export(str(tmp_path / "run"), "onnx", tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    state = np.zeros((2, session.get_inputs()[-1].shape[1]), np.float32)
    action, _ = session.run(None, {"observation": np.float32([[-1, 0], [1, 0]]), "state": state})
    assert json.dumps(action.tolist()) == "[3, 7]"


def test_integers_of_a_wide_range_are_a_scale_and_come_back_whole(tmp_path):
    states = np.random.default_rng(0).uniform(-1, 1, (10, 12, 2))
    agent = cloned(tmp_path, [{"obs": s, "actions": np.int16(2000 + 1000 * s)} for s in states])
    action = agent.act([0.5, -0.5])
    assert action.dtype == np.int64
    assert action == pytest.approx([2500, 1500], abs=150)


@pytest.mark.parametrize("task", ["CliffWalking-v1", "Blackjack-v1"])
def test_observations_are_taken_as_the_environment_gives_them(task, tmp_path):
    space, named = gymnasium.make(task).observation_space, {"simulator": {"name": "gymnasium"}}
    space.seed(0)
    seen = [space.sample() for _ in range(4)]
    episode = {"obs": np.array(seen), "actions": [0, 1, 1, 0]}
    [scene] = scenes_of(tmp_path, [episode], **named, tasks=[task])
    flat = [gymnasium.spaces.flatten(space, each) for each in seen]
    assert np.array_equal(scene.observation.features, flat)
    episode["obs"][2] = -1
    with pytest.raises(CilError, match="demo_0: obs has -1 in frame 2, where the environment"):
        scenes_of(tmp_path, [episode], **named, tasks=[task])


def test_pixels_are_pictures_or_are_left_out_by_name(tmp_path, caplog):
    shapes = {"grey": (32, 32), "ir": (32, 32, 1), "first": (3, 32, 32), "rgba": (32, 32, 4)}
    cameras = {f"obs/{name}": np.full((4, *shape), 9, np.uint8) for name, shape in shapes.items()}
    others = {"obs/top_depth": np.ones((4, 8, 8, 1)), "obs/range": np.ones((4, 84, 84))}
    [scene] = scenes_of(tmp_path, [STATE | cameras | others | {"obs/note": [b"a"] * 4}])
    assert scene.observation.features.shape == (4, 4)
    means = {name: decode_picture(f[0, 0]).mean() for name, f in scene.pictures.files.items()}
    assert means == dict.fromkeys(shapes, 9)
    assert "obs/note, obs/range, obs/top_depth" in caplog.text


def test_lerobots_depth_is_left_out_by_name(tmp_path, caplog):
    source = write_lerobot_v2(tmp_path / "demos", pendulum_episodes(1), video=False)
    info = json.loads((source / "meta/info.json").read_text())
    info["features"]["observation.depth"] = {"dtype": "uint16", "shape": [48, 64]}
    (source / "meta/info.json").write_text(json.dumps(info))
    [scene] = imported(tmp_path / "data", source).scenes()
    assert scene.observation.features.shape == (6, 3)
    assert "observation.depth" in caplog.text


def test_masks_name_subsets_and_train_is_the_usual_one(tmp_path):
    episodes = [STATE | {"obs/state": np.full((4, 1), n)} for n in range(11)]
    source = write_robomimic(tmp_path / "a.h5", episodes)
    with h5py.File(source, "a") as file:
        file["mask/train"] = np.array(["demo_10", "demo_2"], "S")
        file["mask/valid"], file["mask/stale"] = ["demo_0"], ["demo_99"]

    def numbers(subset):
        scenes = imported(tmp_path / str(subset), source, {"subset": subset}).scenes()
        return [scene.observation.features[0, 0] for scene in scenes]

    assert [numbers(each) for each in (None, "valid", "all")] == [[2, 10], [0], [*range(11)]]
    with pytest.raises(CilError, match="no mask/test; choose from stale, train, valid, all"):
        numbers("test")
    with pytest.raises(CilError, match="the key demo_99 is missing"):
        numbers("stale")


@pytest.mark.parametrize(("convention", "top"), [("opengl", 0), ("opencv", 200)])
def test_liberos_sentence_is_the_task_and_its_pictures_are_upright(convention, top, tmp_path):
    pixels = np.zeros((4, 96, 96, 3), np.uint8)
    pixels[:, :10, :10] = 200
    source = write_robomimic(tmp_path / "a.h5", [STATE | {"obs/agentview_rgb": pixels}])
    with h5py.File(source, "a") as file:
        file["data"].attrs["problem_info"] = json.dumps({"language_instruction": '"open it"'})
        file["data"].attrs["macros_image_convention"] = convention
    [scene] = imported(tmp_path / "data", source).scenes(pictures=True)
    picture = decode_picture(scene.pictures.files["agentview_rgb"][0, 0])
    assert (scene.task, picture[0, 0, 0], picture[-1, 0, 0]) == ("open it", top, 200 - top)


def test_an_episode_may_begin_at_any_frame_of_an_open_gop(tmp_path):
    grey = np.uint8(20 + 5 * np.arange(40))
    pixels = np.broadcast_to(grey[:, None, None, None], (40, 48, 64, 3)).copy()
    settings = "open-gop=1:keyint=8:min-keyint=8:bframes=4:b-adapt=0:log-level=none:pools=none"
    film(tmp_path / "a.mp4", pixels, "libx265", **{"x265-params": settings})
    for start in range(39):
        times = [start / FPS, (start + 1) / FPS]
        found = frames_at(tmp_path / "a.mp4", times, 0.5 / FPS, Place("a.mp4", "0"))
        np.testing.assert_allclose([np.mean(f) for f in found], grey[start : start + 2], atol=2)


def test_the_frame_rate_comes_back_in_an_export(tmp_path):
    source = write_lerobot_v2(tmp_path / "demos", pendulum_episodes(1), video=False)
    for frames in (1, 4):
        imported(tmp_path / f"data{frames}", source, {"framesPerDecision": frames})
        export(str(tmp_path / f"data{frames}"), "lerobot", tmp_path / f"{frames}")
        info = json.loads((tmp_path / f"{frames}/meta/info.json").read_text())
        assert info["fps"] == FPS / frames
