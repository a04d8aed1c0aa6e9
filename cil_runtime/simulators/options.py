"""Checks a simulator's options against its own model, and names what is wrong with them."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cil_runtime.api.errors import CilError, Reason, suggestion

OptionsT = TypeVar("OptionsT", bound=BaseModel)


def parse_options(model: type[OptionsT], options: Mapping[str, Any]) -> OptionsT:
    """`spec.simulator.options` as an instance of `model`."""
    try:
        return model.model_validate(options)
    except ValidationError as error:
        problems = "; ".join(_describe(problem, model) for problem in error.errors())
        raise CilError(Reason.INVALID_SETTINGS, problems) from None


def _describe(problem: ErrorDetails, model: type[BaseModel]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        message = "unknown option" + suggestion(str(problem["loc"][-1]), _field_names(model))
    else:
        message = problem["msg"].removeprefix("Value error, ")
    return f"spec.simulator.options{path}: {message}"


def _field_names(model: type[BaseModel]) -> list[str]:
    schema = model.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    return [name for part in parts for name in part.get("properties", ())]
