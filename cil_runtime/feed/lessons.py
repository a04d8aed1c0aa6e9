"""Turns a scene into a table of what each of its frames teaches.

The algorithm is asked about one scene at a time, so whatever it computes, neither shards nor ranks
nor resumes can change the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cil_runtime.algorithms import Groups, Targets
from cil_runtime.algorithms.base import Flags, Floats
from cil_runtime.algorithms.registry import checked_targets
from cil_runtime.algorithms.selection import COUNTERS, count_selection
from cil_runtime.datasets.scene import Scene
from cil_runtime.feed.groups import algorithm_of, groups_of, teaches_critic
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model.config import Inputs, Normalisation
from cil_runtime.sampling import balance_units
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns

STREAMS = ("actor", "critic", "branch")
TALLIES = (*STREAMS, "frames", "starts", "ends", *COUNTERS)

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Imitated(Columns):
    """`[T, M]`: actions to imitate, each at a `place`. A weight of 0 is no target."""

    place: NDArray[np.int16]
    weight: NDArray[np.float32]
    action: Actions


@dataclass(frozen=True)
class Scored(Columns):
    """`[T, N]`: the critic's standardised targets, likewise. A frame's weights sum to 1 or 0."""

    place: NDArray[np.int16]
    weight: NDArray[np.float32]
    score: NDArray[np.float32]


@dataclass(frozen=True)
class Lesson(Columns):
    """What `T` frames teach. Each has `P` places: itself, and then its candidates' outcomes."""

    seen: Observations
    """`[T, P]`"""
    files: NDArray[np.object_]
    """`[T, P, cameras]`: PNG files, which stay compressed until a batch needs them."""
    outcome_used: Flags
    """`[T, P - 1]`: it has a target."""
    imitated: Imitated
    scored: Scored
    following: Actions
    """`[T, lookahead]`: the oracle's actions at the next frames."""
    following_known: Flags
    task: Integers
    sentence: NDArray[np.object_]
    trunk_noise: NDArray[np.float32]
    tallies: Floats
    """`[T, TALLIES]`: whether the frame counts for each stream, is real, starts its scene and ends
    it, and then the selection's counters."""

    @classmethod
    def gather(cls, lessons: Sequence[Self]) -> Self:
        """One after another. Those with fewer candidates are padded."""
        return cls.join(lessons, _padded)

    def blank(self) -> Self:
        """One frame that teaches nothing and counts for nothing."""
        first = self[:1]
        empty = {
            name: getattr(first, name)[:, :0] for name in ("outcome_used", "imitated", "scored")
        }
        return replace(first, **empty, tallies=0 * first.tallies)


def _padded(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        width, *rest = max(shapes)
        parts = [
            np.hstack([part, np.zeros((len(part), width - part.shape[1], *rest), part.dtype)])
            for part in parts
        ]
    return np.concatenate(parts)


class Lessons:
    """Makes each scene's lesson, by a run's algorithm."""

    def __init__(
        self,
        recipe: TrainingRecipe,
        normalisation: Normalisation,
        tasks: Sequence[str],
        inputs: Inputs | None = None,
        lookahead: int = 0,
        discount: float | None = None,
    ) -> None:
        self._recipe, self._algorithm = recipe, algorithm_of(recipe)
        self._normalisation, self._tasks = normalisation, tasks
        self._inputs, self._lookahead, self._discount = inputs or Inputs(), lookahead, discount

    def __call__(self, scene: Scene) -> Lesson:
        groups = groups_of(scene, self._normalisation.score_unit(scene.branches.score[:, :1]))
        targets = checked_targets(self._algorithm, groups)
        kept_TK = np.ones_like(groups.is_oracle) if targets.kept is None else targets.kept != 0
        actor_T, critic_T, branch_T = self._streams(groups, targets).T
        critic_T = critic_T & (
            targets.returns is not None and teaches_critic(scene, self._discount)
        )
        weight_TK = targets.weight * (kept_TK & actor_T[:, None])

        files = self._files(scene)
        usable_TK = ~groups.ended & files[:, 1:].astype(bool).all(2)
        labelled_TK = usable_TK & kept_TK & branch_T[:, None] & groups.has_expert
        valued_TK = usable_TK & critic_T[:, None] & (targets.outcome_returns is not None)
        used_TK = labelled_TK | valued_TK
        outcomes = used_TK.shape[1] if used_TK.any() else 0

        frame, count = np.arange(scene.frames), scene.frames
        later = frame[:, None] + np.arange(1, self._lookahead + 1)
        counters = np.zeros((count, len(COUNTERS)))
        if self._algorithm.reads_scores:
            counters = count_selection(groups, kept_TK, targets.quotas)
        streams = weight_TK.any(1), critic_T, labelled_TK.any(1)
        seen = scene.observation[:, None], scene.branches.next_observation[:, :outcomes]
        return Lesson(
            seen=Observations.join(seen, np.hstack),
            files=files[:, : 1 + outcomes],
            outcome_used=used_TK[:, :outcomes],
            imitated=_imitated(scene, weight_TK, labelled_TK),
            scored=self._scored(targets, critic_T, valued_TK),
            following=scene.action[scene.is_oracle][np.minimum(later, count - 1)],
            following_known=later < count,
            task=np.full(count, self._tasks.index(scene.task)),
            sentence=np.array([self._inputs.instruction(scene.task, scene.seed)] * count, object),
            trunk_noise=np.full(count, scene.trunk_noise, np.float32),
            tallies=np.column_stack([*streams, frame >= 0, frame == 0, groups.is_last, counters]),
        )

    def _files(self, scene: Scene) -> NDArray[np.object_]:
        """`[T, 1 + K, cameras]`, with None for an outcome that isn't pictured."""
        cameras, (frames, k) = self._inputs.cameras, scene.is_oracle.shape
        files = np.empty((frames, 1 + k, len(cameras)), object)
        for number, camera in enumerate(cameras):
            assert scene.pictures is not None
            places = [0, *(1 + candidate for candidate in scene.pictures.candidates)]
            files[:, places, number] = scene.pictures.files[camera.name]
        return files

    def _scored(self, targets: Targets, critic_T: Flags, valued_TK: Flags) -> Scored:
        """The returns at the frames, and then at the outcomes."""
        returns = np.zeros(len(critic_T)) if targets.returns is None else targets.returns
        score = returns.reshape(len(critic_T), -1)
        place = np.zeros(score.shape, np.int16)
        weight = np.broadcast_to(critic_T[:, None] / score.shape[1], score.shape)
        if targets.outcome_returns is not None:
            place = np.hstack([place, _outcome_places(valued_TK)])
            weight = np.hstack([weight, valued_TK]) / (1 + valued_TK.sum(1, keepdims=True))
            score = np.hstack([score, targets.outcome_returns])
        return Scored(place, weight.astype(np.float32), self._normalisation.standardise(score))

    def _streams(self, groups: Groups, targets: Targets) -> Flags:
        """Loss masks `[T, STREAMS]`. Balanced, they give each stream equally many frames."""
        present = np.ones((len(groups.is_last), len(STREAMS)), bool)
        if not self._recipe.sampler.balance_objectives:
            return present
        if self._algorithm.reads_scores and groups.score.shape[1] > 1:
            present[:, STREAMS.index("actor")] = np.ptp(groups.score, axis=1) > 0
        present[:, STREAMS.index("branch")] = ~groups.ended.all(1)
        # A stream that can't occur in this run would otherwise bring every other down to zero.
        absent = {"critic": targets.returns is None, "branch": not groups.has_expert}
        streams = [name for name in STREAMS if not absent.get(name)]
        units = [
            {name: [frame * len(STREAMS) + n] for n, name in enumerate(STREAMS) if row[n]}
            for frame, row in enumerate(present.tolist())
        ]
        masks = np.zeros_like(present)
        masks.flat[balance_units(units, streams, anchor="actor")] = True
        return masks


def _imitated(scene: Scene, weight_TK: Floats, labelled_TK: Flags) -> Imitated:
    """The candidates at the frames, and then the expert's actions at the outcomes."""
    places = _outcome_places(labelled_TK)
    parts = [Imitated(0 * places, weight_TK.astype(np.float32), scene.action)]
    if (labels := scene.branches.next_expert) is not None:
        share = labelled_TK / labelled_TK.sum(1, keepdims=True).clip(1)
        parts.append(Imitated(places, share.astype(np.float32), labels))
    return Imitated.join(parts, np.hstack)


def _outcome_places(like_TK: Flags) -> NDArray[np.int16]:
    return np.ones_like(like_TK).cumsum(1, dtype=np.int16)
