"""A GPU that torch can't use. The failure is a mock, since it needs an old GPU or driver."""

import pytest
import torch

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.resources import CILTrainingRun
from cil_runtime.messages.job import ReportTarget, build_job
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.training.__main__ import run_rank
from tests.harness.control_plane import training_run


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
