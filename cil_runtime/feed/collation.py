"""Collates the lanes into batches, many windows at a time: one alone would be mostly overhead.

Only real frames are laid out, so padding costs nothing.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cil_runtime.algorithms.selection import COUNTERS
from cil_runtime.feed.lessons import Imitated, Integers, Lesson, Scored
from cil_runtime.feed.pictures import decoded
from cil_runtime.model.batch import ActionBatch, Batch, Counts, ObservationBatch, Scores, Targets
from cil_runtime.model.config import ModelConfig
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns

TableT = TypeVar("TableT", Imitated, Scored)


class Segment(NamedTuple):
    """The frames that a lane plays of one scene, from position `start` in that scene on."""

    lesson: Lesson
    frames: Integers
    start: int = 0


class Window(NamedTuple):
    """One window's batch, with what the sampler and the selection did to make it."""

    batch: Batch
    lanes: Tensor | None
    """The lanes that the batch holds, if some have nothing to play."""
    frames: int
    scene_starts: int
    scene_ends: int
    selection: dict[str, float]
    decode_seconds: float = 0.0


def collate(
    lanes: Sequence[Sequence[Segment]],
    windows: int,
    config: ModelConfig,
    size: int,
    lookahead: int = 0,
) -> list[Window]:
    """Each lane is its consecutive segments, cut every `size` frames. Blanks fill up `windows`."""
    filled: list[Window] = []
    if any(lanes):
        filled = list(_Block(lanes, config, size, lookahead).windows())
    if len(filled) < windows:
        filled += [_blank(config, lookahead)] * (windows - len(filled))
    return filled


class _Block:
    """Tables of frames, observations and targets, sorted so that a window is one slice of each."""

    def __init__(
        self, lanes: Sequence[Sequence[Segment]], config: ModelConfig, size: int, lookahead: int
    ) -> None:
        self._lanes = len(lanes)
        segments = list(itertools.chain(*lanes))
        lessons = [each.lesson for each in segments]
        sizes = np.array([len(each.frames) for each in segments])
        loads = [sum(len(each.frames) for each in lane) for lane in lanes]
        position = _counting(np.array(loads))
        order = np.argsort(position, kind="stable")

        def spread(of_segments: Sequence[Any]) -> NDArray[Any]:
            return np.repeat(of_segments, sizes)[order]

        window, self._time = np.divmod(position[order], size)
        self._lane = np.repeat(np.arange(len(lanes)), loads)[order]
        in_scene = spread([each.start for each in segments]) + _counting(sizes)[order]
        self._starts = in_scene == 0
        self._ends = in_scene == spread([each.frames - 1 for each in lessons])
        self._noise = spread([each.trunk_noise for each in lessons]).astype(np.float32)
        self._tallies = np.concatenate([each.tallies[at] for each, at, _ in segments])[order]
        self._frame_bounds = np.searchsorted(window, np.arange(window[-1] + 2)).tolist()

        rows = _Rows(segments, np.split(np.argsort(order), sizes.cumsum()[:-1]), window)
        frame = self._frame = rows.frame
        self._row_bounds = np.searchsorted(window[frame], np.arange(window[-1] + 2)).tolist()
        self._seen = config.normalisation.apply(
            rows.of([e.seen for e in lessons], Observations.join)
        )
        self._task = spread([config.task_index(each.task) for each in lessons])[frame]
        self._cameras, self._sentences = config.cameras, None
        if self._cameras:
            self._files = rows.of([each.files for each in lessons], np.concatenate)
        if (inputs := config.inputs) and inputs.wordings:
            self._sentences = spread([inputs.instruction(e.task, e.seed) for e in lessons])[frame]

        self._scored = rows.table([each.scored for each in lessons])
        self._imitated = rows.table([each.imitated for each in lessons])
        following, known = _following(segments, lookahead)
        at = order[frame[self._imitated.row]]
        self._following = following[at]
        self._known = known[at] & rows.on_trunk[self._imitated.row, None]

    def windows(self) -> Iterator[Window]:
        each_frame = np.column_stack([self._starts, self._ends, self._tallies])
        sums = np.add.reduceat(each_frame, self._frame_bounds[:-1]).tolist()
        for number, (starts, ends, *tallies) in enumerate(sums):
            frames = slice(*self._frame_bounds[number : number + 2])
            lane, step = self._lane[frames], self._time[frames]
            # A lane that plays in this window does so at its first step.
            playing = lane[step == 0]
            slot = step * len(playing) + np.searchsorted(playing, lane)
            reset = np.ones((step[-1] + 1, len(playing)), bool)
            reset.flat[slot] = self._starts[frames]
            began = time.perf_counter()
            batch = self._batch(number, slot, reset, Counts(*map(int, tallies[:3])))
            yield Window(
                batch,
                lanes=torch.from_numpy(playing) if len(playing) < self._lanes else None,
                frames=len(lane),
                scene_starts=int(starts),
                scene_ends=int(ends),
                selection=dict(zip(COUNTERS, tallies[3:], strict=True)),
                decode_seconds=time.perf_counter() - began,
            )

    def _batch(
        self, number: int, slot: Integers, reset: NDArray[np.bool_], counts: Counts
    ) -> Batch:
        tensor = torch.from_numpy
        first, last = self._frame_bounds[number : number + 2]
        start, stop = self._row_bounds[number : number + 2]
        rows, outcomes = slice(start, stop), start + len(slot)
        targets = slice(*self._imitated.row.searchsorted((start, stop)))
        imitated = self._imitated[targets]
        scored = self._scored[slice(*self._scored.row.searchsorted((start, stop)))]
        features, bodies, mask = _tensors(self._seen[rows])
        images = decoded(self._files[rows], self._cameras) if self._cameras else {}
        sentences = None if self._sentences is None else self._sentences[rows].tolist()
        task = tensor(self._task[rows])
        return Batch(
            # A copy is aligned alike wherever its block began, and BLAS may round by alignment.
            ObservationBatch(features.clone(), bodies.clone(), mask, task, images, sentences),
            frames=len(slot),
            parent=tensor(self._frame[outcomes:stop] - first),
            targets=Targets(
                tensor(imitated.row - start),
                ActionBatch(*_tensors(imitated.action)),
                tensor(imitated.weight),
                ActionBatch(*_tensors(self._following[targets])),
                tensor(self._known[targets]),
            ),
            candidates=int(imitated.row.searchsorted(outcomes)),
            scores=Scores(tensor(scored.row - start), tensor(scored.score), tensor(scored.weight)),
            counts=counts,
            trunk_noise=tensor(self._noise[first:last]),
            slot=tensor(slot),
            reset_before=tensor(reset),
            scores_outcomes=bool((scored.row >= outcomes).any()),
        )


class _Rows:
    """The segments' rows in a block's order: by window, and in each the frames before outcomes."""

    def __init__(
        self, segments: Sequence[Segment], numbers: Sequence[Integers], window: Integers
    ) -> None:
        """`numbers` has the block's number for each segment's frames, and `window` each one's."""
        self._taken: list[NDArray[np.bool_]] = []
        of_rows, outcomes = [], []
        for (lesson, frames, _), own in zip(segments, numbers, strict=True):
            number = np.full(lesson.frames, -1)
            number[frames] = own
            number = number[lesson.frame]
            self._taken.append(taken := number >= 0)
            of_rows.append(number[taken])
            outcomes.append(taken.nonzero()[0] >= lesson.frames)
        frame, is_outcome = np.concatenate(of_rows), np.concatenate(outcomes)
        self._order = np.lexsort((frame, is_outcome, window[frame]))
        self.frame, self.on_trunk = frame[self._order], ~is_outcome[self._order]

    def of(self, columns: Sequence[Any], join: Any) -> Any:
        """These rows of an array that each segment's lesson has."""
        parts = [each[taken] for each, taken in zip(columns, self._taken, strict=True)]
        return join(parts)[self._order]

    def table(self, tables: Sequence[TableT]) -> TableT:
        """The lessons' targets at these rows, renumbered and in their order."""
        parts, rows, first = [], [], 0
        for table, taken in zip(tables, self._taken, strict=True):
            parts.append(table[taken[table.row].nonzero()[0]])
            counted = taken.cumsum()
            rows.append(first - 1 + counted[parts[-1].row])
            first += counted[-1]
        row = np.argsort(self._order)[np.concatenate(rows)]
        return replace(tables[0].join(parts), row=row)[np.argsort(row, kind="stable")]


def _following(segments: Sequence[Segment], count: int) -> tuple[Actions, NDArray[np.bool_]]:
    """The oracle's actions `[F, count]` after each frame, and which of them the scene has."""
    actions, known = [], []
    for lesson, frames, _ in segments:
        later = frames[:, None] + np.arange(1, count + 1)
        actions.append(lesson.oracle[np.minimum(later, lesson.frames - 1)])
        known.append(later < lesson.frames)
    return Actions.join(actions), np.concatenate(known)


def _blank(config: ModelConfig, lookahead: int) -> Window:
    """One frame of zeros that teaches nothing, for a rank that must still take part in the step."""
    schema, width = config.observation_schema, config.action_spec.max_coordinates
    index, real = torch.zeros(0, dtype=torch.int64), torch.zeros(0)
    later, zero = index.view(0, lookahead), torch.zeros(1, dtype=torch.int64)
    batch = Batch(
        ObservationBatch(
            torch.zeros(1, len(schema.features)),
            torch.zeros(1, schema.max_bodies, len(schema.body_features)),
            torch.zeros(1, schema.max_bodies, dtype=torch.bool),
            zero,
            {c.name: torch.zeros(1, c.size, c.size, 3, dtype=torch.uint8) for c in config.cameras},
        ),
        frames=1,
        parent=index,
        targets=Targets(
            index,
            ActionBatch(index, index, real.view(0, width)),
            real,
            ActionBatch(later, later, real.view(0, lookahead, width)),
            later.bool(),
        ),
        candidates=0,
        scores=Scores(index, real, real),
        counts=Counts(0, 0, 0),
        trunk_noise=torch.zeros(1),
        slot=zero,
        reset_before=torch.ones(1, 1, dtype=torch.bool),
    )
    return Window(batch, zero, 0, 0, 0, dict.fromkeys(COUNTERS, 0.0))


def _counting(sizes: Integers) -> Integers:
    """0, 1, 2 and so on, starting again for each of `sizes`."""
    return np.asarray(np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes))


def _tensors(columns: Columns) -> list[Tensor]:
    return [torch.from_numpy(column) for column in vars(columns).values()]
