"""Streams scenes in a known order, fetching shards ahead and keeping a bounded number of bytes."""

import dataclasses
import heapq
from collections.abc import Container, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from cil_runtime.datasets.scene import Pictures, Scene
from cil_runtime.feed.corpus import Corpus, Fetched

_SHARDS_IN_FLIGHT = 8
_SCENES_AHEAD = 512
# What Python spends on an array's header, which is most of a short scene's.
_ARRAY_OVERHEAD = 200


class SceneCache:
    """Since the order is known, what is evicted is always the scene needed furthest ahead."""

    def __init__(self, corpus: Corpus, capacity: int) -> None:
        self._corpus = corpus
        self._capacity = capacity
        self._scenes: dict[int, tuple[Scene, int]] = {}
        self.size = 0

    def stream(self, order: Sequence[int], held: Container[int] = ()) -> Generator[Scene]:
        """The scenes with these numbers, none of them repeated. One stream runs at a time.

        Those that the caller still holds count against the capacity, even once they are evicted.
        """
        never = len(order)
        due = np.full(len(self._corpus.frames), never)
        due[list(order)] = np.arange(never)
        furthest = [(-int(due[number]), number) for number in self._scenes]
        heapq.heapify(furthest)
        shard_of = self._corpus.shard_of
        loading: dict[int, Future[Fetched]] = {}
        lent: dict[int, int] = {}
        ahead = 0
        with ThreadPoolExecutor(_SHARDS_IN_FLIGHT, thread_name_prefix="fetch") as pool:
            for position, number in enumerate(order):
                horizon = min(position + _SCENES_AHEAD, never)
                while ahead < horizon and len(loading) < _SHARDS_IN_FLIGHT:
                    shard = int(shard_of[order[ahead]])
                    if order[ahead] not in self._scenes and shard not in loading:
                        loading[shard] = pool.submit(self._corpus.fetch, shard)
                    ahead += 1
                if number not in self._scenes:
                    shard = int(shard_of[number])
                    fetched = loading.pop(shard, None) or pool.submit(self._corpus.fetch, shard)
                    for other in self._admit(shard, fetched.result()):
                        heapq.heappush(furthest, (-int(due[other]), other))
                scene, size = self._scenes[number]
                lent = {other: each for other, each in lent.items() if other in held}
                room = self._capacity - sum(n for o, n in lent.items() if o not in self._scenes)
                due[number] = never
                heapq.heappush(furthest, (-never, number))
                while self.size > max(room, 0):
                    other = heapq.heappop(furthest)[1]
                    if evicted := self._scenes.pop(other, None):
                        self.size -= evicted[1]
                        room -= lent.get(other, 0)
                lent[number] = size
                yield scene

    def _admit(self, shard: int, data: Fetched) -> list[int]:
        """Add the shard's scenes that aren't here yet, and return their numbers.

        Decoding stays on this thread. On the fetching threads it would take hundreds of megabytes,
        as Arrow's allocator and the C library's each keep a heap for every thread.
        """
        scenes = self._corpus.decode(shard, data)
        new = [number for number in scenes if number not in self._scenes]
        for number in new:
            self._scenes[number] = scenes[number], _size(scenes[number])
            self.size += self._scenes[number][1]
        return new


def _size(value: object) -> int:
    if isinstance(value, Pictures):
        return value.size
    if isinstance(value, np.ndarray):
        return value.nbytes + _ARRAY_OVERHEAD
    return sum(map(_size, vars(value).values())) if dataclasses.is_dataclass(value) else 0
