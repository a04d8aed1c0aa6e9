"""Checks a document against its model as strictly as the API server does, and words the errors."""

import json
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from cil_runtime.api.errors import CilError, Reason, describe, field_of, suggestion
from cil_runtime.api.resources import AnyResource
from cil_runtime.crds.openapi import structural_schema

# What `kubectl get` adds to an object's metadata.
_SERVER_METADATA = {
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
}
_MAX_PROBLEMS = 20


def refusal(*problems: str) -> CilError:
    """The error for a manifest, with one `field: problem` on each line."""
    return CilError(Reason.INVALID_SETTINGS, "\n".join(problems))


def parse_resource(kind: type[AnyResource], document: dict[str, Any]) -> AnyResource:
    """The resource with its defaults filled in. A status in the document is dropped."""
    document = {name: value for name, value in document.items() if name != "status"}
    if isinstance(metadata := document.get("metadata"), dict):
        document["metadata"] = {k: v for k, v in metadata.items() if k not in _SERVER_METADATA}
    try:
        return kind.model_validate_json(
            json.dumps(document), strict=True, extra="forbid", by_alias=True, by_name=False
        )
    except ValidationError as error:
        problems = error.errors(include_url=False)[:_MAX_PROBLEMS]
        raise refusal(*(_describe(kind, problem) for problem in problems)) from None


def _describe(kind: type[AnyResource], problem: ErrorDetails) -> str:
    path, given, field = problem["loc"], problem["input"], field_of(problem)
    if problem["type"] == "extra_forbidden":
        return f"{field}: unknown field{suggestion(str(path[-1]), _fields_at(kind, path[:-1]))}"
    if problem["type"] == "missing":
        return f"{field}: required"
    message = describe(problem)
    # A refused endpoint may be one with a password in it.
    if isinstance(given, dict | list) or field.endswith("endpointUrl"):
        return message
    message += f", not {json.dumps(given, ensure_ascii=False)[:80]}"
    if problem["type"] == "string_type" and given is not None:
        message += "; put the value in quotes"
    return message


def _fields_at(kind: type[AnyResource], path: tuple[int | str, ...]) -> list[str]:
    schema = structural_schema(kind)
    for part in path:
        schema = schema["items"] if isinstance(part, int) else schema["properties"][part]
    return list(schema["properties"])
