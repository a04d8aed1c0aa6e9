"""Keeps Ray workers busy with one unit each, and replaces those that die or hang.

A unit is played in slices of about a second, each one call. That gives steady progress, and a
deadline that holds even when a simulator never lets its own process run Python again.
"""

import logging
import re
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.fingerprints import differences
from cil_runtime.datasets.manifest import Identity
from cil_runtime.generation.cluster import Capacity
from cil_runtime.generation.plan import Unit
from cil_runtime.generation.worker import Worker, WorkerSettings, Written

log = logging.getLogger(__name__)

_SLICE_SECONDS = 1.0
# A slice this late is played again scene by scene, to learn which scene it is that hangs.
_LATE_SLICE_SECONDS = 60
# Added to the scene timeout for starting a simulator and for an upload, which take their own time.
_SLACK_SECONDS = 120
_MOST_SETBACKS = 5
_COLOUR = re.compile(r"\x1b\[\d+m")


@dataclass
class _Assignment:
    unit: Unit
    losses: int = 0
    failed_uploads: int = 0


@dataclass
class _Slot:
    """One actor, with the calls that it has yet to answer. Without any, it is idle."""

    actor: Any
    calls: deque[tuple[str, Any]]
    since: float
    assignment: _Assignment | None = None
    playing: range = range(0)
    played: int = 0


class Update(NamedTuple):
    """What has happened since the last one."""

    written: list[tuple[Unit, Written]]
    retries: int
    scenes_in_hand: int
    """Played, but not yet written."""


class WorkerPool:
    """Workers exist only while there is work for them, which is what Ray's autoscaler follows."""

    def __init__(self, settings: WorkerSettings, capacity: Capacity, scene_timeout: float) -> None:
        self._settings = settings
        self._capacity = capacity
        self._scene_timeout = scene_timeout
        self._actor_class: Any = ray.remote(num_cpus=1, num_gpus=capacity.gpus_each)(Worker)
        self._slots: list[_Slot] = []
        self._backlog: deque[_Assignment] = deque()
        self._seconds_per_scene: dict[str, float] = {}
        self._failed_starts = 0
        self._written: list[tuple[Unit, Written]] = []
        self._retries = 0
        self.identity: Identity | None = None
        """What every worker must make. Unless it is set, the first worker to start decides."""

    def describe(self) -> Identity:
        while self.identity is None:
            self._resize(1)
            self._await_answers()
        return self.identity

    def run(self, units: Iterator[Unit]) -> Iterator[Update]:
        """Work through `units`, taking no more of them ahead than there are workers."""
        while True:
            self._top_up(units)
            self._hand_out()
            busy = sum(slot.assignment is not None for slot in self._slots)
            self._resize(min(busy + len(self._backlog), self._capacity.workers))
            in_hand = sum(slot.played for slot in self._slots)
            update = Update(self._written, self._retries, in_hand)
            self._written, self._retries = [], 0
            yield update
            if not self._slots:
                return
            self._await_answers()

    def close(self) -> None:
        for slot in list(self._slots):
            self._remove(slot)

    def _top_up(self, units: Iterator[Unit]) -> None:
        # One unit in waiting for each worker that has none, be it idle or yet to start.
        free = self._capacity.workers - sum(slot.assignment is not None for slot in self._slots)
        while len(self._backlog) < free and (unit := next(units, None)):
            self._backlog.append(_Assignment(unit))

    def _hand_out(self) -> None:
        for slot in self._slots:
            if self._backlog and not slot.calls:
                slot.assignment = self._backlog.popleft()
                self._play_next(slot, slot.assignment)

    def _resize(self, wanted: int) -> None:
        while len(self._slots) < wanted:
            actor = self._actor_class.remote()
            # Waiting for a node has no deadline here. The clock starts when "placed" is answered.
            calls = [("placed", actor.__ray_ready__.remote())]
            calls.append(("start", actor.start.remote(self._settings)))
            self._slots.append(_Slot(actor, deque(calls), time.monotonic()))
        spare = [slot for slot in self._slots if slot.assignment is None]
        for slot in spare[::-1][: len(self._slots) - wanted]:
            self._remove(slot)

    def _remove(self, slot: _Slot) -> None:
        ray.kill(slot.actor)
        self._slots.remove(slot)

    def _play_next(self, slot: _Slot, assignment: _Assignment) -> None:
        unit = assignment.unit
        pace = None if assignment.losses else self._seconds_per_scene.get(unit.task)
        count = max(1, int(_SLICE_SECONDS / pace)) if pace else 1
        slot.playing = unit.indices[slot.played : slot.played + count]
        slot.calls.append(("play", slot.actor.play.remote(unit.task, slot.playing)))
        if slot.playing.stop == unit.indices.stop:
            slot.calls.append(("write", slot.actor.write.remote(unit)))
        slot.since = time.monotonic()

    def _await_answers(self) -> None:
        waiting = {slot.calls[0][1]: slot for slot in self._slots if slot.calls}
        ready, rest = ray.wait(list(waiting), timeout=0.5)
        if ready and rest:
            more, rest = ray.wait(rest, num_returns=len(rest), timeout=0)
            ready += more
        now = time.monotonic()
        for call in ready:
            self._take_answer(waiting[call])
        for slot in map(waiting.__getitem__, rest):
            if now - slot.since > self._time_allowed(slot):
                self._give_up_on(slot)

    def _take_answer(self, slot: _Slot) -> None:
        name, call = slot.calls[0]
        try:
            answer = ray.get(call)
        except RayTaskError as error:
            self._on_error(slot, error)
            return
        except RayError as error:
            self._on_loss(slot, " ".join(str(error).split())[-600:])
            return
        slot.calls.popleft()
        slot.since = time.monotonic()
        if name == "start":
            self._on_start(answer)
        elif name == "play" and slot.assignment:
            self._seconds_per_scene[slot.assignment.unit.task] = answer
            slot.played += len(slot.playing)
            if not slot.calls:
                self._play_next(slot, slot.assignment)
        elif name == "write" and slot.assignment:
            self._written.append((slot.assignment.unit, answer))
            self._retries += answer.repeated_requests
            slot.assignment, slot.played = None, 0

    def _on_start(self, identity: Identity) -> None:
        self._failed_starts = 0
        self.identity = self.identity or identity
        if changed := differences(identity, self.identity):
            raise CilError(
                Reason.FINGERPRINT_MISMATCH,
                f"a worker would make different scenes than the rest: {'; '.join(changed)}",
            )

    def _on_error(self, slot: _Slot, error: RayTaskError) -> None:
        cause, assignment = error.cause, slot.assignment
        if not isinstance(cause, CilError):
            raise error
        if assignment and slot.calls[0][0] == "write" and cause.reason.retryable:
            # The worker still has its scenes, which a new attempt would have to play again.
            assignment.failed_uploads += 1
            if assignment.failed_uploads < _MOST_SETBACKS:
                log.warning("%s; trying again", cause)
                slot.calls[0] = ("write", slot.actor.write.remote(assignment.unit))
                slot.since = time.monotonic()
                self._retries += 1
                return
        if cause.reason is Reason.SIMULATOR_FAILED:
            log.error("on a worker: %s", _COLOUR.sub("", str(error)))
        raise cause from None

    def _time_allowed(self, slot: _Slot) -> float:
        name = slot.calls[0][0]
        if name == "placed":
            return float("inf")
        if name != "play":
            return self._scene_timeout + _SLACK_SECONDS
        if len(slot.playing) > 1:
            return min(self._scene_timeout, _LATE_SLICE_SECONDS) + _SLICE_SECONDS
        return self._scene_timeout

    def _give_up_on(self, slot: _Slot) -> None:
        name = slot.calls[0][0]
        if name == "start" or (name == "play" and len(slot.playing) == 1):
            raise CilError(
                Reason.SIMULATOR_FAILED,
                f"the simulator hung {_activity(slot)}: no answer in "
                f"{self._time_allowed(slot):.0f} s. If it is only slow, raise sceneTimeoutSeconds",
            )
        self._on_loss(slot, "it stopped answering")

    def _on_loss(self, slot: _Slot, cause: str) -> None:
        self._remove(slot)
        if assignment := slot.assignment:
            assignment.losses += 1
            self._backlog.appendleft(assignment)
            self._retries += 1
        else:
            self._failed_starts += 1
        # One lost node takes many starting workers with it, so they are allowed a loss each.
        starts_failed = self._failed_starts >= _MOST_SETBACKS * (len(self._slots) + 1)
        if starts_failed or (assignment and assignment.losses >= _MOST_SETBACKS):
            raise CilError(
                Reason.WORKER_LOST,
                f"workers keep dying {_activity(slot)}; the simulator may be crashing, or short "
                f"of memory. The last time: {cause}",
            )
        log.warning("lost a worker %s, and will start another: %s", _activity(slot), cause)


def _activity(slot: _Slot) -> str:
    if slot.assignment is None:
        return "while starting"
    unit = slot.assignment.unit
    if slot.calls[0][0] == "write":
        return f"while writing task {unit.task!r}, {_scenes(unit.indices)}"
    return f"in task {unit.task!r}, {_scenes(slot.playing)}"


def _scenes(indices: range) -> str:
    return f"scene {indices[0]}" if len(indices) == 1 else f"scenes {indices[0]} to {indices[-1]}"
