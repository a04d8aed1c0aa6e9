"""Demonstrations for those who play on from them, and store none: a loop, or a branched dataset."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.demonstrations.plan import Plan, plan_import
from cil_runtime.demonstrations.recording import Recording
from cil_runtime.demonstrations.scenes import read_scenes
from cil_runtime.demonstrations.sources import open_recording
from cil_runtime.demonstrations.takes import STATES, Starts
from cil_runtime.simulators.core import as_objects
from cil_runtime.spaces import Actions, Observations


class Trajectory(NamedTuple):
    """One demonstration of `T` decisions. The last three fields are what each led to."""

    task: str
    seed: int
    snapshots: NDArray[np.object_] | None
    """None unless the recording holds states that the simulator can take."""
    seen: Observations
    action: Actions
    reward: NDArray[np.float64]
    reached: Observations
    success: NDArray[np.bool_] | None


def read_trajectories(dataset: Mapping[str, Any]) -> list[Trajectory]:
    """From the `simulator`, `tasks` and `demonstrations` of a loop's `spec.dataset`."""
    fields = {name: dataset[name] for name in ("simulator", "tasks", "demonstrations")}
    spec = DatasetSpec.model_validate(fields | {"storage": {"uri": "unused"}, "scenesPerTask": 1})
    trajectories = []
    with _planned(spec) as (recording, plan):
        for scene in read_scenes(recording, plan, None):
            snapshots = None if plan.observations else as_objects(scene.states)
            led = scene.branches[:, 0]
            played = scene.trunk_action, led.reward, led.next_observation, led.success
            trajectories.append(
                Trajectory(scene.task, scene.seed, snapshots, scene.observation, *played)
            )
    return trajectories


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


@contextmanager
def _planned(spec: DatasetSpec) -> Iterator[tuple[Recording, Plan]]:
    settings = spec.demonstrations
    assert settings
    with open_recording(settings.plain(), settings.subset) as recording:
        yield recording, plan_import(spec, settings, recording, pictures=False)
