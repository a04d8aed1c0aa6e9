"""Sign-balanced selection over whole groups, and the counters of any algorithm's selection."""

import numpy as np

from cil_runtime.algorithms.base import Flags, Floats, Groups
from cil_runtime.formats.recipes import SelectionRecipe

COUNTERS = (
    *("groups", "kept", "dropped", "positive", "negative", "zero"),
    *("cross_sign_fallback", "zero_fallback", "advantage_kept", "advantage_dropped"),
)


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
    """The rows kept `[F, K]`, and the quotas: the oracle and the largest advantages of each sign.

    A group that is short of one sign is filled with its largest other rows. These are the rows
    that `cil_runtime.selection.select_rows` keeps of a trainer's tensors.
    """
    oracle, k = groups.is_oracle, groups.is_oracle.shape[1]
    if not settings.enabled or k == 1:
        return np.ones_like(oracle), None
    positive, negative = quotas(settings, k)
    advantage, frame = groups.advantage, np.arange(len(oracle))[:, None]
    largest_first = np.argsort(np.where(oracle, 1, -abs(advantage)), kind="stable")[:, :-1]
    ranked = advantage[frame, largest_first]
    chosen = _first(ranked > 0, positive) | _first(ranked < 0, negative)
    chosen |= _first(~chosen, positive + negative - chosen.sum(1, keepdims=True))
    kept = oracle.copy()
    kept[frame, largest_first] = chosen
    return kept, (positive, negative)


def _first(flags: Flags, count: int | np.ndarray) -> Flags:
    return np.asarray(flags & (flags.cumsum(1) <= count))


def count_selection(groups: Groups, kept: Flags, quotas: tuple[int, int] | None) -> Floats:
    """Each group's `COUNTERS`. Without quotas there are no fallbacks."""
    advantage, others = groups.advantage, kept & ~groups.is_oracle
    positive, negative, zero = ((others & (np.sign(advantage) == s)).sum(1) for s in (1, -1, 0))
    fallbacks = [0 * zero, 0 * zero]
    if quotas:
        fallbacks = [
            np.maximum(positive - quotas[0], 0) + np.maximum(negative - quotas[1], 0),
            zero,
        ]
    rows = [np.ones(len(kept)), kept.sum(1), (~kept).sum(1), positive, negative, zero]
    sizes = [(abs(advantage) * among).sum(1) for among in (kept, ~kept)]
    return np.array([*rows, *fallbacks, *sizes]).T
