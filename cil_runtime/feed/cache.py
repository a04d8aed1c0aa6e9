"""Streams scenes in a known order, fetching shards ahead and keeping a bounded number of bytes."""

import dataclasses
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import Scene
from cil_runtime.feed.corpus import Corpus, Fetched

T = TypeVar("T")

_SHARDS_IN_FLIGHT = 8
_SCENES_AHEAD = 512
# What Python spends on an array's header, which is most of a short scene's.
_ARRAY_OVERHEAD = 200


class SceneCache(Generic[T]):
    """Holds what `prepare` makes of each scene, and evicts those that are needed furthest ahead."""

    def __init__(self, corpus: Corpus, capacity: int, prepare: Callable[[Scene], T]) -> None:
        self._corpus, self._capacity, self._prepare = corpus, capacity, prepare
        self._scenes: dict[int, T] = {}
        self.sizes = np.zeros(len(corpus.frames), np.int64)
        """The bytes that are held of each scene."""

    def stream(self, uses: Sequence[Sequence[int]]) -> Generator[dict[int, T]]:
        """The scenes with each list of numbers. One stream runs at a time.

        A scene stays from its first use to its last, even where that exceeds the capacity.
        """
        last_use = {number: turn for turn, numbers in enumerate(uses) for number in numbers}
        order, shard_of = list(last_use), self._corpus.shard_of
        due = np.full(len(shard_of), len(order))
        due[order] = np.arange(len(order))
        loading: dict[int, Future[Fetched]] = {}
        ahead = 0
        with ThreadPoolExecutor(_SHARDS_IN_FLIGHT, thread_name_prefix="fetch") as pool:
            for turn, numbers in enumerate(uses):
                for number in numbers:
                    horizon = min(due[number] + _SCENES_AHEAD, len(order))
                    while ahead < horizon and len(loading) < _SHARDS_IN_FLIGHT:
                        shard = shard_of[order[ahead]]
                        if order[ahead] not in self._scenes and shard not in loading:
                            loading[shard] = pool.submit(self._corpus.fetch, shard)
                        ahead += 1
                    if number not in self._scenes:
                        shard = shard_of[number]
                        fetched = loading.pop(shard, None) or pool.submit(self._corpus.fetch, shard)
                        self._admit(shard, fetched.result())
                        self._evict(due, now=due[number])
                yield {number: self._scenes[number] for number in numbers}
                due[[number for number in numbers if last_use[number] == turn]] = len(order)

    def _admit(self, shard: int, data: Fetched) -> None:
        # Decoding stays on this thread. On the fetching threads it would take hundreds of
        # megabytes, as Arrow's allocator and the C library's each keep a heap for every thread.
        for number, scene in self._corpus.decode(shard, data).items():
            if number not in self._scenes:
                self._scenes[number] = self._prepare(scene)
                self.sizes[number] = _size(self._scenes[number])

    def _evict(self, due: NDArray[np.int64], now: int) -> None:
        if self.sizes.sum() > self._capacity:
            held = np.flatnonzero(self.sizes)
            held = held[due[held].argsort()]
            for number in held[(self.sizes[held].cumsum() > self._capacity) & (due[held] > now)]:
                del self._scenes[number]
                self.sizes[number] = 0


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        files = filter(None, value.flat) if value.dtype == object else ()
        return value.nbytes + _ARRAY_OVERHEAD + sum(map(len, files))
    return sum(map(_size, vars(value).values())) if dataclasses.is_dataclass(value) else 0
