"""A spec that is too long for one environment variable, under `cil run`."""

import pytest

from tests.harness.control_plane import large_dataset
from tests.harness.scenarios import run_here


@pytest.mark.slow
def test_every_task_of_a_large_spec_gets_its_scene(tmp_path):
    [status] = run_here(tmp_path, large_dataset(workers={"replicas": 1}))
    assert (status["phase"], status["scenes"]) == ("Succeeded", 256)
