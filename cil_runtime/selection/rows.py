"""Keeps each group's oracle and its most informative rows of each sign."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cil_runtime.selection.groups import GroupIds, Groups


@dataclass(frozen=True)
class Selection:
    """The rows kept, ascending and on the advantages' device, and what kind of rows they are."""

    rows: Tensor
    counters: dict[str, float]


def select_rows(
    advantages: Tensor,
    group_ids: GroupIds,
    is_oracle: Tensor | np.ndarray | Sequence[bool],
    *,
    positive: int = 1,
    negative: int = 2,
    response_mask: Tensor | None = None,
) -> Selection:
    """Keep `1 + positive + negative` rows of each group.

    These are its oracle, and the `positive` largest positive and `negative` largest negative
    scores, by magnitude, with ties to the lower row. A group that is short of one sign is filled
    with its remaining non-zero rows by magnitude, and then with zero rows in order.

    A row's score is its entry in `advantages [N]`. With `response_mask [N, tokens]` it is the
    masked mean of `advantages [N, tokens]`. Groups may be ragged and interleaved.

    A group without exactly one oracle, enough rows and finite scores is named in a `ValueError`.
    """
    if operator.index(positive) < 0 or operator.index(negative) < 0:
        raise ValueError(f"quotas can't be negative, got {positive=} and {negative=}")
    score_N = _scores(torch.as_tensor(advantages).detach(), response_mask)
    groups = Groups.of(group_ids, score_N.device)
    oracle_N = torch.as_tensor(is_oracle, device=score_N.device).bool()
    for name, given in (("group_ids", groups.codes), ("is_oracle", oracle_N)):
        if given.shape != score_N.shape:
            raise ValueError(f"{name} has shape {tuple(given.shape)} for {len(score_N)} rows")
    magnitude = score_N.abs().sum(dtype=torch.float64).item()
    if not np.isfinite(magnitude) and len(bad := (~score_N.isfinite()).nonzero()):
        raise ValueError(
            f"{groups.name_at(int(bad[0]))} has a non-finite score in row {int(bad[0])}"
        )

    oracles = [score_N.new_empty(0, dtype=torch.int64)]
    others = [score_N.new_empty((0, positive + negative), dtype=torch.int64)]
    for rows_GK in groups.matrices():
        oracle_G1 = _find_oracles(rows_GK, oracle_N, groups, needed=1 + positive + negative)
        chosen_GQ = _choose(score_N.take(rows_GK), oracle_G1, positive, negative)
        oracles.append(rows_GK.gather(1, oracle_G1).flatten())
        others.append(rows_GK.gather(1, chosen_GQ))
    return _summarise(score_N, magnitude, torch.cat(oracles), torch.cat(others), positive, negative)


def _scores(advantages: Tensor, response_mask: Tensor | None) -> Tensor:
    advantages = advantages.to(torch.promote_types(advantages.dtype, torch.float32))
    shape = tuple(advantages.shape)
    if response_mask is None:
        if advantages.ndim != 1:
            raise ValueError(f"advantages of shape {shape} must be [rows], or have a response_mask")
        return advantages
    mask = torch.as_tensor(response_mask, device=advantages.device).bool()
    if advantages.ndim != 2 or mask.shape != shape:
        raise ValueError(
            f"advantages {shape} and response_mask {tuple(mask.shape)} must both be [rows, tokens]"
        )
    # In double precision, rows whose tokens share one advantage tie whatever their lengths.
    total = advantages.where(mask, 0).sum(dim=1, dtype=torch.float64)
    return (total / mask.sum(dim=1).clamp(min=1)).to(advantages.dtype)


def _find_oracles(rows_GK: Tensor, oracle_N: Tensor, groups: Groups, needed: int) -> Tensor:
    """The column `[G, 1]` of each group's oracle."""
    size = rows_GK.shape[1]
    oracle_GK = oracle_N.take(rows_GK)
    group, column = oracle_GK.nonzero(as_tuple=True)
    if not torch.equal(group, torch.arange(len(rows_GK), device=group.device)):
        counts = oracle_GK.sum(dim=1)
        bad = int((counts != 1).nonzero()[0])
        found = f"{int(counts[bad])} oracles" if counts[bad] else "no oracle"
        raise ValueError(
            f"{groups.name_at(int(rows_GK[bad, 0]))} has {found}, and needs exactly one"
        )
    if size < needed:
        name = groups.name_at(int(rows_GK[0, 0]))
        raise ValueError(f"{name} has too few rows: {size}, where the quotas keep {needed}")
    return column[:, None]


def _choose(score_GK: Tensor, oracle_G1: Tensor, positive: int, negative: int) -> Tensor:
    """The columns `[G, positive + negative]` kept beside the oracle.

    Each round takes the best free row of one sign, or if there is none, the free row of greatest
    magnitude. Such a fallback may take a row that the other sign's quota would have had, but that
    quota then takes the next in the same order, so the set is the same. With the usual few rounds
    this is several times faster than sorting.
    """
    free_GK = score_GK.abs().scatter_(1, oracle_G1, -1.0)
    chosen = [oracle_G1[:, :0]]
    for sign, quota in ((1, positive), (-1, negative)):
        signed_GK = (score_GK * sign).scatter_(1, torch.cat([oracle_G1, *chosen], dim=1), 0.0)
        for _ in range(quota):
            best_G1, column_G1 = signed_GK.max(dim=1, keepdim=True)  # The first of equals.
            short = (best_G1[:, 0] <= 0).nonzero()[:, 0]
            column_G1[short] = free_GK[short].max(dim=1, keepdim=True).indices
            signed_GK.scatter_(1, column_G1, 0.0)
            free_GK.scatter_(1, column_G1, -1.0)
            chosen.append(column_G1)
    return torch.cat(chosen, dim=1)


def _summarise(
    score_N: Tensor,
    magnitude: float,
    oracles_G: Tensor,
    others_GQ: Tensor,
    positive: int,
    negative: int,
) -> Selection:
    chosen = torch.cat([oracles_G, others_GQ.flatten()])
    rows = torch.zeros_like(score_N, dtype=torch.bool).index_fill_(0, chosen, True).nonzero()[:, 0]
    others_QG = score_N.take(others_GQ.T)
    above_G, below_G = (others_QG > 0).sum(dim=0), (others_QG < 0).sum(dim=0)
    crossed_G = (above_G - positive).clamp(min=0) + (below_G - negative).clamp(min=0)
    above, below, crossed = torch.stack([above_G, below_G, crossed_G]).sum(dim=1).tolist()
    magnitude_kept = score_N.take(rows).abs().sum(dtype=torch.float64).item()
    kept, dropped = len(rows), len(score_N) - len(rows)
    zero = others_GQ.numel() - above - below
    counters = {
        "groups": len(oracles_G),
        "kept": kept,
        "dropped": dropped,
        "oracle": len(oracles_G),
        "positive": above,
        "negative": below,
        "zero": zero,
        "cross_sign_fallback": crossed,
        "zero_fallback": zero,
        "mean_abs_advantage_kept": magnitude_kept / kept if kept else 0.0,
        "mean_abs_advantage_dropped": (
            max(magnitude - magnitude_kept, 0.0) / dropped if dropped else 0.0
        ),
    }
    return Selection(rows, counters)
