"""The runtime image, in a pod."""

import pytest

from tests.harness.lab import build, create_namespace, until

pytestmark = pytest.mark.cluster
PROGRAM = """
import os
os.environ["MUJOCO_GL"] = "osmesa"
import ctypes, mujoco
mujoco.GLContext(8, 8).make_current()
from cil_runtime import load_policy
import shutil, triton
assert shutil.which("g++"), "torch.compile needs it"
ctypes.CDLL("libEGL.so.1")
print(os.environ["LD_LIBRARY_PATH"], os.environ["NVIDIA_DRIVER_CAPABILITIES"])
"""


def test_it_can_draw_and_would_find_a_gpus_driver(bare_cluster):
    cluster, images = bare_cluster
    container = {"name": "check", "image": images.runtime, "command": ["python", "-c", PROGRAM]}
    spec = {"restartPolicy": "Never", "containers": [container]}
    create_namespace(cluster, "cil-test-image", "baseline")
    try:
        pod = cluster.create(build("Pod", "check", "cil-test-image", spec=spec))
        until(lambda: cluster.get(pod)["status"]["phase"] in ("Succeeded", "Failed"))
        output = cluster.logs(pod)
    finally:
        cluster.delete(build("Namespace", "cil-test-image"))
    assert "/usr/local/nvidia/lib64 compute,utility,graphics" in output
