"""The lane plan as samplers for any `DataLoader`, with one lane for each rank."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Sampler

from cil_runtime.sampling.balance import Unit, check_streams, take_units
from cil_runtime.sampling.lanes import plan_lanes


class SceneSequentialSampler(Sampler[int]):
    """Yields whole scenes, each in order, and equally many samples on every rank.

    `scene_groups` maps each scene to its sample indices, and must be the same on every rank, order
    included. A rank pads by replaying its scenes from their start, up to a multiple of
    `pad_to_multiple`; a rank with none borrows one. `scene_starts` and `padding` flag each
    position of the current epoch.
    """

    scene_starts: NDArray[np.bool_]
    padding: NDArray[np.bool_]

    def __init__(
        self,
        scene_groups: Mapping[Any, Sequence[int]],
        num_replicas: int = 1,
        rank: int = 0,
        seed: int = 0,
        shuffle_scenes: bool = True,
        pad_to_multiple: int = 1,
    ) -> None:
        if not 0 <= rank < num_replicas:
            raise ValueError(
                f"rank must be from 0 to num_replicas - 1, got {rank=}, {num_replicas=}"
            )
        if pad_to_multiple < 1:
            raise ValueError(f"pad_to_multiple must be at least 1, got {pad_to_multiple}")
        self.num_replicas = num_replicas
        self.rank = rank
        self.seed = seed
        self.shuffle_scenes = shuffle_scenes
        self.pad_to_multiple = pad_to_multiple
        self._samples = list(scene_groups.values())
        self._lengths = np.fromiter(map(len, self._samples), dtype=np.int64)
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Switch to that epoch's order. Every rank must pass the same number."""
        plan = plan_lanes(
            self._lengths,
            self.num_replicas,
            seed=self.seed,
            epoch=epoch,
            shuffle=self.shuffle_scenes,
        )
        length = math.ceil(plan.length / self.pad_to_multiple) * self.pad_to_multiple
        own = plan.scenes_of(self.rank)
        played = own if len(own) or not length else plan.scenes[[self.rank % len(plan.scenes)]]
        self.epoch = epoch
        self._played: list[int] = played.tolist()
        once = np.zeros(self._lengths[played].sum(), dtype=np.bool_)
        once[self._lengths[played].cumsum() - self._lengths[played]] = True
        self.scene_starts = np.resize(once, length)
        self.padding = np.arange(length) >= self._lengths[own].sum()

    def __len__(self) -> int:
        return len(self.padding)

    def __iter__(self) -> Iterator[int]:
        return map(int, self._play(self._samples))

    def _play(self, scenes: Sequence[Sequence[Any]]) -> Iterator[Any]:
        """This epoch's walk over any per-sample values."""
        endless = (scenes[scene] for scene in itertools.cycle(self._played))
        return itertools.islice(itertools.chain.from_iterable(endless), len(self))


class UnitBalancedSampler(SceneSequentialSampler):
    """A `SceneSequentialSampler` over scenes that `balance_units` has evened out.

    A block is one unit of every stream. Where each stream's units are all of one size, the length
    is a whole number of blocks, of `block_size` samples; otherwise `block_size` is 1.
    """

    def __init__(
        self,
        scene_units: Mapping[Any, Sequence[Unit]],
        streams: Sequence[str],
        anchor: str,
        num_replicas: int = 1,
        rank: int = 0,
        seed: int = 0,
        shuffle_scenes: bool = True,
        pad_to_multiple: int = 1,
    ) -> None:
        check_streams(streams, anchor)
        self.streams = tuple(streams)
        taken = [list(take_units(units, streams, anchor)) for units in scene_units.values()]
        self.skipped_scenes = sum(not scene for scene in taken)
        sizes = {(name, len(samples)) for scene in taken for name, samples in scene}
        self.block_size = sum(size for _, size in sizes) if len(sizes) == len(streams) else 1
        self._names = [[name for name, samples in scene for _ in samples] for scene in taken]
        groups = {
            number: [index for _, samples in scene for index in samples]
            for number, scene in enumerate(taken)
        }
        super().__init__(groups, num_replicas, rank, seed, shuffle_scenes, pad_to_multiple)
        self.pad_to_multiple = math.lcm(pad_to_multiple, self.block_size)
        self.set_epoch(0)

    @property
    def stream_counts(self) -> dict[str, int]:
        """How many samples of each stream this rank yields in this epoch, padding included."""
        counts = dict.fromkeys(self.streams, 0)
        for name in self._play(self._names):
            counts[name] += 1
        return counts
