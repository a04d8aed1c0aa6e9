"""Makes windows and moves them to the device on another thread, while earlier ones are used."""

import dataclasses
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import torch
from torch import Tensor

from cil_runtime.cores import usable_cores
from cil_runtime.feed.collation import Window

# Opening a picture holds the GIL, which more threads would only wait for.
_MOST_THREADS = 8


def decoding_threads(device: torch.device) -> int:
    """For a GPU, this rank's share of the pod's cores, less the one that drives the GPU."""
    if device.type == "cpu":
        return 1
    share = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return min(max(share - 1, 1), _MOST_THREADS)


def prefetched(blocks: Generator[list[Window]], device: torch.device) -> Generator[Window]:
    """The windows of some blocks, in order. An error is raised when its block is due.

    A `DataLoader` reads ahead only in other processes, which would lose the feed's cache.
    """

    def next_block() -> list[Window]:
        block = next(blocks, [])
        return block if device.type == "cpu" else [to_device(each, device) for each in block]

    with closing(blocks), ThreadPoolExecutor(1, thread_name_prefix="feed") as pool:
        pending = pool.submit(next_block)
        while block := pending.result():
            pending = pool.submit(next_block)
            yield from block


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
