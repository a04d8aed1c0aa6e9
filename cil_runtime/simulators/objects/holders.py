"""The kinds of object that hold state, and how each is read and overwritten in place."""

import json
import logging
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from itertools import chain
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

ATOMS = (type(None), bool, int, float, str, bytes)

# MuJoCo's integration state, then the poses and forces that it derives. Stored snapshots number
# these, so more belong in physics.py.
DATA_ARRAYS = (
    *("qpos", "qvel", "act", "qacc_warmstart", "ctrl", "qfrc_applied", "xfrc_applied"),
    *("eq_active", "mocap_pos", "mocap_quat", "userdata", "plugin_state"),
    *("xpos", "xquat", "xmat", "xipos", "geom_xpos", "site_xpos", "site_xmat"),
    *("subtree_com", "cvel", "cfrc_ext", "sensordata"),
)
# Everything that an environment is likely to edit. Meshes and textures are too large to compare.
_MODEL_PREFIXES = (
    "body_",
    "jnt_",
    "dof_",
    "geom_",
    "site_",
    "pair_",
    "eq_",
    "tendon_",
    "actuator_",
)
_NOT_STATE = (type, ModuleType, FunctionType, MethodType, Enum, logging.Logger)


class Holder(NamedTuple):
    """Reads an object's content as a flat list, and puts such a list back."""

    read: Callable[[Any], list[Any]]
    write: Callable[[Any, list[Any]], None]


def _write_dict(target: dict[Any, Any], items: list[Any]) -> None:
    target.clear()
    target.update(zip(items[::2], items[1::2], strict=True))


def _write_sequence(target: list[Any] | deque[Any], items: list[Any]) -> None:
    target.clear()
    target.extend(items)


def _write_set(target: set[Any], items: list[Any]) -> None:
    target.clear()
    target.update(items)


def _as_text(state: dict[str, Any]) -> list[Any]:
    return [json.dumps(state, default=np.ndarray.tolist)]


_HOLDERS: dict[type, Holder] = {
    dict: Holder(lambda source: list(chain.from_iterable(source.items())), _write_dict),
    list: Holder(list, _write_sequence),
    deque: Holder(list, _write_sequence),
    # The order of a set of strings differs from process to process.
    set: Holder(lambda source: sorted(source, key=repr), _write_set),
    np.random.BitGenerator: Holder(
        lambda source: _as_text(source.state),
        lambda target, items: setattr(target, "state", json.loads(items[0])),
    ),
    np.random.RandomState: Holder(
        lambda source: _as_text(source.get_state(legacy=False)),
        lambda target, items: target.set_state(json.loads(items[0])),
    ),
    random.Random: Holder(
        lambda source: list(source.getstate()), lambda target, items: target.setstate(tuple(items))
    ),
}
_CLOCK = Holder(
    lambda source: [source.time], lambda target, items: setattr(target, "time", items[0])
)
GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)


def is_mujoco(value: object, name: str) -> bool:
    """Whether it is of MuJoCo's class `name`. MuJoCo needn't be installed."""
    return isinstance(value, getattr(sys.modules.get("mujoco"), name, ()))


def is_handle(kind: type) -> bool:
    """Whether it points into a C or C++ library, through SWIG, cffi, pybind11 or nanobind."""
    module, maker = getattr(kind, "__module__", ""), type(kind)
    bound = maker.__name__ == "pybind11_type" or maker.__module__ == "nanobind"
    if bound and not module.startswith("mujoco."):
        return True
    return kind.__name__ == "SwigPyObject" or module == "_cffi_backend"


@cache
def holder_of(kind: type) -> Holder | None:
    if issubclass(kind, getattr(sys.modules.get("mujoco"), "MjData", ())):
        return _CLOCK
    return next((holder for base, holder in _HOLDERS.items() if issubclass(kind, base)), None)


def is_plain_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufcU"


def parts_of(value: Any) -> Iterable[Any]:
    """The objects that are permanently part of `value`, as against its content."""
    if is_mujoco(value, "MjData"):
        return [getattr(value, name) for name in DATA_ARRAYS]
    if is_mujoco(value, "MjModel"):
        arrays = [getattr(value, name) for name in _model_arrays(value.__class__)]
        return [
            *arrays,
            value.opt.gravity,
            value.opt.wind,
            *[value.hfield_data] * bool(value.nhfield),
        ]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator]
    if isinstance(value, _NOT_STATE) or not hasattr(value, "__dict__"):
        return []
    return [vars(value)]


@cache
def _model_arrays(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith(_MODEL_PREFIXES)]
