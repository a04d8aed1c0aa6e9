"""Scene seeds: a stable hash, in a separate range for each split."""

import hashlib
from collections.abc import Sequence
from typing import Literal, get_args

Split = Literal["train", "validation", "test"]

_SPLITS: tuple[Split, ...] = get_args(Split)
# Two more bits name the split, and the whole still fits a signed 64-bit column.
_HASH_BITS = 61


def scene_seed(split: Split, seed: int, task: str, index: int) -> int:
    """The seed of one scene, below 2**63. No two splits share one."""
    digest = hashlib.sha256(f"{split}/{seed}/{index}/{task}".encode()).digest()
    hashed = int.from_bytes(digest[:8], "big") >> (64 - _HASH_BITS)
    return _SPLITS.index(split) << _HASH_BITS | hashed


def scenes_named(indices: Sequence[int]) -> str:
    """How a message refers to consecutive scenes."""
    return f"scene {indices[0]}" if len(indices) == 1 else f"scenes {indices[0]} to {indices[-1]}"
