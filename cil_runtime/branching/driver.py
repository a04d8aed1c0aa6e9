"""A policy partway through several episodes, with the pictures and sentences that it needs.

A policy's last bits depend on the shape of its batch, and on a row's place there. So the batch has
a fixed number of slots, each episode keeps its own, and the idle slots are padding. An episode then
doesn't depend on which others are played beside it.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.cameras import take_picture
from cil_runtime.simulators.core import Batch, States
from cil_runtime.spaces import Actions, Observations, Views

if TYPE_CHECKING:
    from cil_runtime.model import Policy, State

Slots = NDArray[np.int64]
# A batch gains little beyond this many rows.
_MOST_ROWS = 256


def lanes_for(batch: Batch, most: int, k: int, *policies: "Policy | None") -> int:
    """How many scenes to play together. Padding is dear for a policy that sees."""
    if not batch.interleaves or any(each and each.cameras for each in policies):
        return 1
    return min(most, max(_MOST_ROWS // k, 2))


@dataclass
class Driver:
    """Each call takes one row of `states` and `seen` for each of `slots`."""

    policy: "Policy"
    batch: Batch
    width: int
    memory: "State"

    @classmethod
    def begin(cls, policy: "Policy", batch: Batch, width: int) -> Self:
        return cls(policy, batch, width, policy.initial_state(width))

    def branched(self, copies: int) -> Self:
        """A driver with `copies` slots for each of this one's, which it leaves as it is."""
        index = np.arange(self.width).repeat(copies).tolist()
        memory = {name: rows[index] for name, rows in self.memory.items()}
        return replace(self, width=len(index), memory=memory)

    def act(
        self,
        slots: Slots,
        states: States,
        seen: Observations,
        rngs: list[np.random.Generator] | None = None,
    ) -> Actions:
        """The most likely actions, or ones drawn with each row's generator."""
        draws = None
        if rngs:
            draws = [np.random.default_rng(0)] * self.width
            for slot, rng in zip(slots.tolist(), rngs, strict=True):
                draws[slot] = rng
        inputs = self._padded(slots, self._viewed(states, seen))
        actions, self.memory = self.policy.act_batch(states.task[0], inputs, self.memory, draws)
        return actions[slots]

    def values(self, slots: Slots, states: States, seen: Observations) -> NDArray[np.float64]:
        """The return that the critic expects from here on, or zero if it has learned none."""
        policy = self.policy
        if policy.config.discount is None or not hasattr(policy.network, "values"):
            return np.zeros(len(slots))
        inputs = self._padded(slots, self._viewed(states, seen) if policy.critic_sees else seen)
        values = policy.value_batch(states.task[0], inputs, self.memory)[slots, 0]
        if not np.isfinite(values).all():
            raise ValueError("the policy's critic gave a value that isn't finite")
        return np.asarray(values, np.float64)

    def _padded(self, slots: Slots, seen: Observations) -> Observations:
        source = np.zeros(self.width, np.int64)
        source[slots] = np.arange(len(slots))
        return seen[source]

    def _viewed(self, states: States, seen: Observations) -> Observations:
        policy = self.policy
        if policy.config.inputs is None:
            return seen
        count = len(states.seed)
        images = {c.name: np.empty((count, c.size, c.size, 3), np.uint8) for c in policy.cameras}
        for row in range(count if images else 0):
            simulator = self.batch.visit(states, row)
            for camera in policy.cameras:
                images[camera.name][row] = take_picture(simulator, camera)
        said = [policy.instruction(states.task[0], seed) for seed in states.seed.tolist()]
        return Views(seen.features, seen.bodies, seen.mask, images, np.array(said, object))
