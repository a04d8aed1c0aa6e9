"""Lets a stored type gain fields without changing the fingerprints and digests that are stored."""

from typing import Any, Self

from pydantic import BaseModel, Field

from cil_runtime.api.base import Struct


class Stored(Struct):
    """Part of a stored document. A default is what a field's absence means, so it is fixed."""

    @classmethod
    def of(cls, settings: BaseModel) -> Self:
        """The fields that this type stores, taken from a spec or a result that has them all."""
        return cls.model_validate(
            settings.model_dump(include=set(cls.model_fields), exclude_none=True)
        )


def added_in(version: int, default: Any = None) -> Any:
    """A field that came with format `version`. At its default it is neither written nor hashed."""
    return Field(default=default, exclude_if=lambda value: value == default)
