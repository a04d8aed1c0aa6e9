"""Values as JSON and raw bytes. Reading them imports nothing and calls no constructor of a user's.

An object that was there at the baseline is written as its number. A newer one is written out, and
takes the next number, so that what was shared is still shared after reading.
"""

import io
import sys
from collections import OrderedDict, deque
from collections.abc import Sequence
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from cil_runtime.simulators.objects.holders import ATOMS, holder_of, is_plain_array

_CONTAINERS = {kind.__name__: kind for kind in (dict, OrderedDict, list, set, deque)}


class Unsupported(Exception):
    """A value that can't be written into a snapshot."""


class Catalogue:
    """The objects of a baseline by number, and the classes that a snapshot may name."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}
        self.kinds: set[type] = set()

    @cached_property
    def classes(self) -> dict[str, type]:
        """The classes of the baseline's objects, and the others that their modules define."""
        modules = {kind.__module__ for kind in self.kinds} - {"builtins"}
        neighbours = [
            member
            for module in modules & sys.modules.keys()
            for member in vars(sys.modules[module]).values()
            if isinstance(member, type) and member.__module__ == module
        ]
        return {_name_of(kind): kind for kind in (*neighbours, *self.kinds)}


class Writer:
    def __init__(self, catalogue: Catalogue) -> None:
        self.raw: list[bytes] = []
        self._catalogue = catalogue
        self._newer: dict[int, int] = {}

    def write(self, value: Any) -> Any:
        kind = type(value)
        if kind is bytes:
            self.raw.append(value)
            return ["bytes", len(value)]
        if kind in ATOMS:
            return value
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return ["scalar", value.dtype.str, value.item()]
        if isinstance(value, tuple):
            name = None if kind is tuple else self._class_name(kind)
            return ["tuple", name, [self.write(item) for item in value]]
        number = self._catalogue.numbers.get(id(value), self._newer.get(id(value)))
        if number is not None:
            return ["object", number]
        if isinstance(value, Enum):
            return ["enum", self._class_name(kind), value.name]
        self._newer[id(value)] = len(self._catalogue.objects) + len(self._newer)
        return self._write_newer(value)

    def _write_newer(self, value: Any) -> list[Any]:
        kind: Any = type(value)
        if kind is np.ndarray and is_plain_array(value):
            # A matrix product rounds differently in the other order.
            if value.flags.f_contiguous and not value.flags.c_contiguous:
                self.raw.append(value.tobytes("F"))
                return ["fortran", value.dtype.str, value.shape]
            self.raw.append(value.tobytes())
            return ["array", value.dtype.str, value.shape]
        if kind is np.ndarray and value.dtype == object:
            return ["objects", value.shape, [self.write(item) for item in value.flat]]
        if kind in _CONTAINERS.values() and (holder := holder_of(kind)):
            items = [self.write(item) for item in holder.read(value)]
            return [kind.__name__, getattr(value, "maxlen", None), items]
        if kind.__new__ is object.__new__ and hasattr(value, "__dict__"):
            fields = {name: self.write(field) for name, field in vars(value).items()}
            return ["instance", self._class_name(kind), fields]
        raise Unsupported(f"a step makes a new {_name_of(kind)}")

    def _class_name(self, kind: type) -> str:
        if self._catalogue.classes.get(_name_of(kind)) is not kind:
            raise Unsupported(f"a step makes a new {_name_of(kind)}")
        return _name_of(kind)


class Reader:
    """Reads values in the order in which they were written."""

    def __init__(self, catalogue: Catalogue, raw: bytes) -> None:
        self.raw = io.BytesIO(raw)
        self._catalogue = catalogue
        self._objects = list(catalogue.objects)

    def read(self, written: Any) -> Any:
        if not isinstance(written, list):
            return written
        match written:
            case ["object", number]:
                return self._objects[number]
            case ["scalar", dtype, value]:
                return np.dtype(dtype).type(value)
            case ["array", dtype, shape]:
                return self._number(self.read_array(np.dtype(dtype), shape).copy())
            case ["fortran", dtype, shape]:
                return self._number(self.read_array(np.dtype(dtype), shape[::-1]).copy().T)
            case ["objects", shape, items]:
                array = self._number(np.empty(shape, object))
                array.flat = np.fromiter(map(self.read, items), object, len(items))
                return array
            case ["bytes", size]:
                return self.raw.read(size)
            case ["tuple", name, items]:
                kind: Any = self._catalogue.classes[name] if name else tuple
                return tuple.__new__(kind, [self.read(item) for item in items])
            case ["enum", name, member]:
                return vars(self._catalogue.classes[name])["_member_map_"][member]
            case ["instance", name, fields]:
                instance = self._number(object.__new__(self._catalogue.classes[name]))
                vars(instance).update({key: self.read(field) for key, field in fields.items()})
                return instance
            case [name, maxlen, items] if holder := holder_of(_CONTAINERS[name]):
                empty: Any = deque(maxlen=maxlen) if name == "deque" else _CONTAINERS[name]()
                self._number(empty)
                holder.write(empty, [self.read(item) for item in items])
                return empty
        raise ValueError(f"the snapshot holds the unknown value {written!r}")

    def read_array(self, dtype: np.dtype[Any], shape: Sequence[int]) -> Any:
        size = dtype.itemsize
        for length in shape:
            size *= length
        return np.frombuffer(self.raw.read(size), dtype).reshape(shape)

    def _number(self, value: Any) -> Any:
        self._objects.append(value)
        return value


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
