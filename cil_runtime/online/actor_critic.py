"""The actor and the critics, as workers get them. Inputs are `[lanes, K, inputs]`."""

import math
from typing import Any, NamedTuple

import numpy as np

from cil_runtime.algorithms.base import Choices, Floats
from cil_runtime.online.experience import Frames, Proposals, Scoring
from cil_runtime.online.networks import Rows, Tower, dots
from cil_runtime.online.scaling import Scaling
from cil_runtime.spaces import Actions, ActionSpec


class ActorCritic(NamedTuple):
    actor: Tower
    critics: list[Tower]
    spec: ActionSpec
    scaling: Scaling
    bodies: Scaling
    level: float
    scale: float
    residual: bool

    def rows(self, inputs: Rows, task: Any, nearness: Any = 0) -> Rows:
        """The scaled inputs and a flag for each task, which is all that the actor reads. Then the
        nearness of the time limit, and zeros in place of an action: a critic gives a state's value.
        """
        (lanes, k, count), seen = inputs.shape, self.actor.sizes[0]
        rows = np.zeros((lanes, k, self.critics[0].sizes[0]), np.float32)
        rows[..., :count] = self.scaling.apply(inputs)
        rows[np.arange(lanes), :, count + task] = 1
        rows[..., seen] = np.reshape(nearness, (lanes, -1)) if np.ndim(nearness) else 0
        return rows

    def with_actions(self, rows: Rows, actions: Actions) -> Rows:
        rows = np.broadcast_to(rows, (*actions.kind.shape, rows.shape[-1])).copy()
        own, kinds = rows[..., self.actor.sizes[0] + 1 :], len(self.spec.kinds)
        for column in (actions.kind, kinds + actions.duration):
            np.put_along_axis(own, column[..., None], 1, -1)
        return self.with_coordinates(rows, actions.coordinates)

    def with_coordinates(self, rows: Rows, coordinates: Rows) -> Rows:
        """In place. They are magnified beside a large state, so that it doesn't drown them."""
        loudness = min(max(math.sqrt(self.actor.sizes[0]) / 2, 1), 2)
        rows[..., rows.shape[-1] - coordinates.shape[-1] :] = loudness * coordinates.clip(-1, 1)
        return rows

    def corrected(self, outputs: Rows, inputs: Rows) -> Rows:
        """A residual's outputs gain the action that its inputs end in."""
        if self.residual:
            outputs[..., -self.spec.max_coordinates :] += inputs[..., -self.spec.max_coordinates :]
        return outputs

    def choices_of(self, outputs: Rows) -> Choices:
        """Views of the actor's `[rows, outputs]`."""
        kinds = len(self.spec.kinds)
        logits = kinds + len(self.spec.durations)
        means = outputs[:, logits:].reshape(len(outputs), kinds, -1)
        return Choices(outputs[:, :kinds], outputs[:, kinds:logits], means)

    def choices(self, inputs: Rows, task: int) -> Choices:
        """What the actor makes of `[lanes, inputs]`."""
        rows = self.rows(inputs[:, None], task)[..., : self.actor.sizes[0]]
        return self.choices_of(self.corrected(self.actor(rows)[:, 0], inputs))

    def values(self, frames: Frames, scoring: Scoring, noise: Rows | None = None) -> Floats:
        """At each outcome: of the actor's action there, and of being somewhere unusual.

        The learner gives `noise` for that action. It gets a quicker way, whose bits depend on the
        other rows.
        """
        flat, shape = noise is not None, frames.reward.shape
        rows = self.rows(frames.outcome, frames.task, scoring.nearness(frames.left_after))
        outputs = _through(self.actor, rows[..., : self.actor.sizes[0]], flat)
        outputs = self.corrected(outputs, frames.outcome)
        best = self.choices_of(outputs.reshape(frames.reward.size, -1)).best()
        best = best[np.arange(frames.reward.size).reshape(shape)]
        if noise is not None:
            np.add(best.coordinates, noise, out=best.coordinates)
        seen = rows[..., : frames.outcome.shape[-1]]
        novelty = np.sqrt(dots(seen, seen) / seen.shape[-1])
        values = self._lowest(self.with_actions(rows, best), flat)
        return np.asarray(values + scoring.curiosity * (novelty - 1))

    def expected(self, frames: Proposals, scoring: Scoring, *, flat: bool = False) -> Floats:
        """Each candidate's return, without a look at its outcome and the luck in that."""
        rows = self.rows(frames.inputs[:, None], frames.task, scoring.nearness(frames.left))
        return self._lowest(self.with_actions(rows, frames.action), flat)

    def _lowest(self, rows: Rows, flat: bool) -> Floats:
        outputs = np.min([_through(critic, rows, flat) for critic in self.critics], 0)
        return np.asarray(outputs[..., 0].astype(float) * self.scale + self.level)


def _through(tower: Tower, rows: Rows, flat: bool) -> Rows:
    if not flat:
        return tower(rows)
    return tower(rows.reshape(-1, rows.shape[-1])).reshape(*rows.shape[:-1], -1)
