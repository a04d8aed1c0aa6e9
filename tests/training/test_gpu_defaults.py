"""What a run chooses when its spec asks for a GPU. These train on the CPU all the same."""

import os

import pytest
import torch

from cil_runtime.api.errors import CilError
from cil_runtime.feed import prefetch
from cil_runtime.runs.record import open_run
from cil_runtime.training import start
from tests.harness.datasets import make_dataset
from tests.harness.training import train_here, training_job

ON_GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """96 training scenes of one frame, so an epoch on 8 lanes has 3 steps."""
    folder = tmp_path_factory.mktemp("data")
    make_dataset(folder, scenes_per_task=128, scenes_per_shard=128, max_frames_per_scene=1, k=2)
    return folder


@pytest.mark.parametrize(
    ("spec", "lanes"),
    [
        ({"epochs": 2}, 8),
        ({"epochs": 4}, 16),
        ({"epochs": 20}, 24),
        ({"steps": 2}, 24),
        ({"steps": 2, "sampler": {"lanes": 8}}, 8),
        ({"steps": 2, "workers": {}}, 8),
    ],
)
def test_lanes_grow_as_far_as_the_steps_and_scenes_allow(data, tmp_path, monkeypatch, spec, lanes):
    monkeypatch.setattr(start, "_FEWEST_STEPS", 6)
    train_here(training_job(tmp_path, data, **{"sampler": {}, "workers": ON_GPU} | spec))
    assert open_run(tmp_path).record.recipe.sampler.lanes == lanes


@pytest.mark.parametrize(("first", "then"), [(ON_GPU, ON_GPU), (ON_GPU, {}), ({}, ON_GPU)])
def test_a_run_resumes_with_the_lanes_that_it_began_with(data, tmp_path, first, then):
    def job(name, workers, **sampler):
        return training_job(tmp_path / name, data, steps=4, sampler=sampler, workers=workers)

    with pytest.raises(CilError, match="stopped by a signal"):
        train_here(job("stopped", first), stop_at=("training", 2))
    with pytest.raises(CilError, match=r"sampler\.lanes is \d+ there and 5 here"):
        train_here(job("stopped", then, lanes=5))
    resumed, whole = train_here(job("stopped", then)), train_here(job("whole", first))
    assert resumed.training.weights_digest == whole.training.weights_digest


@pytest.mark.parametrize(
    ("device", "limit", "ranks", "threads"),
    [
        ("cpu", "max 100000", 1, 1),
        ("cuda", "400000 100000", 1, 3),
        ("cuda", "800000 100000", 2, 3),
        ("cuda", "50000 100000", 1, 1),
        ("cuda", "max 100000", 1, 8),
        ("cuda", None, 4, 5),
    ],
)
def test_decoding_threads_follow_the_cores(tmp_path, monkeypatch, device, limit, ranks, threads):
    if limit:
        (tmp_path / "cpu.max").write_text(limit)
    monkeypatch.setattr("cil_runtime.cores._CPU_LIMIT", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(24), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert prefetch.decoding_threads(torch.device(device)) == threads
