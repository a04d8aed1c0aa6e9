"""Collates a window of each lane into the tensors of one step, without the rows that are dropped.

`T` is the window and `B` the lanes. A *slot* is a frame's place `t * B + b` in the flat window.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_map_only

from cil_runtime.datasets.scene import Scene
from cil_runtime.feed.weighting import add_counters, weigh_rows
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model.config import ModelConfig
from cil_runtime.model.encoder import Inputs
from cil_runtime.model.heads import ActionTensors

STREAMS = ("actor", "critic", "branch")


class Segment(NamedTuple):
    """Frames `start` to `stop` of a scene. `streams [stop - start, 3]` masks their losses."""

    scene: Scene
    start: int
    stop: int
    streams: NDArray[np.bool_] | None = None


class Targets(NamedTuple):
    """Actions to imitate, each at a `row` of the network's output. A frame's weights sum to 1."""

    row: Tensor
    action: ActionTensors
    weight: Tensor


class Scores(NamedTuple):
    """Every normalised score of the groups, dropped rows too. A frame's weights sum to 1."""

    slot: Tensor
    score: Tensor
    weight: Tensor


class Batch(NamedTuple):
    """One step's work on one rank. `counts` has the valid frames of each of the loss's terms."""

    trunk: Inputs
    reset_before: Tensor
    condition: Tensor
    branches: Inputs
    parent: Tensor
    actor: Targets
    branch: Targets
    critic: Scores
    counts: Tensor
    frames: int
    selection: dict[str, float]

    def to(self, device: torch.device | str) -> "Batch":
        if torch.device(device).type == "cpu":
            return self
        moved: Batch = tree_map_only(Tensor, lambda tensor: tensor.to(device), self)
        return moved


def scene_streams(scene: Scene) -> NDArray[np.bool_]:
    """Which of `STREAMS` each frame has something to teach, `[T, 3]`."""
    branches = scene.branches
    differ = np.ptp(branches.score, axis=1) > 0
    clonable = ~branches.terminated.all(axis=1) & (branches.next_expert is not None)
    return np.stack([differ, np.ones_like(differ), clonable], axis=1)


class _Groups:
    """The window's frames whose groups have one shape, so that they stack into `[F, K]`."""

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.slots: list[int] = []

    def take(self, path: str) -> NDArray[Any]:
        of = attrgetter(path)
        return np.concatenate([of(each.scene)[each.start : each.stop] for each in self.segments])

    def actions(self, path: str, chosen_FK: NDArray[np.bool_]) -> Iterator[NDArray[Any]]:
        return (self.take(f"{path}.{part}")[chosen_FK] for part in ActionTensors._fields)

    def streams(self) -> NDArray[np.bool_]:
        return np.concatenate(
            [
                np.ones((stop - start, len(STREAMS)), bool) if streams is None else streams
                for _, start, stop, streams in self.segments
            ]
        )


class _Table:
    """Columns that grow by blocks of rows. The first block is empty, and fixes types and shapes."""

    def __init__(self, *empty: NDArray[Any]) -> None:
        self._blocks = [empty]

    def add(self, *columns: NDArray[Any]) -> None:
        self._blocks.append(columns)

    def tensors(self) -> list[Tensor]:
        return [
            torch.from_numpy(np.concatenate(column, dtype=column[0].dtype))
            for column in zip(*self._blocks, strict=True)
        ]


class _Collator:
    def __init__(self, shape: tuple[int, int], config: ModelConfig, recipe: TrainingRecipe) -> None:
        self._config, self._recipe, self._shape = config, recipe, shape
        schema, slots = config.observation_schema, shape[0] * shape[1]
        self._trunk = (
            np.zeros((slots, len(schema.features)), np.float32),
            np.zeros((slots, schema.max_bodies, len(schema.body_features)), np.float32),
            np.zeros((slots, schema.max_bodies), bool),
            np.zeros(slots, np.int64),
        )
        self._reset = np.ones(slots, bool)
        self._condition = np.zeros(slots, np.float32)
        self._groups: dict[tuple[int, bool], _Groups] = defaultdict(_Groups)
        index, real = np.zeros(0, np.int64), np.zeros(0, np.float32)
        action = (index, index, np.zeros((0, config.action_spec.max_coordinates), np.float32))
        self._actor = _Table(index, real, *action)
        self._branch = _Table(index, real, *action, *(array[:0] for array in self._trunk))
        self._critic = _Table(index, real, real)
        self._counts = np.zeros(3, np.float32)
        self._counters: dict[str, float] = {}

    def place(self, segment: Segment, time: int, lane: int) -> None:
        scene, start, stop, _ = segment
        lanes = self._shape[1]
        slots = slice(time * lanes + lane, (time + stop - start) * lanes, lanes)
        features, bodies, mask, task = self._trunk
        seen = scene.observation
        features[slots], bodies[slots] = seen.features[start:stop], seen.bodies[start:stop]
        mask[slots], task[slots] = seen.mask[start:stop], self._config.task_index(scene.task)
        self._condition[slots] = scene.trunk_noise
        self._reset[slots] = False
        self._reset[slots.start] = start == 0
        groups = self._groups[scene.is_oracle.shape[1], scene.branches.next_expert is not None]
        groups.segments.append(segment)
        groups.slots.extend(range(slots.start, slots.stop, lanes))

    def _add_rows(self, groups: _Groups, has_expert: bool) -> None:
        moments = self._config.normalisation.score
        score_FK = groups.take("branches.score")
        slot_FK = np.broadcast_to(np.array(groups.slots)[:, None], score_FK.shape)
        actor_F1, critic_F1, branch_F1 = groups.streams().T[..., None]
        kept_FK, weight_FK, counters = weigh_rows(
            score_FK, groups.take("is_oracle"), groups.take("candidate_type"), self._recipe
        )
        self._counters = add_counters(self._counters, counters)

        rows = actor_F1 & (weight_FK > 0)
        self._actor.add(slot_FK[rows], weight_FK[rows], *groups.actions("action", rows))
        self._counts[0] += actor_F1.sum()
        if has_expert:
            rows = branch_F1 & kept_FK & ~groups.take("branches.terminated")
            siblings_F = rows.sum(1)
            seen = (groups.take(f"branches.next_observation.{part}") for part in Inputs._fields[:3])
            self._branch.add(
                slot_FK[rows],
                1 / siblings_F.repeat(siblings_F),
                *groups.actions("branches.next_expert", rows),
                *(array[rows] for array in seen),
                self._trunk[3][slot_FK[rows]],
            )
            self._counts[1] += np.count_nonzero(siblings_F)
        if self._recipe.objective == "counterfactual":
            rows = np.broadcast_to(critic_F1, score_FK.shape)
            scores = (score_FK[rows] - moments.mean[0]) / moments.scale[0]
            self._critic.add(slot_FK[rows], scores, np.full(len(scores), 1 / rows.shape[1]))
            self._counts[2] += critic_F1.sum()

    def finish(self) -> Batch:
        for (_, has_expert), groups in self._groups.items():
            self._add_rows(groups, has_expert)

        def window(array: NDArray[Any]) -> Tensor:
            return torch.from_numpy(array.reshape(*self._shape, *array.shape[1:]))

        slot, weight, *action = self._actor.tensors()
        parent, branch_weight, kind, duration, coordinates, *seen = self._branch.tensors()
        branch_row = len(self._reset) + torch.arange(len(parent))
        quantile_count = self._counts[2] if self._config.settings.quantiles else 0
        return Batch(
            trunk=Inputs(*map(window, self._trunk)),
            reset_before=window(self._reset),
            condition=window(self._condition),
            branches=Inputs(*seen),
            parent=parent,
            actor=Targets(slot, ActionTensors(*action), weight),
            branch=Targets(branch_row, ActionTensors(kind, duration, coordinates), branch_weight),
            critic=Scores(*self._critic.tensors()),
            counts=torch.tensor([*self._counts, quantile_count], dtype=torch.float32),
            frames=sum(len(groups.slots) for groups in self._groups.values()),
            selection=self._counters,
        )


def collate(
    lanes: Sequence[Sequence[Segment]], window: int, config: ModelConfig, recipe: TrainingRecipe
) -> Batch:
    """Each lane is its consecutive segments, and what they leave of the window is masked padding.

    A segment that starts its scene resets the lane. Scenes may differ in `k`.
    """
    collator = _Collator((window, len(lanes)), config, recipe)
    for lane, segments in enumerate(lanes):
        time = 0
        for segment in segments:
            collator.place(segment, time, lane)
            time += segment.stop - segment.start
    return collator.finish()
