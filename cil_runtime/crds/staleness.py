"""Compares an installed CRD with the one that this release would install."""

from collections.abc import Iterator, Mapping
from typing import Any

from cil_runtime.api.resources import VERSION, AnyResource
from cil_runtime.crds.definitions import crd_name, resource_schema

_NAMED_AT_MOST = 5


def staleness(kind: type[AnyResource], installed: Mapping[str, Any] | None) -> str | None:
    """What is wrong with the installed CRD, or None. One with more fields is good enough."""
    name = crd_name(kind)
    if installed is None:
        return f"The CRD {name} is not installed."
    served = {v["name"]: v for v in installed["spec"]["versions"] if v["served"]}
    if VERSION not in served:
        return f"The CRD {name} doesn't serve {VERSION}."
    schema = served[VERSION]["schema"]["openAPIV3Schema"]
    missing = list(_missing_fields(resource_schema(kind), schema, ""))
    if not missing:
        return None
    more = ", ..." if len(missing) > _NAMED_AT_MOST else ""
    return f"The CRD {name} is too old: it lacks {', '.join(missing[:_NAMED_AT_MOST])}{more}."


def _missing_fields(wanted: Any, found: Any, path: str) -> Iterator[str]:
    for name, field in wanted.get("properties", {}).items():
        if name in found.get("properties", {}):
            yield from _missing_fields(field, found["properties"][name], f"{path}{name}.")
        else:
            yield f"{path}{name}"
    for container in ("items", "additionalProperties"):
        if isinstance(wanted.get(container), dict) and isinstance(found.get(container), dict):
            yield from _missing_fields(wanted[container], found[container], path)
