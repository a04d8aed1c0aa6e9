"""A loop's stored record: begun by `cil run` or the first run, and added to by each round's run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.api.loop import LoopStatus, RoundResult
from cil_runtime.api.results import Evaluation, TrainingResult
from cil_runtime.datasets.manifest import CURRENT_KEY, DatasetManifest
from cil_runtime.formats.fingerprints import differences
from cil_runtime.formats.loops import (
    LOOP_KEY,
    LoopIdentity,
    LoopRecord,
    StoredRound,
    stage_folder,
)
from cil_runtime.loops.choice import best_of
from cil_runtime.loops.expansion import with_pruned
from cil_runtime.loops.pruning import delete_round
from cil_runtime.messages.rounds import RoundNote
from cil_runtime.runs.record import RECORD_KEY, is_run, parse_record
from cil_runtime.storage import Store, open_store


@dataclass
class Loop:
    """A stored loop, finished or not. A change is refused if another writer has made one since."""

    store: Store
    record: LoopRecord
    tag: str | None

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
            "evaluation": evaluation and Evaluation.model_validate(evaluation.to_json()),
            "history": history,
        }
        return status.model_copy(update=found)

    def put(self, result: RoundResult, keep: list[int] | None = None) -> None:
        """Add or amend a round. Earlier ones are deleted, but for the best and those in `keep`."""
        history = self.history
        earlier, later = history[: result.round - 1], history[result.round :]
        self.write([*earlier, result, *later])
        marked = with_pruned([*earlier, result], keep)
        if doomed := [new.round for old, new in zip(earlier, marked, strict=False) if new != old]:
            for number in doomed:
                delete_round(self.store, number)
            self.write([*marked, *later])

    def write(self, history: Sequence[RoundResult]) -> None:
        record = LoopRecord(
            identity=self.record.identity,
            best_round=best_of(history).round if history else None,
            history=tuple(map(StoredRound.of, history)),
        )
        data = record.model_dump_json(indent=1, exclude_none=True).encode()
        self.record, self.tag = record, self.store.write_if(LOOP_KEY, data, self.tag)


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
    location = note.loop_at(run_at)
    if location is None:
        return
    store = open_store(location)
    loop = begin_loop(store, note.identity)
    history = loop.history
    if len(history) < note.round - 1:
        raise CilError(
            Reason.DAMAGED_DATA,
            f"{store.url(LOOP_KEY)} lacks round {len(history) + 1}; restore it, or make the loop "
            "again, which finds its stored rounds",
        )
    if (
        len(history) >= note.round
        and history[note.round - 1].weights_digest == result.weights_digest
    ):
        # A loop that is made again on a cluster passes through its rounds again, pruned or not.
        own = history[note.round - 1].model_copy(update={"pruned": None})
    else:
        own = _round_result(store, note.round, result)
        if len(history) > note.round:
            loop.write(history[: note.round - 1])
    loop.put(own, note.keep)


def _round_result(store: Store, number: int, result: TrainingResult) -> RoundResult:
    key = f"{stage_folder(number, 'dataset')}/{CURRENT_KEY}"
    manifest = DatasetManifest.parse(store.read(key), store.url(key))
    own = {
        "round": number,
        "simulatorSteps": manifest.simulator_steps,
        "canFail": any(shard.can_fail for shard in manifest.shards) or None,
        "finishedAt": datetime.now(UTC),
    }
    return RoundResult.model_validate(result.to_json() | own, extra="ignore")
