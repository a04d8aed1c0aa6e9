"""Which scenes remain to be simulated, cut into shards. Planning simulates nothing."""

import bisect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cil_runtime.datasets.manifest import Shard


class Unit(NamedTuple):
    """The work of one shard. A repair names the damaged shard that it must reproduce."""

    task: str
    indices: range
    repairs: Shard | None = None


class Coverage:
    """Shards that share no scene, in manifest order."""

    def __init__(self, shards: Iterable[Shard] = ()) -> None:
        self.shards = list(shards)

    def overlapping(self, task: str, indices: range) -> list[Shard]:
        start = bisect.bisect_right(self.shards, (task, indices.start), key=_end)
        return self.shards[
            start : bisect.bisect_left(self.shards, (task, indices.stop), key=_start)
        ]

    def add(self, shard: Shard) -> None:
        bisect.insort(self.shards, shard, key=_start)

    def gaps(self, task: str, indices: range) -> Iterator[range]:
        """The runs of `indices` that no shard holds."""
        cursor = indices.start
        for shard in self.overlapping(task, indices):
            if cursor < shard.first_scene:
                yield range(cursor, shard.first_scene)
            cursor = shard.indices.stop
        if cursor < indices.stop:
            yield range(cursor, indices.stop)


def plan_units(
    coverage: Coverage, tasks: Iterable[str], scenes_per_task: int, scenes_per_shard: int
) -> Iterator[Unit]:
    """The missing scenes, lazily, so that those another generator commits meanwhile are left out.

    Shards end at multiples of their size, so that any two attempts cut the same ones.
    """
    for task in tasks:
        for start in range(0, scenes_per_task, scenes_per_shard):
            block = range(start, min(start + scenes_per_shard, scenes_per_task))
            for gap in coverage.gaps(task, block):
                yield Unit(task, gap)


def _start(shard: Shard) -> tuple[str, int]:
    return shard.task, shard.first_scene


def _end(shard: Shard) -> tuple[str, int]:
    return shard.task, shard.indices.stop
