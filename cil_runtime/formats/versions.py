"""Lets a stored type gain fields without changing any document or hash that doesn't use them."""

from collections.abc import Iterator
from dataclasses import dataclass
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


@dataclass(frozen=True)
class _Since:
    version: int


def added_in(version: int, default: Any = None) -> Any:
    """A field that came with format `version`. At its default it is neither written nor hashed."""
    field = Field(default=default, exclude_if=lambda value: value == default)
    field.metadata.append(_Since(version))
    return field


def lowest_version(document: BaseModel) -> int:
    """The first format that can hold the document, so that older releases read all they can."""
    return max(_versions_used(document), default=1)


def _versions_used(value: object) -> Iterator[int]:
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if (inner := getattr(value, name)) != field.default:
                yield from (each.version for each in field.metadata if isinstance(each, _Since))
                yield from _versions_used(inner)
    elif isinstance(value, tuple | list) and value and isinstance(value[0], BaseModel):
        for item in value:
            yield from _versions_used(item)
