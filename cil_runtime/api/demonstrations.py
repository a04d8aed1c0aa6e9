"""`spec.demonstrations` of a CILDataset."""

from typing import Annotated

from pydantic import Field

from cil_runtime.api.base import Rule, Struct
from cil_runtime.api.location import Location
from cil_runtime.api.settings import TaskName

Key = Annotated[str, Field(min_length=1, max_length=253)]
Bounds = Annotated[
    list[Annotated[float, Field(ge=-1e12, le=1e12)]], Field(min_length=1, max_length=1024)
]


class ActionRange(Struct):
    """The recorded values that stand for the ends of each action's range."""

    low: Bounds
    """One number for each column, or one for all."""
    high: Bounds
    """As many numbers as low, each above its own."""

    rules = (
        Rule(
            "low and high must have the same length",
            cel="size(self.low) == size(self.high)",
            holds=lambda self: len(self.low) == len(self.high),
        ),
    )


class Demonstrations(Location):
    """A LeRobot folder or a robomimic HDF5 file. What is unset is worked out, or asked for."""

    subset: Key | None = None
    """The episodes of an HDF5 file: a name in its mask/, or all. Unset, train if it has that."""
    branch: bool | None = None
    """Simulate scenes that start at the recorded frames, in place of importing those."""
    observation_keys: list[Key] | None = Field(default=None, min_length=1, max_length=64)
    """The keys whose values, joined in this order, are an observation."""
    action_key: Key | None = None
    """The key of the actions. Unset, action or actions."""
    action_range: ActionRange | None = None
    """Unset, the simulator's, or without one, what the recorded actions span."""
    clip_actions: bool | None = None
    """Clip actions that lie beyond their range, where they would be refused."""
    frames_per_decision: int | None = Field(default=None, ge=1, le=1000)
    """How many recorded frames make one decision, whose action is their mean."""
    tasks: dict[str, TaskName] | None = Field(default=None, max_length=4096)
    """The task of each recorded sentence, where there are several tasks."""
