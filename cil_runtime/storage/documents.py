"""Stored JSON documents, each of which states its `formatVersion`."""

from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from cil_runtime.api.errors import CilError, Reason

M = TypeVar("M", bound=BaseModel)


class _Versioned(BaseModel):
    format_version: int = Field(alias="formatVersion")


def parse_document(model: type[M], data: bytes, url: str, *, newest: int) -> M:
    """Parse the document read from `url`, unless its format is later than `newest`."""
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
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"])
        problem = f"{where}: {first['msg']}" if where else first["msg"]
        raise CilError(Reason.DAMAGED_DATA, f"{url} is damaged: {problem}") from error
