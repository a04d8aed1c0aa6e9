"""Datasets that a trained policy labels, and datasets that give stored scenes new cameras."""

from pathlib import Path

import numpy as np
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.api.resources import CILDataset, Key, dependencies
from cil_runtime.branching.replay import replay_groups
from cil_runtime.datasets import decode_picture, open_dataset
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.messages.job import ReportTarget, build_job
from cil_runtime.model import load_policy
from cil_runtime.simulators import register_simulator
from cil_runtime.simulators.toy import Toy
from tests.harness.datasets import generate_here, make_dataset

FIRST = Path(__file__).parents[1] / "fixtures/first-release"
TEACHER = Location(uri=str(FIRST / "toy-run"))
CAMERAS = [{"name": "default", "size": 16}]
SMALL = {"k": 3, "max_frames_per_scene": 3, "continuation": 2}


def resource(**spec):
    return CILDataset.model_validate({"metadata": {"name": "new"}, "spec": spec})


def from_source(where, source, **spec):
    spec = {
        "source": {"uri": str(source)},
        "cameras": CAMERAS,
        "storage": {"uri": str(where)},
    } | spec
    generate_here(build_job(resource(**spec), {}, 1, ReportTarget(), owner="test"))
    return open_dataset(where)


def test_a_teacher_labels_frames_and_outcomes_with_its_own_memory(tmp_path):
    register_simulator("untaught", type("Untaught", (Toy,), {"expert": lambda self: None}))
    teacher = load_policy(TEACHER)
    for name in ("toy", "untaught"):
        dataset = make_dataset(tmp_path / name, simulator={"name": name}, teacher=TEACHER, **SMALL)
        assert dataset.manifest.identity.teacher_digest == teacher.weights_digest
        assert list(replay_groups(dataset, 4, None, TEACHER)) == [None] * 4
        for scene in dataset.scenes():
            state, branches = teacher.initial_state(), scene.branches
            for frame in range(scene.frames):
                label, state = teacher.act(scene.task, scene.observation.one(frame), state)
                assert np.allclose(label.coordinates, scene.action.coordinates[frame, 0], atol=1e-5)
                later, _ = teacher.act(scene.task, branches.next_observation.one((frame, 2)), state)
                stored = branches.next_expert.coordinates[frame, 2]
                assert np.allclose(later.coordinates, stored, atol=1e-5)
    with pytest.raises(CilError, match="teacherDigest"):
        make_dataset(tmp_path / "toy", **SMALL)


def test_a_source_gives_the_pictures_that_generating_would(tmp_path):
    make_dataset(tmp_path / "plain", scenes_per_shard=3, **SMALL)
    direct = make_dataset(tmp_path / "direct", cameras=CAMERAS, **SMALL)
    assert (
        from_source(tmp_path / "new", tmp_path / "plain", scenesPerTask=2).manifest.scene_count == 2
    )
    grown = from_source(tmp_path / "new", tmp_path / "plain")
    assert grown.manifest.content_digest == direct.manifest.content_digest
    assert grown.manifest.fingerprint == direct.manifest.fingerprint
    for ours, theirs in zip(grown.scenes(pictures=True), direct.scenes(pictures=True), strict=True):
        assert ours.pictures.files["default"].tolist() == theirs.pictures.files["default"].tolist()


@pytest.mark.parametrize(
    "name", ["toy", "toy-driven", pytest.param("cheetah", marks=pytest.mark.render)]
)
def test_the_first_releases_datasets_can_be_given_cameras(tmp_path, name):
    old, new = open_dataset(FIRST / name), from_source(tmp_path, FIRST / name)
    assert new.manifest.content_digest == old.manifest.content_digest
    assert {s.platform for s in new.manifest.shards} == {s.platform for s in old.manifest.shards}
    assert list(find_damage(new)) == []
    assert decode_picture(next(new.scenes(pictures=True)).pictures.files["default"][0, 0]).std() > 1


@pytest.mark.parametrize(
    ("spec", "message"),
    [({"seed": 77}, "seed is .* there and 77 here"), ({"scenesPerTask": 99}, "fewer than")],
)
def test_a_source_cant_be_made_into_other_scenes(tmp_path, spec, message):
    with pytest.raises(CilError, match=message):
        from_source(tmp_path, FIRST / "toy", **spec)


@pytest.mark.parametrize(
    ("field", "spec", "waits_for"),
    [
        ("source", {"source": {"name": "old"}, "cameras": CAMERAS}, Key("CILDataset", "old")),
        (
            "teacher",
            {"teacher": {"trainingRun": "old"}, "simulator": {"name": "toy"}, "tasks": ["t"]},
            Key("CILTrainingRun", "old"),
        ),
    ],
)
def test_both_are_waited_for_and_read_with_their_own_credentials(field, spec, waits_for):
    dataset = resource(**spec, scenesPerTask=1, storage={"uri": "s3://lab/new"})
    assert dependencies(dataset) == [waits_for]
    place = Location(uri="s3://other/old", credentials_secret="theirs")
    job = build_job(dataset, {waits_for: place}, 1, ReportTarget(), owner="test")
    assert getattr(job, field) == place and place in job.locations
