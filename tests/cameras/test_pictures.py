"""Pictures in datasets: what is stored, and how it is checked, grown and repaired."""

import numpy as np
import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import decode_picture, open_dataset
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.generation.driver import generate
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.simulators import create_simulator, register_simulator
from cil_runtime.simulators.toy import Toy
from tests.harness.command import cil
from tests.harness.datasets import dataset_job, files_in, flip_a_byte, make_dataset
from tests.harness.training import train_here, training_job

CAMERAS = [{"name": "default", "size": 16}]
SMALL = {"k": 4, "max_frames_per_scene": 3, "continuation": 1}


def run_generator(where, **settings):
    reporter = Reporter()
    generate(dataset_job(where, **SMALL | settings), reporter)
    return reporter.report(finished=True).counters


def test_pictures_show_the_frames_and_outcomes_and_leave_the_digest(tmp_path):
    plain = make_dataset(tmp_path / "plain", **SMALL)
    dataset = make_dataset(tmp_path / "seen", cameras=CAMERAS, outcome_pictures=2, **SMALL)
    assert dataset.manifest.content_digest == plain.manifest.content_digest
    assert dataset.manifest.pictures == 3 * dataset.manifest.groups
    toy = create_simulator("toy", {})
    for scene in dataset.scenes(pictures=True):
        toy.reset(scene.task, scene.seed)
        assert scene.pictures.candidates == (1, 2)
        for frame, files in enumerate(scene.pictures.files["default"]):
            toy.restore(scene.states[frame])
            assert np.array_equal(decode_picture(files[0]), toy.render(16))
            toy.step(scene.action.one((frame, 2)))
            assert np.array_equal(decode_picture(files[2]), toy.render(16))


def test_growth_and_repair_cover_the_pictures(tmp_path):
    counters = run_generator(tmp_path, cameras=CAMERAS, scenes_per_task=2)
    first = open_dataset(tmp_path).manifest
    assert counters["writer_pictures"] == first.pictures == 4 * first.groups
    assert counters["writer_picture_bytes"] == first.picture_bytes
    assert counters["writer_draw_seconds"] > 0
    assert run_generator(tmp_path, cameras=CAMERAS, scenes_per_task=6)["writer_scenes"] == 4
    before, shards = files_in(tmp_path), open_dataset(tmp_path).manifest.shards

    flip_a_byte(tmp_path / shards[0].pictures.key)
    (tmp_path / shards[2].pictures.key).unlink()
    (tmp_path / "pictures/sort-objects-000002-0123456789abcdef.parquet").write_bytes(b"stray")
    verified = cil("verify", tmp_path)
    assert verified.returncode
    assert f"{shards[0].pictures.key} is damaged" in verified.stderr
    assert f"{shards[2].pictures.key} is missing" in verified.stderr

    assert run_generator(tmp_path, cameras=CAMERAS, scenes_per_task=6)["writer_scenes"] == 4
    assert files_in(tmp_path) == before


def test_a_repair_with_another_driver_keeps_older_versions_readable(tmp_path, monkeypatch):
    settings = {"cameras": CAMERAS, "simulator": {"name": "tests.generation.scripted:Repainted"}}
    run_generator(tmp_path, **settings)
    old = open_dataset(tmp_path)
    (tmp_path / old.manifest.shards[0].pictures.key).unlink()
    monkeypatch.setenv("PAINT", "7")
    run_generator(tmp_path, **settings)
    new = open_dataset(tmp_path)
    assert new.manifest.content_digest == old.manifest.content_digest
    assert list(find_damage(new)) == []
    scene = next(old.scenes(pictures=True))
    assert (decode_picture(scene.pictures.files["default"][0, 0]) == 7).all()


def test_other_cameras_are_another_dataset(tmp_path):
    make_dataset(tmp_path, cameras=CAMERAS, **SMALL)
    with pytest.raises(CilError, match=r"recipe\.cameras is"):
        make_dataset(tmp_path, cameras=[{"name": "default", "size": 32}], **SMALL)


class TwoSided(Toy):
    def camera_names(self):
        return ["below", "grey"]

    def render_camera(self, camera, size):
        return self.render(size)[::-1] if camera == "below" else np.zeros((size, size))


def test_a_plug_in_names_its_own_cameras(tmp_path):
    register_simulator("two-sided", TwoSided)
    cameras = [*CAMERAS, {"name": "below", "size": 16}]
    dataset = make_dataset(tmp_path, simulator={"name": "two-sided"}, cameras=cameras, **SMALL)
    files = next(dataset.scenes(pictures=True)).pictures.files
    above, below = (decode_picture(files[name][1, 1]) for name in ("default", "below"))
    assert np.array_equal(above[::-1], below)


@pytest.mark.parametrize(
    ("simulator", "camera", "message"),
    [
        (TwoSided, "belwo", "no camera 'belwo', only default, below, grey"),
        (TwoSided, "grey", r"gave float64 \(96, 96\), not uint8 \(96, 96, 3\)"),
        (type("Blind", (Toy,), {"render": None}), "default", "can't draw"),
    ],
)
def test_a_bad_camera_is_refused_before_anything_is_stored(tmp_path, simulator, camera, message):
    register_simulator("faulty-camera", simulator)
    with pytest.raises(CilError, match=message):
        make_dataset(tmp_path, simulator={"name": "faulty-camera"}, cameras=[{"name": camera}])
    assert files_in(tmp_path) == {}


def test_one_candidate_gives_a_cheap_trunk_that_can_be_learned(tmp_path):
    dataset = make_dataset(tmp_path / "data", k=1)
    for scene in dataset.scenes():
        assert scene.is_oracle.shape == (scene.frames, 1)
        assert scene.simulator_steps <= 2 * 4 * scene.frames
    balanced = {"lanes": 2, "balance_objectives": True}
    report = train_here(training_job(tmp_path / "run", tmp_path / "data", sampler=balanced))
    assert report.counters["sampler_units.actor"] == report.counters["sampler_frames"]
    assert cil("inspect", tmp_path / "data").returncode == 0


def test_one_candidate_needs_someone_to_label_it(tmp_path):
    register_simulator("untaught", type("Untaught", (Toy,), {"expert": lambda self: None}))
    with pytest.raises(CilError, match="no expert to label") as refusal:
        make_dataset(tmp_path, simulator={"name": "untaught"}, k=1)
    assert refusal.value.reason is Reason.INVALID_SETTINGS
