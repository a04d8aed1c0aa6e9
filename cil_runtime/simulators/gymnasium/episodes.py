"""Two ways to reset, step and snapshot an environment: as MuJoCo's state, or as any objects."""

import copy
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding
from gymnasium.wrappers import OrderEnforcing, RecordEpisodeStatistics, TimeLimit
from numpy.random.mtrand import get_bit_generator, set_bit_generator
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.gymnasium.catalogue import SUCCESS_KEYS, Expert, GymnasiumOptions, make
from cil_runtime.simulators.objects import Baseline, Leaves, Saved, is_mujoco
from cil_runtime.simulators.randomization import ModelRandomizer, Randomization
from cil_runtime.spaces import Action

_DEFAULT_MAX_STEPS = 1000
_Step = tuple[Any, Any, Any, Any, dict[str, Any]]


class Held(NamedTuple):
    """What came of holding an action. The observation and the info are the environment's own."""

    observation: Any
    info: dict[str, Any]
    reward: float = 0.0
    success: bool = False
    terminated: bool = False
    steps: int = 0
    truncated: bool = False
    diverged: bool = False


@dataclass
class _Progress:
    """What a snapshot of objects holds of a scene, beside the environment."""

    bits: np.random.BitGenerator
    """Stands in for the generator behind `np.random`'s functions, which environments do use."""
    steps: int = 0
    advice: tuple[int, NDArray[np.float32]] | None = None


class Episodes(ABC):
    """An environment, and what is common to both ways of playing it.

    A snapshot is for storage. `save` and `load` are quicker and need no reset, within a process.
    """

    stochastic = False
    """Whether any step so far has drawn from a generator."""

    def __init__(self, settings: GymnasiumOptions, env: Any) -> None:
        self.env, self.unwrapped, self.seed = env, env.unwrapped, 0
        # Asking leaves a copy in each wrapper, and stored snapshots number the objects with it.
        _ = env.spec
        limits = [each._max_episode_steps for each in _layers(env) if isinstance(each, TimeLimit)]
        self.max_steps: int = min(limits, default=_DEFAULT_MAX_STEPS)
        self.is_mujoco = is_mujoco(getattr(self.unwrapped, "model", None), "MjModel")
        if settings.randomize != Randomization() and not self.is_mujoco:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.simulator.options.randomize: {settings.environment} has no MuJoCo model",
            )
        self.hides_state = False
        """Whether one step could change what `save` leaves out, and the next change it back."""
        self.randomizer = None
        if settings.randomize.changes_model:
            self.randomizer = ModelRandomizer(self.unwrapped.model, settings.randomize)
        self._success_keys = (settings.success_key,) if settings.success_key else SUCCESS_KEYS
        self.signals_success = bool(settings.success_key)
        """Whether its key was named, or any step so far has said if it succeeded."""
        self._progress = _Progress(np.random.PCG64(0))
        self._warnings = _divergence_counts(getattr(self.unwrapped, "data", None))
        self._no_warnings = bytes(len(self._warnings))

    @abstractmethod
    def reset(self, seed: int) -> Held: ...

    @abstractmethod
    def _step(self, action: Any) -> _Step: ...

    @abstractmethod
    def snapshot(self) -> bytes: ...

    @abstractmethod
    def restore(self, state: bytes) -> None: ...

    @abstractmethod
    def save(self) -> Any: ...

    @abstractmethod
    def load(self, seed: int, saved: Any) -> None: ...

    def missed_state(self) -> bool:
        """Whether a step has changed something that `save` left out. From now on it is covered."""
        return False

    def hold(self, action: Any, most: int) -> Held:
        """Call it within `own_numpy_generator`."""
        total, success = 0.0, False
        for steps in range(1, most + 1):
            # An environment may write into its action.
            given = action if steps == most else copy.deepcopy(action)
            observation, reward, terminated, truncated, info = self._step(given)
            if self._warnings != self._no_warnings:
                self._warnings[:] = self._no_warnings
                return Held(observation, info, total, False, True, steps, False, True)
            total += reward.item() if type(reward) is np.ndarray else float(reward)
            for key in self._success_keys if info else ():
                if info.get(key) is not None:
                    # A share of the subtasks is no success.
                    self.signals_success, success = True, success or bool(np.min(info[key]) >= 1)
            if terminated or truncated or success:
                break
        return Held(observation, info, total, success, bool(terminated), steps, bool(truncated))

    def consult(self, expert: Expert, held: Held, translate: Callable[[Any], Action]) -> None:
        """Ask the expert now and keep its answer, since a restored state has no observation."""
        set_bit_generator(self._progress.bits)
        native = expert(held.observation, held.info, self.env)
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
        self.seed = seed
        if self.randomizer:
            self.randomizer.apply(self.unwrapped.model, seed)


class MujocoEpisodes(Episodes):
    """For an environment whose whole state is known to be in MuJoCo's data."""

    def __init__(self, settings: GymnasiumOptions) -> None:
        super().__init__(settings, make(settings))
        import mujoco

        model, data = self.unwrapped.model, self.unwrapped.data
        parts = mujoco.mjtState.mjSTATE_INTEGRATION
        self._state = np.empty(mujoco.mj_stateSize(model, parts))
        self._get = partial(mujoco.mj_getState, model, data, self._state, parts)
        self._set = partial(mujoco.mj_setState, model, data, self._state, parts)
        # Ant and Humanoid measure progress from body positions left over from the last physics
        # step. Those lag the joints, so they can't be recomputed from the state.
        self._views = [each.data.cast("B") for each in (self._state, data.xpos, data.xipos)]

    def reset(self, seed: int) -> Held:
        self._randomize(seed)
        return Held(*self.unwrapped.reset(seed=seed))

    def _step(self, action: Any) -> _Step:
        return self.unwrapped.step(action)  # type: ignore[no-any-return]

    def snapshot(self) -> bytes:
        self._get()
        return b"".join(self._views)

    def restore(self, state: bytes) -> None:
        start = 0
        for view in self._views:
            view[:] = state[start : (start := start + len(view))]
        self._set()

    save = snapshot

    def load(self, seed: int, saved: bytes) -> None:
        if seed != self.seed:
            self._randomize(seed)
        self.restore(saved)


class ObjectEpisodes(Episodes):
    """For any environment: a snapshot is what has changed in it and its wrappers since `reset`."""

    def __init__(self, settings: GymnasiumOptions) -> None:
        # Some environments build their model and their spaces only in the first reset.
        with _all_seeded(0):
            env = make(settings)
            env.reset(seed=0)
            super().__init__(settings, env)
        # The player keeps the time, since an evaluation may allow more. So the wrapper that does is
        # passed over, unless an expert may read it, or another wrapper lies around it.
        self._untimed = None
        self._constant = set()
        if (
            sum(isinstance(each, TimeLimit) for each in _layers(env)) == 1
            and type(env) is TimeLimit
            and not settings.expert
        ):
            self._untimed = env.env.env if type(env.env) is OrderEnforcing else env.env
            self._constant = {id(self._progress), id(env), id(env.env)} - {id(self._untimed)}
        self._new = self._scene = self._baseline()
        self._leaves: Leaves | None = None

    def reset(self, seed: int) -> Held:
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
        self._leaves = Leaves(self._scene, self._is_constant)
        self.hides_state |= self._leaves.is_deep or self.is_mujoco
        return Held(observation, info)

    def _step(self, action: Any) -> _Step:
        progress = self._progress
        # This also forgets a normal number that np.random has drawn ahead, which no state holds.
        set_bit_generator(progress.bits)
        if self._untimed is not None:
            return self._untimed.step(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        progress.steps += 1
        return observation, reward, terminated, truncated and progress.steps < self.max_steps, info

    def snapshot(self) -> bytes:
        return self._scene.snapshot()

    def restore(self, state: bytes) -> None:
        self._scene.restore(state)

    def save(self) -> Saved:
        assert self._leaves is not None
        return self._leaves.save()

    def load(self, seed: int, saved: Saved) -> None:
        leaves = saved[0]
        if leaves is not self._leaves:
            self.seed, self._leaves, self._scene = seed, leaves, leaves.baseline
            leaves.enter()
        leaves.load(saved)

    def missed_state(self) -> bool:
        assert self._leaves is not None
        missed = self._leaves.widen()
        self.stochastic |= self._leaves.drawn
        return missed

    def _is_constant(self, value: Any) -> bool:
        return (
            id(value) in self._constant or isinstance(value, Space) or is_mujoco(value, "MjModel")
        )

    def _baseline(self) -> Baseline:
        # This wrapper reads the wall clock, and has no effect on an outcome.
        return Baseline(
            (self._progress, *_layers(self.env)),
            lambda x: isinstance(x, EnvSpec | RecordEpisodeStatistics),
        )


def _layers(env: Any) -> list[Any]:
    """The wrappers, outermost first, and then the environment itself."""
    return [env] if env is env.unwrapped else [env, *_layers(env.env)]


def _divergence_counts(data: Any) -> memoryview:
    """MuJoCo answers divergence by silently resetting its data, and counting a warning here."""
    if not is_mujoco(data, "MjData"):
        return memoryview(bytearray())
    from mujoco import mjtWarning

    counts = data.warning.number[
        int(mjtWarning.mjWARN_BADQPOS) : int(mjtWarning.mjWARN_BADQACC) + 1
    ]
    # Each count lies beside a note of where it happened, so the view spans both.
    both = np.lib.stride_tricks.as_strided(counts, (2 * len(counts) - 1,), (counts.itemsize,))
    return both.data.cast("B")


@contextmanager
def own_numpy_generator() -> Iterator[None]:
    """Steps give `np.random` their scene's generator. Afterwards it has the caller's again."""
    before = get_bit_generator()
    try:
        yield
    finally:
        set_bit_generator(before)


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
        with own_numpy_generator():
            set_bit_generator(bits)
            yield bits
    finally:
        seeding.np_random = make_generator
        random.setstate(python_state)
