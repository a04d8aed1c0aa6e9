"""The tensors that a network is given: observations, and one training step's weighted targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from cil_runtime.spaces.arrays import Columns


@dataclass(frozen=True)
class ObservationBatch:
    """`N` observations, with each column centred, scaled and bounded to ±8."""

    features: Tensor
    """`[N, G]`"""
    bodies: Tensor
    """`[N, B, F]`, and zero in the slots that hold no body."""
    mask: Tensor
    """`[N, B]`: which slots hold a body."""
    task: Tensor
    """`[N]`: an index into the network's tasks."""
    images: Mapping[str, Tensor] = field(default_factory=dict)
    """Each camera's pictures, as uint8 `[N, H, W, 3]`."""
    sentences: list[str] | None = None

    @property
    def instructions(self) -> Sequence[str]:
        """`N` sentences, which are empty for a policy that is given none."""
        return self.sentences or [""] * len(self.task)

    def __getitem__(self, index: Any) -> Self:
        state = self.features[index], self.bodies[index], self.mask[index], self.task[index]
        images = {camera: pictures[index] for camera, pictures in self.images.items()}
        if self.sentences is None:
            return type(self)(*state, images)
        rows = index.cpu().numpy() if isinstance(index, Tensor) else index
        return type(self)(*state, images, list(np.array(self.sentences, object)[rows]))


@dataclass(frozen=True)
class ActionBatch(Columns):
    """Indices `kind [N]` and `duration [N]`, and `coordinates [N, C]` in [-1, 1]."""

    kind: Tensor
    duration: Tensor
    coordinates: Tensor


class SumAndCount(NamedTuple):
    """A term of the loss. cil divides `sum` by the counts of all ranks, then weighs it."""

    sum: Tensor
    count: int  # type: ignore[assignment]  # Hides tuple.count, which nobody needs here.
    weight: float = 1.0


class Targets(NamedTuple):
    """`M` actions to imitate, each at a `row` of the observations."""

    row: Tensor
    action: ActionBatch
    weight: Tensor
    following: ActionBatch
    """`[M, lookahead]`: the oracle's actions at the frames after this one."""
    following_known: Tensor
    """`[M, lookahead]`: false past the scene's end, and off the trunk."""


class Scores(NamedTuple):
    """Standardised targets for a critic, each at a `row` of the observations.

    A frame's weights sum to 1, with those of its outcomes.
    """

    row: Tensor
    score: Tensor
    weight: Tensor


class Counts(NamedTuple):
    """How many frames have candidates to imitate, outcomes with an expert's label, and scores."""

    actor: int
    branch: int
    critic: int


@dataclass(frozen=True)
class Batch:
    """One step's work on one rank: `F` frames of the trunk, and `R` outcomes one decision off it.

    A network without memory needs only `observations`, `targets` and `imitation`.
    """

    observations: ObservationBatch
    """`[F + R]`: the frames, by time and then by lane, and then the outcomes."""
    frames: int
    """`F`, which is at least 1: a rank without work is given a frame with no target."""
    parent: Tensor
    """`[R]`: the row of the frame that each outcome follows."""
    targets: Targets
    """First the candidates at the frames, then the expert's actions at the outcomes."""
    candidates: int
    """How many of the targets are candidates."""
    scores: Scores
    counts: Counts
    trunk_noise: Tensor
    """`[F]`"""
    slot: Tensor
    """`[F]`: each frame's place `t * B + b` in the window of `T` steps and `B` lanes."""
    reset_before: Tensor
    """`[T, B]`: where a lane's state must be cleared, since a scene starts or none is there."""
    privileged: ObservationBatch | None = None
    """With `spec.inputs`, the observations with nothing hidden: for a critic or a further loss."""
    scores_outcomes: bool = False
    """Whether some of `scores` are at outcomes, as in a search. Otherwise all are at frames."""

    @property
    def critic_rows(self) -> slice:
        """The observations that a critic has to read."""
        return slice(None if self.scores_outcomes else self.frames)

    @property
    def actor_rows(self) -> slice:
        """The observations that an actor has to read."""
        return slice(None if self.counts.branch else self.frames)

    def imitation(self, error_M: Tensor) -> dict[str, SumAndCount]:
        """The two terms of the actor's loss, given how badly the network fits each target."""
        weighted = error_M * self.targets.weight
        actor, branch = weighted.split_with_sizes(
            [self.candidates, len(weighted) - self.candidates]
        )
        return {
            "actor": SumAndCount(actor.sum(), self.counts.actor),
            "branch": SumAndCount(branch.sum(), self.counts.branch),
        }

    def to_lanes(self, values_F: Tensor) -> Tensor:
        """Lay the frames' values out as `[T, B, ...]`, with zeros where a lane has no frame."""
        slots = self.reset_before.numel()
        if self.frames < slots:
            blank = values_F.new_zeros(slots, *values_F.shape[1:])
            values_F = blank.index_copy(0, self.slot, values_F)
        return values_F.view(*self.reset_before.shape, *values_F.shape[1:])

    def from_lanes(self, values_TB: Tensor) -> Tensor:
        """The inverse of `to_lanes`."""
        values = values_TB.flatten(0, 1)
        return values.index_select(0, self.slot) if self.frames < len(values) else values
