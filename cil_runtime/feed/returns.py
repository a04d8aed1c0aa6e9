"""What the critic should predict at the frames of a scene, and at their outcomes."""

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import Scene

# The lambda of TD(lambda): how far a target trusts the trunk's own rewards over the last critic.
_TRACE = 0.95


def critic_targets(scene: Scene) -> NDArray[np.float64]:
    """Each group's scores `[T, K]`, or for a search, the lambda-return along its trunk `[T, 1]`."""
    if scene.discount is None or not scene.is_search:
        return scene.branches.score
    taken = np.arange(scene.frames), _followed(scene)
    returns, rewards = scene.branches.score[taken].tolist(), scene.branches.reward[taken].tolist()
    for frame in reversed(range(scene.frames - 1)):
        followed = rewards[frame] + scene.discount * returns[frame + 1]
        returns[frame] += _TRACE * (followed - returns[frame])
    return np.array(returns)[:, None]


def outcome_targets(scene: Scene) -> NDArray[np.float64]:
    """For a search, the return from each candidate's outcome onwards, `[T, K]`.

    A branch ends beside the trunk, and that is where the critic is asked. Trained on the trunk
    alone, it can't tell which of two nearby states is better, and a search follows its errors.
    """
    assert scene.discount is not None
    score = scene.branches.score
    # What the rest of the trunk showed of the last critic's error holds for the whole group.
    surprise = critic_targets(scene) - score[np.arange(scene.frames), _followed(scene), None]
    return (score + surprise - scene.branches.reward) / scene.discount


def _followed(scene: Scene) -> NDArray[np.int64]:
    """The candidate that a search's trunk took at each frame: the first, or else the oracle."""
    first, trunk = scene.action[:, 0], scene.trunk_action
    same = (first.kind == trunk.kind) & (first.duration == trunk.duration)
    same &= (first.coordinates == trunk.coordinates).all(1)
    return np.where(same, 0, scene.is_oracle.argmax(1))
