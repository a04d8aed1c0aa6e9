"""Opens whatever a command's URI holds."""

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.datasets import Dataset, is_dataset, open_dataset
from cil_runtime.loops.stored import Loop, find_loop
from cil_runtime.runs.record import Run, is_run, open_run
from cil_runtime.storage import open_store


def open_stored(location: Location) -> Dataset | Run | Loop:
    """The dataset, the run or the loop at `location`, finished or not."""
    store = open_store(location)
    if is_run(store):
        return open_run(location)
    if is_dataset(store):
        return open_dataset(location, unfinished=True)
    if loop := find_loop(store):
        return loop
    raise CilError(
        Reason.NOT_FOUND,
        f"no dataset, run or loop at {store.uri}; give a resource's spec.storage.uri",
    )
