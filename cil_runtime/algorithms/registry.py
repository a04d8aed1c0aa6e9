"""Finds an algorithm by name, and says where a plug-in's own code went wrong."""

import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

import numpy as np

from cil_runtime.algorithms.base import Algorithm, Groups, Targets
from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.simulators.registry import resolve_path

ENTRY_POINT_GROUP = "cil.algorithms"
_BUILT_IN = {
    "counterfactual": "cil_runtime.algorithms.counterfactual:Counterfactual",
    "cloning": "cil_runtime.algorithms.cloning:Cloning",
}
# A message must fit into a status.
_TRACEBACK_CHARACTERS = 1500


def load_algorithm(name: str) -> type[Algorithm]:
    """Resolve a built-in name, an entry point, or an import path `module:Class`."""
    path = name if ":" in name else _BUILT_IN.get(name) or _entry_point(name)
    with _blaming(f"while {path} was being imported"):
        try:
            found = resolve_path(path)
        except (AttributeError, ImportError, ValueError) as error:
            raise _refusal(f"can't load {path!r}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Algorithm)) or inspect.isabstract(found):
        raise _refusal(
            f"{path!r} is not an algorithm; expected a subclass of "
            "cil_runtime.algorithms.Algorithm with a method targets(groups)"
        )
    return found


def create_algorithm(
    name: str, options: Mapping[str, Any] | None = None, **settings: Any
) -> Algorithm:
    """The algorithm that `spec.algorithm` describes. `settings` are `Algorithm`'s keywords."""
    factory = load_algorithm(name)
    with _blaming("while it was being built"):
        return factory(options, **settings)


def canonical_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options without their defaults, so that a new option changes no fingerprint."""
    checked = create_algorithm(name, options).options
    return dict(checked.model_dump(mode="json", by_alias=True, exclude_defaults=True))


def checked_targets(algorithm: Algorithm, groups: Groups) -> Targets:
    """Its targets, unless a network couldn't learn from them."""
    shape = groups.is_oracle.shape
    with _blaming("in targets"):
        targets = algorithm.targets(groups)
        if not isinstance(targets, Targets):
            raise TypeError(f"it must return Targets, not {type(targets).__name__}")
        _require_array("weight", targets.weight, shape)
        if (targets.weight < 0).any():
            raise ValueError("weight is negative, so the actor's loss would have no minimum")
        if targets.kept is not None:
            _require_array("kept", targets.kept, shape)
        if targets.returns is not None:
            _require_array("returns", targets.returns, (shape[0], *np.shape(targets.returns)[1:2]))
        if targets.outcome_returns is not None:
            _require_array("outcome_returns", targets.outcome_returns, shape)
            if targets.returns is None:
                raise ValueError("outcome_returns needs returns")
    return targets


def _require_array(name: str, values: object, shape: tuple[int, ...]) -> None:
    if not isinstance(values, np.ndarray):
        raise TypeError(f"{name} must be a numpy array, not {type(values).__name__}")
    if values.shape != shape:
        raise ValueError(f"{name} has the shape {values.shape}, and must have {shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} is not finite")


def _entry_point(name: str) -> str:
    installed = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in installed:
        known = [*_BUILT_IN, *installed]
        hint = suggestion(name, known) or f"; give module:Class, or one of {', '.join(known)}"
        raise _refusal(f"unknown algorithm {name!r}{hint}")
    return installed[name]


def _refusal(message: str) -> CilError:
    return CilError(Reason.INVALID_SETTINGS, f"spec.algorithm.name: {message}")


@contextmanager
def _blaming(activity: str) -> Iterator[None]:
    """Turn an exception into a failure that isn't retried, with the end of its traceback."""
    try:
        yield
    except CilError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        theirs = traceback.format_list([each for each in frames if each.filename != __file__])
        what = "".join(traceback.format_exception_only(error))[:400]
        where = "".join(theirs)[-_TRACEBACK_CHARACTERS:]
        message = f"the algorithm failed {activity}:\n{where}{what}"
        raise CilError(Reason.ALGORITHM_FAILED, message.rstrip()) from error
