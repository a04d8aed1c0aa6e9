"""A simulator's options: their base class, and their canonical form."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pydantic import BaseModel, ValidationError

from cil_runtime.api.base import Struct
from cil_runtime.api.options import parse_options

__all__ = ["Declared", "SimulatorOptions", "parse_options", "without_defaults"]


class SimulatorOptions(Struct):
    """A base for a simulator's options: camelCase in YAML, frozen, and with no unknown fields."""


class Declared:
    """A simulator whose class names its tasks and the type of its options."""

    task_names: ClassVar[Sequence[str]] = ("default",)
    options_type: ClassVar[type[SimulatorOptions]] = SimulatorOptions

    @classmethod
    def tasks(cls, options: Mapping[str, Any]) -> Sequence[str]:
        parse_options(cls.options_type, options)
        return cls.task_names

    @classmethod
    def canonical_options(cls, options: Mapping[str, Any]) -> Mapping[str, Any]:
        return without_defaults(cls.options_type, options)


def without_defaults(model: type[BaseModel], options: Mapping[str, Any]) -> Mapping[str, Any]:
    """`options` as `model` writes them, leaving out each one that has its default value."""
    try:
        parsed = model.model_validate(options)
    except ValidationError:
        # A subclass of a simulator may take options of its own, which its `tasks` has checked.
        return options
    return parsed.model_dump(mode="json", by_alias=True, exclude_defaults=True)
