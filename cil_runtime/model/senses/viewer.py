"""Gives a policy in closed loop the pictures and the sentence that it was trained with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.batch import BatchSimulator
from cil_runtime.simulators.cameras import take_picture
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Observations, Views

if TYPE_CHECKING:
    from cil_runtime.model.policy import Policy


@dataclass(frozen=True)
class Viewer:
    """For rows of episodes. Without `resets`, the simulator is in every row's scene already."""

    policy: "Policy"
    simulator: Simulator
    task: str
    seeds: Sequence[int]
    resets: bool

    def rows(self, index: Any) -> Self:
        if self.policy.config.inputs is None:
            return self
        return replace(self, seeds=np.array(self.seeds)[index].tolist())

    def from_snapshots(
        self, seen: Observations, states: Sequence[bytes], active: NDArray[np.bool_]
    ) -> Observations:
        """With pictures of these snapshots. Those of inactive rows are black."""
        inputs = self.policy.config.inputs
        if inputs is None:
            return seen
        images = {
            c.name: np.zeros((len(active), c.size, c.size, 3), np.uint8) for c in inputs.cameras
        }
        scene = None
        for row in np.flatnonzero(active).tolist() if images else ():
            if self.resets and self.seeds[row] != scene:
                self.simulator.reset(self.task, scene := self.seeds[row])
            self.simulator.restore(states[row])
            for camera in inputs.cameras:
                images[camera.name][row] = take_picture(self.simulator, camera)
        sentences = np.array(
            [self.policy.instruction(self.task, seed) for seed in self.seeds], object
        )
        return Views(seen.features, seen.bodies, seen.mask, images, sentences)

    def from_batch(
        self, batch: BatchSimulator, seen: Observations, active: NDArray[np.bool_]
    ) -> Observations:
        """With pictures of a batch's present states. It may share the simulator that draws."""
        if not self.policy.cameras:
            return self.from_snapshots(seen, (), active)
        states = batch.snapshots()
        views = self.from_snapshots(seen, states, active)
        batch.load(self.task, self.seeds, states)
        return views
