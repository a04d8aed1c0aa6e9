"""Crops pictures of one scene to where the action is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cil_runtime.visual.page import Pixels

# Of 255. Shading shifts by less wherever something moves nearby.
_VISIBLE_CHANGE = 24
# Shares of the picture's side. The least side keeps enough pixels to look sharp.
_MARGIN = 0.1
_LEAST_SIDE = 0.45


def frame_the_action(
    pictures: Sequence[Pixels], landmarks: Sequence[NDArray[np.float64]] = ()
) -> tuple[slice, slice]:
    """The rows and columns of a square around the landmarks, or without any, all that moves."""
    size = len(pictures[0])
    if landmarks:
        points = size * np.concatenate(landmarks).clip(0, 1)
    else:
        points = np.argwhere(np.ptp(np.stack(pictures), axis=0).max(axis=-1) > _VISIBLE_CHANGE)
    if not len(points):
        return slice(0, size), slice(0, size)
    low, high = points.min(axis=0), points.max(axis=0)
    side = int(np.clip((high - low).max() + 2 * _MARGIN * size, _LEAST_SIDE * size, size))
    top, left = np.clip((low + high - side) // 2, 0, size - side).astype(int).tolist()
    return slice(top, top + side), slice(left, left + side)
