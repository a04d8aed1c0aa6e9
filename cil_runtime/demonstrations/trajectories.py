"""Recorded episodes as decisions, for a dataset to store or for a loop to play on from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.demonstrations.plan import Plan, plan_import
from cil_runtime.demonstrations.recording import Contents, Episode, Recording
from cil_runtime.demonstrations.sources import open_recording
from cil_runtime.demonstrations.takes import STATES, Starts
from cil_runtime.simulators.core import as_objects
from cil_runtime.spaces import Actions, Observations


class Trajectory(NamedTuple):
    """One demonstration of `T` decisions. `reward`, `reached` and `success` follow each."""

    task: str
    snapshots: NDArray[np.object_] | None
    """None unless the recording holds states that the simulator can take."""
    seen: Observations
    action: Actions
    reward: NDArray[np.float64]
    reached: Observations
    success: NDArray[np.bool_] | None
    seed: int = 0


def read_trajectories(dataset: Mapping[str, Any]) -> list[Trajectory]:
    """From the `simulator`, `tasks` and `demonstrations` of a loop's `spec.dataset`."""
    fields = {name: dataset[name] for name in ("simulator", "tasks", "demonstrations")}
    spec = DatasetSpec.model_validate(fields | {"storage": {"uri": "unused"}, "scenesPerTask": 1})
    with _planned(spec) as (recording, plan):
        episodes = recording.episodes(keys_to_read(plan, recording.contents), [])
        return [trajectory_of(each, plan, recording.contents) for each in episodes]


def read_starts(spec: DatasetSpec) -> Starts:
    """For a spec with `demonstrations.branch`."""
    with _planned(spec) as (recording, plan):
        if plan.observations:
            raise CilError(
                Reason.INVALID_SETTINGS,
                "spec.demonstrations.branch: this needs a robomimic file with `states`, a "
                "simulator that takes them, as robosuite does, and no observationKeys",
            )
        takes = list(map(plan.take_of, recording.episodes([plan.actions.key, STATES], [])))
    if absent := set(plan.identity.recipe.tasks) - {take.task for take in takes}:
        message = f"spec.tasks: the demonstrations have no episode of {min(absent)}"
        raise CilError(Reason.INVALID_SETTINGS, message)
    return Starts(takes)


def keys_to_read(plan: Plan, contents: Contents) -> list[str]:
    signals = [
        k for k in (contents.reward_key, contents.success_key) if k and contents.widths.get(k)
    ]
    observed = [*plan.observations.keys, *signals] if plan.observations else [STATES]
    return [plan.actions.key, *observed]


def trajectory_of(episode: Episode, plan: Plan, contents: Contents) -> Trajectory:
    if not plan.observations:
        return _retraced(episode, plan)
    seen, done = plan.observations.read(episode), plan.actions.read(episode)
    frames = len(done.kind)
    starts = np.arange(0, frames, plan.frames_per_decision)
    ends = np.append(starts[1:], frames)
    mean = np.add.reduceat(done.coordinates, starts) / (ends - starts)[:, None]
    rewards = episode.columns.get(contents.reward_key, np.zeros((frames, 1)))
    success = episode.columns.get(contents.success_key or "")
    return Trajectory(
        plan.task_of(episode),
        None,
        seen[starts],
        Actions(done.kind[starts], done.duration[starts], mean.astype(np.float32)),
        np.add.reduceat(rewards[:, 0], starts),
        # Nothing is recorded after the last action.
        seen[np.minimum(ends, frames - 1)],
        None if success is None else np.add.reduceat(success[:, 0], starts) > 0,
    )


def _retraced(episode: Episode, plan: Plan) -> Trajectory:
    take, schema = plan.take_of(episode), plan.identity.observation_schema
    snapshots, seen, outcomes = zip(*take.retrace(plan.world), strict=True)
    return Trajectory(
        take.task,
        as_objects(snapshots),
        Observations.of(seen, schema),
        take.actions,
        np.array([each.reward for each in outcomes]),
        Observations.of([each.observation for each in outcomes], schema),
        np.array([each.success for each in outcomes], bool),
    )


@contextmanager
def _planned(spec: DatasetSpec) -> Iterator[tuple[Recording, Plan]]:
    settings = spec.demonstrations
    assert settings
    with open_recording(settings.plain(), settings.subset) as recording:
        yield recording, plan_import(spec, settings, recording, pictures=False)
