"""A store that a writer can change only while it holds a fencing token."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from cil_runtime.storage.store import Conflict, Entry, Store, Tagged


class Fenced(Store):
    """`hold` raises once another writer has taken over.

    A writer may stall just after asking, so each write is also conditional on what the file held
    before it asked. It then can't replace anything that the next writer has stored.
    """

    def __init__(self, store: Store, hold: Callable[[], None]) -> None:
        self._store, self._hold, self.uri = store, hold, store.uri

    def write(self, key: str, data: bytes) -> None:
        while True:
            found = self.read_tagged(key)
            self._hold()
            with suppress(Conflict):
                self._store.write_if(key, data, found.tag if found else None)
                return

    def write_file(self, key: str, source: Path) -> None:
        self.write(key, source.read_bytes())

    def write_if(self, key: str, data: bytes, tag: str | None) -> str:
        self._hold()
        try:
            return self._store.write_if(key, data, tag)
        except Conflict:
            self._hold()
            raise

    def delete(self, key: str) -> None:
        self._hold()
        self._store.delete(key)

    def child(self, folder: str) -> Store:
        return Fenced(self._store.child(folder), self._hold)

    def check_access(self) -> None:
        self._store.check_access()

    def read_tagged(self, key: str) -> Tagged | None:
        return self._store.read_tagged(key)

    def local_copy(self, key: str) -> AbstractContextManager[Path | None]:
        return self._store.local_copy(key)

    def list(self, folder: str = "") -> Iterator[Entry]:
        return self._store.list(folder)
