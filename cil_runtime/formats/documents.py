"""Stored JSON documents, each of which states its `formatVersion`."""

from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from cil_runtime.api.errors import CilError, Reason, describe, field_of
from cil_runtime.formats.versions import Stored, lowest_version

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
        document = model.model_validate_json(data)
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
    if lowest_version(document) > version:
        raise CilError(
            Reason.DAMAGED_DATA, f"{url} is damaged: it has fields that format {version} lacks"
        )
    return document


class Document(Stored):
    """A whole stored document. It is written in the lowest format that can hold it."""

    format_version: int = 1

    def model_post_init(self, context: Any) -> None:
        if "format_version" not in self.model_fields_set:
            self.__dict__["format_version"] = lowest_version(self)
