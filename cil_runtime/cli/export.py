"""`cil export`: a policy or a dataset in another tool's format."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.cli.options import EndpointUrl, Region


def export(
    uri: Annotated[str, typer.Argument(help="A run, a loop or a policy folder.", metavar="URI")],
    to: Annotated[Literal["onnx"], typer.Option("--format", help="What to write.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write.", metavar="PATH")
    ],
    endpoint_url: EndpointUrl = None,
    region: Region = None,
) -> None:
    """Write a policy as an ONNX file."""
    location = Location(uri=uri, endpoint_url=endpoint_url, region=region)
    _export_policy(location, output)
    print(f"wrote {output}", file=sys.stderr)


def _export_policy(location: Location, output: Path) -> None:
    from cil_runtime.exports.onnx_file import write_onnx
    from cil_runtime.model import load_policy

    if output.is_dir():
        raise CilError(Reason.INVALID_SETTINGS, f"{output} is a folder; name a file")
    policy = load_policy(_best_run(location))
    with _whole_or_nothing(output) as draft:
        write_onnx(policy, draft)


def _best_run(location: Location) -> Location:
    """A loop's best round. Anything else is left as it is."""
    from cil_runtime.formats.loops import LOOP_KEY, LoopRecord, stage_folder
    from cil_runtime.storage import open_store

    store = open_store(location)
    stored = store.read_tagged(LOOP_KEY)
    best = stored and LoopRecord.parse(stored.data, store.url(LOOP_KEY)).best_round
    return location.child(stage_folder(best, "run")) if best else location


@contextmanager
def _whole_or_nothing(output: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `output` if nothing goes wrong."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".cil-", dir=output.parent) as folder:
            yield Path(folder, "draft")
            Path(folder, "draft").replace(output)
    except OSError as error:
        raise CilError(Reason.INVALID_SETTINGS, f"can't write {output}: {error}") from error
