"""Returns to states that can't be written down. A snapshot is then the actions since the reset.

Replaying those costs the episode's length, so states keep live copies of the environment. A copy is
only a cache: no outcome depends on which there are, and a state that has none goes on from the
nearest earlier one that has.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from cil_runtime.simulators.gymnasium.environment import Environment, Held
from cil_runtime.simulators.gymnasium.episodes import Episodes, ObjectEpisodes, Row
from cil_runtime.simulators.gymnasium.pictures import Pixels
from cil_runtime.simulators.gymnasium.seeding import own_generators
from cil_runtime.simulators.recording import same_reward
from cil_runtime.spaces import Action


class Copy(ABC):
    """A live environment in one state. It is released when nothing refers to it."""

    branches = True

    @abstractmethod
    def call(self, method: str, *arguments: Any) -> Any:
        """`reset`, `play` or `picture`, as `Environment` has them."""

    def branch(self) -> "Copy":
        raise NotImplementedError


@dataclass
class InMemory(Copy):
    """The objects themselves, for those that hold a function, say, or the time of day."""

    episodes: ObjectEpisodes
    seed: int = 0
    saved: Any = None

    def call(self, method: str, *arguments: Any) -> Any:
        episodes = self.episodes
        if method == "reset":
            self.seed, held, self.saved = arguments[0], episodes.reset(*arguments), episodes.save()
        elif method == "play":
            for decision in episodes.environment.actions.unpack(*arguments):
                [(held, self.saved)] = episodes.branch([Row(self.seed, self.saved, *decision)])
        else:
            episodes.load(self.seed, self.saved)
            return episodes.picture(*arguments)
        return held

    def branch(self) -> Copy:
        return InMemory(self.episodes, self.seed, self.saved)


class Instance(Copy):
    """One of several environments in this process. It can't branch, but a reset makes it new."""

    branches = False

    def __init__(self, idle: list[Environment], make: Callable[[], Environment]) -> None:
        self._environment, self._idle = idle.pop() if idle else make(), idle

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._environment, method)(*arguments)

    def __del__(self) -> None:
        if vars(self):
            self._idle.append(self._environment)


@dataclass(eq=False)
class Moment:
    seed: int
    history: bytes
    held: Held | None = None
    """What led to it, once that has been played here."""
    spent: bool = False
    """Whether its copy has gone on to another state."""


class Histories(Episodes):
    def __init__(
        self,
        environment: Environment,
        way: str,
        room: int,
        original: Copy | None = None,
        instances: Callable[[], Instance] | None = None,
        longest_replay: int = 0,
    ) -> None:
        """At most `room` copies live, each a branch of `original` or an instance. With both, a
        history of up to `longest_replay` decisions is replayed, where that is quicker.
        """
        super().__init__(environment)
        self.way, self._room, self.original, self.instances = way, room, original, instances
        self._longest = longest_replay * environment.actions.packed_size if original else math.inf
        self._free = self.branches_freely = isinstance(original, InMemory)
        self.interleaves, self.copies_may_miss = original is not None, self._free
        self._moments: WeakValueDictionary[tuple[int, bytes], Moment] = WeakValueDictionary()
        self._copies: WeakKeyDictionary[Moment, Copy] = WeakKeyDictionary()
        # A state that was written down may come back, or a later one of the same episode.
        self._written: deque[Moment] = deque(maxlen=room // 2)
        self._goes_back = False
        """Whether the caller has come back to a state after it had tried a group from there."""
        self._at = self._moment(0, b"")

    def reset(self, seed: int) -> Held:
        self.enter(seed)
        return self._arrival()

    def enter(self, seed: int) -> None:
        self._at = self._moment(seed, b"")

    def hold(self, action: Any, most: int) -> Held:
        [(held, self._at)] = self.branch([Row(self._at.seed, self._at, action, most)])
        return held

    def snapshot(self) -> bytes:
        self._written.append(self._at)
        return self._at.history

    def restore(self, state: bytes) -> None:
        if len(state) % self.environment.actions.packed_size or state[:1] == b"[":
            raise ValueError("the snapshot is no list of this environment's actions")
        self._at = self._moment(self._at.seed, state)

    def save(self) -> Moment:
        return self._at

    def load(self, seed: int, saved: Moment) -> None:
        self._at = saved

    def advice(self) -> Action | None:
        return self._arrival().advice if self.environment.settings.expert else None

    def picture(self, camera: str | None, size: int) -> Pixels:
        with own_generators():
            return self._live(self._at).call("picture", camera, size)  # type: ignore[no-any-return]

    def branch(self, rows: Sequence[Row]) -> list[tuple[Held, Any]]:
        """Where a copy is dear, rows with the same state and action are played once."""
        pack = self.environment.actions.pack
        reached = [self._moment(r.seed, r.saved.history + pack(r.action, r.most)) for r in rows]
        steps = [(row.saved, after) for row, after in zip(rows, reached, strict=True)]
        steps = steps if self._free else list(dict.fromkeys(steps))
        sizes = Counter(at for at, _ in steps)
        left = sizes.copy()
        self._goes_back |= any(at.spent and len(at.history) > self._longest for at in sizes)
        with own_generators():
            for at, after in steps:
                left[at] -= 1
                if after in self._copies and not self._free:
                    continue
                keep = left[at] or at.spent or self._free or (sizes[at] > 1 and self._goes_back)
                copy = self._live(at, to_branch=bool(keep) and len(at.history) > self._longest)
                copy = copy.branch() if keep and copy.branches else self._take(at)
                self._settle(after, copy, copy.call("play", after.history[len(at.history) :]))
        return [(each.held, each) for each in reached if each.held]

    def _moment(self, seed: int, history: bytes) -> Moment:
        return self._moments.setdefault((seed, history), Moment(seed, history))

    def _arrival(self) -> Held:
        if self._at.held is None:
            with own_generators():
                self._live(self._at)
        assert self._at.held
        return self._at.held

    def _live(self, at: Moment, *, to_branch: bool = False) -> Copy:
        """A copy in that state, which stays the state's own."""
        if (copy := self._copies.get(at)) and (copy.branches or not to_branch):
            return copy
        earlier = [
            each
            for each, copy in self._copies.items()
            if each.seed == at.seed
            and (copy.branches or not to_branch)
            and at.history.startswith(each.history)
        ]
        if nearest := max(earlier, key=lambda each: len(each.history), default=None):
            copy, rest = self._copies[nearest], at.history[len(nearest.history) :]
            copy = copy.branch() if copy.branches else self._take(nearest)
        else:
            original, instances, rest = self.original, self.instances, at.history
            copy = instances() if instances and not to_branch else original and original.branch()
            assert copy
            held = copy.call("reset", at.seed)
        self._settle(at, copy, copy.call("play", rest) if rest else held)
        return copy

    def _take(self, at: Moment) -> Copy:
        at.spent = True
        return self._copies.pop(at)

    def _settle(self, at: Moment, copy: Copy, held: Held) -> None:
        """A state that is reached for a second time is checked against the first, at no cost."""
        if at.held and (fault := difference(self.environment, at.held, held)):
            raise ValueError(f"the same seed, {at.seed}, and the same actions gave {fault}")
        at.held, self._copies[at] = held, copy
        if len(self._copies) > self._room:
            del self._copies[next(iter(self._copies))]


def difference(environment: Environment, first: Held, again: Held) -> str | None:
    """The first value that isn't the same both times."""
    if first.flat.tobytes() != again.flat.tobytes():
        at = int(np.argmax(first.flat.view(np.int64) != again.flat.view(np.int64)))
        return f"{environment.observations.names[at]} as {first.flat[at]}, then {again.flat[at]}"
    for name in Held._fields[2:]:
        one, other = getattr(first, name), getattr(again, name)
        if name == "advice" and one:
            one, other = ((each.kind, each.coordinates.tolist()) for each in (one, other))
        if name == "reward" and same_reward(one, other):
            continue
        if one != other and repr(one) != repr(other):
            return f"the {name} as {one}, then {other}"
    return None
