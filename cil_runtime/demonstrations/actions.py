"""Turns recorded actions, in their own units, into cil's."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.demonstrations import ActionRange, Demonstrations
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.demonstrations.recording import Contents, Episode, Recording
from cil_runtime.simulators.native import Translator, layout_of
from cil_runtime.spaces import Actions
from cil_runtime.spaces.flat import action_names, unflatten_actions

# How far beyond its range an action may lie by rounding alone.
_LIMIT = 1.001
_MOST_CHOICES = 256

Bounds = tuple[NDArray[np.float64], NDArray[np.float64]]


class ActionReader:
    """Without a `layout`, actions are in the form of `spaces.flat`."""

    def __init__(
        self, contents: Contents, settings: Demonstrations, key: str, world: Translator
    ) -> None:
        spec, layout = world.action_spec, layout_of(world)
        width = layout.middle.shape[1] if layout else len(action_names(spec))
        if contents.widths[key] != width:
            raise contents.first.fault(
                f"{key} has a width of {contents.widths[key]}, but the simulator takes {width}",
                Reason.SCHEMA_MISMATCH,
            )
        if settings.action_range and len(spec.kinds) * len(spec.durations) > 1:
            message = "spec.demonstrations.actionRange: is only for actions that are all continuous"
            raise CilError(Reason.INVALID_SETTINGS, message)
        self.key, self.spec, self.layout, self.clip = key, spec, layout, settings.clip_actions
        self.bounds = given_bounds(settings.action_range, width) if settings.action_range else None

    def read(self, episode: Episode) -> Actions:
        rows = episode.columns[self.key]
        if self.bounds:
            low, high = self.bounds
            actions = unflatten_actions((2 * rows - high - low) / (high - low), self.spec)
        elif self.layout:
            actions = self.layout.actions_of(rows)
            if len(unknown := np.flatnonzero(actions.kind < 0)):
                raise episode.place.fault(
                    f"{self.key} is {_brief(rows[unknown[0]])} in frame {unknown[0]}, which is "
                    "none of the environment's actions"
                )
        else:
            actions = unflatten_actions(rows, self.spec)
        beyond = np.flatnonzero((np.abs(actions.coordinates) > _LIMIT).any(1))
        if len(beyond) and not self.clip:
            raise episode.place.fault(
                f"{self.key} is {_brief(rows[beyond[0]])} in frame {beyond[0]}, beyond the range "
                "of actions; set spec.demonstrations.clipActions if the environment clipped them, "
                "or actionRange if they have other units",
                Reason.INVALID_SETTINGS,
            )
        return Actions(actions.kind, actions.duration, actions.coordinates.clip(-1, 1))


def given_bounds(given: ActionRange, width: int) -> Bounds:
    low, high = np.array(given.low), np.array(given.high)
    if len(low) not in (1, width) or (low >= high).any():
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.demonstrations.actionRange: low and high need 1 or {width} numbers, and each "
            "high must be above its low",
        )
    return low * np.ones(width), high * np.ones(width)


def measured_bounds(recording: Recording, key: str) -> Bounds:
    """What each column spans."""
    width = recording.contents.widths[key]
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for episode in recording.episodes([key], []):
        rows = episode.columns[key]
        low, high = np.minimum(low, rows.min(0)), np.maximum(high, rows.max(0))
    return low, high


def recorded_choices(recording: Recording, key: str, bounds: Bounds) -> list[tuple[int, ...]]:
    """The different actions, if they are integers of so small a range that each is a choice."""
    if math.prod((bounds[1] - bounds[0] + 1).tolist()) > _MOST_CHOICES:
        return []
    episodes = recording.episodes([key], [])
    choices = {tuple(map(int, row)) for each in episodes for row in each.columns[key]}
    return sorted(choices) if len(choices) > 1 else []


def _brief(row: NDArray[Any]) -> str:
    return f"[{', '.join(f'{value:.4g}' for value in row[:16])}{', ...' * (len(row) > 16)}]"
