import json
import math
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from benchmarks.baselines import deal_by_scanning
from cil_runtime.sampling import (
    SceneSequentialSampler,
    UnitBalancedSampler,
    balance_units,
    plan_lanes,
)
from cil_runtime.sampling.lanes import OPEN_CHUNKS

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
scene_lengths = st.lists(st.integers(0, 12), max_size=20)
STREAMS = ["a", "b", "c"]


def groups_of(lengths):
    """Sample `100 * scene + frame`, so that an index says where it came from."""
    return {f"s{n}": [100 * n + frame for frame in range(size)] for n, size in enumerate(lengths)}


@seeded
@given(scene_lengths, st.integers(1, 6), st.integers(0, 99), st.integers(1, 9))
def test_a_plan_plays_every_frame_once_and_in_order(lengths, lanes, seed, size):
    plan = plan_lanes(lengths, lanes, seed=seed)
    played, loads = [], []
    for lane in range(lanes):
        windows = list(plan.windows(lane, size))
        assert len(windows) == math.ceil(plan.length / size)
        assert list(plan.windows(lane, size, first=2)) == windows[2:]
        frames = [
            [(s, f) for s, start, stop in spans for f in range(start, stop)] for spans in windows
        ]
        own = [(scene, frame) for scene in plan.scenes_of(lane) for frame in range(lengths[scene])]
        assert frames == [own[n * size : (n + 1) * size] for n in range(len(windows))]
        played += own
        loads.append(len(own))
    assert sorted(played) == [(s, f) for s, length in enumerate(lengths) for f in range(length)]

    greedy = [sum(lengths[scene] for scene in lane) for lane in deal_by_scanning(lengths, lanes)]
    assert sorted(loads) == sorted(greedy)
    assert plan.length == max(greedy)


def test_order_and_dealing_vary_with_seed_and_epoch_and_these_are_not_added():
    def lanes(seed, epoch):
        plan = plan_lanes([5] * 40, 4, seed=seed, epoch=epoch)
        return frozenset(frozenset(plan.scenes_of(lane).tolist()) for lane in range(4))

    assert len({lanes(seed, epoch) for seed in range(4) for epoch in range(4)}) == 16
    assert lanes(3, 1) == lanes(3, 1)


def test_chunks_are_well_mixed_but_few_are_in_play_at_once():
    chunks = np.arange(100 * OPEN_CHUNKS) // 10
    played = chunks[plan_lanes([3] * len(chunks), 1, chunks=chunks).scenes]
    for stretch in np.split(played, 10):
        assert len(set(stretch)) <= 2.1 * OPEN_CHUNKS
        assert len(set(stretch[:20])) > 12


@seeded
@given(scene_lengths, st.integers(1, 6), st.integers(1, 5), st.integers(0, 9), st.booleans())
def test_ranks_share_out_the_samples_and_pad_by_replaying(lengths, ranks, multiple, epoch, shuffle):
    groups = groups_of(lengths)
    samplers = [
        SceneSequentialSampler(groups, ranks, r, 7, shuffle, multiple) for r in range(ranks)
    ]
    seen = []
    for sampler in samplers:
        sampler.set_epoch(epoch)
        indices = list(sampler)
        assert len(indices) == len(sampler) == len(samplers[0])
        assert len(indices) % multiple == 0
        assert sampler.scene_starts.tolist() == [index % 100 == 0 for index in indices]
        own = indices[: (~sampler.padding).sum()]
        seen += own
        if indices:
            replayed = own or groups[f"s{indices[0] // 100}"]
            assert indices == (replayed * len(indices))[: len(indices)]
    assert sorted(seen) == [index for samples in groups.values() for index in samples]


def test_without_shuffling_scenes_keep_their_order_in_a_data_loader():
    sampler = SceneSequentialSampler(groups_of([1, 0, 3, 2]), shuffle_scenes=False)
    sampler.set_epoch(5)
    batches = [batch.tolist() for batch in DataLoader(range(400), sampler=sampler, batch_size=3)]
    assert batches == [[0, 200, 201], [202, 300, 301]]


@pytest.mark.parametrize(
    "bad", [{"rank": 1}, {"rank": -1}, {"num_replicas": 0}, {"pad_to_multiple": 0}]
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SceneSequentialSampler({}, **bad)


@pytest.mark.skipif("CIL_TEST_VECTORS" not in os.environ, reason="CIL_TEST_VECTORS is not set")
def test_balance_reference_answers():
    lines = Path(os.environ["CIL_TEST_VECTORS"], "unit-balance.jsonl").read_text().splitlines()
    assert lines
    for case in map(json.loads, lines):
        assert balance_units(case["units"], case["streams"], case["anchor"]) == case["indices"]


@seeded
@given(st.lists(st.sets(st.sampled_from(STREAMS)), max_size=12), st.sampled_from(STREAMS))
def test_every_stream_gets_as_many_units_as_the_rarest(present, anchor):
    units = [{s: [3 * t + STREAMS.index(s)] for s in names} for t, names in enumerate(present)]
    target = min(sum(name in unit for unit in units) for name in STREAMS)
    indices = balance_units(units, STREAMS, anchor)
    assert indices == sorted(set(indices))
    assert [sum(index % 3 == n for index in indices) for n in range(3)] == [target] * 3
    anchors = [unit[anchor][0] for unit in units if anchor in unit]
    assert [index for index in indices if index in anchors] == anchors[:target]


def test_a_stream_waits_for_the_anchor_unless_it_would_run_out():
    units = [{"b": [0]}, {"a": [1], "b": [2]}, {"b": [3]}, {"a": [4], "b": []}]
    assert balance_units(units, ["b", "a"], "a") == [2, 1, 3, 4]
    with pytest.raises(ValueError, match="anchor 'z'"):
        balance_units(units, ["b", "a"], "z")


def test_the_balanced_sampler_pads_to_whole_blocks_and_counts_streams():
    def scene(first, units):
        return [{"a": [n], "b": [n + 1, n + 2]} for n in range(first, first + 3 * units, 3)]

    scenes = {"long": scene(0, 3), "short": scene(30, 1), "lacks b": [{"a": [99]}]}
    for rank in range(3):
        sampler = UnitBalancedSampler(scenes, ["a", "b"], "a", 3, rank, pad_to_multiple=2)
        assert (len(sampler), sampler.block_size, sampler.skipped_scenes) == (12, 3, 1)
        yielded = Counter("b" if index % 3 else "a" for index in sampler)
        assert sampler.stream_counts == yielded == {"a": 4, "b": 8}


@seeded
@given(scene_lengths, st.integers(1, 5))
def test_a_mixed_lane_plays_each_of_its_frames_once_and_in_order(lengths, open_scenes):
    plan = plan_lanes(lengths, 2)
    played = {scene: [] for scene in plan.scenes_of(0).tolist()}
    for scene, frame in zip(*plan.turns(0, open_scenes), strict=True):
        played[scene].append(frame)
    assert played == {scene: list(range(lengths[scene])) for scene in played}


def test_a_mixed_lane_takes_turns_among_its_open_scenes():
    turns = plan_lanes([10] * 20, 1).turns(0, 4)[0]
    assert len(set(turns[100:104])) == 4 and len(set(turns[100:110])) <= 5
