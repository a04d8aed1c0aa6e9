"""Two ways to reset, step and snapshot an environment: as MuJoCo's state, or as any objects."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding
from gymnasium.wrappers import RecordEpisodeStatistics
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.gymnasium.catalogue import SUCCESS_KEYS, Expert, GymnasiumOptions, make
from cil_runtime.simulators.objects import Baseline
from cil_runtime.simulators.randomization import ModelRandomizer, Randomization
from cil_runtime.spaces import Action

_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
_DEFAULT_MAX_STEPS = 1000


class Step(NamedTuple):
    """What the environment returned, in its own terms."""

    observation: Any
    reward: float
    ended: bool
    info: dict[str, Any]


@dataclass
class _Progress:
    """What a snapshot of objects holds of a scene, beside the environment."""

    bits: np.random.BitGenerator
    """Stands in for the generator behind `np.random`'s functions, which environments do use."""
    steps: int = 0
    advice: tuple[int, NDArray[np.float32]] | None = None


class Episodes(ABC):
    """An environment, and what is common to both ways of playing it."""

    signals_success = False
    """Whether any step so far has said if it succeeded."""

    def __init__(self, settings: GymnasiumOptions, env: Any) -> None:
        self.env, self.unwrapped = env, env.unwrapped
        self.max_steps: int = env.spec.max_episode_steps or _DEFAULT_MAX_STEPS
        self.is_mujoco = isinstance(getattr(self.unwrapped, "model", None), mujoco.MjModel)
        if settings.randomize != Randomization() and not self.is_mujoco:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.simulator.options.randomize: {settings.environment} has no MuJoCo model",
            )
        self.randomizer = None
        if settings.randomize.changes_model:
            self.randomizer = ModelRandomizer(self.unwrapped.model, settings.randomize)
        self._progress = _Progress(np.random.PCG64(0))

    @abstractmethod
    def reset(self, seed: int) -> Step: ...

    @abstractmethod
    def step(self, action: Any) -> Step: ...

    @abstractmethod
    def snapshot(self) -> bytes: ...

    @abstractmethod
    def restore(self, state: bytes) -> None: ...

    def consult(self, expert: Expert, step: Step, translate: Callable[[Any], Action]) -> None:
        """Ask the expert now and keep its answer, since a restored state has no observation."""
        with _drawing_from(self._progress.bits):
            native = expert(step.observation, step.info, self.env)
        try:
            action = translate(native)
        except (ValueError, TypeError, LookupError) as error:
            raise CilError(
                Reason.SIMULATOR_FAILED, f"spec.simulator.options.expert: {error}"
            ) from error
        self._progress.advice = action.kind, action.coordinates

    def advice(self) -> Action | None:
        kept = self._progress.advice
        return Action(kept[0], 0, kept[1].copy()) if kept else None

    def _randomize(self, seed: int) -> None:
        if self.randomizer:
            self.randomizer.apply(self.unwrapped.model, seed)


class MujocoEpisodes(Episodes):
    """For an environment whose whole state is known to be in MuJoCo's data."""

    def __init__(self, settings: GymnasiumOptions) -> None:
        super().__init__(settings, make(settings))
        self._state_size = mujoco.mj_stateSize(self.unwrapped.model, _STATE)

    def reset(self, seed: int) -> Step:
        self._randomize(seed)
        observation, info = self.unwrapped.reset(seed=seed)
        return Step(observation, 0.0, False, info)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, _, info = self.unwrapped.step(action)
        return Step(observation, float(reward), bool(terminated), info)

    def snapshot(self) -> bytes:
        model, data = self.unwrapped.model, self.unwrapped.data
        state = np.empty(self._state_size)
        mujoco.mj_getState(model, data, state, _STATE)
        # Ant and Humanoid measure progress from body positions left over from the last physics
        # step. Those lag the joints, so they can't be recomputed from the state.
        return b"".join(part.tobytes() for part in (state, data.xpos, data.xipos))

    def restore(self, state: bytes) -> None:
        model, data = self.unwrapped.model, self.unwrapped.data
        values = np.frombuffer(state).copy()
        mujoco.mj_setState(model, data, values[: self._state_size], _STATE)
        data.xpos[:], data.xipos[:] = values[self._state_size :].reshape(2, -1, 3)


class ObjectEpisodes(Episodes):
    """For any environment: a snapshot is what has changed in it and its wrappers since `reset`."""

    def __init__(self, settings: GymnasiumOptions) -> None:
        # Some environments build their model and their spaces only in the first reset.
        with _all_seeded(0):
            env = make(settings)
            env.reset(seed=0)
            super().__init__(settings, env)
        self._new = self._scene = self._baseline()

    def reset(self, seed: int) -> Step:
        # A wrapper's running statistics, for one, would make a scene depend on those before it.
        self._new.revert()
        self._randomize(seed)
        model = self.randomizer and self.unwrapped.model
        with _all_seeded(seed) as bits:
            self.env.action_space.seed(seed)
            observation, info = self.env.reset(seed=seed)
        if self.randomizer and self.unwrapped.model is not model:
            raise CilError(
                Reason.INVALID_SETTINGS,
                "spec.simulator.options.randomize: each reset builds a new MuJoCo model",
            )
        self._progress.bits = bits
        self._scene = self._baseline()
        return Step(observation, 0.0, False, info)

    def step(self, action: Any) -> Step:
        with _drawing_from(self._progress.bits):
            observation, reward, terminated, truncated, info = self.env.step(action)
        self._progress.steps += 1
        self.signals_success |= any(key in info for key in SUCCESS_KEYS)
        # A branch may run past the time limit, but not past an end of the environment's own.
        cut_short = truncated and self._progress.steps < self.max_steps
        return Step(observation, float(reward), bool(terminated or cut_short), info)

    def snapshot(self) -> bytes:
        return self._scene.snapshot()

    def restore(self, state: bytes) -> None:
        self._scene.restore(state)

    def _baseline(self) -> Baseline:
        layers = [self.env]
        while layers[-1] is not self.unwrapped:
            layers.append(layers[-1].env)
        # This wrapper reads the wall clock, and has no effect on an outcome.
        return Baseline(
            (self._progress, *layers), lambda x: isinstance(x, EnvSpec | RecordEpisodeStatistics)
        )


@contextmanager
def _drawing_from(bits: np.random.BitGenerator) -> Iterator[None]:
    before = np.random.mtrand.get_bit_generator()
    np.random.mtrand.set_bit_generator(bits)
    try:
        yield
    finally:
        np.random.mtrand.set_bit_generator(before)


@contextmanager
def _all_seeded(seed: int) -> Iterator[np.random.BitGenerator]:
    """Seed what `reset(seed=...)` misses: `np.random`, `random`, and newly made Gymnasium spaces.

    OGBench's reset, for one, picks a goal with the first and samples a new space.
    """
    bits = np.random.PCG64(seed).jumped()
    source = np.random.Generator(bits)
    make_generator, python_state = seeding.np_random, random.getstate()

    def make_seeded(seed: int | None = None) -> tuple[np.random.Generator, int]:
        return make_generator(int(source.integers(2**63)) if seed is None else seed)

    random.seed(seed)
    seeding.np_random = make_seeded
    try:
        with _drawing_from(bits):
            yield bits
    finally:
        seeding.np_random = make_generator
        random.setstate(python_state)
