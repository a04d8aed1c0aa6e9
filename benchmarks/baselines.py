"""The library's rules written the obvious way: what it is timed, and tested, against."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any


def select_rows_by_loop(
    advantages: Any, group_ids: Any, is_oracle: Any, *, positive: int, negative: int
) -> tuple[list[int], dict[str, float]]:
    """`select_rows`, visiting one row at a time. The arguments are tensors or lists."""
    scores, oracles, members = [], {}, defaultdict(list)
    for row in range(len(advantages)):
        scores.append(float(advantages[row]))
        if is_oracle[row]:
            oracles[int(group_ids[row])] = row
        else:
            members[int(group_ids[row])].append(row)

    kept: list[int] = []
    counts: Counter[str] = Counter()
    for group, oracle in oracles.items():
        ranked = sorted(members[group], key=lambda row: -abs(scores[row]))
        chosen = [row for row in ranked if scores[row] > 0][:positive]
        chosen += [row for row in ranked if scores[row] < 0][:negative]
        for row in [row for row in ranked if row not in chosen][
            : positive + negative - len(chosen)
        ]:
            counts["cross_sign_fallback" if scores[row] else "zero_fallback"] += 1
            chosen.append(row)
        for row in chosen:
            counts[
                "positive" if scores[row] > 0 else "negative" if scores[row] < 0 else "zero"
            ] += 1
        kept += [oracle, *chosen]

    dropped = set(range(len(scores))) - set(kept)
    names = ("positive", "negative", "zero", "cross_sign_fallback", "zero_fallback")
    counters: dict[str, float] = {name: counts[name] for name in names}
    counters |= {"groups": len(oracles), "oracle": len(oracles)}
    for name, rows in (("kept", kept), ("dropped", dropped)):
        counters[name] = len(rows)
        total = sum(abs(scores[row]) for row in rows)
        counters[f"mean_abs_advantage_{name}"] = total / max(len(rows), 1)
    return sorted(kept), counters


def deal_by_scanning(lengths: Sequence[int], lanes: int) -> list[list[int]]:
    """Longest scene first, looking at every lane to find the least loaded."""
    loads = [0] * lanes
    dealt: list[list[int]] = [[] for _ in range(lanes)]
    for scene in sorted(range(len(lengths)), key=lambda scene: -lengths[scene]):
        lane = min(range(lanes), key=loads.__getitem__)
        loads[lane] += lengths[scene]
        dealt[lane].append(scene)
    return dealt
