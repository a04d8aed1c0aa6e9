"""Where a goal lies among a simulator's features, so that another can be put in its place."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]


class Goals(NamedTuple):
    """The columns of the goal, of what has been achieved, and of the way from that to the goal."""

    desired_at: NDArray[np.int64]
    achieved_at: NDArray[np.int64]
    way_at: NDArray[np.int64]
    compute_reward: Callable[[Rows, Rows, Any], Any]
    """As in Gymnasium-Robotics: of many achieved goals, many desired ones, and an info."""

    def achieved(self, features: Rows) -> Rows:
        return features[..., self.achieved_at]

    def desired(self, features: Rows) -> Rows:
        return features[..., self.desired_at]

    def aimed_at(self, features: Rows, goal: Rows) -> Rows:
        features = features.copy()
        features[..., self.desired_at] = goal
        features[..., self.way_at] = goal - self.achieved(features)
        return features

    def reward(self, features: Rows) -> NDArray[np.float64]:
        rows = features.reshape(-1, features.shape[-1])
        rewards = self.compute_reward(self.achieved(rows), self.desired(rows), {})
        if np.ndim(rewards) == 0:
            # It takes only one pair at a time.
            pairs = zip(self.achieved(rows), self.desired(rows), strict=True)
            rewards = [self.compute_reward(*pair, {}) for pair in pairs]
        return np.asarray(rewards, float).reshape(features.shape[:-1])
