"""Checks a plug-in's options against its own model, and names what is wrong with them."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cil_runtime.api.errors import CilError, Reason, describe, suggestion

OptionsT = TypeVar("OptionsT", bound=BaseModel)


def parse_options(
    model: type[OptionsT],
    options: Mapping[str, Any],
    of: str = "simulator",
    extra: Literal["forbid"] | None = None,
) -> OptionsT:
    """The options `of` a spec's simulator, model or algorithm, as an instance of `model`."""
    try:
        return model.model_validate(options, extra=extra)
    except ValidationError as error:
        problems = "; ".join(_describe(problem, model, of) for problem in error.errors())
        raise CilError(Reason.INVALID_SETTINGS, problems) from None


def _describe(problem: ErrorDetails, model: type[BaseModel], of: str) -> str:
    if problem["type"] == "extra_forbidden":
        hint = suggestion(str(problem["loc"][-1]), _field_names(model))
        problem = {**problem, "msg": f"unknown option{hint}"}
    return describe({**problem, "loc": ("spec", of, "options", *problem["loc"])})


def _field_names(model: type[BaseModel]) -> list[str]:
    schema = model.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    return [name for part in parts for name in part.get("properties", ())]
