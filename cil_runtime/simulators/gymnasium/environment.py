"""One live Gymnasium environment, whose scenes follow from their seeds alone."""

import copy
import random
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, RecordEpisodeStatistics, TimeLimit
from numpy.random.mtrand import set_bit_generator
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.appearance import Appearance
from cil_runtime.simulators.gymnasium import catalogue, pictures
from cil_runtime.simulators.gymnasium.actions import ActionTranslator
from cil_runtime.simulators.gymnasium.catalogue import SUCCESS_KEYS, GymnasiumOptions
from cil_runtime.simulators.gymnasium.observations import ObservationTranslator
from cil_runtime.simulators.gymnasium.pictures import Pixels
from cil_runtime.simulators.gymnasium.seeding import all_seeded, generators_of, reseed
from cil_runtime.simulators.objects import Baseline, is_mujoco
from cil_runtime.simulators.objects.physics import divergence_counts
from cil_runtime.simulators.randomization import ModelRandomizer, Randomization
from cil_runtime.spaces import Action

_DEFAULT_MAX_STEPS = 1000
# Of an environment that remembers its episodes: the steps that settle a wrapper's statistics, and
# the number of pasts that its scenes begin from.
_WARM_UP_STEPS = 1000
_PASTS = 128


class Held(NamedTuple):
    """What came of a reset, or of holding an action."""

    observation: Any
    """The environment's own."""
    flat: NDArray[np.float64]
    advice: Action | None
    """What the expert would do next."""
    reward: float = 0.0
    success: bool = False
    terminated: bool = False
    steps: int = 0
    truncated: bool = False
    diverged: bool = False


@dataclass
class _Progress:
    """What a snapshot holds of a scene, beside the environment."""

    bits: np.random.BitGenerator
    """Stands in for the generator behind `np.random`'s functions, which environments do use."""
    steps: int = 0
    advice: tuple[int, NDArray[np.float32]] | None = None
    # Not fields, so that a snapshot has them only once they are set.
    draws = 0
    """The decisions that have drawn from `random`, which is seeded with their number."""
    pictures = cast(tuple[Pixels, ...], ())
    """Those of the latest observation."""


class Environment:
    """Step it within `own_generators`."""

    def __init__(
        self,
        settings: GymnasiumOptions,
        *,
        copied: bool = True,
        short_seeds: bool = False,
        used_like: "Environment | None" = None,
    ) -> None:
        """Unless it is `copied`, its own reset is trusted with all but the wrappers. One that is
        `used_like` another goes from episode to episode as in a user's loop, with nothing put back.
        """
        self.settings, self.name, self.seed = settings, str(settings.environment), 0
        self._expert, self._in_use = catalogue.load_expert(settings), used_like is not None
        self.short_seeds = short_seeds
        """Whether it refuses seeds above 32 bits, as `np.random.RandomState` does."""
        self.known = self.name in catalogue.MUJOCO_V5 and not (self._expert or settings.make)
        """Whether all of its state is known to be in MuJoCo's data."""
        self.progress = _Progress(np.random.PCG64(0))
        with all_seeded(0):
            env = self.env = catalogue.make(settings)
            self.unwrapped, self.layers = env.unwrapped, _layers(env)
            # Some environments build their model and their spaces only in the first reset.
            self._first: Any = (
                used_like._first if used_like else copy.deepcopy(env.reset(seed=0)[0])
            )
        # Asking leaves a copy in each wrapper, and stored snapshots number the objects with it.
        _ = env.spec
        whole = self.baseline()
        # No copy reaches a world that is kept in a C or C++ library.
        self.copied = copied and not whole.holds_handles
        self._pasts = [whole if self.copied else self.baseline(whole=False)]
        self._unset = {name: None for name, value in vars(self.unwrapped).items() if value is None}
        self._generators = generators_of(self.layers)
        self.watch(whole)
        self._keep_time()
        self._prepare_randomizer()
        self.seconds_per_step = catalogue.seconds_per_step(self.unwrapped)
        steps = catalogue.steps_held(settings, self.seconds_per_step)
        self.actions = ActionTranslator(self.name, env.action_space, steps)
        self.observations: ObservationTranslator = (
            used_like.observations
            if used_like
            else ObservationTranslator(self.name, env.observation_space)
        )
        self._success_keys = (settings.success_key,) if settings.success_key else SUCCESS_KEYS
        self.signals_success = bool(settings.success_key)
        """Whether its key was named, or any step so far has said if it succeeded."""
        self.draws_from_random = False
        self._noisy = settings.randomize.adds_noise

    def reset(self, seed: int) -> Held:
        if not (self.known or self._in_use):
            # A reset may leave these behind, as PushT's does the last action, which it draws.
            vars(self.unwrapped).update(self._unset)
            self._pasts[seed % len(self._pasts)].revert()
        return self.begin(seed)

    def begin(self, seed: int) -> Held:
        """A reset that leaves it whatever it remembers of earlier episodes."""
        self.enter(seed)
        if self.known:
            return Held(*self._arrive(*self.unwrapped.reset(seed=seed)))
        model = self.randomizer and self.unwrapped.model
        own = self.native_seed(seed)
        with all_seeded(own) as bits:
            reseed(() if self._in_use else self._generators, own)
            self.env.action_space.seed(own)
            observation, info = self.env.reset(seed=own)
        vars(self.progress).clear()
        vars(self.progress).update(vars(_Progress(bits)))
        if self.randomizer and self.unwrapped.model is not model:
            message = "spec.simulator.options.randomize: each reset builds a new MuJoCo model"
            raise CilError(Reason.INVALID_SETTINGS, message)
        return Held(*self._arrive(observation, info))

    def native_seed(self, seed: int) -> int:
        """The upper bits of a scene's seed are those that keep the splits apart."""
        return seed >> 32 if self.short_seeds and seed >> 32 else seed

    def hold(self, action: Any, most: int, seed_random: bool = True) -> Held:
        """Seeding `random` takes longer than a quick step, so rows do it only where it is used."""
        if not seed_random or self.known:
            return self._hold(action, most)
        progress = self.progress
        random.seed(self.seed << 32 | progress.draws + 1)
        before = random.getstate() if self.copied else None
        held = self._hold(action, most)
        if before is None or random.getstate() != before:
            progress.draws += 1
            self.draws_from_random = True
        return held

    def play(self, history: bytes) -> Held:
        """Decisions as `ActionTranslator.pack` writes them. Gives what came of the last."""
        return [self.hold(*each) for each in self.actions.unpack(history)][-1]

    def random_action(self, rng: np.random.Generator) -> Any:
        spec = self.actions.spec
        coordinates = rng.uniform(-1, 1, spec.max_coordinates).astype(np.float32)
        return self.actions.to_native(Action(int(rng.integers(len(spec.kinds))), 0, coordinates))

    def warm_up(self) -> None:
        """For one that remembers its episodes, as running statistics or a list of levels do.

        Its scenes then begin from the pasts that it has in use, and not all from an empty one.
        """
        self._pasts[0].revert()
        rng, most, steps = np.random.default_rng(0), self.actions.spec.durations[0], 0
        pasts: list[Baseline] = []
        while len(pasts) < _PASTS:
            held, end = self.begin(steps + len(pasts)), min(steps + self.max_steps, _WARM_UP_STEPS)
            while steps < end and not (held.terminated or held.truncated or held.success):
                action = (
                    self.actions.to_native(held.advice) if held.advice else self.random_action(rng)
                )
                held = self.hold(action, min(most, end - steps))
                steps += held.steps
            if steps == _WARM_UP_STEPS:
                pasts.append(self.baseline(whole=self.copied))
        self._pasts = pasts

    def advice(self) -> Action | None:
        kept = self.progress.advice
        return Action(kept[0], 0, kept[1].copy()) if kept else None

    def picture(self, camera: str | None, size: int) -> Pixels:
        """From a camera of the observation or of the model, or else the environment's own view."""
        if camera in (names := list(self.observations.cameras)):
            return pictures.resized(self.progress.pictures[names.index(camera)], size)
        if self.data is None:
            return pictures.resized(pictures.rendered(self.env, self.name), size)
        appearance = Appearance(self.settings.randomize, self.seed)
        return pictures.painted(self.unwrapped, self.data, camera, size, appearance)

    def enter(self, seed: int) -> None:
        self.seed = seed
        if self.randomizer:
            self.randomizer.apply(self.unwrapped.model, seed)

    def watch(self, scene: Baseline) -> None:
        """Find MuJoCo's data, which a reset may have made anew."""
        own, found = getattr(self.unwrapped, "data", None), [each.data for each, _ in scene.physics]
        self.data: Any = own if is_mujoco(own, "MjData") else next(iter(found), None)
        self._warnings = _warning_bytes(self.data)
        self._no_warnings = bytes(len(self._warnings))

    def baseline(self, *, whole: bool = True) -> Baseline:
        """Of all that it holds, or only of its wrappers."""
        core = None if whole else self.unwrapped
        # This wrapper reads the wall clock, and has no effect on an outcome.
        return Baseline(
            (self.progress, *self.layers),
            lambda each: isinstance(each, EnvSpec | RecordEpisodeStatistics) or each is core,
        )

    def _hold(self, action: Any, most: int) -> Held:
        total, success = 0.0, False
        for steps in range(1, most + 1):
            try:
                # An environment may write into its action.
                result = self._step(action if steps == most else copy.deepcopy(action))
            except Exception:
                # dm_control raises where the physics diverges.
                if self._warnings == self._no_warnings:
                    raise
                result = self._first, 0, True, False, {}
            observation, reward, terminated, truncated, info = result
            if self._warnings != self._no_warnings:
                self._warnings[:] = self._no_warnings
                return Held(
                    *self._arrive(observation, info), total, False, True, steps, False, True
                )
            total += reward.item() if type(reward) is np.ndarray else float(reward)
            for key in self._success_keys if info else ():
                if (signal := info.get(key)) is not None:
                    # A share of the subtasks is no success.
                    done = signal if type(signal) is bool else bool(np.min(signal) >= 1)
                    self.signals_success, success = True, success or done
            if terminated or truncated or success:
                break
        seen = self._arrive(observation, info)
        return Held(*seen, total, success, bool(terminated), steps, bool(truncated))

    def _step(self, action: Any) -> Any:
        if self.known:
            return self.unwrapped.step(action)
        progress = self.progress
        # This also forgets a normal number that np.random has drawn ahead, which no state holds.
        set_bit_generator(progress.bits)
        if self.untimed is not None:
            return self.untimed.step(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        progress.steps += 1
        return observation, reward, terminated, truncated and progress.steps < self.max_steps, info

    def _arrive(
        self, observation: Any, info: Any
    ) -> tuple[Any, NDArray[np.float64], Action | None]:
        """A restored state has no observation, so the expert's answer and the pictures are kept."""
        flat = self.observations.flatten(observation)
        if self._noisy:
            flat += self.settings.randomize.noise(self.seed, self.data.time, len(flat))
        if self.observations.cameras:
            self.progress.pictures = self.observations.pictures(observation)
        if not self._expert:
            return observation, flat, None
        set_bit_generator(self.progress.bits)
        native = self._expert(observation, info, self.env)
        try:
            action = self.actions.from_native(native)
        except (ValueError, TypeError, LookupError) as error:
            message = f"spec.simulator.options.expert: {error}"
            raise CilError(Reason.SIMULATOR_FAILED, message) from error
        self.progress.advice = action.kind, action.coordinates
        return observation, flat, self.advice()

    def _keep_time(self) -> None:
        """The player keeps the time, since an evaluation may allow more. So the wrapper that does
        is passed over, unless an expert may read it, or another wrapper lies around it.
        """
        env = self.env
        limits = [each._max_episode_steps for each in self.layers if isinstance(each, TimeLimit)]
        # One that has no such wrapper may cut its episodes short by itself.
        own = [getattr(self.unwrapped, name, 0) for name in ("max_steps", "horizon")]
        longest = max(each for each in (*own, _DEFAULT_MAX_STEPS) if type(each) is int)
        self.max_steps: int = min(limits, default=longest)
        self.untimed = None
        if len(limits) == 1 and type(env) is TimeLimit and not self._expert:
            self.untimed = env.env.env if type(env.env) is OrderEnforcing else env.env

    def _prepare_randomizer(self) -> None:
        randomize, model = self.settings.randomize, getattr(self.unwrapped, "model", None)
        if randomize != Randomization() and not is_mujoco(model, "MjModel"):
            message = f"spec.simulator.options.randomize: {self.name} has no MuJoCo model"
            raise CilError(Reason.INVALID_SETTINGS, message)
        self.randomizer = ModelRandomizer(model, randomize) if randomize.changes_model else None


def _layers(env: Any) -> list[Any]:
    """The wrappers, outermost first, and then the environment itself."""
    return [env] if env is env.unwrapped else [env, *_layers(env.env)]


def _warning_bytes(data: Any) -> memoryview:
    if data is None:
        return memoryview(bytearray())
    counts = divergence_counts(data)
    # Each count lies beside a note of where it happened, so the view spans both.
    both = np.lib.stride_tricks.as_strided(counts, (2 * len(counts) - 1,), (counts.itemsize,))
    return both.data.cast("B")
