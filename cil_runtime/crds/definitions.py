"""The CustomResourceDefinitions, built from the models."""

from typing import Any

from pydantic.alias_generators import to_camel

from cil_runtime.api.demonstrations import Demonstrations
from cil_runtime.api.location import Location
from cil_runtime.api.loop import CHANGEABLE
from cil_runtime.api.resources import (
    GROUP,
    VERSION,
    AnyResource,
    CILDataset,
    CILLoop,
    CILTrainingRun,
)
from cil_runtime.api.settings import DatasetSettings, TrainingSettings
from cil_runtime.crds.openapi import RULES, Schema, structural_schema

_SHORT_NAMES = {CILDataset: "cilds", CILTrainingRun: "cilrun", CILLoop: "cill"}
_RECIPES = {
    CILDataset: DatasetSettings.model_fields,
    CILTrainingRun: TrainingSettings.model_fields,
    CILLoop: ["algorithm", "seed", "replay_rounds", "recipe_version"],
}
# The inputs decide the content just as the recipe does. How they are reached doesn't.
_INPUTS = {
    CILDataset: ["policy", "teacher", "source"],
    CILTrainingRun: ["datasets", "initFrom"],
    CILLoop: ["initFrom"],
}
_NAMING_FIELDS = ("name", "trainingRun", "uri")
_LEFT = ("Left", "string", ".status.timeLeft")
_SUCCESS = ("Success", "number", ".status.evaluation.successRate")
_ATTEMPTS = ("Attempts", "integer", ".status.attempts")
_OWN_COLUMNS = {
    CILDataset: [_LEFT, ("Scenes", "integer", ".status.scenes"), _ATTEMPTS],
    CILTrainingRun: [_LEFT, _SUCCESS, _ATTEMPTS],
    CILLoop: [
        ("Round", "integer", ".status.round"),
        ("Best", "integer", ".status.bestRound"),
        ("Return", "number", ".status.validation.meanReturn"),
        ("Success", "number", ".status.validation.successRate"),
    ],
}
_READY = '.status.conditions[?(@.type=="Ready")]'
_FROZEN_MESSAGE = "can't be changed: it decides what is stored. Make a new resource instead"


def crd_name(kind: type[AnyResource]) -> str:
    return f"{kind.plural}.{GROUP}"


def build_crd(kind: type[AnyResource]) -> dict[str, Any]:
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


def resource_schema(kind: type[AnyResource]) -> Schema:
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
        _freeze_demonstrations(spec)
        _forbid(spec["properties"]["scenesPerTask"], "self >= oldSelf", "can only be raised")
    if kind is CILLoop:
        _adapt_to_loop(spec)
    fields["status"]["properties"]["conditions"].update(
        {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    return schema


def _freeze_demonstrations(spec: Schema) -> None:
    _freeze_input(spec, "demonstrations")
    for field in sorted(Demonstrations.model_fields.keys() - Location.model_fields.keys()):
        _freeze(spec["properties"]["demonstrations"], to_camel(field))


def _adapt_to_loop(spec: Schema) -> None:
    _forbid(spec["properties"]["rounds"], "self >= oldSelf", "can only be raised")
    for part in (spec["properties"]["dataset"], spec["properties"]["training"]):
        for field in part["properties"]:
            if field not in CHANGEABLE:
                _freeze(part, field)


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


def _columns(kind: type[AnyResource]) -> list[dict[str, Any]]:
    columns = [
        ("Phase", "string", ".status.phase"),
        ("Reason", "string", f"{_READY}.reason"),
        ("Progress", "string", ".status.progress"),
        *_OWN_COLUMNS[kind],
        ("Age", "date", ".metadata.creationTimestamp"),
    ]
    return [
        *({"name": name, "type": type_, "jsonPath": path} for name, type_, path in columns),
        {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
    ]
