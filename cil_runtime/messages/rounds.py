"""What a loop tells the run of each round, which keeps the loop's stored record.

The operator has no access to storage, so it can neither write that record nor prune.
"""

from pydantic import ValidationError

from cil_runtime.api.base import Struct
from cil_runtime.api.location import Location
from cil_runtime.api.resources import CILTrainingRun
from cil_runtime.formats.loops import LoopIdentity, stage_folder

ROUND_ANNOTATION = "cil.dev/round-note"


class RoundNote(Struct):
    """Travels as an annotation of the run, and then in its job."""

    round: int
    identity: LoopIdentity
    keep: list[int] | None = None
    """The earlier rounds that stay, as the best one does. Absent, all stay."""

    def loop_at(self, run: Location) -> Location | None:
        """The loop's storage, if `run` is where that loop has this round's run."""
        prefix = run.uri.removesuffix(f"/{stage_folder(self.round, 'run')}")
        return None if prefix == run.uri else run.model_copy(update={"uri": prefix})


def round_note(run: CILTrainingRun) -> RoundNote | None:
    """None for a run that is no loop's round, such as a copy of one that is stored elsewhere."""
    try:
        note = RoundNote.model_validate_json((run.metadata.annotations or {})[ROUND_ANNOTATION])
    except (KeyError, ValidationError):
        return None
    return note if note.loop_at(run.spec.storage) else None
