"""Crops pictures of one scene to the part in which they differ."""

from collections.abc import Sequence

import numpy as np

from cil_runtime.visual.page import Pixels

# Of 255. Shading shifts by less wherever something moves nearby.
_VISIBLE_CHANGE = 24
# The margin takes in a goal nearby, and the least side keeps enough pixels to look sharp.
_MARGIN = 1.3
_LEAST_SIDE = 0.45


def frame_the_action(pictures: Sequence[Pixels]) -> tuple[slice, slice]:
    """The rows and columns of a square around all that moves. If nothing does, all of them."""
    stacked, size = np.stack(pictures), len(pictures[0])
    moving = np.argwhere(np.ptp(stacked, axis=0).max(axis=-1) > _VISIBLE_CHANGE)
    if not len(moving):
        return slice(0, size), slice(0, size)
    low, high = moving.min(axis=0), moving.max(axis=0) + 1
    side = int(np.clip(_MARGIN * (high - low).max(), _LEAST_SIDE * size, size))
    top, left = np.clip((low + high - side) // 2, 0, size - side).tolist()
    return slice(top, top + side), slice(left, left + side)
