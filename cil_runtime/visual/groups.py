"""Pictures of groups: a stored snapshot, and what each candidate makes of it, best first."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import Dataset, DatasetIdentity, Scene
from cil_runtime.spaces import Action, ActionSpec
from cil_runtime.visual.camera import PICTURE_SIZE, Camera, open_camera
from cil_runtime.visual.framing import frame_the_action
from cil_runtime.visual.page import Pixels, encode_picture
from cil_runtime.visual.sample import TYPE_NAMES, Sample
from cil_runtime.visual.tables import Facts


def picture_groups(dataset: Dataset, sample: Sample, count: int) -> Iterator[Facts]:
    identity = dataset.manifest.identity
    camera = open_camera(identity.recipe.simulator, identity.recipe.tasks)
    if camera.version != identity.simulator_version:
        raise CilError(
            Reason.NOT_REPRODUCIBLE,
            f"the snapshots are from version {identity.simulator_version} of "
            f"{identity.recipe.simulator.name}, and {camera.version} is installed",
        )
    chosen = _choose(sample, count)
    for position, members in itertools.groupby(chosen, lambda group: sample.shard_G[group]):
        scenes = {s.index: s for s in dataset.read_shard(dataset.manifest.shards[position])}
        for group in members:
            scene, frame = scenes[sample.scene_G[group]], int(sample.frame_G[group])
            yield _picture_group(camera, identity, scene, frame)


def _choose(sample: Sample, count: int) -> list[int]:
    """The groups whose scores vary most, from each task in turn, one from a scene."""
    widest_first = np.argsort(-sample.score_GK.std(axis=1), kind="stable")
    rankings = []
    for task in dict.fromkeys(sample.task_G):
        groups = widest_first[sample.task_G[widest_first] == task]
        _, firsts = np.unique(sample.scene_G[groups], return_index=True)
        rankings.append(groups[np.sort(firsts)][:count].tolist())
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*rankings))
    return sorted([group for group in in_turn if group is not None][:count])


def _picture_group(camera: Camera, identity: DatasetIdentity, scene: Scene, frame: int) -> Facts:
    state, branches = scene.states[frame], scene.branches
    # A policy's or a teacher's continuation can't be played here. A search's varies by release.
    continuation = 0 if identity.has_policy or scene.is_search else identity.recipe.continuation
    ranks, regrets = branches.rank[frame], branches.regret[frame]
    landmarks: list[NDArray[np.float64]] = []

    def picture(action: Action | None, decisions_more: int) -> Pixels:
        camera.restore(state)
        if action:
            _play_branch(camera, action, decisions_more)
        if hasattr(camera, "landmarks"):
            landmarks.append(camera.landmarks())
        return camera.render(PICTURE_SIZE).copy()

    camera.reset(scene.task, scene.seed)
    actions = [scene.action[frame].one(row) for row in range(len(ranks))]
    snapshot, after = picture(None, 0), [picture(action, 0) for action in actions]
    endings = [picture(action, continuation) for action in actions if continuation]
    crop = frame_the_action([snapshot, *after, *endings], landmarks)

    outcomes = [
        {
            "rank": ranks[row],
            "type": TYPE_NAMES[scene.candidate_type[frame, row]],
            "is_oracle": scene.is_oracle[frame, row],
            "score": branches.score[frame, row],
            "regret": regrets[row],
            "success": branches.success is not None and branches.success[frame, row],
            "action": _describe(actions[row], identity.action_spec),
            "picture": encode_picture(after[row][crop]),
            "ending": encode_picture(endings[row][crop]) if continuation else None,
        }
        for row in np.argsort(ranks, kind="stable")
    ]
    place = {"task": scene.task, "scene": scene.index, "frame": frame}
    return {**place, "picture": encode_picture(snapshot[crop]), "outcomes": outcomes}


def _play_branch(camera: Camera, action: Action, continuation: int) -> None:
    for _ in range(1 + continuation):
        outcome = camera.step(action)
        if outcome.success or outcome.ended:
            return
        action = camera.expert() or action


def _describe(action: Action, spec: ActionSpec) -> str:
    kind = spec.kinds[action.kind]
    values = zip(kind.coordinates, action.coordinates, strict=False)
    coordinates = "".join(f", {name} {value:+.2f}" for name, value in values)
    return f"{kind.name}, duration {spec.durations[action.duration]}{coordinates}"
