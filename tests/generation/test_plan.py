from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cil_runtime.api.dataset import check_size, shard_size
from cil_runtime.executor.capacity import Capacity, capacity_for
from cil_runtime.generation.plan import Coverage, plan_units
from tests.harness.datasets import dataset_job


def stored(unit):
    return SimpleNamespace(task=unit.task, first_scene=unit.indices.start, indices=unit.indices)


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 9), st.randoms())
def test_a_plan_holds_each_missing_scene_once(scenes, old_size, new_size, rng):
    tasks = ["a", "ab", "b"]
    kept = [unit for unit in plan_units(Coverage(), tasks, scenes, old_size) if rng.random() < 0.5]
    rng.shuffle(kept)
    coverage = Coverage()
    for unit in kept:
        coverage.add(stored(unit))
    planned = list(plan_units(coverage, tasks, scenes, new_size))
    together = sorted((unit.task, index) for unit in kept + planned for index in unit.indices)
    assert together == [(task, index) for task in tasks for index in range(scenes)]
    assert all(0 < len(unit.indices) <= new_size for unit in planned)


@pytest.mark.parametrize(
    ("workers", "capacity"),
    [
        ({"replicas": 3}, Capacity(3)),
        (
            {"replicas": 1, "maxReplicas": 5, "resources": {"requests": {"cpu": "300m"}}},
            Capacity(5),
        ),
        ({"resources": {"requests": {"cpu": 1}, "limits": {"cpu": "2500m"}}}, Capacity(6)),
        ({"resources": {"limits": {"cpu": 3, "nvidia.com/gpu": 1}}}, Capacity(6, 0.3333)),
        ({"resources": {"limits": {"cpu": 2, "nvidia.com/gpu": 4}}}, Capacity(4, 2)),
    ],
)
def test_a_cluster_runs_one_simulator_for_each_cpu(tmp_path, workers, capacity):
    pods = dataset_job(tmp_path, workers=workers).spec.workers
    assert capacity_for(pods, on_cluster=False) == Capacity(pods.replicas)
    assert capacity_for(pods, on_cluster=True) == capacity


@pytest.mark.parametrize(
    ("given_size", "scenes", "tasks", "workers", "size"),
    [
        (None, 1000, 1, 2, 32),
        (None, 31, 1, 2, 16),
        (None, 30, 2, 2, 30),
        (None, 5, 1, 4, 1),
        (None, 1, 1, 8, 1),
        (None, 1_000_000, 10, 2, 100),
        (50, 30, 1, 2, 50),
    ],
)
def test_an_unset_shard_size_gives_every_worker_a_shard(given_size, scenes, tasks, workers, size):
    spec = dataset_job("data", scenes_per_shard=given_size, scenes_per_task=scenes).spec
    check_size(spec, tasks)
    assert shard_size(spec, tasks, workers) == size
