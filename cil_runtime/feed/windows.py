"""Turns the global lane plan into this rank's windows."""

import math
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from cil_runtime.feed.cache import SceneCache
from cil_runtime.feed.collation import Segment, Window, collate
from cil_runtime.feed.corpus import Corpus
from cil_runtime.feed.lessons import Lesson
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model import ModelConfig
from cil_runtime.model.plugins import NetworkModule
from cil_runtime.sampling import LanePlan, plan_lanes
from cil_runtime.sampling.mixing import MixedPlan

# A block is the windows that are collated together. It is bounded in both of these.
_BLOCK_WINDOWS = 64
_BLOCK_BYTES = 4 << 20
# Bounds on the scenes that are mixed, over all lanes. As PNG files they take about a third of the
# bytes. The cache's size has no say, since it must not change a run's result.
_OPEN_SCENES = 512
_OPEN_BYTES = 512 << 20


class Needs(NamedTuple):
    """What a network asks of the order and the content of its batches."""

    in_order: bool = True
    """Without it, each scene's frames are shuffled, so that a batch is more varied."""
    lookahead: int = 0

    @classmethod
    def of(cls, network: NetworkModule) -> "Needs":
        remembers = bool(network.initial_state(1)) and not getattr(network, "shuffled", False)
        return cls(remembers, getattr(network, "lookahead", 0))


class Feed:
    """A rank's view of the plan. The plan itself doesn't know how many ranks there are."""

    def __init__(
        self,
        corpus: Corpus,
        cache: SceneCache,
        config: ModelConfig,
        recipe: TrainingRecipe,
        lanes: range,
        needs: Needs,
    ) -> None:
        """The corpus must prepare its scenes with `Lessons`."""
        self._corpus, self._cache = corpus, cache
        self._config, self._recipe = config, recipe
        self._lanes, self._needs = lanes, needs
        self._size = recipe.sampler.window
        self.slots = len(lanes) * self._size
        """The frames that one of this rank's windows has room for."""
        fitting = _BLOCK_BYTES // (max(self.slots, 1) * corpus.frame_bytes)
        self._block = min(max(fitting, 1), _BLOCK_WINDOWS)

        plan = self._plan(~corpus.held_back, epoch=0)
        self.imbalance = float(plan.length * recipe.sampler.lanes / plan.frame_bounds[-1])
        """The longest lane over the mean one."""
        self._epoch_windows = math.ceil(plan.length / self._size)
        self.steps_per_epoch = corpus.steps_per_epoch(recipe)
        self.validation_windows = corpus.windows_in(corpus.held_back, recipe.sampler)

    def windows_of(self, step: int) -> int:
        """How many windows a step takes. An epoch's last step may be short of some."""
        each = self._recipe.gradient_accumulation
        return min(each, self._epoch_windows - step % self.steps_per_epoch * each)

    def training(self, start: int, stop: int) -> Generator[list[Window]]:
        """The windows of steps `start` to `stop`, counted over all epochs, in blocks."""
        each = self._recipe.gradient_accumulation
        while start < stop:
            epoch, first = divmod(start, self.steps_per_epoch)
            count = min(self.steps_per_epoch - first, stop - start)
            windows = range(first * each, min((first + count) * each, self._epoch_windows))
            yield from self._blocks(~self._corpus.held_back, epoch, windows)
            start += count

    def validation(self) -> Generator[list[Window]]:
        """Every frame of the held-back scenes, once, in equally many windows on each rank."""
        return self._blocks(self._corpus.held_back, 0, range(self.validation_windows))

    def _plan(self, included: NDArray[np.bool_], epoch: int) -> LanePlan:
        return plan_lanes(
            self._corpus.frames * included,
            self._recipe.sampler.lanes,
            seed=self._recipe.seed,
            epoch=epoch,
            chunks=self._corpus.chunk_of,
        )

    def _blocks(
        self, included: NDArray[np.bool_], epoch: int, windows: range
    ) -> Generator[list[Window]]:
        plan, size = self._mixed(self._plan(included, epoch)), self._block * self._size
        first = windows.start // self._block
        spans = [plan.windows(lane, size, first) for lane in self._lanes]
        playing: dict[int, Segment] = {}
        order = self._order_of_use(plan, size, first)
        with closing(self._cache.stream(order, playing)) as lessons:
            for begin in range(first * self._block, windows.stop, self._block):
                lanes: list[list[Segment]] = [[] for _ in spans]
                for lane, own in zip(lanes, spans, strict=True):
                    for number, start, stop in next(own):
                        if number not in playing:
                            lesson = cast(Lesson, next(lessons))
                            playing[number] = self._whole(lesson, number, epoch)
                        lesson, frames, _ = playing[number]
                        if stop == lesson.frames:
                            del playing[number]
                        lane.append(Segment(lesson, frames[start:stop], start))
                count = min(self._block, windows.stop - begin)
                block = collate(lanes, count, self._config, self._size, self._needs.lookahead)
                yield block[max(windows.start - begin, 0) : count]

    def _mixed(self, plan: LanePlan) -> LanePlan | MixedPlan:
        """Pictures tell scenes apart so well that a network soon fits the ones in play."""
        corpus = self._corpus
        if self._needs.in_order or not corpus.cameras:
            return plan
        scenes = min(_OPEN_SCENES, int(_OPEN_BYTES / (corpus.frame_bytes * corpus.frames.mean())))
        return MixedPlan(plan, max(scenes // self._recipe.sampler.lanes, 1))

    def _order_of_use(self, plan: LanePlan | MixedPlan, size: int, first: int) -> list[int]:
        """This rank's scenes from block `first` on, by the block that opens each and by lane."""
        scenes, opened = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for lane in self._lanes:
            numbers, positions = plan.first_uses(lane, first * size)
            scenes.append(numbers)
            opened.append(positions // size)
        order = np.argsort(np.concatenate(opened), kind="stable")
        return list(np.concatenate(scenes)[order].tolist())

    def _whole(self, lesson: Lesson, number: int, epoch: int) -> Segment:
        frames = np.arange(lesson.frames)
        if not self._needs.in_order:
            np.random.default_rng([self._recipe.seed, epoch, number]).shuffle(frames)
        return Segment(lesson, frames)
