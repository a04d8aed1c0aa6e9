"""Plays a policy, and the expert beside it, on scenes that no dataset holds."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.driver import Driver, Slots, lanes_for
from cil_runtime.evaluation.episodes import Episodes as Episodes
from cil_runtime.evaluation.together import Played, expert_acts, play_together
from cil_runtime.formats.provenance import PinnedDataset
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.ranks import Ranks
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.core import Batch, States
from cil_runtime.simulators.protocol import Simulator, carries_over, in_use
from cil_runtime.simulators.registry import RECORDED, create_simulator
from cil_runtime.simulators.seeds import Split, scene_seed, scenes_named
from cil_runtime.spaces import Actions, Observations

log = logging.getLogger(__name__)

_MOST_TOGETHER = 10


def start_simulators(
    datasets: Iterable[PinnedDataset], only: Sequence[str]
) -> dict[str, Simulator]:
    """A simulator for each task in `only`: that of the first dataset that has the task."""
    simulators: dict[str, Simulator] = {}
    # Demonstrations that name no simulator come last, since another dataset may have their task.
    for dataset in sorted(datasets, key=lambda each: each.simulator.name == RECORDED):
        if new := [task for task in dataset.tasks if task in only and task not in simulators]:
            settings = dataset.simulator
            simulator = create_simulator(settings.name, settings.options, dataset.tasks)
            if simulator.version != dataset.simulator_version:
                log.warning(
                    "%s was made on simulator version %s, and episodes are played on %s",
                    dataset.uri,
                    dataset.simulator_version,
                    simulator.version,
                )
            simulators |= dict.fromkeys(new, simulator)
    return simulators


def play_episodes(
    policy: Policy,
    simulators: dict[str, Simulator],
    settings: EvaluationRecipe,
    *,
    split: Split,
    ranks: Ranks,
    progress: Callable[[int, int], None],
) -> Episodes:
    """Play each task's first scenes of `split`. The result doesn't depend on who plays which."""
    for task, simulator in simulators.items():
        policy.check(simulator.schema, simulator.action_spec, [task])
    tasks, each = tuple(simulators), settings.episodes_per_task
    table = torch.zeros(len(tasks), each, 6, dtype=torch.float64)
    batches = {id(each): open_batch(each, exact=True) for each in simulators.values()}
    parts = []
    for number, task in enumerate(tasks):
        width = episodes_together(batches[id(simulators[task])], policy)
        width = max(each, 1) if carries_over(simulators[task]) else width
        parts += [(number, range(at, min(at + width, each))) for at in range(0, each, width)]

    def play(part: int) -> None:
        number, indices = parts[part]
        progress(number * each + indices.start, len(tasks) * each)
        batch = batches[id(simulators[tasks[number]])]
        outcomes = play_part(policy, batch, tasks[number], indices, settings, split)
        table[number, indices.start : indices.stop] = torch.from_numpy(outcomes)

    ranks.share_out(len(parts), play)
    episodes = Episodes(tasks, *np.moveaxis(ranks.sum(table).numpy(), -1, 0))
    return episodes.as_reported(simulators)


def episodes_together(batch: Batch, policy: Policy) -> int:
    return lanes_for(batch, _MOST_TOGETHER, 1, policy)


def play_policy(
    policy: Policy,
    batch: Batch,
    task: str,
    seeds: Sequence[int],
    rules: EvaluationRecipe,
    *,
    first_slot: int = 0,
    note: Callable[[Actions], None] = lambda actions: None,
) -> Played:
    """At most `episodes_together` scenes. `note` is shown each decision's actions."""
    driver = Driver.begin(policy, batch, episodes_together(batch, policy))

    def act(rows: Slots, states: States, seen: Observations) -> Actions:
        note(actions := driver.act(first_slot + rows, states, seen))
        return actions

    return play_together(batch, task, seeds, act, rules)


def play_part(
    policy: Policy,
    batch: Batch,
    task: str,
    indices: range,
    settings: EvaluationRecipe,
    split: Split,
) -> NDArray[np.float64]:
    """`[N, 6]`: the columns of `Episodes`. The expert plays only test scenes."""
    seeds = [scene_seed(split, settings.seed, task, index) for index in indices]
    expert = np.full((len(seeds), 2), math.nan)

    def together(play: Callable[[Batch, list[int]], Played]) -> Played:
        if not carries_over(batch.simulator):
            return play(batch, seeds)
        # One after another on a new environment, which remembers them as it would in use.
        used = open_batch(in_use(batch.simulator), exact=True)
        return Played(*np.hstack([play(used, [seed]) for seed in seeds]))

    try:
        played = together(lambda rows, own: play_policy(policy, rows, task, own, settings))
        if split == "test" and batch.simulator.success_reward is not None:
            taught = together(
                lambda rows, own: play_together(rows, task, own, expert_acts, settings)
            )
            expert = np.column_stack([taught.success, taught.steps])
    except CilError:
        raise
    except Exception as error:
        raise CilError(
            Reason.SIMULATOR_FAILED,
            f"task {task}, {split} {scenes_named(indices)}: {type(error).__name__}: {error}",
        ) from error
    return np.column_stack([*played, expert])
