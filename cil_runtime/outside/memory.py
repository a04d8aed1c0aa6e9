"""Snapshots of a policy's memory: all that its object holds, apart from what never changes."""

import io
import pickle
import random
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

_PLAIN = (int, float, complex, bool, str, bytes, type(None), tuple, list, dict, set, FunctionType)
# Objects of these packages' own classes keep nothing from one action to the next.
_STATELESS = ("onnxruntime.", "stable_baselines3.", "sb3_contrib.", "tokenizers.", "transformers.")
_STOCK_LAYERS = ("torch.", "torchvision.", *_STATELESS)


class Constant:
    """What has no memory, and so is shared between snapshots."""


class Snapshots:
    """Pickles an object without its weights.

    What is left out is numbered in the order that it is met, so a snapshot means the same in every
    process that has loaded the policy.
    """

    def __init__(self, fresh: object) -> None:
        self._constants: list[object] = []
        self._numbers: dict[int, int] = {}
        self._dump(fresh, self._number)

    def save(self, value: object) -> bytes:
        return self._dump(value, lambda each: self._numbers.get(id(each)))

    def load(self, saved: bytes) -> Any:
        return _Reader(io.BytesIO(saved), self._constants).load()

    def _number(self, value: object) -> int | None:
        if id(value) not in self._numbers and _is_constant(value):
            self._numbers[id(value)] = len(self._constants)
            self._constants.append(value)
        return self._numbers.get(id(value))

    @staticmethod
    def _dump(value: object, number: Callable[[object], int | None]) -> bytes:
        _Writer(file := io.BytesIO(), number).dump(value)
        return file.getvalue()


class _Writer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, number: Callable[[object], int | None]) -> None:
        self._number = number
        super().__init__(file)

    def persistent_id(self, value: object) -> int | None:
        return self._number(value)


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, constants: list[object]) -> None:
        self._constants = constants
        super().__init__(file)

    def persistent_load(self, number: int) -> object:
        return self._constants[number]


def _is_constant(value: Any) -> bool:
    if type(value) in _PLAIN:
        return False
    if isinstance(value, type | ModuleType | CodeType | Constant):
        return True
    if torch := sys.modules.get("torch"):
        if isinstance(value, torch.nn.Parameter):
            return True
        # Another module may have a queue, as LeRobot's do.
        if isinstance(value, torch.nn.Module):
            return all(type(each).__module__.startswith(_STOCK_LAYERS) for each in value.modules())
    if type(value).__module__.startswith(_STATELESS):
        return True
    try:
        value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    except (TypeError, RuntimeError, pickle.PicklingError):
        # Such as a lock or a connection. Cells and the like are cloudpickle's to copy.
        return type(value) not in cloudpickle.Pickler.dispatch_table
    return False


class GlobalGenerator(NamedTuple):
    """A generator that a policy may draw from without holding it."""

    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]


def global_generators() -> dict[str, GlobalGenerator]:
    """Torch's only if it has been imported."""
    found = {
        "random": GlobalGenerator(random.getstate, random.setstate, random.seed),
        "numpy": GlobalGenerator(np.random.get_state, np.random.set_state, np.random.seed),
    }
    if torch := sys.modules.get("torch"):
        found["torch"] = GlobalGenerator(
            lambda: torch.get_rng_state().numpy(),
            lambda state: torch.set_rng_state(torch.tensor(state)),
            torch.default_generator.manual_seed,
        )
    return found
