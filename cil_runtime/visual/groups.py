"""Pictures of groups: a stored snapshot, and what each candidate makes of it, best first."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import Dataset, DatasetIdentity, Scene
from cil_runtime.spaces import Action, ActionSpec
from cil_runtime.visual.camera import PICTURE_SIZE, Camera
from cil_runtime.visual.framing import frame_the_action
from cil_runtime.visual.page import Pixels, encode_picture
from cil_runtime.visual.sample import TYPE_NAMES, Sample


class PicturedBranch(NamedTuple):
    """One candidate. `ending` is absent when its continuation can't be played, or there is none."""

    rank: int
    type: str
    is_oracle: bool
    score: float
    regret: float
    success: bool
    action: str
    picture: str
    ending: str | None


class Group(NamedTuple):
    """A snapshot and its outcomes, by rank."""

    task: str
    scene: int
    frame: int
    picture: str
    outcomes: list[PicturedBranch]


def picture_groups(dataset: Dataset, sample: Sample, count: int, camera: Camera) -> list[Group]:
    identity = dataset.manifest.identity
    if camera.version != identity.simulator_version:
        raise CilError(
            Reason.NOT_REPRODUCIBLE,
            f"the snapshots are from version {identity.simulator_version} of "
            f"{identity.recipe.simulator.name}, and {camera.version} is installed",
        )
    groups = []
    chosen = _choose(sample, count)
    for position, members in itertools.groupby(chosen, lambda group: sample.shard_G[group]):
        scenes = {s.index: s for s in dataset.read_shard(dataset.manifest.shards[position])}
        for group in members:
            scene, frame = scenes[sample.scene_G[group]], int(sample.frame_G[group])
            groups.append(_picture_group(camera, identity, scene, frame))
    return groups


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


def _picture_group(camera: Camera, identity: DatasetIdentity, scene: Scene, frame: int) -> Group:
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

    def outcome(row: int) -> PicturedBranch:
        at = (frame, row)
        return PicturedBranch(
            rank=int(ranks[row]),
            type=TYPE_NAMES[scene.candidate_type[at]],
            is_oracle=bool(scene.is_oracle[at]),
            score=float(branches.score[at]),
            regret=float(regrets[row]),
            success=branches.success is not None and bool(branches.success[at]),
            action=_describe(actions[row], identity.action_spec),
            picture=encode_picture(after[row][crop]),
            ending=encode_picture(endings[row][crop]) if continuation else None,
        )

    outcomes = [outcome(row) for row in np.argsort(ranks, kind="stable")]
    return Group(scene.task, scene.index, frame, encode_picture(snapshot[crop]), outcomes)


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
