"""Files under a folder or an S3 prefix, behind one contract."""

from pathlib import Path

from cil_runtime.api.location import Location
from cil_runtime.storage.folder import FolderStore
from cil_runtime.storage.store import (
    Conflict,
    Deleted,
    Entry,
    Missing,
    Store,
    Tagged,
    checksum,
    file_checksum,
)

__all__ = [
    "Conflict",
    "Deleted",
    "Entry",
    "Missing",
    "Store",
    "Tagged",
    "checksum",
    "file_checksum",
    "open_store",
]


def open_store(location: Location | str | Path) -> Store:
    """The store at a location. Nothing is read or written until it is used."""
    if not isinstance(location, Location):
        location = Location(uri=str(location))
    if location.path is None:
        # Importing boto3 takes a good part of a second, which a folder shouldn't cost.
        from cil_runtime.storage.s3 import S3Store

        return S3Store.connect(location)
    return FolderStore(location.path)
