import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.baselines import select_rows_by_loop
from cil_runtime.selection import quotas_for, select_rows


def random_case(seed):
    """Ragged, interleaved groups, with many ties and zeros, and often short of one sign."""
    random = np.random.default_rng(seed)
    positive, negative = random.integers(0, 5, size=2).tolist()
    sizes = 1 + positive + negative + random.integers(0, 6, size=random.integers(1, 7))
    ids = np.repeat(random.permutation(100)[: len(sizes)], sizes)
    oracle = np.concatenate([np.arange(size) == random.integers(size) for size in sizes])
    low = random.integers(-4, 1)
    scores = random.integers(low, low + 6, size=len(ids)) / 4
    order = random.permutation(len(ids))
    tensors = [torch.tensor(values[order]) for values in (scores, ids, oracle)]
    return tensors, {"positive": positive, "negative": negative}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_agrees_with_the_rules_applied_row_by_row(device):
    for seed in range(300):
        tensors, quotas = random_case(seed)
        rows, counters = select_rows_by_loop(*tensors, **quotas)
        selection = select_rows(*(tensor.to(device) for tensor in tensors), **quotas)
        assert selection.rows.device.type == device
        assert selection.rows.tolist() == rows
        assert selection.counters == pytest.approx(counters)


@pytest.mark.skipif("CIL_TEST_VECTORS" not in os.environ, reason="CIL_TEST_VECTORS is not set")
def test_reference_answers():
    lines = Path(os.environ["CIL_TEST_VECTORS"], "selection.jsonl").read_text().splitlines()
    assert lines
    for case in map(json.loads, lines):
        selection = select_rows(
            torch.tensor(case["advantages"]),
            case["group_ids"],
            torch.tensor(case["is_oracle"]),
            positive=case["positive"],
            negative=case["negative"],
            response_mask=torch.tensor(case["response_mask"]) if "response_mask" in case else None,
        )
        assert selection.rows.tolist() == case["rows"]
        assert {name: selection.counters[name] for name in case["counters"]} == case["counters"]


def test_falls_back_across_signs_and_then_to_zeros():
    scores = torch.tensor([0.0, 9.0, 0.0, 1.0, 2.0, 0.0])
    selection = select_rows(scores, "aaaaaa", [False, True, False, False, False, False])
    assert selection.rows.tolist() == [0, 1, 3, 4]
    assert selection.counters["cross_sign_fallback"] == 1
    assert selection.counters["zero_fallback"] == 1
    assert selection.counters["mean_abs_advantage_kept"] == 3.0
    assert selection.counters["mean_abs_advantage_dropped"] == 0.0


def test_masked_tokens_do_not_count_and_equal_means_tie():
    nan = float("nan")
    advantages = torch.tensor([[0.0] * 7, [0.1] + [nan] * 6, [0.1] * 7, [nan] * 7])
    arguments = {"positive": 1, "negative": 0, "response_mask": ~advantages.isnan()}
    selection = select_rows(advantages, [0] * 4, [True, False, False, False], **arguments)
    assert selection.rows.tolist() == [0, 1]


@pytest.mark.parametrize(
    "ids",
    [
        [("a", 1), None, ("a", 1), None, None],
        np.array(["x", "y", "x", "y", "y"]),
        list(torch.tensor([7, -3, 7, -3, -3])),
    ],
)
def test_ids_may_be_any_hashables(ids):
    scores = torch.tensor([0, 0, 1, 1, 2], dtype=torch.bfloat16)
    selection = select_rows(scores, ids, [1, 1, 0, 0, 0], positive=1, negative=0)
    assert selection.rows.tolist() == [0, 1, 2, 4]


def test_no_rows_give_no_selection():
    selection = select_rows(torch.empty(0), [], [])
    assert selection.rows.tolist() == []
    assert set(selection.counters.values()) == {0}


@pytest.mark.parametrize(
    ("scores", "oracle", "message"),
    [
        ([1, 2], [0, 0], "group 'bad' has no oracle"),
        ([1, 2], [1, 1], "group 'bad' has 2 oracles"),
        ([1], [1], "group 'bad' has too few rows"),
        ([1, float("nan")], [1, 0], "group 'bad' has a non-finite score"),
        ([float("-inf"), 1], [1, 0], "group 'bad' has a non-finite score"),
    ],
)
def test_a_bad_group_is_named(scores, oracle, message):
    ids = ["good"] * 2 + ["bad"] * len(scores)
    with pytest.raises(ValueError, match=message):
        select_rows(torch.tensor([1.0, 2.0, *scores]), ids, [1, 0, *oracle], negative=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positive": -1}, "positive=-1"),
        ({"group_ids": [0]}, "group_ids has shape"),
        ({"is_oracle": [True]}, "is_oracle has shape"),
        ({"advantages": torch.ones(4, 2)}, "response_mask"),
        ({"response_mask": torch.ones(4, 2)}, "response_mask"),
    ],
)
def test_a_bad_argument_is_named(change, message):
    arguments = {"advantages": torch.ones(4), "group_ids": [0] * 4, "is_oracle": [1, 0, 0, 0]}
    with pytest.raises(ValueError, match=message):
        select_rows(**arguments | change)


@pytest.mark.parametrize(
    ("rows", "ratio", "quotas"),
    [(10, 0.8, (0, 1)), (16, 0.75, (1, 2)), (8, 0, (3, 4)), (12, 5 / 6, (0, 1)), (4, 0.99, (0, 0))],
)
def test_quotas(rows, ratio, quotas):
    assert quotas_for(rows, ratio) == quotas


def test_quotas_have_no_rounding_error():
    for rows in range(1, 65):
        for dropped in range(rows):
            assert 1 + sum(quotas_for(rows, dropped / rows)) == rows - dropped


@pytest.mark.parametrize(("rows", "ratio"), [(0, 0.5), (8, 1), (8, -0.1), (8, float("nan"))])
def test_impossible_quotas_are_refused(rows, ratio):
    with pytest.raises(ValueError, match="must be at least"):
        quotas_for(rows, ratio)


@pytest.mark.slow
def test_the_library_needs_only_torch_and_numpy():
    program = (
        "import sys, torch, numpy; before = set(sys.modules);"
        "import cil_runtime.selection, cil_runtime.sampling;"
        "added = {name.split('.')[0] for name in set(sys.modules) - before};"
        "print(*added - sys.stdlib_module_names - {'torch', 'numpy'})"
    )
    added = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "cil_runtime" in added
    assert [name for name in added if name != "cil_runtime" and "cython" not in name] == []
