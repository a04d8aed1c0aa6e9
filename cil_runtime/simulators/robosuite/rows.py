"""robosuite behind the core. Its states stay in the process, at a fraction of a snapshot's cost."""

from dataclasses import replace
from typing import Any, Protocol

from cil_runtime.simulators import contract
from cil_runtime.simulators.batch import stack_outcomes
from cil_runtime.simulators.core import Batch, Outcomes, States, as_objects
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions


class _Saving(Simulator, Protocol):
    def save(self) -> Any: ...

    def load(self, saved: Any, /) -> None: ...


class Rows(Batch):
    simulator: _Saving

    def snapshots(self, states: States) -> list[bytes]:
        return [self.visit(states, row).snapshot() for row in range(len(states.seed))]

    def visit(self, states: States, row: int) -> _Saving:
        self.simulator.load(states.data[row])
        return self.simulator

    def _return_to(self, task: str, seed: int) -> None:
        """A snapshot needs no reset."""

    def _capture(self) -> Any:
        return self.simulator.save()

    def _advance(self, states: States, actions: Actions) -> tuple[States, Outcomes]:
        simulator, played, experts, saved = self.simulator, [], [], []
        for row in range(len(states.seed)):
            played.append(self.visit(states, row).step(actions.one(row)))
            experts.append(simulator.expert())
            saved.append(simulator.save())
        outcomes = stack_outcomes(played, simulator.schema)
        expert = contract.stack_experts(experts, simulator.action_spec)
        return replace(states, data=as_objects(saved), expert=expert), outcomes
