"""Lets whatever takes a run take a loop too."""

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.formats.loops import LOOP_KEY, LoopRecord, stage_folder
from cil_runtime.storage import open_store


def resolve_run(location: Location) -> tuple[Location, LoopRecord | None]:
    """For a loop, the run of its best round and the loop's record. Anything else is unchanged."""
    store = open_store(location)
    if (stored := store.read_tagged(LOOP_KEY)) is None:
        return location, None
    loop = LoopRecord.parse(stored.data, store.url(LOOP_KEY))
    if loop.best_round is None:
        raise CilError(Reason.NOT_FOUND, f"the loop at {store.uri} has finished no round yet")
    return location.child(stage_folder(loop.best_round, "run")), loop
