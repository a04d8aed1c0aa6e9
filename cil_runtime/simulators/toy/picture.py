"""Draws the toy table from above, with numpy alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.toy.layout import Piece

_TABLE = (243, 239, 230)
_HAND = (40, 40, 40)
_DISTRACTOR = (150, 150, 150)
_COLOURS = {"puck": (0, 114, 178), "peg": (213, 94, 0)}
_PAINTS = {
    "red": (220, 30, 30),
    "green": (20, 160, 60),
    "blue": (30, 70, 230),
    "yellow": (235, 200, 0),
}
_RADIUS = 0.07
_LINE = 0.012
_HALF_WIDTH = 1 + _RADIUS


def draw_table(
    size: int,
    pieces: Sequence[Piece],
    positions: Sequence[complex],
    hand: complex,
    within: float,
) -> NDArray[np.uint8]:
    """Pucks are discs, pegs squares, goals rings and the hand a cross. Hidden goals show too."""
    pixel = 2 * _HALF_WIDTH / size
    axis = (np.arange(size) + 0.5) * pixel - _HALF_WIDTH
    grid = axis - 1j * axis[:, None]
    image = np.full((size, size, 3), _TABLE, np.float64)

    def paint(distance: NDArray[np.float64], colour: tuple[int, int, int]) -> None:
        """Fill where the signed distance is negative, blending over a pixel at the edge."""
        cover = np.clip(0.5 - distance / pixel, 0, 1)[..., None]
        image[:] += cover * (np.array(colour) - image)

    for piece in pieces:
        if piece.goal is not None:
            paint(
                np.abs(np.abs(grid - piece.goal) - within) - _LINE,
                # The ring must not give away which colour is wanted.
                _HAND if piece.colour else _COLOURS[piece.shape],
            )
    for piece, position in zip(pieces, positions, strict=True):
        offset = grid - position
        square = np.maximum(np.abs(offset.real), np.abs(offset.imag))
        distance = np.abs(offset) if piece.shape == "puck" else square
        plain = _DISTRACTOR if piece.goal is None else _COLOURS[piece.shape]
        paint(distance - _RADIUS, _PAINTS[piece.colour] if piece.colour else plain)
    offset = grid - hand
    arms = np.minimum(np.abs(offset.real), np.abs(offset.imag)) - _LINE
    paint(np.maximum(arms, np.abs(offset) - _RADIUS), _HAND)
    return image.round().astype(np.uint8)
