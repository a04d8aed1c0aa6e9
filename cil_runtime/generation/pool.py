"""Keeps Ray workers busy with a few units each, and replaces those that die or hang."""

import itertools
import logging
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets.manifest import DatasetIdentity
from cil_runtime.formats.fingerprints import differences
from cil_runtime.generation.cluster import Capacity
from cil_runtime.generation.plan import Unit
from cil_runtime.generation.slot import Assignment, Slot
from cil_runtime.generation.uploads import Update, Uploaded, Written
from cil_runtime.generation.worker import Worker, WorkerSettings, hung, replaying

log = logging.getLogger(__name__)

_MOST_LOSSES = 5
_SALVAGE_SECONDS = 5
_FIRST_NOTICE_SECONDS = 10
_NOTICE_GAP_SECONDS = 60
_COLOUR = re.compile(r"\x1b\[\d+m")


class WorkerPool:
    """Workers exist only while there is work for them, which is what Ray's autoscaler follows."""

    def __init__(
        self,
        settings: WorkerSettings,
        capacity: Capacity,
        scene_timeout: float,
        on_replacement: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._capacity = capacity
        self._scene_timeout = scene_timeout
        self._on_replacement = on_replacement
        # With task events, Ray sends the head a record of every call, for a dashboard.
        self._actor_class: Any = ray.remote(Worker).options(
            num_cpus=1, num_gpus=capacity.gpus_each, enable_task_events=False
        )
        self._slots: list[Slot] = []
        self._backlog: deque[Assignment] = deque()
        self._seconds_per_scene: dict[str, float] = {}
        self._failed_starts = self._hung_starts = 0
        self._next_notice = 0.0
        self._written: list[Written] = []
        self._retries = 0
        self.identity: DatasetIdentity | None = None
        """What every worker must make. Unless it is set, the first worker to start decides."""

    def describe(self) -> DatasetIdentity:
        while self.identity is None:
            self._resize(1)
            self._await_answers()
        return self.identity

    def check_stored(self, task: str) -> None:
        for _ in range(_MOST_LOSSES):
            self._resize(1)
            slot = self._slots[0]
            slot.check_stored(task)
            while slot in self._slots and slot.calls:
                self._await_answers()
            if slot in self._slots:
                return
        raise CilError(Reason.WORKER_LOST, f"workers keep dying or hanging {replaying(task)}")

    def run(self, units: Iterator[Unit]) -> Iterator[Update]:
        """Work through `units`, taking only a few of them ahead for each worker."""
        while True:
            # Idle workers come first.
            for slot in sorted(self._slots, key=lambda slot: len(slot.calls)):
                self._feed(slot, units)
            busy = sum(bool(slot.assignments) for slot in self._slots)
            # Keep one unit ready for each worker that has none, whether it is idle or starting.
            self._top_up(units, self._capacity.workers - busy)
            self._resize(min(busy + len(self._backlog), self._capacity.workers))
            yield self._update()
            if not self._slots:
                return
            self._await_answers()

    def salvage(self) -> Update:
        """After a failure, wait a little for word of the shards that were on their way."""
        writing = [slot for slot in self._slots if any(a.closed for a in slot.assignments)]
        with suppress(RayError):
            for slot in writing:
                slot.flush()
            owed = [call.answer for slot in writing for call in slot.calls]
            ready, _ = ray.wait(owed, num_returns=len(owed), timeout=_SALVAGE_SECONDS)
            for answer in ready:
                with suppress(RayError):
                    self._written += ray.get(answer).uploaded.written
        return self._update()

    def close(self) -> None:
        for slot in list(self._slots):
            self._remove(slot)

    def _update(self) -> Update:
        in_hand = sum(a.played - a.stored for slot in self._slots for a in slot.assignments)
        update = Update(self._written, self._retries, in_hand)
        self._written, self._retries = [], 0
        return update

    def _top_up(self, units: Iterator[Unit], wanted: int) -> None:
        while len(self._backlog) < wanted and (unit := next(units, None)):
            self._backlog.append(Assignment(unit))

    def _feed(self, slot: Slot, units: Iterator[Unit]) -> None:
        while slot.has_room and (assignment := slot.open_assignment or self._assign(slot, units)):
            lanes = (self.identity and self.identity.lanes) or 1
            slot.advance(assignment, self._seconds_per_scene.get(assignment.unit.task), lanes)
        if slot.assignments and not slot.calls:
            slot.flush()

    def _assign(self, slot: Slot, units: Iterator[Unit]) -> Assignment | None:
        self._top_up(units, 1)
        if not (self._backlog and slot.accepts(self._backlog[0])):
            return None
        slot.assignments.append(self._backlog.popleft())
        return slot.assignments[-1]

    def _resize(self, wanted: int) -> None:
        while len(self._slots) < wanted:
            self._slots.append(Slot(self._actor_class.remote(), self._settings))
        spare = [slot for slot in self._slots if not slot.assignments]
        for slot in spare[::-1][: len(self._slots) - wanted]:
            self._remove(slot)

    def _remove(self, slot: Slot) -> None:
        ray.kill(slot.actor)
        self._slots.remove(slot)

    def _await_answers(self) -> None:
        waiting = {slot.calls[0].answer: slot for slot in self._slots if slot.calls}
        ready, rest = ray.wait(list(waiting), timeout=0.5)
        if ready and rest:
            more, rest = ray.wait(rest, num_returns=len(rest), timeout=0)
            ready += more
        now = time.monotonic()
        for answer in ready:
            self._take_answer(waiting[answer])
        for slot in map(waiting.__getitem__, rest):
            if now - slot.since > slot.time_allowed(self._scene_timeout):
                self._give_up_on(slot)
        if not ready:
            self._explain_wait(now)

    def _explain_wait(self, now: float) -> None:
        unplaced = [
            slot.since for slot in self._slots if slot.calls and slot.calls[0].name == "place"
        ]
        if not unplaced or len(unplaced) < len(self._slots):
            return
        if now > max(min(unplaced) + _FIRST_NOTICE_SECONDS, self._next_notice):
            self._next_notice = now + _NOTICE_GAP_SECONDS
            gpus = self._capacity.gpus_each
            log.info(
                "waiting for Ray to start a worker, which needs 1 free CPU%s; the cluster has %g "
                "CPUs in all",
                f" and {gpus:g} of a GPU" if gpus else "",
                ray.cluster_resources().get("CPU", 0),
            )

    def _take_answer(self, slot: Slot) -> None:
        call = slot.calls[0]
        try:
            answer = ray.get(call.answer)
        except RayTaskError as error:
            if not isinstance(error.cause, CilError):
                raise
            if error.cause.reason is Reason.SIMULATOR_FAILED:
                log.error("on a worker: %s", _COLOUR.sub("", str(error)))
            raise error.cause from None
        except RayError as error:
            self._on_loss(slot, " ".join(str(error).split())[-600:])
            return
        slot.calls.popleft()
        slot.since = time.monotonic()
        if call.name == "start":
            self._on_start(answer)
        elif call.assignment:
            if call.scenes:
                call.assignment.played += len(call.scenes)
                self._seconds_per_scene[call.assignment.unit.task] = answer.seconds_per_scene
            self._on_uploaded(slot, answer.uploaded)

    def _on_start(self, identity: DatasetIdentity) -> None:
        self._failed_starts = self._hung_starts = 0
        self.identity = self.identity or identity
        if changed := differences(identity, self.identity):
            raise CilError(
                Reason.FINGERPRINT_MISMATCH,
                f"a worker would make different scenes than the rest: {'; '.join(changed)}",
            )

    def _on_uploaded(self, slot: Slot, uploaded: Uploaded) -> None:
        for setback in uploaded.setbacks:
            log.warning("%s; trying again", setback)
        self._retries += len(uploaded.setbacks) + uploaded.repeated_requests
        self._written += uploaded.written
        for written, each in itertools.product(uploaded.written, slot.assignments):
            if written.unit.task == each.unit.task and written.unit.indices[0] in each.unit.indices:
                each.stored += len(written.unit.indices)
        slot.assignments = [a for a in slot.assignments if a.stored < len(a.unit.indices)]

    def _give_up_on(self, slot: Slot) -> None:
        """The first silence may be the worker's fault. The same again is the simulator's."""
        call = slot.calls[0]
        again = False
        if call.name == "start":
            self._hung_starts += 1
            again = self._hung_starts > 1
        elif call.name == "play" and call.assignment:
            call.assignment.timeouts += 1
            again = call.assignment.timeouts > 1
        if again:
            raise hung(slot.activity, slot.time_allowed(self._scene_timeout))
        self._on_loss(slot, "it stopped answering")

    def _on_loss(self, slot: Slot, cause: str) -> None:
        self._remove(slot)
        for each in reversed(slot.assignments):
            self._backlog.appendleft(each)
            each.sent = each.played = each.stored = 0
            each.closed, each.scene_by_scene = False, True
        if blamed := slot.calls[0].assignment:
            blamed.losses += 1
            self._retries += 1
        else:
            self._failed_starts += 1
        # One lost node takes many starting workers with it, so each may be lost once.
        starts_failed = self._failed_starts >= _MOST_LOSSES * (len(self._slots) + 1)
        if starts_failed or (blamed and blamed.losses >= _MOST_LOSSES):
            raise CilError(
                Reason.WORKER_LOST,
                f"workers keep dying {slot.activity}; the simulator may be crashing, or short "
                f"of memory. The last time: {cause}",
            )
        log.warning("lost a worker %s, and will start another: %s", slot.activity, cause)
        self._on_replacement()
