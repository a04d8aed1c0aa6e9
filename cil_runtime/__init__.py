"""Counterfactual robot learning. Importing this is light: each name loads when it is first used."""

import pkgutil
from typing import Any

__version__ = "0.3.0"
__all__ = ["diagnose", "learn", "load_policy"]

_HOMES = {
    "diagnose": "cil_runtime.diagnosis",
    "learn": "cil_runtime.learning",
    "load_policy": "cil_runtime.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")
