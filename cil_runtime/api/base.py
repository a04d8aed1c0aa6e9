"""The base of every model: immutable, camelCase on the wire, with no unknown fields."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel


@dataclass(frozen=True)
class Rule:
    """A check across fields, written for the API server (`cel`) and for Python (`holds`)."""

    message: str
    cel: str
    holds: Callable[[Any], bool]


class Struct(BaseModel):
    """An immutable value. Python code names fields in snake_case, JSON in camelCase."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="after")
    def _follow_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise ValueError(rule.message)
        return self

    def to_json(self) -> dict[str, Any]:
        """The wire form, without the fields that are unset."""
        return self.model_dump(mode="json", exclude_none=True)


def matching(pattern: str, expected: str) -> tuple[Any, ...]:
    """Annotations for text that must match `pattern`, refused with `expected` in plain words."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {expected}")
        return text

    return Field(json_schema_extra={"pattern": pattern}), AfterValidator(check)


def digest_of(value: object) -> str:
    """A hash of a JSON value that doesn't depend on the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
