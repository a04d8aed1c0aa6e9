"""Decides how a recording is read, from the spec, the simulator and what the files say."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.demonstrations import Demonstrations
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets.manifest import DatasetIdentity
from cil_runtime.demonstrations.actions import (
    ActionReader,
    given_bounds,
    measured_bounds,
    recorded_choices,
)
from cil_runtime.demonstrations.observations import (
    ObservationReader,
    keys_without_simulator,
    observation_reader,
    require_key,
)
from cil_runtime.demonstrations.recording import Contents, Episode, Recording
from cil_runtime.demonstrations.takes import STATES, Take
from cil_runtime.formats.recipes import (
    CameraRecipe,
    DatasetRecipe,
    DemonstrationsRecipe,
    SimulatorRecipe,
)
from cil_runtime.simulators import recorded
from cil_runtime.simulators.cameras import camera_names
from cil_runtime.simulators.native import Translator, layout_of
from cil_runtime.simulators.protocol import instructions_of
from cil_runtime.simulators.registry import (
    RECORDED,
    canonical_options,
    create_simulator,
    resolve_tasks,
)

log = logging.getLogger(__name__)

_IMPORTER_VERSION = 1
# The task of an episode that has no sentence.
_UNNAMED_TASK = "default"
# LeRobot stores a whole number of frames a second.
_RATE_ROUNDING = 0.5001


@dataclass(frozen=True)
class Plan:
    identity: DatasetIdentity
    world: Any
    observations: ObservationReader | None
    """None if the simulator takes the recorded states, and makes the observations of them."""
    actions: ActionReader
    frames_per_decision: int
    task_of_sentence: Mapping[str, str]
    draws: bool
    """The simulator takes the pictures too, so they look like those of an evaluation."""

    def take_of(self, episode: Episode) -> Take:
        states, actions = episode.columns[STATES], self.actions.read(episode)
        return Take(episode.place, self.task_of(episode), episode.model, states, actions)

    def task_of(self, episode: Episode) -> str:
        tasks = self.identity.recipe.tasks
        if len(tasks) == 1 and not self.task_of_sentence:
            return tasks[0]
        sentence = episode.sentence or ""
        task = self.task_of_sentence.get(sentence, sentence or _UNNAMED_TASK)
        if task not in tasks:
            raise episode.place.fault(
                f"its sentence {episode.sentence!r} isn't one of spec.tasks; give its task in "
                "spec.demonstrations.tasks",
                Reason.INVALID_SETTINGS,
            )
        return task


def plan_import(
    spec: DatasetSpec, settings: Demonstrations, recording: Recording, *, pictures: bool = True
) -> Plan:
    contents, keys = recording.contents, settings.observation_keys
    action_key = settings.action_key or contents.action_key
    require_key(contents, action_key, "spec.demonstrations.actionKey")
    world: Translator
    if named := spec.simulator:
        tasks = resolve_tasks(named.name, named.options, spec.tasks or ())
        options = canonical_options(named.name, named.options)
        simulator = SimulatorRecipe(name=named.name, options=options)
        world = create_simulator(named.name, options, tasks)
    else:
        _require_observations(contents, keys)
        keys = list(keys_without_simulator(contents, keys))
        tasks = (
            spec.tasks or [*(settings.tasks or {}).values()] or _sentences(recording, action_key)
        )
        simulator = _recorded(recording, settings, keys, action_key)
        world = recorded.Translator(simulator.options)
    frames = settings.frames_per_decision or _frames_per_decision(contents, world)
    observations = None
    if keys or frames > 1 or not (STATES in contents.widths and hasattr(world, "retrace")):
        _require_observations(contents, keys)
        observations = observation_reader(recording, keys, world.schema, layout_of(world))
    actions = ActionReader(contents, settings, action_key, world)
    keys = list(observations.keys) if observations else [STATES]
    log.info("observations are %s, and actions %s", " + ".join(keys), action_key)
    cameras, draws = (
        _cameras(spec, contents, None if observations else world) if pictures else ([], False)
    )
    worked_out = {
        "observation_keys": keys,
        "action_key": action_key,
        "frames_per_decision": frames,
    }
    recipe = DatasetRecipe(
        simulator=simulator,
        tasks=sorted(set(tasks)),
        k=1,
        trunk_noise=0,
        continuation=0,
        cameras=cameras or None,
        demonstrations=DemonstrationsRecipe.of(settings.model_copy(update=worked_out)),
    )
    identity = DatasetIdentity(
        recipe=recipe,
        generator_version=_IMPORTER_VERSION,
        simulator_version=getattr(world, "version", RECORDED),
        observation_schema=world.schema,
        action_spec=world.action_spec,
    )
    named_tasks = _by_wording(world, recipe.tasks) | (settings.tasks or {})
    return Plan(identity, world, observations, actions, frames, named_tasks, draws)


def _require_observations(contents: Contents, keys: list[str] | None) -> None:
    if STATES in contents.widths and not (keys or contents.observations or contents.cameras):
        raise contents.first.fault(
            "it has `states` and no `obs`. Name the simulator robosuite and its task, or add "
            "observations with robomimic's dataset_states_to_obs.py"
        )


def _by_wording(world: Translator, tasks: list[str]) -> dict[str, str]:
    """Where there are several tasks, the one that each of the simulator's sentences asks for."""
    said = [(sentence, task) for task in tasks for sentence in set(instructions_of(world, task))]
    uses = Counter(sentence for sentence, _ in said)
    return {sentence: task for sentence, task in said if uses[sentence] == 1 < len(tasks)}


def _recorded(
    recording: Recording, settings: Demonstrations, keys: list[str], action_key: str
) -> SimulatorRecipe:
    contents = recording.contents

    def names(key: str) -> tuple[str, ...]:
        return tuple(contents.names.get(key) or map(str, range(contents.widths[key])))

    whole = action_key in contents.whole_numbers and not settings.action_range
    if settings.action_range:
        low, high = given_bounds(settings.action_range, contents.widths[action_key])
    else:
        low, high = measured_bounds(recording, action_key)
    # A column that never changes gets a range around its value.
    bounds = low - (low == high), high + (low == high)
    options = recorded.RecordedOptions(
        observation=tuple(recorded.Part(key=key, names=names(key)) for key in keys),
        action=tuple(
            recorded.Control(name=name, low=low, high=high)
            for name, low, high in zip(names(action_key), *bounds, strict=True)
        ),
        whole_numbers=whole,
        choices=tuple(recorded_choices(recording, action_key, (low, high)) if whole else ()),
    )
    return SimulatorRecipe(name=RECORDED, options=options.to_json())


def _sentences(recording: Recording, action_key: str) -> list[str]:
    """With no simulator and no spec.tasks, each sentence is a task."""
    episodes = recording.episodes([action_key], [])
    sentences = {episode.sentence or _UNNAMED_TASK for episode in episodes}
    if len(sentences) > 256:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.tasks: the demonstrations have {len(sentences):,} sentences, too many for each "
            "to be a task; name one task for them all",
        )
    return list(sentences)


def _frames_per_decision(contents: Contents, world: Translator) -> int:
    """A frame is either a decision, or one of the steps for which its action is held."""
    steps, *others = world.action_spec.durations
    if others or steps == 1:
        return 1
    seconds, rate = getattr(world, "seconds_per_step", None), contents.frames_per_second
    for frames in (1, steps):
        if seconds and rate and abs(rate - frames / (steps * seconds)) < _RATE_ROUNDING:
            return frames
    raise contents.first.fault(
        f"the simulator holds each action for {steps} steps, and the frame rate ({rate or 'none'}) "
        f"doesn't say what a frame is; set spec.demonstrations.framesPerDecision to {steps} if "
        "it is a step, or to 1 if it is a decision",
        Reason.INVALID_SETTINGS,
    )


def _cameras(
    spec: DatasetSpec, contents: Contents, simulator: Any
) -> tuple[list[CameraRecipe], bool]:
    """Also whether `simulator`, if there is one, has them all."""
    cameras = [CameraRecipe.of(each) for each in spec.cameras or ()]
    cameras = cameras or [CameraRecipe(name=name) for name in contents.cameras]
    cameras.sort(key=lambda camera: camera.name)
    own = camera_names(simulator) if simulator else []
    if cameras and all(camera.name in own for camera in cameras):
        return cameras, True
    for camera in cameras:
        if camera.name not in contents.cameras:
            raise contents.first.fault(
                f"the camera {camera.name} of spec.cameras is missing; it has "
                f"{', '.join(contents.cameras) or 'none'}"
                + f", and the simulator has {', '.join(own)}"
                * bool(own),
                Reason.INVALID_SETTINGS,
            )
    return cameras, False
