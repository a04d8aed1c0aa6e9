"""Lays one window's frames out as a batch. Only what has a weight is laid out, and no padding."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch import from_numpy as tensor

from cil_runtime.algorithms.base import Flags
from cil_runtime.datasets import decode_picture
from cil_runtime.feed.lessons import TALLIES, Imitated, Integers, Lesson, Scored
from cil_runtime.model.batch import ActionBatch, Batch, Counts, ObservationBatch, Scores, Targets
from cil_runtime.model.config import ModelConfig
from cil_runtime.spaces import Actions

Table = TypeVar("Table", Imitated, Scored)


class Window(NamedTuple):
    """One window's batch, with what the sampler and the selection did to make it."""

    batch: Batch
    lanes: Tensor | None
    """The lanes that the batch holds, if some have nothing to play."""
    tallies: dict[str, float]
    """Its frames' `TALLIES`, and `padding`, `pictures` and `decode_seconds`."""


def collate(frames: Lesson, playing_TB: Flags, config: ModelConfig, threads: int = 1) -> Window:
    """`frames` are those where a lane is playing, by time and then by lane. Lanes only end early.

    If none plays, the rank must still take part in the step: `frames` is then one without targets.
    """
    tallies = dict(zip(TALLIES, frames.tallies.sum(0).tolist(), strict=True))
    tallies["padding"] = playing_TB.size - tallies["frames"]
    lanes = np.flatnonzero(playing_TB[0])
    laid_out = playing_TB[playing_TB.any(1)][:, lanes]
    if not len(lanes):
        lanes, laid_out = np.zeros(1, np.int64), np.ones((1, 1), bool)
    reset_TB = ~laid_out
    reset_TB[laid_out] = frames.tallies[:, TALLIES.index("starts")] > 0

    # The rows are the frames, and then the outcomes that have a target.
    count, (parent, outcome) = len(frames.task), frames.outcome_used.nonzero()
    frame_N = np.concatenate([np.arange(count), parent])
    place_N = np.concatenate([np.zeros(count, int), 1 + outcome])
    row_FP = np.zeros(frames.files.shape[:2], np.int64)
    row_FP[frame_N, place_N] = np.arange(len(frame_N))
    row, imitated = _weighted(frames.imitated, row_FP)
    scored_row, scored = _weighted(frames.scored, row_FP)

    began, names = time.perf_counter(), [camera.name for camera in config.cameras]
    images = _decoded(frames.files[frame_N, place_N], names, threads) if names else {}
    if images:
        tallies["decode_seconds"] = time.perf_counter() - began
        tallies["pictures"] = len(images) * len(frame_N) if tallies["frames"] else 0
    seen = config.normalisation.apply(frames.seen[frame_N, place_N])
    batch = Batch(
        ObservationBatch(
            # BLAS may round by alignment, which is always the same only in torch's own memory.
            tensor(seen.features).clone(),
            tensor(seen.bodies).clone(),
            tensor(seen.mask),
            tensor(frames.task[frame_N]),
            images,
            frames.sentence[frame_N].tolist() if frames.sentence[0] else None,
        ),
        frames=count,
        parent=tensor(parent.copy()),
        targets=Targets(
            tensor(row),
            _actions(imitated.action),
            tensor(imitated.weight),
            _actions(frames.following[frame_N[row]]),
            tensor(frames.following_known[frame_N[row]] & (row < count)[:, None]),
        ),
        candidates=int(row.searchsorted(count)),
        scores=Scores(tensor(scored_row), tensor(scored.score), tensor(scored.weight)),
        counts=Counts(*(int(tallies[name]) for name in Counts._fields)),
        trunk_noise=tensor(frames.trunk_noise),
        slot=tensor(np.flatnonzero(laid_out)),
        reset_before=tensor(reset_TB),
        scores_outcomes=bool((scored_row >= count).any()),
    )
    return Window(batch, tensor(lanes) if len(lanes) < playing_TB.shape[1] else None, tallies)


def _weighted(table: Table, row_FP: Integers) -> tuple[Integers, Table]:
    """The targets that have a weight, and the row of each, in the order of those rows."""
    frame, column = table.weight.nonzero()
    row = row_FP[frame, table.place[frame, column]]
    order = row.argsort(kind="stable")
    return row[order], table[frame[order], column[order]]


def _decoded(files: NDArray[np.object_], cameras: Sequence[str], threads: int) -> dict[str, Tensor]:
    """Each thread takes a run of rows. Pillow releases the GIL while it decompresses."""
    decode, parts = np.frompyfunc(decode_picture, 1, 1), np.array_split(files, threads)
    with ThreadPoolExecutor(threads, thread_name_prefix="decode") as pool:
        pixels = np.vstack(list(pool.map(decode, parts) if threads > 1 else map(decode, parts)))
    return {name: tensor(np.stack(own)) for name, own in zip(cameras, pixels.T, strict=True)}


def _actions(actions: Actions) -> ActionBatch:
    return ActionBatch(tensor(actions.kind), tensor(actions.duration), tensor(actions.coordinates))
