"""PyPI's torch brings Triton, whose LLVM isn't the one that OSMesa draws with."""

import os
import subprocess
import sys

import pytest

from cil_runtime.runs.record import open_run
from tests.harness.datasets import make_dataset
from tests.harness.training import torchrun, training_job

pytestmark = [pytest.mark.render, pytest.mark.slow]

DRAWS_THEN_COMPILES = """
import mujoco
mujoco.GLContext(8, 8).make_current()
from cil_runtime import load_policy
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def double(x):
    tl.store(x, 2 * tl.load(x))

source = triton.compiler.ASTSource(double, {"x": "*fp32"})
print(triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"])
"""


def test_triton_compiles_in_a_program_that_drew_before_it_imported_cil(tmp_path):
    (tmp_path / "program.py").write_text(DRAWS_THEN_COMPILES)
    environment = os.environ | {"MUJOCO_GL": "osmesa", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, tmp_path / "program.py"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert ".entry double" in result.stdout


def test_a_camera_run_trains_on_two_ranks(tmp_path):
    """Fresh processes, since the harness's forked ranks have Triton before they draw."""
    scenes = {"simulator": {"name": "gymnasium"}, "tasks": ["Reacher-v5"], "k": 2}
    make_dataset(tmp_path / "data", **scenes, cameras=[{"name": "default", "size": 16}])
    evaluation = {"episodes_per_task": 1, "max_steps": 2}
    job = training_job(
        tmp_path / "run", tmp_path / "data", inputs={"cameras": ["default"]}, evaluation=evaluation
    )
    with torchrun(job, tmp_path / "report", "--nproc-per-node=2") as launcher:
        assert launcher.wait() == 0
    assert open_run(job.spec.storage).record.result.evaluation.episodes == 1
