"""Finds the actions of an evaluation's episodes, and plays them again in front of a camera."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar, cast

from cil_runtime.branching.driver import Slots
from cil_runtime.evaluation.scenes import episodes_together, play_policy
from cil_runtime.evaluation.together import play_together
from cil_runtime.formats.episodes import EpisodeResult
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.core import Batch, States
from cil_runtime.simulators.protocol import Simulator, carries_over, in_use
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Action, Actions, Observations

Filmed = TypeVar("Filmed", bound=Simulator)


class Episode(NamedTuple):
    """What a player did in a test scene. `success` is None without a success signal."""

    task: str
    seed: int
    actions: list[Action]
    steps: int
    success: bool | None
    earlier: "Episode | None" = None
    """The one before it, where the environment remembers that."""

    def replay(self, simulator: Filmed) -> Iterator[tuple[Filmed, int, int]]:
        """Stops at the start and after each action, with what to draw, and the decisions and the
        steps so far.
        """
        simulator, episodes = cast(Filmed, in_use(simulator)), [self]
        while before := episodes[0].earlier:
            episodes.insert(0, before)
        for episode in episodes:
            simulator.reset(episode.task, episode.seed)
            steps = itertools.accumulate(
                (simulator.step(a).steps for a in episode.actions), initial=0
            )
            for number, so_far in enumerate(steps):
                if episode is self:
                    yield simulator, number, so_far


def evaluated_episode(
    policy: Policy | None, simulator: Simulator, task: str, index: int, rules: EvaluationRecipe
) -> Episode:
    """The policy's, from the row of the batch that the evaluation used, or else the expert's."""
    batch, earlier = open_batch(in_use(simulator), exact=True), None
    for number in range(index if carries_over(simulator) else 0):
        earlier = _episode(policy, batch, task, number, rules)._replace(earlier=earlier)
    return _episode(policy, batch, task, index, rules)._replace(earlier=earlier)


def _episode(
    policy: Policy | None, batch: Batch, task: str, index: int, rules: EvaluationRecipe
) -> Episode:
    seed = scene_seed("test", rules.seed, task, index)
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
    success = bool(won) if won or batch.simulator.success_reward is not None else None
    return Episode(task, seed, actions, int(played.steps[0]), success)


def failures_first(results: Iterable[EpisodeResult]) -> list[EpisodeResult]:
    """Failures and then successes, each from the tasks in turn, with the lowest return first."""
    by_task: dict[str, list[EpisodeResult]] = {}
    for result in sorted(results, key=lambda each: (bool(each.success), each.total_return)):
        by_task.setdefault(result.task, []).append(result)
    weakest_first = sorted(by_task.values(), key=lambda own: sum(bool(e.success) for e in own))
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*weakest_first))
    return sorted(filter(None, in_turn), key=lambda each: bool(each.success))
