"""A dataset's trunks, and if asked its winning branches, as LeRobot's episodes."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets import Dataset, Scene
from cil_runtime.exports.lerobot_folder import Episode, FolderWriter
from cil_runtime.simulators.native import create_translator, layout_of
from cil_runtime.simulators.protocol import instructions_of
from cil_runtime.simulators.registry import RECORDED, create_simulator
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.flat import (
    action_names,
    flatten_actions,
    flatten_observations,
    observation_names,
)

log = logging.getLogger(__name__)

_STATE = "observation.state"
_UNKNOWN_FPS = 10


def write_lerobot(dataset: Dataset, folder: Path, *, branches: bool = False) -> None:
    maker = _EpisodeMaker(dataset)
    with FolderWriter(folder, maker.fps, maker.names) as writer:
        for scene in dataset.scenes(states=False, pictures=True):
            writer.add(maker.trunk(scene))
            for winner in maker.winners(scene) if branches else ():
                writer.add(winner)
    writer.write_metadata()


def _state_columns(
    names: Sequence[str], proprioception: Sequence[str], has_cameras: bool
) -> dict[str, list[int]]:
    """The columns of a flat observation that go under each of LeRobot's keys."""
    own = [column for column, name in enumerate(names) if name in (proprioception or names)]
    rest = [column for column in range(len(names)) if column not in own]
    if not has_cameras:
        return {_STATE: own, "observation.environment_state": rest or own}
    # LeRobot gives a policy every key that begins with `observation`.
    return {_STATE: own} | ({"privileged.state": rest} if rest else {})


class _EpisodeMaker:
    """A frame is a decision. Actions are in the environment's own terms, if there is one."""

    def __init__(self, dataset: Dataset) -> None:
        identity = dataset.manifest.identity
        recipe, self._spec = identity.recipe, identity.action_spec
        create = create_translator if recipe.simulator.name == RECORDED else create_simulator
        simulator = create(recipe.simulator.name, recipe.simulator.options, recipe.tasks)
        self._layout = layout_of(simulator)
        self._wordings = {task: instructions_of(simulator, task) or [task] for task in recipe.tasks}
        seconds = getattr(simulator, "seconds_per_step", None)
        rate = dataset.manifest.fps
        if seconds and len(self._spec.durations) == 1:
            rate = rate or 1 / (seconds * self._spec.durations[0])
        self.fps = max(round(rate or _UNKNOWN_FPS), 1)
        if not rate:
            log.info("a decision has no known length in seconds, so fps is set to %d", _UNKNOWN_FPS)

        schema = identity.observation_schema
        declared = getattr(simulator, "proprioception", ())
        seen = observation_names(schema)
        self._columns = _state_columns(seen, schema.features_in(declared), bool(recipe.cameras))
        self.names: dict[str, Sequence[str]] = {
            key: [seen[column] for column in columns] for key, columns in self._columns.items()
        }
        if not self._layout or len(self._spec.kinds) == 1:
            self.names["action"] = action_names(self._spec)

    def trunk(self, scene: Scene) -> Episode:
        views = np.arange(scene.frames), np.zeros(scene.frames, int)
        return self._episode(scene, scene.observation, scene.trunk_action, views, branch=False)

    def winners(self, scene: Scene) -> Iterator[Episode]:
        """Each group's best candidate, where it beat another and the trunk did something else.

        The expert's answer at its outcome follows, if that is stored along with its pictures.
        """
        branches, pictured = scene.branches, scene.pictures.candidates if scene.pictures else None
        for frame, best in enumerate(branches.score.argmax(1).tolist()):
            here = slice(frame, frame + 1)
            seen, done, views = scene.observation[here], scene.action[here, best], [0]
            taken = np.array_equal(self._actions(done), self._actions(scene.trunk_action[here]))
            if taken or not np.ptp(branches.score[frame]):
                continue
            goes_on = not branches.ended[frame, best] and (pictured is None or best in pictured)
            if goes_on and branches.next_expert is not None:
                seen = Observations.join([seen, branches.next_observation[here, best]])
                done = Actions.join([done, branches.next_expert[here, best]])
                views.append(1 + pictured.index(best) if pictured else 0)
            at = np.full(len(views), frame), np.array(views)
            yield self._episode(scene, seen, done, at, branch=True)

    def _episode(
        self,
        scene: Scene,
        seen: Observations,
        done: Actions,
        views: tuple[NDArray[np.int64], NDArray[np.int64]],
        *,
        branch: bool,
    ) -> Episode:
        rows, files = flatten_observations(seen), scene.pictures.files if scene.pictures else {}
        wordings = self._wordings[scene.task]
        return Episode(
            sentence=wordings[scene.seed % len(wordings)],
            columns={
                **{key: rows[:, columns] for key, columns in self._columns.items()},
                "action": self._actions(done),
                "is_branch": np.full(len(rows), branch),
            },
            # LeRobot refuses a slash in a key.
            pictures={
                f"observation.images.{camera.replace('/', '_')}": each[views].tolist()
                for camera, each in files.items()
            },
        )

    def _actions(self, done: Actions) -> NDArray[np.float32]:
        if self._layout is None:
            return flatten_actions(done, self._spec)
        return self._layout.rows_of(done).astype(np.float32)
