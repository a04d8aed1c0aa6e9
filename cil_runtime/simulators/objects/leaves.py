"""Saves and loads a scene's objects in microseconds, by copying only those that steps change.

Objects near the root are always copied. The rest are only watched: `widen` finds any that has
changed, and it is copied from then on. Saved states stay in this process, and hold the objects
themselves, so views and shared references stay valid.
"""

import ctypes
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress, count, repeat
from operator import call, ne
from typing import Any, NamedTuple

import numpy as np

from cil_runtime.simulators.objects.baseline import Baseline
from cil_runtime.simulators.objects.holders import (
    ATOMS,
    GENERATORS,
    holder_of,
    parts_of,
)

# An environment's own state is among the first objects that can be reached from it. Copying all
# would be slow where it also holds tables, as FrozenLake does.
_ALWAYS_COPIED = 64
# 624 words and a position.
_TWISTER_BYTES = 625 * 4
_PLAIN = frozenset({*ATOMS, np.float32, np.float64, np.int64, np.bool_})


class _Leaf(NamedTuple):
    """An object whose content can change."""

    target: Any
    read: Callable[[], Any]
    write: Callable[[Any], None]


Saved = tuple["Leaves", int, list[tuple[Callable[[Any], None], Any]]]
"""Whose state it is, how many of their objects were being copied, and what to write back."""


class Leaves:
    """Make it right after its baseline. `constant` objects are watched wherever they lie."""

    def __init__(self, baseline: Baseline, constant: Callable[[Any], bool]) -> None:
        self.baseline = baseline
        self.drawn = False
        """Whether a step has drawn from a generator."""
        near = _nearest(baseline.root, lambda x: constant(x) or baseline.leaves_out(x))
        self.is_deep = len(near) == _ALWAYS_COPIED
        """Whether more than generators and constants are only watched."""
        leaves = [_leaf_of(each) for each in baseline.changeable]
        self._copied: list[tuple[Callable[[Any], None], Callable[[], Any]]] = []
        self._at_first: list[tuple[Callable[[Any], None], Any]] = []
        self._containers: list[Iterable[Any]] = []
        for leaf in leaves:
            if id(leaf.target) in near:
                self._copy(leaf, leaf.read())
        self._watched = [leaf for leaf in leaves if id(leaf.target) not in near]
        self._expected = [leaf.read() for leaf in self._watched]
        # A list or a dictionary can be compared with its first content without being copied.
        self._readers = [
            repeat(leaf.target).__next__ if type(leaf.target) in (list, dict) else leaf.read
            for leaf in self._watched
        ]

    def save(self) -> Saved:
        writes, known = [(write, read()) for write, read in self._copied], self.baseline.numbers
        for values in self._containers:
            for value in values:
                if type(value) not in _PLAIN and id(value) not in known:
                    self._save_newer(value, writes, ())
        for derived, _ in self.baseline.physics:
            writes.append((derived.write, derived.read()))
        return self, len(self._copied), writes

    def load(self, saved: Saved) -> None:
        _, copied, writes = saved
        for write, content in self._at_first[copied:] + writes:
            write(content)

    def enter(self) -> None:
        """Put the watched objects back, after another scene has used them."""
        for index in self._changed():
            self._watched[index].write(self._expected[index])

    def widen(self) -> bool:
        """Whether a watched object has changed. If so, play again what was played since."""
        changed = self._changed()
        for index in reversed(changed):
            self.drawn |= isinstance(self._watched[index].target, GENERATORS)
            del self._readers[index]
            self._copy(self._watched.pop(index), self._expected.pop(index))
        return bool(changed)

    def _copy(self, leaf: _Leaf, at_first: Any) -> None:
        self._copied.append((leaf.write, leaf.read))
        self._at_first.append((leaf.write, at_first))
        if isinstance(leaf.target, dict):
            self._containers.append(leaf.target.values())
        elif isinstance(leaf.target, list | deque | set):
            self._containers.append(leaf.target)

    def _changed(self) -> list[int]:
        now = list(map(call, self._readers))
        try:
            if now == self._expected:
                return []
            return list(compress(count(), map(ne, now, self._expected)))
        except (ValueError, RuntimeError):
            return [n for n, same in enumerate(map(_equal, now, self._expected)) if not same]

    def _save_newer(self, value: Any, writes: list[Any], within: tuple[int, ...]) -> None:
        """An object that a step made. A later one may change it in place, as it may any other."""
        if type(value) is np.ndarray:
            if value.flags.writeable:
                writes.append((partial(value.__setitem__, ...), value.copy()))
            return
        if holder_of(value.__class__):
            leaf = _leaf_of(value)
            writes.append((leaf.write, leaf.read()))
        within = (*within, id(value))
        for inner in _inside(value):
            known = type(inner) in _PLAIN or id(inner) in self.baseline.numbers
            if not known and id(inner) not in within:
                self._save_newer(inner, writes, within)


def _inside(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, GENERATORS):
        return []
    holder = holder_of(value.__class__)
    return [*(holder.read(value) if holder else ()), *parts_of(value)]


def _nearest(root: Any, skip: Callable[[Any], bool]) -> set[int]:
    """The first objects of a breadth-first walk. Generators never return to a state, so watching
    them misses nothing, and they are slow to copy.
    """
    found: set[int] = set()
    queue = [root]
    for value in queue:
        if type(value) in _PLAIN or id(value) in found or isinstance(value, GENERATORS):
            continue
        if len(found) < _ALWAYS_COPIED and not skip(value):
            found.add(id(value))
            queue += _inside(value)
    return found


def _leaf_of(target: Any) -> _Leaf:
    if isinstance(target, np.ndarray):
        if target.flags.c_contiguous and target.dtype.kind in "biuf":
            view = target.reshape(-1).view(np.uint8).data
            return _Leaf(target, view.tobytes, partial(view.__setitem__, slice(None)))
        return _Leaf(target, target.tolist, partial(target.__setitem__, ...))
    if type(target) is dict:
        return _Leaf(target, target.copy, partial(_refill, target))
    if type(target) is np.random.PCG64:
        return _Leaf(target, partial(getattr, target, "state"), partial(setattr, target, "state"))
    holder = holder_of(target.__class__)
    assert holder is not None
    if type(getattr(target, "_bit_generator", None)) is np.random.MT19937:
        return _twister(target)
    return _Leaf(target, partial(holder.read, target), partial(holder.write, target))


def _twister(target: Any) -> _Leaf:
    """A `RandomState` takes as long to read as a physics step, so its memory is compared first."""
    memory = partial(ctypes.string_at, target._bit_generator.ctypes.state_address, _TWISTER_BYTES)
    known: list[Any] = [None, None]

    def read() -> Any:
        # A normal number that was drawn ahead can be used up with no change to that memory.
        if known[0] != memory() or known[1][3]:
            kind, words, *rest = target.get_state()
            known[:] = memory(), (kind, words.tobytes(), *rest)
        return known[1]

    def write(content: Any) -> None:
        target.set_state((content[0], np.frombuffer(content[1], np.uint32), *content[2:]))
        known[:] = memory(), content

    return _Leaf(target, read, write)


def _refill(target: dict[Any, Any], content: dict[Any, Any]) -> None:
    target.clear()
    target.update(content)


def _equal(one: Any, other: Any) -> bool:
    """Containers compare by identity first, so only an array that was replaced can raise."""
    try:
        return bool(one == other)
    except (ValueError, RuntimeError):
        return False
