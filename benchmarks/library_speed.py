"""`select_rows` and the lane plan, each beside the obvious way of doing the same, on one thread."""

import math
import timeit
from functools import partial

import numpy as np
import torch

from benchmarks.baselines import deal_by_scanning, select_rows_by_loop
from cil_runtime.sampling import SceneSequentialSampler, plan_lanes
from cil_runtime.selection import select_rows

GROUPS, K = 4096, 16
SCENES, RANKS = 100_000, 256


def compare(title, baseline, **ours):
    """Print the best of several runs of each, in turn, since a shared machine's speed drifts."""
    slow, best = math.inf, dict.fromkeys(ours, math.inf)
    for _ in range(7):
        slow = min(slow, timeit.timeit(baseline, number=1))
        for name, function in ours.items():
            best[name] = min(best[name], *timeit.repeat(function, number=1, repeat=5))
    print(f"{title}: {slow * 1e3:.1f} ms")
    for name, fast in best.items():
        print(f"  {name}: {fast * 1e3:.2f} ms, {slow / fast:.0f}x")


def selection():
    random = torch.Generator().manual_seed(0)
    rows = torch.arange(GROUPS * K)
    in_order = (torch.randn(len(rows), generator=random), rows // K, rows % K == 0)
    shuffle = torch.randperm(len(rows), generator=random)
    interleaved = [column[shuffle] for column in in_order]
    loop = partial(select_rows_by_loop, positive=1, negative=2)
    assert select_rows(*interleaved).rows.tolist() == loop(*interleaved)[0]
    ours = {
        "select_rows": lambda: select_rows(*in_order),
        "select_rows, groups interleaved": lambda: select_rows(*interleaved),
    }
    compare(f"A loop over the rows of {GROUPS} groups of {K}", lambda: loop(*in_order), **ours)
    compare(
        "The same loop, with the tensors first turned into lists",
        lambda: loop(*(column.tolist() for column in in_order)),
        **ours,
    )


def sampling():
    lengths = np.random.default_rng(0).integers(1, 200, SCENES).tolist()
    longest = max(
        sum(lengths[scene] for scene in lane) for lane in deal_by_scanning(lengths, RANKS)
    )
    assert plan_lanes(lengths, RANKS).length == longest
    sampler = SceneSequentialSampler(dict(enumerate(map(range, lengths))), RANKS)
    compare(
        f"Dealing {SCENES} scenes by scanning {RANKS} ranks",
        lambda: deal_by_scanning(lengths, RANKS),
        plan_lanes=lambda: plan_lanes(lengths, RANKS),
        set_epoch=lambda: sampler.set_epoch(1),
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    selection()
    sampling()
