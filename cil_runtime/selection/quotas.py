"""Turns a prune ratio into the quotas that `select_rows` takes."""

import math
from fractions import Fraction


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
