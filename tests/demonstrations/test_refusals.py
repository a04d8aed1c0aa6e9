"""A fault in a recording is named by its file and episode, and nothing is written."""

import json

import h5py
import numpy as np
import pytest
from pydantic import ValidationError

from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import CilError
from tests.harness.recordings import (
    CAMERA,
    PENDULUM,
    as_robomimic,
    imported,
    pendulum_episodes,
    write_lerobot_v2,
    write_robomimic,
)

EPISODES = pendulum_episodes()
LAST_VIDEO = f"videos/chunk-000/{CAMERA}/episode_000002.mp4"
LAST_TABLE = "data/chunk-000/episode_000002.parquet"


def refusal(folder, source, demonstrations=None, **spec):
    storage = {"uri": str(folder / "data"), "scenesPerShard": 1}
    with pytest.raises(CilError) as caught:
        imported(storage, source, demonstrations, **PENDULUM | spec)
    assert not (folder / "data").exists()
    assert not caught.value.reason.retryable
    return caught.value.message


def with_nan(actions):
    return np.where(np.arange(len(actions))[:, None] == 3, np.nan, actions)


@pytest.mark.parametrize("kind", ["lerobot", "robomimic"])
@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (with_nan, "is NaN in frame 3"),
        (lambda actions: actions.repeat(2, 1), "has a width of 2, not 1"),
        (lambda actions: None, "is missing"),
        (lambda actions: actions * 0 + 45, "is [45] in frame 0, beyond the range"),
    ],
)
def test_a_fault_in_the_last_episodes_actions(kind, change, problem, tmp_path):
    episodes = as_robomimic(EPISODES) if kind == "robomimic" else list(map(dict, EPISODES))
    key = "actions" if kind == "robomimic" else "action"
    if (changed := change(episodes[-1].pop(key))) is not None:
        episodes[-1][key] = changed
    if kind == "robomimic":
        source = write_robomimic(tmp_path / "a.hdf5", episodes)
        place = f"{source}, episode demo_2: "
    else:
        source = write_lerobot_v2(tmp_path / "demos", episodes)
        place = f"{source / LAST_TABLE}, episode 2: "
    message = refusal(tmp_path, source)
    assert place in message
    assert f"{key} {problem}" in message


@pytest.mark.parametrize("file", [LAST_VIDEO, LAST_TABLE])
@pytest.mark.parametrize("end", [None, 0, 200, -60, -1])
def test_a_file_that_is_missing_or_cut_short(file, end, tmp_path):
    path = write_lerobot_v2(tmp_path / "demos", EPISODES) / file
    path.unlink() if end is None else path.write_bytes(path.read_bytes()[:end])
    message = refusal(tmp_path, tmp_path / "demos")
    assert f"{path}, episode 2: " in message
    assert ("missing" if end is None else "truncated") in message


def test_metadata_that_disagrees_with_the_rows(tmp_path):
    listing = write_lerobot_v2(tmp_path / "demos", EPISODES) / "meta/episodes.jsonl"
    *others, last = listing.read_text().splitlines()
    listing.write_text("\r\n".join([*others, json.dumps(json.loads(last) | {"length": 5})]))
    assert "episode 2: its 8 rows aren't the frames 0 to 4" in refusal(tmp_path, tmp_path / "demos")
    listing.write_text("\n".join(others))
    assert "lists 2 episodes, and meta/info.json 3" in refusal(tmp_path, tmp_path / "demos")


def test_what_is_ambiguous_is_asked_for_and_the_answer_is_followed(tmp_path):
    state = EPISODES[0]["state"]
    episode = {"obs/a": state, "obs/b": -state, "torque": np.linspace(0, 110, len(state))}
    source, given = write_robomimic(tmp_path / "a.hdf5", [episode]), {}
    for question, answer in (
        ("the key actions is missing", {"actionKey": "torque"}),
        ("obs/a and obs/b could each be the observation", {"observationKeys": ["obs/b"]}),
        ("beyond the range", {"actionRange": {"low": [0], "high": [100]}}),
        ("[110] in frame 5", {"clipActions": True}),
    ):
        message = refusal(tmp_path, source, given)
        assert question in message
        assert next(iter(answer)) in message
        given |= answer
    scene = next(imported(tmp_path / "data", source, given, **PENDULUM).scenes())
    assert np.array_equal(scene.observation.features, -state)
    assert scene.trunk_action.coordinates[[0, 1, -1], 0] == pytest.approx([-1, -0.56, 1])


def test_a_recording_of_something_else(tmp_path):
    source = write_lerobot_v2(tmp_path / "demos", [e | {"action": e["state"]} for e in EPISODES])
    assert "0.parquet, episode 0: action has a width of 3, but the simulator takes 1" in refusal(
        tmp_path, source
    )
    assert "it has observation.state (3), and the simulator needs the environment's" in refusal(
        tmp_path, source, tasks=["CartPole-v1"]
    )
    bare = {"simulator": None, "tasks": None}
    assert "the camera side of spec.cameras is missing; it has top" in refusal(
        tmp_path, source, **bare, cameras=[{"name": "side"}]
    )
    assert "'swing up' isn't one of spec.tasks" in refusal(
        tmp_path, source, **bare | {"tasks": ["a", "b"]}
    )
    assert "name one of those in it: demos" in refusal(tmp_path, tmp_path)
    assert "a.h5 does not exist" in refusal(tmp_path, tmp_path / "a.h5")
    assert "info.json is not HDF5" in refusal(tmp_path, source / "meta/info.json")
    np.savez(tmp_path / "a.npz", obs=[1])
    assert "a.npz is a zip archive, as NumPy's .npz is" in refusal(tmp_path, tmp_path / "a.npz")
    whole = write_robomimic(tmp_path / "b.h5", as_robomimic(EPISODES))
    whole.write_bytes(whole.read_bytes()[:-100])
    assert "b.h5 isn't a whole HDF5 file" in refusal(tmp_path, whole)


def test_only_demonstrations_need_no_simulator_and_they_take_no_policy():
    storage = {"storage": {"uri": "data"}}
    with pytest.raises(ValidationError, match="simulator is required, unless"):
        DatasetSpec(**storage, tasks=["a"], scenes_per_task=1)
    with pytest.raises(ValidationError, match="take no policy"):
        DatasetSpec(**storage, demonstrations={"uri": "a"}, policy={"uri": "b"})


@pytest.mark.parametrize(
    ("key", "item", "problem"),
    [
        ("demo_0/obs/up", h5py.SoftLink("/data/demo_0"), "demo_0: obs/up is a link back to"),
        ("demo_0/obs/me", h5py.SoftLink("/data/demo_0/obs/me"), "obs/me, which leads nowhere"),
        ("demo_0/obs/lost", h5py.SoftLink("/no"), "demo_0: /data/demo_0/obs/lost is a link to /no"),
        ("demo_2/actions", h5py.ExternalLink("b.h5", "/a"), "actions is a link to /a in b.h5"),
        ("demo_1", h5py.SoftLink("/no"), "demo_1: /data/demo_1 is a link to /no"),
        ("demo_1", [1, 2], "demo_1: it isn't a group"),
        ("demo_1/actions", 1.0, "demo_1: actions isn't an array"),
        ("demo_1@num_samples", "many", "demo_1: its num_samples is 'many'"),
        ("demo_2@ep_meta", '{"lang": ["a", "b"]}', "demo_2: the lang of its ep_meta is ['a', 'b']"),
    ],
)
def test_odd_hdf5(key, item, problem, tmp_path):
    source = write_robomimic(tmp_path / "a.h5", as_robomimic(EPISODES))
    with h5py.File(source, "a") as file:
        key, _, attribute = f"data/{key}".partition("@")
        if attribute:
            file[key].attrs[attribute] = item
        else:
            file.pop(key, None)
            file[key] = item
    message = refusal(tmp_path, source)
    assert f"{source}, episode demo_" in message
    assert problem in message


def test_keys_that_fit_in_several_orders_are_listed(tmp_path):
    state, actions = EPISODES[0]["state"], EPISODES[0]["action"]
    episode = {"obs/speed": state[:, 2:], "obs/angle": state[:, :2], "actions": actions}
    source = write_robomimic(tmp_path / "a.h5", [episode])
    assert "obs/angle + obs/speed and obs/speed + obs/angle could each" in refusal(tmp_path, source)
    order = {"observationKeys": ["obs/angle", "obs/speed"]}
    [scene] = imported(tmp_path / "data", source, order, **PENDULUM).scenes()
    assert np.array_equal(scene.observation.features, state)
