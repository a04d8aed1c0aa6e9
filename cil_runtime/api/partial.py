"""Part of a spec: checked field by field, with no defaults, and kept as the JSON that was given."""

import copy
import functools
from dataclasses import dataclass
from typing import Any, TypeGuard, get_args

from pydantic import GetCoreSchemaHandler, create_model
from pydantic_core import CoreSchema, PydanticUndefined, core_schema

from cil_runtime.api.base import Struct

Fields = dict[str, Any]


@dataclass(frozen=True)
class PartOf:
    """Annotates `Fields` as some of a model's fields. Rules across fields wait for the whole.

    Fields are named by their dotted path. One that is `optional` needn't be given even though the
    model requires it, one that is `required` must be, and one that is `left_out` is refused.
    """

    model: type[Struct]
    optional: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    required: tuple[str, ...] = ()

    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(
            Struct.to_json,
            handler.generate_schema(_without_defaults(self, self.model, "")),
            serialization=core_schema.plain_serializer_function_ser_schema(dict),
        )


@functools.cache
def _without_defaults(part: PartOf, model: type[Struct], prefix: str) -> type[Struct]:
    fields: dict[str, Any] = {}
    for name, original in model.model_fields.items():
        path = f"{prefix}{name}"
        if path in part.left_out:
            continue
        field, annotation = copy.copy(original), original.annotation
        if inner := _struct_in(annotation):
            annotation = _without_defaults(part, inner, f"{path}.")
        if path in part.required:
            field.default = PydanticUndefined
            annotation = annotation if inner else get_args(annotation)[0]
        elif path in part.optional or not field.is_required():
            field.default, field.default_factory = None, None
        fields[name] = (annotation, field)
    name = f"PartOf{model.__name__}_{prefix.replace('.', '_')}"
    return create_model(name, __base__=Struct, **fields)


def _struct_in(annotation: Any) -> type[Struct] | None:
    """The model in `Model` or `Model | None`. A list's items are given whole."""
    options = get_args(annotation) if type(None) in get_args(annotation) else [annotation]
    return next(filter(_is_struct, options), None)


def _is_struct(annotation: Any) -> TypeGuard[type[Struct]]:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def merged(*layers: Fields) -> Fields:
    """Later layers win. Mappings are merged key by key, and anything else is replaced."""
    result: Fields = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result
