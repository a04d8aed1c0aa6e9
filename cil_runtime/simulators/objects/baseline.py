"""Remembers all that can be reached from an object, and snapshots what has changed since."""

import json
from collections.abc import Callable, Iterator
from operator import is_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.objects.encoding import Catalogue, Reader, Unsupported, Writer
from cil_runtime.simulators.objects.holders import (
    ATOMS,
    Holder,
    holder_of,
    is_handle,
    is_mujoco,
    is_plain_array,
    parts_of,
)
from cil_runtime.simulators.objects.physics import Derived


class Baseline:
    """The state of `root` and of all that it holds, at one moment.

    It covers attributes, containers, arrays, random generators and MuJoCo's model and data. It
    can't see into other native objects or `__slots__`, nor into those for which `leave_out` is
    true. Objects are restored in place, so views and shared references stay valid.

    A snapshot restores on any baseline that was taken of the same state, in any process.
    """

    def __init__(self, root: object, leave_out: Callable[[Any], bool]) -> None:
        self.root, self.leaves_out = root, leave_out
        self._catalogue = Catalogue()
        self.numbers = self._catalogue.numbers
        """Each object's number, by its `id`."""
        self._arrays: list[tuple[NDArray[Any], bytes]] = []
        self._holders: list[tuple[Any, Holder, list[Any]]] = []
        self.physics: list[tuple[Derived, bytes]] = []
        """What each of MuJoCo's data had derived from its state."""
        pending = [root]
        while pending:
            pending.extend(self._take_in(pending.pop(), leave_out))

    @property
    def changeable(self) -> list[Any]:
        """The objects whose content it remembers."""
        return [each[0] for each in (*self._arrays, *self._holders)]

    @property
    def holds_handles(self) -> bool:
        """If so, reverting could bring back a pointer to what its library has since freed."""
        return any(map(is_handle, self._catalogue.kinds))

    def snapshot(self) -> bytes:
        """What differs from the baseline, as a line of JSON followed by the arrays' bytes."""
        writer = Writer(self._catalogue)
        arrays = []
        for place, (array, was) in enumerate(self._arrays):
            if (now := array.tobytes()) != was:
                arrays.append(place)
                writer.raw.append(now)
        holders = []
        for place, items, before in self._changed_holders():
            changes = []
            for index, item in enumerate(items):
                try:
                    if index >= len(before) or not _same(item, before[index]):
                        changes.append((index, writer.write(item)))
                except Unsupported as error:
                    if isinstance(self._holders[place][0], dict):
                        raise Unsupported(f"{error} in {items[index // 2 * 2]!r}") from None
                    raise
            if changes or len(items) != len(before):
                holders.append((place, len(items), changes))
        derived = [writer.write(each.read()) for each, _ in self.physics]
        parts = [len(self._catalogue.objects), arrays, holders, *derived]
        head = json.dumps(parts, separators=(",", ":"))
        return b"".join((head.encode(), b"\n", *writer.raw))

    def restore(self, snapshot: bytes) -> None:
        head, _, raw = snapshot.partition(b"\n")
        count, arrays, holders, *derived = json.loads(head)
        if count != len(self._catalogue.objects):
            raise ValueError("the snapshot is of another scene, or of another version of its code")
        self._revert_objects()
        reader = Reader(self._catalogue, raw)
        for place in arrays:
            array = self._arrays[place][0]
            array[...] = reader.read_array(array.dtype, array.shape)
        for place, length, changes in holders:
            target, holder, before = self._holders[place]
            items = dict(enumerate(before[:length]))
            items.update((index, reader.read(written)) for index, written in changes)
            holder.write(target, list(items.values()))
        # Earlier releases stored none.
        for (each, _), written in zip(self.physics, derived, strict=False):
            each.write(reader.read(written))

    def revert(self) -> None:
        """Return to the baseline itself."""
        self._revert_objects()
        for each, was in self.physics:
            each.write(was)

    def _revert_objects(self) -> None:
        for array, was in self._arrays:
            if array.tobytes() != was:
                array[...] = np.frombuffer(was, array.dtype).reshape(array.shape)
        for place, _, before in self._changed_holders():
            target, holder, _ = self._holders[place]
            holder.write(target, before)

    def _take_in(self, value: Any, leave_out: Callable[[Any], bool]) -> list[Any]:
        """Number and remember one object. Returns those that it refers to."""
        catalogue = self._catalogue
        if type(value) in ATOMS or isinstance(value, np.generic) or id(value) in catalogue.numbers:
            return []
        catalogue.kinds.add(type(value))
        if isinstance(value, tuple):
            return list(value)
        catalogue.numbers[id(value)] = len(catalogue.objects)
        catalogue.objects.append(value)
        if leave_out(value):
            return []
        if is_plain_array(value):
            if value.size and value.flags.writeable:
                self._arrays.append((value, value.tobytes()))
            return []
        if is_mujoco(value, "MjData"):
            derived = Derived(value)
            self.physics.append((derived, derived.read()))
        items = []
        if holder := holder_of(value.__class__):
            items = holder.read(value)
            self._holders.append((value, holder, items))
        return [*items, *parts_of(value)]

    def _changed_holders(self) -> Iterator[tuple[int, list[Any], list[Any]]]:
        """Those that hold other objects than they did, though perhaps equal ones."""
        for place, (target, holder, before) in enumerate(self._holders):
            items = holder.read(target)
            if len(items) != len(before) or not all(map(is_, items, before)):
                yield place, items, before


def _same(one: Any, other: Any) -> bool:
    """Values are compared by what they are, and everything that can change by identity."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, float | np.floating):
        # Unlike ==, this tells the two zeros apart and finds NaN equal to itself.
        return float(one).hex() == float(other).hex()
    return (type(one) in ATOMS or isinstance(one, np.generic)) and bool(one == other)
