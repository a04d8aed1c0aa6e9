"""A policy from elsewhere, left as it is, with a small network that corrects its actions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from numpy.random import Generator

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.model import Policy
from cil_runtime.outside.loading import stored_identity
from cil_runtime.outside.policy import OutsidePolicy
from cil_runtime.simulators.core import as_objects
from cil_runtime.spaces import Actions, Observations


class Residual(Policy):
    """Its state is the base's `Memory` in each episode. The base is loaded when it first acts."""

    def initial_state(self, n: int = 1) -> Any:
        return {"base": as_objects([None] * n)}

    def act_batch(
        self, task: str, seen: Observations, state: Any, rngs: Sequence[Generator] | None = None
    ) -> tuple[Actions, Any]:
        # This refuses missing pictures, which the base would draw from some other state.
        self._inputs(task, seen)
        base, memories = self._base, []
        base.environment.task, base.environment.seed = task, 0
        with base.own_generators():
            for row, memory in enumerate(state["base"]):
                one = seen.one(row)
                one = replace(one, instruction=one.instruction or self.instruction(task, 0))
                memories.append(base.decide(one, memory))
        advice = torch.from_numpy(Actions.of([each.decision for each in memories]).coordinates)
        actions, _ = super().act_batch(task, seen, {"base": advice}, rngs)
        return actions, {"base": as_objects(memories)}

    @cached_property
    def _base(self) -> OutsidePolicy:
        base, task = self.config.base, self.tasks[0]
        assert base
        if stored_identity(base.location) != base.digest:
            raise CilError(
                Reason.FINGERPRINT_MISMATCH,
                f"this policy corrects {base.location.uri}, which is gone or has changed. Put it "
                "back, or give its new place as config.base.location in policy.json",
            )
        return OutsidePolicy(base.location, self.create_simulator(task), task)
