"""A loop's stored record: begun by `cil run` or the first run, and added to by each round's run."""

import os
import socket
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.api.loop import LoopStatus, RoundResult
from cil_runtime.api.results import Baseline, Evaluation, TrainingResult
from cil_runtime.datasets.manifest import CURRENT_KEY, DatasetManifest
from cil_runtime.formats.fingerprints import differences
from cil_runtime.formats.loops import (
    LOOP_KEY,
    LoopIdentity,
    LoopRecord,
    StoredRound,
    stage_folder,
)
from cil_runtime.formats.results import StoredBaseline
from cil_runtime.loops.choice import best_of
from cil_runtime.loops.expansion import with_pruned
from cil_runtime.loops.pruning import delete_round
from cil_runtime.messages.rounds import RoundNote
from cil_runtime.runs.record import RECORD_KEY, is_run, parse_record
from cil_runtime.storage import Conflict, Store, open_store
from cil_runtime.storage.fenced import Fenced


class Loop:
    """A stored loop, finished or not. A change is refused if another writer has made one since.

    That includes any change to a round's files through `store`.
    """

    def __init__(self, store: Store, record: LoopRecord, tag: str | None) -> None:
        self._store, self.record, self._tag = store, record, tag
        self.store: Store = Fenced(store, self._hold)
        now = datetime.now(UTC).isoformat()
        self._writer = f"process {os.getpid()} on {socket.gethostname()}, since {now}"
        self.stale: dict[int, str | None] = {}
        """For each round that was checked, why its stored evaluation no longer holds."""
        self.on_write: Callable[[], object] = lambda: None
        """Is called after each change of the record."""

    @property
    def history(self) -> list[RoundResult]:
        return [RoundResult.model_validate(each.to_json()) for each in self.record.history]

    def status(self) -> LoopStatus:
        """What the finished rounds amount to."""
        status = LoopStatus(recipe_version=self.record.identity.recipe_version)
        if not (history := self.history):
            return status
        best = best_of(history)
        run = self.store.child(stage_folder(best.round, "run"))
        evaluation = parse_record(run, run.read(RECORD_KEY)).result.evaluation
        found = {
            "round": len(history),
            "best_round": best.round,
            "policy_uri": run.url("policy"),
            "weights_digest": best.weights_digest,
            "validation": best.validation,
            "evaluation": evaluation
            and Evaluation(**evaluation.to_json(), stale=self.stale.get(best.round)),
            "baseline": self.record.baseline and Baseline(**self.record.baseline.to_json()),
            "history": history,
        }
        # The rounds' defaults depend on these. The latest round is never pruned.
        key = f"{stage_folder(len(history), 'dataset')}/{CURRENT_KEY}"
        if self.record.identity.recipe_version > 1 and (stored := self.store.read_tagged(key)):
            manifest = DatasetManifest.parse(stored.data, self.store.url(key))
            found["search"] = any(shard.search for shard in manifest.shards) or None
            found["tasks"] = len(manifest.identity.recipe.tasks)
        return status.model_copy(update=found)

    def add_run(
        self, note: RoundNote, result: TrainingResult, seconds: float | None = None
    ) -> None:
        """Add the round that a run has finished. Doing it again changes nothing."""
        history, number = self.history, note.round
        if len(history) < number - 1:
            raise CilError(
                Reason.DAMAGED_DATA,
                f"{self.store.url(LOOP_KEY)} lacks round {len(history) + 1}; restore it, or make "
                "the loop again, which finds its stored rounds",
            )
        if len(history) >= number and history[number - 1].weights_digest == result.weights_digest:
            # A loop that is made again on a cluster passes through its rounds again, pruned or not.
            own = history[number - 1].model_copy(update={"pruned": None})
        elif len(history) > number:
            raise CilError(
                Reason.FINGERPRINT_MISMATCH,
                f"{self.store.uri} has {len(history)} rounds that follow from another round "
                f"{number} than this one, and stays as {self.record.writer or 'it was'} left it",
            )
        else:
            own = _round_result(self.store, number, result, seconds)
        self.put(own, note.keep)

    def put(
        self, result: RoundResult, keep: list[int] | None = None, baseline: Baseline | None = None
    ) -> None:
        """Add or amend a round. Earlier ones are deleted, but for the best and those in `keep`."""
        history = self.history
        earlier, later = history[: result.round - 1], history[result.round :]
        self.write([*earlier, result, *later], baseline)
        marked = with_pruned([*earlier, result], keep)
        if doomed := [new.round for old, new in zip(earlier, marked, strict=False) if new != old]:
            for number in doomed:
                delete_round(self._store, number)
            self.write([*marked, *later])

    def write(self, history: Sequence[RoundResult], baseline: Baseline | None = None) -> None:
        """A baseline is compared with the best round, and is kept while that stays the same."""
        best = best_of(history).round if history else None
        kept = self.record.baseline if best == self.record.best_round else None
        record = LoopRecord(
            identity=self.record.identity,
            best_round=best,
            baseline=StoredBaseline.of(baseline) if baseline else kept,
            history=tuple(map(StoredRound.of, history)),
            writer=self._writer,
        )
        data = record.model_dump_json(indent=1, exclude_none=True).encode()
        try:
            self.record, self._tag = record, self._store.write_if(LOOP_KEY, data, self._tag)
        except Conflict:
            self.require_current()
            raise
        self.on_write()

    def require_current(self) -> None:
        """Raise if another writer has changed the record since this one read or wrote it."""
        found = find_loop(self._store)
        if found is None or found._tag == self._tag:
            return
        if found.record.writer == self._writer:
            # A write that seemed to fail had gone through.
            self.record, self._tag = found.record, found._tag
            return
        # What this writer has added to a round that was pruned meanwhile would stay for ever.
        for late in found.history[len(self.record.history) :][:1]:
            if late.pruned:
                delete_round(self._store, late.round)
        raise Conflict(
            Reason.CONCURRENT_WRITER,
            f"another writer has taken over the loop at {self.store.uri}: "
            f"{found.record.writer or 'an earlier release'}. It has stored "
            f"{len(found.record.history)} round(s)",
        )

    def _hold(self) -> None:
        self.require_current()
        if self.record.writer != self._writer:
            self.write(self.history)


def find_loop(store: Store) -> Loop | None:
    stored = store.read_tagged(LOOP_KEY)
    return stored and Loop(store, LoopRecord.parse(stored.data, store.url(LOOP_KEY)), stored.tag)


def begin_loop(store: Store, identity: LoopIdentity) -> Loop:
    """Create the record, or check that the stored one is of the loop that is asked for."""
    loop = find_loop(store)
    if loop is None:
        if is_run(store) or store.read_tagged(CURRENT_KEY):
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.storage.uri: {store.uri} holds a dataset or a run; give the loop a place of "
                "its own",
            )
        loop = Loop(store, LoopRecord(identity=identity), None)
        loop.write([])
    if changes := differences(loop.record.identity, identity):
        raise CilError(
            Reason.FINGERPRINT_MISMATCH,
            f"{store.uri} holds another loop: {'; '.join(changes)}. Choose another "
            "spec.storage.uri, or restore the settings",
        )
    return loop


def record_round(note: RoundNote, run_at: Location, result: TrainingResult) -> None:
    """Add a finished run to its loop's record, and prune. Doing it again changes nothing."""
    if location := note.loop_at(run_at):
        begin_loop(open_store(location), note.identity).add_run(note, result)


def _round_result(
    store: Store, number: int, result: TrainingResult, seconds: float | None
) -> RoundResult:
    key = f"{stage_folder(number, 'dataset')}/{CURRENT_KEY}"
    manifest = DatasetManifest.parse(store.read(key), store.url(key))
    own = {
        "round": number,
        "seconds": seconds,
        "simulatorSteps": manifest.simulator_steps,
        "canFail": any(shard.can_fail for shard in manifest.shards) or None,
        "finishedAt": datetime.now(UTC),
    }
    return RoundResult.model_validate(result.to_json() | own, extra="ignore")
