"""What the critic should predict at each frame of a scene."""

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import Scene

# The lambda of TD(lambda): how far a target trusts the trunk's own rewards over the last critic.
_TRACE = 0.95


def critic_targets(scene: Scene) -> NDArray[np.float64]:
    """Each group's scores `[T, K]`, or for a search, the lambda-return along its trunk `[T, 1]`."""
    if scene.discount is None or not scene.is_search:
        return scene.branches.score
    returns = scene.branches.score[scene.is_oracle].tolist()
    rewards = scene.branches.reward[scene.is_oracle].tolist()
    for frame in reversed(range(scene.frames - 1)):
        followed = rewards[frame] + scene.discount * returns[frame + 1]
        returns[frame] += _TRACE * (followed - returns[frame])
    return np.array(returns)[:, None]
