"""Recorded episodes as scenes whose only candidate is the recorded action."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from PIL import Image

from cil_runtime.datasets.pictures import encode_picture
from cil_runtime.datasets.scene import Branches, CandidateType, Pictures, Scene
from cil_runtime.demonstrations.plan import Plan
from cil_runtime.demonstrations.recording import Contents, Episode, Recording
from cil_runtime.spaces import Actions


def read_scenes(recording: Recording, plan: Plan, most_per_task: int | None) -> Iterator[Scene]:
    """In the files' order. Each task's scenes are numbered from 0."""
    contents, recipe = recording.contents, plan.identity.recipe
    signals = [
        k for k in (contents.reward_key, contents.success_key) if contents.widths.get(k or "")
    ]
    keys = [plan.actions.key, *plan.observations.keys, *filter(None, signals)]
    counts: Counter[str] = Counter()
    for episode in recording.episodes(keys, [camera.name for camera in recipe.cameras or ()]):
        task = plan.task_of(episode)
        if counts[task] != most_per_task:
            yield _scene(episode, plan, contents, task, counts[task])
            counts[task] += 1
        if most_per_task and counts.total() == most_per_task * len(recipe.tasks):
            return


def _scene(episode: Episode, plan: Plan, contents: Contents, task: str, index: int) -> Scene:
    seen, done = plan.observations.read(episode), plan.actions.read(episode)
    frames = len(done.kind)
    starts = np.arange(0, frames, plan.frames_per_decision)
    ends = np.append(starts[1:], frames)
    mean = np.add.reduceat(done.coordinates, starts) / (ends - starts)[:, None]
    action = Actions(done.kind[starts], done.duration[starts], mean.astype(np.float32))
    rewards = episode.columns.get(contents.reward_key, np.zeros((frames, 1)))
    reward = np.add.reduceat(rewards[:, :1], starts)
    success = episode.columns.get(contents.success_key or "")
    return Scene(
        task=task,
        index=index,
        seed=0,
        trunk_noise=0.0,
        simulator_steps=0,
        states=(b"",) * len(starts),
        observation=seen[starts],
        trunk_action=action,
        candidate_type=np.full((len(starts), 1), CandidateType.EXPERT, np.int8),
        is_oracle=np.ones((len(starts), 1), bool),
        action=action[:, None],
        branches=Branches(
            reward=reward,
            score=reward,
            success=None if success is None else np.add.reduceat(success[:, :1], starts) > 0,
            terminated=(ends == frames)[:, None],
            # Nothing is recorded after the last action.
            next_observation=seen[np.minimum(ends, frames - 1)[:, None]],
            next_expert=None,
        ),
        pictures=_pictures(episode, plan),
        recorded=True,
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
