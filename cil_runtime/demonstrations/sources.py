"""Opens whichever kind of recording a location holds."""

from collections.abc import Iterator
from contextlib import contextmanager

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.demonstrations.lerobot import INFO_KEY, LeRobot
from cil_runtime.demonstrations.recording import Recording
from cil_runtime.demonstrations.robomimic import open_robomimic
from cil_runtime.storage import Store, open_store

_HDF5 = (".hdf5", ".h5", ".hdf")


@contextmanager
def open_recording(location: Location, subset: str | None = None) -> Iterator[Recording]:
    uri = location.uri.rstrip("/")
    if uri.lower().endswith(_HDF5) or (location.path and location.path.is_file()):
        if location.path:
            folder, name = str(location.path.parent), location.path.name
        else:
            folder, _, name = uri.rpartition("/")
        store = open_store(location.model_copy(update={"uri": folder}))
    else:
        store = open_store(location)
        if info := store.read_tagged(INFO_KEY):
            if subset:
                message = "spec.demonstrations.subset: is for HDF5 files, and this is LeRobot's"
                raise CilError(Reason.INVALID_SETTINGS, message)
            yield LeRobot(store, info.data)
            return
        name = _only_hdf5_file(store)
    with store.local_copy(name) as path:
        if path is None:
            message = f"spec.demonstrations.uri: {store.url(name)} does not exist"
            raise CilError(Reason.NOT_FOUND, message)
        with open_robomimic(path, store.url(name), subset) as recording:
            yield recording


def _only_hdf5_file(store: Store) -> str:
    keys = [entry.key for entry in store.list() if entry.key.lower().endswith((*_HDF5, INFO_KEY))]
    if len(keys) == 1 and not keys[0].endswith(INFO_KEY):
        return keys[0]
    below = ", ".join(key.removesuffix(f"/{INFO_KEY}") for key in keys[:10])
    raise CilError(
        Reason.NOT_FOUND,
        f"spec.demonstrations.uri: {store.uri} is neither a LeRobot folder, with {INFO_KEY}, nor "
        f"one HDF5 file{f'; name one of those in it: {below}' if keys else ''}",
    )
