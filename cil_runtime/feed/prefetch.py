"""Makes windows and moves them to the device on another thread, while earlier ones are used."""

import dataclasses
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import torch
from torch import Tensor

from cil_runtime.feed.collation import Window


class Prefetched(Iterator[Window]):
    """The windows of some blocks, in order. An error is raised when its block is due.

    A `DataLoader` reads ahead only in other processes, which would lose the feed's cache.
    """

    def __init__(self, blocks: Iterator[list[Window]], pool: Executor) -> None:
        self._blocks, self._pool = blocks, pool
        self._pending = self._ask()
        self._ready: deque[Window] = deque()
        self._waited = 0.0

    def __next__(self) -> Window:
        if not self._ready:
            asked = time.perf_counter()
            self._ready.extend(self._pending.result())
            self._waited += time.perf_counter() - asked
            self._pending = self._ask()
        if not self._ready:
            raise StopIteration
        return self._ready.popleft()

    def take_waited(self) -> float:
        """The seconds by which windows were late, since the last call."""
        waited, self._waited = self._waited, 0.0
        return waited

    def _ask(self) -> Future[list[Window]]:
        return self._pool.submit(next, self._blocks, [])


@contextmanager
def prefetched(blocks: Generator[list[Window]], device: torch.device) -> Iterator[Prefetched]:
    moved = ([to_device(window, device) for window in block] for block in blocks)
    with closing(blocks), ThreadPoolExecutor(1, thread_name_prefix="feed") as pool:
        yield Prefetched(blocks if device.type == "cpu" else moved, pool)


def to_device(value: Any, device: torch.device) -> Any:
    """A batch on a GPU. From pinned memory, the copy joins the GPU's queue and doesn't wait."""
    if isinstance(value, Tensor):
        # Pinning would otherwise start the first GPU on this thread, whichever is the rank's.
        with torch.cuda.device(device):
            return value.pin_memory().to(device, non_blocking=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value)(*(to_device(each, device) for each in vars(value).values()))
    if isinstance(value, dict):
        return {name: to_device(each, device) for name, each in value.items()}
    if isinstance(value, tuple):
        return type(value)(*(to_device(each, device) for each in value))
    return value
