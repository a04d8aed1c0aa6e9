"""ACT and Diffusion as `model.name`, against the real LeRobot."""

import json
import sys
from pathlib import Path

import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.model.plugins import load_network
from tests.harness.peers import run_peer
from tests.harness.recordings import as_robomimic, imported, pendulum_episodes, write_robomimic

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    recording = write_robomimic(folder / "demos.hdf5", as_robomimic(pendulum_episodes()))
    imported(folder / "data", recording, cameras=[{"name": "top", "size": 64}])
    run_peer(HERE / "lerobot_policies_side.py", folder, HERE.parent)
    return json.loads((folder / "found.json").read_text())


@pytest.mark.peers
@pytest.mark.parametrize("seeing", ["", " with a camera"])
@pytest.mark.parametrize("name", ["act", "diffusion"])
def test_it_resumes_exactly_and_plays_the_same_twice(name, seeing, found):
    case = found[name + seeing]
    assert case["digests"][0] == case["digests"][1]
    first, second = case["plays"]
    assert first == second
    assert len({str(action) for action in first}) > 1


@pytest.mark.peers
@pytest.mark.parametrize("name", ["act", "diffusion"])
def test_its_loss_falls(name, found):
    losses = found[name]["losses"]
    assert losses[-1] < losses[0]


@pytest.mark.peers
def test_acts_backbone_learns_the_statistics_of_its_pictures(found):
    assert set(found["act with a camera"]["measured"]) == {True}


@pytest.mark.peers
def test_a_wrong_option_is_named(found):
    misspelt, fixed = found["refusals"]
    assert "model.options.chunk_sise is unknown; did you mean 'chunk_size'?" in misspelt
    assert "model.options.n_obs_steps is set by cil" in fixed


def test_without_lerobot_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "lerobot", None)
    with pytest.raises(CilError, match=r"pip install 'cil\[lerobot\]'"):
        load_network("act")
