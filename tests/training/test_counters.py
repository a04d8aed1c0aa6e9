"""What a run counts."""

import pytest

from cil_runtime.messages.metrics import TRAINING_COUNTERS, TRAINING_GAUGES
from tests.harness.datasets import frames_of, make_dataset
from tests.harness.training import train_here, train_on_ranks, training_job
from tests.harness.training_simulators import Sparse, named


@pytest.mark.parametrize("size", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_counters_equal_the_truth(uneven, tmp_path, size):
    spec = {"selection": {"positive": 2, "negative": 1}, "evaluation": {"episodes_per_task": 1}}
    job = training_job(tmp_path, uneven, **spec)
    report = train_here(job) if size == 1 else train_on_ranks(job, size)
    counters, steps = report.counters, report.training.step
    known = {key for family in TRAINING_COUNTERS for key in family.keys}
    of_pictures = {"sampler_pictures", "sampler_decode_seconds"}
    assert counters.keys() | of_pictures == known
    assert not any(counters.get(name) for name in of_pictures)
    assert report.gauges.keys() == {key for family in TRAINING_GAUGES for key in family.keys}

    scenes = frames_of(uneven, held_back=False)
    frames = 2 * sum(scenes)
    assert counters["sampler_scenes"] == counters["sampler_resets"] == 2 * len(scenes)
    assert counters["sampler_frames"] == counters["sampler_units.critic"] == frames
    assert counters["sampler_padding_frames"] == steps * 3 * 4 - frames
    assert counters["training_steps"] == report.gauges["training_committed_steps"] == steps
    assert counters["selection_groups"] == counters["selection_rows_kept.oracle"] == frames
    kept = sum(value for name, value in counters.items() if name.startswith("selection_rows_kept"))
    assert (kept, counters["selection_rows_dropped"]) == (4 * frames, 4 * frames)
    assert report.gauges["selection_keep_ratio"] == 0.5
    assert 0 < counters["sampler_wait_seconds"] <= counters["training_step_seconds"]


@pytest.mark.parametrize("objective", ["counterfactual", "cloning"])
def test_balanced_objectives_get_equally_many_frames(tmp_path, objective):
    make_dataset(tmp_path / "data", simulator=named(Sparse), continuation=0)
    sampler = {"lanes": 2, "window": 8, "balance_objectives": True}
    job = training_job(tmp_path / "run", tmp_path / "data", sampler=sampler, objective=objective)
    counters = train_here(job).counters
    actor, frames = counters["sampler_units.actor"], counters["sampler_frames"]
    assert counters["sampler_units.branch_cloning"] == actor
    if objective == "cloning":
        assert (actor, counters["sampler_units.critic"]) == (frames, 0)
    else:
        assert 0 < counters["sampler_units.critic"] == actor < frames
