"""Recorded episodes as scenes whose only candidate is the recorded action."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cil_runtime.branching.photographer import with_pictures
from cil_runtime.datasets.pictures import encode_picture
from cil_runtime.datasets.scene import Branches, CandidateType, Pictures, Scene
from cil_runtime.demonstrations.plan import Plan
from cil_runtime.demonstrations.recording import Contents, Episode, Recording
from cil_runtime.demonstrations.takes import STATES
from cil_runtime.spaces import Actions, Observations


def read_scenes(recording: Recording, plan: Plan, most_per_task: int | None) -> Iterator[Scene]:
    """In the files' order. Each task's scenes are numbered from 0."""
    contents, recipe = recording.contents, plan.identity.recipe
    signals = [
        k for k in (contents.reward_key, contents.success_key) if contents.widths.get(k or "")
    ]
    observed = [*plan.observations.keys, *filter(None, signals)] if plan.observations else [STATES]
    cameras = [camera.name for camera in recipe.cameras or () if not plan.draws]
    counts: Counter[str] = Counter()
    for episode in recording.episodes([plan.actions.key, *observed], cameras):
        task = plan.task_of(episode)
        if counts[task] != most_per_task:
            yield _scene(episode, plan, contents, task, counts[task])
            counts[task] += 1
        if most_per_task and counts.total() == most_per_task * len(recipe.tasks):
            return


class _Decisions(NamedTuple):
    """`[T]`. The last three are what each led to."""

    states: tuple[bytes, ...]
    seen: Observations
    action: Actions
    reached: Observations
    reward: NDArray[np.float64]
    success: NDArray[np.bool_] | None


def _scene(episode: Episode, plan: Plan, contents: Contents, task: str, index: int) -> Scene:
    made = _as_recorded(episode, plan, contents) if plan.observations else _retraced(episode, plan)
    count = len(made.states)
    scene = Scene(
        task=task,
        index=index,
        seed=0,
        trunk_noise=0.0,
        simulator_steps=0,
        states=made.states,
        observation=made.seen,
        trunk_action=made.action,
        candidate_type=np.full((count, 1), CandidateType.EXPERT, np.int8),
        is_oracle=np.ones((count, 1), bool),
        action=made.action[:, None],
        branches=Branches(
            reward=made.reward[:, None],
            score=made.reward[:, None],
            success=None if made.success is None else made.success[:, None],
            terminated=(np.arange(count) == count - 1)[:, None],
            next_observation=made.reached[:, None],
            next_expert=None,
        ),
        recorded=True,
    )
    if plan.draws:
        return with_pictures(scene, plan.world, plan.identity.recipe)
    return replace(scene, pictures=_pictures(episode, plan))


def _as_recorded(episode: Episode, plan: Plan, contents: Contents) -> _Decisions:
    assert plan.observations
    seen, done = plan.observations.read(episode), plan.actions.read(episode)
    frames = len(done.kind)
    starts = np.arange(0, frames, plan.frames_per_decision)
    ends = np.append(starts[1:], frames)
    mean = np.add.reduceat(done.coordinates, starts) / (ends - starts)[:, None]
    rewards = episode.columns.get(contents.reward_key, np.zeros((frames, 1)))
    success = episode.columns.get(contents.success_key or "")
    return _Decisions(
        (b"",) * len(starts),
        seen[starts],
        Actions(done.kind[starts], done.duration[starts], mean.astype(np.float32)),
        # Nothing is recorded after the last action.
        seen[np.minimum(ends, frames - 1)],
        np.add.reduceat(rewards[:, 0], starts),
        None if success is None else np.add.reduceat(success[:, 0], starts) > 0,
    )


def _retraced(episode: Episode, plan: Plan) -> _Decisions:
    take, schema = plan.take_of(episode), plan.identity.observation_schema
    states, seen, outcomes = zip(*take.retrace(plan.world), strict=True)
    return _Decisions(
        states,
        Observations.of(seen, schema),
        take.actions,
        Observations.of([each.observation for each in outcomes], schema),
        np.array([each.reward for each in outcomes]),
        np.array([each.success for each in outcomes], bool),
    )


def _pictures(episode: Episode, plan: Plan) -> Pictures | None:
    files = {}
    for camera in plan.identity.recipe.cameras or ():
        size = (camera.size, camera.size)
        kept = [
            encode_picture(np.asarray(picture.resize(size, Image.Resampling.BILINEAR)))
            for frame, picture in enumerate(episode.pictures[camera.name])
            if frame % plan.frames_per_decision == 0
        ]
        files[camera.name] = np.array(kept, object)[:, None]
    return Pictures((), files) if files else None
