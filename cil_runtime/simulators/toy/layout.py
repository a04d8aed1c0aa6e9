"""Draws the objects and goals of one scene from a task's declaration.

Points are complex numbers, x + yj: for a handful of objects they are far quicker than arrays.
"""

from dataclasses import dataclass

import numpy as np

from cil_runtime.simulators.toy.tasks import Colour, Region, Shape, ToyTask

_CLEARANCE = 0.35
_PLACEMENT_TRIES = 30


@dataclass(frozen=True, slots=True)
class Piece:
    """What stays true of an object throughout a scene."""

    shape: Shape
    start: complex
    goal: complex | None
    colour: Colour | None = None


def draw_pieces(task: ToyTask, seed: int) -> list[Piece]:
    """The scene's objects, in an order that says nothing about them."""
    rng = np.random.default_rng(seed)
    pieces: list[Piece] = []
    for group in task.objects:
        goal = _draw_point(group.goal, rng) if group.goal else None
        count = int(rng.integers(*group.count, endpoint=True))
        for colour in (group.colours or (None,)) * count:
            taken = [piece.start for piece in pieces] + ([] if goal is None else [goal])
            start = _draw_clear_point(group.start, taken, rng)
            own_goal = goal if group.wanted in (None, colour) else None
            pieces.append(Piece(group.shape, start, own_goal, colour))
    return [pieces[index] for index in rng.permutation(len(pieces))]


def _draw_point(region: Region, rng: np.random.Generator) -> complex:
    (left, bottom), (right, top) = region.low, region.high
    return complex(rng.uniform(left, right), rng.uniform(bottom, top))


def _draw_clear_point(region: Region, taken: list[complex], rng: np.random.Generator) -> complex:
    """A point away from the others if the region has room. Objects may overlap where it hasn't."""
    for _ in range(_PLACEMENT_TRIES):
        point = _draw_point(region, rng)
        if all(abs(point - other) >= _CLEARANCE for other in taken):
            break
    return point
