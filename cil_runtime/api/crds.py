"""The CustomResourceDefinitions, built from the models."""

from typing import Any

from pydantic.alias_generators import to_camel

from cil_runtime.api.openapi import RULES, Schema, structural_schema
from cil_runtime.api.recipes import DatasetRecipe, TrainingRecipe
from cil_runtime.api.resources import GROUP, VERSION, CILDataset, CILTrainingRun, Resource

_SHORT_NAMES = {CILDataset: "cilds", CILTrainingRun: "cilrun"}
# The inputs decide the content just as the recipe does.
_FROZEN = {
    CILDataset: [*DatasetRecipe.model_fields, "policy"],
    CILTrainingRun: [*TrainingRecipe.model_fields, "datasets", "init_from"],
}
_OWN_COLUMNS = {
    CILDataset: [("Scenes", "integer", ".status.scenes")],
    CILTrainingRun: [("Success", "number", ".status.evaluation.successRate")],
}
_READY = '.status.conditions[?(@.type=="Ready")]'
_FROZEN_MESSAGE = "can't be changed: it decides what is stored. Make a new resource instead"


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
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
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
    for field in map(to_camel, _FROZEN[kind]):
        _freeze(spec, field)
    _forbid(spec["properties"]["storage"]["properties"]["uri"], "self == oldSelf", _FROZEN_MESSAGE)
    if kind is CILDataset:
        _forbid(spec["properties"]["scenesPerTask"], "self >= oldSelf", "can only be raised")
    fields["status"]["properties"]["conditions"].update(
        {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    return schema


def _freeze(spec: Schema, name: str) -> None:
    field = spec["properties"][name]
    if "default" not in field and name not in spec["required"]:
        # A field's own transition rule doesn't run when the field is added or removed.
        _forbid(spec, f"has(self.{name}) == has(oldSelf.{name})", f"{name} {_FROZEN_MESSAGE}")
    _forbid(field, "self == oldSelf", _FROZEN_MESSAGE)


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
