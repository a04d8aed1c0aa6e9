"""Checks that the simulator still gives a stored evaluation, whatever its `version` says."""

import logging
import math
import os
from collections.abc import Callable, Iterable
from functools import partial

import torch

from cil_runtime import __version__
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets.shards import current_platform
from cil_runtime.evaluation.scenes import play_episodes, start_simulators
from cil_runtime.formats.episodes import EpisodeLog, EpisodeResult
from cil_runtime.formats.results import StoredEvaluation
from cil_runtime.model import Policy
from cil_runtime.ranks import Ranks
from cil_runtime.simulators.protocol import Simulator

log = logging.getLogger(__name__)

_EPISODES_PER_TASK = 3
_NOT_INSTALLED = {Reason.INVALID_SETTINGS, Reason.MISSING_EXTRA}

Progress = Callable[[int, int], None]


def playing_platform() -> str:
    """Where this text is the same, a policy plays the same episodes bit for bit."""
    gl = [f"MUJOCO_GL={name}"] if (name := os.environ.get("MUJOCO_GL")) else []
    own = [f"cil {__version__}", f"{torch.get_num_threads()} thread(s)", *gl]
    return ", ".join([current_platform(with_policy=True), *own])


def require_same_episodes(uri: str, policy: Policy, stored: EpisodeLog, progress: Progress) -> None:
    """Play the first few episodes of each task again, and raise if one has changed."""
    before = {(each.task, each.index): each for each in stored.episodes}
    simulators = _installed(uri, policy, dict.fromkeys(task for task, _ in before))
    count = min(_EPISODES_PER_TASK, policy.provenance.evaluation.episodes_per_task)
    settings = policy.provenance.evaluation.model_copy(update={"episodes_per_task": count})
    play = partial(play_episodes, policy, split="test", ranks=Ranks(), progress=progress)
    for task, simulator in simulators.items():
        now = play({task: simulator}, settings).results("test", settings.seed)
        changed = next((e for e in now if not _alike(before[task, e.index], e)), None)
        if changed is None:
            continue
        change = (
            f"test scene {changed.index} of {task} gave {before[task, changed.index].describe()}, "
            f"and now gives {changed.describe()}"
        )
        if stored.played_on != playing_platform():
            _warn_of_drift(uri, f"{change}. It was played on {stored.played_on}")
        elif play({task: simulator}, settings).results("test", settings.seed) != now:
            log.warning("%s: the simulator doesn't repeat itself. Run cil check-simulator", change)
        else:
            raise CilError(
                Reason.NOT_REPRODUCIBLE,
                f"the simulator no longer matches the result in {uri}, or the network's code has "
                f"changed: {change}. Undo the change, or use another storage.uri. "
                "cil evaluate measures the stored policy as things are now",
            )
        return


def compare_with_summary(
    uri: str, policy: Policy, stored: StoredEvaluation, progress: Progress
) -> None:
    """For a run that has no episodes stored. Its machine is unknown, so this can only warn."""
    for task, simulator in _installed(uri, policy, list(stored.tasks)[:1]).items():
        before, settings = stored.tasks[task], policy.provenance.evaluation
        now = play_episodes(
            policy, {task: simulator}, settings, split="test", ranks=Ranks(), progress=progress
        ).summary()
        if now.success_rate != before.success_rate:
            rates = f"was {before.success_rate}, and is now {now.success_rate}"
            _warn_of_drift(uri, f"the success rate of {task} {rates}")
        elif not math.isclose(now.mean_return, before.mean_return, rel_tol=1e-3):
            returns = f"was {before.mean_return:.6g}, and is now {now.mean_return:.6g}"
            _warn_of_drift(uri, f"the mean return of {task} {returns}")


def _installed(uri: str, policy: Policy, tasks: Iterable[str]) -> dict[str, Simulator]:
    try:
        return start_simulators(policy.provenance.datasets, only=list(tasks))
    except CilError as error:
        if error.reason not in _NOT_INSTALLED:
            raise
        log.warning("the result in %s can't be checked against its simulator: %s", uri, error)
        return {}


def _alike(before: EpisodeResult, now: EpisodeResult) -> bool:
    rest_is_same = now.model_copy(update={"total_return": before.total_return}) == before
    return rest_is_same and math.isclose(now.total_return, before.total_return, rel_tol=1e-4)


def _warn_of_drift(uri: str, change: str) -> None:
    log.warning(
        "the simulator no longer matches the result in %s, unless this machine only rounds "
        "differently: %s. cil evaluate measures the stored policy as things are now",
        uri,
        change,
    )
