"""Hashing and comparing settings by what they mean, not by how they were typed."""

import json
from collections.abc import Iterator
from typing import Any

from cil_runtime.api.base import Struct, digest_of


def fingerprint_of(settings: Struct) -> str:
    return digest_of(_canonical(settings.to_json()))


def differences(stored: Struct, wanted: Struct) -> list[str]:
    """One phrase for each field that differs, such as `recipe.k is 8 there and 4 here`.

    Stored settings have been parsed by today's model, so a field added since has its default.
    """
    return list(_compare("", _canonical(stored.to_json()), _canonical(wanted.to_json())))


def _canonical(value: Any) -> Any:
    # In free-form options the API server turns 1.0 into 1, and a YAML parser doesn't.
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return value


def _compare(path: str, stored: Any, wanted: Any) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for key in stored | wanted:
            yield from _compare(f"{path}.{key}" if path else key, stored.get(key), wanted.get(key))
    elif stored != wanted:
        yield f"{path} is {_brief(stored)} there and {_brief(wanted)} here"


def _brief(value: Any) -> str:
    text = "unset" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:197]}..."
