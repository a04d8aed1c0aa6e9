"""Sign-balanced selection over `G` groups of `K` rows, for NumPy arrays and torch tensors alike."""

from typing import Any

import numpy as np

COUNTERS = (
    *("groups", "kept", "dropped", "oracle", "positive", "negative", "zero"),
    *("cross_sign_fallback", "zero_fallback", "advantage_kept", "advantage_dropped"),
)


def keep(advantage_GK: Any, oracle_GK: Any, positive: int, negative: int) -> Any:
    """Flags for each group's oracle, and for its largest advantages of each sign.

    A group that is short of one sign is filled with its largest other rows. Ties go to the first.
    """
    key_GK = -abs(advantage_GK)
    key_GK[oracle_GK] = 1
    # NumPy 1 lacks torch's spelling.
    stable: dict[str, Any] = (
        {"kind": "stable"} if isinstance(key_GK, np.ndarray) else {"stable": True}
    )
    largest_first = np.arange(len(key_GK))[:, None], key_GK.argsort(**stable)[:, :-1]
    ranked = advantage_GK[largest_first]
    chosen = _first(ranked > 0, positive) | _first(ranked < 0, negative)
    chosen |= _first(~chosen, positive + negative - chosen.sum(1)[:, None])
    others_GK = key_GK > 1
    others_GK[largest_first] = chosen
    return others_GK | oracle_GK


def _first(flags: Any, count: Any) -> Any:
    return flags & (flags.cumsum(1) <= count)


def count(
    advantage_GK: Any, oracle_GK: Any, kept_GK: Any, quotas: tuple[int, int] | None
) -> list[Any]:
    """Each of `COUNTERS`, `[G]`. The last two sum magnitudes. Only quotas have fallbacks."""
    others_GK = kept_GK & ~oracle_GK
    positive = (others_GK & (advantage_GK > 0)).sum(1)
    negative = (others_GK & (advantage_GK < 0)).sum(1)
    kept, oracle = kept_GK.sum(1), (kept_GK & oracle_GK).sum(1)
    zero = kept - oracle - positive - negative
    rows = [oracle_GK.sum(1), kept, kept_GK.shape[1] - kept, oracle, positive, negative, zero]
    fallbacks = [0 * zero, 0 * zero]
    if quotas:
        fallbacks = [(positive - quotas[0]).clip(0) + (negative - quotas[1]).clip(0), zero]
    return [*rows, *fallbacks, *((abs(advantage_GK) * each).sum(1) for each in (kept_GK, ~kept_GK))]
