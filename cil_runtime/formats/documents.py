"""Stored JSON documents, each of which states its `formatVersion`."""

import sys
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from cil_runtime.api.errors import CilError, Reason, describe, field_of
from cil_runtime.formats.versions import Stored

M = TypeVar("M", bound=BaseModel)


class _Versioned(BaseModel):
    format_version: int = Field(alias="formatVersion")


def parse_document(model: type[M], data: bytes, url: str, *, newest: int) -> M:
    """Parse the document read from `url`, unless its format or a field is too new."""
    try:
        version = _Versioned.model_validate_json(data).format_version
        if version > newest:
            raise CilError(
                Reason.UNSUPPORTED_FORMAT,
                f"{url} has format version {version}, and this release of cil reads up to "
                f"version {newest}; upgrade cil",
            )
        return model.model_validate_json(data)
    except ValidationError as error:
        problems = error.errors()
        if all(problem["type"] == "extra_forbidden" for problem in problems):
            raise CilError(
                Reason.UNSUPPORTED_FORMAT,
                f"{url} has the field {field_of(problems[0])}, which this release of cil doesn't "
                "know; upgrade cil",
            ) from error
        first = next(problem for problem in problems if problem["type"] != "extra_forbidden")
        raise CilError(Reason.DAMAGED_DATA, f"{url} is damaged: {describe(first)}") from error


class Document(Stored):
    """A whole stored document.

    One that was read keeps the format that it states. One that is new or changed has today's,
    which is the `FORMAT_VERSION` of the module that defines its type.
    """

    format_version: int = 1

    def model_post_init(self, context: Any) -> None:
        if "format_version" not in self.model_fields_set:
            self.__dict__["format_version"] = self._current_version

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        changes = update and {"format_version": self._current_version, **update}
        return super().model_copy(update=changes, deep=deep)

    @property
    def _current_version(self) -> int:
        return int(sys.modules[type(self).__module__].FORMAT_VERSION)
