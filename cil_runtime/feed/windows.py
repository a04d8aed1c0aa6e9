"""Turns the global lane plan into this rank's windows."""

import math
from collections.abc import Generator
from contextlib import closing
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cil_runtime.algorithms.base import Flags
from cil_runtime.feed.cache import SceneCache
from cil_runtime.feed.collation import Window, collate
from cil_runtime.feed.corpus import Corpus
from cil_runtime.feed.lessons import Lesson, Lessons
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model import ModelConfig
from cil_runtime.model.protocol import NetworkModule
from cil_runtime.sampling import LanePlan, plan_lanes

# A block is the windows whose frames are gathered together: one alone would be mostly overhead.
_BLOCK_WINDOWS = 64
_BLOCK_BYTES = 4 << 20
# Bounds on the scenes that are mixed, over all lanes. As PNG files they take about a third of the
# bytes. The cache's size has no say, since it must not change a run's result.
_OPEN_SCENES = 512
_OPEN_BYTES = 512 << 20
# Of the median scene. A scene that gets stuck runs to its limit, on much the same picture.
_LONGEST = 2


class Feed:
    """A rank's view of the plan. The plan itself doesn't know how many ranks there are."""

    def __init__(
        self,
        corpus: Corpus,
        config: ModelConfig,
        recipe: TrainingRecipe,
        network: NetworkModule,
        lanes: range,
        cache_bytes: int,
        threads: int = 1,
    ) -> None:
        self._corpus, self._config, self._recipe, self._lanes = corpus, config, recipe, lanes
        lookahead = getattr(network, "lookahead", 0)
        self._teach = Lessons(
            recipe, config.normalisation, config.tasks, config.inputs, lookahead, config.discount
        )
        self._cache = SceneCache(corpus, cache_bytes, self._teach)
        # Without memory, each scene's frames are shuffled, so that a batch is more varied.
        self._shuffled = getattr(network, "shuffled", False) or not network.initial_state(1)
        self._size, self._threads = recipe.sampler.window, threads
        fitting = _BLOCK_BYTES // (max(len(lanes), 1) * self._size * corpus.frame_bytes)
        self._block = min(max(fitting, 1), _BLOCK_WINDOWS)

        self._taken = corpus.frames
        """The frames that a pass takes of each scene. `epochs` and validation take them all."""
        if self._shuffled and corpus.cameras and recipe.steps:
            thinned = corpus.frames.clip(max=int(_LONGEST * np.median(corpus.frames)))
            self._taken = np.where(corpus.held_back, corpus.frames, thinned)

        plan = self._plan(~corpus.held_back, epoch=0)
        self.imbalance = float(plan.length * recipe.sampler.lanes / plan.frame_bounds[-1])
        """The longest lane over the mean one."""
        self._epoch_windows = math.ceil(plan.length / self._size)
        self.steps_per_epoch = math.ceil(self._epoch_windows / recipe.gradient_accumulation)
        self.validation_windows = corpus.windows_in(corpus.held_back, recipe.sampler)

    def windows_of(self, step: int) -> int:
        """How many windows a step takes. An epoch's last step may be short of some."""
        each = self._recipe.gradient_accumulation
        return min(each, self._epoch_windows - step % self.steps_per_epoch * each)

    def training(self, start: int, stop: int) -> Generator[list[Window]]:
        """The windows of steps `start` to `stop`, counted over all epochs, in blocks."""
        each = self._recipe.gradient_accumulation
        for epoch in range(start // self.steps_per_epoch, math.ceil(stop / self.steps_per_epoch)):
            first, last = (max(step - epoch * self.steps_per_epoch, 0) for step in (start, stop))
            yield from self._blocks(
                ~self._corpus.held_back, epoch, slice(first * each, last * each)
            )

    def validation(self) -> Generator[list[Window]]:
        """Every frame of the held-back scenes, once, in equally many windows on each rank."""
        return self._blocks(self._corpus.held_back, 0, slice(None))

    def _plan(self, included: Flags, epoch: int) -> LanePlan:
        return plan_lanes(
            self._taken * included,
            self._recipe.sampler.lanes,
            seed=self._recipe.seed,
            epoch=epoch,
            chunks=self._corpus.chunk_of,
        )

    def _turns(self, included: Flags, epoch: int) -> NDArray[np.int32]:
        """The scene and the frame that each lane plays, `[2, windows, T, B]`. Padding is -1."""
        plan, open_scenes = self._plan(included, epoch), self._open_scenes()
        windows = math.ceil(plan.length / self._size)
        turns = np.full((2, windows * self._size, len(self._lanes)), -1, np.int32)
        for column, lane in enumerate(self._lanes):
            rng = np.random.default_rng([self._recipe.seed, epoch, lane])
            scene, frame = plan.turns(lane, open_scenes, rng if self._shuffled else None)
            # A scene is cut into as many stretches as it gives frames, and gives one of each.
            stored, taken = self._corpus.frames[scene], self._taken[scene]
            frame = rng.integers(frame * stored // taken, (frame + 1) * stored // taken)
            turns[:, : len(scene), column] = scene, frame
        return turns.reshape(2, windows, self._size, len(self._lanes))

    def _open_scenes(self) -> int:
        """For each lane. Pictures tell scenes apart so well that a network soon fits a few."""
        corpus = self._corpus
        if not (self._shuffled and corpus.cameras):
            return 1
        scenes = min(_OPEN_SCENES, int(_OPEN_BYTES / (corpus.frame_bytes * corpus.frames.mean())))
        return max(scenes // self._recipe.sampler.lanes, 1)

    def _blocks(self, included: Flags, epoch: int, windows: slice) -> Generator[list[Window]]:
        turns = self._turns(included, epoch)[:, windows]
        blocks = [turns[:, n : n + self._block] for n in range(0, turns.shape[1], self._block)]
        uses = [np.unique(scene[scene >= 0]).tolist() for scene, _ in blocks]
        with closing(self._cache.stream(uses)) as stream:
            for (scene, frame), lessons in zip(blocks, stream, strict=True):
                yield list(self._windows(lessons, scene, frame))

    def _windows(
        self, lessons: dict[int, Lesson], scene: NDArray[np.int32], frame: NDArray[np.int32]
    ) -> Generator[Window]:
        playing, start = scene >= 0, 0
        if parts := [lesson[frame[scene == number]] for number, lesson in lessons.items()]:
            # From the order of the scenes' numbers into that of play.
            table = Lesson.gather(parts)[scene[playing].argsort(kind="stable").argsort()]
        for playing_TB in playing:
            stop = start + playing_TB.sum()
            frames = table[start:stop] if stop > start else self._blank
            yield collate(frames, playing_TB, self._config, self._threads)
            start = stop

    @cached_property
    def _blank(self) -> Lesson:
        return self._teach(self._corpus.first_scene()).blank()
