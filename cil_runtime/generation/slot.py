"""The driver's view of one worker: the units that it holds, and the calls that it owes.

A unit is played in slices of about a second, each one call. That gives steady progress, and a
deadline that holds even when a simulator never lets its own process run Python again.
"""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from cil_runtime.generation.plan import Unit
from cil_runtime.generation.worker import SLACK_SECONDS, WorkerSettings, replaying
from cil_runtime.simulators.seeds import scenes_named

_SLICE_SECONDS = 1.0
# A slice that takes this many times too long is played again by another worker.
_LATE_FACTOR = 60
# One being played, one queued behind it, and two on their way to a slow store.
_MOST_UNITS = 4


@dataclass(eq=False)
class Assignment:
    """A unit, and how far its present worker has got."""

    unit: Unit
    sent: int = 0
    played: int = 0
    stored: int = 0
    closed: bool = False
    """The worker has been told to write it."""
    scene_by_scene: bool = False
    """It was on a lost worker. Played alone, scene by scene, it shows what is to blame."""
    losses: int = 0
    timeouts: int = 0


class Call(NamedTuple):
    """One that is yet to be answered. An actor runs its calls in order."""

    name: Literal["place", "start", "check", "play", "write"]
    answer: Any
    assignment: Assignment | None = None
    scenes: range = range(0)
    expected_seconds: float | None = None
    lanes: int = 1
    checked_task: str | None = None

    @property
    def is_brief(self) -> bool:
        return self.expected_seconds is not None and self.expected_seconds <= _SLICE_SECONDS


class Slot:
    """Without calls it is idle, and without assignments it can be spared."""

    def __init__(self, actor: Any, settings: WorkerSettings) -> None:
        self.actor = actor
        self.assignments: list[Assignment] = []
        # Waiting for a node has no deadline here. The clock starts when "place" is answered.
        self.calls = deque([Call("place", actor.__ray_ready__.remote())])
        self.calls.append(Call("start", actor.start.remote(settings)))
        self.since = time.monotonic()

    @property
    def has_room(self) -> bool:
        """A call queued behind a brief one hides the round trip, and keeps no work from others."""
        return not self.calls or (len(self.calls) == 1 and self.calls[0].is_brief)

    @property
    def open_assignment(self) -> Assignment | None:
        return next((each for each in self.assignments if not each.closed), None)

    def accepts(self, assignment: Assignment) -> bool:
        if not self.assignments:
            return True
        alone = assignment.scene_by_scene or self.assignments[0].scene_by_scene
        return not alone and len(self.assignments) < _MOST_UNITS

    def advance(self, assignment: Assignment, pace: float | None, lanes: int = 1) -> None:
        """Send the assignment's next call.

        `pace` is the seconds that a scene of its task takes, and `lanes` are played at once.
        """
        unit = assignment.unit
        pace = None if assignment.scene_by_scene else pace
        lanes = 1 if assignment.scene_by_scene else lanes
        count = lanes * (max(1, int(_SLICE_SECONDS / pace / lanes)) if pace else 1)
        scenes = unit.indices[assignment.sent : assignment.sent + count]
        assignment.sent += len(scenes)
        call = Call("play", None, assignment, scenes, pace * len(scenes) if pace else None, lanes)
        if not scenes:
            assignment.closed = True
            self._send(Call("write", self.actor.write.remote(unit), assignment))
        elif scenes == unit.indices and call.is_brief:
            assignment.closed = True
            self._send(call._replace(answer=self.actor.play_and_write.remote(unit)))
        else:
            self._send(call._replace(answer=self.actor.play.remote(unit, scenes)))

    def check_stored(self, task: str) -> None:
        self._send(Call("check", self.actor.check_stored.remote(task), checked_task=task))

    def flush(self) -> None:
        self._send(Call("write", self.actor.flush.remote(), self.assignments[0]))

    def time_allowed(self, scene_timeout: float) -> float:
        """For the call that is running, counted from `since`."""
        call = self.calls[0]
        if call.name == "place":
            return float("inf")
        if call.name != "play":
            return scene_timeout + SLACK_SECONDS
        scene_timeout *= min(call.lanes, len(call.scenes))
        if call.expected_seconds is None:
            return scene_timeout
        late = _LATE_FACTOR * max(call.expected_seconds, _SLICE_SECONDS)
        return min(scene_timeout, late) + _SLICE_SECONDS

    @property
    def activity(self) -> str:
        call = self.calls[0]
        if call.assignment is None:
            return replaying(call.checked_task) if call.checked_task else "while starting"
        unit = call.assignment.unit
        if call.name == "write":
            return f"while writing task {unit.task!r}, {scenes_named(unit.indices)}"
        return f"in task {unit.task!r}, {scenes_named(call.scenes)}"

    def _send(self, call: Call) -> None:
        if not self.calls:
            self.since = time.monotonic()
        self.calls.append(call)
