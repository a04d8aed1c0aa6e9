"""Finds the resources in files, folders and standard input, and checks each one."""

import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cil_runtime.api.dataset import DatasetSpec, check_size
from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.api.resources import (
    ALL_KINDS,
    API_VERSION,
    GROUP,
    AnyResource,
    CILDataset,
    CILLoop,
)
from cil_runtime.api.settings import ModelSettings
from cil_runtime.cli.manifests.fields import parse_resource, refusal
from cil_runtime.cli.manifests.syntax import MAX_BYTES, parse_documents
from cil_runtime.cli.output import prints_to_stderr
from cil_runtime.formats.camera_encoder import camera_options
from cil_runtime.formats.recipes import ModelRecipe
from cil_runtime.loops.rounds import build_round

log = logging.getLogger(__name__)
_SUFFIXES = (".json", ".yaml", ".yml")


@dataclass(frozen=True, eq=False)
class WrittenResource:
    """A checked resource, and the file that it came from."""

    source: str
    resource: AnyResource

    def __str__(self) -> str:
        return f"{self.source}: {self.resource.key}"


def read_manifests(arguments: Sequence[str]) -> list[WrittenResource]:
    """Every cil resource in `arguments`, in order. One error lists all the problems found."""
    manifests: list[WrittenResource] = []
    problems: list[str] = []
    for source, document in _documents(arguments):
        try:
            if kind := _kind_of(source, document):
                resource = parse_resource(kind, document)
                check_resource(resource)
                manifests.append(WrittenResource(source, resource))
        except CilError as error:
            if error.reason is not Reason.INVALID_SETTINGS:
                raise
            where = f"{source}: {_label(document)}"
            problems += [f"{where}: {problem}" for problem in error.message.splitlines()]
    if not problems and not manifests:
        problems.append(f"{', '.join(arguments)}: no {' or '.join(ALL_KINDS)} found")
    if problems:
        raise refusal(*problems)
    return manifests


def _documents(arguments: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for argument in arguments:
        path = Path(argument)
        if argument == "-":
            yield from _parse("standard input", sys.stdin.buffer.read(MAX_BYTES + 1))
            continue
        try:
            files = (
                [file for file in sorted(path.iterdir()) if file.suffix in _SUFFIXES]
                if path.is_dir()
                else [path]
            )
            for file in files:
                with file.open("rb") as stream:
                    yield from _parse(str(file), stream.read(MAX_BYTES + 1))
        except OSError as error:
            raise refusal(f"{error.filename}: {error.strerror}") from None


def _parse(source: str, data: bytes) -> Iterator[tuple[str, Any]]:
    try:
        documents = parse_documents(data)
    except ValueError as error:
        raise refusal(f"{source}: {error}") from None
    return ((source, item) for item in _flatten(documents))


def _flatten(document: Any) -> Iterator[Any]:
    """Unwrap the List that `kubectl get` prints, and the array that `--json` does."""
    if isinstance(document, dict) and str(document.get("kind")).endswith("List"):
        document = document.get("items", [])
    if isinstance(document, list):
        for item in document:
            yield from _flatten(item)
    else:
        yield document


def _kind_of(source: str, document: Any) -> type[AnyResource] | None:
    """The document's model, or None for somebody else's kind."""
    if not isinstance(document, dict):
        raise refusal("expected a mapping with apiVersion, kind, metadata and spec")
    if missing := [field for field in ("apiVersion", "kind") if field not in document]:
        raise refusal(*(f"{field}: required" for field in missing))
    kind, api_version = str(document["kind"]), str(document["apiVersion"])
    if kind in ALL_KINDS:
        if api_version != API_VERSION:
            raise refusal(f"apiVersion: should be {API_VERSION!r}, not {api_version!r}")
        return ALL_KINDS[kind]
    if api_version.startswith(f"{GROUP}/"):
        raise refusal(f"kind: unknown kind {kind!r}{suggestion(kind, ALL_KINDS)}")
    log.info("%s: skipping %s, which is not a cil resource", source, _label(document))
    return None


@prints_to_stderr()
def check_resource(resource: AnyResource) -> None:
    """Ask the plug-ins what the API server can't know: their names, options and tasks."""
    if not isinstance(resource, CILDataset) and (algorithm := resource.spec.algorithm):
        from cil_runtime.algorithms import create_algorithm

        create_algorithm(algorithm.name, algorithm.options)
    if isinstance(resource, CILLoop):
        _check_rounds(resource)
    elif isinstance(resource, CILDataset):
        _check_simulator(resource.spec)
    else:
        _check_model(resource.spec.model, bool(resource.spec.model.options))


def _check_simulator(spec: DatasetSpec) -> None:
    from cil_runtime.simulators.registry import resolve_tasks

    if simulator := spec.simulator:
        tasks = resolve_tasks(simulator.name, simulator.options, spec.tasks or ())
        check_size(spec, max(len(tasks), 1))


def _check_model(model: ModelSettings, has_options: bool) -> None:
    """A built-in network is skipped unless the user gave it options, since torch loads slowly."""
    if camera_options(recipe := ModelRecipe.of(model)) is None or has_options:
        from cil_runtime.model.plugins import check_options, load_encoder, load_network

        load_network(model.name or "gru")
        if model.encoder:
            load_encoder(model.encoder.name)
        check_options(recipe)


def _check_rounds(loop: CILLoop) -> None:
    """Build rounds 1 and 2, since round 1 may have no driving policy and later ones all do."""
    first = build_round(loop, 1)
    build_round(loop, 2)
    _check_model(first.run.spec.model, "options" in loop.spec.training.get("model", {}))
    try:
        _check_simulator(first.dataset.spec)
    except CilError as error:
        lines = (line.replace("spec.", "spec.dataset.", 1) for line in error.message.splitlines())
        raise CilError(error.reason, "\n".join(lines)) from None


def _label(document: Any) -> str:
    match document:
        case {"kind": kind, "metadata": {"name": name}}:
            return f"{kind}/{name}"[:300]
        case {"kind": kind}:
            return str(kind)[:300]
    return "a document"
