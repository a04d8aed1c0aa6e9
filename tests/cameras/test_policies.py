"""Policies that are given pictures, and kept from the hidden state."""

import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.branching.replay import replay_groups
from cil_runtime.datasets import decode_picture, open_dataset
from cil_runtime.feed import collation
from cil_runtime.formats.camera_encoder import CameraOptions
from cil_runtime.model import load_policy
from cil_runtime.model.mlp import MLP
from cil_runtime.model.senses.vision import prepared
from cil_runtime.runs.record import open_run
from cil_runtime.simulators import Observation, create_simulator, register_simulator
from cil_runtime.simulators.toy import Toy
from cil_runtime.training import trainer
from cil_runtime.visual.run import run_page
from tests.harness.datasets import files_in, make_dataset
from tests.harness.networks import segment, window_of
from tests.harness.training import (
    Signal,
    latest_checkpoint,
    train_here,
    train_on_ranks,
    training_job,
)

INPUTS = {"cameras": ["default"], "features": "proprioception"}
TINY = {"name": "camera", "options": {"channels": [4, 4], "width": 8}}
TASKS = {"tasks": ["fetch-red", "fetch-blue"], "k": 4, "continuation": 1}
CAMERAS = [{"name": "default", "size": 16}]


class Greedy(torch.nn.Module):
    """An encoder that reads all that it is given."""

    width = 4

    def __init__(self, schema, options):
        super().__init__()
        self.layer = torch.nn.LazyLinear(4)
        self.layer(torch.zeros(1, len(schema.features) + len(schema.body_features) + 1 + 768))

    def forward(self, seen):
        pixels, count = seen.images["default"].flatten(1) / 255, seen.mask.sum(1, keepdim=True)
        return self.layer(torch.cat([seen.features, seen.bodies.sum(1), count, pixels], 1))


class Whole(MLP):
    """A whole network, which is handed the true state apart from its observations."""

    def losses(self, batch, state):
        assert batch.privileged.mask.any() and not batch.observations.mask.any()
        assert batch.observations.images["default"].shape[1:] == (16, 16, 3)
        return super().losses(batch, state)


def job_for(where, *data, **spec):
    defaults = {"inputs": INPUTS, "model": {"hidden": 8, "encoder": TINY}}
    return training_job(where, *data, **defaults | spec)


@pytest.fixture(scope="module")
def run(tmp_path_factory, pictured):
    where = tmp_path_factory.mktemp("run")
    train_here(job_for(where, pictured, evaluation={"episodes_per_task": 2, "max_steps": 8}))
    return where


@pytest.mark.parametrize(
    "model",
    [
        {"hidden": 8},
        {"name": "mlp", "encoder": TINY},
        {"hidden": 8, "encoder": {"name": f"{__name__}:Greedy"}},
        {"name": f"{__name__}:Whole"},
    ],
)
def test_changing_the_hidden_features_leaves_the_actions(tmp_path, pictured, model):
    train_here(job_for(tmp_path, pictured, model=model))
    policy, toy = load_policy(str(tmp_path)), create_simulator("toy", {})
    seen = replace(toy.reset("fetch-red", 1), images={"default": toy.render(16)})

    def actions(observation):
        first, state = policy.act("fetch-red", observation, policy.initial_state())
        second, _ = policy.act("fetch-red", observation, state)
        return [(each.kind, each.duration, *each.coordinates) for each in (first, second)]

    hidden = np.array([*seen.features[:2], np.nan, -3], np.float32)
    assert actions(replace(seen, features=hidden, bodies=-seen.bodies[:1])) == actions(seen)
    assert actions(replace(seen, features=seen.features + np.float32(0.3))) != actions(seen)
    if "Whole" not in str(model):
        assert actions(replace(seen, images={"default": toy.render(16)[::-1]})) != actions(seen)


def test_the_critic_and_the_auxiliary_loss_do_get_the_hidden_state(run):
    policy = load_policy(str(run))
    seen, state = create_simulator("toy", {}).reset("fetch-red", 1), policy.initial_state()
    moved = Observation(seen.features, -seen.bodies)
    assert policy.value("fetch-red", seen, state)[0] != policy.value("fetch-red", moved, state)[0]
    assert "loss/state" in open_run(run).curves()
    with pytest.raises(CilError, match=r"needs images\['default'\] as uint8 \(16, 16, 3\)"):
        policy.act("fetch-red", seen, state)


def test_a_shifted_picture_says_where_its_pixels_were():
    places = torch.cartesian_prod(*[torch.arange(16, dtype=torch.uint8)] * 2).view(16, 16, 2)
    images = torch.nn.functional.pad(places, (0, 1)).expand(20, -1, -1, -1)
    torch.manual_seed(0)
    moved = prepared(images, CameraOptions(shift=0.2), augment=True)
    assert not torch.equal(moved.images, images)
    assert torch.equal(moved.images[:, :, 0, 0] / 8 - 1, moved.rows)
    assert torch.equal(moved.images[:, 0, :, 1] / 8 - 1, moved.columns)
    assert torch.equal(prepared(images, CameraOptions(shift=0.2), augment=False).images, images)


def test_each_row_of_a_batch_has_its_own_picture(run, pictured):
    config, recipe = load_policy(str(run)).config, open_run(run).record.recipe
    scenes = list(open_dataset(pictured).scenes(pictures=True))[2:6]
    shown = {}
    for scene in scenes:
        outcomes = scene.branches.next_observation[:, list(scene.pictures.candidates)]
        for frame, files in enumerate(scene.pictures.files["default"]):
            own = [outcomes[frame, n] for n in range(len(files) - 1)]
            for seen, file in zip([scene.observation[frame], *own], files, strict=True):
                shown[
                    config.normalisation.apply(seen).bodies.tobytes(), seen.features.tobytes()
                ] = file
    wanted = {(bodies, decode_picture(file).tobytes()) for (bodies, _), file in shown.items()}
    lanes = [[segment(scene) for scene in own] for own in (scenes[:2], scenes[2:])]
    batch = window_of(lanes, config, **dict(recipe)).batch
    assert len(batch.parent) > 0
    seen = batch.observations
    for bodies, picture in zip(seen.bodies, seen.images["default"], strict=True):
        assert (bodies.numpy().tobytes(), picture.numpy().tobytes()) in wanted


def test_the_number_of_decoding_threads_leaves_the_weights(tmp_path, pictured, monkeypatch):
    digests, decoders = set(), set()

    def decode(file):
        decoders.add(threading.current_thread().name.partition("_")[0])
        return decode_picture(file)

    monkeypatch.setattr(collation, "decode_picture", decode)
    # The most are more than a window has pictures.
    for threads in (1, 3, 64):
        monkeypatch.setattr(trainer, "decoding_threads", lambda _, count=threads: count)
        digests.add(train_here(job_for(tmp_path / str(threads), pictured)).training.weights_digest)
        assert ("decode" in decoders) == (threads > 1)
    assert len(digests) == 1


@pytest.mark.parametrize("plain", [False, True])
def test_a_camera_policy_drives_a_dataset_and_is_trained_further(tmp_path, run, plain):
    register_simulator("unbatched", type("Unbatched", (Toy,), {}))
    policy = Location(uri=str(run))
    settings = TASKS | {"cameras": CAMERAS, "policy": policy, "max_frames_per_scene": 3}
    settings |= {"simulator": {"name": "unbatched" if plain else "toy"}, "discount": 0.9}
    driven = make_dataset(tmp_path / "a", candidates={"policy": 3}, **settings)
    again = make_dataset(tmp_path / "b", scenes_per_shard=3, candidates={"policy": 3}, **settings)
    assert driven.manifest.content_digest == again.manifest.content_digest
    assert list(replay_groups(driven, 6, policy)) == [None] * 6
    report = train_here(job_for(tmp_path / "next", tmp_path / "a", init_from=run))
    assert report.counters["sampler_pictures"] > report.counters["sampler_frames"]
    assert report.counters["sampler_decode_seconds"] > 0


def test_many_tasks_get_a_wide_encoder_that_later_runs_keep(tmp_path, pictured, monkeypatch):
    monkeypatch.setattr("cil_runtime.training.default_network._MANY_TASKS", 2)
    job = job_for(tmp_path / "wide", pictured, model={}, objective="cloning")
    first = train_here(job).training
    assert train_here(job).training.weights_digest == first.weights_digest
    assert "encoder.cameras.0.layers.2.weight/whitener" in latest_checkpoint(job).optimiser
    train_here(job_for(tmp_path / "next", pictured, model={}, init_from=tmp_path / "wide"))
    assert load_policy(tmp_path / "next").config.settings.encoder.options["width"] == 256


def test_a_driver_is_shown_the_pictures_that_are_stored(tmp_path, run):
    policy = load_policy(str(run))
    settings = TASKS | {"cameras": CAMERAS, "trunk_noise": 0, "max_frames_per_scene": 3}
    for scene in make_dataset(tmp_path, policy=Location(uri=str(run)), **settings).scenes(
        pictures=True
    ):
        state = policy.initial_state()
        for frame, files in enumerate(scene.pictures.files["default"]):
            seen = replace(
                scene.observation.one(frame), images={"default": decode_picture(files[0])}
            )
            action, state = policy.act(scene.task, seen, state)
            assert np.allclose(action.coordinates, scene.trunk_action.coordinates[frame], atol=1e-5)


@pytest.mark.parametrize(
    ("cameras", "inputs", "message"),
    [
        (None, INPUTS, r"spec.datasets\[1\] has no pictures"),
        ([{"name": "default", "size": 32}], INPUTS, r"size 16 in spec.datasets\[0\] and 32 in"),
        (CAMERAS, {"cameras": ["wrist"]}, "no camera 'wrist', only default"),
    ],
)
def test_datasets_whose_cameras_differ_are_refused(tmp_path, pictured, cameras, inputs, message):
    make_dataset(tmp_path / "other", scenes_per_task=1, cameras=cameras, **TASKS)
    with pytest.raises(CilError, match=message):
        train_here(job_for(tmp_path / "run", pictured, tmp_path / "other", inputs=inputs))
    assert files_in(tmp_path / "run") == {}


def test_a_simulator_must_say_what_is_proprioception(tmp_path):
    register_simulator("numb", type("Numb", (Toy,), {"proprioception": ()}))
    make_dataset(tmp_path / "data", simulator={"name": "numb"}, scenes_per_task=1)
    with pytest.raises(CilError, match="doesn't say which features"):
        train_here(
            training_job(tmp_path / "run", tmp_path / "data", inputs={"features": "proprioception"})
        )


@pytest.mark.slow
@pytest.mark.parametrize("network", [{"hidden": 8}, {"name": "mlp"}])
def test_two_ranks_resume_to_the_same_weights(tmp_path, pictured, network):
    model = network | {"encoder": {"name": "camera", "options": TINY["options"] | {"shift": 0.1}}}
    spec = {"epochs": 4, "model": model}
    whole, stopped = (job_for(tmp_path / name, pictured, **spec) for name in "ab")
    train_on_ranks(stopped, 2, Signal(signal.SIGTERM, 2))
    digests = [train_on_ranks(job, 2).training.weights_digest for job in (whole, stopped)]
    assert digests[0] and digests[0] == digests[1]


@pytest.mark.slow
def test_the_report_shows_what_the_policy_saw(run):
    assert "What the policy saw, from default" in run_page(Location(uri=str(run)), 1)


@pytest.mark.slow
def test_an_onnx_file_takes_the_pictures(tmp_path, run):
    import onnx

    from cil_runtime.exports.onnx_file import write_onnx

    write_onnx(load_policy(str(run)), tmp_path / "policy.onnx")
    assert "image_default" in [
        each.name for each in onnx.load(tmp_path / "policy.onnx").graph.input
    ]
