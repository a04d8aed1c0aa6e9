"""Streams scenes in a known order, fetching shards ahead and keeping a bounded number of bytes."""

import dataclasses
import heapq
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from cil_runtime.datasets.scene import Scene
from cil_runtime.training.corpus import Corpus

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

    def stream(self, order: Sequence[int]) -> Generator[Scene]:
        """The scenes with these numbers, none of them repeated. One stream runs at a time."""
        never = len(order)
        due = np.full(len(self._corpus.frames), never)
        due[list(order)] = np.arange(never)
        furthest = [(-int(due[number]), number) for number in self._scenes]
        heapq.heapify(furthest)
        shard_of = self._corpus.shard_of
        loading: dict[int, Future[dict[int, tuple[Scene, int]]]] = {}
        ahead = 0
        with ThreadPoolExecutor(_SHARDS_IN_FLIGHT, thread_name_prefix="fetch") as pool:
            for position, number in enumerate(order):
                horizon = min(position + _SCENES_AHEAD, never)
                while ahead < horizon and len(loading) < _SHARDS_IN_FLIGHT:
                    shard = int(shard_of[order[ahead]])
                    if order[ahead] not in self._scenes and shard not in loading:
                        loading[shard] = pool.submit(self._load, shard)
                    ahead += 1
                if number not in self._scenes:
                    shard = int(shard_of[number])
                    loaded = loading.pop(shard).result() if shard in loading else self._load(shard)
                    for other in loaded.keys() - self._scenes.keys():
                        self._scenes[other] = loaded[other]
                        self.size += loaded[other][1]
                        heapq.heappush(furthest, (-int(due[other]), other))
                scene = self._scenes[number][0]
                due[number] = never
                heapq.heappush(furthest, (-never, number))
                while self.size > self._capacity:
                    if evicted := self._scenes.pop(heapq.heappop(furthest)[1], None):
                        self.size -= evicted[1]
                yield scene

    def _load(self, shard: int) -> dict[int, tuple[Scene, int]]:
        return {number: (scene, _size(scene)) for number, scene in self._corpus.read(shard).items()}


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes + _ARRAY_OVERHEAD
    return sum(map(_size, vars(value).values())) if dataclasses.is_dataclass(value) else 0
