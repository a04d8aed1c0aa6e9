"""MuJoCo's pictures, against those of MuJoCo's own renderer."""

import os
import subprocess
import sys

import numpy as np
import pytest

from cil_runtime.datasets import decode_picture
from cil_runtime.simulators import create_simulator
from tests.harness.datasets import make_dataset

pytestmark = pytest.mark.render

REFERENCE = """
import mujoco, numpy as np
from cil_runtime.simulators import create_simulator
simulator = create_simulator("metaworld", {})
simulator.reset("push-v3", 5)
for _ in range(6):
    simulator.step(simulator.expert())
model, data = simulator.physics.model, simulator.physics.data
model.vis.quality.offsamples = 0
with mujoco.Renderer(model, 96, 96) as renderer:
    renderer.update_scene(data, "corner4")
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
    theirs = renderer.render()
state = simulator.snapshot()
simulator.reset("push-v3", 6)
simulator.reset("push-v3", 5)
simulator.restore(state)
print((np.abs(simulator.render_camera("corner4", 96).astype(int) - theirs).max(2) > 40).mean())
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    # MuJoCo sets this once any earlier test has drawn.
    inherited = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


@pytest.mark.parametrize("backend", ["osmesa", "egl"])
def test_a_restored_state_looks_as_mujoco_draws_the_live_one(backend):
    result = python(
        REFERENCE, MUJOCO_GL=backend, EGL_PLATFORM="surfaceless", LIBGL_ALWAYS_SOFTWARE="1"
    )
    assert result.returncode == 0, result.stderr
    assert float(result.stdout) < 0.03


def test_egl_that_falls_back_on_the_cpu_is_refused():
    code = "from cil_runtime.simulators.mujoco_render import painter; painter()"
    mesa = {"__EGL_VENDOR_LIBRARY_FILENAMES": "/usr/share/glvnd/egl_vendor.d/50_mesa.json"}
    result = python(code, MUJOCO_GL="egl", EGL_PLATFORM="surfaceless", **mesa)
    assert "found no GPU driver with EGL, only llvmpipe" in result.stderr


def test_without_gl_a_dataset_is_refused_before_anything_is_stored(tmp_path):
    code = f"""
from tests.harness.datasets import make_dataset
make_dataset({str(tmp_path)!r}, simulator={{"name": "gymnasium"}}, tasks=["Reacher-v5"],
             cameras=[{{"name": "default"}}])
"""
    assert "need a GL library" in python(code, MUJOCO_GL="disable").stderr
    assert not list(tmp_path.iterdir())


def test_cameras_of_two_sizes_in_one_dataset(tmp_path):
    cameras = [{"name": "track", "size": 32}, {"name": "default", "size": 48}]
    settings = {"tasks": ["Hopper-v5"], "scenes_per_task": 1, "max_frames_per_scene": 2, "k": 2}
    dataset = make_dataset(tmp_path, simulator={"name": "gymnasium"}, cameras=cameras, **settings)
    [scene] = dataset.scenes(pictures=True)
    small, large = (decode_picture(scene.pictures.files[n][1, 0]) for n in ("track", "default"))
    assert (small.shape, large.shape) == ((32, 32, 3), (48, 48, 3))
    assert np.abs(small.mean((0, 1)) - large.mean((0, 1))).max() < 5 < small.std()


@pytest.mark.parametrize(
    "randomize", [{"lighting": 0.5}, {"colours": 0.3}, {"cameraPosition": 0.2}, {"cameraAngle": 5}]
)
def test_looks_are_drawn_for_each_scene_and_change_nothing_else(randomize):
    plain = create_simulator("gymnasium", {}, ["Hopper-v5"])
    varied = create_simulator("gymnasium", {"randomize": randomize}, ["Hopper-v5"])
    assert np.array_equal(*(each.reset("Hopper-v5", 1).features for each in (plain, varied)))
    state, unchanged = plain.snapshot(), plain.render(48)

    def same_state_in_scene(seed):
        varied.reset("Hopper-v5", seed)
        varied.restore(state)
        return varied.render(48)

    first, second, again = map(same_state_in_scene, (1, 2, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, second)
    assert not np.array_equal(first, unchanged)
