"""Scalar stand-ins for the array helpers that slow Meta-World's rewards and experts.

The rewards and experts themselves stay Meta-World's. Only private subclasses see the stand-ins,
so other users of Meta-World in the same process are unaffected.
"""

import inspect
import math
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from metaworld.utils import reward_utils
from numpy.typing import NDArray


def tolerance(
    x: Any,
    bounds: tuple[float, float] = (0.0, 0.0),
    margin: float = 0.0,
    sigmoid: Any = "gaussian",
    value_at_margin: float = 0.1,
) -> Any:
    """`reward_utils.tolerance`, without numpy for the case that nearly every reward uses."""
    lower, upper = bounds
    if sigmoid != "long_tail" or not isinstance(x, float) or margin <= 0:
        return reward_utils.tolerance(x, bounds, margin, sigmoid, value_at_margin)
    outside = max(lower - x, x - upper, 0.0) / margin
    return float(1 / (1 + outside * outside * (1 / value_at_margin - 1)))


class Rotation:
    """scipy's `Rotation.from_matrix(m).as_quat()`, with its sign, for one exact rotation matrix."""

    def __init__(self, matrix: NDArray[np.float64]) -> None:
        self._rows: list[list[float]] = matrix.tolist()

    @classmethod
    def from_matrix(cls, matrix: NDArray[np.float64]) -> "Rotation":
        return cls(matrix)

    def as_quat(self) -> NDArray[np.float64]:
        (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = self._rows
        trace = xx + yy + zz
        # Each row is the quaternion times one of its components. The largest is the most exact.
        multiples = (
            (1 - trace + 2 * xx, xy + yx, xz + zx, zy - yz),
            (xy + yx, 1 - trace + 2 * yy, yz + zy, xz - zx),
            (xz + zx, yz + zy, 1 - trace + 2 * zz, yx - xy),
            (zy - yz, xz - zx, yx - xy, 1 + trace),
        )
        sizes = (xx, yy, zz, trace)
        best = multiples[sizes.index(max(sizes))]
        return np.asarray(np.array(best) / math.hypot(*best))


def _norm(vector: Any, ord: int | None = None) -> Any:
    """`np.linalg.norm`, straight to the arithmetic for the length of a plain vector."""
    if ord is None and type(vector) is np.ndarray and vector.ndim == 1:
        return np.sqrt(vector.dot(vector))
    return np.linalg.norm(vector, ord)


def _move(from_xyz: NDArray[np.float64], to_xyz: NDArray[np.float64], p: float) -> Any:
    """The experts' controller, without its warning that it saturates, as it does by design."""
    return p * (to_xyz - from_xyz)


def _touching_object(env: Any, object_geom_id: int) -> bool:
    """Whether both pads press on the object, without a Python object for every contact."""
    contacts = env.data.contact
    forces = {env.model.geom(pad).id: 0.0 for pad in ("leftpad_geom", "rightpad_geom")}
    for pair, address in zip(contacts.geom.tolist(), contacts.efc_address.tolist(), strict=True):
        if object_geom_id in pair:
            for geom in forces.keys() & pair:
                forces[geom] += env.data.efc_force[address]
    return bool(min(forces.values()) > 0)


_STAND_INS = {
    "reward_utils": SimpleNamespace(**{**vars(reward_utils), "tolerance": tolerance}),
    "Rotation": Rotation,
    "np": SimpleNamespace(**{**vars(np), "linalg": SimpleNamespace(norm=_norm)}),
    "move": _move,
}


def with_shortcuts(original: type) -> type:
    """A subclass of a task or an expert, with the same code, whose names mean the stand-ins."""
    methods: dict[str, Any] = {}
    for name in dir(original):
        member = inspect.getattr_static(original, name)
        static = isinstance(member, staticmethod)
        function = member.__func__ if static else member
        if isinstance(function, FunctionType) and _STAND_INS.keys() & function.__code__.co_names:
            copy = FunctionType(
                function.__code__,
                function.__globals__ | _STAND_INS,
                name,
                function.__defaults__,
                function.__closure__,
            )
            methods[name] = staticmethod(copy) if static else copy
    if hasattr(original, "touching_object"):
        methods["touching_object"] = _touching_object
    return type(original.__name__, (original,), methods)
