"""Recorded episodes as scenes whose only candidate is the recorded action."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from cil_runtime.branching.photographer import with_pictures
from cil_runtime.datasets.pictures import encode_picture
from cil_runtime.datasets.scene import Branches, CandidateType, Pictures, Scene
from cil_runtime.demonstrations.plan import Plan
from cil_runtime.demonstrations.recording import Contents, Episode, Recording
from cil_runtime.demonstrations.trajectories import keys_to_read, trajectory_of


def read_scenes(recording: Recording, plan: Plan, most_per_task: int | None) -> Iterator[Scene]:
    """In the files' order. Each task's scenes are numbered from 0."""
    recipe = plan.identity.recipe
    cameras = [camera.name for camera in recipe.cameras or () if not plan.draws]
    counts: Counter[str] = Counter()
    for episode in recording.episodes(keys_to_read(plan, recording.contents), cameras):
        task = plan.task_of(episode)
        if counts[task] != most_per_task:
            yield _scene(episode, plan, recording.contents, counts[task])
            counts[task] += 1
        if most_per_task and counts.total() == most_per_task * len(recipe.tasks):
            return


def _scene(episode: Episode, plan: Plan, contents: Contents, index: int) -> Scene:
    made = trajectory_of(episode, plan, contents)
    count = len(made.reward)
    scene = Scene(
        task=made.task,
        index=index,
        seed=made.seed,
        trunk_noise=0.0,
        simulator_steps=0,
        states=(b"",) * count if made.snapshots is None else tuple(made.snapshots),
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
