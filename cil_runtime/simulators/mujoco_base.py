"""A base class that makes a simulator of an MJCF file, a reset, an observation and a reward."""

import hashlib
import inspect
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.appearance import Appearance
from cil_runtime.simulators.mujoco_pictures import mujoco_cameras, render_mujoco
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.objects import Baseline
from cil_runtime.simulators.objects.physics import divergence_counts
from cil_runtime.simulators.options import Declared, SimulatorOptions, parse_options
from cil_runtime.simulators.protocol import NO_BODIES, Outcome
from cil_runtime.simulators.randomization import ModelRandomizer, Randomization
from cil_runtime.spaces import Action, ActionKind, ActionSpec, Observation, ObservationSchema


class MujocoOptions(SimulatorOptions):
    """The options of every `MujocoSimulator`. Subclass it to add your own."""

    steps_per_decision: int = Field(default=1, ge=1, le=1000)
    """Steps for which each action is held. Their rewards are summed."""
    randomize: Randomization = Randomization()


class MujocoSimulator(Declared, ABC):
    """Set `model_path`, and write `reset_scene`, `observe` and `reward`.

    Those methods read `self.model`, `self.data`, `self.task` and `self.options`. All that MuJoCo
    derives from the state is up to date in them. Snapshots cover the data and the instance's
    attributes, but not the model, so change that only in `reset_scene`.
    """

    model_path: ClassVar[str | Path]
    """The MJCF file. A relative path starts in the folder of the module that sets it."""
    options_type: ClassVar[type[MujocoOptions]] = MujocoOptions
    revision: ClassVar[int] = 1
    """Raise it whenever a change to the code, or to a file that the MJCF uses, alters outcomes."""
    frame_skip: ClassVar[int] = 10
    """Physics steps in one step."""
    camera: ClassVar[str | int] = -1
    proprioception: ClassVar[Sequence[str]] = ()
    """The names in `observe` of what a real robot knows of itself."""
    reward_on_success: ClassVar[float | None] = None
    """What each step scores once `succeeded()` is true: more than `reward()` ever gives."""
    max_steps: int = 200

    @abstractmethod
    def reset_scene(self, rng: np.random.Generator) -> None:
        """Place things for `self.task`, drawing only from `rng`. The data has just been reset."""

    @abstractmethod
    def observe(self) -> Mapping[str, ArrayLike]:
        """The observation, as named numbers and arrays."""

    @abstractmethod
    def reward(self) -> float:
        """The reward of the step that has just ended. It is called once a step."""

    def succeeded(self) -> bool:
        """Optional, with `reward_on_success`: whether the task is done, which ends the episode."""
        return False

    def failed(self) -> bool:
        """Optional: whether the episode ends without success."""
        return False

    def expert_control(self) -> ArrayLike | None:
        """Optional: an expert's value for `data.ctrl`. It must change nothing."""
        return None

    def __init__(self, options: Mapping[str, Any]) -> None:
        # Imported here so that checking a spec doesn't load MuJoCo.
        import mujoco

        self.options: Any = parse_options(self.options_type, options)
        path = self._model_file()
        self.model = mujoco.MjModel.from_xml_path(str(path))
        self.data = mujoco.MjData(self.model)
        self.task = self.task_names[0]
        self._check_declarations()
        self._mujoco = mujoco
        low, high = self.model.actuator_ctrlrange.T
        self._middle, self._half_range = (high + low) / 2, (high - low) / 2
        self._state_parts = mujoco.mjtState.mjSTATE_INTEGRATION
        self._state_size = mujoco.mj_stateSize(self.model, self._state_parts)
        self._seed = 0

        digest = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
        self.version = f"{self.revision} (model {digest}, mujoco {mujoco.__version__})"
        self.seconds_per_step: float | None = self.frame_skip * self.model.opt.timestep
        steps = self.options.steps_per_decision
        ceiling = self.reward_on_success
        self.success_reward = None if ceiling is None else ceiling * steps
        names = [self.model.actuator(i).name or f"control_{i}" for i in range(self.model.nu)]
        self.action_spec = ActionSpec(
            kinds=(ActionKind(name="control", coordinates=tuple(names)),), durations=(steps,)
        )
        self._scenes = _Scenes()

    @property
    def schema(self) -> ObservationSchema:
        """Named after what `observe` gives in a first scene."""
        if self._scenes.schema is None:
            self.reset(self.task, 0)
        return cast(ObservationSchema, self._scenes.schema)

    @schema.setter
    def schema(self, schema: ObservationSchema) -> None:
        self._scenes.schema = schema

    def reset(self, task: str, seed: int) -> Observation:
        return self._observation(self.reset_native(task, seed))

    def step(self, action: Action) -> Outcome:
        outcome = self._hold(self.to_native(action), self.options.steps_per_decision)
        return replace(outcome, observation=self._observation(outcome.observation))

    def reset_native(self, task: str, seed: int) -> Any:
        scenes = self._scenes
        if scenes.new is None:
            # Only now, because a subclass's __init__ may have gone on to change the model.
            if self.options.randomize.changes_model:
                scenes.randomizer = ModelRandomizer(self.model, self.options.randomize)
            scenes.new = Baseline(self, lambda part: part is scenes or part is self.data)
        scenes.new.revert()
        self.task, self._seed = task, seed
        if scenes.randomizer:
            scenes.randomizer.apply(self.model, seed)
        self._mujoco.mj_resetData(self.model, self.data)
        self._refresh()
        self.reset_scene(np.random.default_rng(seed))
        self._refresh()
        observation, scenes.began = self._observe(), self.data.time
        apart = (id(scenes), id(self.model), id(self.data), id(self.options), id(self.action_spec))
        scenes.current = Baseline(self, lambda part: id(part) in apart)
        return observation

    def step_native(self, action: Any) -> Outcome:
        return self._hold(action, 1)

    def _hold(self, control: NDArray[np.float64], most: int) -> Outcome:
        """Its observation is as `observe` gives it."""
        seconds = self.frame_skip * self.model.opt.timestep
        left = self.max_steps - round((self.data.time - self._scenes.began) / seconds)
        total, steps, success, failed, diverged = 0.0, 0, False, False, False
        while steps < (left if 0 < left < most else most) and not (success or failed):
            steps += 1
            if self._advance(control):
                total += float(self.reward())
                success, failed = bool(self.succeeded()), bool(self.failed())
            else:
                # Or an episode that diverges at once would cost nothing.
                total += min(float(self.reward()), 0.0)
                failed = diverged = True
        signal = None if self.success_reward is None else success
        return Outcome(self._observe(), total, signal, failed, steps, diverged=diverged)

    def snapshot(self) -> bytes:
        return self._state().tobytes() + self._scenes.current.snapshot()

    def restore(self, state: bytes) -> None:
        physics = np.frombuffer(state, count=self._state_size).copy()
        self._scenes.current.restore(state[physics.nbytes :])
        self._set_state(physics)

    def expert(self) -> Action | None:
        if (control := self.expert_control()) is None:
            return None
        scaled = (np.asarray(control) - self._middle) / self._half_range
        return Action(0, 0, scaled.clip(-1, 1).astype(np.float32))

    def from_native(self, task: str, observation: Mapping[str, ArrayLike]) -> Observation:
        """From what `observe` gives."""
        if _feature_names(observation) != self.schema.features:
            raise ValueError(f"it must hold {', '.join(self.schema.features)}, in that order")
        return Observation(_joined(observation).astype(np.float32), NO_BODIES)

    def to_native(self, action: Action) -> NDArray[np.float64]:
        """The value for `data.ctrl`."""
        return np.asarray(self._middle + self._half_range * action.coordinates)

    def observation_to_native(self, observation: Observation, previous: Any) -> Any:
        return _shaped_like(self.observe(), observation.features.astype(np.float64))

    def native_layout(self) -> NativeLayout:
        """What `observe` gives, in a row, and `data.ctrl`."""
        parts = Counter(name.partition("[")[0] for name in self.schema.features)
        return NativeLayout.continuous(parts, *self.model.actuator_ctrlrange.T)

    def render(self, size: int) -> NDArray[np.uint8]:
        return self.render_camera(self.camera, size)

    def camera_names(self) -> Sequence[str]:
        return mujoco_cameras(self.model)

    def render_camera(self, camera: str | int, size: int) -> NDArray[np.uint8]:
        appearance = Appearance(self.options.randomize, self._seed)
        return render_mujoco(self.model, self.data, size, camera, appearance)

    def _model_file(self) -> Path:
        owner = next((kind for kind in type(self).__mro__ if "model_path" in vars(kind)), None)
        if owner is None:
            raise CilError(Reason.INVALID_SETTINGS, f"{type(self).__name__} must set model_path")
        return Path(inspect.getfile(owner)).parent / self.model_path

    def _check_declarations(self) -> None:
        problem = None
        low, high = self.model.actuator_ctrlrange.T
        if unbounded := [self.model.actuator(i).name or i for i in np.flatnonzero(low >= high)]:
            problem = f"give the actuator {unbounded[0]} a ctrlrange, to which actions are scaled"
        elif not self.model.nu:
            problem = "its model has no actuator"
        elif (type(self).succeeded is MujocoSimulator.succeeded) != (
            self.reward_on_success is None
        ):
            problem = "define both succeeded() and reward_on_success, or neither"
        if problem:
            raise CilError(Reason.INVALID_SETTINGS, f"{type(self).__name__}: {problem}")

    def _advance(self, control: NDArray[np.float64]) -> bool:
        """Play one step. If the physics diverges, stay at the last sane state and return false."""
        mujoco, data, before = self._mujoco, self.data, self._state()
        data.ctrl[:] = control
        (warnings := divergence_counts(data))[:] = 0
        mujoco.mj_step(self.model, data, self.frame_skip)
        mujoco.mj_checkPos(self.model, data)
        mujoco.mj_checkVel(self.model, data)
        if warnings.any():
            self._set_state(before)
            return False
        self._refresh()
        return True

    def _refresh(self) -> None:
        """Derive everything from the state, and leave the state itself as it is."""
        warm_start = self.data.qacc_warmstart.copy()
        self._mujoco.mj_forward(self.model, self.data)
        self._mujoco.mj_rnePostConstraint(self.model, self.data)
        self.data.qacc_warmstart[:] = warm_start

    def _state(self) -> NDArray[np.float64]:
        state = np.empty(self._state_size)
        self._mujoco.mj_getState(self.model, self.data, state, self._state_parts)
        return state

    def _set_state(self, state: NDArray[np.float64]) -> None:
        self._mujoco.mj_setState(self.model, self.data, state, self._state_parts)
        self._refresh()

    def _observe(self) -> Any:
        """A copy of what `observe` gives, with any noise."""
        named = self.observe()
        if self._scenes.schema is None:
            self._scenes.schema = ObservationSchema(features=_feature_names(named))
        features = _joined(named)
        if (randomize := self.options.randomize).adds_noise:
            features = features + randomize.noise(self._seed, self.data.time, len(features))
        return _shaped_like(named, features)

    @staticmethod
    def _observation(named: Any) -> Observation:
        return Observation(_joined(named).astype(np.float32), NO_BODIES)


class _Scenes:
    """What a simulator keeps from scene to scene, apart from the state that snapshots cover."""

    schema: ObservationSchema | None = None
    randomizer: ModelRandomizer | None = None
    new: Baseline | None = None
    """The simulator before its first scene."""
    current: Baseline
    """The simulator after its latest reset."""
    began = 0.0
    """MuJoCo's time then."""


def _joined(named: Mapping[str, ArrayLike]) -> NDArray[Any]:
    return np.concatenate([np.ravel(part) for part in named.values()])


def _shaped_like(named: Mapping[str, ArrayLike], row: NDArray[Any]) -> dict[str, NDArray[Any]]:
    parts, start = {}, 0
    for name, part in named.items():
        parts[name] = row[start : (start := start + np.size(part))].reshape(np.shape(part))
    return parts


def _feature_names(named: Mapping[str, ArrayLike]) -> tuple[str, ...]:
    return tuple(
        f"{name}[{index}]" if np.ndim(part) else name
        for name, part in named.items()
        for index in range(np.size(part))
    )
