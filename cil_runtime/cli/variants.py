"""`cil run --set` and `--seeds`: the same resources again, each time in places of their own."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.api.partial import Fields, merged
from cil_runtime.api.resources import AnyResource, CILDataset
from cil_runtime.cli.manifests.fields import parse_resource
from cil_runtime.cli.manifests.ordering import in_dependency_order
from cil_runtime.cli.manifests.reading import WrittenResource, check_resource


def variants(
    manifests: Sequence[WrittenResource], settings: Sequence[str], seeds: int | None
) -> list[list[WrittenResource]]:
    """One list of resources for each seed, counted from the resource's own.

    A setting goes to each resource that has the field. One that changes, or reads from one that
    does, gets the settings and the seed after its `storage.uri`.
    """
    changes = {setting: _change(setting) for setting in settings}
    for setting, change in changes.items():
        if not any(_has_field(each.resource, change) for each in manifests):
            # This names the field, and suggests another.
            _with(manifests[-1], change)
            raise CilError(Reason.INVALID_SETTINGS, f"--set {setting}: no resource has that field")
    return [_variant(manifests, changes, seed) for seed in (range(seeds) if seeds else [None])]


def _variant(
    manifests: Sequence[WrittenResource], changes: dict[str, Fields], seed: int | None
) -> list[WrittenResource]:
    varied: dict[WrittenResource, WrittenResource] = {}
    labels: dict[WrittenResource, list[str]] = {}
    moved: dict[str, str] = {}
    # Runs that share their datasets are what `cil compare` pools.
    learners = [each for each in manifests if not isinstance(each.resource, CILDataset)]
    for step in in_dependency_order(manifests, complete=True):
        manifest, spec = step.manifest, step.manifest.resource.spec
        own = {name: each for name, each in changes.items() if _has_field(manifest.resource, each)}
        names = [*(name for other in step.after for name in labels[other]), *own]
        fields = merged(
            _relocated(spec.model_dump(mode="json", exclude_unset=True), moved), *own.values()
        )
        if seed is not None and manifest in (learners or manifests):
            _raise_seeds(fields, seed)
            names.append(f"seed={fields['seed']}")
        labels[manifest] = names = list(dict.fromkeys(names))
        # A setting that names the place has chosen it.
        names = [name for name in names if not name.startswith("spec.storage.")]
        suffix = "".join(
            "-" + re.sub(r"[^\w.=]+", "_", each.removeprefix("spec.")) for each in names
        )
        uri = moved[spec.storage.canonical()] = fields["storage"]["uri"].rstrip("/") + suffix
        varied[manifest] = _with(manifest, merged(fields, {"storage": {"uri": uri}}))
    return [varied[each] for each in manifests if each in varied]


def _raise_seeds(fields: Fields, by: int) -> None:
    """A loop's `dataset` and `training` may have seeds of their own, which go over its `seed`."""
    fields["seed"] = fields.get("seed", 0) + by
    for part in ("dataset", "training"):
        if "seed" in fields.get(part, {}):
            fields[part] = fields[part] | {"seed": fields[part]["seed"] + by}


def _change(setting: str) -> Fields:
    path, equals, text = setting.partition("=")
    if not (equals and path.startswith("spec.")):
        raise CilError(Reason.INVALID_SETTINGS, f"--set {setting}: give spec.path=value")
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise CilError(Reason.INVALID_SETTINGS, f"--set {setting}: {error}") from None
    for name in reversed(path.split(".")[1:]):
        value = {name: value}
    return dict(value)


def _has_field(resource: AnyResource, change: Fields) -> bool:
    return change.keys() <= {field.alias for field in type(resource.spec).model_fields.values()}


def _relocated(value: Any, moved: dict[str, str]) -> Any:
    """References by place follow the resources that have moved."""
    if isinstance(value, list):
        return [_relocated(each, moved) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {k: v if k == "options" else _relocated(v, moved) for k, v in value.items()}
    if fields.get("uri"):
        place = Location(uri=fields["uri"], endpoint_url=fields.get("endpointUrl")).canonical()
        fields["uri"] = moved.get(place, fields["uri"])
    return fields


def _with(manifest: WrittenResource, fields: Fields) -> WrittenResource:
    written = manifest.resource.model_dump(mode="json", exclude_unset=True, exclude={"status"})
    resource = parse_resource(type(manifest.resource), merged(written, {"spec": fields}))
    check_resource(resource)
    return WrittenResource(manifest.source, resource)
