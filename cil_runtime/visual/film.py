"""Finds the actions of an evaluation's episodes, and plays them again in front of a camera."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cil_runtime.branching.driver import Slots
from cil_runtime.evaluation.scenes import episodes_together, play_policy
from cil_runtime.evaluation.together import play_together
from cil_runtime.formats.episodes import EpisodeResult
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.core import States
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Action, Actions, Observations


class Episode(NamedTuple):
    """What a player did in a test scene. `success` is None without a success signal."""

    task: str
    seed: int
    actions: list[Action]
    steps: int
    success: bool | None

    def replay(self, simulator: Simulator) -> Iterator[tuple[int, int]]:
        """Stops at the start and after each action, with the decisions and the steps so far."""
        simulator.reset(self.task, self.seed)
        yield 0, (steps := 0)
        for number, action in enumerate(self.actions, start=1):
            yield number, (steps := steps + simulator.step(action).steps)


def evaluated_episode(
    policy: Policy | None, simulator: Simulator, task: str, index: int, rules: EvaluationRecipe
) -> Episode:
    """The policy's, from the row of the batch that the evaluation used, or else the expert's."""
    batch, seed = open_batch(simulator, exact=True), scene_seed("test", rules.seed, task, index)
    taken: list[Actions | None] = []

    def expert(rows: Slots, states: States, seen: Observations) -> Actions | None:
        taken.append(states.expert)
        return states.expert

    if policy:
        slot = index % episodes_together(batch, policy)
        played = play_policy(policy, batch, task, [seed], rules, first_slot=slot, note=taken.append)
    else:
        played = play_together(batch, task, [seed], expert, rules)
    actions, won = [each.one(0) for each in taken if each is not None], played.success[0] == 1
    success = bool(won) if won or simulator.success_reward is not None else None
    return Episode(task, seed, actions, int(played.steps[0]), success)


def failures_first(results: Iterable[EpisodeResult]) -> list[EpisodeResult]:
    """Failures and then successes, each from the tasks in turn, with the lowest return first."""
    by_task: dict[str, list[EpisodeResult]] = {}
    for result in sorted(results, key=lambda each: (bool(each.success), each.total_return)):
        by_task.setdefault(result.task, []).append(result)
    weakest_first = sorted(by_task.values(), key=lambda own: sum(bool(e.success) for e in own))
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*weakest_first))
    return sorted(filter(None, in_turn), key=lambda each: bool(each.success))
