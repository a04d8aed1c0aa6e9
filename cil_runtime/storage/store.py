"""The contract that every kind of storage keeps."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple, cast

from cil_runtime.api.errors import CilError, Reason


class Missing(CilError):
    """The store answered that a key holds nothing. A failure to ask is never this."""


class Conflict(CilError):
    """A conditional write found that someone else wrote first, and changed nothing."""


class Deleted(Conflict):
    """A conditional write found that the file it was to replace is gone."""


class Tagged(NamedTuple):
    """A file's bytes, and the tag that `write_if` takes to replace exactly them."""

    data: bytes
    tag: str


class Entry(NamedTuple):
    """A file in a listing."""

    key: str
    size: int


def checksum(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


class Store(ABC):
    """Files named by `/`-separated keys. A write is seen whole or not at all. Thread-safe."""

    uri: str

    @property
    def retries(self) -> int:
        """How many requests have been repeated after a passing failure."""
        return 0

    def url(self, key: str) -> str:
        """A key's full address."""
        # Keys are read from stored manifests, which must not lead a reader outside the store.
        if any(part in {"", ".", ".."} for part in key.split("/")):
            raise CilError(Reason.DAMAGED_DATA, f"{key!r} is not the name of a file in {self.uri}")
        return f"{self.uri}/{key}"

    def read(self, key: str) -> bytes:
        found = self.read_tagged(key)
        if found is None:
            raise Missing(Reason.NOT_FOUND, f"{self.url(key)} does not exist")
        return found.data

    def read_checked(self, key: str, expected: str) -> bytes:
        """Read a file that must exist and have the `checksum` that was recorded for it."""
        found = self.read_tagged(key)
        self._require(key, found and checksum(found.data), expected)
        return cast(Tagged, found).data

    @contextmanager
    def open_checked(self, key: str, expected: str) -> Iterator[Path]:
        """Like `read_checked`, for a file too large for memory: its path on a local disk."""
        with self.local_copy(key) as path:
            self._require(key, file_checksum(path) if path else None, expected)
            yield cast(Path, path)

    def _require(self, key: str, found: str | None, expected: str) -> None:
        if found is None:
            raise CilError(Reason.DAMAGED_DATA, f"{self.url(key)} is missing")
        if found != expected:
            raise CilError(
                Reason.DAMAGED_DATA, f"{self.url(key)} is damaged: its checksum does not match"
            )

    def _compare(self, key: str, data: bytes, tag: str | None) -> str | None:
        """None if the file has `tag`; its tag if it holds `data` already; else `Conflict`."""
        found = self.read_tagged(key)
        if (found.tag if found else None) == tag:
            return None
        if found is None:
            raise Deleted(Reason.STORAGE_UNAVAILABLE, f"{self.url(key)} was deleted while in use")
        if found.data != data:
            raise Conflict(Reason.CONCURRENT_WRITER, f"another writer has changed {self.url(key)}")
        return found.tag

    @abstractmethod
    def child(self, folder: str) -> "Store":
        """The store of the keys under `folder`."""

    @abstractmethod
    def check_access(self) -> None:
        """Fail if the place can't be reached or listed. Writes nothing."""

    @abstractmethod
    def read_tagged(self, key: str) -> Tagged | None:
        """The file and its tag, or None if the store says that it doesn't exist."""

    @abstractmethod
    def write(self, key: str, data: bytes) -> None:
        """Create or replace a file."""

    @abstractmethod
    def write_file(self, key: str, source: Path) -> None:
        """Like `write`, from a local file that is never in memory whole."""

    @abstractmethod
    def local_copy(self, key: str) -> AbstractContextManager[Path | None]:
        """The file on a local disk, or None if the store says that it doesn't exist."""

    @abstractmethod
    def write_if(self, key: str, data: bytes, tag: str | None) -> str:
        """Replace the file that has `tag`, or with None create one, and return the new tag.

        Raises `Conflict` otherwise. Finding these very bytes already there is a success, since a
        repeated request can run into its own first try.
        """

    @abstractmethod
    def list(self, folder: str = "") -> Iterator[Entry]:
        """Every file under `folder`, at any depth, in key order."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove a file, if it exists."""
