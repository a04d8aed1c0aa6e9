"""Imported demonstrations, as cil 0.2.0 stored them. Never regenerate the sample."""

import shutil
from pathlib import Path

from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.formats.fingerprints import fingerprint_of
from cil_runtime.simulators.native import create_translator
from tests.harness.datasets import files_in
from tests.harness.recordings import imported

SAMPLE = Path(__file__).parents[1] / "fixtures/demonstrations-v2"


def test_it_opens_whole_and_keeps_its_units():
    dataset = open_dataset(SAMPLE / "dataset")
    identity = dataset.manifest.identity
    assert not list(find_damage(dataset))
    assert fingerprint_of(identity) == dataset.manifest.fingerprint
    [scene] = dataset.scenes()
    simulator = identity.recipe.simulator
    robot = create_translator(simulator.name, simulator.options, identity.recipe.tasks)
    assert scene.recorded
    assert [robot.to_native(scene.trunk_action.one(n))[0] for n in range(3)] == [10, 20, 50]


def test_importing_its_recording_again_changes_nothing(tmp_path):
    copy = shutil.copytree(SAMPLE / "dataset", tmp_path / "dataset")
    imported(copy, SAMPLE / "recording.hdf5")
    assert files_in(copy) == files_in(SAMPLE / "dataset")
