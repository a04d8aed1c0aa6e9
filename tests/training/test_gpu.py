"""Training on CUDA. One GPU is enough for all of these."""

import socket
import time
from contextlib import ExitStack

import pytest
import torch

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import open_dataset
from cil_runtime.feed.prefetch import to_device
from cil_runtime.messages.report import read_report
from cil_runtime.model import build_network
from cil_runtime.reporting.channels import FolderChannel
from cil_runtime.runs.record import open_run
from tests.harness.datasets import make_dataset
from tests.harness.networks import segment, window_of
from tests.harness.training import latest_checkpoint, torchrun, train_here, training_job

pytestmark = pytest.mark.gpu

ON_GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
EVERY_PART = {"hidden": 32, "layers": 2, "quantiles": 5, "conditioned_critic": True}


def report_in(folder):
    return read_report(FolderChannel(folder).read(), 1)


def test_the_forward_pass_never_waits_for_the_gpu_and_agrees_with_the_cpu(uneven, tmp_path):
    job = training_job(tmp_path, uneven, model=EVERY_PART)
    train_here(job)
    checkpoint = latest_checkpoint(job)
    model = build_network(checkpoint.header.config)
    model.load_state_dict(checkpoint.weights)
    scenes = list(open_dataset(uneven).scenes())
    lanes = [[segment(scene) for scene in scenes[n::4]] for n in range(4)]
    batch, state = window_of(lanes, checkpoint.header.config).batch, model.initial_state(4)
    expected = model.losses(batch, state)

    model, batch = model.cuda(), to_device(batch, torch.device("cuda"))
    state = {name: rows.cuda() for name, rows in state.items()}
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = model.losses(batch, state)
        with pytest.raises(RuntimeError, match="synchroniz"):
            found[0]["actor"].sum.item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3, check_device=False)


def start_two_pods(stack, job, folder):
    """Two launchers, as on a cluster. NCCL lets ranks share a GPU only if their hosts differ."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = ("--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}")
    env = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_DEBUG": "INFO"}
    env["NCCL_DEBUG_FILE"] = str(folder.parent / "nccl-%p.log")
    return [
        stack.enter_context(
            torchrun(job, folder, *flags, f"--node-rank={n}", env=env | {"NCCL_HOSTID": f"pod{n}"})
        )
        for n in range(2)
    ]


def test_two_nccl_ranks_learn_are_stopped_and_resume(tmp_path):
    make_dataset(
        tmp_path / "data", tasks=["pick-and-place"], scenes_per_task=300, scenes_per_shard=50
    )
    job = training_job(
        tmp_path / "run",
        tmp_path / "data",
        epochs=80,
        model=EVERY_PART | {"hidden": 96},
        sampler={"lanes": 16, "window": 4},
        evaluation={"episodes_per_task": 30},
        workers=ON_GPU,
    )
    with ExitStack() as stack:
        pods = start_two_pods(stack, job, tmp_path / "first")
        while not (
            (first := report_in(tmp_path / "first")) and first.counters["training_steps"] > 50
        ):
            assert [pod.poll() for pod in pods] == [None, None]
            time.sleep(0.1)
    first = report_in(tmp_path / "first")
    assert first.error.reason is Reason.INTERRUPTED
    assert latest_checkpoint(job).header.step == first.training.step
    logs = [log.read_text() for log in tmp_path.glob("nccl-*.log")]
    assert ["nranks 2" in log and "Init COMPLETE" in log for log in logs] == [True, True]

    with ExitStack() as stack:
        assert [pod.wait() for pod in start_two_pods(stack, job, tmp_path / "second")] == [0, 0]
    second = report_in(tmp_path / "second")
    assert (
        first.counters["training_steps"] + second.counters["training_steps"] == second.training.step
    )
    assert second.training.evaluation.success_rate >= 0.8


@pytest.mark.parametrize("processes", [1, 2])
def test_a_cpu_checkpoint_resumes_on_a_gpu_that_processes_may_share(uneven, tmp_path, processes):
    on_cpu = train_here(training_job(tmp_path / "cpu", uneven, model=EVERY_PART)).training
    job = training_job(tmp_path / "gpu", uneven, model=EVERY_PART, workers=ON_GPU)
    with pytest.raises(CilError, match="stopped by a signal"):
        train_here(job, stop_at=("training", 2))
    with torchrun(job, tmp_path / "report", f"--nproc-per-node={processes}") as launcher:
        assert launcher.wait() == 0
    result = open_run(tmp_path / "gpu").record.result
    assert result.loss == pytest.approx(on_cpu.loss, rel=1e-3)
    # A GPU rounds differently, so equal weights would mean that it wasn't used.
    assert result.weights_digest != on_cpu.weights_digest
