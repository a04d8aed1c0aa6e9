"""Proposes the actions that groups try. Each scene draws from a generator of its own."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cil_runtime.datasets.scene import CandidateType
from cil_runtime.formats.recipes import CandidatesRecipe
from cil_runtime.simulators.contract import stack_actions
from cil_runtime.simulators.core import Batch, States
from cil_runtime.spaces import Actions
from cil_runtime.spaces.arrays import used_coordinates

# Where actions have several durations, the share of near-miss pairs that are also mistimed.
_MISTIMED = 1 / 3


def apportion(mix: CandidatesRecipe, rows: int, has_policy: bool) -> dict[CandidateType, int]:
    """Split `rows` among the types by largest remainder. Near misses fill an empty mix."""
    weights = {
        CandidateType.NEAR_MISS: mix.near_miss,
        CandidateType.WRONG_CHOICE: mix.wrong_choice,
        CandidateType.RANDOM: mix.random,
        CandidateType.NO_OP: mix.no_op,
        CandidateType.POLICY: mix.policy if has_policy else 0.0,
    }
    if not any(weights.values()):
        weights[CandidateType.NEAR_MISS] = 1.0
    shares = {type_: rows * weight / sum(weights.values()) for type_, weight in weights.items()}
    counts = {type_: int(share) for type_, share in shares.items()}
    by_remainder = sorted(shares, key=lambda type_: counts[type_] - shares[type_])
    for type_ in by_remainder[: rows - sum(counts.values())]:
        counts[type_] += 1
    return {type_: count for type_, count in counts.items() if count}


class Proposer:
    """Each method takes `N` rows and their generators, and gives `[N, count]` actions."""

    def __init__(self, batch: Batch, spread: float) -> None:
        self._batch, self._spread = batch, spread
        self._spec = batch.simulator.action_spec
        self._used = used_coordinates(self._spec)

    def near_misses(self, centre: Actions, rngs: Sequence[Generator], count: int) -> Actions:
        """Mirrored pairs: their mean is the centre, so only a difference in score moves it.

        Where an action has nothing else to vary, they are the other kinds in turn.
        """
        pairs, last = (count + 1) // 2, len(self._spec.durations) - 1
        sign = np.resize([1, -1], count)
        offsets = self._normal(rngs, self._spread, pairs).repeat(2, 1)[:, :count] * sign[:, None]
        kind, duration = (each[:, None].repeat(count, 1) for each in (centre.kind, centre.duration))
        if last:
            mistimed = np.array([rng.random(pairs) < _MISTIMED for rng in rngs])
            duration = (duration + mistimed.repeat(2, 1)[:, :count] * sign).clip(0, last)
        else:
            for row in np.flatnonzero(~self._used[centre.kind].any(1)).tolist():
                order = rngs[row].permutation(len(self._used))
                kind[row] = np.resize([*order[order != centre.kind[row]], centre.kind[row]], count)
        return self._bounded(kind, duration, centre.coordinates[:, None] + offsets)

    def jittered(self, centre: Actions, rngs: Sequence[Generator], deviation: float) -> Actions:
        moved = centre.coordinates[:, None] + self._normal(rngs, deviation, 1)
        return self._bounded(centre.kind[:, None], centre.duration[:, None], moved)

    def random(
        self, rngs: Sequence[Generator], count: int, avoid: NDArray[np.int64] | None = None
    ) -> Actions:
        """Uniform over all actions, or over those of another kind than `avoid`, if there is one."""
        kinds, width = self._used.shape
        draws = np.array([rng.random((count, 2 + width)) for rng in rngs])
        kind = (draws[..., 0] * kinds).astype(np.int64)
        if avoid is not None:
            kind = (avoid[:, None] + 1 + (draws[..., 0] * (kinds - 1)).astype(np.int64)) % kinds
        duration = (draws[..., 1] * len(self._spec.durations)).astype(np.int64)
        return self._bounded(kind, duration, 2 * draws[..., 2:] - 1)

    def wrong_choices(
        self, states: States, centre: Actions, rngs: Sequence[Generator], count: int
    ) -> Actions:
        """The simulator's own, if it offers any, and then random actions of another kind."""
        actions = self.random(rngs, count, avoid=centre.kind)
        for row, rng in enumerate(rngs if hasattr(self._batch.simulator, "wrong_choices") else ()):
            offered = self._batch.visit(states, row).wrong_choices()  # type: ignore[attr-defined]
            if chosen := [offered[index] for index in rng.permutation(len(offered))[:count]]:
                actions[row, : len(chosen)] = stack_actions(chosen, self._spec)
        return actions

    def no_op(self, states: States, count: int) -> Actions:
        rows = len(states.seed)
        kind, duration = np.zeros((2, rows), np.int64)
        still = Actions(kind, duration, np.zeros((rows, self._used.shape[1]), np.float32))
        if hasattr(self._batch.simulator, "no_op"):
            for row in range(rows):
                own = self._batch.visit(states, row).no_op()  # type: ignore[attr-defined]
                still[row : row + 1] = stack_actions([own], self._spec)
        return still.map(lambda column: column[:, None].repeat(count, 1))

    def _normal(
        self, rngs: Sequence[Generator], deviation: float, count: int
    ) -> NDArray[np.float64]:
        return np.array([rng.normal(0, deviation, (count, self._used.shape[1])) for rng in rngs])

    def _bounded(
        self,
        kind: NDArray[np.int64],
        duration: NDArray[np.int64],
        coordinates: NDArray[np.floating],
    ) -> Actions:
        bounded = np.where(self._used[kind], coordinates.clip(-1, 1), 0)
        return Actions(kind, duration, bounded.astype(np.float32))
