"""robosuite's environments behind the simulator protocol."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.simulators.gymnasium.catalogue import GymnasiumOptions, load_expert
from cil_runtime.simulators.mujoco_pictures import mujoco_cameras, render_mujoco
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.objects.physics import divergence_counts
from cil_runtime.simulators.options import parse_options, without_defaults
from cil_runtime.simulators.protocol import NO_BODIES, Outcome
from cil_runtime.simulators.robosuite.catalogue import RobosuiteOptions, environments
from cil_runtime.simulators.robosuite.rows import Rows
from cil_runtime.spaces import Action, ActionKind, ActionSpec, Observation, ObservationSchema

if TYPE_CHECKING:
    from cil_runtime.simulators.robosuite.builds import Build

_ADAPTER_VERSION = 1
# Seeds from here on are those of evaluation scenes.
_TEST_SEEDS = 2**62
_COLLISION_SHAPES = 0
# Of the way that an arm moves. Another controller or another rate is off by more.
_MOST_DRIFT = 0.25


class Robosuite:
    """A snapshot names its model, so it restores whichever scene was last reset."""

    restoring = "state: MuJoCo's, and what has changed in the environment's objects"

    def __init__(self, options: Mapping[str, Any]) -> None:
        settings = self._settings = parse_options(RobosuiteOptions, options)
        self._expert = load_expert(parse_options(GymnasiumOptions, {"expert": settings.expert}))
        self._models = settings.models if settings.arguments.get("hard_reset", True) else 1
        self._builds: dict[tuple[str, int], Build] = {}
        first, *others = settings.tasks or ["Lift"]
        self._parts, (low, high) = self._layout_of(first)
        for task in others:
            parts, bounds = self._layout_of(task)
            if parts != self._parts or not np.array_equal(bounds, (low, high)):
                raise CilError(
                    Reason.INVALID_SETTINGS,
                    f"spec.tasks: {first} and {task} have different observations or actions; "
                    "give each a dataset of its own",
                )
        self._low, self._high = low, high
        self._middle, self._reach = (high + low) / 2, (high - low) / 2

        packages = ", ".join(f"{name} {version(name)}" for name in ("robosuite", "mujoco"))
        self.version = f"{_ADAPTER_VERSION} ({packages})"
        names = [f"{key}[{index}]" for key, size in self._parts.items() for index in range(size)]
        self.schema = ObservationSchema(features=tuple(names))
        controls = tuple(f"control_{index}" for index in range(len(low)))
        self.action_spec = ActionSpec(kinds=(ActionKind(name="control", coordinates=controls),))
        self.proprioception = [key for key in self._parts if not key.endswith("-state")]
        self.max_steps: int = self.env.horizon
        self.seconds_per_step: float = self.env.control_timestep
        scale = getattr(self.env, "reward_scale", 1.0)
        if settings.success_reward is None and scale is None:
            message = "spec.simulator.options: with no reward_scale, set successReward"
            raise CilError(Reason.INVALID_SETTINGS, f"{message} above any step's reward")
        given = settings.success_reward
        self.success_reward: float | None = 2.0 * scale if given is None else given

    @staticmethod
    def tasks(options: Mapping[str, Any]) -> Sequence[str]:
        settings = parse_options(RobosuiteOptions, options)
        load_expert(parse_options(GymnasiumOptions, {"expert": settings.expert}))
        return list(environments(settings))

    @staticmethod
    def options_for(options: Mapping[str, Any], tasks: Sequence[str]) -> Mapping[str, Any]:
        return {**options, "tasks": tasks}

    @staticmethod
    def canonical_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
        return without_defaults(RobosuiteOptions, {**options, "tasks": ()})

    @staticmethod
    def options_in_loops(options: Mapping[str, Any]) -> Mapping[str, Any]:
        """Success is judged alike either way, and a shaped reward shows the way to it."""
        return {"reward_shaping": True, **options}

    @property
    def env(self) -> Any:
        """robosuite's own environment, in the present state."""
        return self._build.env

    def reset(self, task: str, seed: int) -> Observation:
        return self.from_native(task, self.reset_native(task, seed))

    def step(self, action: Action) -> Outcome:
        outcome = self.step_native(self.to_native(action))
        return replace(outcome, observation=self.from_native(self._build.task, outcome.observation))

    def reset_native(self, task: str, seed: int) -> Any:
        # Evaluation has models of its own, unless there is to be only one.
        apart = seed >= _TEST_SEEDS and self._models > 1
        return self._arrive(
            self._enter(task, seed % self._models + apart * self._models).reset(seed)
        )

    def step_native(self, action: Any) -> Outcome:
        build = self._build
        warnings = divergence_counts(build.stage.data)
        warnings[:] = 0
        with build.chance.behind_numpy():
            seen, reward, done, _ = build.env.step(np.array(action))
        self._arrive(seen)
        if warnings.any():
            return Outcome(seen, 0.0, False, True, diverged=True)
        return Outcome(seen, float(reward), bool(build.env._check_success()), bool(done))

    def snapshot(self) -> bytes:
        build = self._build
        head = json.dumps([build.task, build.number, build.stage.data.time]).encode()
        return b"\n".join((head, self._edits, build.objects.snapshot()))

    def restore(self, state: bytes) -> None:
        head, edits, objects = state.split(b"\n", 2)
        task, number, time = json.loads(head)
        build = self._enter(task, number, edits)
        build.objects.restore(objects)
        build.stage.data.time = time

    def save(self) -> Any:
        """A quicker snapshot, for this process only."""
        build = self._build
        build.leaves.widen()
        return build, self._edits, build.stage.data.time, build.leaves.save()

    def load(self, saved: Any) -> None:
        build, edits, time, leaves = saved
        self._enter(build.task, build.number, edits)
        build.leaves.enter()
        build.leaves.load(leaves)
        build.stage.data.time = time

    def expert(self) -> Action | None:
        if not self._expert:
            return None
        scaled = (self._build.advice - self._middle) / self._reach
        return Action(0, 0, scaled.clip(-1, 1).astype(np.float32))

    def retrace(
        self, task: str, model: str | None, states: NDArray[np.float64], actions: Sequence[Action]
    ) -> list[tuple[bytes, Observation, Outcome]]:
        """A snapshot, an observation and an outcome for each frame of a recorded episode.

        A state leaves out what controllers remember, so each action is played to bring that about.
        """
        from cil_runtime.simulators.robosuite.recordings import arm_joints, edits_for, take_state

        edits = edits_for(self._enter(task, 0), model)
        self._build.objects.revert()
        env, frames, recorded, reached = self._enter(task, 0, edits).env, [], [], []
        for frame, (state, action) in enumerate(zip(states, actions, strict=True)):
            seen = self.from_native(task, self._arrive(take_state(env, state, first=not frame)))
            recorded.append(arm_joints(env))
            frames.append((self.snapshot(), seen, self.step(action)))
            reached.append(arm_joints(env))
        joints = np.array(recorded)
        missed, moved = (
            np.abs(joints[1:] - each[:-1]).sum() for each in (np.array(reached), joints)
        )
        if missed > _MOST_DRIFT * moved + 1e-3:
            raise ValueError(
                f"played here, its actions miss its next states by {missed / max(moved, 1e-3):.0%} "
                "of the arm's movement. Give spec.simulator.options the robots, control_freq and "
                "controller_configs of the file's env_args"
            )
        return frames

    def core_batch(self, *, exact: bool) -> Rows | None:
        """Not for a subclass whose snapshots hold more."""
        return Rows(self) if type(self).snapshot is Robosuite.snapshot else None

    def from_native(self, task: str, observation: Any) -> Observation:
        """From what robosuite's `reset` and `step` return."""
        parts = [observation[key] for key in self._parts]
        return Observation(np.concatenate(parts, axis=None, dtype=np.float32), NO_BODIES)

    def to_native(self, action: Action) -> NDArray[np.float64]:
        return np.asarray(self._middle + self._reach * action.coordinates)

    def pictures(self, observation: Any, cameras: Sequence[CameraRecipe]) -> dict[str, Any]:
        """Those that robosuite's observation holds, upright and of the cameras' sizes."""
        from PIL import Image, ImageOps
        from robosuite import macros

        order, pictures = -1 if macros.IMAGE_CONVENTION == "opengl" else 1, {}
        for camera in cameras:
            if (pixels := observation.get(f"{camera.name}_image")) is not None:
                square = ImageOps.fit(Image.fromarray(pixels[::order]), (camera.size, camera.size))
                pictures[camera.name] = np.asarray(square)
        return pictures

    def observation_to_native(self, observation: Observation, previous: Any) -> dict[str, Any]:
        """Also the keys that repeat the others: each object's own, and each robot's joined."""
        seen = _split(observation.features.astype(np.float64), self._parts)
        present, sensors = self.env._get_observations(), self.env._observables
        for whole in present.keys() - sensors.keys():
            keys = [k for k in present if k in sensors and f"{sensors[k].modality}-state" == whole]
            if whole in seen:
                seen |= _split(seen[whole], {key: np.size(present[key]) for key in keys})
            else:
                seen[whole] = np.concatenate([seen[key] for key in keys])
        return {key: seen[key].reshape(np.shape(value)) for key, value in present.items()}

    def native_layout(self) -> NativeLayout:
        return NativeLayout.continuous(self._parts, self._low, self._high)

    def instructions(self, task: str) -> Sequence[str]:
        return self._settings.instructions

    def camera_names(self) -> Sequence[str]:
        return mujoco_cameras(self._build.stage.model)

    def render(self, size: int) -> NDArray[np.uint8]:
        return self.render_camera("agentview" if "agentview" in self.camera_names() else -1, size)

    def render_camera(self, camera: str | int, size: int) -> NDArray[np.uint8]:
        stage = self._build.stage
        return render_mujoco(stage.model, stage.data, size, camera, hidden=[_COLLISION_SHAPES])

    def _arrive(self, seen: Any) -> Any:
        """Ask the expert about an observation, and return that."""
        if self._expert:
            native = np.asarray(self._expert(seen, {}, self.env), float)
            if native.shape != self._middle.shape:
                message = f"{native.tolist()} is not an action of {len(self._middle)} numbers"
                raise CilError(Reason.SIMULATOR_FAILED, f"spec.simulator.options.expert: {message}")
            self._build.advice[:] = native
        return seen

    def _enter(self, task: str, number: int, edits: bytes = b"") -> "Build":
        """Put a build on its stage, with `edits` in place of its own if there are any."""
        if (task, number) not in self._builds:
            # Imported here so that checking a spec builds nothing.
            from cil_runtime.simulators.robosuite.builds import Build

            first = self._enter(task, 0) if number else None
            self._builds[task, number] = Build(self._settings, task, number, first)
        build = self._builds[task, number]
        self._build, self._edits = build, edits
        build.stage.edit(edits or build.edits)
        return build

    def _layout_of(self, task: str) -> tuple[dict[str, int], NDArray[np.float64]]:
        """A robot's senses one by one, and the rest joined: their names may change with a scene."""
        env = self._enter(task, 0).env
        seen, sensors = env._get_observations(), env._observables
        own = [key for key in seen if key in sensors and sensors[key].modality.endswith("proprio")]
        rest = [key for key in seen if key not in sensors and not key.endswith("proprio-state")]
        return {key: np.size(seen[key]) for key in own + rest}, np.array(env.action_spec, float)


def _split(row: NDArray[Any], sizes: Mapping[str, int]) -> dict[str, NDArray[Any]]:
    return dict(zip(sizes, np.split(row, np.cumsum([*sizes.values()])[:-1]), strict=True))
