"""Makes windows and moves them to the device on another thread, while earlier ones are used."""

import dataclasses
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from cil_runtime.feed.collation import Window

_BLOCKS_AHEAD = 2


class Prefetched:
    """The windows of some blocks, in order. An error is raised when its block is due."""

    def __init__(
        self, blocks: Generator[list[Window]], device: torch.device, pool: ThreadPoolExecutor
    ) -> None:
        self._blocks, self._device, self._pool = blocks, device, pool
        self._stream = torch.Stream(device) if device.type == "cuda" else None
        self._pending = deque(pool.submit(self._make) for _ in range(_BLOCKS_AHEAD))
        self._ready: deque[Window] = deque()
        self._waited = 0.0

    def __iter__(self) -> "Prefetched":
        return self

    def __next__(self) -> Window:
        if not self._ready:
            asked = time.perf_counter()
            self._ready.extend(self._pending.popleft().result())
            self._waited += time.perf_counter() - asked
            self._pending.append(self._pool.submit(self._make))
        if not self._ready:
            raise StopIteration
        return self._ready.popleft()

    def take_waited(self) -> float:
        """The seconds by which windows were late, since the last call."""
        waited, self._waited = self._waited, 0.0
        return waited

    def _make(self) -> list[Window]:
        block = next(self._blocks, [])
        if self._stream is not None:
            with self._stream:
                block = [to_device(window, self._device) for window in block]
            self._stream.synchronize()
        return block


def to_device(value: Any, device: torch.device) -> Any:
    """A batch on a GPU, copied from pinned memory on the current stream."""
    if isinstance(value, Tensor):
        moved = value.pin_memory().to(device, non_blocking=True)
        # Its memory must not be reused while the step, on the default stream, still reads it.
        moved.record_stream(torch.cuda.default_stream(device))
        return moved
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value)(*(to_device(each, device) for each in vars(value).values()))
    if isinstance(value, dict):
        return {name: to_device(each, device) for name, each in value.items()}
    if isinstance(value, tuple):
        return type(value)(*(to_device(each, device) for each in value))
    return value


@contextmanager
def prefetched(blocks: Generator[list[Window]], device: torch.device) -> Iterator[Prefetched]:
    pool = ThreadPoolExecutor(1, thread_name_prefix="feed")
    try:
        yield Prefetched(blocks, device, pool)
    finally:
        pool.shutdown(cancel_futures=True)
        blocks.close()
