"""How a toy task is declared, and the built-in tasks, which are declared the same way."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cil_runtime.api.base import Struct

MAX_OBJECTS = 64

Shape = Literal["puck", "peg"]
Colour = Literal["red", "green", "blue", "yellow"]
# Pairs rather than keys x and y, because kubectl reads a bare `y` as true.
Point = tuple[Annotated[float, Field(ge=-1, le=1)], Annotated[float, Field(ge=-1, le=1)]]


class Region(Struct):
    """A rectangle of the table, which spans [-1, 1] both ways. Points are drawn uniformly."""

    low: Point = (-0.8, -0.8)
    high: Point = (0.8, 0.8)

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if self.low[0] > self.high[0] or self.low[1] > self.high[1]:
            raise ValueError(f"low {self.low} is past high {self.high}")
        return self


class ObjectGroup(Struct):
    """Objects of one shape that share a goal."""

    shape: Shape
    """A puck can only be pushed, and a peg can only be carried."""
    count: tuple[Annotated[int, Field(ge=0)], Annotated[int, Field(ge=1)]] = (1, 1)
    """The fewest and the most in a scene."""
    start: Region = Region()
    goal: Region | None = None
    """Where the group's goal is drawn. Without one, these objects are distractors."""
    colours: tuple[Colour, ...] = ()
    """The group is repeated in each of these colours, which only pictures show."""
    wanted: Colour | None = None
    """Only the objects of this colour have the goal. Which it is doesn't change the table."""

    @property
    def copies(self) -> int:
        return max(len(self.colours), 1)

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        if self.count[0] > self.count[1]:
            raise ValueError(f"count {list(self.count)} must be [fewest, most]")
        if self.wanted and self.wanted not in self.colours:
            raise ValueError(f"wanted is {self.wanted}, which must be one of colours")
        return self


class Success(Struct):
    """When a scene is solved."""

    within: float = Field(default=0.15, gt=0, le=1)
    """An object this close to its goal is placed, and stays there."""
    at_least: int | None = Field(default=None, ge=1)
    """How many objects must be placed. Unset, all that have a goal."""


class ToyTask(Struct):
    """What is on the table, and what should become of it."""

    objects: tuple[ObjectGroup, ...] = Field(min_length=1)
    success: Success = Success()
    goal_shown: Literal["always", "firstFrame"] = "always"
    delay: int = Field(default=0, ge=0, le=1000)
    """Steps at the start during which nothing can be moved."""
    instructions: tuple[str, ...] = ()
    """Wordings of what is to be done."""

    @property
    def most_objects(self) -> int:
        return sum(group.count[1] * group.copies for group in self.objects)

    @model_validator(mode="after")
    def _check_solvable(self) -> Self:
        if self.most_objects > MAX_OBJECTS:
            raise ValueError(f"up to {self.most_objects} objects, but the limit is {MAX_OBJECTS}")
        needed = self.success.at_least or 1
        certain = sum(g.count[0] * (1 if g.wanted else g.copies) for g in self.objects if g.goal)
        if certain < needed:
            raise ValueError(
                f"success needs {needed} placed, but a scene may have only {certain} with a goal"
            )
        return self


class ToyOptions(Struct):
    """`spec.simulator.options` for toy."""

    tasks: dict[str, ToyTask] = Field(default={})
    """Further tasks, by name. One with a built-in's name replaces it."""
    max_steps: int = Field(default=80, ge=1, le=100_000)
    """The length of an evaluation episode."""


_MIDDLE = Region(low=(-0.45, -0.8), high=(0.45, 0.8))
_LEFT = Region(low=(-0.8, -0.6), high=(-0.7, 0.6))
_RIGHT = Region(low=(0.7, -0.6), high=(0.8, 0.6))

# A language model wrote these sentences, and those of the other tasks.
_FETCH = (
    "put the {} block in the ring",
    "move the {} square to the circle",
    "bring the {} one to the goal",
    "carry the {} peg to the target",
    "pick up the {} piece and place it in the circle",
    "the {} block belongs in the ring",
    "fetch the object that is {}",
    "{} goes to the goal",
)
_COLOURS: tuple[Colour, ...] = ("red", "green", "blue")

BUILT_IN_TASKS = {
    "push-to-goal": ToyTask(
        objects=(
            ObjectGroup(shape="puck", goal=Region()),
            ObjectGroup(shape="peg", count=(0, 2)),
        ),
        instructions=("push the puck to its goal", "slide the disc into the ring"),
    ),
    "pick-and-place": ToyTask(
        objects=(
            ObjectGroup(shape="peg", goal=Region()),
            ObjectGroup(shape="puck", count=(0, 2)),
        ),
        instructions=("carry the peg to its goal", "put the square in the ring"),
    ),
    "sort-objects": ToyTask(
        objects=(
            ObjectGroup(shape="puck", count=(1, 3), start=_MIDDLE, goal=_LEFT),
            ObjectGroup(shape="peg", count=(1, 3), start=_MIDDLE, goal=_RIGHT),
        ),
        instructions=("sort the objects by shape", "pucks go left, and pegs go right"),
    ),
    # The delay outlasts the longest action, so the goal is gone before anything can move.
    "remember-goal": ToyTask(
        objects=(ObjectGroup(shape="peg", goal=Region()),),
        goal_shown="firstFrame",
        delay=6,
        instructions=("wait, then carry the peg to where its goal was", "remember the goal"),
    ),
    **{
        f"fetch-{colour}": ToyTask(
            objects=(ObjectGroup(shape="peg", goal=Region(), colours=_COLOURS, wanted=colour),),
            instructions=tuple(wording.format(colour) for wording in _FETCH),
        )
        for colour in _COLOURS
    },
}
