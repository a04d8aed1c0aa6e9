"""A simulator from an MJCF file: a ball-shaped hand must push a puck onto a goal."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cil_runtime.simulators import MujocoSimulator


class Puck(MujocoSimulator):
    model_path = "puck.xml"
    task_names = ("push",)
    frame_skip = 20
    max_steps = 40

    def reset_scene(self, rng: np.random.Generator) -> None:
        puck = rng.uniform(-0.1, 0.1, 2)
        self.data.joint("puck").qpos[:2] = puck
        self.data.qpos[:2] = puck + rng.uniform((-0.2, -0.1), (-0.12, 0.1))
        self.data.mocap_pos[0, :2] = puck + rng.uniform((0.15, -0.1), (0.25, 0.1))

    def observe(self) -> dict[str, ArrayLike]:
        return {"to_puck": self._way("hand", "puck"), "to_goal": self._way("puck", "goal")}

    def reward(self) -> float:
        return -float(np.linalg.norm(self._way("puck", "goal")))

    # The rest is optional: a success signal and an expert.

    reward_on_success = 1.0

    def succeeded(self) -> bool:
        return bool(np.linalg.norm(self._way("puck", "goal")) < 0.04)

    def expert_control(self) -> ArrayLike:
        """Line up behind the puck, and push harder the better the hand is lined up."""
        to_puck, ahead = self._way("hand", "puck"), self._way("puck", "goal")
        ahead = ahead / np.linalg.norm(ahead)
        aside = to_puck - to_puck.dot(ahead) * ahead
        lined_up = max(0.0, 1 - float(np.linalg.norm(aside)) / 0.04)
        return 8 * aside + 0.25 * lined_up * ahead

    def _way(self, start: str, end: str) -> NDArray[np.float64]:
        return self.data.body(end).xpos[:2] - self.data.body(start).xpos[:2]
