"""Many rows of any Gymnasium environment, played in turn on one instance of it."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators import contract
from cil_runtime.simulators.core import Batch, Outcomes, States, as_objects
from cil_runtime.simulators.gymnasium.episodes import Episodes, Held, own_numpy_generator
from cil_runtime.simulators.gymnasium.translation import ActionTranslator, ObservationTranslator
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions, Observations

# A reset takes as long as many steps, and remembering it up to a few hundred kilobytes.
_SCENES_KEPT = 128


class EnvironmentRows(Batch):
    """Its outcomes are those of `env.step`, bit for bit."""

    def __init__(
        self,
        simulator: Simulator,
        episodes: Episodes,
        observations: ObservationTranslator,
        actions: ActionTranslator,
        arrive: Callable[[Held], NDArray[Any]],
    ) -> None:
        """`arrive` gives the flat observation at the end of a decision, and asks the expert."""
        super().__init__(simulator)
        self._episodes, self._arrive = episodes, arrive
        self._observations, self._actions = observations, actions
        self._start_of = lru_cache(_SCENES_KEPT)(self._start)

    def snapshots(self, states: States) -> list[bytes]:
        return [self.visit(states, row).snapshot() for row in range(len(states.seed))]

    def visit(self, states: States, row: int) -> Simulator:
        self._episodes.load(int(states.seed[row]), states.data[row])
        return self.simulator

    def _start(self, task: str, seed: int) -> Any:
        self._begin(task, seed)
        return self._capture()

    def _return_to(self, task: str, seed: int) -> None:
        self._episodes.load(seed, self._start_of(task, seed))

    def _capture(self) -> Any:
        # A snapshot that was restored may have changed anything.
        self._episodes.missed_state()
        return self._episodes.save()

    def _advance(self, states: States, actions: Actions) -> tuple[States, Outcomes]:
        seeds, played = states.seed.tolist(), []
        flat = np.empty((len(seeds), self._observations.width))
        with own_numpy_generator():
            natives = self._actions.to_natives(actions)
            for _, same_scene in groupby(range(len(seeds)), seeds.__getitem__):
                rows = list(same_scene)
                while (result := self._try(states, rows, natives, flat)) is None:
                    natives = self._actions.to_natives(actions)
                played += result
        held, saved, experts = zip(*played, strict=True)
        _, _, *columns = zip(*held, strict=True)
        features = self._observations.features_of(np, flat).astype(np.float32)
        expert = states.expert and contract.stack_experts(experts, self._actions.spec)
        after = replace(states, data=as_objects(saved), expert=expert)
        return after, Outcomes(Observations.of_features(features), *map(np.array, columns))

    def _try(
        self, states: States, rows: list[int], natives: list[Any], flat: NDArray[np.float64]
    ) -> list[Any] | None:
        """Play rows of one scene. None if they disturbed each other, which they now won't."""
        episodes, played, span = self._episodes, [], slice(rows[0], rows[-1] + 1)
        seed, most = int(states.seed[rows[0]]), self._actions.spec.durations[0]
        try:
            for row, saved, left in zip(
                rows, states.data[span], states.left[span].tolist(), strict=True
            ):
                episodes.load(seed, saved)
                held = episodes.hold(natives[row], most if most <= left else left)
                flat[row] = self._arrive(held)
                played.append((held, episodes.save(), episodes.advice()))
                if episodes.hides_state and episodes.missed_state():
                    return None
        except Exception:
            if not episodes.missed_state():
                raise
            return None
        return None if not episodes.hides_state and episodes.missed_state() else played
