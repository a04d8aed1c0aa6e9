"""Writes what is derived from code: the CRDs, the dashboards and the docs' reference tables.

With `--check` it writes nothing, and fails if a file is out of date.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml
from dashboards import dashboard_files
from metric_tables import with_metric_tables

from cil_runtime.api.resources import ALL_KINDS
from cil_runtime.crds.definitions import build_crd, resource_schema
from cil_runtime.crds.openapi import RULES, Schema

ROOT = Path(__file__).parent.parent
CRD_FOLDERS = ("crds", "charts/cil-operator/files/crds")
HEADER = "# Generated from cil_runtime.api by `make crds`. Don't edit.\n"


def generated_files() -> Iterator[tuple[Path, str]]:
    for name, kind in ALL_KINDS.items():
        # The round trip unshares nested objects, which YAML would write as aliases.
        crd = json.loads(json.dumps(build_crd(kind)))
        text = HEADER + yaml.safe_dump(crd, sort_keys=False, width=100)
        for folder in CRD_FOLDERS:
            yield ROOT / folder / f"{crd['metadata']['name']}.yaml", text
        page = ROOT / "docs" / f"{name.lower()}.md"
        yield page, with_tables(page.read_text(), resource_schema(kind)["properties"])
    for name, text in dashboard_files():
        yield ROOT / "charts/cil-operator/dashboards" / name, text
    page = ROOT / "docs/metrics.md"
    yield page, with_metric_tables(page.read_text())


def with_tables(page: str, fields: dict[str, Schema]) -> str:
    """Fill each `<!-- fields: NAME -->` ... `<!-- end -->` block of a page.

    `NAME, not inside A B` leaves out the fields within A and B.
    """

    def table(match: re.Match[str]) -> str:
        spec = match[1] == "spec"
        header = ["Field", "Type", *(["Default"] if spec else []), "Meaning"]
        closed = tuple(f"`{name}." for name in (match[2] or "").split())
        listed = field_rows(fields[match[1]], "", defaults=spec)
        rows = [header, ["---"] * len(header), *(r for r in listed if not r[0].startswith(closed))]
        lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        return f"{match[0].splitlines()[0]}\n{lines}<!-- end -->"

    block = r"<!-- fields: (\w+)(?:, not inside ([^>]+))? -->.*?<!-- end -->"
    return re.sub(block, table, page, flags=re.DOTALL)


def field_rows(parent: Schema, prefix: str, *, defaults: bool) -> Iterator[list[str]]:
    for name, field in parent.get("properties", {}).items():
        frozen = any(rule["rule"] == "self == oldSelf" for rule in field.get(RULES, []))
        if name in parent.get("required", []):
            default = "required"
        elif field.get("default") in (None, {}, []):
            default = ""
        else:
            default = f"`{json.dumps(field['default'])}`"
        yield [
            f"`{prefix}{name}`",
            describe_type(field),
            *([default] if defaults else []),
            field.get("description", "") + (" **Fixed.**" if frozen else ""),
        ]
        inner, suffix = (field["items"], "[].") if "items" in field else (field, ".")
        yield from field_rows(inner, f"{prefix}{name}{suffix}", defaults=defaults)


def describe_type(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "minimum" in field and field.get("maximum", 2**53) < 2**53:
        above = "above " if field.get("exclusiveMinimum") else ""
        return f"{field['type']}, {above}{field['minimum']:,.10g} to {field['maximum']:,.10g}"
    if "maxItems" in field:
        return f"list, up to {field['maxItems']}"
    return str(field.get("type", "quantity")).replace("array", "list")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    stale = [(p, text) for p, text in generated_files() if not p.exists() or p.read_text() != text]
    if check and stale:
        names = ", ".join(str(path.relative_to(ROOT)) for path, _ in stale)
        sys.exit(f"Out of date: {names}. Run `make crds`.")
    for path, text in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    main()
