"""A GPU that torch can't use. An old GPU's or driver's failure is a mock."""

import pytest
import torch

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.resources import CILTrainingRun
from cil_runtime.messages.job import ReportTarget, build_job
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.training.__main__ import run_rank
from tests.harness.control_plane import training_run
from tests.harness.training import training_job


@pytest.mark.parametrize(
    "problem",
    [
        "The NVIDIA driver on your system is too old (found version 12040).",
        "CUDA error: no kernel image is available for execution on the device",
    ],
)
def test_a_pod_fails_with_torchs_own_reason(monkeypatch, problem):
    def fail(*_, **__):
        raise RuntimeError(problem)

    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    manifest = training_run(workers={"resources": {"limits": {"nvidia.com/gpu": 1}}})
    job = build_job(
        CILTrainingRun.model_validate(manifest), {}, 1, ReportTarget(config_map="r"), owner="u"
    )
    with pytest.raises(CilError, match=r"built for CUDA 13\.0") as caught:
        run_rank(job, Reporter())
    assert problem in caught.value.message
    assert caught.value.reason is Reason.INVALID_SETTINGS


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_without_the_gpu_that_it_asks_for_a_local_run_fails_too(uneven, tmp_path):
    job = training_job(tmp_path, uneven, workers={"resources": {"limits": {"nvidia.com/gpu": 1}}})
    with pytest.raises(CilError, match=r"asks for GPUs, but torch .* can't use one"):
        run_rank(job, Reporter())
    assert not list(tmp_path.iterdir())
