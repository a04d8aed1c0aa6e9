"""A store in a local or mounted folder, durable against a crash at any point."""

import errno
import fcntl
import io
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.storage.store import Entry, Store, Tagged, checksum

_REASONS: dict[int | None, Reason] = {
    errno.EACCES: Reason.ACCESS_DENIED,
    errno.EPERM: Reason.ACCESS_DENIED,
    errno.EROFS: Reason.ACCESS_DENIED,
    errno.ENOTDIR: Reason.INVALID_SETTINGS,
    errno.EISDIR: Reason.INVALID_SETTINGS,
    errno.EEXIST: Reason.INVALID_SETTINGS,
    errno.ENAMETOOLONG: Reason.INVALID_SETTINGS,
}


class FolderStore(Store):
    """Its own locks and unfinished writes have names that start with a dot, and aren't listed."""

    def __init__(self, root: Path) -> None:
        self._root = Path(os.path.abspath(root))
        self.uri = str(self._root)
        self._swept: set[Path] = set()

    def child(self, folder: str) -> Store:
        return FolderStore(self._path(folder))

    def check_access(self) -> None:
        with _classified("list", self._root), suppress(FileNotFoundError):
            os.scandir(self._root).close()

    def read_tagged(self, key: str) -> Tagged | None:
        path = self._path(key)
        with _classified("read", path), suppress(FileNotFoundError):
            data = path.read_bytes()
            return Tagged(data, checksum(data))
        return None

    def write(self, key: str, data: bytes) -> None:
        with self._replacing(key, io.BytesIO(data)) as replace:
            replace()

    def write_file(self, key: str, source: Path) -> None:
        with source.open("rb") as file, self._replacing(key, file) as replace:
            replace()

    @contextmanager
    def local_copy(self, key: str) -> Iterator[Path | None]:
        path = self._path(key)
        with _classified("read", path):
            yield path if path.exists() else None

    def write_if(self, key: str, data: bytes, tag: str | None) -> str:
        # The kernel releases this lock when its holder dies. NFS wants the file writable.
        with (
            self._replacing(key, io.BytesIO(data)) as replace,
            self._path(key).with_name(".cil.lock").open("ab") as lock,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._compare(key, data, tag) is None:
                replace()
        return checksum(data)

    def list(self, folder: str = "") -> Iterator[Entry]:
        top = self._path(folder.rstrip("/")) if folder else self._root
        with _classified("list", top):
            return iter(sorted(self._walk(top)))

    def delete(self, key: str) -> None:
        path = self._path(key)
        with _classified("delete", path):
            path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return Path(self.url(key))

    @contextmanager
    def _replacing(self, key: str, source: BinaryIO) -> Iterator[Callable[[], object]]:
        """Puts the bytes on the disk, and gives the call that puts them at `key`."""
        path = self._path(key)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        with _classified("write", path), ExitStack() as stack:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.parent not in self._swept:
                self._swept.add(path.parent)
                _remove_abandoned_writes(path.parent)
            file = stack.enter_context(partial.open("xb"))
            stack.callback(partial.unlink, missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_EX)
            shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
            yield lambda: partial.replace(path)
            # Or a power cut could keep a later file, such as a manifest, and lose this one.
            stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            os.fsync(folder)

    def _walk(self, top: Path) -> Iterator[Entry]:
        with suppress(FileNotFoundError):
            for path in top.iterdir():
                if path.name.startswith("."):
                    continue
                if path.is_dir():
                    yield from self._walk(path)
                else:
                    with suppress(FileNotFoundError):
                        yield Entry(path.relative_to(self._root).as_posix(), path.stat().st_size)


def _remove_abandoned_writes(folder: Path) -> None:
    """A live writer holds a lock on its unfinished file, from before the first byte."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError), partial.open("r+b") as file:
            facts = os.fstat(file.fileno())
            if facts.st_size or facts.st_mtime < time.time() - 60:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                partial.unlink()


@contextmanager
def _classified(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = _REASONS.get(error.errno, Reason.STORAGE_UNAVAILABLE)
        raise CilError(reason, f"can't {verb} {path}: {error.strerror}") from error
