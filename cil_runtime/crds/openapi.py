"""Turns a model into the structural OpenAPI schema that a CRD needs.

The API server allows no references, unions or nulls, and fills in defaults one level at a time.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from cil_runtime.api.base import Struct

Schema = dict[str, Any]
RULES = "x-kubernetes-validations"


class _Generator(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        if rules := schema["cls"].rules:
            result[RULES] = [{"rule": rule.cel, "message": rule.message} for rule in rules]
        return result

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: CoreSchema | Any) -> bool:
        return False

    def encode_default(self, default: Any) -> Any:
        # An empty object is enough: the API server goes on to default the fields inside it.
        # But it checks rules on a default before that, so a model with rules is spelt out.
        if isinstance(default, Struct):
            untouched = {} if default.rules else type(default)().to_json()
            return {k: v for k, v in default.to_json().items() if untouched.get(k) != v}
        return super().encode_default(default)

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def structural_schema(model: type[Struct]) -> Schema:
    schema = model.model_json_schema(schema_generator=_Generator)
    return _inline(schema, schema.pop("$defs", {}))


def _inline(node: Schema, definitions: dict[str, Schema]) -> Schema:
    node = dict(node)
    if "$ref" in node:
        node = definitions[node.pop("$ref").rpartition("/")[2]] | node
    for unsupported in ("title", "propertyNames"):
        node.pop(unsupported, None)
    if node.get("default", ...) is None:
        del node["default"]
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "const" in node:
        node["enum"] = [node.pop("const")]
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if flag in node:
            node[bound], node[flag] = node[flag], True
    if "properties" in node:
        node["properties"] = {k: _inline(v, definitions) for k, v in node["properties"].items()}
    if "items" in node:
        node["items"] = _inline(node["items"], definitions)
    values = node.pop("additionalProperties", False)
    if values is True:
        node["x-kubernetes-preserve-unknown-fields"] = True
    elif values:
        node["additionalProperties"] = _inline(values, definitions)
    return node
