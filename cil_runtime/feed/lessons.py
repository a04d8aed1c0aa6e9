"""Turns a scene into the weighted rows that a network learns from, without the dropped ones.

The algorithm is asked about one scene at a time, so whatever it computes, neither shards nor ranks
nor resumes can change the result.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cil_runtime.algorithms import Groups, Targets
from cil_runtime.algorithms.base import Flags, Floats
from cil_runtime.algorithms.registry import checked_targets
from cil_runtime.algorithms.selection import COUNTERS, count_selection
from cil_runtime.datasets.scene import Pictures, Scene
from cil_runtime.feed.groups import algorithm_of, groups_of
from cil_runtime.feed.pictures import Files, frame_files, outcome_files
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model.config import Normalisation
from cil_runtime.sampling import balance_units
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns

STREAMS = ("actor", "critic", "branch")

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Imitated(Columns):
    """Actions to imitate, each at a `row` of the observations."""

    row: Integers
    weight: NDArray[np.float32]
    action: Actions


@dataclass(frozen=True)
class Scored(Columns):
    """The critic's standardised targets. A frame's weights sum to 1, with its outcomes'."""

    row: Integers
    weight: NDArray[np.float32]
    score: NDArray[np.float32]


@dataclass(frozen=True)
class Lesson:
    """All that a scene teaches. Its rows are its `T` frames, then the outcomes that are used."""

    task: str
    seed: int
    trunk_noise: float
    seen: Observations
    files: Files
    frame: Integers
    """Each row's frame."""
    imitated: Imitated
    scored: Scored
    oracle: Actions
    """`[T]`"""
    tallies: Floats
    """`[T, ...]`: whether a frame counts for the actor, for branch cloning and for the critic, and
    then the selection's counters."""
    pictures: Pictures | None
    """What `files` refers to, so that the cache counts their bytes."""

    @property
    def frames(self) -> int:
        return len(self.tallies)


class Lessons:
    """Makes each scene's lesson, by a run's algorithm."""

    def __init__(self, recipe: TrainingRecipe, normalisation: Normalisation) -> None:
        self._recipe, self._normalisation = recipe, normalisation
        self._algorithm = algorithm_of(recipe)

    def __call__(self, scene: Scene) -> Lesson:
        groups = groups_of(scene, self._normalisation.score_unit(scene.branches.score[:, :1]))
        targets = checked_targets(self._algorithm, groups)
        kept_TK = np.ones_like(groups.is_oracle) if targets.kept is None else targets.kept != 0
        actor_T, critic_T, branch_T = self._streams(groups, targets).T
        # A demonstration's scores say nothing of what is to come.
        critic_T = critic_T & (targets.returns is not None and not scene.recorded)
        weight_TK = targets.weight * (kept_TK & actor_T[:, None])

        usable_TK, files = ~groups.ended, np.empty((*kept_TK.shape, 0), object)
        if cameras := self._recipe.inputs.cameras:
            files = outcome_files(scene)
            usable_TK &= files[..., 0].astype(bool)
        labelled_TK = usable_TK & kept_TK & branch_T[:, None] & groups.has_expert
        valued_TK = usable_TK & critic_T[:, None] & (targets.outcome_returns is not None)
        used_TK = labelled_TK | valued_TK
        row_TK = scene.frames - 1 + used_TK.cumsum().reshape(used_TK.shape)

        counters = np.zeros((scene.frames, len(COUNTERS)))
        if self._algorithm.reads_scores:
            counters = count_selection(groups, kept_TK, targets.quotas)
        own_files = frame_files(scene) if cameras else files[:, 0]
        return Lesson(
            task=scene.task,
            seed=scene.seed,
            trunk_noise=scene.trunk_noise,
            seen=Observations.join([scene.observation, scene.branches.next_observation[used_TK]]),
            files=np.concatenate([own_files, files[used_TK]]),
            frame=np.concatenate([np.arange(scene.frames), used_TK.nonzero()[0]]),
            imitated=_imitated(scene, weight_TK, labelled_TK, row_TK),
            scored=self._scored(targets, critic_T, valued_TK, row_TK),
            oracle=scene.action[scene.is_oracle],
            tallies=np.column_stack([weight_TK.any(1), labelled_TK.any(1), critic_T, counters]),
            pictures=scene.pictures,
        )

    def _scored(
        self, targets: Targets, critic_T: Flags, valued_TK: Flags, row_TK: Integers
    ) -> Scored:
        """The returns at the frames, and then at the outcomes."""
        returns = np.zeros(len(critic_T)) if targets.returns is None else targets.returns
        returns_TN = returns.reshape(len(critic_T), -1)
        share_T, samples = 1 / (1 + valued_TK.sum(1)), returns_TN.shape[1]
        frame = np.flatnonzero(critic_T).repeat(samples)
        after = (
            np.zeros(0) if targets.outcome_returns is None else targets.outcome_returns[valued_TK]
        )
        weight = np.concatenate([share_T[frame] / samples, share_T[valued_TK.nonzero()[0]]])
        return Scored(
            np.concatenate([frame, row_TK[valued_TK]]),
            weight.astype(np.float32),
            self._normalisation.standardise(np.concatenate([returns_TN[critic_T].ravel(), after])),
        )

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


def _imitated(scene: Scene, weight_TK: Floats, labelled_TK: Flags, row_TK: Integers) -> Imitated:
    """The candidates at the frames, and then the expert's actions at the outcomes."""
    at = weight_TK.nonzero()
    candidates = Imitated(at[0], weight_TK[at].astype(np.float32), scene.action[at])
    if scene.branches.next_expert is None:
        return candidates
    at = labelled_TK.nonzero()
    share = (1 / labelled_TK.sum(1)[at[0]]).astype(np.float32)
    return Imitated.join([candidates, Imitated(row_TK[at], share, scene.branches.next_expert[at])])
