"""Proposes the actions that a group tries from one snapshot."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import CandidateType
from cil_runtime.formats.recipes import CandidatesRecipe
from cil_runtime.simulators.protocol import OffersNoOp, OffersWrongChoices, Simulator
from cil_runtime.spaces import Action

# Where actions have several durations, the share of near-miss pairs that are also mistimed.
_MISTIMED = 1 / 3

Candidate = tuple[CandidateType, Action]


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
    return counts


class Proposer:
    """Draws one scene's candidates and trunk noise from that scene's own generator."""

    def __init__(
        self,
        simulator: Simulator,
        spread: float,
        rng: np.random.Generator,
        vary_kinds: bool = False,
    ) -> None:
        """With `vary_kinds`, the near misses of an action without coordinates are other kinds."""
        self._vary_kinds = vary_kinds
        self._simulator = simulator
        self._spec = spec = simulator.action_spec
        self._spread = spread
        self._rng = rng
        self._width: int = spec.max_coordinates
        self._used = [len(kind.coordinates) for kind in spec.kinds]

    def propose(
        self,
        counts: dict[CandidateType, int],
        centre: Action,
        sample_policy: Callable[[], Action],
        *,
        centre_is_tried: bool = False,
    ) -> list[Candidate]:
        """Candidates for the current state, in which the trunk's driver would do `centre`."""
        makers: dict[CandidateType, Callable[[int], list[Action]]] = {
            CandidateType.NEAR_MISS: lambda count: self._near_misses(centre, count),
            CandidateType.WRONG_CHOICE: lambda count: self._wrong_choices(centre, count),
            CandidateType.RANDOM: lambda count: [self._random() for _ in range(count)],
            CandidateType.NO_OP: lambda count: [self.no_op()] * count,
            CandidateType.POLICY: lambda count: [
                centre if row == 0 and not centre_is_tried else sample_policy()
                for row in range(count)
            ],
        }
        return [
            (type_, action)
            for type_, count in counts.items()
            if count
            for action in makers[type_](count)
        ]

    def jitter(self, action: Action, deviation: float) -> Action:
        coordinates = self._bounded(action.kind, action.coordinates + self._noise(deviation))
        return Action(action.kind, action.duration, coordinates)

    def no_op(self) -> Action:
        if isinstance(self._simulator, OffersNoOp):
            return self._simulator.no_op()
        return Action(0, 0, np.zeros(self._width, np.float32))

    def _near_misses(self, centre: Action, count: int) -> list[Action]:
        """Mirrored pairs: their mean is the centre, so only a difference in score moves it."""
        if self._vary_kinds and not self._used[centre.kind]:
            return self._each_kind(centre, count)
        last = len(self._spec.durations) - 1
        offsets, durations = [], []
        for _ in range((count + 1) // 2):
            offset = self._noise(self._spread)
            mistimed = last > 0 and self._rng.random() < _MISTIMED
            offsets += [offset, -offset]
            durations += [min(centre.duration + mistimed, last), max(centre.duration - mistimed, 0)]
        rows = self._bounded(centre.kind, centre.coordinates + np.array(offsets))
        return [Action(centre.kind, durations[row], rows[row]) for row in range(count)]

    def _each_kind(self, centre: Action, count: int) -> list[Action]:
        """The kinds in turn, the centre's last, so that none is favoured by having more rows."""
        others = [kind for kind in self._rng.permutation(len(self._used)) if kind != centre.kind]
        return [
            Action(kind, centre.duration, self._bounded(kind, self._noise(self._spread)))
            for kind in np.resize([*others, centre.kind], count).tolist()
        ]

    def _wrong_choices(self, centre: Action, count: int) -> list[Action]:
        """The simulator's own, if it offers any; else random actions of another kind, if any."""
        simulator = self._simulator
        offered = simulator.wrong_choices() if isinstance(simulator, OffersWrongChoices) else ()
        actions = [offered[index] for index in self._rng.permutation(len(offered))[:count]]
        return actions + [self._random(avoid=centre.kind) for _ in range(count - len(actions))]

    def _random(self, avoid: int | None = None) -> Action:
        kinds = [kind for kind in range(len(self._used)) if kind != avoid] or [0]
        kind = kinds[self._rng.integers(len(kinds))]
        duration = int(self._rng.integers(len(self._spec.durations)))
        return Action(kind, duration, self._bounded(kind, self._rng.uniform(-1, 1, self._width)))

    def _noise(self, deviation: float) -> NDArray[np.float64]:
        return self._rng.normal(0, deviation, self._width)

    def _bounded(self, kind: int, coordinates: NDArray[np.floating]) -> NDArray[np.float32]:
        bounded = np.array(np.minimum(np.maximum(coordinates, -1.0), 1.0), np.float32)
        bounded[..., self._used[kind] :] = 0
        return bounded
