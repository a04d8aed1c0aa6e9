"""A simulator's options: their base class, and their canonical form."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from cil_runtime.api.base import Struct
from cil_runtime.api.options import parse_options

__all__ = ["SimulatorOptions", "parse_options", "without_defaults"]


class SimulatorOptions(Struct):
    """A base for a simulator's options: camelCase in YAML, frozen, and with no unknown fields."""


def without_defaults(model: type[BaseModel], options: Mapping[str, Any]) -> Mapping[str, Any]:
    """`options` as `model` writes them, leaving out each one that has its default value."""
    try:
        parsed = model.model_validate(options)
    except ValidationError:
        # A subclass of a simulator may take options of its own, which its `tasks` has checked.
        return options
    return parsed.model_dump(mode="json", by_alias=True, exclude_defaults=True)
