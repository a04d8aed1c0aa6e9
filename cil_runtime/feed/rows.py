"""Turns frames into the weighted rows that a network learns from, without the dropped ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import Scene
from cil_runtime.feed.pictures import Files, outcome_files
from cil_runtime.feed.returns import critic_targets, outcome_targets
from cil_runtime.feed.weighting import weigh_rows
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model.config import Normalisation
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
    scores: Scored
    outcomes: Observations
    labels: Imitated
    """The expert's action at each of `outcomes`. Its weight is 0 where there is none."""
    outcome_scores: Scored
    """The critic's target at each of `outcomes`. Its weight is 0 without `criticAtOutcomes`."""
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
    excerpts: Sequence[Excerpt],
    number_F: Integers,
    recipe: TrainingRecipe,
    normalisation: Normalisation,
) -> Rows:
    """The excerpts have one `shape`."""
    _, without_expert, searched, recorded = excerpts[0].shape
    score_FK = gather(excerpts, "branches.score")
    kept_FK, weight_FK, selection_FS = weigh_rows(
        score_FK,
        gather(excerpts, "is_oracle"),
        gather(excerpts, "candidate_type"),
        recipe,
        score_scale=normalisation.score_unit(score_FK[:, :1]),
        favour_oracle=not searched,
    )
    actor_F, critic_F, branch_F = np.concatenate([_streams(each) for each in excerpts]).T
    critic_F &= recipe.objective == "counterfactual" and not recorded

    at = np.nonzero(actor_F[:, None] & (weight_FK > 0))
    tried: Actions = gather(excerpts, "action")
    candidates = _imitated(number_F[at[0]], weight_FK[at], tried[at])

    # An outcome teaches the actor if an expert labelled it. In a search it can teach the critic.
    wanted_FK = kept_FK & (branch_F & (not without_expert))[:, None]
    if searched and recipe.critic_at_outcomes:
        wanted_FK = np.broadcast_to(critic_F[:, None], kept_FK.shape)
    shown_FKC = np.empty((*kept_FK.shape, 0), object)
    if recipe.inputs.cameras:
        shown_FKC = gather(excerpts, outcome_files)
        wanted_FK = wanted_FK & shown_FKC[..., 0].astype(bool)
    at = np.nonzero(wanted_FK & ~gather(excerpts, "branches.terminated"))
    outcomes = excerpts[0].scene.observation[:0]
    if len(at[0]):
        outcomes = gather(excerpts, "branches.next_observation")[at]
    siblings_F, nothing = np.bincount(at[0], minlength=len(number_F)), np.zeros(len(at[0]))
    if without_expert:
        labels = _imitated(number_F[at[0]], nothing, tried[at])
    else:
        answers = gather(excerpts, "branches.next_expert")[at]
        labels = _imitated(number_F[at[0]], 1 / siblings_F[at[0]], answers)

    share_F, targets = np.full(len(number_F), 1 / score_FK.shape[1]), score_FK
    later = _scored(labels.frame, nothing, nothing, normalisation)
    if searched:
        share_F, targets = 1 / (1 + siblings_F), gather(excerpts, critic_targets)
    if searched and len(at[0]):
        onwards = gather(excerpts, outcome_targets)[at]
        later = _scored(labels.frame, share_F[at[0]], onwards, normalisation)
    of_score = np.flatnonzero(critic_F).repeat(targets.shape[1])
    scores = _scored(
        number_F[of_score], share_F[of_score], targets[critic_F].ravel(), normalisation
    )
    labelled_F = (siblings_F > 0) & (not without_expert)
    tallies = np.column_stack([actor_F, labelled_F, critic_F, selection_FS])
    return Rows(candidates, scores, outcomes, labels, later, tallies, shown_FKC[at])


def _scored(
    frame: Integers,
    weight: NDArray[np.float64],
    score: NDArray[np.float64],
    normalisation: Normalisation,
) -> Scored:
    return Scored(frame, weight.astype(np.float32), normalisation.standardise(score))


def _streams(excerpt: Excerpt) -> NDArray[np.bool_]:
    if excerpt.streams is None:
        return np.ones((len(excerpt.frames), len(STREAMS)), bool)
    return excerpt.streams[excerpt.frames]


def _imitated(frame: Integers, weight: NDArray[np.float64], action: Actions) -> Imitated:
    return Imitated(frame, weight.astype(np.float32), *vars(action).values())
