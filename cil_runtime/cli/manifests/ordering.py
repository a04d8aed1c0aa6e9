"""Checks resources against each other, and puts each one after those that it reads from."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from cil_runtime.api.errors import suggestion
from cil_runtime.api.location import Location
from cil_runtime.api.resources import CILLoop, Key
from cil_runtime.cli.manifests.fields import refusal
from cil_runtime.cli.manifests.reading import WrittenResource
from cil_runtime.loops.rounds import outside_inputs


@dataclass(frozen=True)
class Step:
    """A manifest, and the others that it reads from."""

    manifest: WrittenResource
    after: tuple[WrittenResource, ...]


def in_dependency_order(manifests: Sequence[WrittenResource], *, complete: bool) -> list[Step]:
    """One step for each resource. With `complete`, every resource named must be among them."""
    named = _by_name(manifests)
    stored = _by_location(named)
    sources: dict[tuple[str, Key], list[tuple[str, Key]]] = {}
    for name, manifest in named.items():
        sources[name] = []
        resource = manifest.resource
        inputs = outside_inputs(resource) if isinstance(resource, CILLoop) else resource.inputs
        for field, source in inputs.items():
            if isinstance(source, Location):
                sources[name] += filter(None, [stored.get(source.canonical())])
            elif (name[0], source) in named:
                sources[name].append((name[0], source))
            elif complete:
                others = [key.name for _, key in named if key.kind == source.kind]
                raise refusal(
                    f"{manifest}: {field}: {source} is not in these files. Add it, or give its "
                    f"uri{suggestion(source.name, others)}"
                )
    try:
        order = list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        cycle = error.args[1]
        path = " -> ".join(str(key) for _, key in reversed(cycle))
        raise refusal(f"{named[cycle[0]]}: a dependency cycle: {path}") from None
    return [Step(named[name], tuple(named[other] for other in sources[name])) for name in order]


def _by_name(manifests: Sequence[WrittenResource]) -> dict[tuple[str, Key], WrittenResource]:
    # kubectl puts a resource with no namespace in the current one, most likely that of the rest.
    namespaces = {m.resource.metadata.namespace for m in manifests} - {None}
    current = namespaces.pop() if len(namespaces) == 1 else "default"
    named: dict[tuple[str, Key], WrittenResource] = {}
    for manifest in manifests:
        resource = manifest.resource
        first = named.setdefault(
            (str(resource.metadata.namespace or current), resource.key), manifest
        )
        if first.resource.spec != resource.spec:
            raise refusal(f"{manifest}: metadata.name: {first.source} has another spec for it")
    return named


def _by_location(named: dict[tuple[str, Key], WrittenResource]) -> dict[str, tuple[str, Key]]:
    stored: dict[str, tuple[str, Key]] = {}
    for name, manifest in named.items():
        first = stored.setdefault(manifest.resource.spec.storage.canonical(), name)
        if first != name:
            raise refusal(f"{manifest}: spec.storage.uri: {first[1]} is stored there too")
    return stored
