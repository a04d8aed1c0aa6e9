"""What an import makes of sound recordings, and what is learned from it."""

import json
import tracemalloc

import gymnasium
import numpy as np
import pyarrow as pa
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.datasets import decode_picture
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.model import load_policy
from cil_runtime.simulators import create_simulator
from cil_runtime.storage import open_store
from cil_runtime.visual.dataset import dataset_page
from cil_runtime.visual.facts import describe_dataset
from tests.harness import s3
from tests.harness.datasets import files_in, flip_a_byte, make_dataset
from tests.harness.recordings import (
    PENDULUM,
    as_robomimic,
    imported,
    pendulum_episodes,
    write_lerobot_v2,
    write_robomimic,
)
from tests.harness.training import train_here, training_job

EPISODES = pendulum_episodes()
FETCH = {
    "simulator": {"name": "gymnasium", "options": {"imports": ["gymnasium_robotics"]}},
    "tasks": ["FetchPush-v4"],
}
WRITERS = {
    "lerobot": lambda folder, episodes: write_lerobot_v2(folder / "demos", episodes),
    "robomimic": lambda folder, episodes: write_robomimic(
        folder / "a.hdf5", as_robomimic(episodes)
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_episodes_become_scenes_in_the_simulators_terms(kind, tmp_path):
    dataset = imported(tmp_path / "data", WRITERS[kind](tmp_path, EPISODES), **PENDULUM)
    for scene, episode in zip(dataset.scenes(pictures=True), EPISODES, strict=True):
        assert np.array_equal(scene.observation.features, episode["state"])
        assert np.array_equal(scene.action.coordinates[:, 0], episode["action"] / 2)
        pictures = np.stack([decode_picture(file) for file in scene.pictures.files["top"][:, 0]])
        assert pictures.shape[1:] == (96, 96, 3)
        np.testing.assert_allclose(pictures.mean((1, 2, 3)), episode["pixels"][:, 0, 0, 0], atol=3)
    assert not list(find_damage(dataset))
    assert json.loads(json.dumps(describe_dataset(dataset), allow_nan=False))["groups"] == 21


@pytest.mark.slow
def test_it_has_a_report(tmp_path):
    dataset = imported(tmp_path / "data", WRITERS["robomimic"](tmp_path, EPISODES))
    assert "obs/state" in dataset_page(dataset)


@pytest.mark.s3
@pytest.mark.parametrize("kind", WRITERS)
def test_a_recording_in_s3_gives_the_same_dataset(kind, tmp_path, monkeypatch):
    (tmp_path / "source").mkdir()
    source = WRITERS[kind](tmp_path / "source", EPISODES)
    with s3.minio(tmp_path / "server") as server:
        s3.use_credentials(monkeypatch, server)
        for bucket in ("recorded", "data"):
            server.create_bucket(bucket)
        for key, data in files_in(source.parent).items():
            open_store(server.location("recorded")).write(key, data)
        places = (server.location(name).to_json() for name in ("data", f"recorded/{source.name}"))
        remote = imported(*places, **PENDULUM)
    assert remote.manifest == imported(tmp_path / "data", source, **PENDULUM).manifest


def test_it_grows_is_repaired_and_refuses_changed_episodes(tmp_path):
    source, data = write_lerobot_v2(tmp_path / "demos", EPISODES), tmp_path / "data"
    assert imported(data, source, scenes_per_task=2, **PENDULUM).manifest.scene_count == 2
    grown = imported(data, source, **PENDULUM).manifest
    assert (grown.version, [len(shard.frames) for shard in grown.shards]) == (2, [2, 1])
    assert (
        grown.content_digest
        == imported(tmp_path / "new", source, **PENDULUM).manifest.content_digest
    )
    whole = files_in(data)
    flip_a_byte(data / grown.shards[0].pictures.key)
    (data / grown.shards[1].key).unlink()
    imported(data, source, **PENDULUM)
    assert files_in(data) == whole
    write_lerobot_v2(source, EPISODES[::-1])
    with pytest.raises(CilError, match="have since changed or gone"):
        imported(data, source, **PENDULUM)
    assert files_in(data) == whole


@pytest.mark.slow
def test_a_dictionarys_parts_are_found_by_name_and_a_wrong_order_is_noticed(tmp_path):
    simulator = create_simulator(*FETCH["simulator"].values(), FETCH["tasks"])
    env = gymnasium.make("FetchPush-v4")
    seen = [env.reset(seed=0)[0], *(env.step(np.ones(4))[0] for _ in range(3))]
    parts = {f"obs/{key}": np.stack([each[key] for each in seen]) for key in seen[0]}
    wanted = [simulator.from_native("", each).features for each in seen]

    def features(name, observations):
        source = write_robomimic(
            tmp_path / f"{name}.h5", [observations | {"actions": np.ones((4, 4))}]
        )
        return next(imported(tmp_path / name, source, **FETCH).scenes()).observation.features

    assert np.array_equal(features("parts", parts), wanted)
    flat = np.hstack([parts[key] for key in sorted(parts)])
    # Only one order has a goal that stays put, once the object is seen to move.
    with pytest.raises(CilError, match=r"as achieved_goal \+ desired_goal \+ observation or achi"):
        features("still", {"obs": np.tile(flat[:1], (4, 1))})
    moving = flat + np.arange(4)[:, None] * (np.arange(flat.shape[1]) < 3)
    assert np.array_equal(features("flat", {"obs": moving})[:, : flat.shape[1]], np.float32(moving))
    with pytest.raises(CilError, match=r"demo_0: obs/state could hold the observation as "):
        features("turned", {"obs/state": np.roll(flat, -6, 1)})


def test_steps_are_joined_into_the_simulators_decisions(tmp_path):
    held = {"tasks": ["Pendulum-v1"], "simulator": {"name": "gymnasium"}}
    held["simulator"]["options"] = {"stepsPerDecision": 4}
    scene = next(imported(tmp_path / "a", WRITERS["lerobot"](tmp_path, EPISODES), **held).scenes())
    state, action = EPISODES[0]["state"], EPISODES[0]["action"] / 2
    assert np.array_equal(scene.observation.features, state[[0, 4]])
    means = [action[:4].mean(0), action[4:].mean(0)]
    np.testing.assert_allclose(scene.trunk_action.coordinates, means, rtol=1e-6)
    without_rate = WRITERS["robomimic"](tmp_path, EPISODES)
    with pytest.raises(CilError, match="framesPerDecision to 4 if it is a step, or to 1"):
        imported(tmp_path / "b", without_rate, **held)
    assert (
        imported(tmp_path / "b", without_rate, {"framesPerDecision": 1}, **held).manifest.groups
        == 21
    )


def test_discrete_actions_become_kinds(tmp_path):
    cart = {"simulator": {"name": "gymnasium"}, "tasks": ["CartPole-v1"]}
    episode = {"obs/state": np.eye(4), "actions": [1, 0, 0, 1]}
    dataset = imported(tmp_path / "a", write_robomimic(tmp_path / "a.h5", [episode]), **cart)
    assert next(dataset.scenes()).trunk_action.kind.tolist() == [1, 0, 0, 1]
    source = write_robomimic(tmp_path / "b.h5", [episode | {"actions": [1, 0, 2, 1]}])
    with pytest.raises(CilError, match=r"\[2\] in frame 2, which is none of the environment's"):
        imported(tmp_path / "b", source, **cart)


def test_without_a_simulator_a_policy_is_learned_in_the_robots_own_units(tmp_path):
    rng, sentences = np.random.default_rng(0), ("raise it", "lower it")
    states = rng.uniform(-1, 1, (10, 12, 2))
    episodes = [
        {"state": s, "action": 90 + (-1) ** n * 40 * s[:, :1]} for n, s in enumerate(states)
    ]
    imported(
        tmp_path / "data", write_lerobot_v2(tmp_path / "demos", episodes, sentences, video=False)
    )
    spec = {"steps": 300, "model": {"name": "mlp"}, "evaluation": {"episodes_per_task": 5}}
    report = train_here(training_job(tmp_path / "run", tmp_path / "data", **spec))
    assert report.training.evaluation is None
    policy = load_policy(tmp_path / "run")
    actions = [policy.agent(task).act({"observation.state": [0.5, 0]})[0] for task in sentences]
    assert actions == pytest.approx([110, 70], abs=5)
    with pytest.raises(CilError, match="imported without one"):
        policy.create_simulator("raise it")


def test_without_a_simulator_episodes_that_have_no_sentence_are_a_task_of_their_own(tmp_path):
    source = write_lerobot_v2(tmp_path / "demos", EPISODES, ("swing up", ""), video=False)
    tasks = [scene.task for scene in imported(tmp_path / "data", source).scenes()]
    assert tasks == ["default", "swing up", "swing up"]


def test_demonstrations_mix_with_branches_and_teach_the_critic_nothing(tmp_path):
    make_dataset(tmp_path / "branched", **PENDULUM, k=4, max_frames_per_scene=5, discount=0.9)
    weights = []
    for name, reward in (("a", 0), ("b", 1000)):
        episodes = [
            e | {"rewards": np.full(len(e["actions"]), reward)} for e in as_robomimic(EPISODES)
        ]
        imported(tmp_path / name, write_robomimic(tmp_path / f"{name}.h5", episodes), **PENDULUM)
        datasets = tmp_path / name, tmp_path / "branched"
        job = training_job(
            tmp_path / f"{name}-run", *datasets, epochs=1, validation={"fraction": 0}
        )
        report = train_here(job)
        units = [report.counters[f"sampler_units.{part}"] for part in ("actor", "critic")]
        assert units == [21 + 20, 20]
        weights.append(report.training.weights_digest)
    assert weights[0] == weights[1]
    assert load_policy(tmp_path / "a-run").config.discount == 0.9


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRITERS)
def test_ten_times_the_episodes_take_no_more_memory(kind, tmp_path):
    rng, peaks = np.random.default_rng(0), []
    episode = {"state": rng.random((100, 200)), "action": rng.random((100, 2))}
    for count in (10, 10, 100):
        folder = tmp_path / str(len(peaks))
        folder.mkdir()
        if kind == "lerobot":
            source = write_lerobot_v2(folder / "demos", [episode] * count, video=False)
        else:
            own = {"obs/state": episode["state"], "actions": episode["action"]}
            source = write_robomimic(folder / "a.h5", [own] * count)
        before, pool = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
        POOLS.append(pool)
        pa.set_memory_pool(pool)
        tracemalloc.start()
        try:
            assert imported(folder / "data", source).manifest.scene_count == count
            peaks.append(tracemalloc.get_traced_memory()[1] + pool.max_memory())
        finally:
            tracemalloc.stop()
            pa.set_memory_pool(before)
    assert peaks[2] < 1.2 * peaks[1]


# A pool must outlive what was allocated from it.
POOLS = []
