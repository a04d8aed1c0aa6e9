"""Rank 0's writes to a run, ordered so that a kill at any point leaves a whole checkpoint."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.episodes import EPISODES_KEY, EpisodeLog
from cil_runtime.formats.results import StoredResult
from cil_runtime.model.store import FOLDER as POLICY_FOLDER
from cil_runtime.runs.checkpoint import Checkpoint, Header, read_header
from cil_runtime.runs.curves import FOLDER as CURVES_FOLDER
from cil_runtime.runs.curves import Point, Stage, drop_curves_after, write_curves
from cil_runtime.runs.record import (
    RECORD_KEY,
    RunRecord,
    StoredCheckpoint,
    Validation,
    parse_record,
)
from cil_runtime.storage import Store, file_checksum

log = logging.getLogger(__name__)

_FOLDER = "checkpoints"
_LATER_FOLDERS = (CURVES_FOLDER, POLICY_FOLDER)
_NAME = re.compile(rf"{_FOLDER}/step-(\d+)-[0-9a-f]+\.safetensors")


class RunWriter:
    """Changes `run.json` only from the version it last saw, so of two writers one is stopped."""

    def __init__(self, store: Store, keep: int) -> None:
        self._store = store
        self._keep = keep
        self._tag: str | None = None
        self.track: Callable[[Point], None] = lambda point: None
        """Is given each point of the validations and of the evaluation."""

    def read(self) -> RunRecord | None:
        stored = self._store.read_tagged(RECORD_KEY)
        # Another attempt may have begun since that read. It writes the record first, so read again.
        if stored is None and any(any(self._store.list(each)) for each in _LATER_FOLDERS):
            stored = self._store.read_tagged(RECORD_KEY)
            if stored is None:
                raise CilError(
                    Reason.DAMAGED_DATA,
                    f"{self._store.url(RECORD_KEY)} is missing, but other files of a run are "
                    "there; restore it, or use an empty prefix",
                )
        if stored is None:
            return None
        self._tag = stored.tag
        return parse_record(self._store, stored.data)

    def save(self, record: RunRecord, checkpoint: Checkpoint, result: StoredResult) -> RunRecord:
        """Write the file, point at it, publish its curves, and only then delete older ones."""
        step = checkpoint.header.step
        with checkpoint.written() as path:
            digest, size = file_checksum(path), path.stat().st_size
            # With the hash in the name, a writer about to lose can't replace the winner's file.
            key = f"{_FOLDER}/step-{step:09d}-{digest.removeprefix('sha256:')[:12]}.safetensors"
            self._store.write_file(key, path)
        stored = StoredCheckpoint(step=step, key=key, size=size, checksum=digest)
        record = self._switch(record, checkpoints=(*record.checkpoints, stored), result=result)
        write_curves(self._store, checkpoint.header.points, "training")
        self._delete_unlisted(record)
        return record

    def validated(self, record: RunRecord, validation: Validation) -> RunRecord:
        values = {
            "validation/loss": validation.loss,
            "validation/success_rate": validation.success_rate,
            "validation/mean_return": validation.mean_return,
        }
        self._write_point(validation.step, values, "validation")
        return self._switch(record, validations=(*record.validations, validation))

    def finish(
        self, record: RunRecord, result: StoredResult, played: EpisodeLog | None, owner: str | None
    ) -> RunRecord:
        # Another writer may have finished during the evaluation, and its files must stay.
        record = self._switch(record)
        if played:
            self._store.write(EPISODES_KEY, played.model_dump_json(exclude_none=True).encode())
        if evaluation := result.evaluation:
            values = {
                "evaluation/success_rate": evaluation.success_rate,
                "evaluation/expert_success_rate": evaluation.expert_success_rate,
                "evaluation/mean_return": evaluation.mean_return,
            }
            self._write_point(record.total_steps, values, "evaluation")
        record = self._switch(record, result=result, finished=True, finished_by=owner)
        self._delete_unlisted(record)
        return record

    def recover(self, record: RunRecord) -> RunRecord:
        """Go back to the latest checkpoint that is whole, and end the curves at its step."""
        whole, latest = self._drop_damaged(record, lambda left: left.checkpoints[-1])
        if whole.checkpoints != record.checkpoints:
            record = self._switch(
                whole,
                validations=tuple(each for each in record.validations if each.step <= latest.step),
                result=StoredResult(step=latest.step),
            )
        drop_curves_after(self._store, latest.step)
        write_curves(self._store, latest.points, "training")
        return record

    def choose(self, record: RunRecord) -> RunRecord:
        """Make sure that the chosen checkpoint is a whole one."""
        whole, _ = self._drop_damaged(record, lambda left: left.chosen_checkpoint)
        return record if whole.checkpoints == record.checkpoints else self._switch(whole)

    @contextmanager
    def noticing_deletion(self, *, clear: bool) -> Iterator[None]:
        """If the work fails because the run was deleted, say so.

        `clear` removes what this attempt has written since, which the next would take for damage.
        """
        try:
            yield
        except CilError as error:
            deleted = False
            with suppress(CilError):
                deleted = self._store.read_tagged(RECORD_KEY) is None
            if not deleted:
                raise
            for folder in _LATER_FOLDERS if clear else ():
                for entry in list(self._store.list(folder)):
                    self._store.delete(entry.key)
            raise CilError(
                Reason.STORAGE_UNAVAILABLE,
                f"{self._store.uri} was deleted during training; the next attempt starts again",
            ) from error

    def _drop_damaged(
        self, record: RunRecord, pick: Callable[[RunRecord], StoredCheckpoint]
    ) -> tuple[RunRecord, Header]:
        """Forget checkpoints until the one that is picked is whole. No others are read."""
        first_damage = None
        while True:
            stored = pick(record)
            try:
                return record, read_header(self._store, stored)
            except CilError as error:
                if error.reason is not Reason.DAMAGED_DATA:
                    raise
                first_damage = first_damage or error
                if not (left := tuple(each for each in record.checkpoints if each != stored)):
                    raise first_damage from None
                log.warning("%s; going on without that checkpoint", error)
                record = record.model_copy(update={"checkpoints": left})

    def _write_point(self, step: int, values: dict[str, float | None], stage: Stage) -> None:
        if known := {tag: value for tag, value in values.items() if value is not None}:
            point = Point(step=step, values=known)
            write_curves(self._store, [point], stage)
            self.track(point)

    def _switch(self, record: RunRecord, **changes: Any) -> RunRecord:
        record = record.model_copy(update=changes)
        # Until the last validation is in, any validated checkpoint may still be the one chosen.
        wanted = {record.chosen_step} if record.finished else {v.step for v in record.validations}
        wanted |= {each.step for each in record.checkpoints[-self._keep :]}
        kept = tuple(each for each in record.checkpoints if each.step in wanted)
        record = record.model_copy(update={"checkpoints": kept})
        data = record.model_dump_json(indent=1, exclude_none=True).encode()
        self._tag = self._store.write_if(RECORD_KEY, data, self._tag)
        return record

    def _delete_unlisted(self, record: RunRecord) -> None:
        """Later steps are spared: they may belong to a writer that has just taken over."""
        listed = {each.key for each in record.checkpoints}
        for entry in list(self._store.list(_FOLDER)):
            match = _NAME.fullmatch(entry.key)
            if match and entry.key not in listed and int(match[1]) <= record.checkpoints[-1].step:
                self._store.delete(entry.key)
