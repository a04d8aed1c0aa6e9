"""Checks that the simulator still gives a stored evaluation, whatever its `version` says."""

import math
import os
from collections.abc import Callable, Mapping
from functools import partial

import torch

from cil_runtime import __version__
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.results import Score
from cil_runtime.datasets.shards import current_platform
from cil_runtime.evaluation.scenes import play_episodes, start_simulators
from cil_runtime.formats.episodes import EpisodeLog, EpisodeResult
from cil_runtime.formats.results import StoredScore
from cil_runtime.model import Policy
from cil_runtime.ranks import Ranks

_EPISODES_PER_TASK = 3
_NOT_INSTALLED = {Reason.INVALID_SETTINGS, Reason.MISSING_EXTRA}

Progress = Callable[[int, int], None]


def playing_platform() -> str:
    """Where this text is the same, a policy plays the same episodes bit for bit."""
    gl = [f"MUJOCO_GL={name}"] if (name := os.environ.get("MUJOCO_GL")) else []
    own = [f"cil {__version__}", f"{torch.get_num_threads()} thread(s)", *gl]
    return ", ".join([current_platform(with_policy=True), *own])


def why_stale(
    uri: str,
    policy: Policy,
    scores: Mapping[str, StoredScore],
    log: EpisodeLog | None,
    progress: Progress,
) -> str | None:
    """None if the stored scores still hold. A change that no rounding can explain is an error.

    Where nothing is known to have changed, only each task's first few episodes are played again.
    """
    known, rules = policy.provenance, policy.provenance.evaluation
    try:
        simulators = start_simulators(known.datasets, only=list(scores))
    except CilError as error:
        if error.reason not in _NOT_INSTALLED:
            raise
        return f"it can't be checked against its simulator: {error}"
    here = log is not None and log.played_on == playing_platform()
    if here and all(
        s.version == known.dataset_of(t).simulator_version for t, s in simulators.items()
    ):
        count = min(_EPISODES_PER_TASK, rules.episodes_per_task)
        rules = rules.model_copy(update={"episodes_per_task": count})
    play = partial(play_episodes, policy, split="test", ranks=Ranks(), progress=progress)
    for task, simulator in simulators.items():
        played = play({task: simulator}, rules)
        if log is None or not here:
            if change := _other_score(scores[task], played.summary()):
                return f"{task} {change}" + (f". It was played on {log.played_on}" if log else "")
            continue
        now = played.results("test", rules.seed)
        before = (each for each in log.episodes if each.task == task)
        if change := next(filter(None, map(_other_episode, before, now)), None):
            if play({task: simulator}, rules).results("test", rules.seed) != now:
                return f"the simulator doesn't repeat itself: {change}"
            raise CilError(
                Reason.NOT_REPRODUCIBLE,
                f"the simulator no longer matches the result in {uri}, or the network's code has "
                f"changed: {change}. Undo the change, or use another storage.uri. "
                "cil evaluate measures the stored policy as things are now",
            )
    return None


def _other_score(before: StoredScore, now: Score) -> str | None:
    if now.success_rate != before.success_rate:
        return f"now has a success rate of {now.success_rate}, not {before.success_rate}"
    if not math.isclose(now.mean_return, before.mean_return, rel_tol=1e-3):
        return f"now has a mean return of {now.mean_return:.6g}, not {before.mean_return:.6g}"
    return None


def _other_episode(before: EpisodeResult, now: EpisodeResult) -> str | None:
    rest_is_same = now.model_copy(update={"total_return": before.total_return}) == before
    if rest_is_same and math.isclose(now.total_return, before.total_return, rel_tol=1e-4):
        return None
    scene = f"test scene {now.index} of {now.task}"
    return f"{scene} gave {before.describe()}, and now gives {now.describe()}"
