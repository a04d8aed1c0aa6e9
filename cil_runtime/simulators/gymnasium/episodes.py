"""Returns an environment to earlier states by copying MuJoCo's state, or any objects."""

import copy
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.gymnasium.environment import Environment, Held
from cil_runtime.simulators.gymnasium.pictures import Pixels
from cil_runtime.simulators.gymnasium.seeding import own_generators
from cil_runtime.simulators.objects import Leaves, Saved, Unsupported, is_mujoco
from cil_runtime.spaces import Action

# A reset takes as long as many steps, and remembering it up to a few hundred kilobytes. Where each
# builds a model of its own, that takes tens of megabytes.
_SCENES_KEPT = 128
_MODELS_KEPT = 40
_QUICK_COPIES: dict[type, Any] = {int: int, np.ndarray: np.array}


class Row(NamedTuple):
    """A decision to play: the environment's own action, for at most some steps."""

    seed: int
    saved: Any
    action: Any
    most: int


class Episodes(ABC):
    """A snapshot is for storage. `save` and `load` are quicker and stay in one process."""

    way: str
    """How it returns to a state, in words."""
    stochastic = False
    """Whether any step so far has drawn from a generator."""
    hides_state = False
    """Whether one step could change what `save` leaves out, and the next change it back."""
    interleaves = True
    """Whether rows of different scenes can be mixed at no cost."""
    branches_freely = True
    copies_may_miss = True
    """Whether state could lie where `save` doesn't reach, so that restores need checking."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment

    @abstractmethod
    def snapshot(self) -> bytes: ...

    @abstractmethod
    def restore(self, state: bytes) -> None: ...

    @abstractmethod
    def save(self) -> Any: ...

    @abstractmethod
    def load(self, seed: int, saved: Any) -> None: ...

    def reset(self, seed: int) -> Held:
        with own_generators():
            return self.environment.reset(seed)

    def enter(self, seed: int) -> None:
        """Be ready to restore a snapshot of this scene."""
        self.environment.enter(seed)

    def hold(self, action: Any, most: int) -> Held:
        with own_generators():
            return self.environment.hold(action, most)

    def advice(self) -> Action | None:
        return self.environment.advice()

    def picture(self, camera: str | None, size: int) -> Pixels:
        return self.environment.picture(camera, size)

    def missed_state(self) -> bool:
        """Whether a step has changed something that `save` left out. From now on it is covered."""
        return False

    def branch(self, rows: Sequence[Row]) -> list[tuple[Held, Any]]:
        """What came of each row, and the state that it reached."""
        environment, played = self.environment, []
        with own_generators() as untouched:
            for _, same_scene in groupby(rows, lambda row: row.seed):
                scene = list(same_scene)
                while (result := self._try(scene)) is None:
                    pass
                played += result
            if environment.draws_from_random or environment.known or random.getstate() == untouched:
                return played
        environment.draws_from_random = True
        return self.branch(rows)

    def _try(self, rows: list[Row]) -> list[tuple[Held, Any]] | None:
        """Play rows of one scene. None if they disturbed each other, which they now won't."""
        hold, seed_random, played = self.environment.hold, self.environment.draws_from_random, []
        try:
            for seed, saved, action, most in rows:
                self.load(seed, saved)
                # An environment may write into its action, which may be needed again.
                own = _QUICK_COPIES.get(type(action), copy.deepcopy)(action)
                played.append((hold(own, most, seed_random), self.save()))
                if self.hides_state and self.missed_state():
                    return None
        except Exception:
            if not self.missed_state():
                raise
            return None
        return None if not self.hides_state and self.missed_state() else played


class Straight(Episodes):
    """Never goes back, so it plays one episode at a time."""

    interleaves = copies_may_miss = False

    def snapshot(self) -> bytes:
        raise NotImplementedError

    def restore(self, state: bytes) -> None:
        raise NotImplementedError

    def save(self) -> None:
        return None

    def load(self, seed: int, saved: None) -> None:
        return None

    def branch(self, rows: Sequence[Row]) -> list[tuple[Held, Any]]:
        [row] = rows
        return [(self.hold(row.action, row.most), None)]


class MujocoEpisodes(Episodes):
    """For an environment whose whole state is known to be in MuJoCo's data."""

    way = "state: MuJoCo's, as an array"

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        import mujoco

        model, data = environment.unwrapped.model, environment.data
        parts = mujoco.mjtState.mjSTATE_INTEGRATION
        self._state = np.empty(mujoco.mj_stateSize(model, parts))
        self._get = partial(mujoco.mj_getState, model, data, self._state, parts)
        self._set = partial(mujoco.mj_setState, model, data, self._state, parts)
        # Ant and Humanoid measure progress from body positions left over from the last physics
        # step. Those lag the joints, so they can't be recomputed from the state.
        self._views = [each.data.cast("B") for each in (self._state, data.xpos, data.xipos)]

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
        if seed != self.environment.seed:
            self.enter(seed)
        self.restore(saved)


class ObjectEpisodes(Episodes):
    """For any environment: a snapshot is what has changed in it and its wrappers since `reset`."""

    way = "state: what has changed in its objects"
    _leaves: Leaves

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        env, untimed = environment.env, environment.untimed
        idle = {id(environment.progress), id(env), id(env.env)} if untimed else set()
        self._constant = idle - {id(untimed)}
        self._starts: dict[int, Saved] = {}

    def reset(self, seed: int) -> Held:
        environment = self.environment
        data, held = environment.data, super().reset(seed)
        self._leaves = Leaves(environment.baseline(), self._is_constant)
        environment.watch(self._leaves.baseline)
        self.hides_state |= self._leaves.is_deep or environment.data is not None
        self._starts[seed] = self.save()
        while len(self._starts) > (_SCENES_KEPT if environment.data is data else _MODELS_KEPT):
            del self._starts[next(iter(self._starts))]
        return held

    def enter(self, seed: int) -> None:
        if seed in self._starts:
            self._starts[seed] = self._starts.pop(seed)
            self.load(seed, self._starts[seed])
        else:
            self.reset(seed)

    def snapshot(self) -> bytes:
        try:
            return self._leaves.baseline.snapshot()
        except Unsupported as error:
            message = (
                f"{error}, which can't be stored; set spec.simulator.options.restoring to copy"
            )
            raise CilError(Reason.INVALID_SETTINGS, message) from error

    def restore(self, state: bytes) -> None:
        self._leaves.baseline.restore(state)

    def save(self) -> Saved:
        return self._leaves.save()

    def load(self, seed: int, saved: Saved) -> None:
        leaves = saved[0]
        if leaves is not self._leaves:
            self.environment.seed, self._leaves = seed, leaves
            leaves.enter()
            if (
                leaves.baseline.physics
                and leaves.baseline.physics[0][0].data is not self.environment.data
            ):
                self.environment.watch(leaves.baseline)
        leaves.load(saved)

    def picture(self, camera: str | None, size: int) -> Pixels:
        """What `render` leaves in the environment, such as a window, belongs in no snapshot."""
        if camera or self.environment.data is not None:
            return super().picture(camera, size)
        before = self.environment.baseline()
        try:
            return super().picture(camera, size)
        finally:
            before.revert()

    def missed_state(self) -> bool:
        missed = self._leaves.widen()
        self.stochastic |= self._leaves.drawn or self.environment.draws_from_random
        return missed

    def _is_constant(self, value: Any) -> bool:
        return (
            id(value) in self._constant or isinstance(value, Space) or is_mujoco(value, "MjModel")
        )
