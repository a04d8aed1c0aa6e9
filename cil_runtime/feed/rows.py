"""Turns frames into the weighted rows that a network learns from, without the dropped ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import Scene
from cil_runtime.feed.pictures import Files, outcome_files
from cil_runtime.feed.returns import critic_targets
from cil_runtime.feed.weighting import weigh_rows
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model.config import Moments
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns

STREAMS = ("actor", "critic", "branch")

Integers = NDArray[np.int64]


class Excerpt(NamedTuple):
    """Some frames of a scene. `streams [T, 3]`, over the whole scene, masks their losses."""

    scene: Scene
    frames: Integers
    streams: NDArray[np.bool_] | None = None

    @property
    def shape(self) -> tuple[int, bool, bool, bool]:
        """Excerpts that agree in this can be weighed together."""
        scene = self.scene
        without_expert = scene.branches.next_expert is None
        return scene.is_oracle.shape[1], without_expert, scene.is_search, scene.recorded


@dataclass(frozen=True)
class Imitated(Columns):
    """Actions to imitate. A frame's weights sum to 1."""

    frame: Integers
    weight: NDArray[np.float32]
    kind: Integers
    duration: Integers
    coordinates: NDArray[np.float32]


@dataclass(frozen=True)
class Scored(Columns):
    """The critic's standardised targets. A frame's weights sum to 1."""

    frame: Integers
    weight: NDArray[np.float32]
    score: NDArray[np.float32]


class Rows(NamedTuple):
    """All that some frames teach. Each row names its `frame` by the caller's number for it."""

    candidates: Imitated
    labels: Imitated
    """The expert's action at each of `outcomes`."""
    outcomes: Observations
    scores: Scored
    tallies: NDArray[np.float64]
    """`[F, 3 + S]`: whether the frame counts for the actor, branch cloning and the critic, and then
    the selection's sums."""
    outcome_files: Files


def scene_streams(scene: Scene) -> NDArray[np.bool_]:
    """Which of `STREAMS` each frame has something to teach, `[T, 3]`."""
    branches = scene.branches
    differ = (np.ptp(branches.score, axis=1) > 0) | (branches.score.shape[1] == 1)
    clonable = ~branches.terminated.all(axis=1) & (branches.next_expert is not None)
    return np.stack([differ, np.ones_like(differ), clonable], axis=1)


def gather(excerpts: Sequence[Excerpt], of: str | Callable[[Scene], Any]) -> Any:
    """One of `Scene`'s arrays or `Columns`, at the excerpts' frames."""
    read = attrgetter(of) if isinstance(of, str) else of
    parts = [read(each.scene)[each.frames] for each in excerpts]
    return type(parts[0]).join(parts) if isinstance(parts[0], Columns) else np.concatenate(parts)


def rows_of(
    excerpts: Sequence[Excerpt], number_F: Integers, recipe: TrainingRecipe, moments: Moments
) -> Rows:
    """The excerpts have one `shape`, and `moments` are those of the scores."""
    _, without_expert, searched, recorded = excerpts[0].shape
    score_FK = gather(excerpts, "branches.score")
    kept_FK, weight_FK, selection_FS = weigh_rows(
        score_FK,
        gather(excerpts, "is_oracle"),
        gather(excerpts, "candidate_type"),
        recipe,
        score_scale=moments.scale[0],
        favour_oracle=not searched,
    )
    actor_F, critic_F, branch_F = np.concatenate([_streams(each) for each in excerpts]).T
    critic_F &= recipe.objective == "counterfactual" and not recorded

    at = np.nonzero(actor_F[:, None] & (weight_FK > 0))
    tried: Actions = gather(excerpts, "action")
    candidates = _imitated(number_F[at[0]], weight_FK[at], tried[at])

    shown_FKC = np.empty((*kept_FK.shape, 0), object)
    if recipe.inputs.cameras:
        shown_FKC = gather(excerpts, outcome_files)
        kept_FK = kept_FK & shown_FKC[..., 0].astype(bool)
    if without_expert:
        at = at[0][:0], at[1][:0]
        outcomes, answers = excerpts[0].scene.observation[:0], tried[at]
    else:
        at = np.nonzero(branch_F[:, None] & kept_FK & ~gather(excerpts, "branches.terminated"))
        outcomes = gather(excerpts, "branches.next_observation")[at]
        answers = gather(excerpts, "branches.next_expert")[at]
    siblings_F = np.bincount(at[0], minlength=len(number_F))
    labels = _imitated(number_F[at[0]], 1 / siblings_F[at[0]], answers)

    targets = (gather(excerpts, critic_targets) if searched else score_FK)[critic_F]
    scores = Scored(
        number_F[critic_F].repeat(targets.shape[1]),
        np.full(targets.size, 1 / targets.shape[1], np.float32),
        ((targets.ravel() - moments.mean[0]) / moments.scale[0]).astype(np.float32),
    )
    tallies = np.column_stack([actor_F, siblings_F > 0, critic_F, selection_FS])
    return Rows(candidates, labels, outcomes, scores, tallies, shown_FKC[at])


def _streams(excerpt: Excerpt) -> NDArray[np.bool_]:
    if excerpt.streams is None:
        return np.ones((len(excerpt.frames), len(STREAMS)), bool)
    return excerpt.streams[excerpt.frames]


def _imitated(frame: Integers, weight: NDArray[np.float64], action: Actions) -> Imitated:
    return Imitated(frame, weight.astype(np.float32), *vars(action).values())
