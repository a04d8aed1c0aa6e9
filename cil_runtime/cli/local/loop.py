"""Takes a loop through its rounds on this machine, as the operator would."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.loop import LoopStatus, RoundResult
from cil_runtime.api.resources import CILLoop, CILTrainingRun, Key, Resource
from cil_runtime.api.status import Cause, Phase, Status, StatusReason
from cil_runtime.cli.local.status import status_of
from cil_runtime.loops.choice import best_of, describe_round
from cil_runtime.loops.expansion import Expansion, expand
from cil_runtime.loops.rounds import build_round, goes_online, identity_of, outside_inputs
from cil_runtime.loops.stored import Loop, begin_loop, find_loop
from cil_runtime.messages.report import Report
from cil_runtime.messages.rounds import round_note
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.storage import open_store

log = logging.getLogger(__name__)

RunStage = Callable[[Resource], Report]
RunOnline = Callable[[Callable[[Reporter, str | None], None]], None]
"""Makes attempts at some work, which is given a reporter and the address of a Ray cluster."""


class LocalLoop:
    """Finished rounds are read from the loop's stored record, and never started again."""

    def __init__(self, loop: CILLoop) -> None:
        self._loop = loop
        self._statuses: dict[Key, Status] = {}
        self._failure: Cause | None = None
        self._begun = False
        self._stored: Loop | None = None

    def run(self, run_stage: RunStage, run_online: RunOnline) -> None:
        self._begun = True
        try:
            self._play(run_stage, run_online)
        except CilError as error:
            self._failure = Cause(reason=error.reason, message=error.message)
            raise
        except KeyboardInterrupt:
            self._failure = Cause(reason=Reason.INTERRUPTED, message="stopped by a signal")
            raise

    def require_current(self) -> None:
        """If another writer has gone ahead, that explains any failure, and a retry can't help."""
        if self._stored:
            self._stored.require_current()

    def status(self) -> LoopStatus:
        expansion = expand(self._loop, dict(self._statuses))
        if self._failure:
            expansion = Expansion(expansion.status, Phase.FAILED, self._failure)
        elif not (self._begun or self._loop.spec.suspend):
            waiting = "A resource before it has not finished."
            cause = Cause(reason=StatusReason.QUEUED, message=waiting)
            expansion = Expansion(LoopStatus(), Phase.PENDING, cause)
        return expansion.status_at(generation=1, now=datetime.now(UTC))

    def _play(self, run_stage: RunStage, run_online: RunOnline) -> None:
        # Without a Secret, storage falls to boto3's own credential chain.
        place = self._loop.spec.storage.model_copy(update={"credentials_secret": None})
        store = open_store(place)
        online = goes_online(self._loop)
        if found := find_loop(store):
            online &= found.record.identity.online
            pinned = LoopStatus(recipe_version=found.record.identity.recipe_version)
            self._loop = self._loop.model_copy(update={"status": pinned})
        stored = self._stored = begin_loop(store, identity_of(self._loop, online=online))
        status = self._take_up(stored)
        if status.history and status.best_round:
            log.info("%s: %d round(s) are stored already", self._loop.key, len(status.history))
            from cil_runtime.loops.finished import confirm_rounds
            from cil_runtime.ranks import limit_threads

            limit_threads()
            confirm_rounds(stored)
            self._take_up(stored)
            if not online and outside_inputs(self._loop) and not status.history[0].pruned:
                # The first round's fingerprints cover them, so it is refused if one was replaced.
                for first in build_round(self._loop, 1):
                    run_stage(_unannotated(first))
        if online:
            run_online(partial(self._play_online, stored))
        began = time.monotonic()
        while stage := expand(self._loop, self._statuses).stage:
            report = run_stage(_unannotated(stage))
            stored.require_current()
            if not isinstance(stage, CILTrainingRun):
                self._statuses[stage.key] = status_of(stage, report)
                continue
            self._statuses, note, ended = {}, round_note(stage), time.monotonic()
            assert note and report.training
            stored.add_run(note, report.training, ended - began)
            best, began = self._take_up(stored).best_round, ended
            log.info("%s: %s", self._loop.key, describe_round(stored.history[-1], best))

    def _play_online(self, stored: Loop, reporter: Reporter, ray_address: str | None) -> None:
        from cil_runtime.online.loop import play_loop

        try:
            play_loop(self._loop, stored, reporter, ray_address=ray_address, on_round=self._show)
        finally:
            stored.require_current()
            self._take_up(stored)

    def _show(self, history: list[RoundResult]) -> None:
        status = LoopStatus(history=list(history), best_round=best_of(history).round)
        self._loop = self._loop.model_copy(update={"status": status})

    def _take_up(self, stored: Loop) -> LoopStatus:
        if (finished := len(stored.record.history)) > (self._loop.spec.rounds or finished):
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.rounds is {self._loop.spec.rounds}, but {stored.store.uri} already has "
                f"{finished} rounds; ask for at least that, or use another storage.uri",
            )
        status = stored.status()
        self._loop = self._loop.model_copy(update={"status": status})
        return status


def _unannotated(stage: Resource) -> Resource:
    """Without its note a run doesn't write the loop's record, which has one writer here."""
    metadata = stage.metadata.model_copy(update={"annotations": None})
    return stage.model_copy(update={"metadata": metadata})
