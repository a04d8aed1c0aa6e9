"""Collates the lanes into batches, many windows at a time: one alone would be mostly overhead.

Only real frames are laid out, so padding costs nothing.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cil_runtime.feed.pictures import decoded, frame_files
from cil_runtime.feed.rows import Excerpt, Imitated, Integers, Rows, Scored, gather, rows_of
from cil_runtime.feed.weighting import SELECTION_SUMS
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model.batch import ActionBatch, Batch, Counts, ObservationBatch, Scores, Targets
from cil_runtime.model.config import ModelConfig
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns


class Segment(NamedTuple):
    """What a lane plays of one scene, from position `start` in that scene on."""

    excerpt: Excerpt
    start: int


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
    recipe: TrainingRecipe,
    lookahead: int = 0,
) -> list[Window]:
    """Each lane is its consecutive segments, which may differ in `k`. Blanks fill up `windows`."""
    filled: list[Window] = []
    if any(lanes):
        filled = list(_Block(lanes, config, recipe, lookahead).windows())
    if len(filled) < windows:
        filled += [_blank(config, lookahead)] * (windows - len(filled))
    return filled


class _Table(NamedTuple):
    """Targets for the actor or for the critic, sorted by window."""

    columns: Any
    row: Integers
    """Of the window's observations."""
    on_trunk: NDArray[np.bool_]
    bounds: list[int]


class _Block:
    """Tables of frames, targets and scores, each sorted so that a window is one slice of it."""

    def __init__(
        self,
        lanes: Sequence[Sequence[Segment]],
        config: ModelConfig,
        recipe: TrainingRecipe,
        lookahead: int,
    ) -> None:
        self._lanes = len(lanes)
        segments = list(itertools.chain(*lanes))
        excerpts = [segment.excerpt for segment in segments]
        sizes = np.array([len(each.frames) for each in excerpts])
        loads = [sum(len(each.excerpt.frames) for each in lane) for lane in lanes]
        position = _counting(np.array(loads))
        order = np.argsort(position, kind="stable")

        def spread(of_segments: Sequence[Any]) -> NDArray[Any]:
            return np.repeat(of_segments, sizes)[order]

        self._window, self._time = np.divmod(position[order], recipe.sampler.window)
        self._lane = np.repeat(np.arange(len(lanes)), loads)[order]
        in_scene = spread([segment.start for segment in segments]) + _counting(sizes)[order]
        self._starts = in_scene == 0
        self._ends = in_scene == spread([each.scene.frames - 1 for each in excerpts])
        self._noise = spread([each.scene.trunk_noise for each in excerpts]).astype(np.float32)
        task = spread([config.task_index(each.scene.task) for each in excerpts])

        rows = _weighed(excerpts, np.argsort(order), recipe, config)
        self._tallies = rows.tallies
        self._frame_bounds = self._bounds(np.arange(len(order)))
        self._outcome_bounds = self._bounds(rows.labels.frame)
        self._candidate_bounds = self._bounds(rows.candidates.frame)
        self._parent = _counting(np.diff(self._frame_bounds))[rows.labels.frame]

        # In each window the frames come before the outcomes.
        of_row = np.concatenate([np.arange(len(order)), rows.labels.frame])
        by_window = np.argsort(self._window[of_row], kind="stable")
        seen = Observations.join([gather(excerpts, "observation")[order], rows.outcomes])
        self._seen = config.normalisation.apply(seen[by_window])
        self._task = task[of_row][by_window]
        self._cameras, self._sentences = config.cameras, None
        if self._cameras:
            files = np.concatenate([gather(excerpts, frame_files)[order], rows.outcome_files])
            self._files = files[by_window]
        if (inputs := config.inputs) and inputs.wordings:
            said = [inputs.instruction(each.scene.task, each.scene.seed) for each in excerpts]
            self._sentences = spread(said)[of_row][by_window]
        self._row_of = np.empty_like(by_window)
        counts = np.diff(self._frame_bounds) + np.diff(self._outcome_bounds)
        self._row_of[by_window] = _counting(counts)

        self._scores = self._table(rows.scores, rows.outcome_scores)
        self._targets = targets = self._table(rows.candidates, rows.labels)
        following, known = _following(excerpts, lookahead)
        frame = order[targets.columns.frame]
        self._following, self._known = following[frame], known[frame] & targets.on_trunk[:, None]

    def _table(self, of_frames: Any, of_outcomes: Any) -> _Table:
        """Targets at frames, and one for each outcome, without those that have no weight."""
        columns, frames = type(of_frames).join([of_frames, of_outcomes]), len(self._window)
        row = np.concatenate([self._row_of[of_frames.frame], self._row_of[frames:]])
        on_trunk = np.arange(len(row)) < len(of_frames.frame)
        kept = np.flatnonzero(on_trunk | (columns.weight > 0))
        kept = kept[np.argsort(self._window[columns.frame[kept]], kind="stable")]
        return _Table(columns[kept], row[kept], on_trunk[kept], self._bounds(columns.frame[kept]))

    def _bounds(self, frame: Integers) -> list[int]:
        starts = np.searchsorted(self._window[frame], np.arange(self._window[-1] + 2))
        return list(starts.tolist())

    def windows(self) -> Iterator[Window]:
        each_frame = np.column_stack([self._starts, self._ends, self._tallies])
        sums = np.add.reduceat(each_frame, self._frame_bounds[:-1]).tolist()
        for number, (starts, ends, *tallies) in enumerate(sums):
            frames = _span(number, self._frame_bounds)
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
                selection=dict(zip(SELECTION_SUMS, tallies[3:], strict=True)),
                decode_seconds=time.perf_counter() - began,
            )

    def _batch(
        self, number: int, slot: Integers, reset: NDArray[np.bool_], counts: Counts
    ) -> Batch:
        tensor = torch.from_numpy
        rows = _span(number, self._frame_bounds, self._outcome_bounds)
        targets, scores = _span(number, self._targets.bounds), _span(number, self._scores.bounds)
        features, bodies, mask = _tensors(self._seen, rows)
        _, weight, *action = _tensors(self._targets.columns, targets)
        _, score_weight, score = _tensors(self._scores.columns, scores)
        images = decoded(self._files[rows], self._cameras) if self._cameras else {}
        sentences = None if self._sentences is None else self._sentences[rows].tolist()
        task = tensor(self._task[rows])
        return Batch(
            # A copy is aligned alike wherever its block began, and BLAS may round by alignment.
            ObservationBatch(features.clone(), bodies.clone(), mask, task, images, sentences),
            frames=len(slot),
            parent=tensor(self._parent[_span(number, self._outcome_bounds)]),
            targets=Targets(
                tensor(self._targets.row[targets]),
                ActionBatch(*action),
                weight,
                ActionBatch(*_tensors(self._following, targets)),
                tensor(self._known[targets]),
            ),
            candidates=self._candidate_bounds[number + 1] - self._candidate_bounds[number],
            scores=Scores(tensor(self._scores.row[scores]), score, score_weight),
            counts=counts,
            trunk_noise=tensor(self._noise[_span(number, self._frame_bounds)]),
            slot=tensor(slot),
            reset_before=tensor(reset),
            scores_outcomes=not self._scores.on_trunk[scores].all(),
        )


def _weighed(
    excerpts: Sequence[Excerpt], number: Integers, recipe: TrainingRecipe, config: ModelConfig
) -> Rows:
    """The rows of all the excerpts, in the order of the frames' numbers."""
    alike = defaultdict(list)
    ends = np.cumsum([len(each.frames) for each in excerpts])
    for excerpt, numbers in zip(excerpts, np.split(number, ends[:-1]), strict=True):
        alike[excerpt.shape].append((excerpt, numbers))
    numbered = [np.concatenate([numbers for _, numbers in group]) for group in alike.values()]
    parts = [
        rows_of([excerpt for excerpt, _ in group], numbers, recipe, config.normalisation)
        for group, numbers in zip(alike.values(), numbered, strict=True)
    ]
    candidates = Imitated.join([part.candidates for part in parts])
    labels = Imitated.join([part.labels for part in parts])
    scores = Scored.join([part.scores for part in parts])
    by_frame = np.argsort(labels.frame, kind="stable")
    return Rows(
        candidates[np.argsort(candidates.frame, kind="stable")],
        scores[np.argsort(scores.frame, kind="stable")],
        Observations.join([part.outcomes for part in parts])[by_frame],
        labels[by_frame],
        Scored.join([part.outcome_scores for part in parts])[by_frame],
        np.concatenate([part.tallies for part in parts])[np.argsort(np.concatenate(numbered))],
        np.concatenate([part.outcome_files for part in parts])[by_frame],
    )


def _following(excerpts: Sequence[Excerpt], count: int) -> tuple[Actions, NDArray[np.bool_]]:
    """The oracle's actions `[F, count]` after each frame, and which of them the scene has."""
    actions, known = [], []
    for scene, frames, _ in excerpts:
        later = frames[:, None] + np.arange(1, count + 1)
        frame = np.minimum(later, scene.frames - 1)
        actions.append(scene.action[frame, scene.is_oracle.argmax(1)[frame]])
        known.append(later < scene.frames)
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
    return Window(batch, zero, 0, 0, 0, dict.fromkeys(SELECTION_SUMS, 0.0))


def _counting(sizes: Integers) -> Integers:
    """0, 1, 2 and so on, starting again for each of `sizes`."""
    return np.asarray(np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes))


def _span(number: int, *bounds: list[int]) -> slice:
    """A window's part of a table that holds the rows of all of `bounds`."""
    return slice(sum(each[number] for each in bounds), sum(each[number + 1] for each in bounds))


def _tensors(columns: Columns, rows: slice) -> list[Tensor]:
    return [torch.from_numpy(column[rows]) for column in vars(columns).values()]
