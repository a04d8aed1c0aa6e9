"""The CustomResourceDefinitions, built from the models."""

from typing import Any

from pydantic.alias_generators import to_camel

from cil_runtime.api.resources import GROUP, VERSION, CILDataset, CILTrainingRun, Resource
from cil_runtime.api.settings import DatasetSettings, TrainingSettings
from cil_runtime.crds.openapi import RULES, Schema, structural_schema

_SHORT_NAMES = {CILDataset: "cilds", CILTrainingRun: "cilrun"}
_RECIPES = {CILDataset: DatasetSettings.model_fields, CILTrainingRun: TrainingSettings.model_fields}
# The inputs decide the content just as the recipe does. How they are reached doesn't.
_INPUTS = {CILDataset: ["policy"], CILTrainingRun: ["datasets", "initFrom"]}
_NAMING_FIELDS = ("name", "trainingRun", "uri")
_OWN_COLUMNS = {
    CILDataset: [("Scenes", "integer", ".status.scenes")],
    CILTrainingRun: [("Success", "number", ".status.evaluation.successRate")],
}
_READY = '.status.conditions[?(@.type=="Ready")]'
_FROZEN_MESSAGE = "can't be changed: it decides what is stored. Make a new resource instead"


def crd_name(kind: type[Resource]) -> str:
    return f"{kind.plural}.{GROUP}"


def build_crd(kind: type[Resource]) -> dict[str, Any]:
    name = kind.__name__
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": _columns(kind),
        "schema": {"openAPIV3Schema": resource_schema(kind)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": crd_name(kind)},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": name,
                "listKind": f"{name}List",
                "plural": kind.plural,
                "singular": name.lower(),
                "shortNames": [_SHORT_NAMES[kind]],
                "categories": ["cil"],
            },
            "versions": [version],
        },
    }


def resource_schema(kind: type[Resource]) -> Schema:
    schema = structural_schema(kind)
    fields = schema["properties"]
    fields.update(
        apiVersion={"type": "string"}, kind={"type": "string"}, metadata={"type": "object"}
    )
    schema["required"] = ["spec"]
    spec = fields["spec"]
    for field in map(to_camel, _RECIPES[kind]):
        _freeze(spec, field)
    for field in _INPUTS[kind]:
        _freeze_input(spec, field)
    _forbid(spec["properties"]["storage"]["properties"]["uri"], "self == oldSelf", _FROZEN_MESSAGE)
    if kind is CILDataset:
        _forbid(spec["properties"]["scenesPerTask"], "self >= oldSelf", "can only be raised")
    fields["status"]["properties"]["conditions"].update(
        {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    return schema


def _freeze(parent: Schema, name: str) -> None:
    _freeze_presence(parent, name)
    _forbid(parent["properties"][name], "self == oldSelf", _FROZEN_MESSAGE)


def _freeze_presence(parent: Schema, name: str) -> None:
    """A field's own transition rule doesn't run when the field is added or removed."""
    if "default" not in parent["properties"][name] and name not in parent.get("required", []):
        _forbid(parent, f"has(self.{name}) == has(oldSelf.{name})", f"{name} {_FROZEN_MESSAGE}")


def _freeze_input(spec: Schema, name: str) -> None:
    _freeze_presence(spec, name)
    field = spec["properties"][name]
    parts = field.get("items", field)["properties"]
    for part in (part for part in _NAMING_FIELDS if part in parts):
        if "items" in field:
            # A list's items have no old value of their own, so the list is compared whole.
            each = f"map(item, has(item.{part}) ? item.{part} : '')"
            _forbid(field, f"self.{each} == oldSelf.{each}", f"each {part} {_FROZEN_MESSAGE}")
        else:
            _freeze(field, part)
    if "items" in field:
        field["description"] += " Their number and order, and each name or uri, are fixed."


def _forbid(field: Schema, unless: str, message: str) -> None:
    field[RULES] = [*field.get(RULES, []), {"rule": unless, "message": message}]


def _columns(kind: type[Resource]) -> list[dict[str, Any]]:
    columns = [
        ("Phase", "string", ".status.phase"),
        ("Reason", "string", f"{_READY}.reason"),
        ("Progress", "string", ".status.progress"),
        ("Left", "string", ".status.timeLeft"),
        *_OWN_COLUMNS[kind],
        ("Attempts", "integer", ".status.attempts"),
        ("Age", "date", ".metadata.creationTimestamp"),
    ]
    return [
        *({"name": name, "type": type_, "jsonPath": path} for name, type_, path in columns),
        {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
    ]
