"""Many rows of any Gymnasium environment, played in turn."""

from dataclasses import replace
from typing import Any

import numpy as np

from cil_runtime.simulators import contract
from cil_runtime.simulators.core import Batch, Outcomes, States, as_objects
from cil_runtime.simulators.gymnasium.episodes import Episodes, Row
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions, Observation, Observations


class EnvironmentRows(Batch):
    """Its outcomes are those of `env.step`, bit for bit."""

    remedy = (
        "Some of its state lies where no copy reaches, as in a global variable: set "
        "spec.simulator.options.restoring to fork"
    )

    def __init__(self, simulator: Simulator, episodes: Episodes) -> None:
        super().__init__(simulator)
        self._episodes, self._environment = episodes, episodes.environment
        self.interleaves, self.branches_freely = episodes.interleaves, episodes.branches_freely
        if not episodes.copies_may_miss:
            self.check_every = None

    def snapshots(self, states: States) -> list[bytes]:
        return [self.visit(states, row).snapshot() for row in range(len(states.seed))]

    def visit(self, states: States, row: int) -> Simulator:
        self._episodes.load(int(states.seed[row]), states.data[row])
        return self.simulator

    def _begin(self, task: str, seed: int) -> Observation:
        return self._environment.observations.observation(self._episodes.reset(seed).flat)

    def _return_to(self, task: str, seed: int) -> None:
        self._episodes.enter(seed)

    def _capture(self) -> Any:
        # A snapshot that was restored may have changed anything.
        self._episodes.missed_state()
        return self._episodes.save()

    def _advance(self, states: States, actions: Actions) -> tuple[States, Outcomes]:
        translator = self._environment.actions
        most = np.minimum(states.left, translator.spec.durations[0]).tolist()
        rows = map(Row, states.seed.tolist(), states.data, translator.to_natives(actions), most)
        held, saved = zip(*self._episodes.branch(list(rows)), strict=True)
        _, flat, experts, *columns = zip(*held, strict=True)
        features = self._environment.observations.features_of(np, np.array(flat))
        expert = states.expert and contract.stack_experts(experts, translator.spec)
        after = replace(states, data=as_objects(saved), expert=expert)
        seen = Observations.of_features(features.astype(np.float32))
        return after, Outcomes(seen, *map(np.array, columns))
