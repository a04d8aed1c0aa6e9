"""Parses YAML and JSON into the values that kubectl would send, within fixed limits.

kubectl's parser (go-yaml v2) and PyYAML disagree on plain scalars: `3e-4`, `y`, `08`, `1:30` and
`2026-01-01` all differ. The resolver here follows kubectl.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 64
# With aliases expanded, each value counts as its text plus a fixed cost: 100,000 values at most.
MAX_EXPANDED_SIZE = 8_000_000
_VALUE_COST = 80

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_TOO_MANY = f"too large: more than {MAX_EXPANDED_SIZE // _VALUE_COST:,} values, aliases expanded"
_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"[yYnN]|yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "int": r"[-+]?(0[xX][0-9a-fA-F_]+|0[bB][01_]+|0[oO][0-7_]+|0[0-7_]*|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}
_PLAIN = re.compile("|".join(f"(?P<{name}>{form})" for name, form in _SCALARS.items()))
_STRAYS = {
    "\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "there is a no-break space here or on the line above",
    "```": "remove the Markdown fence",
}


class _Loader(yaml.CSafeLoader):
    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
        if kind is not yaml.ScalarNode:
            return _TAG + ("seq" if kind is yaml.SequenceNode else "map")
        plain = _PLAIN.fullmatch(value) if implicit[0] else None
        return f"{_TAG}{plain.lastgroup if plain else 'str'}"

    def construct_bool(self, node: yaml.ScalarNode) -> bool:
        return node.value.lower() in ("y", "yes", "true", "on")

    def construct_int(self, node: yaml.ScalarNode) -> int:
        return int(re.sub(r"^([-+]?)0(?=\d)", r"\g<1>0o", node.value.replace("_", "")), 0)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse the keys that kubectl would silently rename or overwrite."""
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value_node in node.value:
            value = self.construct_object(value_node, deep=True)
            if key.tag != _TAG + "merge":
                own[self._name(key, own)] = value
                continue
            for defaults in reversed(value if isinstance(value, list) else [value]):
                if not isinstance(defaults, dict):
                    raise _at(key, "'<<' takes a mapping or a list of mappings")
                if hidden := sorted(own.keys() & defaults.keys()):
                    raise _at(key, f"'<<' would override {hidden[0]!r} above it; put '<<' first")
                merged |= defaults
        return merged | own

    def _name(self, key: yaml.Node, taken: dict[str, Any]) -> str:
        if not isinstance(key, yaml.ScalarNode):
            raise _at(key, "a key must be text; is this a template that wasn't filled in?")
        name = str(key.value)
        if key.tag != _TAG + "str" and (read := json.dumps(self.construct_object(key))) != name:
            raise _at(key, f'the key {name} is read as {read}; write "{name}" in quotes')
        if name in taken:
            raise _at(key, f"{name!r} is given twice")
        return name


_Loader.add_constructor(_TAG + "bool", _Loader.construct_bool)
_Loader.add_constructor(_TAG + "int", _Loader.construct_int)


def parse_documents(data: bytes) -> list[Any]:
    """Every document in `data`, with nulls left out and whole numbers as integers.

    Raises `ValueError` unless it is YAML or JSON that kubectl would read one way.
    """
    if len(data) > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES // 2**20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
        return [_as_sent(value, 0) for value in _parse(text) if value is not None]
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except yaml.MarkedYAMLError as error:
        raise ValueError(_describe(error, text)) from None
    except UnicodeDecodeError as error:
        message = f"not UTF-8 or UTF-16 text: {error.reason} at byte {error.start}"
        raise ValueError(message) from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"{error.reason}, at byte {error.position}") from None


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    problem = f"{error.problem} ({error.context})" if error.context else str(error.problem)
    if error.problem_mark is None:
        return problem
    number = error.problem_mark.line
    # The parser often stumbles one line late. The text isn't quoted, since it may be a Secret's.
    nearby = "".join(text.splitlines()[max(number - 1, 0) : number + 1])
    hints = [hint for stray, hint in _STRAYS.items() if stray in nearby]
    return "; ".join([f"line {number + 1}: {problem}", *hints])


def _parse(text: str) -> list[Any]:
    # As for kubectl, a leading brace means a stream of JSON objects, unless it turns out as YAML.
    if text.lstrip().startswith("{"):
        with suppress(json.JSONDecodeError):
            return list(_json_stream(text))
    _check_size(text)
    return list(yaml.load_all(text, _Loader))


def _json_stream(text: str) -> Iterator[Any]:
    if (text.count(",") + text.count("{")) * _VALUE_COST > MAX_EXPANDED_SIZE:
        raise ValueError(_TOO_MANY)
    decoder, position = json.JSONDecoder(object_pairs_hook=_without_repeats), 0
    while start := re.compile(r"\S").search(text, position):
        value, position = decoder.raw_decode(text, start.start())
        yield value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"{name!r} is given twice")
        fields[name] = value
    return fields


def _check_size(text: str) -> None:
    """Measure from the event stream, before anything is built or any alias is followed."""
    size = 0
    open_collections: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        before = size
        if isinstance(event, yaml.CollectionStartEvent):
            size += _VALUE_COST
            open_collections.append((event.anchor, before))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, began = open_collections.pop()
            anchored[anchor] = size - began
        elif isinstance(event, yaml.ScalarEvent):
            size += _VALUE_COST + len(event.value)
            anchored[event.anchor] = size - before
        elif isinstance(event, yaml.AliasEvent):
            size += anchored.get(event.anchor, _VALUE_COST)
        if len(open_collections) > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        if size > MAX_EXPANDED_SIZE:
            raise ValueError(_TOO_MANY)


def _as_sent(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict):
        return {k: _as_sent(v, depth + 1) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        return [_as_sent(item, depth + 1) for item in value]
    if isinstance(value, float) and math.isfinite(value) and value.is_integer():
        return int(value) if abs(value) < 2**63 else value
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"a value of type {type(value).__name__} has no JSON form")
    return value


def _at(node: yaml.Node, problem: str) -> ValueError:
    return ValueError(f"line {node.start_mark.line + 1}: {problem}")
