"""Stores a worker's shards in the background, so that its simulator never waits for storage."""

import time
from concurrent import futures
from typing import NamedTuple

from cil_runtime.api.errors import CilError
from cil_runtime.datasets.manifest import Shard
from cil_runtime.datasets.shards import EncodedShard
from cil_runtime.generation.plan import Unit
from cil_runtime.storage import Store

_MOST_TRIES = 5
_THREADS = 3


class Written(NamedTuple):
    """A shard that is durable in the store, and the unit or the part of one that it holds."""

    unit: Unit
    shard: Shard
    upload_seconds: float
    draw_seconds: float = 0.0


class Uploaded(NamedTuple):
    """What has become of the uploads since the driver last asked."""

    written: list[Written]
    setbacks: list[str]
    """The failure of each upload that is being tried again."""
    repeated_requests: int


class Update(NamedTuple):
    """What has happened in a pool of workers since its last update."""

    written: list[Written]
    retries: int
    scenes_in_hand: int
    """Played, but not yet written."""


class _Upload(NamedTuple):
    unit: Unit
    encoded: EncodedShard
    tries: int


class Uploader:
    """It holds whatever it is given until that is stored, so the caller bounds the backlog."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._threads = futures.ThreadPoolExecutor(_THREADS, "upload")
        self._under_way: dict[futures.Future[float], _Upload] = {}
        self._counted_retries = store.retries
        self._written: list[Written] = []
        self._setbacks: list[str] = []

    def begin(self, unit: Unit, encoded: EncodedShard, tries: int = 1) -> None:
        self._under_way[self._threads.submit(self._write, encoded)] = _Upload(unit, encoded, tries)

    def collect(self, *, wait: bool = False) -> Uploaded:
        """Begin again those that failed, or raise. With `wait`, let each finish its try first."""
        self._settle(wait=wait)
        counted, self._counted_retries = self._counted_retries, self._store.retries
        uploaded = Uploaded(self._written, self._setbacks, self._counted_retries - counted)
        self._written, self._setbacks = [], []
        return uploaded

    def drain(self) -> None:
        """Wait until every shard is stored. The next `collect` returns them."""
        while self._under_way:
            self._settle(wait=True)

    def _settle(self, *, wait: bool) -> None:
        for future in [each for each in self._under_way if wait or each.done()]:
            unit, encoded, tries = self._under_way.pop(future)
            try:
                seconds = future.result(), encoded.draw_seconds
                self._written.append(Written(unit, encoded.shard, *seconds))
            except CilError as error:
                if not error.reason.retryable or tries == _MOST_TRIES:
                    raise
                self._setbacks.append(error.message)
                self.begin(unit, encoded, tries + 1)

    def _write(self, encoded: EncodedShard) -> float:
        began = time.monotonic()
        self._store.write(encoded.shard.key, encoded.data)
        if encoded.shard.pictures:
            self._store.write(encoded.shard.pictures.key, encoded.pictures)
        return time.monotonic() - began
