"""One closed-loop episode, step by step, for the report's films."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cil_runtime.model import Policy
from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.spaces import Action, Observation

Player = Callable[[Observation], Action | None]


class Move(NamedTuple):
    """What one action led to, after `steps` simulator steps in all."""

    outcome: Outcome
    steps: int
    success: bool | None
    """Within the step limit. None without a success signal."""


def policy_player(policy: Policy, task: str) -> Player:
    """Plays the most likely action, and remembers one episode."""
    state = policy.initial_state()

    def act(observation: Observation) -> Action:
        nonlocal state
        action, state = policy.act(task, observation, state)
        return action

    return act


def expert_player(simulator: Simulator) -> Player:
    return lambda _: simulator.expert()


def play_episode(
    simulator: Simulator, task: str, seed: int, player: Player, max_steps: int
) -> Iterator[Move]:
    """Until success, termination or the step limit. A player without an action plays nothing."""
    observation, steps = simulator.reset(task, seed), 0
    while steps < max_steps and (action := player(observation)) is not None:
        outcome = simulator.step(action)
        observation, steps = outcome.observation, steps + outcome.steps
        yield Move(outcome, steps, outcome.success and steps <= max_steps)
        if outcome.success or outcome.terminated:
            return
