"""Finds an algorithm by name, and checks what it returns."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from cil_runtime.algorithms.base import Algorithm, Groups, Targets
from cil_runtime.api.errors import Reason
from cil_runtime.plugins import Plugins

_BUILT_IN = {
    "counterfactual": "cil_runtime.algorithms.counterfactual:Counterfactual",
    "search": "cil_runtime.algorithms.search:Search",
    "cloning": "cil_runtime.algorithms.cloning:Cloning",
}
ALGORITHMS = Plugins(
    "algorithm", "spec.algorithm.name", "cil.algorithms", _BUILT_IN, Reason.ALGORITHM_FAILED
)


def load_algorithm(name: str) -> type[Algorithm]:
    """Resolve a built-in name, an entry point, or an import path `module:Class`."""
    found = ALGORITHMS.load(name)
    if not (isinstance(found, type) and issubclass(found, Algorithm)) or inspect.isabstract(found):
        raise ALGORITHMS.refusal(
            f"{name!r} is not an algorithm; expected a subclass of "
            "cil_runtime.algorithms.Algorithm with a method targets(groups)"
        )
    return found


def create_algorithm(
    name: str, options: Mapping[str, Any] | None = None, **settings: Any
) -> Algorithm:
    """The algorithm that `spec.algorithm` describes. `settings` are `Algorithm`'s keywords."""
    factory = load_algorithm(name)
    with ALGORITHMS.blaming("while it was being built"):
        return factory(options, **settings)


def canonical_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options without their defaults, so that a new option changes no fingerprint."""
    checked = create_algorithm(name, options).options
    return dict(checked.model_dump(mode="json", by_alias=True, exclude_defaults=True))


def checked_targets(algorithm: Algorithm, groups: Groups) -> Targets:
    """Its targets, unless a network couldn't learn from them."""
    shape = groups.is_oracle.shape
    with ALGORITHMS.blaming("in targets"):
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
