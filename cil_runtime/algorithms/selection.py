"""Sign-balanced selection over whole groups, and the counters of any algorithm's selection."""

import numpy as np

from cil_runtime import sign_balance
from cil_runtime.algorithms.base import Flags, Floats, Groups
from cil_runtime.formats.recipes import SelectionRecipe
from cil_runtime.sign_balance import COUNTERS as COUNTERS


def quotas(settings: SelectionRecipe, k: int) -> tuple[int, int]:
    """The `(positive, negative)` quotas for groups of `k`, cut down to what such a group has.

    Unset, they keep three quarters of the rows: mostly positives, since those carry the weight.
    """
    others = k - 1
    kept = max(3 * k // 4 - 1, 1)
    negative = kept // 4 if settings.negative is None else settings.negative
    positive = max(kept - negative, 0) if settings.positive is None else settings.positive
    positive = min(positive, others)
    return positive, min(negative, others - positive)


def select_balanced(
    groups: Groups, settings: SelectionRecipe
) -> tuple[Flags, tuple[int, int] | None]:
    """The rows kept `[F, K]`, and the quotas: the oracle and the largest of each sign."""
    oracle, k = groups.is_oracle, groups.is_oracle.shape[1]
    if not settings.enabled or k == 1:
        return np.ones_like(oracle), None
    limits = quotas(settings, k)
    return sign_balance.keep(groups.advantage, oracle, *limits), limits


def count_selection(groups: Groups, kept: Flags, quotas: tuple[int, int] | None) -> Floats:
    """Each group's `COUNTERS`."""
    return np.column_stack(sign_balance.count(groups.advantage, groups.is_oracle, kept, quotas))
