"""Sign-balanced selection of the rows worth a forward pass. Imports only torch and numpy."""

import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from cil_runtime import sign_balance

GroupIds = Tensor | np.ndarray | Iterable[Hashable]


@dataclass(frozen=True)
class Selection:
    """The rows kept, ascending and on the advantages' device, and what kind of rows they are."""

    rows: Tensor
    counters: dict[str, float]


def quotas_for(rows: int, prune_ratio: float) -> tuple[int, int]:
    """The `(positive, negative)` quotas that drop `prune_ratio` of a group of `rows`.

    The number kept is rounded down, but always includes the oracle. Half of the others go to each
    sign, and the odd one to the negatives.
    """
    if rows < 1:
        raise ValueError(f"rows must be at least 1, got {rows}")
    if not 0 <= prune_ratio < 1:
        raise ValueError(f"prune_ratio must be at least 0 and below 1, got {prune_ratio}")
    # In floating point 10 * (1 - 0.8) is just under 2, so recover the fraction that was meant.
    ratio = Fraction(float(prune_ratio)).limit_denominator(1_000_000)
    others = max(math.floor(rows * (1 - ratio)) - 1, 0)
    return others // 2, others - others // 2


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
    ids, code_N = _numbered(group_ids, score_N.device)
    oracle_N = torch.as_tensor(is_oracle, device=score_N.device).bool()
    for name, given in (("group_ids", code_N), ("is_oracle", oracle_N)):
        if given.shape != score_N.shape:
            raise ValueError(f"{name} has shape {tuple(given.shape)} for {len(score_N)} rows")

    kept_N, totals = torch.zeros_like(oracle_N), dict.fromkeys(sign_balance.COUNTERS, 0)
    for rows_GK in _matrices(code_N):
        score_GK, oracle_GK = score_N.take(rows_GK), oracle_N.take(rows_GK)
        if fault := _fault(rows_GK, score_GK, oracle_GK, needed=1 + positive + negative):
            row, problem = fault
            raise ValueError(f"group {_plain(ids[row])!r} has {problem}")
        kept_GK = sign_balance.keep(score_GK, oracle_GK, positive, negative)
        kept_N.put_(rows_GK, kept_GK)
        counts = sign_balance.count(score_GK.double(), oracle_GK, kept_GK, (positive, negative))
        for name, each_G in zip(totals, counts, strict=True):
            totals[name] += each_G.sum().item()
    means = {
        f"mean_abs_advantage_{rows}": totals.pop(f"advantage_{rows}") / max(totals[rows], 1)
        for rows in ("kept", "dropped")
    }
    return Selection(kept_N.nonzero()[:, 0], totals | means)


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


def _numbered(ids: GroupIds, device: torch.device) -> tuple[Tensor | list[Hashable], Tensor]:
    """Each row's id, and a number for it."""
    if isinstance(ids, Tensor):
        return ids, ids.to(device)
    listed = list(map(_plain, ids.tolist() if isinstance(ids, np.ndarray) else ids))
    numbers: dict[Hashable, int] = {}
    codes = [numbers.setdefault(each, len(numbers)) for each in listed]
    return listed, torch.tensor(codes, dtype=torch.int64, device=device)


def _plain(name: Hashable) -> Hashable:
    """A tensor hashes by identity, so `list(tensor)` would make each row a group of its own."""
    return name.item() if type(name) is Tensor else name


def _matrices(code_N: Tensor) -> Iterator[Tensor]:
    """Row numbers `[G, K]`, ascending in each group: one matrix for each group size `K`.

    Padding to the largest group instead would let one outlier multiply the work.
    """
    code_N, row_N = code_N.sort(stable=True)
    sizes = torch.unique_consecutive(code_N, return_counts=True)[1]
    starts = sizes.cumsum(0) - sizes
    for size in sizes.unique().tolist():
        yield row_N.take(starts[sizes == size, None] + torch.arange(size, device=row_N.device))


def _fault(
    rows_GK: Tensor, score_GK: Tensor, oracle_GK: Tensor, needed: int
) -> tuple[int, str] | None:
    """A row of a group that can't be selected from, and what is wrong with the group."""
    if bad := rows_GK[~score_GK.isfinite()].tolist():
        return bad[0], f"a non-finite score in row {bad[0]}"
    oracles_G = oracle_GK.sum(dim=1)
    if bad := (oracles_G != 1).nonzero()[:, 0].tolist():
        found = f"{int(oracles_G[bad[0]])} oracles" if oracles_G[bad[0]] else "no oracle"
        return int(rows_GK[bad[0], 0]), f"{found}, and needs exactly one"
    if (size := rows_GK.shape[1]) < needed:
        return int(rows_GK[0, 0]), f"too few rows: {size}, where the quotas keep {needed}"
    return None
