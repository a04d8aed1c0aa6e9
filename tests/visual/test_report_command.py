"""`cil report` as a user runs it, on MuJoCo with and without a GL library."""

import os
import subprocess
import sys

import numpy as np
import pytest

from cil_runtime.api.location import Location
from cil_runtime.visual.dataset import dataset_page
from cil_runtime.visual.run import run_page
from tests.harness.command import cil
from tests.harness.datasets import make_dataset
from tests.harness.pages import Page, differing_pixels, frames_of
from tests.harness.training import train_here, training_job

pytestmark = pytest.mark.slow

# The dynamic loader's answer on a machine without the library.
WITHOUT_OSMESA = """
import ctypes
from cil_runtime.cli.app import main

load = ctypes.CDLL.__init__
def refuse(self, name, *arguments, **options):
    if "OSMesa" in str(name):
        raise OSError(f"{name}: cannot open shared object file")
    load(self, name, *arguments, **options)
ctypes.CDLL.__init__ = refuse
main()
"""


@pytest.fixture(scope="module")
def metaworld(tmp_path_factory):
    folder = tmp_path_factory.mktemp("push")
    sizes = {"scenes_per_task": 1, "max_frames_per_scene": 2, "k": 2}
    make_dataset(folder, simulator={"name": "metaworld"}, tasks=["push-v3"], **sizes)
    return folder


@pytest.mark.render
def test_metaworld_is_drawn_from_its_stored_state(metaworld, tmp_path):
    result = cil("report", metaworld, "-o", "new/folder/push.html", cwd=tmp_path)

    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    page = Page((tmp_path / "new/folder/push.html").read_text(encoding="utf-8"))
    after_action, ending = (frames_of(source)[0] for source in page.pictures[:2])
    assert differing_pixels(after_action, ending) > 50
    # Cropped to the hand, the puck and the goal, which is the only thing that is green.
    red, green, blue = np.moveaxis(after_action, -1, 0)
    assert len(after_action) < 300
    assert (green > np.maximum(red, blue) + 80).sum() > 50


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere MuJoCo uses the system's own GL")
def test_without_a_gl_library_it_gives_the_plots_and_says_what_to_install(metaworld, tmp_path):
    command = [sys.executable, "-c", WITHOUT_OSMESA, "report", metaworld, "-o", tmp_path / "a.html"]
    environment = {name: value for name, value in os.environ.items() if name != "MUJOCO_GL"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    page = Page((tmp_path / "a.html").read_text(encoding="utf-8"))
    assert "apt install libosmesa6" in page.text
    assert "apt install libosmesa6" in result.stderr
    assert "Traceback" not in result.stderr
    assert (len(page.plots), page.pictures) == (4, [])


@pytest.mark.render
def test_a_simulator_with_no_expert_and_no_success_signal(tmp_path):
    task = "InvertedPendulum-v5"
    sizes = {"scenes_per_task": 4, "max_frames_per_scene": 2, "k": 2}
    dataset = make_dataset(
        tmp_path / "data", simulator={"name": "gymnasium"}, tasks=[task], **sizes
    )
    evaluation = {"episodes_per_task": 2, "max_steps": 8}
    train_here(training_job(tmp_path / "run", tmp_path / "data", evaluation=evaluation))

    assert "success rate" not in Page(dataset_page(dataset, pictures=1)).text.lower()
    page = Page(run_page(Location(uri=str(tmp_path / "run"))))
    assert "Return while training" in page.text
    assert "Expert" not in page.text
    assert len(page.pictures) == evaluation["episodes_per_task"]


def test_a_wrong_uri_is_bad_input_and_leaves_the_old_page(tmp_path):
    (tmp_path / "report.html").write_text("old")
    result = cil("report", "nothing-here", cwd=tmp_path)

    assert result.returncode == 2
    assert "no dataset, run or loop at" in result.stderr
    assert (tmp_path / "report.html").read_text() == "old"
