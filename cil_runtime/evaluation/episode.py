"""One episode of an evaluation again, decision by decision, for a film of it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cil_runtime.evaluation.scenes import episodes_together, play_policy
from cil_runtime.formats.episodes import EpisodeResult
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Action, Actions, Observation

Player = Callable[[Observation], Action | None]


class Move(NamedTuple):
    """What one action led to, after `steps` simulator steps in all."""

    outcome: Outcome
    steps: int
    success: bool | None
    """As of the last decision within the step limit. None without a success signal."""


def failures_first(results: Iterable[EpisodeResult]) -> list[EpisodeResult]:
    """Failures and then successes, each from the tasks in turn, with the lowest return first."""
    by_task: dict[str, list[EpisodeResult]] = {}
    for result in sorted(results, key=lambda each: (bool(each.success), each.total_return)):
        by_task.setdefault(result.task, []).append(result)
    weakest_first = sorted(by_task.values(), key=lambda own: sum(bool(e.success) for e in own))
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*weakest_first))
    return sorted(filter(None, in_turn), key=lambda each: bool(each.success))


def evaluated_actions(
    policy: Policy, simulator: Simulator, task: str, index: int, rules: EvaluationRecipe
) -> list[Action]:
    """What the policy does in a test scene, from the row of the batch that the evaluation used."""
    taken: list[Actions] = []
    batch, seed = open_batch(simulator, exact=True), scene_seed("test", rules.seed, task, index)
    slot = index % episodes_together(batch, policy)
    play_policy(policy, batch, task, [seed], rules, first_slot=slot, note=taken.append)
    return [actions.one(0) for actions in taken]


def replayer(actions: Iterable[Action]) -> Player:
    remaining = iter(actions)
    return lambda _: next(remaining, None)


def expert_player(simulator: Simulator) -> Player:
    return lambda _: simulator.expert()


def play_episode(
    simulator: Simulator,
    task: str,
    seed: int,
    player: Player,
    max_steps: int,
    *,
    past_success: bool = False,
) -> Iterator[Move]:
    """Until success, termination or the step limit. A player without an action plays nothing."""
    observation, steps = simulator.reset(task, seed), 0
    success = None if simulator.success_reward is None else False
    while steps < max_steps and (action := player(observation)) is not None:
        outcome = simulator.step(action)
        observation, steps = outcome.observation, steps + outcome.steps
        success = outcome.success if steps <= max_steps else success
        yield Move(outcome, steps, success)
        if outcome.ended or (outcome.success and not past_success):
            return
