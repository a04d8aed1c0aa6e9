"""Turns the global lane plan into this rank's batches, ahead of the steps that use them."""

import itertools
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import Scene
from cil_runtime.feed.cache import SceneCache
from cil_runtime.feed.collation import STREAMS, Batch, Segment, collate, scene_streams
from cil_runtime.feed.corpus import Corpus
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model import ModelConfig
from cil_runtime.sampling import LanePlan, balance_units, plan_lanes

_BATCHES_AHEAD = 8


@dataclass(frozen=True)
class Window:
    """One step's batch, with what the sampler did to make it."""

    batch: Batch
    scene_starts: int
    scene_ends: int
    padding: int
    imbalance: float
    waited: float = 0.0
    """Seconds from when it was asked for until it was ready."""


class Feed:
    """A rank's view of the plan. The plan itself doesn't know how many ranks there are."""

    def __init__(
        self,
        corpus: Corpus,
        cache: SceneCache,
        config: ModelConfig,
        recipe: TrainingRecipe,
        lanes: range,
    ) -> None:
        self._corpus = corpus
        self._cache = cache
        self._config = config
        self._recipe = recipe
        self._lanes = lanes
        self._size = recipe.sampler.window
        self.steps_per_epoch = corpus.windows_in(~corpus.held_back, recipe.sampler)
        self.validation_windows = corpus.windows_in(corpus.held_back, recipe.sampler)

    def training(self, start: int, stop: int) -> Generator[Window]:
        """The windows of steps `start` to `stop`, counted over all epochs."""
        while start < stop:
            epoch, first = divmod(start, self.steps_per_epoch)
            count = min(self.steps_per_epoch - first, stop - start)
            plan = self._plan(~self._corpus.held_back, epoch)
            with closing(self._windows(plan, first)) as windows:
                yield from itertools.islice(windows, count)
            start += count

    def validation(self) -> Generator[Window]:
        """Every frame of the held-back scenes, once, in equally many windows on each rank."""
        return self._windows(self._plan(self._corpus.held_back, epoch=0), first=0)

    def empty(self) -> Batch:
        """A batch of nothing but padding."""
        return self._collate([[] for _ in self._lanes])

    def _plan(self, included: NDArray[np.bool_], epoch: int) -> LanePlan:
        return plan_lanes(
            self._corpus.frames * included,
            self._recipe.sampler.lanes,
            seed=self._recipe.seed,
            epoch=epoch,
            chunks=self._corpus.chunk_of,
        )

    def _windows(self, plan: LanePlan, first: int) -> Generator[Window]:
        loads = np.diff(plan.frame_bounds[plan.lane_bounds])
        spans = [plan.windows(lane, self._size, first) for lane in self._lanes]
        playing: dict[int, tuple[Scene, NDArray[np.bool_] | None]] = {}
        with closing(self._cache.stream(self._order_of_use(plan, first))) as scenes:
            for _ in range(first * self._size, plan.length, self._size):
                lanes: list[list[Segment]] = [[] for _ in spans]
                for slot, lane in enumerate(lanes):
                    for _number, start, stop in next(spans[slot]):
                        if start == 0 or slot not in playing:
                            scene = next(scenes)
                            playing[slot] = scene, self._balance(scene)
                        scene, masks = playing[slot]
                        streams = None if masks is None else masks[start:stop]
                        lane.append(Segment(scene, start, stop, streams))
                batch = self._collate(lanes)
                segments = list(itertools.chain(*lanes))
                yield Window(
                    batch,
                    scene_starts=sum(segment.start == 0 for segment in segments),
                    scene_ends=sum(segment.stop == segment.scene.frames for segment in segments),
                    padding=len(lanes) * self._size - batch.frames,
                    imbalance=float(plan.length / loads.mean()),
                )

    def _order_of_use(self, plan: LanePlan, first: int) -> list[int]:
        """This rank's scenes from window `first` on, by the window that opens each and by lane."""
        scenes, opened = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for lane in self._lanes:
            starts = plan.starts_of(lane)
            unfinished = starts[1:] > first * self._size
            scenes.append(plan.scenes_of(lane)[unfinished])
            opened.append(np.maximum(starts[:-1][unfinished] // self._size, first))
        order = np.argsort(np.concatenate(opened), kind="stable")
        return list(np.concatenate(scenes)[order].tolist())

    def _collate(self, lanes: list[list[Segment]]) -> Batch:
        # A rank without lanes still takes part in every step, with one lane of padding.
        return collate(lanes or [[]], self._size, self._config, self._recipe)

    def _balance(self, scene: Scene) -> NDArray[np.bool_] | None:
        if not self._recipe.sampler.balance_objectives:
            return None
        return balanced_streams(scene, cloning=self._recipe.objective == "cloning")


def balanced_streams(scene: Scene, *, cloning: bool) -> NDArray[np.bool_]:
    """Loss masks `[T, streams]` that give each objective equally many of the scene's frames."""
    present = scene_streams(scene)
    if cloning:
        # Which frames' scores differ is something that cloning must not know.
        present[:, STREAMS.index("actor")] = True
    # An objective that can't occur in this run would otherwise bring every target down to zero.
    absent = {"critic": cloning, "branch": scene.branches.next_expert is None}
    streams = [name for name in STREAMS if not absent.get(name)]
    units = [
        {name: [frame * len(STREAMS) + n] for n, name in enumerate(STREAMS) if row[n]}
        for frame, row in enumerate(present.tolist())
    ]
    masks = np.zeros(present.shape, dtype=np.bool_)
    masks.flat[balance_units(units, streams, anchor="actor")] = True
    return masks


@contextmanager
def prefetched(windows: Generator[Window]) -> Iterator[Iterator[Window]]:
    """Make windows on another thread. An error there is raised when its window is due."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="feed")

    def take() -> Iterator[Window]:
        pending = deque(pool.submit(next, windows, None) for _ in range(_BATCHES_AHEAD))
        while True:
            asked = time.perf_counter()
            if (window := pending.popleft().result()) is None:
                return
            waited = time.perf_counter() - asked
            pending.append(pool.submit(next, windows, None))
            yield replace(window, waited=waited)

    try:
        yield take()
    finally:
        pool.shutdown(cancel_futures=True)
        windows.close()
